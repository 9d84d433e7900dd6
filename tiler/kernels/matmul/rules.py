"""Rules M3 to M10: what `TCubeTiling` asks of one core's blocking, in a matmul or in an STFT."""

from cost_models.socs import BLOCK_BYTES, Soc
from tiler.kernels.matmul.problem import DEFAULTS, FRACTAL, Blocking, Matmul
from tiler.modelling import Int, Space, ceil_div, maximum, minimum, round_up
from tiler.modelling.structs import Fields

MAX_BASE = 4096  # past any L0, so that a pin that is too large meets M5 and its amounts
MAX_STEP = 1024  # L1 holds fewer blocks than this

# M3 and M8 are these ranges: a depth is `db_l1` tiles, each of its two steps' product in blocks.
RANGES = {
    "base_m": (FRACTAL, MAX_BASE),
    "base_n": (FRACTAL, MAX_BASE),
    "base_k": (8, MAX_BASE),
    **dict.fromkeys(("step_m", "step_n", "step_ka", "step_kb"), (1, MAX_STEP)),
    **dict.fromkeys(("db_l1a", "db_l1b", "db_l0a", "db_l0b", "db_l0c"), (1, 2)),
    "order": (0, 1),
}
CHOICES = {
    "base_m": "baseM: rows of one Mmad",
    "base_n": "baseN: columns of one Mmad",
    "base_k": "baseK: the depth of one Mmad",
    "step_m": "stepM: base blocks along M in an L1 tile of A",
    "step_n": "stepN: base blocks along N in an L1 tile of B",
    "step_ka": "stepKa: base blocks along K in an L1 tile of A",
    "step_kb": "stepKb: base blocks along K in an L1 tile of B",
    "db_l1a": "L1 tiles of A, 1 or 2: depthA1 is this times stepM * stepKa",
    "db_l1b": "L1 tiles of B, 1 or 2: depthB1 is this times stepN * stepKb",
    "db_l0a": "dbL0A: 1, or 2 for double buffering",
    "db_l0b": "dbL0B: 1, or 2 for double buffering",
    "db_l0c": "dbL0C: 1, or 2 for double buffering",
    "order": "iterateOrder: 0 if M advances first, 1 if N does",
}


def grains(p: Matmul) -> tuple[int, int, int]:
    """The multiples in which a base block takes room along M, N and K."""
    int8, c0 = p.dtype.itemsize == 1, BLOCK_BYTES // p.dtype.itemsize
    return (
        c0 if int8 and p.transpose_a else FRACTAL,
        c0 if int8 and not p.transpose_b else FRACTAL,
        c0 if p.transpose_b and not p.transpose_a else max(c0, FRACTAL),
    )


def block_bytes(p: Matmul, base_m: Int, base_n: Int, base_k: Int) -> tuple[Int, Int]:
    """What a base block of A and one of B take in L1 and L0."""
    grain_m, grain_n, _ = grains(p)
    line = base_k * p.dtype.itemsize
    return (
        (base_m if grain_m == FRACTAL else round_up(base_m, grain_m)) * line,
        (base_n if grain_n == FRACTAL else round_up(base_n, grain_n)) * line,
    )


def require_blocking(s: Space, soc: Soc, p: Matmul, m: Int, n: Int, t: Blocking) -> Int:
    """States the rules for an `m` by `n` block, and returns the bytes that it takes of L1."""
    grain_m, grain_n, grain_k = grains(p)
    # A refusal gives one advice for each rule, so it speaks of all the axes.
    advice = f"base_m and base_n must be multiples of 16, and base_k of {grain_k}"
    aligned = (t.base_m % FRACTAL == 0) & (t.base_n % FRACTAL == 0) & (t.base_k % grain_k == 0)
    s.require("M4_base_alignment", aligned, advice)
    advice = "an int8 block along a contiguous M or N must be a multiple of 32, or cover the share"
    for base, grain, size in ((t.base_m, grain_m, m), (t.base_n, grain_n, n)):
        if grain != FRACTAL:
            s.require("M4_int8_alignment", (base % grain == 0) | (base >= size), advice)

    a, b = block_bytes(p, t.base_m, t.base_n, t.base_k)
    advice = "take a smaller base block or a single buffer"
    s.fits("M5_l0a_capacity", a * t.db_l0a, soc.l0a_bytes, "B", advice)
    s.fits("M5_l0b_capacity", b * t.db_l0b, soc.l0b_bytes, "B", advice)
    s.fits("M5_l0c_capacity", 4 * t.base_m * t.base_n * t.db_l0c, soc.l0c_bytes, "B", advice)
    l1_bytes = a * t.depth_a + b * t.depth_b
    if p.bias:
        s.fits("M6_bias_table", 4 * t.base_n, soc.bias_table_bytes, "B", "take a smaller base_n")
        l1_bytes = l1_bytes + 4 * t.base_n
    s.fits("M7_l1_capacity", l1_bytes, soc.l1_bytes, "B", "take fewer steps or smaller blocks")

    if p.mdl:
        k_steps = ceil_div(p.k, t.base_k)
        advice = "step_m (step_n) can pass 1 only if step_ka (step_kb) spans K"
        s.require("M9_tile_shape", (t.step_m == 1) | (t.step_ka >= k_steps), advice)
        s.require("M9_tile_shape", (t.step_n == 1) | (t.step_kb >= k_steps), advice)
        short, long = minimum(t.step_ka, t.step_kb), maximum(t.step_ka, t.step_kb)
        nested = (long % short == 0) & (ceil_div(k_steps, short) % ceil_div(k_steps, long) == 0)
        advice = "one of step_ka and step_kb must divide the other, and so must their tile counts"
        s.require("M10_tiles_nest", nested, advice)
    if grain_k == 8:
        advice = "the vendor's library keeps step_kb at 1 for a base_k of 8"
        s.require("narrow_base_k", (t.base_k > 8) | (t.step_kb == 1), advice)
    return l1_bytes


def cube_tiling(p: Matmul, m: int, n: int, t: Blocking, l1_bytes: int, cores: int = 1) -> Fields:
    return DEFAULTS | {
        "usedCoreNum": cores,
        "M": p.m,
        "N": p.n,
        "Ka": p.k + p.padding,
        "Kb": p.k + p.padding,
        "singleCoreM": m,
        "singleCoreN": n,
        "singleCoreK": p.k,
        "baseM": t.base_m,
        "baseN": t.base_n,
        "baseK": t.base_k,
        "depthA1": t.depth_a,
        "depthB1": t.depth_b,
        "stepM": t.step_m,
        "stepN": t.step_n,
        "isBias": int(p.bias),
        "iterateOrder": t.order,
        "shareL1Size": l1_bytes,
        "shareL0CSize": 4 * t.base_m * t.base_n,
        "stepKa": t.step_ka,
        "stepKb": t.step_kb,
        "dbL0A": t.db_l0a,
        "dbL0B": t.db_l0b,
        "dbL0C": t.db_l0c,
    }
