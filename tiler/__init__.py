"""A tiling solver and autotuner for Huawei Ascend C kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Imported deep inside our own modules, it takes a quarter longer: Python then maps and unmaps a
# piece of its stack over and over.
import numpy  # noqa: F401

from tiler.answer import Estimate, Tiling
from tiler.checking import check, execute
from tiler.errors import Infeasible, InvalidRequest, ModelError, TilerError
from tiler.kernels.kernel_files import load_kernel_file
from tiler.machine.faults import Finding, Verdict
from tiler.solver import solve, solve_many
from tiler.solver.scoring import estimate

if TYPE_CHECKING:
    from tiler.compiling import compile
    from tiler.source.auditing import audit
    from tiler.source.loading import load_operator
    from tiler.source.retile.retiling import advise, retile
    from tiler.tuning import tune, tune_many

__all__ = [
    "Estimate",
    "Finding",
    "Infeasible",
    "InvalidRequest",
    "ModelError",
    "TilerError",
    "Tiling",
    "Verdict",
    "advise",
    "audit",
    "check",
    "compile",
    "estimate",
    "execute",
    "load_kernel_file",
    "load_operator",
    "retile",
    "solve",
    "solve_many",
    "tune",
    "tune_many",
]


def __getattr__(name: str) -> Any:
    """Optuna and ONNX are slow to import, so what needs them loads on first use."""
    if name == "audit":
        return import_module("tiler.source.auditing").audit
    if name == "compile":
        return import_module("tiler.compiling").compile
    if name in ("tune", "tune_many"):
        return getattr(import_module("tiler.tuning"), name)
    if name in ("advise", "retile"):
        return getattr(import_module("tiler.source.retile.retiling"), name)
    if name == "load_operator":
        return import_module("tiler.source.loading").load_operator
    if name == "graph":
        return import_module("tiler.graph")
    raise AttributeError(f"module 'tiler' has no attribute {name!r}")
