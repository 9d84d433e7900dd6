"""Spreads chunks over processes or a Dask cluster, and hands them back in order."""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError, Executor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import NamedTuple

from tiler.errors import InvalidRequest, TilerError
from tiler.sweep.items import Item
from tiler.sweep.work import Done, Job, solve_chunk

CHUNK_SECONDS = 0.1
MAX_CHUNK = 256
WORTH_PROCESSES_SECONDS = 1.0  # a process takes about a third of this to start
CONNECT_SECONDS = 10


class Pool(NamedTuple):
    executor: Executor
    window: int  # the most chunks under way, which bounds memory
    is_connected: Callable[[], bool] = lambda: True


class _Chunks:
    """Cuts items into chunks that take about CHUNK_SECONDS, judging by those that are done.

    joblib sizes its batches too, but runs on however far the reader of its results falls behind,
    so a slow pipe would fill the memory.
    """

    def __init__(self, items: Iterator[Item]) -> None:
        self.items, self.size = items, 1

    def __iter__(self) -> Iterator[list[Item]]:
        return iter(lambda: list(islice(self.items, self.size)), [])

    def learn(self, done: Done) -> None:
        rows = len(done.outcomes)
        fitting = int(rows * CHUNK_SECONDS / max(done.seconds, 1e-9))
        self.size = max(1, min(fitting, 4 * rows, MAX_CHUNK))


def solve_locally(
    job: Job, items: Iterator[Item], lines: int, jobs: int | None
) -> Generator[Done, None, None]:
    """Starts in this process, and moves to a pool once enough work is left, unless given `jobs`."""
    chunks, cores = _Chunks(items), jobs or _usable_cores()
    if jobs is None or cores == 1:
        spent, reached = 0.0, 0
        for number, chunk in enumerate(chunks):
            yield (done := solve_chunk(job, chunk))
            chunks.learn(done)
            for_each_line = done.seconds / max(1, done.reached - reached)
            spent, reached = spent + done.seconds, done.reached
            # The first chunks pay for imports, and so say little about the rest.
            ahead = (lines - reached) * for_each_line if number > 2 else 0
            if cores > 1 and max(spent, ahead) > WORTH_PROCESSES_SECONDS:
                break
        else:
            return
    with _processes(cores) as pool:
        yield from _gather(job, chunks, pool)


def solve_on_cluster(job: Job, items: Iterator[Item], pool: Pool) -> Generator[Done, None, None]:
    return _gather(job, _Chunks(items), pool)


def _gather(job: Job, chunks: _Chunks, pool: Pool) -> Generator[Done, None, None]:
    waiting: deque[Future[Done]] = deque()
    upcoming = iter(chunks)
    while True:
        batch = list(islice(upcoming, pool.window - len(waiting)))
        try:
            # As a partial, the items are opaque to Dask, which would search them for tasks.
            waiting.extend(pool.executor.submit(partial(solve_chunk, job, c)) for c in batch)
            if not waiting:
                return
            # Dask never settles a future whose result it was fetching as the scheduler went.
            while not wait([waiting[0]], timeout=1).done:
                if not pool.is_connected():
                    raise CancelledError
            done = waiting.popleft().result()
        except CancelledError:
            raise TilerError("the workers failed: their scheduler is gone") from None
        except Exception as error:
            raise TilerError(f"the workers failed: {type(error).__name__}: {error}") from error
        chunks.learn(done)
        yield done


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextmanager
def _processes(count: int) -> Iterator[Pool]:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or each would start one for every core
    executor = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _start_worker)
    try:
        yield Pool(executor, 4 * count)
    finally:
        executor.shutdown(cancel_futures=True)


def _start_worker() -> None:
    # At its usual pace the collector takes a tenth of the time, on answers that are in the cache.
    gc.freeze()
    gc.set_threshold(10_000)
    _follow_parent()


def _follow_parent() -> None:
    """Ctrl-C is the parent's to handle, and a parent that is killed leaves no worker behind."""

    def exit_after_parent() -> None:
        if (parent := multiprocessing.parent_process()) is not None:
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_after_parent, daemon=True).start()


@contextmanager
def cluster_pool(address: str) -> Iterator[Pool]:
    """Dask runs a lost worker's chunks again elsewhere, and each is read once."""
    try:
        from distributed import Client
        from distributed.comm.addressing import resolve_address
    except ImportError:
        raise InvalidRequest(
            "cluster", 'needs Dask: in the source folder, pip install ".[dask]"'
        ) from None
    # Dask logs a traceback for each try at a lost peer; what ends the sweep gets its own message.
    logging.disable(logging.ERROR)
    try:
        resolve_address(address)  # a Client with a malformed one would also hang at exit
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except Exception as error:
        raise InvalidRequest(
            "cluster", f"no Dask scheduler answers at {address}: {error}"
        ) from None
    with client:
        if not (workers := len(client.nthreads())):  # type: ignore[no-untyped-call]
            print(f"waiting for a worker to join {address}", file=sys.stderr)
        executor, connection = client.get_executor(pure=False), client.scheduler_comm  # type: ignore[no-untyped-call]
        yield Pool(executor, max(32, 4 * workers), lambda: client.scheduler_comm is connection)
