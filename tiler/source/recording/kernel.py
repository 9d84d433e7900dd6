"""Builds a kernel's C++ against the headers that record, and launches it in this process."""

import ctypes
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from cost_models.socs import SYSTEM_WORKSPACE_BYTES, Soc
from tiler.io.compiler import BuildError, precompiled_header, shared_library
from tiler.machine.launch import Launch
from tiler.source.recording.judging import run_with_values, run_without_values
from tiler.source.recording.launching import Job
from tiler.source.recording.log import found
from tiler.source.recording.places import Places
from tiler.source.recording.records import Decoder
from tiler.source.recording.run import Run
from tiler.source.recording.runtime import HEADERS, runtime, runtime_path
from tiler.source.recording.tensors import Arguments, tensors_of

MAX_BLOCK_DIM = 65_535
_ARCHITECTURE_MACROS = {
    2201: ("__CCE_AICORE__=220", "__DAV_C220_VEC__", "__DAV_VEC__"),
    3510: ("__CCE_AICORE__=310", "__DAV_C310__", "__DAV_VEC__"),
}
_FLAGS = (
    *("-O0", "-g1", "-fno-omit-frame-pointer"),  # a call's line is found from the stack
    *("-w", "-fpermissive", "-Wno-narrowing", "-fsigned-char"),  # the device's compiler is laxer
    *("-fsanitize=bounds", "-fsanitize-undefined-trap-on-error"),
    *("-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics"),
    "-fno-gnu-unique",  # two kernels in one process share no variable
)


class Kernel:
    """A built kernel. It can crash the process in rare ways, so use it in a child."""

    def __init__(self, path: Path, soc: Soc) -> None:
        self.path, self.soc = path, soc
        try:
            self._library = ctypes.CDLL(str(path))
        except OSError as error:
            raise BuildError(f"the kernel cannot be loaded: {error}") from None
        self._entry = ctypes.cast(self._library.tiler_entry, ctypes.c_void_p).value or 0
        self._decoder = Decoder(soc, Places(path, runtime().tiler_library_of(self._entry)))

    def run(
        self,
        launch: Launch,
        arguments: Arguments,
        *,
        values: bool,
        seconds: float = 10.0,
        twice: bool = True,
    ) -> Run:
        """Records and checks one launch. Raises Unsupported or TooLong if it cannot.

        launch: Its `workspace_bytes` include the system's part.
        arguments: The kernel's before its workspace and tiling: a tensor, a list of them, or None.
        values: Whether to compute the outputs. Inputs that have no values get made-up ones.
        seconds: The CPU time that one run of the cores may take.
        twice: With values, whether to run again with other leftovers and the cores in reverse.
        """
        if not 1 <= launch.block_dim <= MAX_BLOCK_DIM:
            detail = f"block_dim is {launch.block_dim}, outside 1 to {MAX_BLOCK_DIM}"
            return Run(self.soc, "bounds", [found("fault", "block_dim", detail, None, None)])
        self._decoder.forget_if_large()
        tensors = tensors_of(arguments, launch)
        job = Job(self._entry, self._decoder, launch.block_dim, arguments, tensors, seconds)
        return run_with_values(job, twice=twice) if values else run_without_values(job)


def build_kernel(unit: str, flags: Sequence[str], soc: Soc) -> Kernel:
    """Builds the text `unit`, after kernel_operator.h and with the compiler's further `flags`.

    It must define `extern "C" void tiler_entry(uint8_t** arguments)`, which runs one core.
    """
    link = ("-Wl,--no-as-needed", str(runtime_path()), "-Wl,-z,defs", "-Wl,-Bsymbolic")
    return Kernel(shared_library(unit, (*kernel_flags(soc), *flags, *link)), soc)


def kernel_flags(soc: Soc) -> tuple[str, ...]:
    """The flags that put the headers, precompiled, before a unit."""
    return _kernel_flags(soc.architecture, soc.ub_bytes)


@cache
def _kernel_flags(architecture: int, ub_bytes: int) -> tuple[str, ...]:
    macros = (
        *_ARCHITECTURE_MACROS[architecture],
        f"__NPU_ARCH__={architecture}",
        f"TILER_UB_BYTES={ub_bytes}",
        f"TILER_SYSTEM_WORKSPACE_BYTES={SYSTEM_WORKSPACE_BYTES}",
    )
    flags = (*_FLAGS, *[f"-D{macro}" for macro in macros])
    header = precompiled_header(f'#include "{HEADERS / "kernel_operator.h"}"\n', flags)
    return (*flags, *header, "-idirafter", str(HEADERS))
