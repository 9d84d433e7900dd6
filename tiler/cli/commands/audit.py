import json
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, FileBinaryRead, Option

from cost_models.perfetto import perfetto_trace
from tiler.cli import options
from tiler.cli.findings import diagnostic
from tiler.cli.output import TIMELINE, ListFormat
from tiler.errors import InvalidRequest, TilerError
from tiler.io.jsonl import read_records
from tiler.io.outputs import Output, check_outputs
from tiler.kernels.registry import find_soc
from tiler.source.auditing import audit
from tiler.source.auditor import LINES_OF_A_KIND
from tiler.source.isolation import MEMORY_BYTES, SECONDS
from tiler.source.report import Answer, Audit, Problem, Report, site_of

_TENSOR = "NAME=SHAPE[:DTYPE][:value=1,2][:below=N]"
_MOST_ANSWERS_SHOWN = 12


def command(
    folders: Annotated[list[Path], Argument(help="Each with op_host and op_kernel in it.")],
    soc: options.SocName,
    shape: Annotated[str | None, Option(help="The first input's. By default, many sizes.")] = None,
    dtype: Annotated[str | None, Option(help="The first input's. By default, all.")] = None,
    attrs: options.Attrs = None,
    inputs: Annotated[
        list[str] | None, Option("--input", metavar=_TENSOR, help="Another input, or NAME=none.")
    ] = None,
    outputs: Annotated[
        list[str] | None,
        Option(
            "--output", metavar="NAME=SHAPE[:DTYPE]", help="An output, if InferShape gives none."
        ),
    ] = None,
    requests: Annotated[FileBinaryRead | None, Option(help="Requests as JSON Lines.")] = None,
    strict: Annotated[bool, Option("--strict", help="Makes warnings faults.")] = False,
    reference: Annotated[Path | None, Option(help="A NumPy formula to compare with.")] = None,
    trace: Annotated[Path | None, Option(help="Writes a simulated timeline for Perfetto.")] = None,
    list_format: ListFormat = "table",
    name: options.OperatorName = None,
    root: options.Root = None,
    jobs: Annotated[
        int | None, Option(min=1, help="Operators at once. Default: all cores.")
    ] = None,
    seconds: Annotated[float, Option(min=1, max=1e5, help="CPU time for one case.")] = SECONDS,
    memory_gib: Annotated[
        int, Option(min=1, max=4096, help="Memory for one operator.")
    ] = MEMORY_BYTES >> 30,
) -> None:
    """Run operators from their C++ source, and find their faults."""
    if timeline := Output.of("trace", trace, TIMELINE):
        if len(folders) > 1 or requests or shape is None or dtype is None:
            raise InvalidRequest("trace", "is of one launch: give one folder, --shape and --dtype")
        check_outputs([timeline], [*options.sources_of(folders), reference, sys.stdout])
    done = 0

    def show(report: Report, total: int) -> None:
        nonlocal done
        done += 1
        count = f"[{done}/{total}] " if total > 1 else ""
        if list_format == "json":
            print(*map(json.dumps, report.records()), sep="\n", flush=True)
            for failure in report.failures:
                print(f"error: {failure.message}", file=sys.stderr)
        else:
            print(*_lines(report, detailed=total == 1), sep="", end="", flush=True)
        print(
            count + _summary(report),
            file=sys.stderr if list_format == "json" else sys.stdout,
            flush=True,
        )

    try:
        result = audit(
            folders,
            soc,
            shape,
            dtype,
            dict(options.assignments("attrs", attrs)) or None,
            inputs=dict(options.assignments("inputs", inputs)) or None,
            outputs=dict(options.assignments("outputs", outputs)) or None,
            requests=None if requests is None else list(_requests(requests)),
            strict=strict,
            reference=reference,
            trace=timeline is not None,
            name=name,
            root=root,
            jobs=jobs,
            seconds=seconds,
            memory_bytes=memory_gib << 30,
            progress=show,
        )
    except TilerError as error:  # status 1 is for a fault alone
        print(f"error: {error}", file=sys.stderr)
        raise Exit(2) from None
    if timeline:
        _write_timeline(result, soc, timeline)
    if len(result.reports) > 1:
        print(_total(result), file=sys.stderr if list_format == "json" else sys.stdout)
    raise Exit(result.exit_status)


def _requests(file: FileBinaryRead) -> Iterator[Any]:
    for line, record in read_records(file):
        if isinstance(record, TilerError):
            raise InvalidRequest("requests", f"line {line}: {record}")
        yield record


