"""What a `TCubeTiling` makes of a cube core's memories, and the limits that a check holds it to."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cost_models.ops import ceil_div, round_up
from cost_models.socs import BLOCK_BYTES
from tiler.kernels.matmul.problem import DEFAULTS, FIXED, FRACTAL, Matmul
from tiler.machine import Core, require
from tiler.modelling.structs import Fields

Array = NDArray[Any]
# OpenBLAS gives a product of more terms to threads, and on a busy host waits milliseconds for them.
_ONE_THREAD = 1 << 18


def require_rule(holds: object, rule: str, detail: str) -> None:
    require(holds, "matmul_tiling", f"{detail} ({rule})")


class Operand:
    """A or B, seen as `size` lines along M or N, each K long."""

    def __init__(self, core: Core, p: Matmul, t: Fields, name: str, size: int) -> None:
        is_a, axis = name == "A", {"A": "M", "B": "N"}[name]
        self.name, self._p = name, p
        self.base, self.step = t["base" + axis], t["step" + axis]
        self.base_k, self.step_k = t["baseK"], t["stepK" + name.lower()]
        self.along_k = not p.transpose_a if is_a else p.transpose_b
        self.pitch = p.pitch_a if is_a else p.pitch_b
        depth, tile = t[f"depth{name}1"], self.step * self.step_k
        detail = f"depth{name}1 is {depth}, neither 1 nor 2 tiles of {tile} blocks"
        require_rule(depth in (tile, 2 * tile), "M8", detail)
        blocks, k_steps = ceil_div(size, self.base), ceil_div(p.k, self.base_k)
        lines = self.base
        if p.dtype.itemsize == 1 and not self.along_k:
            lines = round_up(lines, BLOCK_BYTES)
            detail = f"base{axis} is {self.base}, but int8 blocks start on multiples of 32 here"
            require_rule(lines == self.base or blocks == 1, "M4", detail)

        self.outer = t["iterateOrder"] == is_a
        self.cut_to(size)
        self._lines = min(self.step, blocks) if self.stays or p.mdl else 1
        if p.mdl:
            detail = f"step{axis} is {self.step}, but a tile of {name} does not span K"
            require_rule(self.step == 1 or self.step_k >= k_steps, "M9", detail)
            self.kept = k_steps if self.step_k >= k_steps else 0
        else:
            fits = depth >= self._lines * k_steps
            self.kept = k_steps if fits else max(depth - 2, 0) // self._lines

        block = lines * self.base_k * p.dtype.itemsize
        if p.mdl:
            self.l1 = core.buffer(name, tile * block, depth // tile, "L1")
        else:  # copies run two blocks ahead, whether or not those are kept
            self.l1 = core.buffer(name, block, min(depth, 2), "L1")
            if depth > 2:
                core.buffer(name + " kept", (depth - 2) * block, 1, "L1")
        self.l0 = core.buffer("L0" + name, block, t["dbL0" + name], "L0" + name)
        if core.computes and not p.mdl:
            self._kept = np.empty((self._lines * self.base, self.kept * self.base_k), p.dtype.numpy)

    def cut_to(self, size: int) -> None:
        self.size, self.groups = size, ceil_div(size, self.base * self.step)
        self.stays = self.outer or self.groups == 1

    def in_l1(self, member: int, step: int) -> Array:
        """L1 from the first element of a base block on."""
        if self._p.mdl:
            shape = self.step * self.base, self.step_k * self.base_k
            tile = self.l1.view(self._p.dtype, shape[0] * shape[1]).reshape(shape)
            return tile[member * self.base :, step % self.step_k * self.base_k :]
        if step < self.kept:
            return self._kept[member % self._lines * self.base :, step * self.base_k :]
        return self.l1.view(self._p.dtype, self.base * self.base_k).reshape(self.base, -1)

    def to_l0(self, member: int, step: int, lines: int) -> Array:
        block = self.l0.view(self._p.dtype, lines * self.base_k).reshape(lines, -1)
        block[:] = self.in_l1(member, step)[:lines, : self.base_k]
        return block


class Buffers:
    """`Init` for an `m` by `n` block: faults on a tiling that breaks M3 to M10."""

    def __init__(self, core: Core, p: Matmul, t: Fields, m: int, n: int) -> None:
        _require_ranges(p, t)
        for name in FIXED:
            if t[name] != DEFAULTS[name]:
                detail = f"{name} is {t[name]}; its effect is not checked"
                core.machine.note("unmodelled_field", detail)
        self._p = p
        self.a, self.b = Operand(core, p, t, "A", m), Operand(core, p, t, "B", n)
        self.l0c = core.buffer("L0C", 4 * t["baseM"] * t["baseN"], t["dbL0C"], "L0C")
        if p.bias:
            core.buffer("bias", 4 * t["baseN"], 1, "L1")
            self._bias = core.buffer("bias table", 4 * t["baseN"], 1, "BT")
        if p.mdl:
            short, long = sorted((t["stepKa"], t["stepKb"]))
            many, few = (ceil_div(p.k, step * t["baseK"]) for step in (short, long))
            detail = f"{many} tiles of {short} steps along K do not nest in {few} of {long}"
            require_rule(long % short == 0 and many % few == 0, "M10", detail)

    def set_bias(self, values: Array) -> None:
        self._bias.view(self._p.accumulator, len(values))[:] = values

    def sums(self, rows: int, columns: int) -> Array:
        return self.l0c.view(self._p.accumulator, rows * columns).reshape(rows, columns)

    def multiply(self, left: Array, right: Array, *, first: bool) -> None:
        """One Mmad. An int8 block's sums are exact in float64, for which NumPy is quick."""
        sums = self.sums(len(left), len(right))
        if first:
            sums[:] = self._bias.view(self._p.accumulator, len(right)) if self._p.bias else 0
        wide: Any = np.float64 if left.itemsize == 1 else np.float32
        left, right, rows = left.astype(wide), right.astype(wide).T, _ONE_THREAD // right.size
        for top in range(0, len(left), rows):
            sums[top : top + rows] += (left[top : top + rows] @ right).astype(
                sums.dtype, copy=False
            )


def _require_ranges(p: Matmul, t: Fields) -> None:
    for name in (
        *("singleCoreM", "singleCoreN", "singleCoreK", "baseM", "baseN", "baseK"),
        *("depthA1", "depthB1", "stepM", "stepN", "stepKa", "stepKb"),
    ):
        require_rule(t[name] >= 1, "M3", f"{name} is {t[name]}, less than 1")
    for name in ("dbL0A", "dbL0B", "dbL0C"):
        require_rule(t[name] in (1, 2), "M3", f"{name} is {t[name]}, neither 1 nor 2")
    order = t["iterateOrder"]
    require_rule(order in (0, 1), "M3", f"iterateOrder is {order}, neither 0 nor 1")
    require_rule(t["isBias"] == p.bias, "M1", f"isBias is {t['isBias']}, not {int(p.bias)}")
    along_k = BLOCK_BYTES // p.dtype.itemsize
    if p.transpose_a or not p.transpose_b:
        along_k = max(along_k, FRACTAL)
    for name, grain in (("baseM", FRACTAL), ("baseN", FRACTAL), ("baseK", along_k)):
        require_rule(t[name] % grain == 0, "M4", f"{name} is {t[name]}, no multiple of {grain}")
