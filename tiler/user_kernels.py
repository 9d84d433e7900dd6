"""Loads a kernel that a user describes in a Python file."""

import runpy
import traceback
from os import PathLike
from pathlib import Path
from typing import Any

from tiler.errors import InvalidRequest
from tiler.kernel import Kernel
from tiler.registry import register


def load_kernel_file(path: str | PathLike[str]) -> Kernel[Any]:
    """Runs the file, and registers the `KERNEL` that it defines."""
    name = str(Path(path))
    try:
        kernel = runpy.run_path(name).get("KERNEL")
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == name]
        place = f"{name}:{lines[-1]}" if lines else name
        raise InvalidRequest("kernel_file", f"{place}: {type(error).__name__}: {error}") from error
    if not isinstance(kernel, Kernel):
        raise InvalidRequest("kernel_file", f"{name} must define KERNEL = Kernel(...)")
    register(kernel)
    return kernel
