"""The least that a user's kernel can be: no replay, no example and no choice named `cores`."""

from cost_models.launch import launch_cost
from tiler.kernels.kernel import Kernel
from tiler.modelling import Plan, ceil_div
from tiler.modelling.structs import Struct, u32, u64
from tiler.modelling.values import count_elements

MARKUP = "<img src=x onerror=alert(1)>"
MAGIC = (1 << 64) - 3
KEY = (1 << 60) + 1


def model(s, elements, soc):
    workers = s.choose("workers", 1, soc.vector_cores)
    step = s.choose("step", 1, 16)
    cycles = ceil_div(elements, workers) + 50 * (step - 5) * (step - 5)
    cost = launch_cost(
        soc, cores=workers, busiest_core=cycles, memory_cycles=1, pipes=lambda: {"vector": cycles}
    )
    return Plan(workers, cost, lambda: {"step": step, "magic": MAGIC}, KEY, notes=lambda: [MARKUP])


KERNEL = Kernel(
    name="bare",
    summary=MARKUP,
    families=("ascend910b",),
    dtypes=("float32",),
    choices={"workers": "block_dim", "step": f"rows in a tile {MARKUP}"},
    problem=lambda shape, dtype: count_elements(shape),
    struct=Struct("BareTilingData", {"step": u32, "magic": u64}),
    model=model,
)
