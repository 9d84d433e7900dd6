"""add_example_v2's loops."""

from tiler.kernels.add_example.problem import Add
from tiler.kernels.add_example.replay import add
from tiler.replay import Machine
from tiler.replay.loops import tail_core_shares
from tiler.structs import Fields


def replay(machine: Machine, problem: Add, fields: Fields) -> None:
    add(machine, problem, tail_core_shares(machine, fields), pad=True)
