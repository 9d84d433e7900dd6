"""cumsum's rules. The ids in the comments are those of the table in docs/kernels/cumsum.md."""

from collections.abc import Sequence
from functools import reduce

from cost_models.launch import weighted
from cost_models.socs import BLOCK_BYTES, MAX_COPY_ROWS, SYSTEM_WORKSPACE_BYTES, Soc
from tiler.kernels.cumsum import cost, flags, tries
from tiler.kernels.cumsum.fields import fields_of
from tiler.kernels.cumsum.layout import (
    MAX_EXTENT,
    MAX_FOLDED_N,
    MAX_LOG2_FOLD_LEN,
    MAX_LOG2_FOLDS,
    MAX_R_CORES,
    MAX_SIDE_BY_SIDE,
    MIN_SOURCE_BYTES,
    Fold,
    Join,
    Layout,
    Level,
    Run,
    Shares,
    Tiles,
    scan_buffers,
    unfolded_bytes,
)
from tiler.kernels.cumsum.problem import KEYS, LANES, Key, Scan
from tiler.kernels.kernel import OptIn
from tiler.modelling import (
    MAX_TILE,
    Bool,
    Int,
    Plan,
    Space,
    Split,
    ceil_div,
    ceil_log2,
    gcd,
    implies,
    maximum,
    minimum,
    round_down,
    round_up,
    where,
)
from tiler.modelling.derived import buffer_bytes, fixed


def model(s: Space, problem: Scan, soc: Soc) -> Plan:
    layout = lay_out(s, problem, soc)
    risk = flags.risk(problem, layout.key, soc, layout.shares.m.size)
    return Plan(
        layout.shares.cores,
        cost.of(layout, soc).risking(risk),
        lambda: fields_of(layout),
        layout.key.number,
        SYSTEM_WORKSPACE_BYTES,
        schedule_mode=int(layout.key.splits_r),
        notes=lambda: _notes(layout, risk),
    )


def lay_out(s: Space, problem: Scan, soc: Soc) -> Layout:
    key = KEYS[s.branch("tiling_key", list(KEYS), tries.KEY_ORDER)]
    if key.two_way:
        s.fits(
            "narrow_rows", problem.n, MAX_FOLDED_N, "values in a row", "one-way keys take more"
        )  # T1

    def at_least(cycles: Int, m_per_core: Int) -> Int:
        return weighted(cycles, flags.risk(problem, key, soc, m_per_core))

    least_m = ceil_div(problem.m, soc.vector_cores)
    s.at_least(lambda: at_least(cost.lower_bound(problem, key, soc), least_m))
    shares = (_share_r if key.splits_r else _share_m_and_n)(s, problem, key, soc)
    s.at_least(lambda: at_least(cost.lower_bound_of(shares, problem, key, soc), shares.m.size))
    tiles = (_two_way if key.two_way else _one_way)(s, problem, key, soc, shares)
    s.fits_ub(sum(scan_buffers(problem, key, tiles, tiles.first).values()), soc)  # G6
    if key.carries:
        advice = "a debug build rejects a lone tile's 0 B of carries; take a key without them"
        s.require("api_empty_buffer", tiles.last.tiles.pieces > 1, advice)  # A2
    join = _join(s, problem, soc, shares) if key.splits_r else None
    return Layout(problem, key, shares, tiles, join)


def _share(s: Space, name: str, total: Int, most: Int, worth_trying: tries.Tries) -> Split:
    """An axis over at most `most` cores."""
    least, largest = ceil_div(total, most), minimum(total, MAX_EXTENT)
    s.fits("extent_32_bits", least, MAX_EXTENT, "along one axis of a core", "split the tensor")
    return Split.of(total, s.choose(name, least, largest, **worth_trying))


