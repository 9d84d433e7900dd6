"""What a sweep came to, in memory that does not grow with it."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tiler.sweep.formats import Outcome
from tiler.sweep.items import Source
from tiler.sweep.ranking import Ranking

SHOWN = 10
MAX_KINDS = 1000


class Reasons:
    """Counts of messages that differ only in their numbers, with the first of each kind."""

    def __init__(self) -> None:
        self.total = 0
        self.counts: Counter[str] = Counter()
        self.firsts: dict[str, tuple[str, list[int | None]]] = {}

    def add(self, message: str, line: int | None) -> None:
        self.total += 1
        kind = re.sub(r"\d[\d, ]*", "", message[:500])
        if kind in self.counts or len(self.counts) < MAX_KINDS:
            self.counts[kind] += 1
            lines = self.firsts.setdefault(kind, (message[:500], []))[1]
            if len(lines) <= SHOWN and line not in lines:  # a line may make several rows
                lines.append(line)

    def lines(self, request_at: Callable[[int], str] | None = None) -> Iterator[str]:
        """Rows go by their lines, or else by what `request_at` says of the first."""
        commonest = self.counts.most_common(SHOWN)
        for kind, count in commonest:
            message, (first, *later) = self.firsts[kind]
            if request_at and first is not None:
                others = f" (and {count - 1:,} more)" if count > 1 else ""
                yield f"  {count:>6,}  {request_at(first)}: {message}{others}"
                continue
            others = ", ".join(map(str, later[: SHOWN - 1])) + (
                ", ..." if later[SHOWN - 1 :] else ""
            )
            yield f"  {count:>6,}  line {first}: {message}" + (f" (also {others})" if later else "")
        if rest := self.total - sum(count for _, count in commonest):
            yield f"  {rest:>6,}  others"


@dataclass
class Summary:
    source: Source
    tiled: int = 0
    resumed: int = 0
    weighted: bool = False
    predicted_us: float = 0.0
    floor_us: float = 0.0
    failures: Reasons = field(default_factory=Reasons)
    verdicts: Counter[str] = field(default_factory=Counter)
    wrong: Reasons = field(default_factory=Reasons)
    scored: int = 0
    log_speedups: float = 0.0
    least_speedup: float = math.inf
    most_speedup: float = 0.0

    def __post_init__(self) -> None:
        profiled = self.source.profiled
        self.ranking = None if profiled is None else Ranking(profiled, self.source.skipped)

    @property
    def rows(self) -> int:
        return self.tiled + self.failures.total

    def add(self, outcome: Outcome) -> None:
        if self.ranking is not None:
            self.ranking.add(outcome)
        if outcome.error is not None:
            self.failures.add(outcome.error, outcome.line)
        else:
            calls = outcome.calls
            self.tiled += 1
            self.weighted |= calls != 1
            self.predicted_us += calls * outcome.predicted_us
            self.floor_us += calls * outcome.floor_us
        if outcome.given is not None:
            self._add_given(outcome.given, outcome.line)

    def _add_given(self, given: dict[str, Any], line: int | None) -> None:
        self.verdicts[given["verdict"]] += 1
        if given["verdict"] == "wrong":
            self.wrong.add(given["reason"], line)
        if speedup := given.get("speedup"):
            self.scored += 1
            self.log_speedups += math.log(speedup)
            self.least_speedup = min(self.least_speedup, speedup)
            self.most_speedup = max(self.most_speedup, speedup)

    def lines(self, seconds: float, *, ranked: bool = True) -> list[str]:
        """Safe to print: a file's text may hold a terminal's escapes."""
        lines = [*(self.ranking.lines() if self.ranking and ranked else ()), *self._lines(seconds)]
        return ["".join(c if c.isprintable() else "?" for c in line) for line in lines]

    def _lines(self, seconds: float) -> Iterator[str]:
        source = self.source
        kept = f" ({self.resumed:,} kept from before)" if self.resumed else ""
        yield f"{self.tiled:,} of {self.rows:,} requests tiled in {seconds:.1f} s{kept}"
        if self.predicted_us and self.ranking is None:
            total = f"{self.predicted_us:,.1f} us in all{', by weight' if self.weighted else ''}"
            share = self.floor_us / self.predicted_us
            yield f"predicted: {total}; the roofline is {share:.1%} of that"
        if self.failures.total:
            yield f"failed: {self.failures.total:,}"
            yield from self.failures.lines(source.request_at)
        if self.verdicts:
            kinds = [
                kind for kind in ("ok", "wrong", "refused", "unchecked") if self.verdicts[kind]
            ]
            yield "given answers: " + ", ".join(f"{self.verdicts[kind]:,} {kind}" for kind in kinds)
            yield from self.wrong.lines()
        if self.scored:
            yield (
                f"ours is predicted {math.exp(self.log_speedups / self.scored):.2f}x as fast as "
                f"{self.scored:,} right ones (geometric mean; "
                f"from {self.least_speedup:.2f}x to {self.most_speedup:.2f}x)"
            )
        yield from (f"note: {note}" for note in sorted(source.notes))
