"""The instructions of each class of core, with their loops folded."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from cost_models.socs import Soc
from cost_models.trace import Allocation, Barrier, Instruction, Loop, Step, Wait
from tiler.kernels.cumsum.layout import Fold, Join, Layout, Level, Run, registers, scan_buffers
from tiler.kernels.cumsum.prices import STEP, Copy, Prices, prices
from tiler.kernels.cumsum.problem import LANES
from tiler.machine import Machine
from tiler.modelling import Split, ceil_div, ceil_log2, round_up


class _Share(NamedTuple):
    m: int
    run: Run
    n: int


class _Role(NamedTuple):
    """A block's part in phase 1, if any, and its rows at each level of phase 2."""

    share: _Share | None
    rows: tuple[int, ...]
    last_slice: bool


def record(machine: Machine, layout: Layout) -> None:
    roles = [_role(layout, block) for block in range(machine.block_dim)]
    writer = _Writer(layout, prices(layout.problem, machine.soc), machine.soc)
    scan, level = cache(writer.scan), cache(writer.level)
    for core in machine.cores(*(i for i in range(1, len(roles)) if roles[i] != roles[i - 1])):
        share, rows_by_level, last_slice = roles[core.index]
        if share:
            for name, size in scan_buffers(
                layout.problem, layout.key, layout.tiles, share.run
            ).items():
                if size:
                    core.buffer(name, size)
            core.steps += scan(share)
        if layout.join:
            offset = 0  # phase 2 frees all buffers and starts again
            for name, size in layout.join.buffers(layout.problem).items():
                core.buffers.append(Allocation(name, offset, size))
                offset += size
            for rows in rows_by_level:
                core.steps += level(layout.join, rows, last_slice)


def _role(layout: Layout, block: int) -> _Role:
    shares, tiles = layout.shares, layout.tiles
    rest, n = divmod(block, shares.n.pieces)
    m, r = divmod(rest, shares.r.pieces)
    share = None
    if m < shares.m.pieces:
        run = tiles.last if r == shares.r.pieces - 1 else tiles.first
        share = _Share(_piece(shares.m, m), run, _piece(shares.n, n))
    if not layout.join:
        return _Role(share, (), True)
    team, member = divmod(block, shares.group)
    rows = []
    for index in range(ceil_log2(shares.r.pieces)):
        level = Level.of(shares, index)
        group, place = divmod(member, level.cores)
        total = level.last_rows if group == level.groups - 1 else level.rows
        works = team < shares.m.pieces * shares.n.pieces and group < level.groups
        rows.append(ceil_div(total - place, level.cores) if works else 0)
    return _Role(share, tuple(rows), team % shares.n.pieces == shares.n.pieces - 1)


def _piece(split: Split, index: int) -> int:
    return int(split.tail if index == split.pieces - 1 else split.size)


def _repeat(times: int, body: list[Step]) -> list[Step]:
    return [Loop(times, body)] if times > 1 else body * times


def _in_tiles(total: int, size: int, tile: Callable[[int], list[Step]]) -> list[Step]:
    full, rest = divmod(total, size)
    return (_repeat(full, tile(size)) if full else []) + (tile(rest) if rest else [])


