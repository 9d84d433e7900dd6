"""A profile's operators in order of time, with ours beside it and what to do about each."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tiler.sweep.formats import Outcome
from tiler.sweep.items import Profiled

# Inside a model, a kernel as good as ours may be measured at up to this multiple of our
# prediction (docs/sweep.md), so only time beyond it counts as a gain.
ERROR_MARGIN = 2.5
_HEADINGS = ("rows", "profiled us", "share", "tiled us", "predicted us")


def sure_gain_us(outcome: Outcome) -> float:
    """What one call would save even if the prediction is as far off as it may be."""
    return max((outcome.profiled_us or 0) - ERROR_MARGIN * outcome.predicted_us, 0)


@dataclass
class _Tiled:
    """Sums over an operator's rows that have both a tiling and a duration."""

    profiled_us: float = 0.0
    predicted_us: float = 0.0
    gain_us: float = 0.0
    rows: float = 0  # with or without a duration
    failed_rows: float = 0


class ChipRanking:
    def __init__(self, soc: str, profiled: Profiled, skipped: Mapping[tuple[str, str], int]):
        self._soc, self._profiled = soc, profiled
        self._total_us = sum(profiled.total_us.values())
        self._tiled: defaultdict[str, _Tiled] = defaultdict(_Tiled)
        self._skipped: defaultdict[str, Counter[str]] = defaultdict(Counter)
        others = tuple(f" is not built for {other}" for other in profiled.socs if other != soc)
        for (operator, reason), rows in skipped.items():
            if not reason.endswith(others):
                self._skipped[operator][reason] = rows

    def add(self, operator: str, outcome: Outcome) -> None:
        tiled, calls = self._tiled[operator], outcome.calls
        if outcome.error is not None:
            tiled.failed_rows += calls
            return
        tiled.rows += calls
        if outcome.profiled_us:
            tiled.profiled_us += calls * outcome.profiled_us
            tiled.predicted_us += calls * outcome.predicted_us
            tiled.gain_us += calls * sure_gain_us(outcome)

    @property
    def headline(self) -> str:
        if not self._total_us:
            return f"the profile has no durations to rank by, for {self._soc}"
        share = min(sum(tiled.profiled_us for tiled in self._tiled.values()) / self._total_us, 1)
        return f"{share:.1%} of the profile's time is tiled on {self._soc}"

    @property
    def comparison(self) -> str:
        profiled = sum(tiled.profiled_us for tiled in self._tiled.values())
        ours = sum(tiled.predicted_us for tiled in self._tiled.values())
        skipped = sum(reasons.total() for reasons in self._skipped.values())
        return (
            f"profiled: {self._total_us:,.1f} us as they ran; the tiled rows took {profiled:,.1f} "
            f"us, against {ours:,.1f} us predicted for ours"
        ) + (f"; skipped rows of the profile: {skipped:,}" if skipped else "")

    def table(self) -> Iterator[tuple[str, list[str], list[str]]]:
        """Each operator's name, its figures and what to do, the longest in time first."""
        times, rows = self._profiled.total_us, self._profiled.rows
        for name in sorted({**times, **self._skipped}, key=lambda name: -times.get(name, 0)):
            tiled, total_us, skipped = self._tiled[name], times.get(name, 0), self._skipped[name]
            figures = [f"{rows[name] or skipped.total():,}", _time(total_us)]
            figures += [f"{total_us / self._total_us:.1%}" if total_us else "-"]
            figures += [_time(tiled.profiled_us), _time(tiled.predicted_us)]
            steps = [f"{count:,} skipped: {reason}" for reason, count in skipped.most_common()]
            if tiled.failed_rows:
                steps.insert(0, f"{tiled.failed_rows:,} failed, as listed below")
            if tiled.gain_us >= 0.05:
                steps.insert(0, f"try our tiling: predicted to save over {tiled.gain_us:,.1f} us")
            elif tiled.rows:
                timed = "no gain beyond the model's error" if tiled.profiled_us else "tiled"
                steps.insert(0, timed)
            yield name[:100], figures, steps

    def lines(self) -> Iterator[str]:
        yield self.headline
        yield self.comparison
        table = [("operator", list(_HEADINGS), ["what next"]), *self.table()]
        width = min(max(len(name) for name, _, _ in table), 32)
        for name, figures, steps in table:
            cells = [f.rjust(max(len(h), 6)) for f, h in zip(figures, _HEADINGS, strict=True)]
            start = "  ".join(["", name.ljust(width), *cells, ""])
            for step in steps:
                yield start + step
                start = " " * len(start)


def _time(us: float) -> str:
    return f"{us:,.1f}" if us else "-"


class Ranking:
    """A profile's ranking for each chip of the sweep, all against the same measured times."""

    def __init__(self, profiled: Profiled, skipped: Mapping[tuple[str, str], int]) -> None:
        self._items = iter(profiled.items)
        self._chips = {soc: ChipRanking(soc, profiled, skipped) for soc in profiled.socs}

    @property
    def chips(self) -> list[ChipRanking]:
        return list(self._chips.values())

    def add(self, outcome: Outcome) -> None:
        """Outcomes come in the order of the items."""
        item = next(self._items)
        self._chips[item.request["soc"]].add(item.operator or "", outcome)

    def lines(self) -> Iterator[str]:
        for chip in self.chips:
            yield from chip.lines()
