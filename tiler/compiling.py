"""`tiler.compile`, for one kernel or for a whole graph."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from tiler.emit.compiled import compile_kernel


def compile(kernel: Any = None, *arguments: Any, **keys: Any) -> Any:
    """A function that tiles in microseconds, for any value of the dynamic sizes.

    `compile(kernel, soc, shape, dtype, attrs)` takes a kernel's name, and a shape with a name for
    each dynamic size, as in `["M", "N", 4096]`. See `tiler.emit.compiled.compile_kernel`.

    `compile(model, soc, dims)` takes an ONNX model, its path or the result of `tiler.graph`.
    See `tiler.graph.compiled.compile_graph`.

    It needs a C++ compiler, and raises a TilerError if there is none.
    """
    is_name = isinstance(kernel, str) and not {".", "/"} & {*kernel}
    if is_name or kernel is None or isinstance(kernel, Mapping):
        return compile_kernel(kernel, *arguments, **keys)
    # ONNX is an extra, and slow to import.
    return import_module("tiler.graph.compiled").compile_graph(kernel, *arguments, **keys)
