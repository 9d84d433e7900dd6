"""Runs the service under Uvicorn."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from fastapi import FastAPI
from pydantic import ValidationError

from tiler.errors import InvalidRequest

from . import jobs
from .app import create_app, why_studies_are_off
from .connections import Connection
from .process import end_with_parent
from .settings import PREFIX, Settings


def serve(**given: Any) -> None:
    """Serves until SIGTERM or Ctrl-C. What is given overrides the environment's settings."""
    settings = _settings(given)
    create_app(settings)  # a broken store, profile or kernel file fails here, not in each worker
    if settings.store is not None and (reason := why_studies_are_off(settings)):
        print(reason, file=sys.stderr)
    os.environ.update(settings.as_environment())
    # A job's process must import nothing from the working folder, nor run the command again.
    os.environ["PYTHONSAFEPATH"] = "1"
    vars(sys.modules["__main__"]).pop("__file__", None)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or one full check takes every core
    # Uvicorn drains, then raises the signal again. That must be a clean exit.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with TemporaryDirectory(prefix="tiler-metrics-") as folder:
        if settings.workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        try:
            uvicorn.run(
                f"{__name__}:{worker_app.__name__}",
                factory=True,
                host=settings.host,
                port=settings.port,
                workers=settings.workers,
                http=Connection,
                ws="none",
                server_header=False,
                access_log=False,
                timeout_graceful_shutdown=settings.stop_seconds,
            )
        except SystemExit as stop:  # Uvicorn has logged the cause, such as a port in use
            sys.exit(2 if stop.code else 0)


def worker_app() -> FastAPI:
    app = create_app()
    if app.state.settings.workers > 1:
        end_with_parent(signal.SIGTERM)
    app.router.lifespan_context = _with_processes_started
    return app


@asynccontextmanager
async def _with_processes_started(app: FastAPI) -> AsyncIterator[None]:
    """The lanes share their processes, so a light job finds one idle only if all exist."""
    lanes = (app.state.light_lane, app.state.heavy_lane)
    await asyncio.gather(
        *(lane.call(jobs.warm_up) for lane in lanes for _ in range(lane.processes))
    )
    app.openapi()
    gc.freeze()  # or each full collection walks everything that was imported
    yield


def _settings(given: dict[str, Any]) -> Settings:
    try:
        return Settings(**given)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        raise InvalidRequest(
            name if name in given else PREFIX + name.upper(), first["msg"]
        ) from None
