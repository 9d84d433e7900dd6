"""A tiling's free choices, and the geometry that follows from them."""

from typing import NamedTuple

from cost_models.socs import BLOCK_BYTES, REGISTER_BYTES
from tiler.kernels.cumsum.problem import LANES, Key, Scan
from tiler.modelling import Int, Split, ceil_div, ceil_log2, maximum, minimum, round_up

MAX_EXTENT = (1 << 31) - 1  # of a core's share, along each axis
MAX_R_CORES = 64  # the struct has six levels
MAX_SIDE_BY_SIDE, MIN_SOURCE_BYTES = 8, 512  # the real kernels have not been run beyond these
MAX_FOLDED_N = 32  # values in a row of a two-way key
MAX_LOG2_FOLDS, MAX_LOG2_FOLD_LEN = 3, 9

TWO_WAY_TABLES = {"head": 256, "gather_indices": 8192, "addends": 2048}
TWO_WAY_CARRY_TABLES = {"carry_indices": 8192, "carry_addends": 512}


class Shares(NamedTuple):
    """How the cores share the tensor. In phase 2, `group` cores serve each `m` and N slice."""

    cores: Int
    m: Split
    r: Split
    n: Split
    group: Int = 0


class Fold(NamedTuple):
    """A two-way tile as `pieces` of R, each of `length` rows, side by side."""

    log2_pieces: Int
    log2_length: Int
    pieces: Int
    length: Int

    @classmethod
    def of(cls, log2_pieces: Int, log2_length: Int) -> "Fold":
        return cls(log2_pieces, log2_length, 1 << log2_pieces, 1 << log2_length)


class Run(NamedTuple):
    """One core's share of R in tiles. A two-way key folds its `main` tiles and its `tail` tile."""

    tiles: Split
    tail_rows: Int
    carry_levels: Int = 0
    main: Fold | None = None
    tail: Fold | None = None

    @classmethod
    def of(cls, key: Key, rows: Int, tile: Int) -> "Run":
        if not key.carries:
            return cls(Split(rows, rows, 1), rows)
        tiles = Split.of(rows, tile)
        return cls(tiles, tiles.tail, ceil_log2(tiles.pieces))


class Tiles(NamedTuple):
    """Phase 1. `first` is the run of a main core along R, and `last` that of the tail core."""

    m: Int
    n: Int
    side_by_side: Int
    first: Run
    last: Run
    x_bytes: Int
    unfold_bytes: Int = 0


class Join(NamedTuple):
    """Phase 2: its buffers, and the rows in a chunk of the last N slice and of the others."""

    source_bytes: Int
    index_bytes: Int
    data_bytes: Int
    chunk: Int
    main_chunk: Int

    def buffers(self, problem: Scan) -> dict[str, Int]:
        sizes = {"source": self.source_bytes, "indices": self.index_bytes, "data": self.data_bytes}
        if problem.widens:
            sizes |= {"source_float": self.source_bytes, "data_float": 2 * self.data_bytes}
        return sizes


class Layout(NamedTuple):
    problem: Scan
    key: Key
    shares: Shares
    tiles: Tiles
    join: Join | None


class Level(NamedTuple):
    """A level of phase 2, where each of `groups` adds one row to the `rows` after it."""

    reach: Int  # shares of R that a group adds to
    groups: Int
    cores: Int  # of each group
    rows: Int
    last_rows: Int  # of the last group

    @classmethod
    def of(cls, shares: Shares, index: Int) -> "Level":
        """Past the last level, there is one group with no rows."""
        reach = 1 << index
        before_last = maximum((shares.r.pieces - (reach + 1)) // (2 * reach), 0)
        groups, rows = before_last + 1, reach * shares.r.size
        left = maximum(shares.r.total - (before_last + groups) * rows, 0)
        return cls(reach, groups, maximum(shares.group // groups, 1), rows, minimum(rows, left))


def table_buffers(key: Key) -> dict[str, int]:
    if not key.two_way:
        return {}
    return TWO_WAY_TABLES | TWO_WAY_CARRY_TABLES if key.carries else TWO_WAY_TABLES


def carry_slot_bytes(problem: Scan, key: Key) -> int:
    if not key.two_way:
        return REGISTER_BYTES
    slot: int = 4 * (round_up(problem.n, 8) if key.splits_r else problem.padded(problem.n))
    return slot


def scan_buffers(problem: Scan, key: Key, tiles: Tiles, run: Run) -> dict[str, Int]:
    """Phase 1's buffers on a core that makes `run`."""
    sizes = {"x": tiles.x_bytes}
    if problem.widens:
        sizes["x_float"] = 2 * tiles.x_bytes
    if key.two_way:
        sizes |= {"unfolded": tiles.unfold_bytes, **table_buffers(key)}
    if key.carries:
        sizes["carries"] = run.carry_levels * carry_slot_bytes(problem, key)
    return sizes


def unfolded_bytes(problem: Scan, rows: Int) -> Int:
    return round_up(4 * problem.n * rows, BLOCK_BYTES)


def registers(lanes: Int) -> Int:
    return ceil_div(lanes, LANES)
