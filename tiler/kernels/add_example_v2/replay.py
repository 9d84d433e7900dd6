"""add_example_v2's loops."""

from cost_models.ops import ceil_div
from tiler.kernels.add_example.problem import Add
from tiler.kernels.add_example.replay import add_queues, add_tensors
from tiler.replay import Machine
from tiler.replay.faults import require_range
from tiler.structs import Fields


def replay(machine: Machine, problem: Add, fields: Fields) -> None:
    tensors = add_tensors(machine, problem)
    total, per_core, length = fields["totalNum"], fields["blockFactor"], fields["ubFactor"]
    require_range("blockFactor", per_core, 1, 1 << 63)
    require_range("ubFactor", length, 1, 1 << 63)
    full_cores = total // per_core
    for core in machine.cores(full_cores, full_cores + 1):
        start = core.index * per_core
        share = max(min(per_core, total - start), 0)
        add_tile = add_queues(core, tensors, length, pad=True)
        for tile in core.loop(ceil_div(share, length)):
            add_tile(start + tile * length, min(length, share - tile * length))
