"""Reads a kernel's duration from what `msprof op` writes."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from tiler.errors import InvalidRequest, shown
from tiler.tuning.runs import parse_time

COLUMN = "Task Duration(us)"
MAX_BYTES = 16 << 20


def task_duration(folder: Path) -> float | None:
    """The median over the launches of one kernel; None if `folder` has no such report."""
    reports = sorted(folder.rglob("OpBasicInfo*.csv"))
    if not reports:
        return None
    launches = [launch for report in reports for launch in _launches(report)]
    if len(names := sorted({name for name, _ in launches})) > 1:
        raise InvalidRequest(
            "msprof", f"timed several kernels, {shown(names)}; pick one with --kernel-name"
        )
    return median(time_us for _, time_us in launches)


def _launches(report: Path) -> Iterator[tuple[str, float]]:
    if report.stat().st_size > MAX_BYTES:
        raise InvalidRequest(report.name, f"is over {MAX_BYTES >> 20} MiB")
    text = report.read_text(encoding="utf-8-sig", errors="replace")
    rows = [[cell.strip() for cell in row] for row in csv.reader(io.StringIO(text))]
    header, *rows = [row for row in rows if any(row)] or [[]]
    if COLUMN not in header or not rows:
        raise InvalidRequest(report.name, f"has no {'row' if COLUMN in header else COLUMN}")
    for row in rows:
        if any(row[len(header) - (not header[-1]) :]):
            raise InvalidRequest(report.name, "has a row with more cells than its header")
        cells = dict(zip(header, row, strict=False))
        try:
            yield cells.get("Op Name", ""), parse_time(float(cells.get(COLUMN, "")))
        except (ValueError, InvalidRequest):
            raise InvalidRequest(
                report.name, f"its {COLUMN}, {shown(cells.get(COLUMN, ''))}, is not a time"
            ) from None