def _tree_steps(rows: int) -> int:
    """Each row is added to once for each 1 in its binary number."""
    reaches = (1 << level for level in range(ceil_log2(rows)))
    return sum(rows // (2 * h) * h + max(rows % (2 * h) - h, 0) for h in reaches)


def _vector(op: str, cycles: int, source: str, to: str, elements: int, *also: str) -> Instruction:
    return Instruction("vector", op, cycles, 0, (source, *also), (to,), elements)


class _Writer(NamedTuple):
    """Like instructions in a row, such as a tile's copies or a scan's calls, are written as one."""

    layout: Layout
    price: Prices
    soc: Soc

    def scan(self, share: _Share) -> list[Step]:
        tiles, (m, run, n) = self.layout.tiles, share
        if run.tail:
            steps = self._two_way(run, run.tail, run.tail_rows)
            if run.main:
                main = self._two_way(run, run.main, run.tiles.size)
                steps = _repeat(run.tiles.pieces - 1, main) + steps
            return _repeat(m, steps)

        def along_r(m: int, n: int) -> list[Step]:
            return _in_tiles(run.tiles.total, run.tiles.size, lambda r: self._one_way(run, m, r, n))

        return _in_tiles(m, tiles.m, lambda m: _in_tiles(n, tiles.n, lambda n: along_r(m, n)))

    def _cycles(self, copy: Copy, copies: int, rows: int, n: int) -> int:
        return int(copy(copies, rows, rows * n, rows * self.layout.problem.ragged(n)))

    def _load(self, to: str, cycles: int, elements: int, *, warm: bool = False) -> Instruction:
        size, latency = elements * self.layout.problem.dtype.itemsize, self.price.load_latency
        traffic = (0, size) if warm else (size, 0)
        return Instruction("mte2", "DataCopyPad", cycles, latency, (), (to,), elements, *traffic)

    def _store(self, source: str, cycles: int, elements: int) -> Instruction:
        copy = Instruction("mte3", "DataCopyPad", cycles, self.price.store_latency, (source,))
        size = elements * self.layout.problem.dtype.itemsize
        return copy._replace(elements=elements, written_bytes=size)

    def _wide(self, buffer: str) -> str:
        return f"{buffer}_float" if self.layout.problem.widens else buffer

    def _cast(self, source: str, to: str, elements: int) -> list[Step]:
        if not self.layout.problem.widens:
            return []
        return [_vector("Cast", self.price.whole(elements), source, to, elements)]

    def _one_way(self, run: Run, m: int, r: int, n: int) -> list[Step]:
        side, price, wide = self.layout.tiles.side_by_side, self.price, self._wide("x")
        lanes = self.layout.problem.padded(n)
        in_ub = round_up(m, side) * r * lanes
        operations = ceil_div(m, side) * registers(side * lanes) * (STEP * _tree_steps(r) + r - 1)
        carry = _vector("carry", price.operations(STEP * r), wide, wide, in_ub)
        return [
            self._load("x", self._cycles(price.load, m, m * r, n), m * r * n),
            *self._cast("x", wide, in_ub),
            _vector("scan", price.operations(operations, ceil_log2(r)), wide, wide, in_ub),
            *_repeat(run.carry_levels, [carry]),
            *self._cast(wide, wide, in_ub),
            self._store(wide, self._cycles(price.store, m, m * r, n), m * r * n),
        ]

    def _two_way(self, run: Run, fold: Fold, rows: int) -> list[Step]:
        n, price, wide, out = self.layout.problem.n, self.price, self._wide("x"), "unfolded"
        folded, dense, carried = (
            LANES * fold.length,
            fold.pieces * fold.length * n,
            run.tiles.size * n,
        )
        buffers = (wide, wide), (wide, out), (out, out)
        scans = zip(price.folded_scan(n, fold).items(), buffers, strict=True)
        carry: list[Step] = [
            Wait("scalar", "vector"),
            Instruction("scalar", "SetValue", price.carry_indices(n), 0, (), ("carry_indices",)),
            _vector("carry", price.folded_carry(carried), out, out, carried, "carry_indices"),
        ]
        return [
            Instruction("vector", "Duplicate", price.zero(folded), 0, (), ("x",), folded),
            Wait("mte2", "vector"),
            self._load(
                "x", self._cycles(price.load, ceil_div(rows, fold.length), rows, n), rows * n
            ),
            *self._cast("x", wide, folded),
            *(_vector(op, cycles, source, to, dense) for (op, cycles), (source, to) in scans),
            *_repeat(run.carry_levels, carry),
            *self._cast(out, out, dense),
            self._store(out, price.store(1, 1, rows * n), rows * n),
        ]

    def level(self, join: Join, rows: int, last_slice: bool) -> list[Step]:
        price, slices = self.price, self.layout.shares.n
        warm = self.layout.problem.stays_in_l2(self.soc)
        n, chunk = (slices.tail, join.chunk) if last_slice else (slices.size, join.main_chunk)
        source, data, repeated = self._wide("source"), self._wide("data"), join.source_bytes // 4

        def add(rows: int) -> list[Step]:
            cycles = price.gathered_add(rows * n) if last_slice else price.whole(rows * LANES, rows)
            return [
                self._load("data", self._cycles(price.reload, 1, rows, n), rows * n, warm=warm),
                *self._cast("data", data, rows * n),
                _vector("Add", cycles, data, data, rows * n, source),
                *self._cast(data, data, rows * n),
                self._store(data, self._cycles(price.store, 1, rows, n), rows * n),
                Wait("mte2", "mte3"),
            ]

        if not rows:
            return [Barrier(price.barrier)]
        return [
            Barrier(price.barrier),
            self._load("source", price.reload(1, 1, repeated), repeated, warm=warm),
            *self._cast("source", source, repeated),
            Wait("mte2", "vector" if self.layout.problem.widens else "mte2"),
            *_in_tiles(rows, chunk, add),
        ]
