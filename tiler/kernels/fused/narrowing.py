"""Whether a kernel is right only for int64 values that fit int32, the vector unit's widest."""

from collections.abc import Sequence

from tiler.kernels.fused.compiler.program import Program
from tiler.kernels.fused.compiler.steps import Compute, Step
from tiler.kernels.fused.language.parser import Formula
from tiler.kernels.fused.language.terms import (
    BOOL,
    COMPARISONS,
    FLOATS,
    INT32,
    INT64,
    Term,
    promoted,
    walk,
)

INT32_MAX = 2**31 - 1


def narrows_int64(formula: Formula, programs: Sequence[Program]) -> bool:
    if any(map(_is_narrowed, walk(formula.results))):
        return True
    # A program that computes as well also passes int64 through int32 just to rearrange it.
    stores = any(output.dtype is INT64 for output in formula.outputs)
    return stores and any(_casts_down(step) for program in programs for step in program.steps)


def _is_narrowed(term: Term) -> bool:
    values = term.args[1:] if term.op == "where" else term.args
    if term.op in ("view", "broadcast", "concat") or all(x.dtype is not INT64 for x in values):
        return False
    if term.op == "cast":
        return term.dtype not in (BOOL, INT64, *FLOATS)
    if term.op in COMPARISONS:
        # The cast to int32 saturates, which keeps the order against a number inside the range.
        inside = any(isinstance(x.number, int) and abs(x.number) < INT32_MAX for x in values)
        return not inside and promoted(values) is INT64
    return term.dtype is INT64


def _casts_down(step: Step) -> bool:
    is_cast = isinstance(step, Compute) and step.op == "Cast"
    return is_cast and (step.reads[0].dtype, step.writes[0].dtype) == (INT64, INT32)
