"""What a user says of a case. All that it leaves out is for `guessing` to fill in."""

import json
from collections.abc import Callable, Mapping
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tiler.errors import InvalidRequest, shown, unknown
from tiler.modelling.dtypes import DType, parse_dtype
from tiler.modelling.values import MAX_ELEMENTS, integer_from_text, list_from_text, parse_integer
from tiler.request import as_mapping
from tiler.source.case import Dims
from tiler.source.definition import Definition, Port
from tiler.source.toolkit import FORMAT_NUMBERS, RUNNABLE

KEYS = ("shape", "dtype", "attrs", "inputs", "outputs")
MAX_RANK = 25
MAX_VALUES = 1 << 20
# These only name the axes, so a tensor that the OpDef lists as ND may have any of them.
_PLAIN_FORMATS = ("NCHW", "NHWC", "NCDHW", "NDHWC", "NCL", "HWCN")


class Spec(NamedTuple):
    """A `Tensor`, of which any part may be left out."""

    shape: Dims | None = None
    dtype: DType | None = None
    format: str | None = None
    value: tuple[float, ...] | None = None
    below: int | None = None


Specs: TypeAlias = dict[str, tuple[Spec, ...]]


class Given(NamedTuple):
    """A request. `combinations` are those of the OpDef that agree with it."""

    inputs: Specs
    outputs: Specs
    attrs: dict[str, Any]
    combinations: list[int]
    shape: Dims | None


def parse_given(definition: Definition, request: Mapping[str, Any]) -> Given:
    """Any value may also be text, as typed on a command line."""
    for key in request.keys() - KEYS:
        raise unknown("request", key, KEYS)
    inputs = _side("inputs", definition.inputs, request.get("inputs"))
    outputs = _side("outputs", definition.outputs, request.get("outputs"))
    side = inputs if definition.inputs else outputs
    first, *rest = side.get(definition.leading.name) or (Spec(),)
    for key in ("shape", "dtype"):
        if request.get(key) is not None:
            value = _PARSERS[key](request[key], key)
            if getattr(first, key) not in (None, value):
                raise InvalidRequest(key, f"differs from that of {definition.leading.name}")
            first = first._replace(**{key: value})
            side[definition.leading.name] = (first, *rest)
    types = {attr.name: attr.type for attr in definition.attrs}
    attrs = {}
    for name, value in as_mapping(request.get("attrs") or {}, "attrs").items():
        if name not in types:
            raise unknown("attrs", name, types)
        attrs[name] = parse_attr(types[name], value, f"attrs.{name}")
    return Given(inputs, outputs, attrs, _agreeing(definition, inputs, outputs), first.shape)


def _agreeing(definition: Definition, inputs: Specs, outputs: Specs) -> list[int]:
    rows = definition.combinations()
    if not rows:
        raise InvalidRequest("dtype", f"tiler runs none of the dtypes of {definition.op_type}")
    for ports, given in ((definition.inputs, inputs), (definition.outputs, outputs)):
        for port, spec in [(p, spec) for p in ports for spec in given.get(p.name, ())]:
            for key, listed in (
                ("dtype", [RUNNABLE.get(name) for name in port.dtypes]),
                ("format", list(port.formats)),
            ):
                wanted = getattr(spec, key)
                if wanted is None or (wanted in _PLAIN_FORMATS and set(listed) == {"ND"}):
                    continue
                offered = dict.fromkeys(str(listed[row]) for row in rows if listed[row])
                if not (rows := [row for row in rows if listed[row] == wanted]):
                    problem = f"{definition.op_type} takes {', '.join(offered)} for {port.name}"
                    raise InvalidRequest(key, f"{problem}, not {wanted}")
    return rows


def _side(key: str, ports: tuple[Port, ...], given: object) -> Specs:
    kinds = {port.name: port.kind for port in ports}
    side = {}
    for name, value in as_mapping(given or {}, key).items():
        if name not in kinds:
            raise unknown(key, name, kinds)
        if isinstance(value, str):
            value = tensors_from_text(value)
        is_list = isinstance(value, list | tuple) and any(
            isinstance(item, Mapping | list | tuple) for item in value
        )
        items = [] if value is None else value if is_list else [value]
        side[name] = tuple(_spec(item, f"{key}.{name}") for item in items)
        if not items and kinds[name] == "required":
            raise InvalidRequest(f"{key}.{name}", "is required by the OpDef")
        if len(items) > 1 and kinds[name] != "dynamic":
            raise InvalidRequest(f"{key}.{name}", "is one tensor, not a list of them")
    return side


