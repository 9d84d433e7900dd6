"""What came of a launch."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from numpy.typing import NDArray

from cost_models.simulator import simulate
from cost_models.socs import Soc
from cost_models.trace import Trace
from tiler.machine.faults import Finding, Verdict
from tiler.source.recording.log import Found, Level
from tiler.source.recording.stream import Stream


@dataclass
class Run:
    """`stream` is None if the kernel did not reach its end.

    `followed` is False if the kernel's calls depend on values that it was not given. Only the
    calls before its first such read are then checked, and the time is that of a guess.
    `inputs` and `outputs`, by name and in their shapes, are of a launch with values.
    """

    soc: Soc
    level: Literal["full", "bounds"]
    found: list[Found]
    stream: Stream | None = None
    followed: bool = True
    inputs: dict[str, NDArray[Any]] = field(default_factory=dict)
    outputs: dict[str, NDArray[Any]] = field(default_factory=dict)

    @property
    def verdict(self) -> Verdict:
        return Verdict(self.level, _firsts(self.found, "fault"), _firsts(self.found, "note"))

    @property
    def warnings(self) -> tuple[Finding, ...]:
        """Overruns that an allocation's padding usually hides, and the like."""
        return _firsts(self.found, "warning")

    @cached_property
    def trace(self) -> Trace | None:
        return self.stream.trace(self.soc) if self.stream else None

    @cached_property
    def time_us(self) -> float | None:
        """Simulated."""
        return simulate(self.trace, self.soc).time_us if self.trace else None


def _firsts(found: Iterable[Found], level: Level) -> tuple[Finding, ...]:
    """One finding of each kind for each line."""
    firsts: dict[object, Finding] = {}
    for its_level, finding in found:
        if its_level == level:
            firsts.setdefault((finding.kind, finding.file, finding.line), finding)
    return tuple(firsts.values())
