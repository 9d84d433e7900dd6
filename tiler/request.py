"""A request, validated and normalised."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cost_models.socs import Soc, host_view, warmed
from tiler.errors import Infeasible, InvalidRequest, shown, unknown
from tiler.kernels.kernel import Kernel
from tiler.kernels.registry import find_kernel, find_soc
from tiler.kernels.replaying import Replay
from tiler.machine.launch import Launch
from tiler.modelling.dtypes import DType, parse_dtype
from tiler.modelling.mistakes import mistake
from tiler.modelling.values import (
    REQUIRED,
    Shape,
    boolean_attr,
    integer_from_text,
    list_from_text,
    parse_integer,
    parse_shape,
)

REQUIRED_KEYS = ("kernel", "soc", "shape", "dtype")
KEYS = (*REQUIRED_KEYS, "attrs", "max_cores", "max_ub_bytes", "pin", "warm", "in_model")
MAX_PIN_VALUES = 256
IN_MODEL = boolean_attr("Runs among other operators, whose results fill L2.")

Pins: TypeAlias = tuple[tuple[str, tuple[int, ...]], ...]
_KEY_SET = frozenset(KEYS)


class Request(NamedTuple):
    """Hashable, and equal for requests that differ only in spelling."""

    kernel: Kernel[Any]
    soc: Soc
    shape: Shape
    dtype: DType
    attrs: tuple[tuple[str, Any], ...] = ()
    max_cores: int | None = None
    max_ub_bytes: int | None = None
    pin: Pins = ()

    def problem(self) -> Any:
        try:
            return self.kernel.problem(self.shape, self.dtype, **dict(self.attrs))
        except (Infeasible, InvalidRequest):
            raise
        except Exception as error:
            raise mistake(error, self.kernel.problem) from error

    def usable_soc(self) -> Soc:
        return host_view(self.soc, self.max_cores, self.max_ub_bytes)

    def replay(self, launch: Launch, schedule_mode: int | None = None) -> Replay:
        limits = self.max_cores, self.max_ub_bytes
        head = self.kernel, self.shape, self.problem(), self.soc
        return Replay(*head, *limits, launch, schedule_mode, self.dtype, self.attrs)

    def to_dict(self) -> dict[str, Any]:
        request: dict[str, Any] = {
            "kernel": self.kernel.name,
            "soc": self.soc.name,
            "shape": list(self.shape),
            "dtype": self.dtype.name,
            "attrs": {name: list(v) if isinstance(v, tuple) else v for name, v in self.attrs},
        }
        if self.max_cores is not None:
            request["max_cores"] = self.max_cores
        if self.max_ub_bytes is not None:
            request["max_ub_bytes"] = self.max_ub_bytes
        if self.pin:
            request["pin"] = {name: list(v) if len(v) > 1 else v[0] for name, v in self.pin}
        if self.soc.warm:
            request["warm"] = self.soc.warm
        if self.soc.in_model:
            request["in_model"] = True
        return request


def parse_request(given: object, kernel: Kernel[Any] | None = None) -> Request:
    """Validates a mapping of request keys. What only the kernel can judge waits for `problem`.

    `kernel` is the one that the keys name, for a caller that outlives a reload of its file.
    """
    keys = as_mapping(given, "request")
    if not keys.keys() <= _KEY_SET:
        raise _unknown_key(next(key for key in keys if key not in _KEY_SET), keys.get("kernel"))
    get = keys.get
    for key in REQUIRED_KEYS:
        if get(key) is None:
            raise InvalidRequest(key, "is required")
    kernel = kernel or find_kernel(get("kernel"))
    soc, dtype = find_soc(get("soc")), parse_dtype(get("dtype"))
    if soc.family not in kernel.families:
        raise InvalidRequest(
            "soc",
            f"{kernel.name} is not built for {soc.name} (family {soc.family}), "
            f"only for {', '.join(kernel.families)}",
        )
    if dtype.name not in kernel.dtypes:
        raise InvalidRequest(
            "dtype", f"{kernel.name} takes {', '.join(kernel.dtypes)}, not {dtype.name}"
        )
    max_cores, max_ub_bytes, pin = get("max_cores"), get("max_ub_bytes"), get("pin")
    warm, in_model = get("warm"), get("in_model")
    if warm is not None or in_model is not None:
        share = 0 if warm is None else parse_warm(warm)
        soc = warmed(soc, share, in_model is not None and IN_MODEL.parse(in_model, "in_model"))
    return Request(
        kernel,
        soc,
        parse_shape(get("shape")),
        dtype,
        _parse_attrs(kernel, get("attrs")),
        None if max_cores is None else parse_integer(max_cores, "max_cores", 1),
        None if max_ub_bytes is None else parse_integer(max_ub_bytes, "max_ub_bytes", 1),
        () if pin is None else _parse_pins(kernel, pin),
    )


def _unknown_key(key: object, kernel: object) -> InvalidRequest:
    with suppress(InvalidRequest):
        if key in (found := find_kernel(kernel)).attrs:
            return InvalidRequest("request", f"{key!r} is an attr of {found.name}: put it in attrs")
    return unknown("request", key, KEYS)


def parse_warm(value: object) -> float:
    """The share of the input bytes that is in L2. True is all of them."""
    if isinstance(value, Real | np.bool_) and not value < 0 and value <= 1:
        return float(value)
    raise InvalidRequest("warm", f"must be true, false or a share from 0 to 1, not {shown(value)}")


def warm_from_text(text: str) -> float | str:
    """Reads `true`, `0.5`, `0,5` or `50%`; anything else is left for `parse_warm` to name."""
    word = text.strip().lower().replace(",", ".")
    if word in ("true", "false"):
        return word == "true"
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)(e[+-]?\d+)?\s*%?", word):
        return text
    return float(word[:-1]) / 100 if word.endswith("%") else float(word)


def as_typed(given: Mapping[str, Any]) -> dict[str, Any]:
    """Reads each value that is text, such as `8x4096`; what is malformed is left for the parser."""

    def read(values: Any, readers: Mapping[str, Callable[[str], Any]]) -> Any:
        if not isinstance(values, Mapping):
            return values
        return {
            name: readers[name](value) if isinstance(value, str) and name in readers else value
            for name, value in values.items()
        }

    limits = dict.fromkeys(("max_cores", "max_ub_bytes"), integer_from_text)
    state = {"warm": warm_from_text, "in_model": IN_MODEL.from_text}
    keys: dict[str, Any] = read(given, {"shape": list_from_text, **state, **limits})
    if keys.get("kernel") is not None:
        kernel = find_kernel(keys["kernel"])
        keys["attrs"] = read(keys.get("attrs"), {n: a.from_text for n, a in kernel.attrs.items()})
        keys["pin"] = read(keys.get("pin"), dict.fromkeys(kernel.choices, list_from_text))
    return keys


def as_mapping(value: object, key: str) -> Mapping[Any, Any]:
    if type(value) is dict or isinstance(value, Mapping):
        return value
    raise InvalidRequest(key, f"must be an object of names and values, not {shown(value)}")


def _parse_attrs(kernel: Kernel[Any], given: object) -> tuple[tuple[str, Any], ...]:
    attrs = {} if given is None else as_mapping(given, "attrs")
    for name in attrs:
        if name not in kernel.attrs:
            raise unknown("attrs", name, kernel.attrs)
    parsed = []
    for name, attr in kernel.attrs.items():
        if name in attrs:
            parsed.append((name, attr.parse(attrs[name], "attrs." + name)))
        elif attr.default is REQUIRED:
            raise InvalidRequest("attrs." + name, f"{kernel.name} requires it: {attr.about}")
        else:
            parsed.append((name, attr.default))
    return tuple(parsed)


def _parse_pins(kernel: Kernel[Any], given: object) -> Pins:
    pins = []
    for name, value in as_mapping(given, "pin").items():
        if name not in kernel.choices:
            raise unknown("pin", name, kernel.choices)
        values = value if isinstance(value, list | tuple | range) else [value]
        if not values or values[MAX_PIN_VALUES:]:
            raise InvalidRequest(f"pin.{name}", f"takes from 1 to {MAX_PIN_VALUES} values")
        pins.append((name, tuple(sorted({parse_integer(v, f"pin.{name}") for v in values}))))
    return tuple(sorted(pins))
