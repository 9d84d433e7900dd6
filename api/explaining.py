"""The work behind `/v1/explanations`. It lies outside `page`, so a job loads no web framework."""

from contextlib import suppress

from pydantic_core import to_json

from tiler.errors import Infeasible
from tiler.explain import explain
from tiler.io.jsonl import parse_json
from tiler.request import as_mapping, as_typed, parse_request

from . import jobs


def explain_one(light: bool, limits: jobs.Limits, body: bytes, solving: jobs.Solving) -> jobs.Reply:
    keys = as_typed(as_mapping(parse_json(body), "request"))
    against = keys.pop("against", None)
    if light:
        parse_request(keys).problem()  # a bad request is refused now, not after a wait
        raise jobs.Heavy
    tiling, unpinned_us = jobs.solve_within_limits(keys, solving, limits, light), None
    if tiling.parsed.pin:
        with suppress(Infeasible):  # a pin can lead a search to what it would not find alone
            free = jobs.solve_within_limits(
                keys | {"pin": None}, solving._replace(check="none"), limits, light
            )
            unpinned_us = free.cost.time_us
    reply = {"answer": tiling.to_dict(), "unpinned_us": unpinned_us}
    return jobs.Reply(to_json(reply | {"pictures": explain(tiling, against)}))
