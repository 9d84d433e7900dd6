"""What becomes of a speed-up if the constants that rest on no measurement are wrong.

The tilings stay as they were chosen. Only the simulator that times them is changed.
"""

from collections.abc import Sequence
from functools import cache
from statistics import geometric_mean
from typing import TypeAlias

from benchmarks.report import figure, print_table
from cost_models.constants import unmeasured
from cost_models.fitting import with_constants
from cost_models.simulator import simulate
from cost_models.socs import Soc
from tiler.checking import Answer, parse_answer

Pair: TypeAlias = tuple[Answer, Answer]  # ours, and the vendor's
FACTORS = {"halved": 0.5, "doubled": 2}
_PROBED = 5  # a constant is skipped if it moves no time of every fifth request


@cache
def _scaled(soc: Soc, factor: float, only: str | None) -> Soc:
    """`factor` scales costs, so it divides a rate."""
    changes = {
        name: getattr(soc.constants, name) * factor ** (-1 if _is_rate(name) else 1)
        for name in unmeasured(soc.architecture)
        if only in (None, name)
    }
    return with_constants(soc, changes)


def _is_rate(name: str) -> bool:
    return name.endswith(("_per_cycle", "_gb_s"))


def simulated_us(answer: Answer, factor: float = 1, only: str | None = None) -> float:
    """With each unmeasured cost, or `only` one of them, multiplied by `factor`."""
    given = parse_answer(answer)
    soc = _scaled(given.request.soc, factor, only)
    replay = given._replace(request=given.request._replace(soc=soc)).replay()
    return simulate(replay.accepted().trace, soc).time_us


def gains(pairs: Sequence[Pair], factor: float = 1, only: str | None = None) -> list[float]:
    return [
        simulated_us(theirs, factor, only) / simulated_us(ours, factor, only)
        for ours, theirs in pairs
    ]


def _cells(pairs: Sequence[Pair], only: str | None) -> list[str]:
    scaled = [gains(pairs, factor, only) for factor in FACTORS.values()]
    return [f"{figure(summary(each))}x" for each in scaled for summary in (geometric_mean, min)]


def _felt(pairs: Sequence[Pair]) -> list[str]:
    """The unmeasured constants on which these tilings' times depend."""
    architectures = {parse_answer(ours).request.soc.architecture for ours, _ in pairs}
    names = dict.fromkeys(name for each in sorted(architectures) for name in unmeasured(each))
    probes = [(ours, simulated_us(ours)) for ours, _ in pairs[::_PROBED]]
    return [name for name in names if any(simulated_us(a, 2, name) != us for a, us in probes)]


def print_sensitivity(kernels: dict[str, list[Pair]], each: bool) -> None:
    """A row for each kernel with all such costs moved together, and if `each`, one at a time."""
    print_table(
        ["Kernel", "Costs", *(f"{what}, {how}" for how in FACTORS for what in ("Mean", "Worst"))],
        (
            [kernel, only or "all", *_cells(pairs, only)]
            for kernel, pairs in kernels.items()
            for only in (None, *(_felt(pairs) if each else ()))
        ),
    )
