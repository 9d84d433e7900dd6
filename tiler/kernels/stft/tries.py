"""The STFT's choices, with the values that the quick search tries. No rule is here.

The cores share the batch, the rows (frequencies) and the frames. The kernel is wrong for some
shares of frames, which the tries avoid: see "The kernel's defects" in docs/kernels/stft.md.
"""

from cost_models.socs import REGISTER_BYTES, Soc
from tiler.kernels.matmul.problem import FRACTAL
from tiler.kernels.stft.cost import LINE
from tiler.kernels.stft.problem import Stft
from tiler.kernels.stft.ub import CHUNK_GRAIN, largest_chunk, largest_mask, most_frames
from tiler.modelling import (
    MAX_TILE,
    Bool,
    Int,
    Space,
    Split,
    ceil_div,
    even_piece,
    lookup,
    maximum,
    minimum,
    negate,
    round_up,
    where,
)

_ROUNDS = (6, 2, 16)  # of the last phase, for each batch item
_ROOM_GRAIN = REGISTER_BYTES // 8  # the frames that a mask has room for come in these


def choose_splits(s: Space, p: Stft, soc: Soc) -> tuple[Int, Int, Int]:
    """Every grid of the vector cores, from the finest down."""
    most = 2 * soc.cube_cores
    # A second batch part with nothing to do leaves the first alone on its cube core.
    batch_cores = _choose_cores(s, "batch_cores", most, maximum(p.batch, 2), most)
    row_cores = _choose_cores(s, "row_cores", minimum(most, p.n_fft), p.n_fft, most // batch_cores)
    left = most // (batch_cores * row_cores)
    return batch_cores, row_cores, _choose_frames(s, p, soc, left, row_cores)


def _choose_cores(s: Space, name: str, hi: Int, total: Int, left: Int) -> Int:
    """Core counts from `left` down. A count is skipped if fewer cores give the same share."""
    most = minimum(left, total)
    return s.choose(
        name, 1, hi, tries=lambda k: most - k, count=most, keep=lambda n: even_piece(total, n) == n
    )


def _choose_frames(s: Space, p: Stft, soc: Soc, left: Int, row_cores: Int) -> Int:
    """Even shares for up to `left` cores, raised until they avoid the kernel's defects."""

    def no_multiple(share: Int, of: int) -> Bool:
        return (share % of > 0) & (Split.of(p.frames, share).tail % of > 0)

    # Two more tries cut the frames in two unevenly, with the first part just short of whole
    # 16-frame cube blocks, so that the second part may need a block fewer.
    most = minimum(left, p.frames)
    k = s.step("parts along the frames", most + 2 * (most > 1))
    filled = round_up(ceil_div(p.frames, 2), FRACTAL) - 3 + 2 * (k - most)
    start = where(k < most, ceil_div(p.frames, maximum(most - k, 1)), filled)

    # A multiple of 8 frames hangs, and one of 4 needs a small mask. So try `start`, `start + 1`
    # and so on, up to the first share that is neither and leaves no such tail: 4 at most.
    count: Int = 1
    for extra in (2, 1, 0):
        count = 1 + count * negate(no_multiple(start + extra, 4))
    if p.frames <= most_frames(soc):
        return s.choose(
            "frames",
            1,
            p.frames,
            tries=lambda extra: start + extra,
            count=count,
            keep=lambda share: no_multiple(share, 8) & (share * left >= p.frames),
        )

    # A share of more frames than the mask holds must be a multiple of that number, on a core with
    # one row (G3). So for each size of mask, also try the multiples next to the even share.
    rooms = largest_mask(soc, 1) // REGISTER_BYTES * (row_cores == p.n_fft)
    room = _ROOM_GRAIN * s.step("room in the mask", 1 + rooms)
    grain = maximum(room, 1)

    def suits(share: Int) -> Bool:
        tail = p.frames % share
        whole_masks = (tail % grain == 0) | (tail < room)
        return where(room == 0, no_multiple(share, 8), whole_masks) & (share * left >= p.frames)

    return s.choose(
        "frames",
        1,
        p.frames,
        tries=lambda k: where(room == 0, start + k, round_up(start, grain) - k * room),
        count=where(room == 0, count, 2),
        keep=suits,
    )


def choose_buffers(s: Space, p: Stft, soc: Soc, m: Int, n: Int, tail: Int) -> tuple[Int, Int]:
    """The chunk and the mask, for a core with `m` rows and `n` frames (`tail` on the last core).

    The chunk is the largest even one that leaves room for a mask of one row. The masks are those
    that take the core's rows in each number of `_ROUNDS`.
    """
    if p.frames > most_frames(soc):  # no row fits, so the mask must divide a share: try them all
        every = largest_mask(soc, 1) // REGISTER_BYTES
        mask = s.choose(
            "mask", REGISTER_BYTES, MAX_TILE, tries=lambda k: (k + 1) * REGISTER_BYTES, count=every
        )
        return s.choose("chunk", 1, p.n_fft, tries=[largest_chunk(soc, mask)]), mask
    row = 8 * round_up(n, 8)
    most = largest_chunk(soc, round_up(row, REGISTER_BYTES))
    grain = where(most >= LINE, LINE, CHUNK_GRAIN)
    even = even_piece(ceil_div(p.n_fft, grain), maximum(most // grain, 1)) * grain
    chunk = s.choose("chunk", 1, p.n_fft, tries=[even])

    def masks(k: Int) -> Int:
        rows = minimum(ceil_div(m, lookup(k, _ROUNDS)), largest_mask(soc, chunk) // row)
        rows = maximum(rows * ((n % 4 > 0) & (tail % 4 > 0)), 1)
        return round_up(even_piece(m, rows) * row, REGISTER_BYTES)

    return chunk, s.choose(
        "mask", REGISTER_BYTES, MAX_TILE, tries=masks, count=len(_ROUNDS), stage=1
    )
