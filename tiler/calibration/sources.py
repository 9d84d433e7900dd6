"""Measurements from a CSV file or from a store of tuning results."""

from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, cast, get_args

from tiler.answer import Basis, Tiling
from tiler.calibration.fit import Measurement
from tiler.errors import InvalidRequest, TilerError, unknown
from tiler.io.tables import Row, column_name, pairs_from_cell, read_table, request_from_row
from tiler.modelling.values import parse_integer
from tiler.request import REQUIRED_KEYS, Request, parse_request
from tiler.solver.building import tiling_at

# The first that a file has is read. The second is msprof's `Task Duration(us)`.
TIME_COLUMNS = ("measured_us", "task_duration_us", "time_us", "simulated_us")
MIN_TIME_US, MAX_TIME_US = 0.01, 1e10  # no launch is outside these; such a time has another unit


def from_csv(path: str | PathLike[str]) -> Iterator[Measurement]:
    """Raises InvalidRequest, with its line, for a row that cannot be used."""
    with Path(path).open("rb") as file:
        rows = list(read_table(file, *[(*REQUIRED_KEYS, time) for time in TIME_COLUMNS]))
    filled = {column for _, row in rows if isinstance(row, Row) for column in row}
    time_column = next((column for column in TIME_COLUMNS if column in filled), "time_us")
    for line, row in rows:
        try:
            if isinstance(row, InvalidRequest):
                raise row
            yield _measurement(row, time_column)
        except TilerError as error:
            raise InvalidRequest(f"line {line}", str(error)) from None


def from_store(store: str | PathLike[str], label: str | None = None) -> Iterator[Measurement]:
    """Each run that gave a time, of every label unless one is named."""
    from tiler.tuning.measurements import measurements

    for keys, choices, time_us, basis in measurements(store, label):
        try:
            yield Measurement(_tiling(parse_request(keys), choices), time_us, basis)
        except TilerError as error:
            advice = "load its --kernel-file, or name a --label without it"
            problem = f"a run of {keys['kernel']!r} cannot be used ({error}); {advice}"
            raise InvalidRequest("store", problem) from None


def _measurement(row: Row, time_column: str) -> Measurement:
    request = parse_request(request_from_row(row))
    if not MIN_TIME_US <= (time_us := row.number(time_column)) <= MAX_TIME_US:
        raise InvalidRequest(time_column, f"{time_us:g} is not a launch's time in microseconds")
    basis = row.get("basis", "measured").lower()
    if basis not in get_args(Basis):
        raise unknown("basis", basis, get_args(Basis))
    basis = "simulated" if time_column == "simulated_us" else basis
    return Measurement(_tiling(request, _choices(row, request)), time_us, cast(Basis, basis))


def _choices(row: Row, request: Request) -> dict[str, Any]:
    """From the cell `choices`, or from a column each: `cores` or `choices.cores`."""
    choices = pairs_from_cell(row["choices"], "choices") if "choices" in row else {}
    for name in request.kernel.choices:
        for column in (prefix + column_name(name) for prefix in ("", "choice_", "choices_")):
            if column in row and choices.setdefault(name, row.number(column)) != row.number(column):
                raise InvalidRequest("choices", f"{name} is given twice, with different values")
    if "tiling_key" not in choices and "tiling_key" in request.kernel.choices:
        names = ", ".join(request.kernel.choices)
        raise InvalidRequest("choices", f"tiling_key is missing; give an answer's choices: {names}")
    return choices


def _tiling(request: Request, choices: Mapping[str, Any]) -> Tiling:
    request.kernel.require_known_choices(choices)
    return tiling_at(request, {k: parse_integer(v, f"choices.{k}") for k, v in choices.items()})
