"""Shares a search among processes: by dtypes over all sizes, or else by request."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from queue import SimpleQueue

from cost_models.ops import ceil_div
from tiler.errors import TilerError
from tiler.source.isolation import Worker
from tiler.source.retile.search import Allowed
from tiler.source.retile.tabulating import Source, Tabulated, Wanted, all_sizes, given_sizes, joined

_REQUESTS_WORTH_A_WORKER = 16
_LEAST_USEFUL_SECONDS = 5  # for one combination of dtypes; in less, only tiny sizes are searched


def search_requests(
    workers: list[Worker], source: Source, wanted: list[Wanted], allowed: Allowed
) -> list[Tabulated | TilerError]:
    count = min(len(workers), ceil_div(len(wanted), _REQUESTS_WORTH_A_WORKER))

    def tables_of(number: int) -> list[Tabulated | TilerError]:
        return list(workers[number].stream(given_sizes, source, wanted[number::count], allowed))

    with ThreadPoolExecutor(count) as threads:
        return joined(chain.from_iterable(threads.map(tables_of, range(count))))


def search_all_sizes(
    workers: list[Worker], source: Source, combinations: list[int], allowed: Allowed, seconds: float
) -> Iterator[Tabulated | TilerError]:
    """Takes the `combinations` of dtypes in order, until `seconds` of CPU are spent in all."""
    idle: SimpleQueue[Worker] = SimpleQueue()
    for worker in workers:
        idle.put(worker)
    share = seconds / max(len(combinations), len(workers))
    share = max(share, min(_LEAST_USEFUL_SECONDS, seconds))
    spent: list[float] = []

    def table_of(combination: int) -> Tabulated | TilerError | None:
        if sum(spent) >= seconds:
            return None
        worker, before = idle.get(), 0.0
        try:
            before = worker.call(_cpu_seconds)
            return worker.call(all_sizes, source, combination, allowed, share)
        except TilerError as error:  # another combination may run
            return error
        finally:
            took = worker.call(_cpu_seconds) - before
            spent.append(took if took >= 0 else share)  # after a crash the process is a new one
            idle.put(worker)

    with ThreadPoolExecutor(len(workers)) as threads:
        yield from filter(None, threads.map(table_of, combinations))
    if left := len(combinations) - len(spent):
        problem = f"{left} of the {len(combinations)} combinations of dtypes were not searched"
        yield TilerError(f"{problem}; raise --seconds, or give yours in --requests")


def _cpu_seconds() -> float:
    """Of this process, and of the compilers that it has run."""
    return sum(os.times()[:4])
