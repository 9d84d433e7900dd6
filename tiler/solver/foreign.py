"""Wraps someone else's launch values and bytes as a Tiling, even if no choices give them."""

from tiler.answer import Search, Tiling
from tiler.errors import InvalidRequest
from tiler.machine.launch import Launch
from tiler.request import Request
from tiler.solver.scoring import estimate

_FOREIGN = Search("baseline", "given")


def foreign_tiling(request: Request, launch: Launch, schedule_mode: int) -> Tiling:
    """It has no `choices`. Raises InvalidRequest if it fails its check, or cannot be scored."""
    answer = {"request": request.to_dict(), **launch._asdict(), "schedule_mode": schedule_mode}
    cost = estimate(answer)
    if (struct := request.kernel.struct_for(request.problem(), launch.tiling_key)) is None:
        raise InvalidRequest("tiling_key", f"{launch.tiling_key} has no struct")
    return Tiling(request, *launch[:3], schedule_mode, launch.data, struct, (), cost, _FOREIGN)


def is_foreign(tiling: Tiling) -> bool:
    return tiling.search == _FOREIGN
