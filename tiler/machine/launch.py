"""What the runtime hands a kernel."""

from typing import NamedTuple


class Launch(NamedTuple):
    """All that a kernel is given besides its tensors."""

    block_dim: int
    tiling_key: int
    workspace_bytes: int
    data: bytes
