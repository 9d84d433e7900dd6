"""Finishes the cost model's work with a few measurements, and remembers them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tiler.tuning.worker import tune

__all__ = ["tune"]


def __getattr__(name: str) -> Any:
    """A solve that looks up a winner passes through here, and must not wait for Optuna."""
    if name == "tune":
        return import_module("tiler.tuning.worker").tune
    raise AttributeError(f"module 'tiler.tuning' has no attribute {name!r}")
