"""The output file: never overwritten unasked, and resumed only by the sweep that began it."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import BinaryIO, Literal, TypeAlias

from tiler.errors import InvalidRequest
from tiler.sweep.compare import digest
from tiler.sweep.formats import FORMATS, Outcome
from tiler.sweep.items import Item
from tiler.sweep.work import Job, head_of, solve_chunk

Existing: TypeAlias = Literal["refuse", "resume", "overwrite"]


@contextmanager
def open_output(path: Path | None, existing: Existing) -> Iterator[BinaryIO]:
    if path is None:
        yield sys.stdout.buffer
    elif path.exists() and not path.is_file():  # a pipe or a device, which holds nothing to lose
        with path.open("wb") as stream:
            yield stream
    else:
        with path.open("a+b") as stream:
            _lock(stream, path)
            if existing == "overwrite":
                stream.truncate(0)
            elif existing == "refuse" and stream.tell():
                problem = "exists; add --resume to continue it, or --overwrite"
                raise InvalidRequest("out", f"{path} {problem}")
            stream.seek(0)
            yield stream


def _lock(stream: BinaryIO, path: Path) -> None:
    """Two sweeps that resumed one file would each append the same rows."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.lockf(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise InvalidRequest("out", f"another sweep is writing {path}") from None


def resume(
    stream: BinaryIO, items: Iterator[Item], job: Job, keep: Callable[[Outcome, int], None]
) -> Iterator[Item]:
    """Holds each line to its item, drops a torn last line, and returns the items still to do.

    The file is left as it is unless all of it is this sweep's.
    """
    form, end = FORMATS[job.format], 0
    # An option such as --profile or --kernel-file may bear on only one kernel or chip.
    last_answers: dict[tuple[str, str], tuple[int, Item, str]] = {}
    if form.header:
        first = stream.readline()
        if not form.header.encode().startswith(first):
            raise _foreign(stream, "its header is not ours")
        end = len(first) if first.endswith(b"\n") else 0
    for number, raw in enumerate(stream, 2 if form.header else 1):
        if (item := next(items, None)) is None:
            raise _foreign(stream, "it has more rows than the input")
        line, start = raw.decode(errors="replace"), form.start(head_of(item))
        if not raw.endswith(b"\n"):
            torn = raw.rstrip(b"\0")  # a power cut can leave zeros
            if torn[: len(start.encode())] == start.encode()[: len(torn)]:
                items = chain([item], items)
                break
        if not line.startswith(start):
            raise _foreign(stream, f"line {number} is for another request")
        try:
            outcome = form.decode(line)
        except Exception:
            raise _foreign(stream, f"line {number} is damaged") from None
        if not _is_about(outcome, item):
            raise _foreign(stream, f"the input of line {number} has changed")
        keep(outcome, item.line)
        end += len(raw)
        if outcome.error is None:
            last_answers[outcome.request["kernel"], outcome.request["soc"]] = number, item, line
    for number, item, line in last_answers.values():
        if solve_chunk(job, [item]).text != line:
            raise _foreign(stream, f"line {number} came from other options or another version")
    stream.truncate(end)
    stream.seek(0, os.SEEK_END)
    return items


def _is_about(outcome: Outcome, item: Item) -> bool:
    """By what the item holds besides its request and weight."""
    written = outcome.profiled_us, (outcome.given or {}).get("digest")
    return written == (item.profiled_us, item.given and digest(item.given))


def _foreign(stream: BinaryIO, reason: str) -> InvalidRequest:
    advice = "repeat the command that wrote it, or start again with --overwrite"
    return InvalidRequest("out", f"cannot resume {stream.name}: {reason}; {advice}")
