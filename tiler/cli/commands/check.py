import json
import sys
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Exit, FileBinaryRead, Option

from tiler.checking import Level, remembering_check
from tiler.cli import options
from tiler.cli.output import ListFormat
from tiler.errors import InvalidRequest, TilerError
from tiler.io.answers import read_answers
from tiler.machine.faults import Finding, Verdict


def command(
    file: Annotated[FileBinaryRead, Argument(help="Answers as JSON Lines or CSV, or -.")],
    level: Annotated[Level, Option("--level", "--check")] = "auto",
    list_format: ListFormat = "table",
    kernel_files: options.KernelFiles = None,
    operators: options.Operators = None,
) -> None:
    """Judge anyone's answers by replaying the kernel on their bytes."""
    total = passed = 0
    check = remembering_check()
    for line, record in read_answers(file):
        verdict = _judge(record, level, check)
        total, passed = total + 1, passed + verdict.ok
        if list_format == "json":
            print(json.dumps({"line": line, **verdict.to_dict()}))
        else:
            findings = [*map(str, verdict.faults), *(f"note: {note}" for note in verdict.notes)]
            outcome = f"{'ok' if verdict.ok else 'FAILED'} ({verdict.level})"
            print("; ".join([f"line {line}: {outcome}", *findings]))
    if not total:
        raise InvalidRequest("file", "holds no answers")
    print(f"{passed} of {total} ok", file=sys.stderr)
    raise Exit(int(passed < total))


def _judge(record: Any, level: Level, check: Callable[[Any, Level], Verdict]) -> Verdict:
    try:
        if isinstance(record, TilerError):
            raise record
        return check(record, level)
    except TilerError as error:
        return Verdict("none", (Finding("not_checked", str(error)),))
