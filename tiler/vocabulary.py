"""Everything that a file describing a kernel needs: `from tiler import vocabulary as tv`."""

from cost_models import rates
from cost_models.launch import Cost, launch_cost, memory
from cost_models.pipeline import Stages, in_turn, queued
from cost_models.socs import (
    BLOCK_BYTES,
    LINE_BYTES,
    MAX_COPY_ROWS,
    REGISTER_BYTES,
    SYSTEM_WORKSPACE_BYTES,
    Soc,
)
from tiler.errors import InvalidRequest
from tiler.kernels.kernel import Host, Kernel
from tiler.machine import Buffer, Core, Machine, Tensor, require
from tiler.machine.launch import Launch
from tiler.machine.loops import Share, big_small_shares, shares
from tiler.machine.rows import Rows
from tiler.modelling import *  # noqa: F403
from tiler.modelling import __all__ as _modelling
from tiler.modelling.dtypes import DTYPES, DType
from tiler.modelling.rows import row_cost
from tiler.modelling.structs import Fields, Struct, f32, i8, i16, i32, i64, u8, u16, u32, u64
from tiler.modelling.together import atomic_cost, sync_all_cost, workspace_size
from tiler.modelling.values import (
    Shape,
    axis_attr,
    boolean_attr,
    count_elements,
    dtype_attr,
    float_attr,
    integer_attr,
    option_attr,
    shape_attr,
    values_attr,
)

__all__ = [
    "BLOCK_BYTES",
    "DTYPES",
    "LINE_BYTES",
    "MAX_COPY_ROWS",
    "REGISTER_BYTES",
    "SYSTEM_WORKSPACE_BYTES",
    "Buffer",
    "Core",
    "Cost",
    "DType",
    "Fields",
    "Host",
    "InvalidRequest",
    "Kernel",
    "Launch",
    "Machine",
    "Rows",
    "Shape",
    "Share",
    "Soc",
    "Stages",
    "Struct",
    "Tensor",
    "atomic_cost",
    "axis_attr",
    "big_small_shares",
    "boolean_attr",
    "count_elements",
    "dtype_attr",
    "f32",
    "float_attr",
    "i8",
    "i16",
    "i32",
    "i64",
    "in_turn",
    "integer_attr",
    "launch_cost",
    "memory",
    "option_attr",
    "queued",
    "rates",
    "require",
    "row_cost",
    "shape_attr",
    "shares",
    "sync_all_cost",
    "u8",
    "u16",
    "u32",
    "u64",
    "values_attr",
    "workspace_size",
]
__all__ += _modelling
