"""What an elementwise kernel is made of, as its attrs tell it."""

from typing import NamedTuple

from cost_models.ops import Int
from tiler.errors import InvalidRequest, unknown
from tiler.kernels.elementwise.operations import WEIGHTS
from tiler.modelling import layouts
from tiler.modelling.dtypes import DTYPES, DType, parse_dtype
from tiler.modelling.structs import Struct, u32, u64
from tiler.modelling.values import Shape, count_elements, integer_attr, names_attr, option_attr

DTYPE_NAMES = tuple(DTYPES)
STRUCTS = {
    "tail_core": Struct("ElementwiseTilingData", layouts.TAIL_CORE),
    "big_small_32": Struct("ElementwiseTilingData", layouts.big_small(u32)),
    "big_small_64": Struct("ElementwiseTilingData", layouts.big_small(u64)),
}
MAX_BUFFERS = 64  # that one TPipe hands out
_OPERATIONS = {name.lower(): name for name in WEIGHTS}


def _dtype_name(value: object, key: str) -> str:
    return parse_dtype(value, key).name


def _operation(value: object, key: str) -> str:
    if isinstance(value, str) and (name := _OPERATIONS.get(value.strip().lower())):
        return name
    raise unknown(key, value, WEIGHTS)


ATTRS = {
    "inputs": names_attr("each input's dtype; if empty, one of the request's dtype", _dtype_name),
    "outputs": names_attr("each output's dtype; if empty, one of the request's dtype", _dtype_name),
    "temporaries": names_attr("the dtype of each further buffer of a tile's length", _dtype_name),
    "vector_ops": names_attr("the vector calls for each tile", _operation, default=("Add",)),
    "buffers": integer_attr(
        "slots in each queue; 2 is double buffering", 2, least=1, constant=True
    ),
    "layout": option_attr("the struct", tuple(STRUCTS), default="tail_core", constant=True),
}


def tensor_dtypes(
    dtype: DType, inputs: tuple[str, ...], outputs: tuple[str, ...], **_: object
) -> dict[tuple[str, int], list[str]]:
    """For a generated host: the lists are in the order of the OpDef."""
    sides = {"Input": inputs or (dtype.name,), "Output": outputs or (dtype.name,)}
    return {(side, i): [name] for side, names in sides.items() for i, name in enumerate(names)}


class Elementwise(NamedTuple):
    elements: Int
    inputs: tuple[DType, ...]
    outputs: tuple[DType, ...]
    temporaries: tuple[DType, ...]
    vector_ops: tuple[str, ...]
    buffers: int
    layout: str

    @classmethod
    def of(
        cls,
        shape: Shape,
        dtype: DType,
        inputs: tuple[str, ...],
        outputs: tuple[str, ...],
        temporaries: tuple[str, ...],
        vector_ops: tuple[str, ...],
        buffers: int,
        layout: str,
    ) -> "Elementwise":
        inputs, outputs = inputs or (dtype.name,), outputs or (dtype.name,)
        if inputs[0] != dtype.name:
            raise InvalidRequest(
                "attrs.inputs", f"starts with {inputs[0]}, but the request's dtype is {dtype.name}"
            )
        count = buffers * len(inputs + outputs) + len(temporaries)
        if count > MAX_BUFFERS:
            raise InvalidRequest("attrs", f"make {count} UB buffers; a kernel has {MAX_BUFFERS}")
        return cls(
            count_elements(shape),
            tuple([DTYPES[name] for name in inputs]),
            tuple([DTYPES[name] for name in outputs]),
            tuple([DTYPES[name] for name in temporaries]),
            vector_ops,
            buffers,
            layout,
        )

    @property
    def working_size(self) -> int:
        """The vector calls are taken to work on the widest type."""
        return max(dtype.itemsize for dtype in self.inputs + self.outputs + self.temporaries)
