"""Reads a kernel's duration from what `msprof op` writes."""

from pathlib import Path
from statistics import median

from tiler.errors import InvalidRequest, shown
from tiler.io.tables import column_name, read_table
from tiler.tuning.runs import parse_time

COLUMN = "Task Duration(us)"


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
