"""One self-contained page on a sweep, from a sample of its rows and the top of each ranking."""

import heapq
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

from tiler.errors import InvalidRequest
from tiler.io.outputs import Output
from tiler.sweep.formats import Outcome
from tiler.sweep.output import Existing
from tiler.sweep.ranking import ERROR_MARGIN, Ranking, sure_gain_us

MAX_POINTS = 1000  # for each kernel
RANKED = 15


@dataclass
class KernelRows:
    rows: int = 0
    sample: list[Outcome] = field(default_factory=list)
    rows_by_pipe: Counter[str] = field(default_factory=Counter)
    time_by_pipe: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))


class Report:
    def __init__(self, output: Output, existing: Existing) -> None:
        """Refuses now what would fail after the sweep."""
        if not find_spec("matplotlib") or not find_spec("jinja2"):
            advice = 'in the source folder, pip install ".[report]"'
            raise InvalidRequest("report", f"needs Matplotlib and Jinja: {advice}")
        if output.has_contents and existing == "refuse":
            raise output.error("exists; add --overwrite to replace it")
        self.output = output
        self.kernels: defaultdict[str, KernelRows] = defaultdict(KernelRows)
        self.rankings: defaultdict[str, list[tuple[float, int, float, Outcome]]] = defaultdict(list)
        self._random, self._order = random.Random(0), count(0, -1)

    def add(self, outcome: Outcome) -> None:
        if outcome.error is not None:
            return
        kernel = self.kernels[outcome.request["kernel"]]
        kernel.rows += 1
        kernel.rows_by_pipe[outcome.bound_by] += 1
        kernel.time_by_pipe[outcome.bound_by] += outcome.calls * outcome.predicted_us
        if kernel.rows <= MAX_POINTS:
            kernel.sample.append(outcome)
        elif (place := self._random.randrange(kernel.rows)) < MAX_POINTS:
            kernel.sample[place] = outcome
        self._rank("roofline", outcome, outcome.floor_us, outcome.predicted_us - outcome.floor_us)
        if (given_us := (outcome.given or {}).get("time_us")) is not None:
            self._rank("given", outcome, given_us, given_us - outcome.predicted_us)
        if (profiled_us := outcome.profiled_us) is not None:
            self._rank("profile", outcome, profiled_us, sure_gain_us(outcome))

    def _rank(self, name: str, outcome: Outcome, other_us: float, gain_us: float) -> None:
        if (gain := outcome.calls * gain_us) > 0:
            heap = self.rankings[name]
            push = heapq.heappush if len(heap) < RANKED else heapq.heappushpop
            push(heap, (gain, next(self._order), other_us, outcome))

    def write(self, summary: list[str], operators: Ranking | None) -> None:
        from jinja2 import Environment, StrictUndefined

        from tiler.sweep.charts import charts

        template = Path(__file__).with_name("report.jinja").read_text(encoding="utf-8")
        jinja = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        page = jinja.from_string(template).render(
            summary=summary,
            operators=operators,
            margin=ERROR_MARGIN,
            kernels=[
                (name, rows, charts(name, rows.sample)) for name, rows in self.kernels.items()
            ],
            rankings={name: sorted(heap, reverse=True) for name, heap in self.rankings.items()},
            details=_details,
        )
        self.output.write(page)


def _details(request: dict[str, Any]) -> str:
    pins = {f"pin.{name}": value for name, value in request.get("pin", {}).items()}
    limits = {key: value for key, value in request.items() if key.startswith("max_")}
    values = {**request.get("attrs", {}), **limits, **pins}
    return " ".join(f"{name}={value}" for name, value in values.items())
