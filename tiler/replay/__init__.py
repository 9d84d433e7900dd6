"""A NumPy machine with a UB of the real size and the real copy rules, on which kernels replay."""

from tiler.replay.core import Buffer, Core
from tiler.replay.faults import Fault, require
from tiler.replay.machine import Machine
from tiler.replay.tensors import Tensor

__all__ = ["Buffer", "Core", "Fault", "Machine", "Tensor", "require"]
