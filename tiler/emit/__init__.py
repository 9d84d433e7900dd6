"""C++17 that tiles at run time, for graphs with dynamic dimensions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tiler.emit.function import emit_function
    from tiler.emit.op_host import emit_op_host
    from tiler.emit.table import emit_table

__all__ = ["emit_function", "emit_op_host", "emit_table"]


def __getattr__(name: str) -> Any:
    """Each loads on first use, since a plain header or a cached build needs none of them."""
    if name not in __all__:
        raise AttributeError(f"module 'tiler.emit' has no attribute {name!r}")
    return getattr(import_module(f"tiler.emit.{name.removeprefix('emit_')}"), name)
