"""The STFT's rules. G1 to G3 and C6 keep clear of the kernel's defects; C8 is the matmul's."""

from typing import Any

from cost_models.socs import REGISTER_BYTES, SYSTEM_WORKSPACE_BYTES, Soc
from tiler.kernels.matmul.bounds import Base
from tiler.kernels.matmul.problem import Blocking
from tiler.kernels.matmul.rules import cube_tiling, require_blocking
from tiler.kernels.matmul.tries import choose_norm_blocking
from tiler.kernels.stft.bounds import least_of_split
from tiler.kernels.stft.cost import Shares, stft_cost
from tiler.kernels.stft.problem import MATMULS, MAX_N_FFT, PLAN_FIELDS, TILING_KEY, Stft
from tiler.kernels.stft.shares import share_of
from tiler.kernels.stft.tries import choose_buffers, choose_splits
from tiler.kernels.stft.ub import largest_mask, most_frames, ub_need
from tiler.machine.launch import Launch
from tiler.modelling import Plan, Space, Split, ceil_div, implies, maximum, round_up
from tiler.modelling.structs import Fields, u32


def model(s: Space, p: Stft, soc: Soc) -> Plan:
    _require_limits(s, p, soc)

    batch_cores, row_cores, n = choose_splits(s, p, soc)
    frames = Split.of(p.frames, n)  # C6: one tail core, which takes what is left
    m = ceil_div(p.n_fft, row_cores)
    parts = batch_cores * row_cores * frames.pieces
    cores = s.choose(
        "cores", 1, soc.cube_cores, tries=lambda _: (parts + 1) // 2, rule="core_count"
    )
    s.fits("C1_vector_cores", parts, 2 * cores, "vector cores", lambda: _advice(p, soc))

    grid = batch_cores, row_cores
    left = maximum(2 * soc.cube_cores // (batch_cores * row_cores), 1)
    s.at_least(lambda: least_of_split(soc, p, *grid, left, (batch_cores * row_cores + 1) // 2))
    s.at_least(lambda: least_of_split(soc, p, *grid, frames.pieces, cores))

    # All four matmuls take the blocking of the largest, so its rules hold for them all.
    t = choose_norm_blocking(s, soc, p.product(m, n))
    s.at_least(
        lambda: least_of_split(
            soc, p, *grid, frames.pieces, cores, Base(t.base_m, t.base_n, 1, t.base_k)
        )
    )

    tail = frames.tail
    chunk, mask = choose_buffers(s, p, soc, m, n, tail)
    s.require("C2_mask_alignment", mask % REGISTER_BYTES == 0, "mask must be a multiple of 256")
    s.fits("C3_ub_capacity", ub_need(chunk, mask), soc.ub_bytes, "B", _UB_ADVICE)
    room, one_row = mask // 8, m == 1
    for count in (n, tail):
        small = count <= room
        advice = "the kernel hangs if a core has a multiple of 8 frames"
        s.require("G1_aligned_frames_hang", implies(small, count % 8 != 0), advice)
        advice = "with 4 frames over a multiple of 8, the mask must hold less than two rows"
        shifts = small & (count % 8 == 4)
        s.require("G2_rows_shift", implies(shifts, one_row | (room < 2 * count + 8)), advice)
        advice = "a core takes at most mask / 8 frames"
        s.require("G3_frames_fit_mask", small | (one_row & (count % room == 0)), advice)

    l1_bytes = require_blocking(s, soc, p.product(m, n), m, n, t)

    shares = Shares(
        batch_cores, row_cores, frames.pieces, ceil_div(p.batch, batch_cores), m, n, tail
    )
    workspace = round_up(8 * p.batch * p.frames * p.pitch, 512) + 16 * p.outputs  # C9
    return Plan(
        cores,
        stft_cost(soc, p, shares, cores, chunk, mask, t, workspace),
        lambda: _fields(p, shares, chunk, mask) | _matmuls(p, shares, t, l1_bytes),
        TILING_KEY,
        SYSTEM_WORKSPACE_BYTES + workspace,
        schedule_mode=1,
    )


_UB_ADVICE = "allow more UB, or take a smaller chunk or mask"


def _require_limits(s: Space, p: Stft, soc: Soc) -> None:
    s.fits("C10_row_pitch", p.n_fft, MAX_N_FFT, "samples in a frame", "take a smaller n_fft")
    advice = "launch a part of the batch at a time"
    for offset in (2 * p.batch * p.length, p.batch * p.frames * p.pitch):
        s.fits("C10_offsets", offset, 2**32 - 1, "elements for a 32-bit offset", advice)
    s.fits_width("hopLength", p.hop, u32)
    s.fits("C3_ub_capacity", ub_need(1, REGISTER_BYTES), soc.ub_bytes, "B", "allow more UB")
    # With more rows than vector cores some core has two, and G3 then needs its frames to fit the
    # mask.
    two_rows = p.n_fft > 2 * soc.cube_cores
    most = 2 * soc.cube_cores * (largest_mask(soc, 1) // 8)
    s.fits("G3_frames_fit_mask", p.frames * two_rows, most, "frames", lambda: _advice(p, soc))


def _advice(p: Stft, soc: Soc) -> str:
    frames = most_frames(soc)
    if p.frames <= frames:
        return "allow more cores, or split the work fewer ways"
    return (
        f"up to {frames} frames work, so cut the signal into pieces of at most "
        f"{(frames - 1) * p.hop + p.n_fft} samples and stack them in the batch"
    )


def _fields(p: Stft, shares: Shares, chunk: int, mask: int) -> dict[str, Any]:
    chunks = Split.of(p.n_fft, chunk)  # C4 and C5: they end where the frame does
    return {
        "tilingKey": TILING_KEY,
        "batch": p.batch,
        "inputSize": p.length - p.n_fft,
        "nfft": p.n_fft,
        "nfftAlign": p.pitch,
        "hopLength": p.hop,
        "matmulM": p.n_fft,
        "matmulN": p.frames,
        "normalized": int(p.normalized),
        "rootNfft": p.n_fft**-0.5,
        "maskUBSize": mask,
        "batchCoreNum": shares.batch_cores,
        "batchCoreFactor": shares.items,
        "batchTailCoreNum": shares.batch_cores * shares.items - p.batch,
        "matmulMCoreNum": shares.row_cores,
        "matmulMCoreFactor": shares.m,
        "matmulMTailCoreNum": shares.row_cores * shares.m - p.n_fft,
        "matmulNCoreNum": shares.frame_cores,
        "matmulNCoreFactor": shares.n,
        "matmulNTailCoreNum": 1 * (shares.tail < shares.n),
        "nFactorUbFormer": chunk,
        "nFactorUbTail": chunks.tail,
        "nFactorUbLoop": chunks.pieces,
        # The kernel reads none of these.
        **dict.fromkeys(("copyUBSize", "splitWindowSkipNum", "usedCoreNum"), 0),
        "planTilingData": dict.fromkeys(PLAN_FIELDS, 0),
    }


def _matmuls(p: Stft, shares: Shares, t: Blocking, l1_bytes: int) -> Fields:
    """C7. A slot that no core uses comes out as a copy of one that is used."""
    shapes = [
        (m, n) for m in (shares.m, p.n_fft // shares.row_cores) for n in (shares.n, shares.tail)
    ]
    return {
        name: cube_tiling(p.product(m, n), m, n, t, l1_bytes)
        for name, (m, n) in zip(MATMULS, shapes, strict=True)
    }


def read(p: Stft, launch: Launch, fields: Fields) -> tuple[Stft, dict[str, int]]:
    used = [fields[share_of(fields, core).matmul] for core in range(2 * launch.block_dim)]
    products = [(t["singleCoreM"], t["singleCoreN"], Blocking.read(t)) for t in used]
    if len({blocking for _, _, blocking in products}) > 1:
        p = p._replace(turns=frozenset(zip(products[::2], products[1::2], strict=True)))
    return p, {
        "cores": launch.block_dim,
        "batch_cores": fields["batchCoreNum"],
        "row_cores": fields["matmulMCoreNum"],
        "frames": min(fields["matmulNCoreFactor"], p.frames),
        "chunk": min(fields["nFactorUbFormer"], p.n_fft),
        "mask": fields["maskUBSize"],
        **Blocking.read(fields[MATMULS[0]])._asdict(),
    }
