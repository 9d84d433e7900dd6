"""Declares the STFT's choices, with the values that the quick search tries. No rule is here."""

import numpy as np

from cost_models.socs import REGISTER_BYTES, Soc
from tiler.kernels.stft.cost import LINE
from tiler.kernels.stft.problem import Stft
from tiler.kernels.stft.ub import CHUNK_GRAIN, largest_chunk, largest_mask
from tiler.modelling import (
    MAX_TILE,
    Int,
    Space,
    ceil_div,
    maximum,
    minimum,
    round_down,
    round_up,
    where,
)
from tiler.modelling.together import Together, entry, even_piece

_ROUNDS = np.array([4, 1, 2, 3, 6, 8, 12, 16, 24, 32])
_LONGEST_CHUNKS = np.array([2048, 4096, 1024, 512, 256])


def choose_splits(s: Space, p: Stft, soc: Soc) -> tuple[Int, Int, Int]:
    """Every grid of the vector cores in which each core that is added shortens the busiest."""
    most = 2 * soc.cube_cores

    def worthwhile(total: int) -> list[int]:
        fewest = {-(-total // cores): cores for cores in range(min(most, total), 0, -1)}
        return list(fewest.values())[::-1]

    # A second batch part with nothing to do leaves the first alone on its cube core.
    batch_cores = np.array(worthwhile(max(p.batch, 2)))
    row_cores = np.array(worthwhile(p.n_fft))
    frames = np.array(_frame_shares(p.frames, worthwhile(p.frames)))
    parts = batch_cores[:, None, None] * row_cores[:, None] * ceil_div(p.frames, frames)
    i, j, k = np.nonzero(parts <= most)
    grid = Together(s, len(i))
    return (
        grid.choose("batch_cores", 1, most, lambda at: entry(batch_cores[i], at)),
        grid.choose("row_cores", 1, min(most, p.n_fft), lambda at: entry(row_cores[j], at)),
        grid.choose("frames", 1, p.frames, lambda at: entry(frames[k], at)),
    )


def _frame_shares(total: int, core_counts: list[int]) -> list[int]:
    """From each even share up, those that leave no core a multiple of 8, until none of 4."""
    shares = set()
    for cores in core_counts:
        even = -(-total // cores)
        for share in range(even, min(even + 3, total) + 1):
            tail = total % share or share
            if share % 8 and tail % 8:
                shares.add(share)
                if share % 4 and tail % 4:
                    break
    return sorted(shares or [total], reverse=True)


def choose_buffers(s: Space, p: Stft, soc: Soc, m: Int, n: Int, tail: Int) -> tuple[Int, Int]:
    """The chunk, leaving room for a mask of one row; then masks for a few counts of rounds."""
    row = 8 * round_up(n, 8)
    least_mask = round_up(row, REGISTER_BYTES)

    def chunks(k: Int) -> Int:
        most = minimum(entry(_LONGEST_CHUNKS, k), largest_chunk(soc, least_mask))
        grain = where(most >= LINE, LINE, CHUNK_GRAIN)
        return even_piece(p.n_fft, maximum(round_down(most, grain), 1), grain)

    count = 2 + sum(longest < p.n_fft for longest in (1024, 512, 256)) if p.n_fft > 256 else 1
    chunk = s.choose(
        "chunk", 1, p.n_fft, tries=chunks, count=len(_LONGEST_CHUNKS) if count > 1 else 1, stage=2
    )

    def masks(k: Int) -> Int:
        rows = minimum(ceil_div(m, entry(_ROUNDS, k)), largest_mask(soc, chunk) // row)
        shifts = (n % 4 == 0) | (tail % 4 == 0)
        return round_up(even_piece(m, where(shifts, 1, maximum(rows, 1))) * row, REGISTER_BYTES)

    mask = s.choose("mask", REGISTER_BYTES, MAX_TILE, tries=masks, count=len(_ROUNDS), stage=2)
    return chunk, mask
