"""The options that several commands share, and the request that they spell."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from tiler.errors import InvalidRequest, shown
from tiler.io.outputs import Input
from tiler.kernels.kernel_files import load_kernel_file
from tiler.request import as_typed
from tiler.solver import CheckLevel, Engine
from tiler.source.loading import load_operator


def _load_kernels(paths: list[Path] | None) -> list[Path] | None:
    for path in paths or ():
        load_kernel_file(path)
    return paths


def _load_operators(paths: list[Path] | None) -> list[Path] | None:
    for path in paths or ():
        load_operator(path)
    return paths


KernelName = Annotated[str, Argument(metavar="KERNEL", help="See `tiler kernels`.")]
SocName = Annotated[str, Option("--soc", help="The chip, such as Ascend910B2; see `tiler socs`.")]
ShapeText = Annotated[str, Option("--shape", help="Of the first input, such as 8,4096.")]
DTypeName = Annotated[str, Option("--dtype", help="Of the first input, such as float16.")]
Attrs = Annotated[
    list[str] | None, Option("--attr", metavar="NAME=VALUE", help="An attr of the kernel.")
]
Pins = Annotated[
    list[str] | None, Option("--pin", metavar="NAME=VALUE[,VALUE]", help="Fixes a choice.")
]
OperatorMap = Annotated[
    list[str] | None,
    Option("--map", metavar="OPERATOR=KERNEL", help="The kernel for an operator or a node."),
]
MaxCores = Annotated[int | None, Option("--max-cores", help="The most blocks to launch.")]
MaxUbBytes = Annotated[int | None, Option("--max-ub-bytes", help="The most UB to use.")]
Warm = Annotated[
    str | None,
    Option("--warm", metavar="SHARE", help="How much of the inputs is already in L2, from 0 to 1."),
]
InModel = Annotated[
    bool, Option("--in-model", help="It runs among other operators, whose results fill L2.")
]
EngineName = Annotated[Engine, Option("--engine", help="cpsat searches the whole domain.")]
Check = Annotated[CheckLevel, Option("--check", help="How to check the answer by replay.")]
Store = Annotated[
    str | None, Option("--store", help="A store of tuning results: an SQLite file or a URL.")
]
Label = Annotated[str | None, Option("--label", help="The build that the results are for.")]
Profile = Annotated[Path | None, Option("--profile", help="Constants from `tiler calibrate`.")]
OperatorName = Annotated[str | None, Option("--name", help="One of a project's several operators.")]
Root = Annotated[
    Path | None, Option("--root", help="The repository of a folder that is copied out.")
]
KernelFiles = Annotated[
    list[Path] | None,
    Option(
        "--kernel-file",
        callback=_load_kernels,
        is_eager=True,  # before any --operator, which looks for its model
        help="A Python file with a kernel of yours.",
    ),
]
Operators = Annotated[
    list[Path] | None,
    Option(
        "--operator",
        metavar="FOLDER",
        callback=_load_operators,
        help="An operator's C++ folder, to use as a kernel or to check the model of its name.",
    ),
]


def files_in_use(
    store: str | None, profile: Path | None, *kernels: list[Path] | None
) -> Iterator[Input]:
    """The files behind the shared options and stdout, for `check_outputs`.

    The default store and a server's count even where this command does not use them.
    """
    from tiler.store.location import default_store, store_files  # platformdirs is slow to import

    for name in (store, os.environ.get("TILER_STORE"), default_store()):
        yield from store_files(name) if name else ()
    yield from (profile, *sources_of(path for paths in kernels for path in paths or ()), sys.stdout)


def sources_of(kernels: Iterable[Path]) -> Iterator[Path]:
    """Kernel files, and the sources in operators' folders. An output may lie beside those."""
    for path in kernels:
        yield from (path / "op_host", path / "op_kernel") if path.is_dir() else [path]


def assignments(key: str, texts: list[str] | None) -> Iterator[tuple[str, str]]:
    """The names and values of repeated NAME=VALUE options."""
    seen = set()
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not equals:
            raise InvalidRequest(key, f"write NAME=VALUE, not {shown(text)}")
        if (name := name.strip()) in seen:
            raise InvalidRequest(key, f"{shown(name)} is given twice")
        seen.add(name)
        yield name, value


def operator_map(texts: list[str] | None) -> dict[str, str]:
    return {operator: kernel.strip() for operator, kernel in assignments("map", texts)}


def request_keys(
    kernel: str,
    soc: str,
    shape: str | None,
    dtype: str | None,
    attrs: list[str] | None,
    pins: list[str] | None,
    max_cores: int | None,
    max_ub_bytes: int | None,
    warm: str | None = None,
    in_model: bool = False,
) -> dict[str, Any]:
    """The request as JSON would have it; what is malformed is left for the parser to name."""
    return as_typed(
        {
            "kernel": kernel,
            "soc": soc,
            "shape": shape,
            "dtype": dtype,
            "attrs": dict(assignments("attrs", attrs)),
            "max_cores": max_cores,
            "max_ub_bytes": max_ub_bytes,
            "pin": dict(assignments("pin", pins)),
            "warm": warm,
            "in_model": in_model or None,
        }
    )
