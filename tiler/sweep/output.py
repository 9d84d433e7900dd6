"""The output file: never overwritten unasked, and resumed only by the sweep that began it."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import BinaryIO, Literal, TypeAlias

from tiler.errors import InvalidRequest
from tiler.io.locks import file_lock
from tiler.io.outputs import Kind, Output
from tiler.sweep.compare import digest
from tiler.sweep.formats import FORMATS, Outcome
from tiler.sweep.items import Item
from tiler.sweep.work import Job, head_of, model_digest, solve_chunk

Existing: TypeAlias = Literal["refuse", "resume", "overwrite"]

# The header of our CSV, or a line that is our answer or our refusal, and not a bare request.
_OUR_ROWS = re.compile(rb'kernel,soc,shape,.*,predicted_us,|{"request": .*"(search|error)": ')
ROWS = Kind.starting("sweep's output", _OUR_ROWS.match)
# `resume` holds each line to the input, and knows a first line that is torn.
ROWS_TO_RESUME = Kind(ROWS.name, lambda _: True)
REPORT = Kind.starting("sweep's report", re.compile(rb'name="generator" content="tiler').search)


def draft_of(out: Output) -> Output:
    """Where the rows go while they are to replace others, so that a failure costs no old row."""
    return replace(out, path=out.file.with_name(f"{out.file.name}.partial"))


@contextmanager
def open_output(out: Output | None, existing: Existing) -> Iterator[BinaryIO]:
    if out is None:
        yield sys.stdout.buffer
        return
    if out.is_stream:
        with out.path.open("wb") as stream:
            yield stream
        return
    # Two sweeps that resumed one file would each append the same rows.
    with file_lock(out.file.with_name(f".{out.file.name}.tiler-lock"), 0) as taken:
        if not taken:
            raise InvalidRequest("out", f"another sweep is writing {out.path}")
        if existing == "refuse" and out.has_contents:
            raise out.error("exists; add --resume to continue it, or --overwrite")
        draft = draft_of(out)
        replaces = out.has_contents and (existing == "overwrite" or draft.path.exists())
        with (draft if replaces else out).file.open("a+b") as stream:
            if existing == "overwrite":
                stream.truncate(0)
            stream.seek(0)
            yield stream
        if replaces:
            replace(out, kind=ROWS).check()
            out.replace_with(draft.file)


def resume(
    stream: BinaryIO, items: Iterator[Item], job: Job, keep: Callable[[Outcome, int], None]
) -> Iterator[Item]:
    """Compares each line with its item, drops a torn last line, and returns the items to do.

    The file is left as it is unless all of it is this sweep's.
    """
    form, end = FORMATS[job.format], 0
    # An option such as --engine or --store may bear on only one kernel or chip.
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
        if outcome.model_digest != model_digest(job, item):
            raise _foreign(stream, f"line {number} came from another kernel file or profile")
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
    """Whether a written row has this item's profiled time and given answer."""
    written = outcome.profiled_us, (outcome.given or {}).get("digest")
    return written == (item.profiled_us, item.given and digest(item.given))


def _foreign(stream: BinaryIO, reason: str) -> InvalidRequest:
    advice = "repeat the command that wrote it, or start again with --overwrite"
    return InvalidRequest("out", f"cannot resume {stream.name}: {reason}; {advice}")
