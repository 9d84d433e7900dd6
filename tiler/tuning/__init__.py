"""Finishes the cost model's work with a few measurements, and remembers them."""

from tiler.tuning.worker import tune
from tiler.tuning.workload import tune_many

__all__ = ["tune", "tune_many"]