def tensors_from_text(text: str) -> list[dict[str, Any]] | None:
    """Reads `8,4096`, `8,4096:int32`, `2:value=0,1`, `64:below=10`, `none`, and lists as `8;16`."""
    if text.strip().lower() in ("none", "null"):
        return None
    tensors = []
    for item in text.split(";"):
        spec: dict[str, Any] = {}
        for part in map(str.strip, item.split(":")):
            key, equals, value = part.partition("=")
            if equals:
                spec[key.strip()] = value
            elif part[:1].isalpha():
                spec["format" if part in FORMAT_NUMBERS else "dtype"] = part
            elif part:
                spec["shape"] = part
        tensors.append(spec)
    return tensors


def _spec(given: object, key: str) -> Spec:
    keys = given if isinstance(given, Mapping) else {"shape": given}
    for name in keys.keys() - _PARSERS.keys():
        raise unknown(key, name, _PARSERS)
    spec = Spec(**{n: _PARSERS[n](v, f"{key}.{n}") for n, v in keys.items() if v is not None})
    if spec.value is None:
        return spec
    if spec.shape is None:
        return spec._replace(shape=(len(spec.value),))
    if len(spec.value) not in (1, prod(spec.shape)) or prod(spec.shape) > MAX_VALUES:
        raise InvalidRequest(
            f"{key}.value",
            f"has {len(spec.value)} numbers for {prod(spec.shape)} elements; give one for each "
            f"or one for all, in a tensor of at most {MAX_VALUES}",
        )
    return spec


def _dims(value: object, key: str) -> Dims:
    sizes = _listed(list_from_text(value) if isinstance(value, str) else value)
    if len(sizes) > MAX_RANK:
        raise InvalidRequest(key, f"has {len(sizes)} dimensions; the limit is {MAX_RANK}")
    dims = tuple(_integer(size, key, 0) for size in sizes)
    if prod(dims) > MAX_ELEMENTS:
        raise InvalidRequest(key, "has more than 2^40 elements")
    if key == "shape" and 0 in dims:
        raise InvalidRequest(key, "the tensor is empty, so there is nothing to launch")
    return dims


def _format(value: object, key: str) -> str:
    if not isinstance(value, str) or value not in FORMAT_NUMBERS:
        raise unknown(key, value, FORMAT_NUMBERS)
    return value


def parse_values(value: object, key: str) -> tuple[float, ...]:
    flat: list[float] = []
    for item in _listed(_from_json(value)):
        flat += parse_values(item, key) if isinstance(item, list | tuple) else [_number(item, key)]
    return tuple(flat)


def _listed(value: object) -> list[Any]:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    return list(value) if isinstance(value, list | tuple) else [value]


def _from_json(value: object) -> object:
    """The list that text such as `1, 2`, `(1, 2)` or `[[1], [2]]` spells."""
    if not isinstance(value, str):
        return value
    text = value.strip().lower().replace("(", "[").replace(")", "]").replace(",]", "]")
    try:
        return json.loads(text if text.startswith("[") else f"[{text}]")
    except (ValueError, RecursionError):
        return text.strip("[]").replace(",", " ").split()


def _number(value: Any, key: str) -> float:
    value = integer_from_text(value) if isinstance(value, str) else value
    try:
        return int(value) if isinstance(value, int) and abs(value) < 1 << 63 else float(value)
    except (TypeError, ValueError, OverflowError):
        raise InvalidRequest(key, f"{shown(value)} is not a number") from None


def _integer(value: object, key: str, least: int | None = None) -> int:
    return parse_integer(integer_from_text(value) if isinstance(value, str) else value, key, least)


def parse_attr(kind: str, value: object, key: str) -> Any:
    if kind.startswith("List"):
        return tuple(parse_attr(kind[4:], item, key) for item in _listed(_from_json(value)))
    if kind == "Int":
        return _integer(value, key)
    if kind == "Float":
        return float(_number(value, key))
    if kind == "Bool":
        truths = {"true": True, "1": True, "false": False, "0": False}
        if (truth := truths.get(str(value).strip().lower())) is None:
            raise InvalidRequest(key, f"must be true or false, not {shown(value)}")
        return truth
    if not isinstance(value, str):
        raise InvalidRequest(key, f"must be text, not {shown(value)}")
    return value


_PARSERS: dict[str, Callable[[Any, str], Any]] = {
    "shape": _dims,
    "dtype": lambda value, key: value if isinstance(value, DType) else parse_dtype(value, key),
    "format": _format,
    "value": parse_values,
    "below": lambda value, key: _integer(value, key, 1),
}
