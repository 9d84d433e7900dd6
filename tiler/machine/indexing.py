"""Compares two ways to index a broadcast input without visiting the elements."""

from collections import Counter
from collections.abc import Sequence
from math import prod
from typing import TypeAlias

from tiler.machine.faults import Fault

# A level divides what is left of the output index by its step, and adds quotient * stride.
Levels: TypeAlias = Sequence[tuple[int, int]]


def levels_of(shape: Sequence[int], strides: Sequence[int]) -> Levels:
    return [(prod(shape[i + 1 :]), stride) for i, stride in enumerate(strides)]


def broadcast_levels(shape: Sequence[int], output: Sequence[int]) -> Levels:
    """How a row-major tensor of `shape` is indexed when it is broadcast to `output`."""
    padded = [1] * (len(output) - len(shape)) + list(shape)
    strides = [prod(padded[i + 1 :]) if size > 1 else 0 for i, size in enumerate(padded)]
    return levels_of(output, strides)


def source_index(levels: Levels, index: int) -> int:
    source = 0
    for step, stride in levels:
        quotient, index = divmod(index, step)
        source += quotient * stride
    return source


def _terms(levels: Levels, elements: int) -> dict[int, int] | None:
    """The index as a sum of `weight * (j // step)`, a form that is unique, if it has one."""
    terms: Counter[int] = Counter()
    outer, nested = elements, True
    for step, stride in levels:
        if step >= outer:
            continue  # its quotient is always 0
        nested = nested and (outer == elements or outer % step == 0)
        if stride and not nested:
            return None
        terms[step] += stride
        terms[outer] -= outer // step * stride
        outer = step
    return {step: weight for step, weight in terms.items() if weight and step < elements}


def require_same_index(name: str, got: Levels, wanted: Levels, elements: int) -> None:
    """Faults unless both give the same element of `name` for every output element."""
    if _terms(got, elements) == _terms(wanted, elements):
        return
    probes = {
        step * times - less for step, _ in (*got, *wanted) for times in (1, 2) for less in (0, 1)
    }
    for index in sorted(probe for probe in {*probes, elements - 1} if probe < elements):
        source, right = source_index(got, index), source_index(wanted, index)
        if source != right:
            raise Fault(
                "source_index", f"output element {index} takes {name}[{source}], not [{right}]"
            )
    raise Fault(
        "source_index", f"the strides for {name} do not nest, so they cannot be shown right"
    )
