"""What a process that runs jobs does around each one. It imports no web framework."""

import signal
import traceback
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

from tiler.kernels.kernel_files import load_kernel_file

T = TypeVar("T")


def call(kernel_files: tuple[Path, ...], function: Callable[..., T], *arguments: object) -> T:
    try:
        _prepare(kernel_files)
        return function(*arguments)
    except Exception as error:
        error.add_note(traceback.format_exc())  # pickling drops the traceback that the log needs
        raise


@cache
def _prepare(kernel_files: tuple[Path, ...]) -> None:
    # Ctrl-C and systemd signal the whole group. The server ends this process once it has drained.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for path in kernel_files:
        load_kernel_file(path)
