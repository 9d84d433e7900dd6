"""Requests from ranges on the command line. No range is ever held in memory."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from math import prod
from typing import Any, TypeAlias

from tiler.errors import InvalidRequest, shown
from tiler.kernels.registry import find_kernel
from tiler.modelling.values import MAX_RANK, list_from_text, refuse_thousands
from tiler.sweep.items import Defaults, Item, Source

MAX_REQUESTS = 10**9

Values: TypeAlias = list[Sequence[Any]]  # runs of values, one after the other

_NUMBER = r"-?[0-9]{1,18}|[0-9]{1,18}\^[0-9]{1,2}"
_RANGE = re.compile(rf"({_NUMBER})(?:\.\.({_NUMBER})(?::([x*]?)({_NUMBER}))?)?")
_LISTED_KINDS = ("boolean", "option", "names", "float", "dtype")
_FORMS = "write 8, 1/8/32, 1..64, 0..4096:256, 3..3072:x2 or 2^10..2^20"


def parse_values(text: str, key: str) -> Values:
    """Whole numbers: alternatives joined by `/`, each a number or a range with both its ends."""
    return [_run(part.strip(), key) for part in re.split(r"[/|]", text)]


def _run(text: str, key: str) -> Sequence[int]:
    if not (found := _RANGE.fullmatch(text)):
        refuse_thousands(text, key)
        raise InvalidRequest(key, f"{shown(text)} is no number or range; {_FORMS}")
    low, high, times, step = found.groups()
    first, last = _number(low, key), _number(high or low, key)
    if step is None and high and "^" in low and low.split("^")[0] == high.split("^")[0]:
        times, step = "x", low.split("^")[0]
    by = _number(step or "1", key)
    if last < first:
        raise InvalidRequest(key, f"{text} is empty: it ends before it starts")
    if by < (2 if times else 1) or (times and first < 1):
        raise InvalidRequest(key, f"{text} never grows, so it has no end")
    if not times:
        return range(first, last + 1, by)
    return [value for power in range(63) if (value := first * by**power) <= last]


def _number(text: str, key: str) -> int:
    base, _, power = text.partition("^")
    number: int = int(base) ** int(power or 1)
    if number >= 1 << 62:
        raise InvalidRequest(key, f"{text} is too large; the limit is 2^62")
    return number


def _count(axes: Sequence[Values]) -> int:
    return prod(sum(map(len, values)) for values in axes)


def _product(axes: Sequence[Values]) -> Iterator[tuple[Any, ...]]:
    """As `itertools.product`, which would first copy every range into a tuple."""
    if not axes:
        yield ()
        return
    for start in _product(axes[:-1]):
        for value in chain.from_iterable(axes[-1]):
            yield (*start, value)


def _nth(axes: Sequence[Values], index: int) -> tuple[Any, ...]:
    """What `_product` gives at `index`."""
    point = []
    for values in reversed(axes):
        index, place = divmod(index, _count([values]))
        for run in values:
            if 0 <= place < len(run):
                point.append(run[place])
            place -= len(run)
    return tuple(reversed(point))


class _Grid:
    """The axes of a product. Each number in a request is the index of its axis."""

    def __init__(self, dims: Mapping[str, str]) -> None:
        self.axes = [parse_values(text, f"dim.{name}") for name, text in dims.items()]
        self.named = {name: index for index, name in enumerate(dims)}
        self.unused = set(dims)

    def add(self, values: Values) -> int:
        self.axes.append(values)
        return len(self.axes) - 1

    def number(self, text: str, key: str) -> int:
        if text in self.named:
            self.unused.discard(text)
            return self.named[text]
        if text.isidentifier():
            raise InvalidRequest(key, f"{shown(text)} has no values; give --dim {text}=RANGE")
        return self.add(parse_values(text, key))

    def shape(self, text: str, key: str) -> list[int]:
        # Spaces inside a range would otherwise separate dimensions.
        sizes = list_from_text(re.sub(r" ?(\.\.|[/|:^]) ?", r"\1", " ".join(text.split())))
        if len(sizes) > MAX_RANK:
            raise InvalidRequest(key, f"has {len(sizes)} dimensions; the limit is {MAX_RANK}")
        return [self.number(str(size), key) for size in sizes]


def range_source(shapes: Sequence[str], dims: Mapping[str, str], defaults: Defaults) -> Source:
    """In order of kernel, `--shape`, chip, dtype, attrs, and then dimensions, the last fastest."""
    for key in ("kernel", "soc", "dtype"):
        if not getattr(defaults, key + "s"):
            raise InvalidRequest(key, f"a sweep over --shape needs --{key}")
    defaults.require_kernel_scopes()
    sweeps = [_Sweep(name, shape, dims, defaults) for name in defaults.kernels for shape in shapes]
    if unused := set.intersection(*(sweep.grid.unused for sweep in sweeps)):
        raise InvalidRequest("dim", f"no --shape or --attr uses {shown(min(unused))}")
    total = sum(sweep.count() for sweep in sweeps)
    if total > MAX_REQUESTS:
        raise InvalidRequest("shape", f"the ranges make over {MAX_REQUESTS:,} requests, the limit")
    requests = chain.from_iterable(sweep.requests() for sweep in sweeps)
    items = (Item(line, request) for line, request in enumerate(requests, 1))
    return Source(items, total, request_at=partial(_described, sweeps))


def _described(sweeps: Sequence["_Sweep"], line: int) -> str:
    """The request that is the `line`-th of all, counted from 1."""
    index = line - 1
    for sweep in sweeps:
        if index < sweep.count():
            break
        index -= sweep.count()
    request = sweep.request(_nth(sweep.axes, index))
    attrs = [f"{name}={value}" for name, value in request["attrs"].items()]
    return " ".join(
        [request["kernel"], request["soc"], f"{request['dtype']}{request['shape']}", *attrs]
    )


class _Sweep:
    """The requests for one kernel and one `--shape`."""

    def __init__(self, name: str, shape: str, dims: Mapping[str, str], defaults: Defaults) -> None:
        kernel = find_kernel(name)
        self.grid = grid = _Grid(dims)
        self.fixed = {"kernel": kernel.name, **defaults.constraints(kernel)}
        self.attrs: dict[str, int | list[int]] = {}
        for attr_name, text in defaults.attr_texts(kernel).items():
            attr, key = kernel.attrs[attr_name], f"attrs.{attr_name}"
            if attr.kind == "shape":
                self.attrs[attr_name] = grid.shape(text, key)
            elif attr.kind == "integer":
                self.attrs[attr_name] = grid.number(text.strip(), key)
            else:
                # In free text, such as a formula, these signs are not separators.
                parts = re.split(r"[/|]", text) if attr.kind in _LISTED_KINDS else [text]
                self.attrs[attr_name] = grid.add([[attr.from_text(part) for part in parts]])
        self.shape = grid.shape(shape, "shape")
        # A --dim that only another --shape uses would repeat each of these requests.
        for unused in grid.unused:
            grid.axes[grid.named[unused]] = [[None]]
        self.axes: list[Values] = [[defaults.socs], [defaults.dtypes], *grid.axes]

    def count(self) -> int:
        return _count(self.axes)

    def requests(self) -> Iterator[dict[str, Any]]:
        return map(self.request, _product(self.axes))

    def request(self, values: Sequence[Any]) -> dict[str, Any]:
        soc, dtype, *point = values
        attrs = {
            name: [point[axis] for axis in at] if isinstance(at, list) else point[at]
            for name, at in self.attrs.items()
        }
        shape = [point[axis] for axis in self.shape]
        return {**self.fixed, "soc": soc, "dtype": dtype, "shape": shape, "attrs": attrs}
