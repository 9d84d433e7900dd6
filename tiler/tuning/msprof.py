"""Reads a kernel's duration, or its program's failure, from what `msprof op` writes."""

import re
from pathlib import Path
from statistics import median
from typing import IO

from tiler.errors import InvalidRequest, shown
from tiler.io.tables import column_name, read_table
from tiler.tuning.runs import parse_time

COLUMN = "Task Duration(us)"

# When the program under it fails, `msprof op` still exits 0 and writes its report. Only its log
# tells, in these words (Ascend/msopprof, csrc/op_profiling).
_FAILURE = re.compile(
    rb"Running task failed|Child process (exited with return value -?[1-9]|killed by signal \d)\d*"
)
_ERROR = re.compile(rb"\[ERROR\].*")
_MAX_LINE_BYTES = 1 << 16


def read_log(*logs: IO[bytes]) -> tuple[str, str]:
    """msprof's first words for a failed program, and the first `[ERROR]` line. Either may be ""."""
    failure = error = None
    for log in logs:
        log.seek(0)
        while not (failure and error) and (line := log.readline(_MAX_LINE_BYTES)):
            failure, error = failure or _FAILURE.search(line), error or _ERROR.search(line)
    return _text(failure), _text(error)


def _text(found: re.Match[bytes] | None) -> str:
    return found[0].decode(errors="replace").strip() if found else ""


def task_duration(folder: Path) -> float | None:
    """The median over the launches of one kernel; None if `folder` has no such report."""
    reports = sorted(folder.rglob("OpBasicInfo*.csv"))
    if not reports:
        if any(folder.rglob("*_instr_exe.csv")):
            raise InvalidRequest("msprof", "ran its simulator, but a runner must time a device")
        return None
    launches = [launch for report in reports for launch in _launches(report)]
    if len(names := sorted({name for name, _ in launches})) > 1:
        raise InvalidRequest(
            "msprof", f"timed several kernels, {shown(names)}; pick one with --kernel-name"
        )
    return median(time_us for _, time_us in launches)


def _launches(report: Path) -> list[tuple[str, float]]:
    column, launches = column_name(COLUMN), []
    try:
        with report.open("rb") as stream:
            for _, row in read_table(stream, [column]):
                if isinstance(row, InvalidRequest):
                    raise row
                launches.append((row.get("op_name", ""), parse_time(row.number(column))))
    except InvalidRequest as error:
        raise InvalidRequest(report.name, f"gives no {COLUMN}: {error.problem}") from None
    if not launches:
        raise InvalidRequest(report.name, "has no row")
    return launches
