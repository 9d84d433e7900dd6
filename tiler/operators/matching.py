"""Chooses the kernel for a call: by the table, by the kernel's name, or as the user asks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import prod
from typing import Any

from tiler.errors import InvalidRequest, unknown
from tiler.kernels.fused.problem import needs_narrowing
from tiler.kernels.kernel import Kernel
from tiler.kernels.registry import find_kernel, is_built_in, kernel_names
from tiler.modelling.dtypes import DTYPES
from tiler.modelling.values import REQUIRED, integer_from_text, list_from_text
from tiler.operators import special
from tiler.operators.call import Call, Mapper, Match, Skip, Tensor, require
from tiler.operators.elementwise import elementwise
from tiler.operators.formula import Formula
from tiler.operators.products import product
from tiler.operators.table import (
    OPERATOR_ATTRS,
    OPERATORS,
    implied_attrs,
    known_gap,
    meaning_of,
    plain,
    usual_match,
)


def in_scope(given: Mapping[str, Any], known: Mapping[str, Any], *scopes: str) -> dict[str, Any]:
    """`axis` is for every kernel that has one; `cumsum.axis` is for that kernel or operator."""
    values = {name: value for name, value in given.items() if name in known}
    for scope in filter(None, scopes):
        for key, value in given.items():
            prefix, _, name = key.rpartition(".")
            if name in known and prefix.lower() == scope.lower():
                values[name] = value
    return values


@dataclass(frozen=True)
class Overrides:
    """What the user says: `kernels` by an operator's type or name, and `attrs`, perhaps as text."""

    kernels: Mapping[str, str] = field(default_factory=dict)
    attrs: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        kernels = {name.lower(): find_kernel(k).name for name, k in self.kernels.items()}
        object.__setattr__(self, "kernels", kernels)
        if self.attrs:
            known = [*(a for k in kernel_names() for a in find_kernel(k).attrs), *OPERATOR_ATTRS]
            for name in self.attrs:
                if (bare := name.rpartition(".")[2]) not in known:
                    raise unknown("attrs", bare, known)

    @cached_property
    def _by_plain_name(self) -> dict[str, str]:
        return {plain(name): name for name in kernel_names()}

    def asked_for(self, call: Call) -> str | None:
        for name in reversed(_names_of(call)):
            if name.lower() in self.kernels:
                return self.kernels[name.lower()]
        return "elementwise" if "vector_ops" in self.scoped_to(call) else None

    def namesake(self, call: Call) -> str | None:
        """The kernel that has the operator's name. A built-in one counts only in a profile."""
        name = self._by_plain_name.get(plain(call.operator.rpartition(".")[2]))
        return name if name and (call.profiled or not is_built_in(find_kernel(name))) else None

    def scoped_to(self, call: Call) -> dict[str, Any]:
        """The attrs given under the operator's own name."""
        keys = {key: key.rpartition(".") for key in self.attrs}
        own = {name.lower() for name in _names_of(call)}
        return {name: self.attrs[k] for k, (scope, _, name) in keys.items() if scope.lower() in own}

    def attrs_of(self, kernel: Kernel[Any], call: Call) -> dict[str, Any]:
        given = in_scope(self.attrs, kernel.attrs, kernel.name, *_names_of(call))
        return {
            name: kernel.attrs[name].from_text(value) if isinstance(value, str) else value
            for name, value in given.items()
        }

    def unused(self, present: set[str]) -> list[tuple[str, str]]:
        """Each operator that is named here but is not `present`, with the option that names it."""
        known = {name.lower() for name in (*present, *kernel_names(), "")}
        known |= {name.rpartition(".")[2].lower() for name in present}
        scopes = [key.rpartition(".")[0] for key in self.attrs]
        named = [*((name, "--map") for name in self.kernels), *((s, "--attr") for s in scopes)]
        return [(name, option) for name, option in named if name.lower() not in known]


def _names_of(call: Call) -> list[str]:
    """The most general first: its type without and with a domain, and its own name."""
    return [name for name in (call.operator.rpartition(".")[2], call.operator, call.name) if name]


def match(call: Call, overrides: Overrides) -> Match:
    """Raises Skip. The result has all its attrs but those that it is still `lacking`."""
    if call.profiled:
        stated = {name: _typed(value) for name, value in overrides.scoped_to(call).items()}
        call.attrs = {**implied_attrs(call), **stated}
    try:
        found = _chosen(call, overrides)
    except InvalidRequest as error:
        raise Skip(error.problem if error.key == "shapes" else str(error)) from None
    kernel = find_kernel(found.kernel)
    require(found.dtype in kernel.dtypes, f"{kernel.name} does not take {found.dtype}")
    given = overrides.attrs_of(kernel, call) if overrides.attrs else {}
    attrs = {**found.usual, **given, **found.attrs}
    if not is_built_in(kernel):
        settings = [name for name, attr in kernel.attrs.items() if attr.tensor is None]
        assumed = [name for name in settings if name not in {*attrs, *found.lacking}]
        call.notes += [
            f"{name} is not recorded, so {kernel.name} takes its default" for name in assumed
        ]
    found = found._replace(attrs=attrs, lacking=[n for n in found.lacking if n not in attrs])
    if not _narrows(call, found):
        return found
    if call.profiled:
        call.notes.append("the profile does not hold its int64 values; they are taken to fit int32")
        return found._replace(attrs={**attrs, "narrow_int64": True})
    return found._replace(narrows=True)


