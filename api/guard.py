"""Routes that need the bearer token."""

import secrets
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.datastructures import MutableHeaders

from tiler.errors import InvalidRequest
from tiler.io.jsonl import parse_json

_BEARER = HTTPBearer(auto_error=False, description="The server's `TILER_TOKEN`.")


def guarded_router(token: str, prefix: str, tag: str) -> APIRouter:
    """Its routes ask for the token before they read a body, and read any body as JSON."""
    if not (expected := token.strip().encode()):
        raise InvalidRequest("token", "must not be empty")

    class GuardedRoute(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()

            async def guarded(request: Request) -> Response:
                # `curl -d` calls its JSON a form. This must come before the headers are cached.
                MutableHeaders(scope=request.scope)["content-type"] = "application/json"
                await _authorise(request, expected)
                if self.body_field is not None:
                    parse_json(await request.body())  # for the refusal that other routes give
                return await handle(request)

            return guarded

    # The dependency only puts the token in the OpenAPI document: it would run after the body.
    return APIRouter(
        prefix=prefix, tags=[tag], route_class=GuardedRoute, dependencies=[Depends(_BEARER)]
    )


async def _authorise(request: Request, expected: bytes) -> None:
    given = await _BEARER(request)
    # Headers arrive decoded as Latin-1, so this gives back the bytes that were sent.
    if not secrets.compare_digest(given.credentials.encode("latin-1") if given else b"", expected):
        raise HTTPException(401, "this needs the bearer token", {"WWW-Authenticate": "Bearer"})
