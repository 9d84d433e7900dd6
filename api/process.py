"""What a process that runs jobs does around each one. It imports no web framework."""

import os
import signal
import threading
import time
import traceback
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

from tiler.source.loading import load_kernels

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
    end_with_parent(signal.SIGKILL)
    load_kernels(kernel_files)


def end_with_parent(ending: signal.Signals) -> None:
    """A child outlives a parent that is killed, and would keep the server's port."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os.kill(os.getpid(), ending)

    threading.Thread(target=watch, daemon=True).start()
