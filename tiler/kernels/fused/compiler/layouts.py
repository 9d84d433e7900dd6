"""How an operand lies in UB under a cut, which follows from its strides."""

from cost_models.socs import BLOCK_BYTES
from tiler.kernels.fused.compiler.forms import Form, Layout, Lines, Staged
from tiler.kernels.fused.compiler.nodes import Access
from tiler.kernels.fused.compiler.tile import Cut
from tiler.kernels.fused.language.sizes import ONE, ZERO, Size

_MAX_STEP = 8  # up to which a strided slice is loaded with its gaps


def form_of(cut: Cut, access: Access) -> Form:
    rows = cut.row is not None and access.strides[cut.row.last] != ZERO
    return Form.of(rows=rows, columns=access.strides[cut.column.last] != ZERO)


def lines_of(cut: Cut, access: Access, itemsize: int) -> Lines | None:
    """None unless the operand's part of a tile is a single copy."""
    left = {axis.last: axis.extents[0] for axis in (cut.column, *cut.also)}
    inner: list[tuple[int, Size]] = []
    stride = ONE
    while axes := [axis for axis in left if access.strides[axis] == stride]:
        inner.insert(0, (axes[0], left.pop(axes[0])))
        stride *= inner[0][1]
    if cut.strides(access, Form.TILE)[0] != stride or not inner or len(left) > 1:
        return None
    if any(access.strides[axis] == ZERO for axis in left):
        return None
    return Lines(next(iter(left.items()), None), tuple(inner), itemsize)


def layout_of(cut: Cut, access: Access, itemsize: int) -> Layout:
    """How an operand lies in UB when it is copied."""
    form = form_of(cut, access)
    row_stride, stride = cut.strides(access, form)
    if cut.style == "blocks":
        return lines_of(cut, access, itemsize) or form
    unit = cut.run
    if form is Form.ONE or stride == unit:
        return form
    if form is Form.TILE and row_stride == unit and cut.row:
        packed = cut.style == "packed" and cut.row.extents == (stride,)
        return Staged(form, itemsize, transposed=True, packed=packed)
    step, apart = stride.constant, row_stride.constant
    if step and step <= _MAX_STEP and not (form is Form.TILE and apart and apart < step):
        return Staged(form, itemsize, step=step)
    return Staged(form, itemsize, step=BLOCK_BYTES // itemsize)
