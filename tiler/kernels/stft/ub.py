"""Rule C3: the UB that a chunk and a mask need, and the largest of each that fits.

UB holds three double-buffered queues of a chunk, and eight buffers of the mask's size.
"""

from cost_models.socs import REGISTER_BYTES, Soc
from tiler.modelling import Int, round_down, round_up

CHUNK_GRAIN = 32  # complex samples in a vector repeat
_SAMPLE_BYTES = 48
_MASKS = 8


def ub_need(chunk: Int, mask: Int) -> Int:
    return _SAMPLE_BYTES * round_up(chunk, CHUNK_GRAIN) + _MASKS * mask


def largest_mask(soc: Soc, chunk: Int) -> Int:
    return round_down((soc.ub_bytes - ub_need(chunk, 0)) // _MASKS, REGISTER_BYTES)


def largest_chunk(soc: Soc, mask: Int) -> Int:
    return round_down((soc.ub_bytes - _MASKS * mask) // _SAMPLE_BYTES, CHUNK_GRAIN)


def most_frames(soc: Soc) -> Int:
    """Up to here, every count of frames has a split that keeps to G1, G2 and G3."""
    return 2 * soc.cube_cores * (largest_mask(soc, 1) // 8 - 2)
