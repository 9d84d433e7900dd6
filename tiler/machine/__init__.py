"""A NumPy machine with a UB of the real size and the real copy rules, on which kernels replay."""

from tiler.machine.buffers import Buffer
from tiler.machine.core import Core
from tiler.machine.faults import Fault, require
from tiler.machine.machine import Machine
from tiler.machine.tensors import Tensor

__all__ = ["Buffer", "Core", "Fault", "Machine", "Tensor", "require"]
