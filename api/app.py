"""Puts the service together."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from tiler.user_kernels import load_kernel_file

from .gate import Gate
from .handlers import install_handlers
from .lanes import Lane
from .metrics import Metrics
from .settings import Settings


def create_app(settings: Settings | None = None) -> FastAPI:
    """The app, by default with the environment's settings."""
    settings = settings or Settings()
    for path in settings.kernel_files:
        load_kernel_file(path)
    app = FastAPIOffline(title="tiler", version=version("ascend-tiler"), redoc_url=None)
    metrics = app.state.metrics = Metrics()
    app.state.settings = settings
    app.state.heavy_lane = Lane(
        "heavy", settings.heavy_processes, settings.heavy_queue, settings, metrics
    )
    app.add_middleware(Gate, settings=settings, metrics=metrics)
    install_handlers(app)
    return app
