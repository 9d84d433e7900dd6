"""Puts the service together."""

from importlib.metadata import version

from fastapi import FastAPI, HTTPException
from fastapi_offline import FastAPIOffline

from tiler.user_kernels import load_kernel_file

from . import about, tilings
from .gate import Gate
from .handlers import install_handlers
from .lanes import Lane
from .metrics import Metrics
from .openapi import complete_openapi
from .settings import Settings


def create_app(settings: Settings | None = None) -> FastAPI:
    """The app, by default with the environment's settings. Raises if it cannot work with them."""
    settings = settings or Settings()
    for path in settings.kernel_files:
        load_kernel_file(path)
    app = FastAPIOffline(
        title="tiler",
        summary="Tilings for Ascend C kernels",
        version=version("ascend-tiler"),
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},  # its badge would come from another host
    )
    metrics = app.state.metrics = Metrics()
    app.state.settings = settings
    app.state.light_lane = Lane("light", 1, settings.max_requests, settings, metrics)
    app.state.heavy_lane = Lane(
        "heavy", settings.heavy_processes, settings.heavy_queue, settings, metrics
    )
    app.add_middleware(Gate, settings=settings, metrics=metrics)
    install_handlers(app)
    app.include_router(tilings.router)
    app.include_router(about.router)
    _add_studies(app, settings)
    complete_openapi(app)
    return app


def why_studies_are_off(settings: Settings) -> str | None:
    if settings.store is None:
        return "studies are off: the server has no store (--store)"
    if settings.token is None:
        return "studies are off: they need a bearer token, and TILER_TOKEN is not set"
    return None


def _add_studies(app: FastAPI, settings: Settings) -> None:
    async def off() -> None:
        raise HTTPException(404, why_studies_are_off(settings))

    for path in ("/v1/studies", "/v1/studies/{rest:path}"):
        app.add_api_route(path, off, methods=["GET", "POST"], include_in_schema=False)
