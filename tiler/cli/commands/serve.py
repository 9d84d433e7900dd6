from importlib import import_module
from typing import Annotated

from typer import Option

from tiler.cli import options


def command(
    host: Annotated[str | None, Option(help="To listen on.", show_default="127.0.0.1")] = None,
    port: Annotated[int | None, Option(show_default="8000")] = None,
    workers: Annotated[int | None, Option(help="Server processes.", show_default="1")] = None,
    store: options.Store = None,
    label: options.Label = None,
    profile: options.Profile = None,
    kernel_files: options.KernelFiles = None,
    operators: options.Operators = None,
) -> None:
    """Serve tilings over HTTP. Variables such as TILER_PORT give these settings, and the limits."""
    given = {
        "host": host,
        "port": port,
        "workers": workers,
        "store": store,
        "label": label,
        "profile": profile,
        "kernel_files": [*(kernel_files or ()), *(operators or ())] or None,
    }
    # By name, since the service is built on this package and not the other way round.
    server = import_module("tiler_api.server")
    server.serve(**{name: value for name, value in given.items() if value is not None})
