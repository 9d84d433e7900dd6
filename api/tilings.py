"""The routes that solve and check.

They read their own query and body: the library validates, and FastAPI's parameter handling
would cost a good part of a solve.
"""

import asyncio
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, get_args
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from starlette.routing import Route

from tiler.checking import Level
from tiler.errors import InvalidRequest, unknown
from tiler.solver import CheckLevel, Engine

from . import jobs, schemas
from .lanes import run_heavy
from .openapi import Parameter, operation
from .settings import Settings

router = APIRouter(tags=["tilings"])

SOLVE_QUERY = {
    "check": Parameter("How to check the answer by replay.", get_args(CheckLevel)),
    "engine": Parameter("`cpsat` searches the whole domain.", get_args(Engine)),
    "label": Parameter("With a store: the build whose measured winner is wanted."),
}
_CHECK_QUERY = {
    "level": Parameter("`full` computes every element.", get_args(Level)),
    "check": Parameter("Another name for `level`.", get_args(Level)),
}
_RAW_HEADERS = {
    header: {"description": f"`{name}`, with the raw struct.", "schema": {"type": "integer"}}
    for name, header in jobs.LAUNCH_HEADERS.items()
} | {
    "X-Check-Level": {"description": "The check that it passed.", "schema": {"type": "string"}},
    "X-Tuned": {"description": "A winner's `tuned`, as JSON.", "schema": {"type": "string"}},
    "X-Notes": {"description": "Its `notes`, if any, as JSON.", "schema": {"type": "string"}},
}
_RAW_STRUCT = {jobs.RAW_MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}}
_JSON_LINES = ("application/x-ndjson", "application/jsonl")


@router.post(
    "/v1/tilings",
    response_model=schemas.Answer,
    responses={200: {"content": _RAW_STRUCT, "headers": _RAW_HEADERS}},
    openapi_extra=operation(schemas.TilingRequest, SOLVE_QUERY),
)
async def solve(request: Request) -> Response:
    """The best tiling. `Accept: application/octet-stream` gives the raw struct."""
    request.scope["route"] = shortcut  # for the metrics; FastAPI records only its own routes
    solving, raw = solving_of(request), _prefers_raw(request.headers.get("accept", ""))
    body = await request.body()
    # Yielding to the event loop on both sides makes concurrent requests solve back to back, while
    # the solver's code is still in the CPU's cache.
    await asyncio.sleep(0)
    reply = jobs.solve_at_once(body, solving, raw)
    await asyncio.sleep(0)
    return response_of(reply or await run_job(request, jobs.solve_one, solving, raw))


# The route above gives the OpenAPI entry. This one takes the traffic, past FastAPI's machinery.
shortcut = Route("/v1/tilings", solve, methods=["POST"])


@router.post(
    "/v1/tilings/batch",
    response_model=list[schemas.Answer | schemas.Refusal],
    openapi_extra=operation(schemas.Batch, SOLVE_QUERY),
)
async def solve_batch(request: Request) -> Response:
    """An answer or a refusal for each request, in order. As `application/x-ndjson`, one a line."""
    lines = request.headers.get("content-type", "").lower().startswith(_JSON_LINES)
    return response_of(await run_job(request, jobs.solve_batch, solving_of(request), lines))


@router.post(
    "/v1/checks",
    response_model=schemas.Verdict,
    openapi_extra=operation(schemas.Submission, _CHECK_QUERY),
)
async def check(request: Request) -> Response:
    """Judges anyone's answer by replay. A wrong tiling gives 200, with `ok` false."""
    levels = set(_query(request.scope["query_string"], _CHECK_QUERY).values()) or {"auto"}
    if len(levels) > 1:
        raise InvalidRequest("level", "differs from `check`, which is another name for it")
    return response_of(await run_job(request, jobs.check_one, *levels))


def _query(text: bytes, known: Mapping[str, Parameter]) -> dict[str, Any]:
    query = dict(parse_qsl(text.decode("latin-1"), keep_blank_values=True))
    for name, value in query.items():
        if name not in known:
            raise unknown("query", name, known)
        if known[name].options and value not in known[name].options:
            raise unknown(name, value, known[name].options)
    return query


@lru_cache(maxsize=64)
def _solve_query(text: bytes) -> Mapping[str, Any]:
    return _query(text, SOLVE_QUERY)


def solving_of(request: Request) -> jobs.Solving:
    query, settings = _solve_query(request.scope["query_string"]), request.app.state.settings
    return jobs.Solving(
        query.get("engine", "auto"),
        query.get("check", "auto"),
        settings.store,
        query.get("label") or settings.label,
        settings.profile,
    )


@lru_cache(maxsize=64)
def _prefers_raw(accept: str) -> bool:
    """Whether `accept` names the raw struct, and ranks JSON below it."""
    weights = {}
    for choice in accept.lower().replace(" ", "").split(","):
        try:
            weights[choice.partition(";")[0]] = float(choice.partition(";q=")[2] or 1)
        except ValueError:
            continue
    return weights.get(jobs.RAW_MEDIA_TYPE, 0) > weights.get("application/json", 0)


async def run_job(request: Request, job: Callable[..., jobs.Reply], *options: object) -> jobs.Reply:
    settings: Settings = request.app.state.settings
    limits = jobs.Limits(settings.max_batch, settings.max_check_bytes, settings.max_seconds)
    arguments = (limits, await request.body(), *options)
    try:
        reply: jobs.Reply = await request.app.state.light_lane.run(request, job, True, *arguments)
    except jobs.Heavy:
        reply = await run_heavy(request, job, False, *arguments)
    return reply


def response_of(reply: jobs.Reply) -> Response:
    return Response(reply.content, headers=reply.headers, media_type=reply.media_type)
