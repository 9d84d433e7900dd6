"""A request, and an answer to it, from the cells of a row."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from tiler.errors import InvalidRequest, shown
from tiler.io.jsonl import parse_json
from tiler.io.tables.cells import column_name
from tiler.kernels.kernel import Kernel
from tiler.kernels.registry import find_kernel
from tiler.machine.launch import Launch
from tiler.modelling.values import integer_from_text, list_from_text
from tiler.request import IN_MODEL, as_mapping, warm_from_text

LAUNCH_KEYS = (*Launch._fields, "schedule_mode")

_PAIR = re.compile(r"(?:^|[\s;,])([A-Za-z_]\w*)\s*[=:]")
_ZERO_DECIMALS = re.compile(r"(-?\d+)(?:\.00?|,00)")  # `8,0` is a list
# A spreadsheet saves TRUE and FALSE in its own language.
_TRUE = "yes wahr vrai verdadero vero verdadeiro waar prawda \u0438\u0441\u0442\u0438\u043d\u0430"
_FALSE = "no falsch faux falso onwaar fa\u0142sz \u043b\u043e\u0436\u044c"
_TRUTH = dict.fromkeys(_TRUE.split(), "true") | dict.fromkeys(_FALSE.split(), "false")


def request_from_row(row: Mapping[str, str]) -> dict[str, Any]:
    """The request keys that a row holds; what is absent or malformed is for the parser to name.

    Attrs come from `attrs` (see `pairs_from_cell`) or a column each, `axis` or `attrs.axis`;
    pins from `pin` or columns such as `pin.cores`. Other columns are left alone.
    """
    kernel = find_kernel(row["kernel"]) if "kernel" in row else None
    request: dict[str, Any] = {key: row[key] for key in ("kernel", "soc", "dtype") if key in row}
    if "shape" in row:
        request["shape"] = list_from_text(_whole(row["shape"]))
    for key in ("max_cores", "max_ub_bytes"):
        if key in row:
            request[key] = integer_from_text(_whole(row[key]))
    if "warm" in row:
        request["warm"] = warm_from_text(_TRUTH.get(row["warm"].lower(), row["warm"]))
    if "in_model" in row:
        text = _whole(row["in_model"])
        request["in_model"] = IN_MODEL.from_text(_TRUTH.get(text.lower(), text))
    if kernel is not None:
        attr_columns, pin_columns = _named_columns(kernel, tuple(row))
        request["attrs"] = {}
        if attr_columns or "attrs" in row:
            request["attrs"] = _named(kernel, row, "attrs", attr_columns)
        if pin_columns or "pin" in row:
            request["pin"] = _named(kernel, row, "pin", pin_columns)
    return request


def launch_from_row(row: Mapping[str, str]) -> dict[str, Any]:
    """The keys of an answer that launch the kernel; none if the row has no `data`."""
    if "data" not in row:
        return {}
    numbers = {key: integer_from_text(_whole(row[key])) for key in LAUNCH_KEYS if key in row}
    return {**numbers, "data": row["data"].lower().removeprefix("0x")}


def pairs_from_cell(
    cell: str, key: str, from_text: Callable[[str, str], Any] = lambda _, t: integer_from_text(t)
) -> dict[str, Any]:
    """Reads a JSON object, or `cores=8 tile=1024` with each value by `from_text(name, text)`."""
    if cell.startswith("{"):
        try:
            return dict(as_mapping(parse_json(cell), key))
        except InvalidRequest:  # Python's spelling, or JSON whose quotes the CSV took
            cell = re.sub(r"[{}\"']", "", cell)
    before, *parts = _PAIR.split(cell)
    names = parts[::2]
    if before.strip() or len(set(names)) < len(names):
        raise InvalidRequest(key, f"write NAME=VALUE once for each name, not {shown(cell)}")
    texts = (text.strip(" ;,\n") for text in parts[1::2])
    return {name: from_text(name, text) for name, text in zip(names, texts, strict=True)}


def _attr_from_text(kernel: Kernel[Any], name: str, text: str) -> Any:
    if (attr := kernel.attrs.get(name)) is None:
        return text
    if attr.kind == "boolean":
        text = _TRUTH.get(text.lower(), text)
    elif text not in attr.options:
        text = next((option for option in attr.options if option.lower() == text.lower()), text)
    return attr.from_text(text)


@lru_cache(maxsize=256)
def _named_columns(kernel: Kernel[Any], columns: tuple[str, ...]) -> tuple[dict[str, str], ...]:
    """The attr that each column holds, and the pin."""
    attrs, pins = {}, {}
    for column in columns:
        prefix, _, name = column.partition("_")
        if (own := _own_spelling(kernel, column)) in kernel.attrs:
            attrs[column] = own
        elif name and prefix in ("attr", "attrs"):
            attrs[column] = _own_spelling(kernel, name)
        elif name and prefix == "pin":
            pins[column] = _own_spelling(kernel, name)
    return attrs, pins


@lru_cache(maxsize=256)
def _own_spelling(kernel: Kernel[Any], name: str) -> str:
    names = (*kernel.attrs, *kernel.choices)
    alike = (own for own in names if column_name(own) == column_name(name))
    return name if name in names else next(alike, name)


def _named(
    kernel: Kernel[Any], row: Mapping[str, str], key: str, columns: dict[str, str]
) -> dict[str, Any]:
    """The attrs or the pins, from the cell `key` and from columns of their own."""

    def from_text(name: str, text: str) -> Any:
        name = _own_spelling(kernel, name)
        text = _whole(text)
        return list_from_text(text) if key == "pin" else _attr_from_text(kernel, name, text)

    pairs = pairs_from_cell(row[key], key, from_text) if key in row else {}
    values: dict[str, Any] = {}
    for name, value in (
        *((_own_spelling(kernel, name), value) for name, value in pairs.items()),
        *((name, from_text(name, row[column])) for column, name in columns.items()),
    ):
        if name in values:
            raise InvalidRequest(key, f"{shown(name)} is given twice")
        values[name] = value
    return values


def _whole(cell: str) -> str:
    """Undoes a spreadsheet's `12.00`."""
    return found[1] if (found := _ZERO_DECIMALS.fullmatch(cell)) else cell
