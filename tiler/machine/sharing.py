"""Finds cores that meet in global memory with no SyncAll between them, from addresses alone."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple, TypeAlias

from tiler.machine.call import Local
from tiler.machine.faults import Fault
from tiler.machine.instruction import Instruction

# An instruction as a core ran it, with the name and element of its global operand if it has one.
Issued: TypeAlias = tuple[Instruction, str, int]


class Touch(NamedTuple):
    """Elements of a tensor that a core accesses. The access is `history[moment]`."""

    start: int
    stop: int
    core: int
    kind: str  # "read", "write" or "atomic"
    history: Sequence[Issued]
    moment: int


def require_no_race(name: str, touches: list[Touch], *, computes: bool) -> None:
    """Two cores may write one element only if they write the same value, or both atomically.

    A run that `computes` has already compared the values.
    """
    touches = sorted(touches, key=itemgetter(0))
    if all(one.stop <= other.start for one, other in pairwise(touches)):
        return
    for one, other in _meetings(touches):
        where = f"{name}[{other.start}]"
        if one.kind != other.kind:
            verbs = {"read": "reads", "write": "writes", "atomic": "writes atomically to"}
            raise Fault(
                "missing_sync",
                f"core {one.core} {verbs[one.kind]} {where} and core {other.core} "
                f"{verbs[other.kind]} it, with no SyncAll between them",
            )
        if one.kind == "write" and not computes and (source := _other_source(one, other)):
            raise Fault(
                "write_conflict",
                f"cores {one.core} and {other.core} both write {where}, "
                f"with values from different parts of {source}",
            )


def _meetings(touches: list[Touch]) -> Iterator[tuple[Touch, Touch]]:
    """Each touch in order, with the furthest-reaching earlier one of each kind by another core."""
    # By kind, the two touches that reach furthest. They are of different cores, so one of them is
    # always another core's.
    furthest: dict[str, list[Touch]] = {}
    for touch in touches:
        for pair in furthest.values():
            for earlier in pair:
                if earlier.stop > touch.start and earlier.core != touch.core:
                    yield earlier, touch
        pair = furthest.setdefault(touch.kind, [])
        if not pair or pair[0].stop <= touch.start:
            pair[:] = [touch]
        else:
            first, *rest = sorted([*pair, touch], key=itemgetter(1), reverse=True)
            pair[:] = [first, *[other for other in rest if other.core != first.core][:1]]


def _other_source(one: Touch, other: Touch) -> str | None:
    """An input of which two overlapping stores used different parts, so their values may differ."""
    mine, theirs = _sources(one), _sources(other)
    for name in mine.keys() & theirs.keys():
        if all(a != b for a, b in zip(mine[name], theirs[name], strict=True)):
            return name
    return None


def _sources(store: Touch) -> dict[str, tuple[int, int, Fraction]]:
    """For each tensor, the start of the last load that flowed into `store`.

    The start is given three ways: absolute, relative to the store's start, and relative with
    scaling by their lengths. Two stores used corresponding parts of it if any of the three agree.
    """
    stored, _, start = store.history[store.moment]
    wanted, found = _buffers(stored, "read"), {}
    for instruction, tensor, loaded in reversed(store.history[: store.moment]):
        if written := wanted & _buffers(instruction, "write"):
            wanted = wanted - written | _buffers(instruction, "read")
            if tensor and tensor not in found:
                scale = Fraction(instruction.work.elements, stored.work.elements)
                found[tensor] = loaded, loaded - start, loaded - start * scale
    return found


def _buffers(instruction: Instruction, access: str) -> set[str]:
    operands = instruction.reads if access == "read" else instruction.writes
    return {operand.at.name for operand in operands if isinstance(operand.at, Local)}
