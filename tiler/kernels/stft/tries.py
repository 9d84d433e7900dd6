"""Declares the STFT's choices, with the values that the quick search tries. No rule is here."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cost_models.socs import REGISTER_BYTES, Soc
from tiler.kernels.matmul.problem import FRACTAL
from tiler.kernels.stft.cost import LINE
from tiler.kernels.stft.problem import Stft
from tiler.kernels.stft.ub import CHUNK_GRAIN, largest_chunk, largest_mask, most_frames
from tiler.modelling import MAX_TILE, Int, Space, ceil_div, maximum, minimum, round_up, where
from tiler.modelling.together import Together, entry, even_piece

_ROUNDS = np.array([6, 2, 16])  # of the last phase, for each batch item
_ROOM_GRAIN = REGISTER_BYTES // 8  # frames


def choose_splits(s: Space, p: Stft, soc: Soc) -> tuple[Int, Int, Int]:
    most = 2 * soc.cube_cores
    table = _splits(p.batch, p.n_fft, p.frames, soc)
    grid = Together(s, table.shape[1])
    return (
        grid.choose("batch_cores", 1, most, lambda k: entry(table[0], k)),
        grid.choose("row_cores", 1, min(most, p.n_fft), lambda k: entry(table[1], k)),
        grid.choose("frames", 1, p.frames, lambda k: entry(table[2], k)),
    )


@lru_cache(maxsize=16)
def _splits(batch: int, rows: int, frames: int, soc: Soc) -> NDArray[np.int64]:
    """Every grid of the vector cores in which the last core on each axis shortens the busiest."""
    most = 2 * soc.cube_cores

    def shares(total: int) -> dict[int, int]:
        """The fewest cores for each even share."""
        return {-(-total // cores): cores for cores in range(min(most, total), 0, -1)}

    # A second batch part with nothing to do leaves the first alone on its cube core.
    batch_cores = np.array(sorted(shares(max(batch, 2)).values()))
    row_cores = np.array(sorted(shares(rows).values()))
    # Of two parts along the frames, one can fill its cube blocks and so spare the other one.
    filled = round_up(ceil_div(frames, 2), FRACTAL)
    worthwhile = _frame_shares(frames, [*shares(frames), filled - 3, filled - 1])
    if frames > most_frames(soc):
        worthwhile += _long_shares(frames, most // rows, largest_mask(soc, 1) // 8)
    per_core = np.array(worthwhile)
    parts = batch_cores[:, None, None] * row_cores[:, None] * ceil_div(frames, per_core)
    if frames > most_frames(soc):
        parts += most * (row_cores[:, None] < rows) * (per_core > largest_mask(soc, 1) // 8)
    i, j, k = np.nonzero(parts <= most)
    return np.array([batch_cores[i], row_cores[j], per_core[k]])


def _frame_shares(total: int, starts: list[int]) -> list[int]:
    """From each start up, the shares that leave no core a multiple of 8, until none of 4."""
    shares = set()
    for start in starts:
        for share in range(start, min(start + 3, total) + 1):
            tail = total % share or share
            if share % 8 and tail % 8:
                shares.add(share)
                if share % 4 and tail % 4:
                    break
    return sorted(shares or [total], reverse=True)


def _long_shares(total: int, most: int, room: int) -> list[int]:
    """Shares of whole masks for up to `most` cores that each have one row."""
    rooms = np.arange(_ROOM_GRAIN, room + 1, _ROOM_GRAIN)
    above = round_up(ceil_div(total, np.arange(1, most + 1))[:, None], rooms)
    shares = np.concatenate([above, above - rooms])
    tails = total % shares.clip(1)
    fitting = (shares > 0) & (shares <= total) & ((tails % rooms == 0) | (tails < rooms))
    return sorted(set(shares[fitting].tolist()), reverse=True)


def choose_buffers(s: Space, p: Stft, soc: Soc, m: Int, n: Int, tail: Int) -> tuple[Int, Int]:
    """The chunk, leaving room for a mask of one row; then masks for a few counts of rounds."""
    if p.frames > most_frames(soc):  # no row fits, so the mask must divide a share: try them all
        every = largest_mask(soc, 1) // REGISTER_BYTES
        mask = s.choose(
            "mask", REGISTER_BYTES, MAX_TILE, tries=lambda k: (k + 1) * REGISTER_BYTES, count=every
        )
        return s.choose("chunk", 1, p.n_fft, tries=lambda _: largest_chunk(soc, mask)), mask
    row = 8 * round_up(n, 8)

    def chunks(_: Int) -> Int:
        most = largest_chunk(soc, round_up(row, REGISTER_BYTES))
        grain = where(most >= LINE, LINE, CHUNK_GRAIN)
        return even_piece(ceil_div(p.n_fft, grain), maximum(most // grain, 1)) * grain

    def masks(k: Int) -> Int:
        rows = minimum(ceil_div(m, entry(_ROUNDS, k)), largest_mask(soc, chunk) // row)
        rows = maximum(rows * ((n % 4) * (tail % 4) > 0), 1)
        return round_up(even_piece(m, rows) * row, REGISTER_BYTES)

    chunk = s.choose("chunk", 1, p.n_fft, tries=chunks)
    return chunk, s.choose(
        "mask", REGISTER_BYTES, MAX_TILE, tries=masks, count=len(_ROUNDS), stage=1
    )
