"""A formula's values, each with a shape and a dtype, and NumPy's rules for combining them."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from tiler.kernels.fused.language.sizes import ONE, ZERO, Condition, Dims, Refusal, Size
from tiler.modelling.dtypes import DTYPES, DType

BOOL, INT8, UINT8 = DTYPES["bool"], DTYPES["int8"], DTYPES["uint8"]
INT16, INT32, INT64 = DTYPES["int16"], DTYPES["int32"], DTYPES["int64"]
FLOAT16, BFLOAT16, FLOAT32 = FLOATS = DTYPES["float16"], DTYPES["bfloat16"], DTYPES["float32"]
COMPUTABLE = (BOOL, INT8, UINT8, INT16, INT32, INT64, *FLOATS)
MAX_RANK = 8


@dataclass(frozen=True, eq=False)
class Term:
    """`op` is a key of POINTWISE or REDUCTIONS, or one of the kinds below, with its `detail`.

    input: its name. number: a Python number or a Size. arange, cast, broadcast: nothing.
    view: an Index for each axis of the argument. concat: the axis. A reduction: its axes.
    Axes count from the end, so broadcasting to a higher rank leaves them as they are.
    """

    op: str
    args: tuple["Term", ...]
    shape: Dims
    dtype: DType
    detail: Any = None

    @property
    def number(self) -> Any:
        return self.detail if self.op == "number" else None


class Index(NamedTuple):
    """`start + step * i`, where `i` runs along `axis` of another shape, or is 0."""

    start: Size = ZERO
    axis: int | None = None
    step: int = 1


class Function(NamedTuple):
    """`gives` is "float", "bool", or "same" for the promoted dtype of the arguments."""

    numpy: Callable[..., Any]
    arguments: int
    gives: str


def _erf(x: Any) -> Any:
    """SciPy takes a fifth of a second to import, so it waits for the first value."""
    return import_module("scipy.special").erf(x)


def _gelu_tanh(x: Any) -> Any:
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def _functions(names: str, arguments: int, gives: str) -> dict[str, Function]:
    return {name: Function(getattr(np, name), arguments, gives) for name in names.split()}


COMPARISONS = _functions("less less_equal greater greater_equal equal not_equal", 2, "bool")
POINTWISE = {
    **_functions("add subtract multiply maximum minimum power", 2, "same"),
    **_functions("floor_divide remainder fmod", 2, "same"),
    **_functions("divide", 2, "float"),
    **COMPARISONS,
    **_functions("logical_and logical_or logical_xor", 2, "bool"),
    **_functions("logical_not isnan isinf", 1, "bool"),
    **_functions("negative abs sign floor ceil round trunc", 1, "same"),
    **_functions("sqrt exp log log1p expm1 log2 sin cos tanh", 1, "float"),
    "where": Function(np.where, 3, "same"),
    "erf": Function(_erf, 1, "float"),
    "sigmoid": Function(lambda x: 1 / (1 + np.exp(-x)), 1, "float"),
    "softplus": Function(lambda x: np.logaddexp(x, 0), 1, "float"),
    "gelu": Function(lambda x: 0.5 * x * (1 + _erf(x / math.sqrt(2))), 1, "float"),
    "gelu_tanh": Function(_gelu_tanh, 1, "float"),
}
REDUCTIONS: dict[str, Callable[..., Any]] = {"sum": np.sum, "max": np.max, "min": np.min}


def walk(roots: Iterable[Term]) -> list[Term]:
    """Each term once, after its arguments."""
    seen: dict[Term, None] = {}

    def visit(term: Term) -> None:
        if term not in seen:
            for argument in term.args:
                visit(argument)
            seen[term] = None

    for root in roots:
        visit(root)
    return list(seen)


def reductions(roots: Iterable[Term]) -> Iterator[Term]:
    return (term for term in walk(roots) if term.op in REDUCTIONS)


def number(value: bool | int | float | Size) -> Term:
    if isinstance(value, Size) and value.constant is not None:
        value = value.constant
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise Refusal("a whole number is too large")
    dtype = BOOL if isinstance(value, bool) else FLOAT32 if isinstance(value, float) else INT32
    return Term("number", (), (), dtype, value)


def _kind(dtype: DType) -> int:
    return 2 if dtype in FLOATS else int(dtype is not BOOL)


def promoted(terms: Sequence[Term]) -> DType:
    """As in PyTorch: floats beat integers, and a plain number takes a tensor's width."""
    require_computable(*(term.dtype for term in terms))
    highest = max(_kind(term.dtype) for term in terms)
    alike = [term for term in terms if _kind(term.dtype) == highest]
    dtypes = {term.dtype for term in alike if term.op != "number"} or {alike[0].dtype}
    if dtypes == {INT8, UINT8}:
        return INT16
    if dtypes == {FLOAT16, BFLOAT16}:
        return FLOAT32
    return max(dtypes, key=lambda dtype: dtype.itemsize)


def require_computable(*dtypes: DType) -> None:
    for dtype in dtypes:
        if dtype not in COMPUTABLE:
            raise Refusal(f"the vector unit cannot compute in {dtype.name}; it can only be moved")


def cast(term: Term, dtype: DType) -> Term:
    if term.dtype is dtype and term.op in ("input", "cast"):
        return term
    require_computable(term.dtype, dtype)
    return Term("cast", (term,), term.shape, dtype)


