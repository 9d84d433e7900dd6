"""Notes how much faster an answer could be with a value that is taken only when pinned."""

from dataclasses import replace

from tiler.answer import Tiling
from tiler.errors import Infeasible
from tiler.ir.node import INT64_MAX
from tiler.request import Request
from tiler.search.grid import best_of_grid
from tiler.search.point import Point
from tiler.solver.building import task_of

_WORTH_TELLING = 1.01


def with_offer(tiling: Tiling, cycles: int) -> Tiling:
    """The tiling, with a note if a pin would make it faster. `cycles` is its searched cost."""
    if tiling.parsed.kernel.opt_in and (offer := _offer(tiling.parsed, cycles)):
        pin, drawback, time_us = offer
        if (gain := tiling.cost.time_us / time_us) >= _WORTH_TELLING:
            note = f"{pin} would be {gain:.2f} times as fast, as predicted, but {drawback}"
            return replace(tiling, notes=(*tiling.notes, note))
    return tiling


def refusal_with_offer(request: Request, refusal: Infeasible) -> Infeasible:
    if offer := _offer(request):
        pin, drawback, _ = offer
        return Infeasible(f"{refusal}; {pin} gives a tiling, but {drawback}", refusal.rules)
    return refusal


def _offer(request: Request, under: int = INT64_MAX) -> tuple[str, str, float] | None:
    """The pin to set, its drawback, and the microseconds that it leads to."""
    opt_in = request.kernel.opt_in(request.problem()) if request.kernel.opt_in else None
    if opt_in is None or opt_in.choice in dict(request.pin):
        return None
    pinned = request._replace(pin=(*request.pin, (opt_in.choice, opt_in.if_pinned)))
    if (best := best_of_grid(task := task_of(pinned), under)) is None:
        return None
    pin = f"pinning {opt_in.choice} to {best.choices[opt_in.choice]}"
    cost = task.run(Point(best.choices, strict=True)).cost
    return pin, opt_in.drawback, cost.predicted_cycles / request.soc.mhz
