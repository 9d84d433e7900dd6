"""What tuning returns."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tiler.answer import Basis, Tiling, Tuned
from tiler.tuning.runs import Run


class Report(NamedTuple):
    """How a study went. `store` has no password.

    `untuned_us` and `kept_untuned` speak of the baseline, which by default is the untuned answer.
    The time is None if the baseline kept failing.
    """

    basis: Basis
    label: str
    store: str
    time_us: float
    untuned_us: float | None
    kept_untuned: bool
    noise: float
    trials: tuple[Run, ...]
    repeats: tuple[Run, ...]
    reused: int = 0  # of these runs, those that the caller found in the store

    @property
    def gain(self) -> float | None:
        """The share of the baseline's time that the winner saves."""
        return None if self.untuned_us is None else 1 - self.time_us / self.untuned_us

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {
            "gain": self.gain,
            "trials": [run.to_dict() for run in self.trials],
            "repeats": [run.to_dict() for run in self.repeats],
        }


@dataclass(frozen=True, repr=False, kw_only=True)
class TunedTiling(Tiling):
    """The winner, which is an answer like any other, and how it won."""

    tuning: Report

    @classmethod
    def of(cls, winner: Tiling, report: Report) -> "TunedTiling":
        marked = replace(winner, tuned=Tuned(report.time_us, report.basis, report.label))
        return cls(**vars(marked), tuning=report)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"tuning": self.tuning.to_dict()}
