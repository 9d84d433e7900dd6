"""What the widths of the API's fields allow a program's tile."""

from functools import lru_cache
from typing import NamedTuple

from cost_models.socs import BLOCK_BYTES, MAX_COPY_ROWS
from tiler.kernels.fused.compiler import reducing, reordering, steps
from tiler.kernels.fused.compiler.forms import LANES, Form, Lines, Staged
from tiler.kernels.fused.compiler.program import Program
from tiler.kernels.fused.compiler.sweeps import MAX_REPEATS
from tiler.kernels.fused.compiler.transfers import Transfer
from tiler.kernels.fused.language.sizes import Size
from tiler.modelling import MAX_TILE


class Limits(NamedTuple):
    """The strides are in bytes. Each must fit 32 bits if the tile has several of its kind."""

    rows: int
    columns: int
    row_strides: tuple[Size, ...]
    column_strides: tuple[Size, ...]
    line_strides: tuple[Size, ...]
    selects: bool


@lru_cache(maxsize=512)
def limits_of(program: Program) -> Limits:
    rows, columns, cut = [MAX_TILE], [MAX_TILE], program.cut
    row_strides: dict[Size, None] = {}
    column_strides: dict[Size, None] = {}
    line_strides: dict[Size, None] = {}
    for step in program.steps:
        if isinstance(step, steps.Broadcast | reducing.Accumulate | reducing.ReduceRows):
            if cut.style != "flat":
                rows.append(MAX_REPEATS)
            for value in (*step.writes, *step.reads):
                (rows if value.form is Form.COLUMN else columns).append(MAX_REPEATS * LANES)
        elif isinstance(step, steps.Spread) and step.reads[0].form is Form.COLUMN:
            rows.append(MAX_REPEATS * 8)
        elif isinstance(step, reordering.Turn) and cut.style != "runs":
            repeats_along = columns if step.reads[0].layout is Form.TILE else rows
            repeats_along.append(MAX_REPEATS * BLOCK_BYTES // step.reads[0].dtype.itemsize)
        elif isinstance(step, Transfer):
            layout, form, size = step.value.layout, step.value.form, step.value.dtype.itemsize
            row, column = cut.strides(step.access, form)
            if isinstance(layout, Lines):
                apart = [step.access.strides[layout.across[0]] * size] if layout.across else []
                line_strides.update(dict.fromkeys(apart))
                continue
            if isinstance(layout, Staged) and layout.packed:
                continue
            if isinstance(layout, Staged) and (layout.transposed or column.constant != layout.step):
                (rows if form is Form.COLUMN else columns).append(MAX_COPY_ROWS)
                (row_strides if form is Form.COLUMN else column_strides)[column * size] = None
            elif form is Form.TILE and cut.style != "flat":
                rows.append(MAX_COPY_ROWS)
                row_strides[row * size] = None
    selects = any(isinstance(step, steps.Compute) and step.op == "Select" for step in program.steps)
    return Limits(
        min(rows),
        min(columns),
        tuple(row_strides),
        tuple(column_strides),
        tuple(line_strides),
        selects,
    )
