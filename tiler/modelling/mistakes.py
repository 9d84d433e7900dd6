"""Turns a failure inside a kernel's own code into an error that points at the line."""

import linecache
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tiler.errors import ModelError
from tiler.ir.expr import BRANCHED_ON_A_CHOICE

# NumPy's words for what a model did wrong, and ours.
_PLAINLY = {
    "truth value of an array": BRANCHED_ON_A_CHOICE,
    "missing 1 required positional argument: 'hi'": "a choice needs bounds, `lo` and `hi`",
    "missing 2 required positional arguments: 'lo'": "a choice needs bounds, `lo` and `hi`",
}


class LocatedError(ModelError):
    """A ModelError that already names its line."""


def mistake(error: Exception, function: Callable[..., Any]) -> ModelError:
    """Points at the deepest line that ran in `function`'s file, or else at `function` itself."""
    if isinstance(error, LocatedError):
        return error
    what = str(error) if isinstance(error, ModelError) else f"{type(error).__name__}: {error}"
    what = next((ours for theirs, ours in _PLAINLY.items() if theirs in what), what)
    code = getattr(function, "__code__", None)
    if code is None:
        return ModelError(what)
    file, frames = code.co_filename, traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == file]
    line = lines[-1] if lines else code.co_firstlineno
    source = linecache.getline(file, line).strip()
    return LocatedError(f"{Path(file).name}:{line}: {what}\n    {source}")
