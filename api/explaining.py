"""The work behind `/v1/explanations`. It lies outside `page`, so a job loads no web framework."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic_core import to_json

from tiler.errors import Infeasible
from tiler.explain import explain
from tiler.jsonl import parse_json
from tiler.registry import find_kernel
from tiler.request import as_mapping, parse_request
from tiler.values import integer_from_text, list_from_text

from . import jobs


def explain_one(light: bool, limits: jobs.Limits, body: bytes, solving: jobs.Solving) -> jobs.Reply:
    keys = _as_typed(dict(as_mapping(parse_json(body), "request")))
    against = keys.pop("against", None)
    if light:
        parse_request(keys).problem()  # a bad request is refused now, not after a wait
        raise jobs.Heavy
    tiling, unpinned_us = jobs._solve(keys, solving, limits, light), None
    if tiling.parsed.pin:
        with suppress(Infeasible):  # a pin can lead a search to what it would not find alone
            free = jobs._solve(keys | {"pin": None}, solving._replace(check="none"), limits, light)
            unpinned_us = free.cost.time_us
    reply = {"answer": tiling.to_dict(), "unpinned_us": unpinned_us}
    return jobs.Reply(to_json(reply | {"pictures": explain(tiling, against)}))


def _as_typed(keys: dict[str, Any]) -> dict[str, Any]:
    """Reads each value that is text as the command line would."""

    def read(values: Any, reader_of: Callable[[str], Callable[[str], Any] | None]) -> None:
        for name, value in values.items() if isinstance(values, dict) else ():
            if isinstance(value, str) and (reader := reader_of(name)):
                values[name] = reader(value)

    attrs = {} if keys.get("kernel") is None else find_kernel(keys["kernel"]).attrs
    limits = dict.fromkeys(("max_cores", "max_ub_bytes"), integer_from_text)
    read(keys, {"shape": list_from_text, **limits}.get)
    read(keys.get("attrs"), {name: attr.from_text for name, attr in attrs.items()}.get)
    read(keys.get("pin"), lambda _: list_from_text)
    return keys
