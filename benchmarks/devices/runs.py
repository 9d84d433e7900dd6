"""Timed launches with a known tiling, one to a row of a CSV file."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from cost_models.socs import Soc
from tiler.errors import InvalidRequest, TilerError
from tiler.io.tables import Row, read_table
from tiler.kernels.registry import find_soc
from tiler.modelling.dtypes import DType, parse_dtype

T = TypeVar("T")

_COLUMNS = (
    *("series", "case", "kernel", "language", "soc_assumed", "unit", "dtype", "rows", "cols"),
    *("inputs", "outputs", "vector_calls", "block_dim", "block_rows", "block_cols", "tile_rows"),
    *("tile_cols", "buffers", "cache_mode", "l2_state"),
)
_LARGEST = 1 << 53


class Run(NamedTuple):
    """`block` is the largest block's share and `tile` one tile, both as rows and columns."""

    series: str
    case: str
    kernel: str
    soc: Soc
    triton: bool
    on_cube: bool
    dtype: DType
    shape: tuple[int, int]
    k: int  # 0 unless it is a matmul
    inputs: int
    outputs: int
    vector_calls: float
    blocks: int
    block: tuple[int, int]
    tile: tuple[int, int]
    tile_k: int
    buffers: int  # 0 where a compiler decides
    bypass: bool
    warm: bool
    passes: int
    settings: str
    task_us: float  # 0 where it was not measured


def read_rows(path: Path, columns: Collection[str], parse: Callable[[Row], T]) -> list[T]:
    """Every row, parsed. An error names its file and line."""
    parsed, place = [], str(path)
    try:
        with path.open("rb") as file:
            for line, row in read_table(file, columns):
                place = f"{path}, line {line}"
                if isinstance(row, InvalidRequest):
                    raise row
                parsed.append(parse(row))
    except TilerError as error:
        raise InvalidRequest(place, str(error)) from None
    return parsed


def read_runs(path: Path) -> list[Run]:
    return read_rows(path, _COLUMNS, _run)


@cache
def chip_at(name: str, mhz: int) -> Soc:
    """The chip at the clock `mhz`, or at its usual one if that is 0."""
    soc = find_soc(name)
    return replace(soc, mhz=mhz or soc.mhz)


def _run(row: Row) -> Run:
    def text(column: str) -> str:
        return " ".join(row.get(column, "").split())

    def number(column: str, least: int = 1) -> float:
        """An empty cell is 0, where that is allowed."""
        value = row.number(column) if least or column in row else 0
        if not least <= value <= _LARGEST:
            raise InvalidRequest(column, f"must be from {least} to 2^53, not {row[column]}")
        return value

    def whole(column: str, least: int = 1) -> int:
        if (value := number(column, least)) % 1:
            raise InvalidRequest(column, f"must be a whole number, not {row[column]}")
        return int(value)

    def pair(prefix: str) -> tuple[int, int]:
        return whole(prefix + "rows"), whole(prefix + "cols")

    k = whole("k", 0)
    return Run(
        series=text("series"),
        case=text("case"),
        kernel=text("kernel").lower(),
        soc=chip_at(text("soc_assumed"), whole("mhz", 0)),
        triton=text("language").lower() == "triton",
        on_cube=text("unit").lower() == "cube",
        dtype=parse_dtype(text("dtype")),
        shape=pair(""),
        k=k,
        inputs=whole("inputs", 0),
        outputs=whole("outputs", 0),
        vector_calls=number("vector_calls", 0),
        blocks=whole("block_dim"),
        block=pair("block_"),
        tile=pair("tile_"),
        tile_k=whole("tile_k") if k else 0,
        buffers=whole("buffers", 0),
        bypass=text("cache_mode").lower() == "bypass",
        warm=text("l2_state").lower() == "warm",
        passes=whole("passes", 0) or 1,
        settings=text("settings").lower(),
        task_us=number("task_us", 0),
    )
