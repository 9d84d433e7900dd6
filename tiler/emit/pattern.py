"""A request in which some dimensions are names."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from cost_models.ops import Int
from tiler.errors import InvalidRequest, shown
from tiler.kernels.registry import find_kernel
from tiler.modelling.values import refuse_thousands
from tiler.request import Request, as_mapping, parse_request

Shapes: TypeAlias = dict[str, tuple[int | str, ...]]  # under "shape", or an attr's name

# One that ends as `batchx4096` does is more likely two dimensions.
_NAME = re.compile(r"(?!.+x[0-9]{2,}$)[A-Za-z_][A-Za-z0-9_]{0,63}")


def shapes_of(request: Request) -> Shapes:
    attrs = request.kernel.attrs
    return {"shape": request.shape} | {n: v for n, v in request.attrs if attrs[n].kind == "shape"}


class Pattern(NamedTuple):
    request: Request  # with 1 for each named dimension
    shapes: Shapes

    @classmethod
    def parse(cls, keys: Mapping[str, Any]) -> "Pattern":
        known = find_kernel(keys.get("kernel")).attrs
        attrs = as_mapping(keys.get("attrs") or {}, "attrs")
        given = {"shape": keys.get("shape")} | {
            name: value
            for name, value in attrs.items()
            if name in known and known[name].kind == "shape"
        }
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
        return cls(request, shapes | {key: parsed[key] for key in parsed if key not in shapes})

    @property
    def names(self) -> list[str]:
        """In order of first appearance."""
        sizes = (size for shape in self.shapes.values() for size in shape)
        return list(dict.fromkeys(size for size in sizes if isinstance(size, str)))

    def bound(self, sizes: Sequence[Int]) -> Request:
        values: dict[int | str, Int] = dict(zip(self.names, sizes, strict=True))
        shapes = {key: tuple(values.get(s, s) for s in shape) for key, shape in self.shapes.items()}
        attrs = tuple((name, shapes.get(name, value)) for name, value in self.request.attrs)
        return self.request._replace(shape=shapes["shape"], attrs=attrs)

    def match(self, request: Request) -> tuple[int, ...] | None:
        """The named dimensions, if `request` is this pattern but for pins and limits."""
        if request.kernel is not self.request.kernel:
            return None
        found = {
            name: size
            for key, shape in shapes_of(request).items()
            for name, size in zip(self.shapes[key], shape, strict=False)
        }
        sizes = tuple(int(found.get(name, 0)) for name in self.names)
        return sizes if self.bound(sizes)[:5] == request[:5] else None

    def to_dict(self) -> dict[str, Any]:
        return self.bound(self.names).to_dict()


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
