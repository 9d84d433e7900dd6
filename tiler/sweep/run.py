"""One sweep, from its source to its summary."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import chain
from typing import NamedTuple

from tiler.errors import InvalidRequest
from tiler.io.outputs import Output
from tiler.sweep.formats import FORMATS, Outcome
from tiler.sweep.items import Item, Source
from tiler.sweep.output import Existing, open_output, resume
from tiler.sweep.summary import Summary
from tiler.sweep.work import Job
from tiler.sweep.workers import cluster_pool, solve_locally, solve_on_cluster


class Target(NamedTuple):
    """Where the results go: with no `out`, to stdout."""

    out: Output | None = None
    report: Output | None = None
    existing: Existing = "refuse"


def sweep(source: Source, job: Job, target: Target, jobs: int | None, cluster: str | None) -> bool:
    """Whether there were requests and each has a tiling."""
    start, summary, report = time.perf_counter(), Summary(source), None
    if target.report is not None:
        from tiler.sweep.report import Report

        report = Report(target.report, target.existing)

    def add(outcome: Outcome) -> None:
        summary.add(outcome)
        if report is not None:
            report.add(outcome)

    def keep(outcome: Outcome, line: int) -> None:
        add(outcome)
        summary.resumed += 1
        show(line)

    # All that can refuse the sweep comes before the output is touched.
    if (first := next(source.items, None)) is None:
        if not source.skipped:
            raise InvalidRequest("file", "holds no requests")
        print(*summary.lines(0), sep="\n", file=sys.stderr)
        return False
    items: Iterator[Item] = chain([first], source.items)
    with ExitStack() as stack:
        pool = None if cluster is None else stack.enter_context(cluster_pool(cluster))
        stream = stack.enter_context(open_output(target.out, target.existing))
        show = stack.enter_context(_progress(source.lines, hidden=stream.isatty()))
        is_resumed = target.existing == "resume" and target.out and not target.out.is_stream
        if is_resumed:
            items = resume(stream, items, job, keep)
        if not (is_resumed and stream.tell()):
            stream.write(FORMATS[job.format].header.encode())
        if pool is None:
            chunks = solve_locally(job, items, source.lines, jobs)
        else:
            chunks = solve_on_cluster(job, items, pool)
        for done in stack.enter_context(closing(chunks)):
            stream.write(done.text.encode())
            stream.flush()
            for outcome in done.outcomes:
                add(outcome)
            show(done.reached)
        show(source.lines)
    seconds = time.perf_counter() - start
    print(*summary.lines(seconds), sep="\n", file=sys.stderr)
    if report is not None:
        report.write(summary.lines(seconds, ranked=False), summary.ranking)
    return not summary.failures.total


@contextmanager
def _progress(lines: int, hidden: bool) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, unless the rows themselves go there."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    disable = hidden or not console.is_terminal
    with Progress(
        *columns, console=console, disable=disable, redirect_stdout=False, refresh_per_second=4
    ) as progress:
        task = progress.add_task("sweep", total=lines)
        yield lambda line: progress.update(task, completed=min(line, lines))
