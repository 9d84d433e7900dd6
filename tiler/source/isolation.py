"""Runs functions in a child process, with limits on time and memory.

An operator's source is its user's own, so this guards against mistakes and not against malice.
"""

import contextlib
import fcntl
import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterator
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, TypeVar

from tiler.errors import TilerError

T = TypeVar("T")

SECONDS = 300.0
MEMORY_BYTES = 8 << 30
_MAX_FILE_BYTES = 1 << 30
# A child that sleeps uses no processor time, so the clock is watched too, more loosely.
_CLOCK_FACTOR = 10


class Crashed(TilerError):
    """The child process ended, or passed a limit, before it had answered."""


class Worker:
    """A child process that stays alive between calls. It is started again after a crash.

    Each call may take `seconds` of processor time, and the child may hold `memory_bytes`.
    Functions must be importable, and arguments and results picklable. Paths must be absolute.
    """

    def __init__(self, seconds: float = SECONDS, memory_bytes: int = MEMORY_BYTES) -> None:
        self.seconds, self.memory_bytes = seconds, memory_bytes
        self._lock = threading.Lock()
        self._child: _Child | None = None

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        result: T
        (result,) = self.stream(_once, function, *arguments)
        return result

    def stream(self, generator: Callable[..., Iterator[T]], *arguments: Any) -> Iterator[T]:
        """What `generator` yields, as it yields it. Each item has `seconds` of its own."""
        with self._lock:
            if self._child is None or self._child.parent != os.getpid():
                self._child = _Child(self.memory_bytes)
            child, kind = self._child, "item"
            try:
                child.connection.send((generator, arguments, self.seconds))
                while kind == "item":
                    kind, value = child.receive(self.seconds)
                    if kind == "item":
                        yield value
            finally:
                if kind == "item":  # it has crashed, or the caller has stopped listening
                    self.close()
            if kind == "error":
                raise value

    def close(self) -> None:
        if (child := self._child) is not None:
            self._child = None
            child.end()

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def isolated(
    function: Callable[..., T],
    *arguments: Any,
    seconds: float = SECONDS,
    memory_bytes: int = MEMORY_BYTES,
) -> T:
    """`function(*arguments)` in a child process of its own; see `Worker`."""
    with Worker(seconds, memory_bytes) as worker:
        return worker.call(function, *arguments)


class _Child:
    def __init__(self, memory_bytes: int) -> None:
        self.parent = os.getpid()
        self.connection, theirs = Pipe()
        # What the operator prints, or writes to a relative path, stays out of the user's way.
        self.printed, scratch = TemporaryFile(), TemporaryDirectory(prefix="tiler-")  # noqa: SIM115
        paths = [os.path.abspath(path) for path in sys.path]  # noqa: PTH100, "" is the current folder
        settings = {"PYTHONPATH": os.pathsep.join(paths), "OPENBLAS_NUM_THREADS": "1"}
        for name in ("TILER_CACHE", "CXX"):
            if (value := os.environ.get(name)) and (name != "CXX" or os.sep in value):
                settings[name] = os.path.abspath(value)  # noqa: PTH100
        start = f"from {__name__} import _serve; _serve({theirs.fileno()}, {memory_bytes})"
        watched, lifeline = Pipe(duplex=False)
        with theirs, watched:
            self.process = subprocess.Popen(
                [sys.executable, "-c", start],
                stdin=subprocess.DEVNULL,
                stdout=self.printed,
                stderr=self.printed,
                pass_fds=[theirs.fileno(), watched.fileno()],
                cwd=scratch.name,
                env={**os.environ, **settings},
                start_new_session=True,
            )
            # If this process is killed, the pipe `lifeline` closes. The kernel then sends SIGIO to
            # the child's process group, which ends it.
            fcntl.fcntl(watched, fcntl.F_SETOWN, -self.process.pid)
            fcntl.fcntl(watched, fcntl.F_SETFL, os.O_ASYNC)
        held = (scratch, self.printed, self.connection, lifeline)
        self.end = weakref.finalize(self, _end, self.parent, self.process, held)

    def receive(self, seconds: float) -> tuple[str, Any]:
        with contextlib.suppress(EOFError, OSError):
            if not self.connection.poll(_CLOCK_FACTOR * seconds):
                raise Crashed(f"the operator gave no answer in {_CLOCK_FACTOR * seconds:g} s")
            message: tuple[str, Any] = self.connection.recv()
            return message
        status = self.process.wait()
        if status == -signal.SIGXCPU:
            raise Crashed(f"the operator was stopped after {seconds:g} s of processor time")
        self.printed.seek(max(0, self.printed.seek(0, os.SEEK_END) - 400))
        last = self.printed.read().decode(errors="replace").strip().rpartition("\n")[2]
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise Crashed(f"the operator's process ended ({how}){f': {last}' if last else ''}")


def _end(parent: int, process: "subprocess.Popen[bytes]", held: tuple[Any, ...]) -> None:
    if parent != os.getpid():
        return
    if process.returncode is None:
        os.killpg(process.pid, signal.SIGKILL)  # with any compiler that it has started
        process.wait()
    for item in held:
        item.__exit__(None, None, None)


def _once(function: Callable[..., T], *arguments: Any) -> Iterator[T]:
    yield function(*arguments)


def _serve(descriptor: int, memory_bytes: int) -> None:
    """The child's main loop."""
    _limit(resource.RLIMIT_DATA, memory_bytes)
    _limit(resource.RLIMIT_FSIZE, _MAX_FILE_BYTES)
    _limit(resource.RLIMIT_CORE, 0)
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            generator, arguments, seconds = connection.recv()
            _allow(seconds)
            try:
                for item in generator(*arguments):
                    connection.send(("item", item))
                    _allow(seconds)
                connection.send(("end", None))
            except MemoryError:
                limit = f"{memory_bytes / 2**30:.3g} GiB"
                connection.send(("error", Crashed(f"the operator needs over {limit} of memory")))
            except Exception as error:
                connection.send(("error", _portable(error)))


def _portable(error: Exception) -> Exception:
    if not isinstance(error, TilerError):
        error.add_note("".join(traceback.format_exception(error)))
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return TilerError(str(error))
    return error


def _allow(seconds: float) -> None:
    _limit(resource.RLIMIT_CPU, int(time.process_time() + seconds) + 1)


def _limit(which: int, most: int) -> None:
    ceiling = resource.getrlimit(which)[1]
    resource.setrlimit(which, (most if ceiling < 0 else min(most, ceiling), ceiling))
