"""One TilingFunc for a whole operator.

`sources` says what it reads from its context. `forms` traces the kernel's `problem` for each dtype,
rank and option. `problems` groups the forms that differ only in sizes, so that they share a search.
`text` writes it all as C++, around `host.h` and `request.h`.
"""

from tiler.emit.op_host.entries import emit_launcher, emit_op_host, emit_table_host
from tiler.emit.op_host.sources import ge_type

__all__ = ["emit_launcher", "emit_op_host", "emit_table_host", "ge_type"]