def _narrows(call: Call, found: Match) -> bool:
    if found.kernel != "fused" or found.lacking or "narrow_int64" in found.attrs:
        return False
    if all(tensor.dtype != "int64" for tensor in (*call.inputs, *call.outputs) if tensor):
        return False
    texts = found.attrs["formula"], found.attrs["inputs"], found.attrs["outputs"]
    try:
        return needs_narrowing(texts, len(found.shape), DTYPES[found.dtype])
    except InvalidRequest as error:
        raise Skip(str(error)) from None


def _typed(text: Any) -> Any:
    if not isinstance(text, str):
        return text
    try:
        return number if isinstance(number := integer_from_text(text), int) else float(text)
    except ValueError:
        return text.strip() if text.strip().isalpha() else list_from_text(text)


def _chosen(call: Call, overrides: Overrides) -> Match:
    meaning = meaning_of(call)
    if name := overrides.asked_for(call):
        return _for_kernel(call, name, meaning)
    name = overrides.namesake(call)
    if (
        name
        and not is_built_in(find_kernel(name))
        and not (meaning and _differs(call, find_kernel(name)))
    ):
        return _for_kernel(call, name, meaning)
    if meaning and not (call.profiled and known_gap(call.operator)):
        return usual_match(call, meaning)
    if call.operator == "AddExample":
        raise Skip("both add kernels go by this name; choose one with --map AddExample=KERNEL")
    if name:
        return _for_kernel(call, name, meaning)
    raise Skip(known_gap(call.operator) or f"no kernel for {call.operator}; see --map")


def _differs(call: Call, kernel: Kernel[Any]) -> bool:
    """Whether the call has an axis, other than the last, that the kernel cannot be told."""
    usual = 1 if call.operator.endswith("Softmax") and 0 < call.opset < 13 else -1
    last = (-1, len(call.input(0).shape) - 1)
    return "axis" not in kernel.attrs and call.attrs.get("axis", usual) not in last


_ON_REQUEST: dict[str, Mapper] = {
    "add_example": partial(special.plain_add, kernel="add_example"),
    "add_example_v2": special.plain_add,
    "batch_matmul": product,
    "cumsum": special.cumsum,
    "dequantize": special.dequantize,
    "expandv": special.expandv,
    "matmul": product,
    "stft": special.stft,
}


def _for_kernel(call: Call, name: str, meaning: str) -> Match:
    if name == "elementwise":
        return elementwise(call, "Div" if meaning == "RealDiv" else meaning)
    if name == "fused":
        found = OPERATORS[meaning](call) if meaning else _own_formula(call)
    else:
        found = _ON_REQUEST[name](call) if name in _ON_REQUEST else _own_kernel(call, name)
    if (found.kernel, name) == ("matmul", "batch_matmul"):
        return found._replace(kernel=name, shape=(1, *found.shape))
    require(found.kernel == name, f"it needs {found.kernel}, not {name}")
    return found


def _own_formula(call: Call) -> Match:
    """For an operator whose formula the user gives, over `x0, x1, ...` and for `y, y1, ...`."""
    shapes = [tensor.shape for tensor in (*call.inputs, call.output) if tensor]
    formula = Formula(call, max(shapes, key=lambda s: (len(s), sum(size != 1 for size in s))))
    for position, tensor in enumerate(call.inputs):
        if tensor:
            formula.read(position, f"x{position}")
    found = formula.match("", [f"y{index or ''}" for index in range(len(call.outputs))])
    attrs = {name: value for name, value in found.attrs.items() if name != "formula"}
    return found._replace(attrs=attrs, lacking=["formula"])


def _own_kernel(call: Call, name: str) -> Match:
    """A user's kernel gets the first input's shape and dtype, and the attrs that it declares."""
    kernel, x = find_kernel(name), call.input(0)
    require(prod(x.shape) != 0, "its first input is empty")
    shown = {} if call.profiled else {k: v for k, v in call.attrs.items() if k in kernel.attrs}
    shown |= dict(_tensor_attrs(call, kernel))
    if unread := sorted(call.attrs.keys() - kernel.attrs.keys()):
        call.notes.append(f"{name} has no attr for the operator's {', '.join(unread)}")
    for key, attr in kernel.attrs.items():
        if attr.tensor and attr.kind in Tensor._fields:
            side, at = call.inputs if attr.tensor[0] == "Input" else call.outputs, attr.tensor[1]
            if at < len(side) and side[at]:
                shown[key] = getattr(side[at], attr.kind)
    lacking = [key for key, attr in kernel.attrs.items() if attr.default is REQUIRED]
    inputs = {f"x{position}": position for position, tensor in enumerate(call.inputs) if tensor}
    return Match(name, x.shape, x.dtype, shown, inputs, lacking=lacking)


def _tensor_attrs(call: Call, kernel: Kernel[Any]) -> Iterator[tuple[str, Any]]:
    """The kernel's attrs that stand for the shape, dtype or values of a tensor of the call."""
    for name, attr in kernel.attrs.items():
        # A kernel made from an operator's folder has `x` for an input's values and `x_shape` for
        # its shape. Only the second says which input that is.
        tied = kernel.attrs.get(f"{name}_shape", attr) if attr.kind == "values" else attr
        side, position = tied.tensor or ("", 0)
        tensors = {"Input": call.inputs, "Output": call.outputs}.get(side, ())
        tensor = tensors[position] if position < len(tensors) else None
        if side and attr.kind == "boolean":
            yield name, tensor is not None
        elif tensor is None:
            continue
        elif attr.kind in ("shape", "dtype"):
            yield name, list(tensor.shape) if attr.kind == "shape" else tensor.dtype
        elif tensor.value is not None:
            values = tensor.value.ravel().tolist()
            yield name, values[0] if attr.kind != "values" and len(values) == 1 else values
