"""A tiling solver and autotuner for Huawei Ascend C kernels."""

from tiler.answer import Estimate, Finding, Tiling, Verdict
from tiler.checking import check, execute
from tiler.errors import Infeasible, InvalidRequest, ModelError, TilerError
from tiler.scoring import estimate
from tiler.solver import solve, solve_many

__all__ = [
    "Estimate",
    "Finding",
    "Infeasible",
    "InvalidRequest",
    "ModelError",
    "TilerError",
    "Tiling",
    "Verdict",
    "check",
    "estimate",
    "execute",
    "solve",
    "solve_many",
]
