"""Ascend C's `Matmul` class on one cube core: its buffers, its loops and its instructions."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cost_models.cube import ROW_ALIGNMENT, within_lines
from cost_models.ops import ceil_div, round_up
from cost_models.socs import BLOCK_BYTES
from cost_models.trace import Wait
from tiler.kernels.matmul.buffers import Buffers, Operand
from tiler.kernels.matmul.problem import FRACTAL, MAX_ROW, Matmul
from tiler.machine import Core
from tiler.machine.stream import Loop, Step, outlined
from tiler.machine.work import Fixpipe, L0Load, L1Load, Mmad
from tiler.modelling.structs import Fields

Array = NDArray[Any]


class Source(NamedTuple):
    """An operand in global memory, as lines along M or N by K."""

    values: Array | None = None  # in a full run
    aligned: bool = True  # whether its first row starts on ROW_ALIGNMENT
    uncached: float = 0  # the share of a first load that no other core has brought into L2
    evicted: bool = False  # whether L2 has lost it by the next sweep


class _Line(NamedTuple):
    """A base block's place along M or N."""

    block: int
    member: int  # of its group
    size: int
    group_size: int


class Product:
    """`IterateAll` for an `m` by `n` block. A full run moves values; a bounds run leaves `steps`.

    A bounds run takes one pass for each run of passes that are alike.
    """

    def __init__(self, core: Core, p: Matmul, t: Fields, m: int, n: int) -> None:
        self._core, self._p, self._t = core, p, t
        self._buffers = Buffers(core, p, t, m, n)
        self._k_steps = ceil_div(p.k, t["baseK"])
        self._weight = 1
        self.steps: list[Step] = []
        self.effort = 0.0

    def cut_to(self, m: int, n: int) -> None:
        """`SetSingleShape`: the next run is of a smaller block, in the same buffers (MDL only)."""
        self._buffers.a.cut_to(m)
        self._buffers.b.cut_to(n)
        self.steps, self.effort = [], 0.0

    def run(self, a: Source, b: Source, bias: Array | None = None, c: Array | None = None) -> None:
        self._sources, self._bias, self._c = (a, b), bias, c
        rows, columns = self._buffers.a, self._buffers.b
        outer, inner = (rows, columns) if rows.outer else (columns, rows)
        for outer_group in self._loop(outer.groups, 1, outer.groups - 1):
            for inner_group in self._loop(inner.groups, 1, inner.groups - 1):
                for inner_line in self._members(inner, inner_group):
                    for outer_line in self._members(outer, outer_group):
                        if rows.outer:
                            self._block(outer_line, inner_line)
                        else:
                            self._block(inner_line, outer_line)

    def record(self, core: Core) -> None:
        """Adds the steps of a bounds run to a core's trace."""
        core.record(Loop(1, self.steps), self.effort)

    def _loop(self, count: int, *breaks: int) -> Iterator[int]:
        if self._core.computes:
            yield from range(count)
            return
        steps, weight = self.steps, self._weight
        for begin, end in pairwise(sorted({0, count, *(at for at in breaks if 0 < at < count)})):
            if end - begin > 1:
                self.steps, self._weight = [], weight * (end - begin)
                steps.append(Loop(end - begin, self.steps))
            yield begin
            self.steps, self._weight = steps, weight

    def _members(self, x: Operand, group: int) -> Iterator[_Line]:
        first = group * x.step
        size = min(x.step * x.base, x.size - first * x.base)
        count = ceil_div(size, x.base)
        for member in self._loop(count, 1, count - 1):
            yield _Line(first + member, member, min(x.base, size - member * x.base), size)

    def _along_k(self) -> Iterator[int]:
        a, b, count = self._buffers.a, self._buffers.b, self._k_steps
        if not self._p.mdl:
            yield from self._loop(count, a.kept, b.kept, count - 1)
            return
        short, long = sorted((a.step_k, b.step_k))
        tiles = ceil_div(count, long)
        for tile in self._loop(tiles, 1, tiles - 1):
            parts = ceil_div(min(long, count - tile * long), short)
            for part in self._loop(parts, 1, parts - 1):
                first = tile * long + part * short
                steps = min(short, count - first)
                yield from (first + step for step in self._loop(steps, 1, count - 1 - first))

    def _block(self, row: _Line, column: _Line) -> None:
        buffers, p, base_k = self._buffers, self._p, self._t["baseK"]
        high, wide = round_up(row.size, FRACTAL), round_up(column.size, FRACTAL)
        if p.bias:
            self._load_bias(column)
        for step in self._along_k():
            depth = min(base_k, p.k - step * base_k)
            left = self._fetch(buffers.a, self._sources[0], row, column, step)
            right = self._fetch(buffers.b, self._sources[1], column, row, step)
            self._spend(25 + (high + wide) * depth / 150 + high * wide * (depth + 40) / 30_000)
            if left is not None and right is not None:
                buffers.multiply(left[:, :depth], right[:, :depth], first=step == 0)
                continue
            deep = ceil_div(depth * p.dtype.itemsize, BLOCK_BYTES)
            if self._t["dbL0A"] + self._t["dbL0B"] < 4:
                self.steps.append(Wait("mte1", "cube"))
            a, b = buffers.a, buffers.b
            for x, lines in ((a, high), (b, wide)):
                load = L0Load(lines * depth, lines * deep * BLOCK_BYTES, "L0" + x.name)
                self.steps.append(outlined("LoadData", "mte1", load, (x.l1.whole,), (x.l0.whole,)))
            work = Mmad(high * wide * depth, p.dtype.itemsize, high * wide // FRACTAL**2 * deep)
            # The unit flag hands L0C over piece by piece, so an Mmad need not wait for it.
            writes = (buffers.l0c.whole,) if p.mdl and not p.unit_flag else ()
            self.steps.append(outlined("Mmad", "cube", work, (a.l0.whole, b.l0.whole), writes))
        self._write(row, column, high * wide)

    def _fetch(
        self, x: Operand, source: Source, line: _Line, other: _Line, step: int
    ) -> Array | None:
        """Copies to L1 what this step needs and L1 lacks. A full run returns the block in L0."""
        new_sweep = other.block == 0 if x.stays else other.member == 0
        lines, first_line, steps = line.size, line.block * x.base, 1
        due = new_sweep or step >= x.kept
        if self._p.mdl:
            lines, steps = line.group_size, x.step_k
            due = due and line.member == 0 and step % steps == 0
        if due:
            first = step * x.base_k
            depth = min(steps * x.base_k, self._p.k - first)
            if source.values is None:
                uncached = other.block == 0 or (new_sweep and source.evicted)
                self._trace_copy(x, source, lines, depth, source.uncached * uncached)
            else:
                tile = source.values[first_line : first_line + lines, first : first + depth]
                x.in_l1(line.member, step)[:lines, :depth] = tile
        return None if source.values is None else x.to_l0(line.member, step, line.size)

    def _trace_copy(self, x: Operand, source: Source, lines: int, depth: int, share: float) -> None:
        itemsize, steps = self._p.dtype.itemsize, (x.step_k, x.step) if self._p.mdl else (1, 1)
        if x.along_k:
            rows, width, whole = lines, steps[0] * x.base_k, self._p.k
        else:
            rows, width, whole = depth, steps[1] * x.base, x.size
        line = ROW_ALIGNMENT // itemsize
        aligned = source.aligned and x.pitch % line == 0
        aligned = aligned and (width >= whole or within_lines(width, line))
        copies = rows if x.pitch > MAX_ROW else 1
        work = L1Load(lines * depth, itemsize, rows, aligned, copies, share)
        self.steps.append(outlined("DataCopy", "mte2", work, writes=(x.l1.whole,)))

    def _load_bias(self, column: _Line) -> None:
        """Its copy to L1 is small and early, so only the way on to the bias table takes time."""
        if self._bias is not None:
            first = column.block * self._t["baseN"]
            self._buffers.set_bias(self._bias[first : first + column.size])
        else:
            work = L0Load(column.size, 4 * column.size, "BT")
            self.steps.append(outlined("LoadBias", "mte1", work))

    def _write(self, row: _Line, column: _Line, padded: int) -> None:
        a, b, count = self._buffers.a, self._buffers.b, row.size * column.size
        self._spend(10 + count / 150)
        top, left = row.block * a.base, column.block * b.base
        if self._c is not None:
            block = self._buffers.sums(row.size, column.size)
            np.copyto(self._c[top : top + row.size, left : left + column.size], block, "unsafe")
            return
        # L0C is free as soon as it is read, so only the last write's latency is waited for.
        last = top + row.size == a.size and left + column.size == b.size
        work = Fixpipe(count, self._p.output.itemsize, padded, last)
        write = outlined("Fixpipe", "fixpipe", work, (self._buffers.l0c.whole,))
        self.steps += [Wait("fixpipe", "cube"), write]

    def _spend(self, effort: float) -> None:
        if self._core.computes:
            self._core.machine.spend(effort)
        else:
            self.effort += self._weight * effort
