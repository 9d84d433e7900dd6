"""What the struct gives each vector core to do, and the proof that this adds up to the STFT."""

from math import isclose
from typing import NamedTuple

from cost_models.ops import ceil_div, round_up
from cost_models.socs import BLOCK_BYTES, REGISTER_BYTES, SYSTEM_WORKSPACE_BYTES
from tiler.kernels.matmul.buffers import require_rule
from tiler.kernels.matmul.problem import MAX_ROW, Matmul
from tiler.kernels.stft.problem import FLOAT, MATMULS, Stft
from tiler.machine import Machine, require
from tiler.machine.integers import c_divmod, unsigned
from tiler.modelling.structs import Fields


class Share(NamedTuple):
    items: range
    rows: range
    frames: range
    matmul: str
    frame_part: int


def share_of(f: Fields, core: int) -> Share:
    rest, frame_part = c_divmod(core, f["matmulNCoreNum"], "matmulNCoreNum")
    rest, row_part = c_divmod(rest, f["matmulMCoreNum"], "matmulMCoreNum")
    _, batch_part = c_divmod(rest, f["batchCoreNum"], "batchCoreNum")

    def full_cores(axis: str) -> int:
        return unsigned(f[axis + "CoreNum"] - f[axis + "TailCoreNum"], 32)

    def one_fewer_in_tails(axis: str, part: int) -> range:
        full, size = full_cores(axis), f[axis + "CoreFactor"]
        start = part * size - max(part - full, 0)
        return range(start, start + unsigned(size - (part >= full), 32))

    n, frame_tail = f["matmulNCoreFactor"], frame_part >= full_cores("matmulN")
    first = min(frame_part, full_cores("matmulN")) * n
    if frame_tail:
        _, n = c_divmod(f["matmulN"], n, "matmulNCoreFactor")
    return Share(
        one_fewer_in_tails("batch", batch_part),
        one_fewer_in_tails("matmulM", row_part),
        range(first, first + n),
        MATMULS[2 * (row_part >= full_cores("matmulM")) + frame_tail],
        frame_part,
    )


def require_request(machine: Machine, p: Stft, f: Fields) -> None:
    """The fields that describe the request, wherever the kernel's result depends on them."""
    length = unsigned(f["inputSize"] + f["nfft"], 32)
    for name, got, right in (
        ("batch", min(f["batch"], p.batch), p.batch),
        ("inputSize + nfft", length, p.length if p.batch > 1 else length),
        ("hopLength", f["hopLength"], p.hop if p.frames > 1 else f["hopLength"]),
        ("nfftAlign", f["nfftAlign"], p.pitch),
        ("matmulM", f["matmulM"], p.n_fft),
        ("matmulN", f["matmulN"], p.frames),
    ):
        require(got == right, "wrong_constant", f"{name} is {got}, not {right} (C1)")
    scale = f["rootNfft"] if f["normalized"] else 1
    detail = f"normalized and rootNfft scale by {scale}, not {p.scale}"
    require(isclose(scale, p.scale, rel_tol=1e-5), "wrong_constant", detail)
    reach = max(2 * p.batch * p.length, f["batch"] * p.frames * p.pitch)
    require(reach < 2**32, "offset_overflow", f"offsets reach {reach}, past 32 bits (C10)")
    # The `batch` field spaces the workspace's four products. The kernel writes only as far into the
    # last as the request's real batch goes.
    need = SYSTEM_WORKSPACE_BYTES + round_up(8 * f["batch"] * p.frames * p.pitch, 512)
    need += 4 * (3 * f["batch"] + p.batch) * p.n_fft * p.frames
    machine.require_workspace(need)  # C9
    detail = f"is {machine.schedule_mode}, but this kernel is launched with 1"
    require(machine.schedule_mode in (None, 1), "schedule_mode", detail)


