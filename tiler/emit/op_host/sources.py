"""What a TilingFunc serves, and where its context has each part of a request."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from tiler.emit.pattern import Pattern, allowed_nearest_1
from tiler.errors import InvalidRequest, ModelError
from tiler.kernels.kernel import Kernel
from tiler.kernels.registry import find_kernel
from tiler.modelling.dtypes import DType, parse_dtype
from tiler.modelling.mistakes import mistake
from tiler.modelling.values import MAX_ELEMENTS, MAX_FLOAT, REQUIRED, Attr
from tiler.request import Request, as_mapping

_GE_NAMES = {"float32": "FLOAT", "bfloat16": "BF16", "float64": "DOUBLE"}
USUAL_RANK = 8  # the most that aclnn's operators take
LISTS = ("shape", "values")


def ge_type(dtype: DType) -> str:
    return "ge::DT_" + _GE_NAMES.get(dtype.name, dtype.name.upper())


def tensor_dtypes(request: Request) -> dict[tuple[str, int], list[DType]]:
    """What the kernel's `Host.dtypes` says of this request."""
    if (function := request.kernel.host.dtypes) is None:
        return {}
    try:
        found = {}
        for place, names in function(request.dtype, **dict(request.attrs)).items():
            if place[0] not in ("Input", "Output") or type(place[1]) is not int or place[1] < 0:
                raise ModelError(f'{place!r} is no tensor; write ("Input", 1) or ("Output", 0)')
            found[place] = [parse_dtype(n) for n in ([names] if isinstance(names, str) else names)]
    except Exception as error:
        raise mistake(error, function) from error
    return found


class Source(NamedTuple):
    """As in request.h. `name` is "dtype", "shape", an attr's, or one that only a log shows."""

    name: str
    kind: str
    place: tuple[str, int]  # "Input", "Output" or "Attr", and the number in the OpDef
    least: float = -MAX_ELEMENTS
    most: float = MAX_ELEMENTS
    options: tuple[str, ...] = ()
    fallback: Any = REQUIRED
    is_attr: bool = False  # of the kernel
    longest: int = USUAL_RANK  # of a list


class Served(NamedTuple):
    """The requests that one function takes.

    `pattern` has a placeholder for each part that is left open. `held` has, by name, the lists and
    integers that are not: their entries are numbers, or names for those that must be equal.
    """

    pattern: Pattern
    sources: list[Source]
    held: dict[str, tuple[int | str, ...]]
    stated: Collection[str]  # the keys and attrs that are not left open

    @property
    def kernel(self) -> Kernel[Any]:
        return self.pattern.request.kernel

    @property
    def broadcast_to(self) -> str | None:
        """The shape that all others broadcast to, if the function is to merge their axes."""
        narrowed = any(s.kind == "shape" and s.name in self.held for s in self.sources)
        return None if narrowed else self.kernel.host.broadcast_to

    @property
    def unplaced(self) -> list[str]:
        """The attrs that are compiled in, although the kernel does not say that they may be."""
        attrs = self.kernel.attrs.items()
        return [name for name, attr in attrs if attr.place is None and not attr.constant]

    @classmethod
    def parse(cls, keys: Mapping[str, Any]) -> "Served":
        """From a request that may leave out its shape, its dtype and any attr that a host reads."""
        if keys.get("kernel") is None:
            raise InvalidRequest("kernel", "is required")
        kernel = find_kernel(keys["kernel"])
        attrs = dict(as_mapping(keys.get("attrs") or {}, "attrs"))
        stated = {key for key in ("shape", "dtype") if keys.get(key) is not None}
        filled = {"shape": [1], "dtype": kernel.dtypes[0]} | {key: keys[key] for key in stated}
        left_open = {n: _placeholder(attr) for n, attr in kernel.attrs.items() if attr.place}
        pattern = Pattern.parse({**keys, **filled, "attrs": left_open | attrs})
        return cls.of(pattern, stated | attrs.keys())

    @classmethod
    def of(cls, pattern: Pattern, stated: Collection[str]) -> "Served":
        """Those that agree with `pattern` in the keys and attrs that are `stated`."""
        request = pattern.request
        kernel, values = request.kernel, dict(request.attrs)
        if not (kernel.shape_is_input or kernel.host.from_inputs):
            advice = (
                "--out writes a whole operator" if kernel.name == "fused" else "give it from_inputs"
            )
            raise InvalidRequest("op_host", f"{kernel.name}'s shape is no input's; {advice}")
        dtypes = (request.dtype.name,) if "dtype" in stated else tuple(kernel.dtypes)
        sources = [Source("dtype", "dtype", ("Input", 0), options=dtypes)]
        ranks = kernel.host.input_ranks if kernel.host.from_inputs else [USUAL_RANK]
        for index, rank in enumerate(ranks):
            name = f"input{index}" if kernel.host.from_inputs else "shape"
            absent = (1,) if index else REQUIRED
            sources.append(
                Source(name, "shape", ("Input", index), 1, fallback=absent, longest=rank)
            )
        held = {name: shape for name, shape in pattern.shapes.items() if name in stated}
        named = {key.removeprefix("attrs."): name for key, name in pattern.numbers}
        for name, attr in kernel.attrs.items():
            if attr.place is None:
                is_dynamic = name in named or str in map(type, held.get(name, ()))
                if is_dynamic or (attr.kind == "shape" and not attr.constant):
                    advice = "declare its index= or tensor=, or constant=True and give its value"
                    raise InvalidRequest(f"attrs.{name}", f"a host cannot read it: {advice}")
                held.pop(name, None)
                continue
            source = _source(name, attr, attr.place)
            if name in named:
                held[name] = (named[name],)
            elif name in stated:
                source = _narrowed(source, values[name])
                if source.kind in ("values", "integer", "axis"):
                    held[name] = values[name] if source.kind == "values" else (values[name],)
            sources.append(source)
        for index, value in kernel.host.fixed_attrs.items():
            kind = {bool: "boolean", int: "integer", float: "float", str: "option"}[type(value)]
            sources.append(_narrowed(Source(f"attr{index}", kind, ("Attr", index)), value))
        return cls(pattern, sources, held, stated)


def _source(name: str, attr: Attr, place: tuple[str, int]) -> Source:
    limit = MAX_FLOAT if attr.kind == "float" else MAX_ELEMENTS
    least = {"shape": 1, "boolean": 0}.get(attr.kind, -limit) if attr.least is None else attr.least
    most = {"boolean": 1}.get(attr.kind, limit) if attr.most is None else attr.most
    if attr.kind == "float":
        least, most = float(np.float32(least)), float(np.float32(most))
    fallback = REQUIRED if attr.default is None else attr.default
    kind = "axis" if attr.is_axis else attr.kind
    return Source(name, kind, place, least, most, attr.options, fallback, is_attr=True)


def _narrowed(source: Source, value: Any) -> Source:
    """`source`, limited to `value`. That value is also used if the operator lacks the attr."""
    if source.kind in ("option", "dtype"):
        return source._replace(options=(value,), fallback=value)
    if source.kind in ("boolean", "integer", "float"):
        value = float(np.float32(value)) if source.kind == "float" else value
        return source._replace(least=value, most=value, fallback=value)
    return source if source.kind == "shape" else source._replace(fallback=value)


def _placeholder(attr: Attr) -> Any:
    if attr.default is not REQUIRED and attr.default is not None:
        return attr.default
    if attr.options:
        return attr.options[0]
    number = allowed_nearest_1(attr)
    return [number] if attr.kind in LISTS else 0 if attr.is_axis else number
