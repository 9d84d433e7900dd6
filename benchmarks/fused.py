"""How near `fused` comes to the memory roofline, in the simulator, on tensors of 16 MB and more.

    python -m benchmarks.fused

The time includes the launch. It exits 1 if a formula that arithmetic does not bound is under 80%,
unless it is one of the known misses, which must then stay above the share given here.
"""

import sys
from typing import NamedTuple

import tiler
from benchmarks.report import print_table
from cost_models.simulator import simulate
from tiler.checking import trace_of

SOC = "Ascend910B2"
TARGET = 0.8
_RMS_NORM = "x * rsqrt(mean(x * x, -1) + 1e-6) * g"
_ROTARY = "x * c + concat((-x[..., d3 // 2:], x[..., :d3 // 2]), -1) * s"


class Case(NamedTuple):
    name: str
    shape: list[int]
    dtype: str
    formula: str
    inputs: str = ""
    least: float = TARGET


CASES = (
    Case("add", [1 << 23], "float16", "a + b"),
    Case("bias", [8192, 768], "float32", "x + b", "x; b[d1]"),
    Case("bias, rows of 3", [2_000_000, 3], "float32", "x + b", "x; b[d1]"),
    Case("scale by row", [8192, 1024], "float16", "x * s", "x; s[d0, 1]"),
    Case("mask", [8, 12, 512, 512], "float16", "x + m", "x; m[d0, 1, 1, d3]"),
    Case("SwiGLU", [2048, 11008], "bfloat16", "silu(a) * b"),
    Case("split heads", [8, 512, 32, 128], "float16", "transpose(x, (0, 2, 1, 3))"),
    Case("transpose", [4096, 4096], "float16", "x.T"),
    Case("NHWC to NCHW", [8, 200_704, 3], "float32", "transpose(x, (0, 2, 1))"),
    Case("row sums", [4096, 1024], "float32", "sum(x, 1)"),
    Case("channel means", [64, 64, 3136], "float16", "mean(x, (0, 2))"),
    Case("RMSNorm", [2048, 4096], "float32", _RMS_NORM, "x; g[d1]"),
    Case("RMSNorm", [8192, 4096], "float16", _RMS_NORM, "x; g[d1]"),
    Case("softmax", [65536, 128], "float32", "softmax(x, -1)"),
    Case("softmax, rows of 4", [1_000_000, 4], "float32", "softmax(x, -1)"),
    Case("rotary", [4, 32, 512, 128], "float16", _ROTARY, "x; c[d2, d3]; s[d2, d3]"),
    # The launch and a barrier are a fifth of these two.
    Case("column sums", [4096, 1024], "float32", "sum(x, 0)", least=0.7),
    Case("sum of all", [4096, 1024], "float32", "sum(x)", least=0.7),
    Case("softmax, 4 long rows", [4, 8_000_000], "float32", "softmax(x, -1)"),
    # Nothing can be stored until the rows are read, and they are then read again from L2.
    Case("softmax, 4 long rows", [4, 1_000_000], "float32", "softmax(x, -1)", least=0.55),
    # Its bursts of 128 B start inside lines.
    Case("half of each row", [131_072, 128], "float16", "x[:, :64]", least=0.4),
    Case("broadcast", [16384, 8192], "float16", "broadcast_to(x, (d0, d1))", "x[d0, 1]"),
    # The launch is over a quarter of it.
    Case("broadcast", [4096, 4096], "float16", "broadcast_to(x, (d0, d1))", "x[d0, 1]", 0.6),
)


def main() -> int:
    rows, missed = [], []
    for name, shape, dtype, formula, inputs, least in CASES:
        tiling = tiler.solve("fused", SOC, shape, dtype, {"formula": formula, "inputs": inputs})
        simulated = simulate(trace_of(tiling), tiling.parsed.soc)
        share = tiling.cost.floor_us / simulated.time_us
        arithmetic = simulated.busy_us.get("vector", 0) > simulated.memory_us
        missed += [name] * (share < least and not arithmetic)
        bound = "arithmetic" if arithmetic else "copies"
        rows.append((name, f"{dtype}{shape}", simulated.time_us, f"{share:.0%}", bound))
    print_table(("Formula", "Tensor", "Simulated, us", "Roofline", "Bound by"), rows)
    print(f"under their share: {', '.join(missed) or 'none'}")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
