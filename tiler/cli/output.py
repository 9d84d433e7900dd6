"""Prints an answer in each of its formats."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, Literal, TypeAlias

from typer import Option

from tiler.answer import Tiling
from tiler.checking import trace_of
from tiler.emit.header import c_header
from tiler.io.outputs import Kind, Output

AnswerFormat: TypeAlias = Literal["table", "json", "bin", "header"]
Format = Annotated[AnswerFormat, Option("--format", help="bin is the struct's raw bytes.")]
ListFormat = Annotated[Literal["table", "json"], Option("--format")]

TIMELINE = Kind.starting("timeline", lambda head: head.startswith(b'{"traceEvents": ['))


def print_answer(tiling: Tiling, answer_format: AnswerFormat) -> None:
    if answer_format == "json":
        print(json.dumps(tiling.to_dict()))
    elif answer_format == "header":
        print(c_header(tiling), end="")
    elif answer_format == "bin":
        sys.stdout.buffer.write(tiling.data)
        # The bytes alone cannot launch a kernel.
        print_table([*_launch_rows(tiling), *(("note", n) for n in tiling.notes)], sys.stderr)
    else:
        print_table(_answer_rows(tiling))


def write_trace(tiling: Tiling, file: Output) -> None:
    from cost_models.perfetto import perfetto_trace

    file.write(json.dumps(perfetto_trace(trace_of(tiling), tiling.parsed.soc)))


def print_table(rows: Iterable[Sequence[object]], file: Any = None) -> None:
    """Plain columns: they survive a pipe, and cost no import at start-up."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip(), file=file)


def _pairs(values: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items() if value is not None)


def _launch_rows(tiling: Tiling) -> list[tuple[str, object]]:
    names = ("block_dim", "tiling_key", "workspace_bytes", "schedule_mode")
    return [(name, getattr(tiling, name)) for name in names]


def _answer_rows(tiling: Tiling) -> Iterator[tuple[str, object]]:
    request, cost = tiling.request, tiling.cost
    tensor = f"{request['dtype']}{request['shape']}"
    yield "request", f"{request['kernel']} {tensor} {_pairs(request['attrs'])}".strip()
    yield "soc", request["soc"]
    yield from _launch_rows(tiling)
    yield "choices", _pairs(tiling.choices)
    if (tuned := tiling.tuned) is not None:
        yield tuned.basis, f"{tuned.time_us:.2f} us (label {tuned.label})"
    roofline = f"roofline {cost.floor_us:.2f} us"
    basis = "simulated" if tiling.parsed.kernel.by_simulation else "predicted"
    yield basis, f"{cost.time_us:.2f} us, bound by {cost.bound_by} ({roofline})"
    if (own_us := tiling.own_us) is not None:
        yield "gain", f"{own_us / cost.time_us:.2f}x over the operator's own {own_us:.2f} us"
    yield "search", f"{tiling.search.engine}: {tiling.search.status}"
    if tiling.check is not None:
        yield "check", f"ok ({tiling.check.level})"
        yield from (("note", note) for note in tiling.check.notes)
    yield from (("note", note) for note in tiling.notes)
    yield "struct", f"{tiling.struct.name}, {tiling.struct.size} B"
    yield from _field_rows(tiling.fields, "  ")


def _field_rows(fields: dict[str, Any], prefix: str) -> Iterator[tuple[str, object]]:
    for name, value in fields.items():
        if _all_zero(value) and isinstance(value, dict):
            yield prefix + name, "all 0"
        elif isinstance(value, dict):
            yield from _field_rows(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _all_zero(value: Any) -> bool:
    return all(map(_all_zero, value.values())) if isinstance(value, dict) else value == 0
