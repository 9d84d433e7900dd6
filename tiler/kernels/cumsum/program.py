"""The instructions of each class of core, with their loops folded."""

from collections.abc import Callable, Mapping
from functools import cache
from math import gcd
from typing import NamedTuple

from cost_models.socs import LINE_BYTES, Soc
from cost_models.trace import Allocation, Wait
from tiler.kernels.cumsum.layout import Fold, Join, Layout, Level, Run, registers, scan_buffers
from tiler.kernels.cumsum.problem import LANES
from tiler.machine import Machine
from tiler.machine.buffers import whole
from tiler.machine.call import Local
from tiler.machine.stream import Step, SyncAll, outlined, repeated
from tiler.machine.work import Registers, Scalar, Transfer, Vector, Work
from tiler.modelling import Split, ceil_div, ceil_log2, round_up

_STEP = 3  # register operations: a load, an add and a store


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

    @cache
    def writer(*buffers: Allocation) -> _Writer:
        return _Writer(layout, machine.soc, {buffer.name: whole(buffer) for buffer in buffers})

    @cache
    def scan(share: _Share, *buffers: Allocation) -> list[Step]:
        return writer(*buffers).scan(share)

    @cache
    def level(join: Join, rows: int, last_slice: bool) -> list[Step]:
        return writer(*joining).level(join, rows, last_slice)

    joining, offset = [], 0  # phase 2 frees all buffers and starts again
    for name, size in layout.join.buffers(layout.problem).items() if layout.join else ():
        joining.append(Allocation(name, offset, size))
        offset += size
    for core in machine.cores(*(i for i in range(1, len(roles)) if roles[i] != roles[i - 1])):
        share, rows_by_level, last_slice = roles[core.index]
        if share:
            sizes = scan_buffers(layout.problem, layout.key, layout.tiles, share.run)
            for name, size in sizes.items():
                if size:
                    core.buffer(name, size)
            core.steps += scan(share, *core.buffers)
        core.buffers += joining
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


def _in_tiles(total: int, size: int, tile: Callable[[int], list[Step]]) -> list[Step]:
    full, rest = divmod(total, size)
    return (repeated(full, tile(size)) if full else []) + (tile(rest) if rest else [])


