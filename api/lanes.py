"""Runs work in other processes, so that the event loop stays free, and refuses what cannot wait.

A route runs heavy work as `result = await run_heavy(request, function, *arguments)`.
"""

import asyncio
from collections.abc import Callable
from typing import TypeVar

import anyio
from anyio import to_process
from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from .metrics import Metrics
from .problems import OverLimit
from .process import call
from .settings import Settings

T = TypeVar("T")
# Stopping a job kills its process, and a new one takes about this long to start.
_WORTH_STOPPING_SECONDS = 1


class Lane:
    """At most `processes` jobs run, and `queue` more wait for their turn."""

    def __init__(
        self, name: str, processes: int, queue: int, settings: Settings, metrics: Metrics
    ) -> None:
        self.processes = processes
        self._name = name
        self._room = processes + queue
        self._turns = anyio.Semaphore(processes)
        # AnyIO's own limiter is shared by all lanes, and allows one process for each CPU.
        self._limiter = anyio.CapacityLimiter(processes)
        self._settings = settings
        self._jobs = metrics.jobs

    async def run(self, request: Request, function: Callable[..., T], *arguments: object) -> T:
        """Waits for a turn and runs the job, unless its client leaves."""
        await request.body()  # first, since watching for a disconnect discards the body
        with anyio.CancelScope() as job:
            watch = asyncio.create_task(_cancel_once_client_leaves(request, job))
            try:
                return await self._run_in_turn(request, function, *arguments)
            finally:
                watch.cancel()
        self._count("abandoned")
        raise ClientDisconnect

    async def _run_in_turn(
        self, request: Request, function: Callable[..., T], *arguments: object
    ) -> T:
        if not self._room:
            raise self._busy()
        self._room -= 1
        try:
            with anyio.move_on_after(self._settings.wait_seconds) as wait:
                await self._turns.acquire()
            if wait.cancelled_caught:
                raise self._busy()
            try:
                if await request.is_disconnected():
                    raise ClientDisconnect
                self._count("started")
                return await self._call_within_limit(function, *arguments)
            finally:
                self._turns.release()
        finally:
            self._room += 1

    async def call(self, function: Callable[..., T], *arguments: object) -> T:
        """With no queue and no time limit. Cancelling it kills the process."""
        files = self._settings.kernel_files
        return await to_process.run_sync(
            call, files, function, *arguments, cancellable=True, limiter=self._limiter
        )

    async def _call_within_limit(self, function: Callable[..., T], *arguments: object) -> T:
        seconds = self._settings.max_seconds
        try:
            with anyio.move_on_after(seconds):
                return await self.call(function, *arguments)
        except anyio.BrokenWorkerProcess:
            self._count("lost")
            raise HTTPException(503, "the process that ran this request ended") from None
        self._count("timed_out")
        raise OverLimit("max_seconds", f"the work was stopped at the limit of {seconds:g} s")

    def _busy(self) -> HTTPException:
        self._count("refused")
        return HTTPException(503, f"the service is busy with other {self._name} requests")

    def _count(self, outcome: str) -> None:
        self._jobs.labels(self._name, outcome).inc()


async def _cancel_once_client_leaves(request: Request, job: anyio.CancelScope) -> None:
    await asyncio.sleep(_WORTH_STOPPING_SECONDS)
    if (await request.receive())["type"] == "http.disconnect":
        job.cancel()


async def run_heavy(request: Request, function: Callable[..., T], *arguments: object) -> T:
    """`function(*arguments)` in a process that has the server's kernels.

    The function must be importable, and its arguments and result picklable: pass a request's
    keys, not a parsed Request. What it raises is raised here. Overload raises a 503, and the time
    limit a 422. The server's settings are `request.app.state.settings`.
    """
    lane: Lane = request.app.state.heavy_lane
    return await lane.run(request, function, *arguments)
