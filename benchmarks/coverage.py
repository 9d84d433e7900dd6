"""The share of real profiles' time that a sweep tiles, with each distinct call counted once.

    python -m benchmarks.coverage OPERATOR_TIMES.csv

It takes the rows that were captured inside models, and exits 1 if under 90% of their time is tiled.
"""

import argparse
import csv
import io
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import tiler
from benchmarks.report import print_table
from tiler.io.tables import read_table
from tiler.sweep.items import Defaults
from tiler.sweep.profiles import PROFILE_HEADERS, profile_source
from tiler.sweep.ranking import ERROR_MARGIN

TARGET = 0.9
_DATASETS = ("msinsight", "msprof-analyze")
_COLUMNS = {
    "op_type": "OP Type",
    "duration_us": "Task Duration(us)",
    "input_shapes": "Input Shapes",
    "input_dtypes": "Input Data Types",
    "input_formats": "Input Formats",
    "output_shapes": "Output Shapes",
    "output_dtypes": "Output Data Types",
}


class Timed(NamedTuple):
    operator: str
    profiled_us: float
    predicted_us: float | None  # if it is tiled


def timed_rows(path: Path) -> list[Timed]:
    with path.open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["dataset"].startswith(_DATASETS)]
    return [Timed(row["op_type"], float(row["duration_us"]), _predicted_us(row)) for row in rows]


def _predicted_us(row: dict[str, str]) -> float | None:
    """As a sweep with no option but the chip would give it."""
    text = io.StringIO()
    csv.writer(text).writerows([_COLUMNS.values(), [row[column] for column in _COLUMNS]])
    table = read_table(io.BytesIO(text.getvalue().encode()), *PROFILE_HEADERS)
    items = profile_source(table, Defaults(socs=[row["soc"]]), {}).items
    answers = tiler.solve_many([item.request for item in items if not item.error], check="bounds")
    return next((a.cost.time_us for a in answers if isinstance(a, tiler.Tiling)), None)


def tiled_share(rows: list[Timed]) -> float:
    return sum(r.profiled_us for r in rows if r.predicted_us) / sum(r.profiled_us for r in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("times", type=Path)
    rows = timed_rows(parser.parse_args().times)
    by_operator = defaultdict(list)
    for row in rows:
        by_operator[row.operator].append(row)
    table = [
        (name, len(own), sum(r.profiled_us for r in own), f"{tiled_share(own):.0%}")
        for name, own in by_operator.items()
    ]
    print_table(("Operator", "Rows", "Profiled, us", "Tiled"), sorted(table, key=lambda r: -r[2]))
    ratios = [row.profiled_us / row.predicted_us for row in rows if row.predicted_us]
    print(
        f"{tiled_share(rows):.1%} of the time of {len(rows)} rows is tiled; of the {len(ratios)} "
        f"tiled, {sum(r > ERROR_MARGIN for r in ratios)} took over {ERROR_MARGIN} times our "
        f"prediction, and {sum(r < 1 / ERROR_MARGIN for r in ratios)} under 1/{ERROR_MARGIN} of it"
    )
    sys.exit(0 if tiled_share(rows) >= TARGET else 1)


if __name__ == "__main__":
    main()