def _share_m_and_n(s: Space, problem: Scan, key: Key, soc: Soc) -> Shares:
    most = soc.vector_cores
    slices = 1 if key.two_way else maximum(most // problem.m, 1)  # T1
    worth_trying = tries.cores(problem, most, slices)
    cores = s.choose("cores", 1, most, rule="core_count", **worth_trying)  # G1
    m = _share(s, "m_per_core", problem.m, most, tries.even(problem.m, cores))
    r = _share(s, "r_per_core", problem.r, 1, tries.only(problem.r))  # G2
    n = _share(s, "n_per_core", problem.n, slices, tries.slices(problem, slices, cores))
    s.require("one_m_a_slice", implies(n.pieces > 1, m.size == 1), "slices need m_per_core 1")  # G4
    working, advice = m.pieces * n.pieces, "block_dim must be the number of shares"
    if key.number == 1001:  # which alone has no guard on the block index
        s.require("block_dim", cores == working, advice)  # G1
    else:
        s.require("block_dim", cores >= working, advice)  # G1
        s.require("no_idle_core", cores <= working, advice)
    return Shares(cores, m, r, n)


def _share_r(s: Space, problem: Scan, key: Key, soc: Soc) -> Shares:
    most, advice = soc.vector_cores, "keys 11xx give each m two cores; keys 10xx need not"
    s.fits("core_count", 2 * problem.m, most, "cores", advice)  # G1, G2
    m = Split(problem.m, fixed(s, "m_per_core", 1, "one_m_a_core"), problem.m)  # G2
    slices = 1 if key.two_way else most // (2 * problem.m)  # T1
    n = _share(s, "n_per_core", problem.n, slices, tries.join_slices(problem, slices))
    groups = problem.m * n.pieces
    worth_trying = tries.join_cores(soc, groups)
    cores = s.choose("cores", 1, most, rule="core_count", **worth_trying)  # G1
    each, r_cores = maximum(cores // groups, 1), minimum(most // problem.m, MAX_R_CORES)
    r = _share(s, "r_per_core", problem.r, r_cores, tries.r_shares(problem, key, each))  # G2
    s.require("two_r_shares", r.pieces >= 2, "R must be split; take a key 10xx")  # G2
    group = s.choose("group_cores", 1, most, **tries.only(each))
    s.require("core_a_group", group >= r.pieces // 2, "each group of phase 2 needs a core")  # C1
    if key.number == 1111:
        s.require("all_at_barrier", group <= r.pieces, "spare blocks would miss the barriers")  # C2
    advice = "block_dim must be the larger of the two phases' core counts"
    s.require("block_dim", cores == groups * maximum(r.pieces, group), advice)  # G1
    return Shares(cores, m, r, n, group)


def _tile(s: Space, name: str, share: Split, worth_trying: tries.Tries) -> Int:
    size = s.choose(name, 1, minimum(share.total, MAX_TILE), **worth_trying)
    s.require("tile_in_share", size <= share.size, f"{name} cannot exceed the core's share")
    return size


def _r_tile(s: Space, key: Key, r: Split, worth_trying: tries.Lazy) -> tuple[Run, Run]:
    """The runs of the main core and the tail core."""
    if key.carries:
        rows = _tile(s, "r_tile", r, worth_trying())
    else:
        rows = fixed(s, "r_tile", r.size, "one_r_tile")  # G3
    first = Run.of(key, r.size, rows)
    return first, Run.of(key, r.tail, rows) if key.splits_r else first


def _one_way(s: Space, problem: Scan, key: Key, soc: Soc, shares: Shares) -> Tiles:
    advisor = tries.OneWay(problem, key, soc, shares)
    if key.number == 1101:
        n = fixed(s, "n_tile", shares.n.size, "one_n_tile")  # O4
    else:
        n = _tile(s, "n_tile", shares.n, advisor.n_tile())
    lanes = problem.padded(n)
    if key.splits_r:
        side = fixed(s, "side_by_side", 1, "one_m_a_row")  # G5
        m = rows_of_m = fixed(s, "m_tile", 1, "one_m_a_core")  # G2
    else:
        side = s.choose("side_by_side", 1, LANES, **advisor.side_by_side())
        s.fits("tested_range", side, MAX_SIDE_BY_SIDE, "values of m side by side")
        alone = implies(shares.n.pieces > 1, side == 1)
        s.require("one_m_a_slice", alone, "slices need side_by_side 1")  # G4
        m = _tile(s, "m_tile", shares.m, advisor.m_tile(lanes, side))
        rows_of_m = round_up(m, side)
    if key.carries:
        s.fits("carry_in_register", side * lanes, LANES, "lanes")  # O2
        s.require("one_carry", m <= side, "m_tile cannot exceed side_by_side")  # O3
    row_bytes = rows_of_m * lanes * problem.dtype.itemsize
    first, last = _r_tile(s, key, shares.r, lambda: advisor.r_tile(row_bytes))
    _copied(s, first.tiles.size)
    x_bytes = buffer_bytes(s, "x_bytes", row_bytes * first.tiles.size, "tile_fits")  # O1
    if key.number == 1001:  # whose last buffer is the float32 tile
        row = side * lanes
        floats = rows_of_m * lanes * first.tiles.size - row + round_up(row, LANES)
        _loaded(s, problem.widens * x_bytes + 4 * floats, soc)
    return Tiles(m, n, side, first, last, x_bytes)


def _two_way(s: Space, problem: Scan, key: Key, soc: Soc, shares: Shares) -> Tiles:
    n = fixed(s, "n_tile", problem.n, "whole_rows")  # T1
    m = fixed(s, "m_tile", 1, "one_m_a_tile")  # T1
    side = fixed(s, "side_by_side", 1, "one_m_a_row")  # G5
    first, last = _r_tile(s, key, shares.r, lambda: tries.folded_rows(problem, key, soc, shares))
    runs = [_fold_run(s, problem, key, soc, "main", first)] if key.splits_r else []
    runs.append(_fold_run(s, problem, key, soc, "tail", last))
    length, rows = [], []
    for run in runs:
        for fold, used in ((run.main, run.tiles.pieces > 1), (run.tail, 1)):
            if fold:
                length.append(fold.length * used)
                rows.append(fold.pieces * length[-1])
    need = LANES * problem.dtype.itemsize * reduce(maximum, length)
    x_bytes = buffer_bytes(s, "x_bytes", need, "tile_fits")  # T5
    need = unfolded_bytes(problem, reduce(maximum, rows))
    unfold_bytes = buffer_bytes(s, "unfold_bytes", need, "tile_fits")  # T5
    return Tiles(m, n, side, runs[0], runs[-1], x_bytes, unfold_bytes)


def _fold_run(s: Space, problem: Scan, key: Key, soc: Soc, core: str, run: Run) -> Run:
    several, main = run.tiles.pieces > 1, None
    exclusive = problem.exclusive and (core == "main" or not key.splits_r)
    if key.carries:
        folds = tries.fold(problem, soc, run.tiles.size, may_pad_one=not exclusive)
        main = _fold(s, problem, f"{core}_core_main", run.tiles.size, several, folds)
    folds = tries.fold(problem, soc, run.tail_rows, may_pad_one=key.carries or not exclusive)
    tail = _fold(s, problem, f"{core}_core_tail", run.tail_rows, True, folds)
    if problem.reverse and main:
        for fold in (main, tail):  # T7
            reached = fold.pieces * fold.length <= run.tiles.size
            s.require("carry_reach", implies(several, reached), "a fold must not exceed r_tile")
    if exclusive:  # T8
        length = where(several, main.length, tail.length) if main else tail.length
        rows = where(several, run.tiles.size, run.tail_rows)
        advice = "the first copy moves a whole fold, so the first tile must be as long"
        s.require("first_copy", rows >= length, advice)
    return run._replace(main=main, tail=tail)


def _fold(
    s: Space, problem: Scan, tile: str, rows: Int, used: Bool, folds: Sequence[tries.Tries]
) -> Fold:
    def require(rule: str, holds: Bool, advice: str) -> None:
        s.require(rule, implies(used, holds), advice)

    fold = Fold.of(  # T2
        s.choose(f"{tile}_log2_folds", 0, MAX_LOG2_FOLDS, rule="fold_shape", **folds[0]),
        s.choose(f"{tile}_log2_fold_len", 0, MAX_LOG2_FOLD_LEN, rule="fold_shape", **folds[1]),
    )
    held, advice = fold.pieces * fold.length, "take longer folds, or a key with carries"
    s.fits("fold_covers", rows * used, held, "rows", advice)  # T2
    in_register = fold.pieces <= LANES // problem.padded(problem.n)
    require("fold_in_register", in_register, "a folded row must fit 64 lanes")  # T3
    aligned = (fold.pieces == 1) | (fold.length >= problem.aligned_rows)
    require("fold_aligned", aligned, "each fold must start on 32 B once unfolded")  # T4
    if problem.reverse:
        advice = "in reverse, a single fold must be full: its padding would be stored"
        require("reverse_padding", (fold.pieces > 1) | (fold.length == rows), advice)  # T6
    return fold


def _join(s: Space, problem: Scan, soc: Soc, shares: Shares) -> Join:
    itemsize, main, last = problem.dtype.itemsize, shares.n.size, shares.n.tail
    sliced = shares.n.pieces > 1
    s.require("slice_width", implies(sliced, LANES % main == 0), "slices must divide 64")  # C7
    common = gcd(last, LANES)
    repeated = maximum(round_up(last + LANES - common, last), LANES * sliced)
    need = round_up(4 * repeated, BLOCK_BYTES)
    source = buffer_bytes(s, "source_bytes", need, "source_covers", MIN_SOURCE_BYTES)  # C4
    s.fits("tested_range", MIN_SOURCE_BYTES, source, "B in source_bytes")
    need = 4 * LANES * maximum(last // common, main // gcd(main, LANES))
    index = buffer_bytes(s, "index_bytes", need, "index_table")  # C5
    taken = source * (4 // itemsize) + index
    data = s.choose("data_bytes", 1, MAX_TILE, **tries.rest_of_ub(problem, soc, taken))
    s.block_aligned(data, 1)
    s.fits_ub(taken + problem.with_twin * data, soc)  # C3

    room = (data - BLOCK_BYTES) // itemsize
    lanes = round_down((soc.ub_bytes - taken - data) // 4, LANES) if problem.widens else room
    chunk = _chunk(s, "chunk", room // last, lanes // last)  # C6
    if problem.widens:  # the float32 twin of the data is then the last buffer
        rows = minimum(chunk, _most_rows_of_a_core(shares))
        _loaded(s, taken + data + 4 * round_up(rows * last, LANES), soc)
    in_registers = minimum(room // main, data // (LANES * itemsize))  # C6, C7
    main_chunk = _chunk(s, "main_chunk", where(sliced, in_registers, 1))
    return Join(source, index, data, chunk, main_chunk)


def _most_rows_of_a_core(shares: Shares) -> Int:
    """At any level of phase 2."""
    levels = [Level.of(shares, index) for index in range(ceil_log2(MAX_R_CORES))]
    return reduce(
        maximum, [ceil_div(where(at.groups > 1, at.rows, at.last_rows), at.cores) for at in levels]
    )


def _loaded(s: Space, end: Int, soc: Soc) -> None:
    advice = "a register load takes 256 B even where its row ends sooner"
    s.fits("register_in_ub", end, soc.ub_bytes, "B", advice)  # A3


def _chunk(s: Space, name: str, most: Int, in_registers: Int = MAX_COPY_ROWS) -> Int:
    longest = minimum(minimum(most, in_registers), MAX_COPY_ROWS)
    rows = s.choose(name, 1, MAX_TILE, **tries.only(longest))
    s.fits("chunk_fits", rows, most, "rows in the data buffer")
    _copied(s, rows)
    return rows


def _copied(s: Space, rows: Int) -> None:
    advice = "a strided copy is documented for no more"
    s.fits("api_copy_rows", rows, MAX_COPY_ROWS, "rows in a copy", advice)  # A1


def opt_in(problem: Scan) -> OptIn | None:
    """Splitting R passes 16-bit sums through `y`, which can cost all of their accuracy."""
    if not problem.widens:
        return None
    once, again = (tuple(n for n, key in KEYS.items() if key.splits_r == b) for b in (False, True))
    return OptIn("tiling_key", once, again, f"rounds to {problem.dtype.name} more than once")


def _notes(layout: Layout, risk: int) -> list[str]:
    problem, key, shares, _, _ = layout
    notes = []
    if key.splits_r and problem.widens:
        notes.append(
            f"key {key.number} splits the scanned axis over cores and rounds to "
            f"{problem.dtype.name} up to {ceil_log2(shares.r.pieces) + 1} times; "
            "the keys 10xx round once"
        )
    # Most 16-bit scans leave the flag set under any tiling, so only the check says that.
    if (fault := flags.fault_of(layout)) and (risk or fault is flags.RACE):
        theirs = "avoids" if risk else "also meets"
        notes.append(f"the vendor's tiling {theirs} this fault of the kernel: {fault.detail}")
    return notes
