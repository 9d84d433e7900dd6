"""The library's routines on rows: softmax and the norms. Rows are padded to whole blocks."""

import numpy as np

from cost_models.socs import BLOCK_BYTES, REGISTER_BYTES
from tiler.machine.api.entry import FLOATS, Arguments, Array, entry, wide
from tiler.machine.call import Local
from tiler.machine.faults import Unsupported
from tiler.machine.instruction import Access, Instruction, Operand, packed
from tiler.machine.work import Vector


class _Rows:
    """`rows` rows of `length` elements that lie `pitch` apart."""

    def __init__(self, a: Arguments) -> None:
        self._a, size = a, a.src.dtype.itemsize
        if a.get("isDataFormatNZ"):
            raise Unsupported(f"{a.op} in the NZ format")
        a.takes(a.src.dtype, FLOATS)
        if a.pitch * size % BLOCK_BYTES or a.length > a.pitch:
            a.warn("api_range", f"needs rows of whole blocks that hold {a.length}, not {a.pitch}")
        self._rounds = 1

    def scratch(self, row_copies: int) -> None:
        """It keeps so many float32 copies of each row in work, and a repeat for its reductions."""
        a = self._a
        for_a_row = row_copies * a.pitch * 4 + REGISTER_BYTES
        self._rounds = a.needs_scratch(for_a_row, a.rows * for_a_row)

    def operand(self, at: Local, access: Access = "read") -> Operand:
        a, size = self._a, at.dtype.itemsize
        return Operand(at, (a.rows, a.length), (a.pitch * size, size), access)

    def blocks(self, at: Local, access: Access = "write") -> Operand:
        """A value for each row, repeated to fill a block."""
        return packed(at, self._a.rows, BLOCK_BYTES // at.dtype.itemsize, access=access)

    def work(self) -> Vector:
        a = self._a
        return a.vector_work(a.rows * a.length, 4, self._rounds)


@entry("SoftMax LogSoftMax", 1, 1, 1, 1, 1, 2)
def _softmax(a: Arguments) -> Instruction:
    rows = _Rows(a)
    rows.scratch(a.src.dtype.itemsize < 4)
    extras = [rows.blocks(a.sum), rows.blocks(a.max)] if "sum" in a else []

    def meaning(x: Array) -> Array | tuple[Array, ...]:
        top = wide(x).max(axis=1, keepdims=True)
        powers = np.exp(wide(x) - top)
        total = powers.sum(axis=1, keepdims=True)
        # The library's LogSoftMax is to the base 10, as its manual says.
        y: Array = powers / total if a.op == "SoftMax" else np.log10(powers / total)
        return (y, total, top) if extras else y

    operands = [rows.operand(a.dst, "write"), *extras, rows.operand(a.src)]
    return a.instruction(operands, meaning, rows.work())


@entry("SimpleSoftMax", 1, 1, 2)
def _softmax_from_totals(a: Arguments) -> Instruction:
    rows = _Rows(a)
    rows.scratch(a.src.dtype.itemsize < 4)
    given = [rows.blocks(a.sum, "read"), rows.blocks(a.max, "read"), rows.operand(a.src)]
    return a.instruction(
        [rows.operand(a.dst, "write"), *given],
        lambda total, top, x: np.exp(wide(x) - wide(top[:, :1])) / wide(total[:, :1]),
        rows.work(),
    )


@entry("SoftmaxFlashV2", 1, 1, 1, 1, 1)
def _flash_softmax(a: Arguments) -> Instruction:
    """Leaves out the division. With `isUpdate` it carries on from the earlier columns' totals."""
    rows = _Rows(a)
    rows.scratch(a.src.dtype.itemsize < 4)
    operands = [rows.operand(a.dst, "write"), rows.blocks(a.sum), rows.blocks(a.max)]
    operands.append(rows.operand(a.src))
    if a.isUpdate:
        operands += [
            rows.blocks(a.expMax),
            rows.blocks(a.inSum, "read"),
            rows.blocks(a.inMax, "read"),
        ]

    def meaning(x: Array, *earlier: Array) -> tuple[Array, ...]:
        top = wide(x).max(axis=1, keepdims=True)
        if not earlier:
            powers = np.exp(wide(x) - top)
            return powers, powers.sum(axis=1, keepdims=True), top
        old_total, old_top = (wide(blocks[:, :1]) for blocks in earlier)
        top = np.maximum(top, old_top)
        powers, decay = np.exp(wide(x) - top), np.exp(old_top - top)
        return powers, decay * old_total + powers.sum(axis=1, keepdims=True), top, decay

    return a.instruction(operands, meaning, rows.work())


@entry("SoftmaxGrad SoftmaxGradFront", 1, 1, 1, 1, 1)
def _softmax_gradient(a: Arguments) -> Instruction:
    rows, front = _Rows(a), a.get("isFront", a.op == "SoftmaxGradFront")
    rows.scratch(1 if a.src.dtype.itemsize == 4 else 2)

    def meaning(gradient: Array, y: Array) -> Array:
        total: Array = (wide(gradient) * wide(y)).sum(axis=1, keepdims=True)
        return total if front else (wide(gradient) - total) * wide(y)

    to = rows.blocks(a.dst) if front else rows.operand(a.dst, "write")
    return a.instruction([to, rows.operand(a.grad), rows.operand(a.src)], meaning, rows.work())


@entry("RmsNorm", 1, 1, 1, 1, 1)
def _rms_norm(a: Arguments) -> Instruction:
    rows = _Rows(a)
    rows.scratch(1 if a.src.dtype.itemsize == 4 else 2)

    def meaning(x: Array, gamma: Array) -> Array:
        squares = np.square(wide(x)).mean(axis=1, keepdims=True)
        y: Array = wide(x) / np.sqrt(squares + a.epsilon) * wide(gamma)
        return y

    operands = [rows.operand(a.dst, "write"), rows.operand(a.src), packed(a.gamma, a.length)]
    return a.instruction(operands, meaning, rows.work())


@entry("LayerNorm", 0.5, 1, 1, 1, 0.5, 1, 1, 1, 1)
def _layer_norm(a: Arguments) -> Instruction:
    """Gives each row's mean and variance too."""
    rows = _Rows(a)
    rows.scratch(2)

    def meaning(x: Array, gamma: Array, beta: Array) -> tuple[Array, ...]:
        mean, variance = wide(x).mean(axis=1), wide(x).var(axis=1)
        scale = 1 / np.sqrt(variance + a.epsilon)
        y = (wide(x) - mean[:, None]) * scale[:, None] * wide(gamma) + wide(beta)
        return y, mean, variance

    operands = [
        rows.operand(a.dst, "write"),
        *(packed(at, a.rows, access="write") for at in (a.mean, a.spread)),
        rows.operand(a.src),
        *(packed(at, a.length) for at in (a.gamma, a.beta)),
    ]
    return a.instruction(operands, meaning, rows.work())


@entry("GroupNorm", 0.5, 1, 1, 1, 0.5, 1, 1, 1, 1)
def _group_norm(a: Arguments) -> Instruction:
    """Over `g` groups of `d` channels in each of `n` images, whose planes are padded rows."""
    size, shape = a.src.dtype.itemsize, (a.n, a.g, a.d, a.hw)
    a.takes(a.src.dtype, FLOATS)
    strides = packed(a.src, a.n, a.g, a.d, a.hwAlignSize).strides
    a.needs_scratch(2 * a.d * a.hwAlignSize * 4, 3 * strides[0] * a.n * 4 // size)

    def meaning(x: Array, gamma: Array, beta: Array) -> tuple[Array, ...]:
        mean, variance = (f(wide(x), axis=(2, 3), keepdims=True) for f in (np.mean, np.var))
        y = (wide(x) - mean) / np.sqrt(variance + a.epsilon) * wide(gamma) + wide(beta)
        return y, mean.ravel(), variance.ravel()

    operands = [
        Operand(a.dst, shape, strides, "write"),
        *(packed(at, a.n * a.g, access="write") for at in (a.mean, a.spread)),
        Operand(a.src, shape, strides),
        *(packed(at, a.g, a.d, 1) for at in (a.gamma, a.beta)),
    ]
    return a.instruction(operands, meaning, a.vector_work(a.n * a.g * a.d * a.hw, 4, a.n * a.g))
