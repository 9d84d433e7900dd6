"""The Ascend C source of a `fused` request: its kernel, and an operator folder around that."""

from tiler.emit.operator.folder import DEFAULT_NAME, REQUESTS, emit_kernel, emit_operator

__all__ = ["DEFAULT_NAME", "REQUESTS", "emit_kernel", "emit_operator"]
