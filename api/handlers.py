"""Turns whatever a route raises into a problem document."""

import json
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from tiler.errors import InvalidRequest, TilerError

from .problems import MEDIA_TYPE, invalid_problem, plain_problem, problem_of

RETRY_SECONDS = 2


def problem_response(problem: dict[str, Any], headers: Mapping[str, str] | None = None) -> Response:
    # json.dumps escapes the lone surrogates that a caller's text may bring into `detail`.
    response = Response(json.dumps(problem), problem["status"], headers, MEDIA_TYPE)
    if response.status_code == 503:
        response.headers.setdefault("Retry-After", str(RETRY_SECONDS))
    return response


def install_handlers(app: FastAPI) -> None:
    @app.exception_handler(TilerError)
    async def refused(_: Request, error: TilerError) -> Response:
        return problem_response(problem_of(error))

    @app.exception_handler(HTTPException)
    async def failed(_: Request, error: HTTPException) -> Response:
        return problem_response(plain_problem(error.status_code, str(error.detail)), error.headers)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        place, *path = first["loc"]
        key = ".".join(map(str, path)) or place
        return problem_response(invalid_problem(InvalidRequest(key, first["msg"])))

    @app.exception_handler(ClientDisconnect)
    async def abandoned(_: Request, error: ClientDisconnect) -> Response:
        return problem_response(plain_problem(400, "the client left before its answer"))

    @app.exception_handler(Exception)
    async def crashed(_: Request, error: Exception) -> Response:
        return problem_response(plain_problem(500, "an internal error; the server's log has it"))
