"""A request for `fused`: a kernel that follows from its text, and the sizes that it runs on."""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from math import prod
from typing import NamedTuple

from cost_models.ops import Bool, Int
from tiler.errors import InvalidRequest, shown
from tiler.kernels.fused.compiler.cuts import cuts_of
from tiler.kernels.fused.compiler.lowering import lower
from tiler.kernels.fused.compiler.program import Program
from tiler.kernels.fused.language.parser import Formula, Operand, parse
from tiler.kernels.fused.language.sizes import ONE, Condition, Dims, Refusal, Size
from tiler.kernels.fused.narrowing import narrows_int64
from tiler.modelling.dtypes import DTYPES, DType
from tiler.modelling.structs import CType, Struct, i64, u32
from tiler.modelling.values import REQUIRED, Attr, Shape, boolean_attr, count_elements, integer_attr

MAX_TEXT = 4000
DTYPE_NAMES = tuple(DTYPES)
DIMENSIONS = ("outer", "depth", "row", "column")
TILING_FIELDS = (*(f"{name}Cores" for name in DIMENSIONS), "tileRows", "tileColumns", "buffers")


def _text(value: object, key: str) -> str:
    if isinstance(value, list | tuple) and all(isinstance(line, str) for line in value):
        value = "; ".join(value)
    if not isinstance(value, str):
        raise InvalidRequest(key, f"must be text, not {shown(value)}")
    if len(value) > MAX_TEXT:
        raise InvalidRequest(key, f"has {len(value):,} characters; the limit is {MAX_TEXT:,}")
    return value.strip()


def _text_attr(about: str, default: str = REQUIRED) -> Attr:
    return Attr("text", about, _text, str, default)


ATTRS = {
    "formula": _text_attr("NumPy-like statements, such as y = x * rsqrt(mean(x * x, -1) + 1e-6)"),
    "inputs": _text_attr(
        "such as x; gamma: float32[d1], where d0, d1, ... are the shape's sizes; "
        "if empty, every name is a tensor of the request's shape and dtype",
        "",
    ),
    "outputs": _text_attr("such as y; rstd: float32; if empty, the results that nothing uses", ""),
    "buffers": integer_attr(
        "entries in each queue: 1, 2, or 0 for the solver's choice", 0, least=0
    ),
    "narrow_int64": boolean_attr(
        "whether all int64 values and results fit int32, in which they are then computed"
    ),
}


class Compiled:
    """All that one generated kernel is. Tiling key `2 * i` runs `programs[i]`, and the next key
    runs it with a reduction shared among cores."""

    def __init__(self, formula: Formula, rank: int) -> None:
        self.formula, self.rank = formula, rank
        try:
            self.lowered = lower(formula)
            self.programs = tuple(Program(self.lowered, cut) for cut in cuts_of(self.lowered))
        except Refusal as refusal:
            raise InvalidRequest("attrs.formula", str(refusal)) from None
        members: dict[str, CType] = {"sizes": i64[rank]}
        self.struct = Struct("FusedTilingData", members | dict.fromkeys(TILING_FIELDS, u32))

    @cached_property
    def narrows_int64(self) -> bool:
        return narrows_int64(self.formula, self.programs)


@lru_cache(maxsize=512)
def _compiled(texts: tuple[str, str, str], sizes: Dims, dtype: DType) -> Compiled:
    formula = parse(*texts, sizes, dtype)
    # A formula may call one size d2 in one place and 768 in another. Axes merge only where their
    # sizes are written alike, so substitute such equalities and parse again.
    same, pins = list(sizes), []
    for condition in formula.conditions:
        pair = condition.left, condition.right
        for name, value in (pair, pair[::-1]) if condition.equal else ():
            free = name.axis is not None and same[name.axis] == name and name.axis not in value.axes
            unused = all(name.axis not in size.axes for size in same if size != name)
            if free and unused and all(same[axis].axis == axis for axis in value.axes):
                same[name.axis or 0] = value
                pins.append(condition)
                break
    if pins:
        formula = parse(*texts, tuple(same), dtype)
        formula = formula._replace(conditions=(*pins, *formula.conditions))
    return Compiled(formula, len(sizes))


def needs_narrowing(texts: tuple[str, str, str], rank: int, dtype: DType) -> bool:
    """Whether a request with this formula, inputs and outputs needs the attr `narrow_int64`."""
    return _compiled(texts, _names(rank), dtype).narrows_int64


class Fused(NamedTuple):
    kernel: Compiled
    shape: Shape
    buffers: int
    guessed_inputs: bool

    @classmethod
    def of(
        cls,
        shape: Shape,
        dtype: DType,
        formula: str,
        inputs: str,
        outputs: str,
        buffers: int,
        narrow_int64: bool,
    ) -> "Fused":
        if buffers > 2:
            raise InvalidRequest("attrs.buffers", f"must be 0, 1 or 2, not {buffers}")
        texts, names = (formula, inputs, outputs), _names(len(shape))
        problem = cls(_compiled(texts, names, dtype), shape, buffers, not inputs)
        if problem.failed:  # perhaps a size of 1 is meant to broadcast
            ones = tuple(ONE if _never(n.value(shape) != 1) else n for n in names)
            problem = problem._replace(kernel=_compiled(texts, ones, dtype))
        if condition := problem.failed:
            sizes = (size.value(shape) for size in (condition.left, condition.right))
            raise InvalidRequest("attrs.formula", condition.explain(*sizes))
        if problem.kernel.narrows_int64 and not narrow_int64:
            raise InvalidRequest(
                "attrs.formula",
                "it computes with int64, and the vector unit has nothing wider than int32; "
                "if all its values and results fit int32, give the attr narrow_int64=true",
            )
        space = problem.kernel.formula.space
        for operand in (*problem.kernel.formula.inputs, Operand("", dtype, space)):
            count_elements(problem.shape_of(operand))
        return problem

    def conditions(self) -> Iterator[tuple[Condition, Bool]]:
        for condition in self.kernel.formula.conditions:
            left, right = condition.left.value(self.shape), condition.right.value(self.shape)
            yield condition, left == right if condition.equal else left <= right

    @property
    def failed(self) -> Condition | None:
        """The first that is known to fail. One on dynamic sizes is a rule of the model."""
        return next((condition for condition, holds in self.conditions() if _never(holds)), None)

    @property
    def points(self) -> Int:
        """Of the space that every value broadcasts to."""
        return prod(size.value(self.shape) for size in self.kernel.formula.space)

    def shape_of(self, operand: Operand) -> Shape:
        return tuple(size.value(self.shape) for size in operand.shape)

    def elements(self, operand: Operand) -> Int:
        return prod(self.shape_of(operand))


def _never(holds: Bool) -> bool:
    """Whether a condition is false whatever the dynamic sizes are."""
    return isinstance(holds, int) and not holds


@lru_cache(maxsize=64)
def _names(rank: int) -> Dims:
    return tuple(map(Size.named, range(rank)))
