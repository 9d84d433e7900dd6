"""A request in which some dimensions are names."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from cost_models.ops import Int
from tiler.errors import InvalidRequest, shown
from tiler.kernels.registry import find_kernel
from tiler.modelling.values import Attr, count_elements, refuse_thousands
from tiler.request import Request, as_mapping, parse_request

Shapes: TypeAlias = dict[str, tuple[int | str, ...]]  # under "shape", or an attr's name

# One that ends as `batchx4096` does is more likely two dimensions.
_NAME = re.compile(r"(?!.+x[0-9]{2,}$)[A-Za-z_][A-Za-z0-9_]{0,63}")
_LIMITS = ("max_cores", "max_ub_bytes")


def shapes_of(request: Request) -> Shapes:
    attrs = request.kernel.attrs
    return {"shape": request.shape} | {n: v for n, v in request.attrs if attrs[n].kind == "shape"}


def hold_tensors_to_limit(request: Request) -> None:
    """Generated code refuses a tensor past the limit, even if the model never counts it."""
    for key, shape in shapes_of(request).items():
        if key != "shape" or request.kernel.shape_is_input:  # [M, N, K] is no tensor
            count_elements(shape)


class Pattern(NamedTuple):
    """An integer attr, `max_cores` or `max_ub_bytes` may be a name too: those are in `numbers`."""

    request: Request  # with a placeholder for each name
    shapes: Shapes
    numbers: tuple[tuple[str, str], ...] = ()  # the key, or "attrs." and an attr; and the name

    @classmethod
    def parse(cls, keys: Mapping[str, Any]) -> "Pattern":
        if keys.get("kernel") is None:
            raise InvalidRequest("kernel", "is required")
        find_kernel(keys["kernel"]).require_model("kernel")
        known = find_kernel(keys["kernel"]).attrs
        attrs = dict(as_mapping(keys.get("attrs") or {}, "attrs"))
        kinds = {name: known[name].kind for name in attrs if name in known}
        numbers = [(key, keys[key]) for key in _LIMITS if _is_name(keys.get(key))]
        keys = {**keys, **{key: 1 for key, _ in numbers}}
        for name in (name for name in known if kinds.get(name) == "integer"):
            if _is_name(attrs[name]):
                numbers.append((f"attrs.{name}", attrs[name]))
                attrs[name] = allowed_nearest_1(known[name])
        given = {"shape": keys.get("shape")} | {n: attrs[n] for n in kinds if kinds[n] == "shape"}
        ones = {key: _with_ones(key, shape) for key, shape in given.items()}
        request = parse_request({**keys, "shape": ones.pop("shape"), "attrs": {**attrs, **ones}})
        parsed = shapes_of(request)
        shapes = {
            key: tuple(
                name if isinstance(name, str) else size
                for name, size in zip(list(shape) or [1], parsed[key], strict=True)
            )
            for key, shape in given.items()
            if shape is not None
        }
        shapes |= {key: parsed[key] for key in parsed if key not in shapes}
        return cls(request, shapes, tuple(numbers))

    @property
    def names(self) -> list[str]:
        """In order of first appearance: in shapes, in limits, and then in other attrs."""
        sizes = [size for shape in self.shapes.values() for size in shape if isinstance(size, str)]
        return list(dict.fromkeys([*sizes, *(name for _, name in self.numbers)]))

    def bound(self, sizes: Sequence[Int]) -> Request:
        values: dict[int | str, Int] = dict(zip(self.names, sizes, strict=True))
        shapes = {key: tuple(values.get(s, s) for s in shape) for key, shape in self.shapes.items()}
        numbers = {key: values[name] for key, name in self.numbers}
        attrs = tuple(
            (name, shapes.get(name, numbers.get(f"attrs.{name}", value)))
            for name, value in self.request.attrs
        )
        limits = {key: numbers[key] for key in _LIMITS if key in numbers}
        return self.request._replace(shape=shapes["shape"], attrs=attrs, **limits)

    def at(self, sizes: Sequence[Any]) -> Request:
        """The request for a caller's sizes, which it validates."""
        if len(sizes) != len(names := self.names):
            wanted = f"{len(names)} sizes ({', '.join(names)})"
            raise InvalidRequest("shape", f"the function takes {wanted}, not {len(sizes)}")
        keys = self.bound(sizes).to_dict()
        return parse_request(keys, self.request.kernel)._replace(soc=self.request.soc)

    def match(self, request: Request) -> tuple[int, ...] | None:
        """The named dimensions, if `request` is this one but for pins, limits and `in_model`."""
        if request.kernel is not self.request.kernel:
            return None
        found = {
            name: size
            for key, shape in shapes_of(request).items()
            for name, size in zip(self.shapes[key], shape, strict=False)
        }
        sizes = tuple(int(found.get(name, 0)) for name in self.names)
        own, soc = self.bound(sizes), request.soc
        is_same_chip = (own.soc.name, own.soc.warm) == (soc.name, soc.warm)
        return sizes if is_same_chip and own[2:5] == request[2:5] else None

    def to_dict(self) -> dict[str, Any]:
        return self.bound(self.names).to_dict()


def _is_name(value: object) -> bool:
    return isinstance(value, str) and bool(_NAME.fullmatch(value))


def allowed_nearest_1(attr: Attr) -> float:
    number = 1 if attr.most is None else min(attr.most, 1)
    return number if attr.least is None else max(attr.least, number)


def _with_ones(key: str, shape: object) -> object:
    if not isinstance(shape, list | tuple):
        return shape
    for size in shape:
        refuse_thousands(size, key)
        if size in (-1, None) or (isinstance(size, str) and not _NAME.fullmatch(size)):
            raise InvalidRequest(
                key if key == "shape" else f"attrs.{key}",
                f"{shown(size)} is neither a size nor a name; write a shape such as B,4096",
            )
    return [1 if isinstance(size, str) else size for size in shape]
