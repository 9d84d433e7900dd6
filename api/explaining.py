"""The work behind `/v1/explanations`. It lies outside `page`, so a job loads no web framework."""

from collections.abc import Callable
from contextlib import suppress

from pydantic_core import to_json

from tiler.answer import Tiling
from tiler.errors import Infeasible
from tiler.explain import explain
from tiler.io.jsonl import parse_json
from tiler.request import Request, as_mapping, as_typed, parse_request

from . import jobs
from .problems import Blamed


def explain_one(light: bool, limits: jobs.Limits, body: bytes, solving: jobs.Solving) -> jobs.Reply:
    keys = as_typed(as_mapping(parse_json(body), "request"))
    against = keys.pop("against", None)
    if light:
        parse_request(keys).problem()  # a bad request is refused now, not after a wait
        raise jobs.Heavy

    def solve_without(*dropped: str) -> Tiling:
        rest = keys | dict.fromkeys(dropped)
        return jobs.solve_within_limits(rest, solving._replace(check="none"), limits, light)

    try:
        tiling, unpinned_us = jobs.solve_within_limits(keys, solving, limits, light), None
    except Infeasible as refusal:
        raise _blamed(refusal, parse_request(keys), solve_without) from None
    if tiling.parsed.pin:
        with suppress(Infeasible):  # a pin can lead a search to what it would not find alone
            unpinned_us = solve_without("pin").cost.time_us
    reply = {"answer": tiling.to_dict(), "unpinned_us": unpinned_us}
    return jobs.Reply(to_json(reply | {"pictures": explain(tiling, against)}))


def _blamed(refusal: Infeasible, request: Request, solve_without: Callable[..., Tiling]) -> Blamed:
    """A pin or a limit is at fault only if the request has a tiling without it."""
    pins = [f"pin.{name}" for name in dict(request.pin)]
    suspects = {"pin": [pin for pin in pins if pin in refusal.rules] or pins} if pins else {}
    suspects |= {name: [name] for name in ("max_cores", "max_ub_bytes") if getattr(request, name)}
    if not suspects:
        return Blamed(refusal, ["shape"])
    try:
        solve_without(*suspects)
    except Infeasible as shapes_own:
        return Blamed(shapes_own, ["shape"])
    for name, blamed in suspects.items():
        with suppress(Infeasible):
            solve_without(name)
            return Blamed(refusal, blamed)
    return Blamed(refusal, [key for blamed in suspects.values() for key in blamed])
