"""What a matmul is asked to do, and `TCubeTiling`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from cost_models.ops import Bool, Int
from tiler.errors import InvalidRequest
from tiler.modelling.dtypes import DTYPES, DType
from tiler.modelling.structs import Fields, Struct, i32
from tiler.modelling.values import Shape, count_elements

FRACTAL = 16  # rows of the cube's unit of work, and its columns
MAX_ROW = 65535  # elements: the pitch of a copy into L1 has 16 bits
LONG_ROWS_KEY = 1  # the kernel built with `intrinsicsCheck`, which copies longer rows one by one

_LAYOUTS = [f"{x}LayoutInfo{axis}" for x in "AB" for axis in "BSNGD"]
_LAYOUTS += [f"CLayoutInfo{axis}" for axis in ("B", "S1", "N", "G", "S2")]
_BATCHES = ("batchM", "batchN", "singleBatchM", "singleBatchN")
_NAMES = (
    *("usedCoreNum", "M", "N", "Ka", "Kb", "singleCoreM", "singleCoreN", "singleCoreK"),
    *("baseM", "baseN", "baseK", "depthA1", "depthB1", "stepM", "stepN"),
    *("isBias", "transLength", "iterateOrder"),
    *("shareMode", "shareL1Size", "shareL0CSize", "shareUbSize", *_BATCHES),
    *("stepKa", "stepKb", "depthAL1CacheUB", "depthBL1CacheUB", "dbL0A", "dbL0B", "dbL0C"),
    *(*_LAYOUTS, "BatchNum", "mxTypePara"),
)
STRUCT = Struct("TCubeTiling", dict.fromkeys(_NAMES, i32))
# What a field holds unless the tiling sets it.
DEFAULTS = dict.fromkeys(_NAMES, 0) | dict.fromkeys(_BATCHES, 1)
# These turn on features that a plain matmul does not use.
FIXED = (
    *("transLength", "shareMode", "depthAL1CacheUB", "depthBL1CacheUB", "BatchNum", "mxTypePara"),
    *(*_BATCHES, *_LAYOUTS),
)


class Matmul(NamedTuple):
    """`c[m, n] = a[m, k] @ b[k, n] + bias[n]`, in the MDL template or else in Norm."""

    m: Int
    n: Int
    k: int
    dtype: DType
    transpose_a: bool = False
    transpose_b: bool = False
    bias: bool = False
    mdl: bool = True
    padding: int = 0  # elements after each row that runs along K
    unit_flag: bool = False  # MDL: Fixpipe takes each piece of L0C as soon as it is summed

    @classmethod
    def of(
        cls, shape: Shape, dtype: DType, transpose_a: bool, transpose_b: bool, bias: bool
    ) -> "Matmul":
        if len(shape) != 3:
            raise InvalidRequest("shape", f"matmul takes [M, N, K], not {list(shape)}")
        m, n, k = shape
        for matrix in ((m, k), (k, n), (m, n)):
            count_elements(matrix)
        return cls(m, n, k, dtype, transpose_a, transpose_b, bias)

    @property
    def accumulator(self) -> DType:
        return DTYPES["int32" if self.dtype.itemsize == 1 else "float32"]

    @property
    def output(self) -> DType:
        return self.accumulator if self.dtype.itemsize == 1 else self.dtype

    @property
    def pitch_a(self) -> Int:
        return self.m if self.transpose_a else self.k + self.padding

    @property
    def pitch_b(self) -> Int:
        return self.k + self.padding if self.transpose_b else self.n

    @property
    def long_rows(self) -> Bool:
        return (self.pitch_a > MAX_ROW) | (self.pitch_b > MAX_ROW)


def sizes_of(a: Shape, b: Shape, c: Shape, attrs: Mapping[str, Any]) -> Shape:
    """M, N and K, from the stored shapes of the operands and of the bias `c`."""
    if min(len(a), len(b)) < 2:
        raise InvalidRequest("shape", "a and b must be matrices")
    m, k = a[:-3:-1] if attrs["transpose_a"] else a[-2:]
    rows, n = b[:-3:-1] if attrs["transpose_b"] else b[-2:]
    if k != rows or (attrs["bias"] and c[0] != n):
        raise InvalidRequest("shape", "a and b differ in K, or b and the bias in N")
    return m, n, k


def from_inputs(a: Shape, b: Shape, c: Shape, **attrs: Any) -> dict[str, Any]:
    return {"shape": sizes_of(a, b, c, attrs)}


def other_dtypes(dtype: DType, **_: Any) -> dict[tuple[str, int], list[str]]:
    """Of the bias, of `offset_w`, which the kernel lacks, and of c."""
    p = Matmul(1, 1, 1, dtype)
    # A float16 bias takes less of L1 than the float32 one that a tiling leaves room for.
    bias = [p.accumulator.name, *(["float16"] if dtype.name == "float16" else [])]
    return {("Input", 2): bias, ("Input", 3): [], ("Output", 0): [p.output.name]}


class Batches(NamedTuple):
    """How many matrices a, b and c each hold."""

    a: Int = 1
    b: Int = 1
    c: Int = 1


UNBATCHED = Batches()


class Blocking(NamedTuple):
    """The free fields that say how one core works through its block of `c`."""

    base_m: Int
    base_n: Int
    base_k: Int
    step_m: Int
    step_n: Int
    step_ka: Int
    step_kb: Int
    db_l1a: Int
    db_l1b: Int
    db_l0a: Int
    db_l0b: Int
    db_l0c: Int
    order: Int

    @classmethod
    def read(cls, t: Fields) -> "Blocking":
        return cls(
            *(t["baseM"], t["baseN"], t["baseK"], t["stepM"], t["stepN"], t["stepKa"], t["stepKb"]),
            t["depthA1"] // (t["stepM"] * t["stepKa"]),
            t["depthB1"] // (t["stepN"] * t["stepKb"]),
            *(t["dbL0A"], t["dbL0B"], t["dbL0C"], t["iterateOrder"]),
        )

    @property
    def depth_a(self) -> Int:
        return self.db_l1a * self.step_m * self.step_ka

    @property
    def depth_b(self) -> Int:
        return self.db_l1b * self.step_n * self.step_kb
