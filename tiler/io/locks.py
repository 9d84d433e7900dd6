"""A lock between processes that leaves no file behind."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def file_lock(path: Path, seconds: float) -> Iterator[bool]:
    """Whether the lock was taken within `seconds`. It is freed when its holder dies."""
    from filelock import FileLock, Timeout  # slow to import

    lock = FileLock(path)
    try:
        lock.acquire(seconds, poll_interval=0.01)
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        path.unlink(missing_ok=True)  # a waiter sees that its file is gone, and makes another
        lock.release()
