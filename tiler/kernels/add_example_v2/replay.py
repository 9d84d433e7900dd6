"""add_example_v2's loops."""

from tiler.kernels.add_example.problem import Add
from tiler.kernels.add_example.replay import add
from tiler.machine import Machine
from tiler.machine.loops import tail_core_shares
from tiler.modelling.structs import Fields


def replay(machine: Machine, problem: Add, fields: Fields) -> None:
    add(machine, problem, tail_core_shares(machine, fields), pad=True)
