"""Decides whether a fault is the operator's, or comes from a shape or attr that audit guessed."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from tiler.errors import TilerError
from tiler.source.case import Case
from tiler.source.definition import Definition
from tiler.source.host import Refused
from tiler.source.judging import QUICK_ELEMENTS, Judge
from tiler.source.operator import Operator
from tiler.source.recording import TooLong
from tiler.source.report import Answer

MAX_GUESSES = 8
# Faults that no wrong shape, index or attr could have caused.
_OF_THE_KERNEL_ALONE = ("ub_no_buffer", "ub_misaligned", "missing_sync", "queue", "wrong_output")
# These are faults only under --strict, and no sign of a wrong guess either.
_MILD = ("_last_block", "_within_512")


class Unfitting(TilerError):
    """The host accepts a guessed case, but the kernel fails in a way that the guess may explain."""


def fitted(
    judge: Judge, request: Mapping[str, Any], combination: int, seconds: float
) -> tuple[Case, Answer]:
    """The first guess that fits the kernel too, and its answer. Each run may take `seconds`."""
    operator, shape = judge.operator, ["shape"] * (request.get("shape") is None)

    def is_borne_out(case: Case, answer: Answer) -> bool:
        return not may_be_too_small(operator, case, answer) and _is_sound_elsewhere(judge, case)

    tried: list[tuple[Case, Answer]] = []
    for case in islice(operator.guesses(request, combination), MAX_GUESSES):
        answer = judge.thoroughly(case, seconds)
        if not (case.guessed or shape) or _is_sound(answer):
            return case, answer
        if case.inferred and not tried and _is_elementwise(operator, case):
            return case, answer
        # If the shape is guessed too, try other shapes first: the operator may need a square.
        if not shape and is_borne_out(case, answer):
            return case, answer
        tried.append((case, answer))
    case, answer = tried[0]
    if _is_elementwise(operator, case) or (shape and is_borne_out(case, answer)):
        return case, answer
    guesses = ", ".join([*shape, *(key.partition(".")[2] for key in case.guessed)])
    raise Unfitting(
        f"no guess of {guesses} fits the operator: at {case}, the likeliest gives "
        f"{answer.check.faults[0]}, which may be due to the guess"
    )


def may_be_too_small(operator: Operator, case: Case, answer: Answer) -> bool:
    """Whether the kernel may read out of bounds only because a guessed input is too small."""
    kinds = {fault.kind for fault in answer.check.faults}
    return (
        "gm_read_out_of_bounds" in kinds
        and "gm_write_out_of_bounds" not in kinds
        and any(key.startswith("inputs.") for key in case.guessed)
        and not _is_elementwise(operator, case)
    )


def rests_on_guesses(operator: Operator, case: Case) -> bool:
    """Whether a fault in `case` would be put down to what was guessed, until shown otherwise."""
    return bool(case.guessed) and not (case.inferred and _is_elementwise(operator, case))


def what_to_give(definition: Definition, request: Mapping[str, Any], refused: Case | None) -> str:
    """The end of a message, which names what `request` left to be guessed.

    Outputs are named only if the `refused` case guessed them, since InferShape usually tells.
    """
    given = {*(request.get("inputs") or ()), *(request.get("attrs") or ())}
    if request.get("shape") is not None:
        given.add(definition.leading.name)
    given.update(a.name for a in definition.attrs if not a.required and a.default is not None)
    parts = [
        f"the {what} {', '.join(names)}"
        for what, listed in (("inputs", definition.inputs), ("attrs", definition.attrs))
        if (names := [item.name for item in listed if item.name not in given])
    ]
    guessed = (key.partition(".") for key in (refused.guessed if refused else ()))
    if outputs := [name for side, _, name in guessed if side == "outputs"]:
        parts.append(f"the outputs {', '.join(outputs)}")
    return f". Give {' and '.join(parts)}, by flags or in --requests" if parts else ""


def _is_sound(answer: Answer) -> bool:
    kinds = [fault.kind for fault in answer.check.faults]
    return all(kind.startswith(_OF_THE_KERNEL_ALONE) or kind.endswith(_MILD) for kind in kinds)


def _is_sound_elsewhere(judge: Judge, case: Case) -> bool:
    """Whether the same guesses work at a round size, so that the size is what is at fault."""
    if not case.shape:
        return False
    axis = case.shape.index(max(case.shape))
    for size in (49_152, 2048) if len(case.shape) == 1 else (384, 64):
        with suppress(Refused, TooLong):
            other = judge.operator.resized(case, size, axis)
            if other.elements <= QUICK_ELEMENTS and _is_sound(judge.thoroughly(other, seconds=4)):
                return True
    return False


def _is_elementwise(operator: Operator, case: Case) -> bool:
    """Whether all tensors have one shape, and the tiling depends only on the count of elements."""
    tensors = case.tensors()
    if any(t.shape != case.shape or t.value or t.below for t in tensors):
        return False
    if any(key.startswith("attrs.") for key in case.guessed):
        return False

    def reshaped(*shape: int) -> Case:
        inputs, outputs = (
            tuple(tuple(tensor._replace(shape=shape) for tensor in port) for port in side)
            for side in (case.inputs, case.outputs)
        )
        return replace(case, inputs=inputs, outputs=outputs)

    try:
        flat, rows = (operator.tile(reshaped(*shape)).launch for shape in ((24_576,), (96, 256)))
    except Refused:
        return False
    return flat == rows
