"""The `tiler` command. Each module in `commands` is one subcommand, its function `command`."""

import gc
import io
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from tiler.cli import commands
from tiler.errors import InvalidRequest, TilerError


def _print_version(asked: bool) -> None:
    if asked:
        print(import_module("importlib.metadata").version("ascend-tiler"))
        raise typer.Exit


def _overview(
    version: Annotated[bool, typer.Option("--version", callback=_print_version)] = False,
) -> None:
    """Find, check and tune tilings for Ascend C kernels."""
    if not gc.isenabled():  # the start is over: see `main`
        gc.freeze()
        gc.enable()


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits 0 on success, 1 if there is no tiling or a check fails, and 2 on bad usage."""
    if arguments is None:
        # What the start makes lives until the process ends. Searching it for garbage, as it grows
        # and again at the exit, would take a fifth of a short command's time.
        gc.disable()
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # users' text may not suit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_overview)
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    # Loading only the command that is asked for keeps the start quick.
    for name in [name for name in names if [name] == arguments[:1]] or names:
        app.command(name)(import_module(f"{commands.__name__}.{name}").command)
    try:
        app(arguments, prog_name="tiler")
    except (TilerError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InvalidRequest | OSError) else 1)
