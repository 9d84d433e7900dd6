"""How fast a kernel's own C++ is recorded, checked and timed, once it is built."""

import struct
import sys
import time
from statistics import median

from benchmarks.report import print_table
from cost_models.socs import SOCS
from tiler.machine.launch import Launch
from tiler.modelling.dtypes import DTYPES
from tiler.source.recording import Argument, Kernel, build_kernel

SOC = SOCS["Ascend910B2"]
TILE = 4096
# Elements, whether with values, and the most CPU milliseconds.
LAUNCHES = ((1 << 26, False, 100), (1 << 20, False, 9), (1 << 14, False, 9), (1 << 20, True, 100))
ADD = """
using namespace AscendC;
extern "C" void tiler_entry(uint8_t** arguments) {
    auto [total, share, tile] = *(std::array<int64_t, 3>*)arguments[4];
    GlobalTensor<float> tensors[3];
    for (int i = 0; i < 3; ++i) tensors[i].SetGlobalBuffer((float*)arguments[i]);
    TPipe pipe;
    TQue<TPosition::VECIN, 1> inputs[2];
    TQue<TPosition::VECOUT, 1> output;
    for (auto& input : inputs) pipe.InitBuffer(input, 2, tile * 4);
    pipe.InitBuffer(output, 2, tile * 4);
    int64_t end = min(total, (GetBlockIdx() + 1) * share);
    for (int64_t at = GetBlockIdx() * share; at < end; at += tile) {
        int32_t count = min(tile, end - at);
        for (int i = 0; i < 2; ++i) {
            auto loaded = inputs[i].AllocTensor<float>();
            DataCopy(loaded, tensors[i][at], count);
            inputs[i].EnQue(loaded);
        }
        auto x = inputs[0].DeQue<float>(), y = inputs[1].DeQue<float>();
        auto z = output.AllocTensor<float>();
        Add(z, x, y, count);
        output.EnQue(z), inputs[0].FreeTensor(x), inputs[1].FreeTensor(y);
        z = output.DeQue<float>();
        DataCopy(tensors[2][at], z, count);
        output.FreeTensor(z);
    }
}
"""


def milliseconds(kernel: Kernel, elements: int, tile: int, *, values: bool) -> float:
    share = -(-elements // (8 * SOC.vector_cores)) * 8
    launch = Launch(-(-elements // share), 0, 0, struct.pack("3q", elements, share, tile))
    tensors = [Argument(n, [elements], DTYPES["float32"], output=n == "z") for n in "xyz"]
    start = time.process_time()
    run = kernel.run(launch, tensors, values=values)
    if run.found or run.time_us is None:
        sys.exit(f"the add kernel is found wrong: {run.found}")
    return (time.process_time() - start) * 1e3


def main() -> None:
    kernel, rows = build_kernel(f"#include <array>\n{ADD}", [], SOC), []
    for elements, values, target in LAUNCHES:
        # Each launch has a new tile, as in a search, so that its calls are decoded afresh.
        tiles = range(TILE, TILE + 9 * 8, 8)
        took = median(milliseconds(kernel, elements, tile, values=values) for tile in tiles)
        rows.append((f"{elements:,}", "with" if values else "without", took, target))
    print_table(("Elements", "Values", "CPU ms to record, check and time", "Target"), rows)
    sys.exit(any(took > target for *_, took, target in rows))


if __name__ == "__main__":
    main()
