"""add_example_v2: the tail-core plan, for two inputs, one Add and one output."""

from cost_models.socs import Soc
from tiler.kernels.add_example.model import ADD
from tiler.kernels.add_example.problem import Add
from tiler.machine.launch import Launch
from tiler.modelling import Plan, Space
from tiler.modelling.streaming import read_tail_core, tail_core_plan
from tiler.modelling.structs import Fields


def model(s: Space, problem: Add, soc: Soc) -> Plan:
    key = s.branch("tiling_key", [problem.tiling_key])
    return tail_core_plan(s, soc, ADD, problem.elements, key)


def read(problem: Add, launch: Launch, fields: Fields) -> tuple[Add, dict[str, int]]:
    return problem, read_tail_core(fields, launch.block_dim, problem.elements)
