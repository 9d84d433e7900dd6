"""Someone else's answer, judged and scored beside ours."""

import json
import zlib
from dataclasses import replace
from typing import Any

from tiler.answer import Estimate, Tiling
from tiler.checking import Level, parse_answer, remembering_check
from tiler.request import as_mapping
from tiler.solver.scoring import plan_of

_OUR_CONSTRAINTS = ("max_cores", "max_ub_bytes", "pin")
_check = remembering_check()


def digest(given: dict[str, Any]) -> str:
    """Ties a verdict to the answer that it is about, so that a resumed sweep sees an edit."""
    return f"0x{zlib.crc32(json.dumps(given, sort_keys=True).encode()):08x}"


def compare(
    given: dict[str, Any], request: Any, ours: Tiling | None, level: Level
) -> dict[str, Any]:
    """The `verdict` is ok, wrong, refused or unchecked; only an ok answer has a time."""
    if "error" in given and "data" not in given:
        return {"verdict": "refused", "reason": str(given["error"])}
    if isinstance(request, dict):  # limits from the command line do not bind their answer
        keys = [key for key in request if key not in _OUR_CONSTRAINTS or key in given["request"]]
        given = {**given, "request": {key: request[key] for key in keys}}
    try:
        verdict = _check(given, level)
    except Exception as error:  # odd bytes may also trip a user's kernel
        return {"verdict": "unchecked", "reason": str(error)}
    if not verdict.ok:
        return {"verdict": "wrong", "reason": str(verdict.faults[0])}
    if ours is None:
        return {"verdict": "ok"}
    try:
        time_us = _predicted_us(given, ours)
    except Exception as error:  # odd bytes may also trip a user's kernel
        return {"verdict": "ok", "reason": f"not scored: {error}"}
    return {"verdict": "ok", "time_us": time_us, "speedup": time_us / ours.cost.time_us}


def _predicted_us(given: dict[str, Any], ours: Tiling) -> float:
    """On the chip that scored ours, whose constants may be a profile's."""
    request, launch, _ = parse_answer(given)
    stated = as_mapping(given.get("choices", {}), "choices")
    request = request._replace(soc=ours.parsed.soc)
    theirs = replace(ours, parsed=request, chosen=tuple(stated.items()), **launch._asdict())
    return Estimate.of(plan_of(theirs).cost, request.soc).time_us