class Builder:
    """Makes terms, and collects what they need of the sizes."""

    def __init__(self) -> None:
        self.conditions: dict[tuple[Size, bool, Size], Condition] = {}
        self.place = ""

    def require(self, left: Size, right: Size, problem: str, *, equal: bool = False) -> None:
        gap = (right - left).constant
        if gap is None:
            condition = Condition(left, equal, right, problem, self.place)
            self.conditions.setdefault(condition[:3], condition)
        elif gap < 0 or (equal and gap):
            raise Refusal(problem.format(left, right))

    def extent(self, size: Size) -> Size:
        if size.axis is None:
            self.require(ONE, size, "an axis needs at least {} element, not {}")
        return size

    def common_shape(self, shapes: Sequence[Dims]) -> Dims:
        shape = [ONE] * max(map(len, shapes))
        for given in shapes:
            for axis, size in enumerate(given, -len(given)):
                if shape[axis] == ONE:
                    shape[axis] = size
                elif size != ONE:
                    self.require(shape[axis], size, "sizes {} and {} do not broadcast", equal=True)
        return tuple(shape)

    def apply(self, op: str, *args: Term) -> Term:
        """A function of POINTWISE."""
        function, values = POINTWISE[op], [term.number for term in args]
        dtype = promoted(args[1:] if op == "where" else args)
        if op.startswith("logical") and dtype is not BOOL:
            raise Refusal(f"&, |, ^ and ~ take bool, not {dtype.name}; bracket each comparison")
        if op in COMPARISONS and dtype in (FLOAT16, BFLOAT16):  # so that x == 0.1 can hold
            args = tuple(_rounded_if_number(term, dtype) for term in args)
        if function.gives == "float" and dtype not in FLOATS:
            dtype = FLOAT32
        elif function.gives == "bool":
            dtype = BOOL
        elif dtype is BOOL and op not in ("where", "maximum", "minimum"):
            dtype = INT32
        if all(isinstance(value, int | float) for value in values):
            return number(_folded(op, values, dtype))
        if all(isinstance(value, int | Size) for value in values) and (size := _sized(op, values)):
            return number(size)
        if op in ("floor_divide", "remainder", "fmod") and dtype in FLOATS:
            a, b = args
            quotient = self.apply("trunc" if op == "fmod" else "floor", self.apply("divide", a, b))
            if op == "floor_divide":
                return quotient
            whole = self.apply("multiply", quotient, b)
            if not (isinstance(b.number, int | float) and math.isfinite(b.number)):  # 0 * inf
                whole = self.apply(
                    "where", self.apply("equal", quotient, number(0)), number(0), whole
                )
            return self.apply("subtract", a, whole)
        if op == "power" and dtype not in FLOATS and isinstance(values[1], int) and values[1] < 0:
            dtype = FLOAT32
        return Term(op, args, self.common_shape([term.shape for term in args]), dtype)

    def reduce(self, op: str, term: Term, axes: Sequence[int]) -> Term:
        require_computable(term.dtype)
        dtype = INT32 if op == "sum" and term.dtype in (BOOL, INT8, UINT8, INT16) else term.dtype
        axes = sorted(axis for axis in axes if term.shape[axis] != ONE)
        if not axes:
            return term if dtype is term.dtype else cast(term, dtype)
        shape = tuple(ONE if i in axes else s for i, s in enumerate(term.shape, -len(term.shape)))
        return Term(op, (term,), shape, dtype, tuple(axes))

    def broadcast(self, term: Term, shape: Dims) -> Term:
        return Term("broadcast", (term,), self.common_shape([shape, term.shape]), term.dtype)

    def view(self, term: Term, shape: Dims, indices: Sequence[Index]) -> Term:
        if any(reductions([term])):
            raise Refusal("a reduced value cannot be sliced or transposed; do that to the input")
        if len(shape) > MAX_RANK:
            raise Refusal(f"the result has {len(shape)} axes; the limit is {MAX_RANK}")
        return Term("view", (term,), shape, term.dtype, tuple(indices))

    def concat(self, terms: Sequence[Term], axis: int) -> Term:
        shape, total = list(terms[0].shape), ZERO
        for term in terms:
            if len(term.shape) != len(shape):
                raise Refusal(f"its parts have {len(shape)} and {len(term.shape)} axes")
            total += term.shape[axis]
            for i, size in enumerate(term.shape, -len(shape)):
                if i != axis:
                    self.require(shape[i], size, "its parts differ: {} and {}", equal=True)
        shape[axis] = total
        alike = len({term.dtype for term in terms}) == 1
        dtype = terms[0].dtype if alike else promoted(terms)
        return Term("concat", tuple(terms), tuple(shape), dtype, axis)


def _rounded_if_number(term: Term, dtype: DType) -> Term:
    if not isinstance(term.number, int | float):
        return term
    with np.errstate(over="ignore"):
        return number(float(np.float32(term.number).astype(dtype.numpy)))


def _folded(op: str, values: Sequence[Any], dtype: DType) -> Any:
    """Arithmetic on plain numbers."""
    with np.errstate(all="ignore"):
        result = float(POINTWISE[op].numpy(*map(np.float64, values)))
    if dtype is BOOL:
        return bool(result)
    if op == "negative" and dtype is INT32:
        return -values[0]  # exact, where a float has too few digits
    return int(result) if dtype is INT32 and result.is_integer() and abs(result) < 2**63 else result


def _sized(op: str, values: Sequence[Any]) -> Size | None:
    """Arithmetic on sizes, where the result is one too."""
    a, b = Size.of(values[0]), Size.of(values[-1])
    match op:
        case "add":
            return a + b
        case "subtract":
            return a - b
        case "multiply":
            return a * b
        case "negative":
            return a * -1
        case "floor_divide" if b.constant is not None and b.constant > 0:
            return a // b.constant
    return None
