"""One measurement of one tiling."""

from collections.abc import Iterable
from contextlib import suppress
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

from tiler.answer import Tiling
from tiler.errors import InvalidRequest, shown
from tiler.machine.launch import Launch

Kind: TypeAlias = Literal["trial", "repeat"]
# A run is lost if its worker died or never reported. That says nothing of the tiling.
State: TypeAlias = Literal["pending", "done", "failed", "lost"]

MIN_TIME_US, MAX_TIME_US = 1e-6, 1e12


class Run(NamedTuple):
    """A trial is a tiling's first measurement; a repeat measures a leader again."""

    number: int
    kind: Kind
    tiling: Tiling
    state: State
    time_us: float | None = None
    error: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return {
            "number": self.number,
            "kind": self.kind,
            "choices": self.tiling.choices,
            "predicted_us": self.tiling.cost.time_us,
            "state": self.state,
            "time_us": self.time_us,
            "error": self.error,
        }


def parse_time(value: object) -> float:
    if isinstance(value, Real) and not isinstance(value, bool):
        with suppress(OverflowError):
            if MIN_TIME_US <= float(value) <= MAX_TIME_US:
                return float(value)
    raise InvalidRequest("time_us", f"{shown(value)} is not a time in microseconds")


def times_by_launch(runs: Iterable[Run]) -> dict[Launch, list[float]]:
    """Tilings with one launch are one tiling to the device, whatever their choices."""
    times: dict[Launch, list[float]] = {}
    for run in runs:
        if run.time_us is not None:
            times.setdefault(run.tiling.launch, []).append(run.time_us)
    return times
