"""The work behind each route, from a body's bytes to a reply. It imports no web framework.

Each job is first tried as light work. If it proves slow it raises Heavy, and is run again.
"""

import io
import json
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from pydantic_core import to_json

from tiler.answer import Tiling
from tiler.checking import QUICK_EFFORT, Answer, Level, check, parse_answer
from tiler.errors import InvalidRequest, TilerError, unknown
from tiler.io.jsonl import parse_json, read_records
from tiler.kernels.catalog import describe_kernels
from tiler.kernels.kernel import OwnRun
from tiler.request import parse_request
from tiler.solver import CheckLevel, Engine, checked, solve_request
from tiler.solver.effort import is_slow, quick_tiling, weigh_full_check

from .problems import OverLimit, problem_of

RAW_MEDIA_TYPE = "application/octet-stream"
LAUNCH_HEADERS = {
    "block_dim": "X-Block-Dim",
    "tiling_key": "X-Tiling-Key",
    "workspace_bytes": "X-Workspace-Bytes",
    "schedule_mode": "X-Schedule-Mode",
}
_SMALL_BODY_BYTES = 2048
_LIGHT_BATCH_SECONDS = 0.05


class Heavy(Exception):
    """The job would hold up the light ones."""


class Limits(NamedTuple):
    batch: int
    check_bytes: int
    seconds: float


class Solving(NamedTuple):
    """The arguments of `solve_request` after the request."""

    engine: Engine
    check: CheckLevel
    store: str | None = None
    label: str | None = None
    profile: Path | None = None


_PLAIN = (Solving("auto", "none"), Solving("grid", "none"))


class Reply(NamedTuple):
    content: bytes
    media_type: str = "application/json"
    headers: dict[str, str] | None = None


def warm_up() -> None:
    """Loads this module and every kernel."""
    describe_kernels()


def solve_at_once(body: bytes, solving: Solving, raw: bool) -> Reply | None:
    """The reply to a plain grid solve, which is too short to be worth another process."""
    if len(body) > _SMALL_BODY_BYTES:
        return None
    request = parse_request(parse_json(body))  # so a malformed one waits for nothing
    if solving not in _PLAIN or request.pin:  # pins can make the grid far larger
        return None
    tiling = quick_tiling(request)
    return None if tiling is None else _reply(tiling, raw)


def solve_one(light: bool, limits: Limits, body: bytes, solving: Solving, raw: bool) -> Reply:
    return _reply(solve_within_limits(parse_json(body), solving, limits, light), raw)


def solve_batch(light: bool, limits: Limits, body: bytes, solving: Solving, lines: bool) -> Reply:
    items = _batch_items(body, lines, limits.batch)
    # Half of the time is kept for the last item, so that the answers before it are not lost.
    seconds = _LIGHT_BATCH_SECONDS if light else limits.seconds / 2
    deadline, results = monotonic() + seconds, []
    for item in items:
        try:
            if monotonic() > deadline:
                late = f"the batch's {seconds:g} s ran out before this item; send it again"
                raise Heavy if light else OverLimit("max_seconds", late)
            if isinstance(item, TilerError):
                raise item
            results.append(to_json(solve_within_limits(item, solving, limits, light).to_dict()))
        except TilerError as error:
            results.append(_refusal(item, error))
    return Reply(b"[%b]" % b",".join(results))


def check_one(light: bool, limits: Limits, body: bytes, level: Level) -> Reply:
    answer = parse_json(body)
    if light and isinstance(parse_answer(answer).request.kernel.replay, OwnRun):
        raise Heavy  # it may have to build C++
    if level == "full":
        level = _affordable_level(answer, limits, light)
    return Reply(json.dumps(check(answer, level).to_dict()).encode())


def solve_within_limits(keys: object, solving: Solving, limits: Limits, light: bool) -> Tiling:
    request = parse_request(keys)
    runs_source = solving.check != "none" and isinstance(request.kernel.replay, OwnRun)
    if light and (solving.engine == "cpsat" or runs_source or is_slow(request)):
        request.problem()  # a bad request is refused now, not after a wait
        raise Heavy
    if solving.check != "full" or request.kernel.replay is None:
        return solve_request(request, *solving)
    tiling = solve_request(request, *solving._replace(check="none"))
    return checked(tiling, _affordable_level(tiling, limits, light))


def _affordable_level(answer: Answer, limits: Limits, light: bool) -> Level:
    """The level for a request for `full`, which is refused past the service's limits.

    A tiling that already fails at `bounds` gets that verdict in place of the refusal.
    """
    full = weigh_full_check(answer)
    # Effort is about microseconds on an idle machine, so it is given room to be four times off.
    in_time = 4 * full.effort <= limits.seconds * 1e6
    if full.tensor_bytes <= limits.check_bytes and in_time:
        if light and full.effort > QUICK_EFFORT:
            raise Heavy
        return "full"
    if not full.ok:
        return "bounds"
    advice = "take 'auto' or 'bounds', or run `tiler check`"
    if full.tensor_bytes <= limits.check_bytes:
        raise OverLimit("max_seconds", f"a full check would take too long; {advice}")
    raise OverLimit(
        "max_check_bytes",
        f"a full check needs {full.tensor_bytes} B of tensors, "
        f"and the limit is {limits.check_bytes} B; {advice}",
    )


def _reply(tiling: Tiling, raw: bool) -> Reply:
    if not raw:
        return Reply(to_json(tiling.to_dict()))
    headers = {header: str(getattr(tiling, name)) for name, header in LAUNCH_HEADERS.items()}
    if tiling.check is not None:
        headers["X-Check-Level"] = tiling.check.level
    if tiling.tuned is not None:
        headers["X-Tuned"] = json.dumps(tiling.tuned._asdict())
    if tiling.notes:
        headers["X-Notes"] = json.dumps(tiling.notes)
    return Reply(tiling.data, RAW_MEDIA_TYPE, headers)


def _batch_items(body: bytes, lines: bool, most: int) -> list[Any]:
    if lines:
        records = zip(read_records(io.BytesIO(body)), range(most + 1), strict=False)
        items = [record for (_, record), _ in records]
    else:
        items = parse_json(body)
    if isinstance(items, dict) and "requests" in items:
        for key in items.keys() - {"requests"}:
            raise unknown("batch", key, ["requests"])
        items = items["requests"]
    if not isinstance(items, list):
        raise InvalidRequest("batch", 'must be an array of requests, or {"requests": [...]}')
    if len(items) > most:
        raise OverLimit("max_batch", f"a batch holds at most {most} requests; split this one")
    return items


def _refusal(item: object, error: TilerError) -> bytes:
    problem = problem_of(error)
    try:
        return json.dumps({"request": item, "error": problem}, allow_nan=False).encode()
    except (TypeError, ValueError, RecursionError):  # the item was not JSON, or held a NaN
        return json.dumps({"request": None, "error": problem}).encode()
