"""What every request passes through: admission, the body's limits, metrics and the log."""

import asyncio
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPMethod
from time import perf_counter

from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .handlers import problem_response
from .metrics import Metrics
from .problems import plain_problem
from .settings import Settings

_ALWAYS_ADMITTED = ("/healthz", "/metrics")
_METHODS = frozenset(HTTPMethod.__members__)


@dataclass(eq=False)
class _Body:
    """A request's body that has begun to arrive, or is waited for."""

    deadline: float
    wait: asyncio.Timeout | None = None  # while its next chunk is waited for
    dropped: bool = False


class Gate:
    def __init__(self, app: ASGIApp, settings: Settings, metrics: Metrics) -> None:
        self._app = app
        self._settings = settings
        self._metrics = metrics
        self._too_large = f"the body is past the limit of {settings.max_body_bytes} B"
        self._open_requests = 0
        self._awaited_bodies: set[_Body] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = perf_counter(), 0

        async def observed_send(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        self._open_requests += 1
        try:
            app = self._refusal(scope) or self._app
            await app(scope, self._limited(receive), observed_send)
        except asyncio.CancelledError:
            # Uvicorn cancels what is unfinished when the time to stop runs out.
            if status:
                raise
            stopping = problem_response(plain_problem(503, "the service is stopping"))
            await stopping(scope, receive, observed_send)
        finally:
            self._open_requests -= 1
            self._record(scope, status or 500, perf_counter() - started)

    def _refusal(self, scope: Scope) -> ASGIApp | None:
        most = self._settings.max_requests
        full = self._open_requests > most and scope["path"] not in _ALWAYS_ADMITTED
        if full and not self._drop_slowest_body():
            return problem_response(plain_problem(503, f"{most} requests are open already"))
        for name, value in scope["headers"]:
            if name == b"content-length" and int(value) > self._settings.max_body_bytes:
                return problem_response(plain_problem(413, self._too_large))
        return None

    def _drop_slowest_body(self) -> bool:
        """Makes room for a new request, so that slow clients cannot shut the others out."""
        waits = {
            body: body.wait
            for body in self._awaited_bodies
            if body.wait and not body.wait.expired() and not body.dropped
        }
        if waits:
            slowest = min(waits, key=lambda body: body.deadline)
            slowest.dropped = True
            waits[slowest].reschedule(0)
        return bool(waits)

    def _limited(self, receive: Receive) -> Receive:
        """A chunked body declares no length, and a slow one would keep its place for ever."""
        size, complete, body = 0, False, None
        seconds = self._settings.wait_seconds

        async def limited_receive() -> Message:
            nonlocal size, complete, body
            if complete:
                return await receive()
            body = body or _Body(asyncio.get_running_loop().time() + seconds)
            self._awaited_bodies.add(body)
            try:
                async with asyncio.timeout_at(body.deadline) as body.wait:
                    message = await receive()
            except TimeoutError:
                if not body.dropped:
                    late = f"the body did not arrive within {seconds:g} s"
                    raise HTTPException(408, late) from None
            finally:
                self._awaited_bodies.remove(body)
            # A dropped body has lost its place to a new request, even if a chunk has just come.
            if body.dropped:
                raise HTTPException(503, "the service is full, and the body was slow")
            size, complete = size + len(message.get("body", b"")), not message.get("more_body")
            if size > self._settings.max_body_bytes:
                raise HTTPException(413, self._too_large)
            return message

        return limited_receive

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # Labels come from closed sets, so that no caller can make the metrics grow.
        method = scope["method"] if scope["method"] in _METHODS else "other"
        self._metrics.record(method, getattr(scope.get("route"), "path", "other"), status, seconds)
        if self._settings.access_log:
            line = {
                "time": datetime.now(UTC),
                "client": (scope.get("client") or [None])[0],
                "method": method,
                "path": scope["path"][:200],
                "status": status,
                "ms": round(seconds * 1000, 2),
            }
            sys.stderr.write(to_json(line, ensure_ascii=True).decode() + "\n")