def _write_timeline(result: Audit, soc: str, file: Output) -> None:
    if trace := next((answer.trace for answer in result.answers if answer.trace), None):
        file.write(json.dumps(perfetto_trace(trace, find_soc(soc))))
    else:
        print("no timeline is written, since no launch ran to its end", file=sys.stderr)


def _lines(report: Report, *, detailed: bool) -> Iterator[str]:
    if detailed and len(report.answers) <= _MOST_ANSWERS_SHOWN:
        for answer in report.answers:
            yield from _answer_lines(answer, with_fields=len(report.answers) == 1)
    kinds: dict[tuple[str, str], list[Problem]] = {}
    for problem in sorted(report.problems, key=lambda problem: problem.level):
        kinds.setdefault((problem.level, problem.finding.kind), []).append(problem)
    for problems in kinds.values():
        yield from _kind_lines(problems)
    shown = {site_of(problem.finding) for problem in report.problems}
    for answer in report.answers:
        # Faults become `problems` at the end of an audit. If the operator's process died before
        # that, they are only in the answers.
        for level, findings in (
            ("fault", answer.check.faults),
            ("note", answer.check.notes * detailed),
        ):
            for finding in findings:
                if site_of(finding) not in shown:
                    shown.add(site_of(finding))
                    yield diagnostic(level, finding)
    for failure in report.failures:
        yield f"error: {failure.message}\n"


def _kind_lines(problems: list[Problem]) -> Iterator[str]:
    """The first few in full. Those that the same command repeats share it."""
    for command_line, alike in groupby(problems[:LINES_OF_A_KIND], lambda p: p.command):
        dtypes: dict[str, None] = {}
        for problem in alike:
            yield diagnostic(problem.level, problem.finding)
            dtypes |= dict.fromkeys(problem.dtypes)
        also = ", ".join(dtype for dtype in dtypes if dtype != problem.smallest["dtype"])
        yield f"    smallest: {_tensor(problem.smallest)}{also and f'; also in {also}'}\n"
        yield f"    {command_line}\n"
    if rest := [problem.finding for problem in problems[LINES_OF_A_KIND:]]:
        places = ", ".join(f"{Path(finding.file or '').name}:{finding.line}" for finding in rest)
        yield f"    {rest[0].kind} also at {places}\n"


def _answer_lines(answer: Answer, *, with_fields: bool) -> Iterator[str]:
    outcome = f"{'ok' if answer.check.ok else 'FAILED'} ({answer.check.level})"
    launch = answer.launch
    tiling = f", block_dim {launch.block_dim}, tiling_key {launch.tiling_key}" if launch else ""
    time = "" if answer.time_us is None else f", {answer.time_us:.2f} us simulated"
    yield f"{_tensor(answer.request)}: {outcome}{tiling}{time}\n"
    for key in answer.guessed:
        group, _, name = key.partition(".")
        value = answer.request[group][name]
        yield f"    guessed {name}: {value if group == 'attrs' else _tensor(value)}\n"
    if with_fields and answer.fields:
        fields = " ".join(f"{name}={_short(value)}" for name, value in answer.fields.items())
        yield f"    {fields}\n"


def _short(value: object) -> str:
    text = json.dumps(value, separators=(",", ":"))
    return text if len(text) <= 60 else text[:57] + "..."


def _tensor(tensor: Any) -> str:
    if not isinstance(tensor, dict):
        return "none" if tensor is None else ", ".join(map(_tensor, tensor))
    return f"{tensor['dtype']}{tensor['shape']}" + (
        f" = {tensor['value']}" if "value" in tensor else ""
    )


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _summary(report: Report) -> str:
    if not report.answers:
        return f"{report.name}: could not be run"
    faults = {site_of(fault) for answer in report.answers for fault in answer.check.faults}
    parts = [_counted(len(faults), "fault") if faults else "no fault"]
    parts += [_counted(len(report.warnings), "warning")] * bool(report.warnings)
    left_out = ", ".join(f"{count} {reason}" for reason, count in report.left_out.items())
    more = f"; left out: {left_out}" * bool(left_out) + "; some could not be run" * bool(
        report.failures
    )
    return f"{report.name}: {' and '.join(parts)} in {_counted(len(report.answers), 'case')}{more}"


def _total(result: Audit) -> str:
    counts = Counter(
        "with faults" if not all(answer.check.ok for answer in report.answers)
        else "could not be run" if report.failures
        else "with warnings only" if report.warnings
        else "clean"
        for report in result.reports
    )  # fmt: skip
    return f"{len(result.reports)} operators: " + ", ".join(
        f"{n} {kind}" for kind, n in counts.most_common()
    )
