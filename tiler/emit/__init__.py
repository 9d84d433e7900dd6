"""C++17 headers that tile at run time, for graphs with dynamic dimensions."""

from tiler.emit.function import emit_function
from tiler.emit.op_host import emit_op_host
from tiler.emit.table import emit_table

__all__ = ["emit_function", "emit_op_host", "emit_table"]
