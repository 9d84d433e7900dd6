"""Timed launches with a known tiling, one to a row of a CSV file."""

import csv
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cost_models.socs import Soc
from tiler.dtypes import parse_dtype
from tiler.errors import InvalidRequest, TilerError
from tiler.registry import find_soc


class Run(NamedTuple):
    """`block` is the largest block's share and `tile` one tile, both as rows and columns."""

    series: str
    case: str
    kernel: str
    soc: Soc
    triton: bool
    on_cube: bool
    itemsize: int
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


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, restval=""))


def read_runs(path: Path) -> list[Run]:
    runs = []
    for number, row in enumerate(read_rows(path), 1):
        try:
            runs.append(_run(row))
        except TilerError as error:
            raise InvalidRequest(f"{path}, row {number}", str(error)) from None
    return runs


@cache
def _chip(name: str, mhz: int) -> Soc:
    soc = find_soc(name)
    return replace(soc, mhz=mhz or soc.mhz)


def _run(row: Mapping[str, str]) -> Run:
    def text(column: str) -> str:
        if column not in row:
            raise InvalidRequest(column, "there is no such column")
        return row[column].strip()

    def number(column: str, empty: float | None = None) -> float:
        cell = row.get(column, "").strip()
        if empty is not None and not cell:
            return empty
        try:
            value = float(text(column))
        except ValueError:
            value = math.nan
        least = 0 if empty == 0 else 1
        if not least <= value < math.inf:
            raise InvalidRequest(column, f"must be a number of at least {least}, not {cell!r}")
        return value

    def pair(prefix: str) -> tuple[int, int]:
        return int(number(prefix + "rows")), int(number(prefix + "cols"))

    k = int(number("k", 0))
    return Run(
        series=text("series"),
        case=text("case"),
        kernel=text("kernel").lower(),
        soc=_chip(text("soc_assumed"), int(number("mhz", 0))),
        triton=text("language").lower() == "triton",
        on_cube=text("unit").lower() == "cube",
        itemsize=parse_dtype(text("dtype")).itemsize,
        shape=pair(""),
        k=k,
        inputs=int(number("inputs", 0)),
        outputs=int(number("outputs", 0)),
        vector_calls=number("vector_calls", 0),
        blocks=int(number("block_dim")),
        block=pair("block_"),
        tile=pair("tile_"),
        tile_k=int(number("tile_k")) if k else 0,
        buffers=int(number("buffers", 0)),
        bypass=text("cache_mode").lower() == "bypass",
        warm=text("l2_state").lower() == "warm",
        passes=int(number("passes", 1)),
        settings=text("settings").lower(),
        task_us=number("task_us", 0),
    )
