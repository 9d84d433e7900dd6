"""Timed calls of the vendor's operators, with shapes but no tiling, one to a row of a CSV file."""

import json
from math import prod
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from benchmarks.devices.runs import chip_at, read_rows
from cost_models.socs import Soc
from tiler.errors import InvalidRequest
from tiler.io.tables import Row
from tiler.modelling.dtypes import DType, parse_dtype
from tiler.modelling.values import Shape, list_from_text, parse_shape

# How a call was timed: after a flush of L2, over and over on the same tensors, over and over on
# several sets of them in turn, or among the other operators of a model.
Setting: TypeAlias = Literal["flushed", "repeated", "rotated", "in a model"]

# What each source says of its timer, and its clock if that is not the chip's usual one.
_DATASETS: dict[str, tuple[Setting, int]] = {
    "cann-bench-910b2": ("flushed", 0),
    "cann-bench-950pr": ("flushed", 0),
    "cannbot-torch": ("repeated", 1650),
    "aiconfigurator": ("rotated", 0),
    "msinsight-llm": ("in a model", 1650),
    "msinsight-cnn": ("in a model", 0),
    "msprof-analyze": ("in a model", 0),
    "vTriton": ("in a model", 0),
}
_COLUMNS = ("dataset", "soc", "op_type", "input_shapes", "input_dtypes", "duration_us")


class Tensor(NamedTuple):
    shape: Shape
    dtype: DType

    @property
    def elements(self) -> int:
        return prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.elements * self.dtype.itemsize


_ABSENT = Tensor((0,), parse_dtype("uint8"))  # an optional tensor, whose dtype is DT_UNDEFINED


class Call(NamedTuple):
    dataset: str
    setting: Setting
    soc: Soc
    operator: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]  # empty where the source does not list them
    attrs: dict[str, Any]
    blocks: int  # 0 where the source does not say
    task_us: float

    @property
    def footprint(self) -> int:
        return sum(tensor.bytes for tensor in self.inputs + self.outputs)


def read_calls(path: Path) -> list[Call]:
    """The rows of the data sets for which the state of L2 is known."""
    return [call for call in read_rows(path, _COLUMNS, _call) if call is not None]


def _call(row: Row) -> Call | None:
    if row.get("dataset") not in _DATASETS:
        return None
    setting, mhz = _DATASETS[row["dataset"]]
    if (task_us := row.number("duration_us")) <= 0:
        raise InvalidRequest("duration_us", f"must be above 0, not {row['duration_us']}")
    try:
        attrs = dict(json.loads(row.get("attrs", "{}")))
    except (TypeError, ValueError):
        raise InvalidRequest("attrs", "must be a JSON object") from None
    return Call(
        row["dataset"],
        setting,
        chip_at(row["soc"], mhz),
        row["op_type"],
        _tensors(row, "input"),
        _tensors(row, "output"),
        attrs,
        int(row.number("block_dim")) if "block_dim" in row else 0,
        task_us,
    )


def _tensors(row: Row, side: str) -> tuple[Tensor, ...]:
    if f"{side}_dtypes" not in row:
        return ()
    shapes, dtypes = row.get(f"{side}_shapes", "").split(";"), row[f"{side}_dtypes"].split(";")
    if len(shapes) != len(dtypes):
        raise InvalidRequest(f"{side}_shapes", f"has {len(shapes)} for {len(dtypes)} dtypes")
    return tuple(
        _ABSENT
        if dtype.strip().upper().endswith("UNDEFINED")
        else Tensor(parse_shape(list_from_text(shape or "1")), parse_dtype(dtype))
        for shape, dtype in zip(shapes, dtypes, strict=True)
    )