def require_coverage(p: Stft, f: Fields, shares: list[Share]) -> None:
    """Along each axis the parts follow one another, so it is enough to count what they hold."""
    busy = {share for share in shares if share.items}
    for items, rows, frames, _, frame_part in sorted(busy, key=shares.index):
        for name, part, total in (
            ("batch items", items, p.batch),
            ("rows", rows, p.n_fft),
            ("frames", frames, p.frames),
        ):
            detail = f"a core takes {name} from {part.start} up to {part.stop}, of {total} (C1)"
            require(part.start < part.stop <= total, "coverage", detail)
        detail = f"several tail cores take the frames from {frames.start} on (C6)"
        require(frames.start == frame_part * f["matmulNCoreFactor"], "coverage", detail)
    covered = sum(len(share.items) * len(share.rows) * len(share.frames) for share in busy)
    detail = f"{len(shares)} vector cores write {covered} of the {p.outputs} elements of y (C1)"
    require(covered == p.outputs, "output_unwritten", detail)


def product_of(t: Fields) -> Matmul:
    """The product as an embedded tiling states it."""
    m, n, k = t["singleCoreM"], t["singleCoreN"], t["singleCoreK"]
    return Matmul(m, n, k, FLOAT, transpose_b=True, mdl=False, padding=-k % 16)


def require_product(machine: Machine, p: Stft, share: Share, t: Fields, samples: int) -> None:
    """C7, where `samples` of each frame are stored. A single row has no use for its pitch."""
    m, n, k = len(share.rows), len(share.frames), t["singleCoreK"]
    for name, least, most in (
        ("singleCoreM", m, m),
        ("singleCoreN", n, n),
        ("singleCoreK", p.n_fft, samples),
        ("M", m, 2**31),
        ("N", n, n if m > 1 else 2**31),
        ("Ka", *((p.pitch, p.pitch) if m > 1 else (k, MAX_ROW))),
        ("Kb", *((p.pitch, p.pitch) if n > 1 else (k, MAX_ROW))),
        ("usedCoreNum", 1, machine.soc.cube_cores),
    ):
        right = f"{least}" if least == most else f"from {least} to {most}"
        detail = f"{share.matmul}.{name} is {t[name]}, but {m} rows by {n} frames need {right}"
        require_rule(least <= t[name] <= most, "C7", detail)
    require_rule(p.pitch <= MAX_ROW, "C10", f"rows of {p.pitch} elements are over {MAX_ROW}")


class Rounds(NamedTuple):
    """The last phase takes `rows` by `width` elements at a time, through buffers of `room`."""

    rows: int
    width: int
    room: int


def rounds_of(mask: int, m: int, n: int) -> Rounds:
    """Follows the kernel down one of its four paths, and faults where that path goes wrong."""
    room = mask // REGISTER_BYTES * REGISTER_BYTES // 8
    if mask // 4 < 2 * n:
        width = mask // 8
        last = m * n - (ceil_div(n, width) - 1) * width
        detail = f"{m} rows of {n} frames end in a copy of {last} into buffers of {room} (G3)"
        require(max(last, width) <= room, "ub_out_of_bounds", detail)
        detail = f"the last {last} of {n} frames are stored over earlier ones (G3)"
        require(last == width, "output_unwritten", detail)
        return Rounds(1, width, room)
    padded = round_up(n, 8)
    rows = min(m, room // padded)
    detail = f"maskUBSize {mask} is cut to a multiple of 256, which holds no row of {n} (C2)"
    require(rows, "division_by_zero", detail)
    detail = f"with {n} frames, a multiple of 8, it waits for a flag that it never sets (G1)"
    require(n < padded, "deadlock", detail)
    stepped = round_up(8 * n, BLOCK_BYTES) + BLOCK_BYTES * (8 * (padded - n) > BLOCK_BYTES)
    detail = f"rows of {n} frames lie {8 * padded} B apart, but are stored from {stepped} B (G2)"
    require(rows == 1 or stepped == 8 * padded, "wrong_output", detail)
    return Rounds(rows, n, room)
