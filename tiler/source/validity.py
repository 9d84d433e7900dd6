"""Finds the mistake in a request that its host accepts, so that the kernel is not blamed for it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from tiler.errors import TilerError
from tiler.source.case import Case, Tensor
from tiler.source.judging import Judge
from tiler.source.operator import Operator
from tiler.source.report import Answer, site_of
from tiler.source.usual import INDICES


def mistake_in(judge: Judge, case: Case, answer: Answer, seconds: float) -> str | None:
    """What is wrong with `case`, if putting it right removes a fault and brings no other.

    Suspicion alone is not enough: many an InferShape is a stub that copies its input's shape.
    """
    if answer.check.ok:
        return None
    sites = set(map(site_of, answer.check.faults))
    for mistake, mended in (*_other_outputs(judge.operator, case), *_indices_past_axes(case)):
        with suppress(TilerError):
            left = set(map(site_of, judge.thoroughly(mended, seconds).check.faults))
            if left < sites:
                gone = next(f for f in answer.check.faults if site_of(f) not in left)
                return f"{mistake}. That explains {gone}"
    return None


def _other_outputs(operator: Operator, case: Case) -> Iterator[tuple[str, Case]]:
    """An output whose size is not the one that InferShape gives it."""
    if case.inferred:
        return
    try:
        mended = operator.with_inferred_outputs(case)
    except TilerError:
        return
    differences = [
        f"{port.name} is {list(given.shape)}, but InferShape makes it {list(inferred.shape)}"
        for port, *sides in zip(case.definition.outputs, case.outputs, mended.outputs, strict=True)
        for given, inferred in zip(*sides, strict=True)
        if given.elements != inferred.elements
    ]
    if differences:
        yield "; ".join(differences), mended


def _indices_past_axes(case: Case) -> Iterator[tuple[str, Case]]:
    """Given indices that are larger than any axis of any tensor."""
    longest = max((size for tensor in case.tensors() for size in tensor.shape), default=1)
    mistakes = []

    def mended(name: str, tensor: Tensor) -> Tensor:
        largest = max(tensor.value or (0,))
        if "int" not in tensor.dtype.name or largest <= longest:
            return tensor
        mistakes.append(f"{name} holds the index {largest}, but no axis is longer than {longest}")
        return tensor._replace(value=None, below=min(case.shape, default=1))

    inputs = tuple(
        tuple(mended(port.name, tensor) for tensor in tensors)
        if INDICES.fullmatch(port.name.lower()) and not port.host_reads
        else tensors
        for port, tensors in zip(case.definition.inputs, case.inputs, strict=True)
    )
    if mistakes:
        yield "; ".join(mistakes), replace(case, inputs=inputs)
