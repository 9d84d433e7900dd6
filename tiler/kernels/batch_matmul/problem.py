"""What a batched matmul is asked to do, and `BatchMatmulTilingData`."""

from math import prod
from typing import Any, NamedTuple

from tiler.errors import InvalidRequest
from tiler.kernels.matmul import problem as matmul
from tiler.kernels.matmul.problem import Batches, Matmul
from tiler.modelling.dtypes import DType
from tiler.modelling.structs import Fields, Struct, u32, u64
from tiler.modelling.values import (
    Attr,
    Shape,
    count_elements,
    integer_from_text,
    names_attr,
    parse_integer,
)

TILING_KEY = 65536  # the vendor's plain loop over Matmul, with no operand repacked or kept in L1
BATCH_AXES = 4


def _words(name: str, *members: str) -> Struct:
    return Struct(name, dict.fromkeys(members, u32), macro=True)


L2_TILES = _words(
    "L2cacheTilePara", "mTileCntL2", "nTileCntL2", "mTileBlock", "nTileBlock", "calOrder"
)
RUN_INFO = _words(
    "MatMulRunInfo", "transA", "transB", "nd2nzA", "nd2nzB", "isNzA", "isNzB", "isHf32"
)
BATCH_INFO = _words(
    "MultiBatchInfo",
    "batchUsedCoreNum",
    *(f"{matrix}BatchDim{axis}" for axis in ("All", *range(BATCH_AXES)) for matrix in "abc"),
    *("iterBatch", "biasWithBatch", "mOri", "batchTileBlock", "aBatch", "bBatch"),
)
# The vendor nests the first four members in `matmulTiling`, with the same bytes.
STRUCT = Struct(
    "BatchMatmulTilingData",
    {
        "matmulTiling": matmul.STRUCT,
        "tileL2cacheTiling": L2_TILES,
        "matmulRunInfo": RUN_INFO,
        "repacking": u32[6],  # for other tiling keys, as is the last member
        "multiBatchInfo": BATCH_INFO,
        "vectorTilingInfo": u64[14],
    },
)


def axes_attr(about: str) -> Attr:
    def parse_axis(value: object, key: str) -> Any:
        return parse_integer(integer_from_text(value) if isinstance(value, str) else value, key, 0)

    return names_attr(about, parse_axis)


def from_inputs(a: Shape, b: Shape, c: Shape, **attrs: Any) -> dict[str, Any]:
    """For batches of one rank, or an operand that is a single matrix."""
    axes = max(len(a), len(b), 3) - 2
    if {len(a), len(b)} - {2, axes + 2}:
        raise InvalidRequest("shape", "a and b must have as many batch axes")
    sizes = matmul.sizes_of(a, b, c, attrs)
    batch, broadcast_a, broadcast_b = [], [], []
    # Each axis that may broadcast triples the searches in a generated host. With four batch axes
    # that is too many, so none may.
    may_broadcast = axes < BATCH_AXES
    for axis in range(axes):
        of_a, of_b = (shape[axis] if len(shape) > 2 else 1 for shape in (a, b))
        if len(b) == 2 or (len(a) > 2 and may_broadcast and of_b == 1):
            broadcast_b.append(axis)
        elif len(a) == 2 or (may_broadcast and of_a == 1):
            broadcast_a.append(axis)
        elif of_a != of_b:
            raise InvalidRequest("shape", "the batches of a and b differ")
        batch.append(of_b if axis in broadcast_a else of_a)
    return {
        "shape": (*batch, *sizes),
        "broadcast_a": (*broadcast_a,),
        "broadcast_b": (*broadcast_b,),
    }


class BatchMatmul(NamedTuple):
    """One `matrix` product for each index of `batch`. All three batches have `BATCH_AXES` axes."""

    matrix: Matmul
    batch: Shape
    a_batch: Shape
    b_batch: Shape

    @classmethod
    def of(
        cls,
        shape: Shape,
        dtype: DType,
        broadcast_a: tuple[int, ...],
        broadcast_b: tuple[int, ...],
        **flags: bool,
    ) -> "BatchMatmul":
        if not 3 < len(shape) <= 3 + BATCH_AXES:
            wanted = f"1 to {BATCH_AXES} batch axes and then M, N and K"
            raise InvalidRequest("shape", f"batch_matmul takes {wanted}, not {list(shape)}")
        batch, (m, n, k) = shape[:-3], shape[-3:]
        for key, axes in (("attrs.broadcast_a", broadcast_a), ("attrs.broadcast_b", broadcast_b)):
            if max(axes, default=0) >= len(batch):
                raise InvalidRequest(key, f"the batch axes are 0 to {len(batch) - 1}")
        if both := {*broadcast_a} & {*broadcast_b}:
            problem = f"a is broadcast along axis {min(both)} too, so c would repeat itself"
            raise InvalidRequest("attrs.broadcast_b", problem)
        a_batch, b_batch = (
            tuple([1 if axis in axes else size for axis, size in enumerate(batch)])
            for axes in (broadcast_a, broadcast_b)
        )
        for tensor in ((*a_batch, m, k), (*b_batch, k, n), (*batch, m, n)):
            count_elements(tensor)
        padded = [(1,) * (BATCH_AXES - len(axes)) + axes for axes in (batch, a_batch, b_batch)]
        return cls(Matmul.of((m, n, k), dtype, **flags)._replace(unit_flag=True), *padded)

    @property
    def batches(self) -> Batches:
        return Batches(prod(self.a_batch), prod(self.b_batch), prod(self.batch))

    def stated(self) -> dict[str, Fields]:
        """The fields that the kernel reads and that the request alone decides, by member."""
        axes = {"a": self.a_batch, "b": self.b_batch, "c": self.batch}
        sizes = {f"{x}BatchDim{i}": size for x in axes for i, size in enumerate(axes[x])}
        totals = {f"{x}BatchDimAll": prod(axes[x]) for x in axes}
        flags = {"transA": int(self.matrix.transpose_a), "transB": int(self.matrix.transpose_b)}
        return {
            "matmulRunInfo": dict.fromkeys(RUN_INFO.members, 0) | flags,
            "multiBatchInfo": sizes | totals | {"biasWithBatch": 0},
        }