def _tree_steps(rows: int) -> int:
    """Each row is added to once for each 1 in its binary number."""
    reaches = (1 << level for level in range(ceil_log2(rows)))
    return sum(rows // (2 * h) * h + max(rows % (2 * h) - h, 0) for h in reaches)


def _gathered_add(elements: int, more_gathers: int = 0, calls: int = 1) -> Registers:
    """Adds a row to dense rows: an index load, a gather and a step for each register."""
    passes = registers(elements)
    return Registers(elements, passes * (1 + _STEP), passes + more_gathers, calls)


class _Writer(NamedTuple):
    """Like instructions in a row, such as a tile's copies or a scan's calls, are written as one."""

    layout: Layout
    soc: Soc
    ub: Mapping[str, Local]

    def scan(self, share: _Share) -> list[Step]:
        tiles, (m, run, n) = self.layout.tiles, share
        if run.tail:
            steps = self._two_way(run, run.tail, run.tail_rows)
            if run.main:
                main = self._two_way(run, run.main, run.tiles.size)
                steps = repeated(run.tiles.pieces - 1, main) + steps
            return repeated(m, steps)

        def along_r(m: int, n: int) -> list[Step]:
            return _in_tiles(run.tiles.total, run.tiles.size, lambda r: self._one_way(run, m, r, n))

        return _in_tiles(m, tiles.m, lambda m: _in_tiles(n, tiles.n, lambda n: along_r(m, n)))

    def _copy(self, copies: int, rows: int, n: int, *, warm: bool = False) -> Transfer:
        problem = self.layout.problem
        size = problem.dtype.itemsize
        lined, ragged = problem.n * size % LINE_BYTES == 0, bool(problem.ragged(n))
        return Transfer(rows * n, size, rows, lined, lined, ragged, copies, warm, warm)

    def _load(self, to: str, work: Transfer) -> Step:
        return outlined("DataCopyPad", "mte2", work, writes=self._named(to))

    def _store(self, source: str, work: Transfer) -> Step:
        return outlined("DataCopyPad", "mte3", work, self._named(source))

    def _vector(self, op: str, work: Work, source: str, to: str, *also: str) -> Step:
        return outlined(op, "vector", work, self._named(source, *also), self._named(to))

    def _named(self, *names: str) -> tuple[Local, ...]:
        """An empty buffer, which another's tiling may have, orders nothing."""
        return tuple([self.ub[name] for name in names if name in self.ub])

    def _wide(self, buffer: str) -> str:
        return f"{buffer}_float" if self.layout.problem.widens else buffer

    def _cast(self, source: str, to: str, elements: int) -> list[Step]:
        if not self.layout.problem.widens:
            return []
        return [self._vector("Cast", Vector(elements, 4), source, to)]

    def _one_way(self, run: Run, m: int, r: int, n: int) -> list[Step]:
        side, wide = self.layout.tiles.side_by_side, self._wide("x")
        lanes, copy = self.layout.problem.padded(n), self._copy(m, m * r, n)
        in_ub = round_up(m, side) * r * lanes
        operations = ceil_div(m, side) * registers(side * lanes) * (_STEP * _tree_steps(r) + r - 1)
        carry = self._vector("carry", Registers(in_ub, _STEP * r), wide, wide)
        return [
            self._load("x", copy),
            *self._cast("x", wide, in_ub),
            self._vector("scan", Registers(in_ub, operations, calls=ceil_log2(r)), wide, wide),
            *repeated(run.carry_levels, [carry]),
            *self._cast(wide, wide, in_ub),
            self._store(wide, copy),
        ]

    def _two_way(self, run: Run, fold: Fold, rows: int) -> list[Step]:
        problem, wide, out = self.layout.problem, self._wide("x"), "unfolded"
        n, pieces, length = problem.n, fold.pieces, fold.length
        folded, dense, unfolded = LANES * length, pieces * length * n, registers(length * n)
        down, across = length // 2 * fold.log2_length, fold.log2_pieces * pieces // 2 * unfolded
        scan_down = Registers(dense, down * (_STEP + 1), calls=fold.log2_length)
        # Six index operations, one of them a division, and a gather for each fold.
        unfold = Registers(dense, unfolded * (5 + 2 * pieces), unfolded * (1 + pieces))
        gathers, calls = 2 * (pieces - 1) + across, 2 * fold.log2_pieces
        scan_across = Registers(dense, across * (2 + _STEP), gathers, calls)
        # A carry pass first rebuilds its index table.
        indices = Scalar(LANES * min(n, n // gcd(n, LANES) + 1))
        carry: list[Step] = [
            Wait("scalar", "vector"),
            outlined("SetValue", "scalar", indices),
            Wait("vector", "scalar"),
            self._vector("carry", _gathered_add(run.tiles.size * n, 2, 2), out, out),
        ]
        zero = Vector(folded, problem.dtype.itemsize)
        return [
            outlined("Duplicate", "vector", zero, writes=self._named("x")),
            Wait("mte2", "vector"),
            self._load("x", self._copy(ceil_div(rows, length), rows, n)),
            *self._cast("x", wide, folded),
            self._vector("scan down folds", scan_down, wide, wide),
            self._vector("unfold", unfold, wide, out),
            self._vector("scan across folds", scan_across, out, out),
            *repeated(run.carry_levels, carry),
            *self._cast(out, out, dense),
            self._store(out, self._copy(1, 1, rows * n)),
        ]

    def level(self, join: Join, rows: int, last_slice: bool) -> list[Step]:
        slices, warm = self.layout.shares.n, self.layout.problem.stays_in_l2(self.soc)
        n, chunk = (slices.tail, join.chunk) if last_slice else (slices.size, join.main_chunk)
        source, data, carried = self._wide("source"), self._wide("data"), join.source_bytes // 4

        def add(rows: int) -> list[Step]:
            work = _gathered_add(rows * n) if last_slice else Vector(rows * LANES, 4, calls=rows)
            return [
                self._load("data", self._copy(1, rows, n, warm=warm)),
                *self._cast("data", data, rows * n),
                self._vector("Add", work, data, data, source),
                *self._cast(data, data, rows * n),
                self._store(data, self._copy(1, rows, n)),
                Wait("mte2", "mte3"),
            ]

        if not rows:
            return [SyncAll()]
        return [
            SyncAll(),
            self._load("source", self._copy(1, 1, carried, warm=warm)),
            *self._cast("source", source, carried),
            Wait("mte2", "vector" if self.layout.problem.widens else "mte2"),
            *_in_tiles(rows, chunk, add),
        ]
