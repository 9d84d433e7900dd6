"""Loads a kernel that a user describes in a Python file."""

import hashlib
import sys
import traceback
from dataclasses import replace
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

from tiler.errors import InvalidRequest
from tiler.kernels.kernel import Kernel
from tiler.kernels.registry import register


def load_kernel_file(path: str | PathLike[str]) -> Kernel[Any]:
    """Runs the file, and registers the `KERNEL` that it defines."""
    file = str(Path(path).resolve())
    module = ModuleType(f"tiler_kernel_file_{len(sys.modules)}")
    module.__file__ = file
    sys.modules[module.__name__] = module  # dataclasses look their module up here
    try:
        contents = Path(file).read_bytes()
        exec(compile(contents, file, "exec"), module.__dict__)
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        if isinstance(error, SyntaxError) and error.filename == file:
            lines.append(error.lineno)
        place = f"{path}:{lines[-1]}" if lines else path
        raise InvalidRequest("kernel_file", f"{place}: {type(error).__name__}: {error}") from error
    kernel = getattr(module, "KERNEL", None)
    if not isinstance(kernel, Kernel):
        raise InvalidRequest("kernel_file", f"{path} must define KERNEL = Kernel(...)")
    kernel = replace(kernel, source_digest=hashlib.sha256(contents).hexdigest()[:32])
    register(kernel)
    return kernel
