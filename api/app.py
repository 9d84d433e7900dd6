"""Puts the service together."""

from importlib.metadata import version

from fastapi import FastAPI, HTTPException
from fastapi_offline import FastAPIOffline

from tiler.io.profile import read_profile
from tiler.solver import require_store_for_label
from tiler.source.loading import load_kernels

from . import about, page, tilings
from .gate import Gate
from .handlers import install_handlers
from .lanes import Lane
from .metrics import Metrics
from .openapi import complete_openapi
from .settings import Settings

_LIGHT_PROCESSES = 2  # one works while the other is handed its job


def create_app(settings: Settings | None = None) -> FastAPI:
    """The app, by default with the environment's settings. Raises if it cannot work with them."""
    settings = settings or Settings()
    _open_sources(settings)
    app = FastAPIOffline(
        title="tiler",
        summary="Tilings for Ascend C kernels",
        version=version("ascend-tiler"),
        redoc_url=None,
        # FastAPI's telemetry is unused, and would cost every request a look-up.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        swagger_ui_parameters={"validatorUrl": None},  # its badge would come from another host
    )
    metrics = app.state.metrics = Metrics()
    app.state.settings = settings
    app.state.light_lane = Lane("light", _LIGHT_PROCESSES, settings.max_requests, settings, metrics)
    app.state.heavy_lane = Lane(
        "heavy", settings.heavy_processes, settings.heavy_queue, settings, metrics
    )
    app.add_middleware(Gate, settings=settings, metrics=metrics)
    install_handlers(app)
    app.router.routes.insert(0, tilings.shortcut)
    app.include_router(tilings.router)
    app.include_router(about.router)
    app.include_router(page.router)
    _add_studies(app, settings)
    complete_openapi(app)
    return app


def why_studies_are_off(settings: Settings) -> str | None:
    if settings.store is None:
        return "studies are off: the server has no store (--store)"
    if settings.token is None:
        return "studies are off: they need a bearer token, and TILER_TOKEN is not set"
    return None


def _open_sources(settings: Settings) -> None:
    load_kernels(settings.kernel_files)
    if settings.profile is not None:
        read_profile(settings.profile)
    require_store_for_label(settings.store, settings.label)
    if settings.store is not None:
        from tiler.store.database import database, parse_label

        if settings.label is not None:
            parse_label(settings.label)
        if settings.token is None:  # else the studies open the store, and make a missing one
            with database(settings.store).transaction():
                pass
            if settings.label is not None:
                database(settings.store).require_label(settings.label)


def _add_studies(app: FastAPI, settings: Settings) -> None:
    if settings.store is not None and settings.token is not None:
        from .studies import studies_router

        token = settings.token.get_secret_value()
        app.include_router(studies_router(settings.store, token, settings.profile))
        return

    async def off() -> None:
        raise HTTPException(404, why_studies_are_off(settings))

    for path in ("/v1/studies", "/v1/studies/{rest:path}"):
        app.add_api_route(path, off, methods=["GET", "POST"], include_in_schema=False)
