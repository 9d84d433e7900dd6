"""A row of the output as a line of JSON or of CSV, and what a summary needs of it."""

import csv
import json
from collections.abc import Iterable
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from tiler.io.tables import as_text
from tiler.request import KEYS

FormatName: TypeAlias = Literal["jsonl", "csv"]
Record: TypeAlias = dict[str, Any]
Place: TypeAlias = tuple[str, str]  # a key of a record, and perhaps one inside its value

_json = json.JSONEncoder(check_circular=False).encode


class Outcome(NamedTuple):
    """A row without its tiling. A failed row has an `error`, and no predicted time."""

    request: Any
    weight: float | None
    line: int | None
    error: str | None
    block_dim: int
    predicted_us: float
    floor_us: float
    bound_by: str
    operator: str | None
    profiled_us: float | None
    given: dict[str, Any] | None
    model_digest: str | None

    @classmethod
    def of(cls, record: Record) -> "Outcome":
        get, cost = record.get, record.get("cost") or {}
        return cls(
            record["request"],
            get("weight"),
            get("line"),
            get("error"),
            get("block_dim", 0),
            cost.get("time_us", 0.0),
            cost.get("floor_us", 0.0),
            cost.get("bound_by", ""),
            get("operator"),
            get("profiled_us"),
            get("given"),
            get("model_digest"),
        )

    @property
    def calls(self) -> float:
        return 1 if self.weight is None else self.weight


class Format(Protocol):
    """Every record is one line, so that only the last line of a file can be torn."""

    header: str

    def encode(self, record: Record) -> str: ...

    def start(self, head: Record) -> str:
        """How the line of any record with this `request` and `weight` begins."""

    def decode(self, line: str) -> Outcome: ...


class JsonLines:
    header = ""

    def encode(self, record: Record) -> str:
        return _json(record) + "\n"

    def start(self, head: Record) -> str:
        return json.dumps(head)[:-1] + ","

    def decode(self, line: str) -> Outcome:
        return Outcome.of(json.loads(line))


# Each column's place in a record. A time's name says what kind it is.
_PLACES: dict[str, Place] = {
    **{key: ("request", key) for key in KEYS},
    **{key: (key, "") for key in ("weight", "block_dim", "tiling_key", "workspace_bytes")},
    "schedule_mode": ("schedule_mode", ""),
    "choices": ("choices", ""),
    "predicted_us": ("cost", "time_us"),
    "floor_us": ("cost", "floor_us"),
    "bound_by": ("cost", "bound_by"),
    "search": ("search", "status"),
    "check": ("check", "level"),
    "tuned_us": ("tuned", "time_us"),
    "tuned_basis": ("tuned", "basis"),
    "operator": ("operator", ""),
    "profiled_us": ("profiled_us", ""),
    "given_verdict": ("given", "verdict"),
    "given_predicted_us": ("given", "time_us"),
    "given_reason": ("given", "reason"),
    "given_digest": ("given", "digest"),
    "speedup": ("given", "speedup"),
    **{key: (key, "") for key in ("model_digest", "line", "error", "notes", "data")},
}
COLUMNS = tuple(_PLACES)
_WORDS = {"kernel", "soc", "dtype", "bound_by", "operator", "error"}
_WORDS |= {"given_verdict", "given_reason", "given_digest", "model_digest"}
_NOT_IN_OUTCOME = {"search", "check", "tuned_basis", "notes", "data"}


class Csv:
    header = ",".join(COLUMNS) + "\n"

    def encode(self, record: Record) -> str:
        if "data" in record:
            notes = [
                *record["notes"],
                *(n["detail"] for n in record.get("check", {}).get("notes", ())),
            ]
            # Without its prefix, a spreadsheet would round hex that has no letters as a number.
            record = {**record, "data": "0x" + record["data"], "notes": "; ".join(notes)}
        return _csv_line(record, _PLACES.values())

    def start(self, head: Record) -> str:
        return _csv_line(head, (_PLACES[key] for key in (*KEYS, "weight")))[:-1] + ","

    def decode(self, line: str) -> Outcome:
        cells = dict(zip(COLUMNS, next(csv.reader([line])), strict=True))
        record: Record = {"request": {}}
        unread = {*_NOT_IN_OUTCOME, *(KEYS if cells["error"] else ())}  # a bad request is any text
        for column, (key, inner) in _PLACES.items():
            if cells[column] and column not in unread:
                holder = record.setdefault(key, {}) if inner else record
                holder[inner or key] = (
                    cells[column] if column in _WORDS else json.loads(cells[column])
                )
        return Outcome.of(record)


_MAX_CELL = 32_000  # a spreadsheet holds no more
_text = lru_cache(maxsize=64)(as_text)  # most words are the same in every row
_write_row = csv.writer(SimpleNamespace(write=str), lineterminator="\n").writerow


def _csv_line(record: Record, places: Iterable[Place]) -> str:
    cells = []
    for key, inner in places:
        value = record.get(key)
        if inner and value is not None:
            value = value.get(inner) if type(value) is dict else None
        if type(value) is str:
            value = value if key == "data" else _text(value[:_MAX_CELL])
        elif value is not None and type(value) not in (int, float):
            # As in `as_text`, a semicolon could start a cell; in JSON it is always inside a string.
            value = _json(value).replace(";", r"\u003b")[:_MAX_CELL] if value != {} else None
        cells.append(value)
    line: str = _write_row(cells)
    return line


FORMATS: dict[FormatName, Format] = {"jsonl": JsonLines(), "csv": Csv()}
