"""Runs a kernel's own C++ against headers that record, then checks, executes and prices it."""

from tiler.source.recording.kernel import Kernel, build_kernel
from tiler.source.recording.launching import TooLong
from tiler.source.recording.run import Run
from tiler.source.recording.tensors import Argument

__all__ = ["Argument", "Kernel", "Run", "TooLong", "build_kernel"]
