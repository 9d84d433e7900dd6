"""The instruction stream, and the machine on which Python replays produce it.

`table` decodes a `call` into an `instruction`, which `check`, `execute` and `price` then take.
"""

from tiler.machine.buffers import Buffer
from tiler.machine.core import Core
from tiler.machine.faults import Fault, require
from tiler.machine.machine import Machine
from tiler.machine.tensors import Tensor

__all__ = ["Buffer", "Core", "Fault", "Machine", "Tensor", "require"]
