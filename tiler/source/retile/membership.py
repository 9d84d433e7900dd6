"""The C++ conditions under which a request belongs to a family. All others keep their tiling."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from tiler.errors import Infeasible
from tiler.source.case import Case, Side, Tensor
from tiler.source.folder import code_of
from tiler.source.host import Refused
from tiler.source.recording import TooLong
from tiler.source.retile.family import Family
from tiler.source.toolkit import KERNEL_TYPES, TYPE_NAMES

_MOST_VALUES = 64
# Those for which operators have paths of their own, as a power has for 0.5 and 2, and two others.
_SPECIAL_FLOATS = (0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 3.0, 0.013, 77.7)
_SECONDS_A_RUN, _SECONDS_A_FLOAT = 1, 4


@lru_cache(maxsize=8)  # trying a float attr takes several runs
def membership_test(family: Family, one_size: bool) -> list[str]:
    """Statements that return whether `context`'s request, of `total` elements, is a member.

    With `one_size` the family is its base alone. Raises Infeasible if C++ cannot tell a member.
    """
    base, row = family.base, family.row
    if not row:
        raise Infeasible("the tensor is empty, so there is nothing to launch")
    rows = base.shape[0] if base.shape else 1
    others = [base] * 2 if one_size else [family.at((rows + more) * row) for more in (1, 12)]
    conditions = "\n    && ".join(_Conditions(family, [base, *others]).all())
    counts = [f"const int64_t rows = total / {row};", "(void)rows;"]
    return [*counts, *f"return {conditions};".split("\n")]


class _Conditions:
    """`cases` are the family's base, and the same with 1 and 12 more rows."""

    def __init__(self, family: Family, cases: list[Case]) -> None:
        self.family, self.flat, self.cases, self.base = family, family.flat, cases, cases[0]

    def all(self) -> Iterator[str]:
        definition, base = self.base.definition, self.base
        yield f"context->GetComputeNodeInputNum() == {sum(map(len, base.inputs))}"
        yield f"context->GetComputeNodeOutputNum() == {sum(map(len, base.outputs))}"
        if _heeds_determinism(self.family):
            yield "context->GetDeterministic() == 0"
        for port, index, tensors in _aligned([case.inputs for case in self.cases]):
            at = f"({port}, {index})"
            yield from self._tensor(
                f"GetDynamicInputDesc{at}", f"GetDynamicInputShape{at}", tensors
            )
            if len(set(definition.inputs[port].formats)) > 1:
                stored = f"context->GetDynamicInputDesc{at}->GetStorageFormat()"
                yield f"{stored} == ge::FORMAT_{tensors[0].format}"
            if definition.inputs[port].host_reads and not self._is_free_scalar(port, tensors[0]):
                kind = KERNEL_TYPES[TYPE_NAMES[tensors[0].dtype]]
                values = self._list([_values(tensor) for tensor in tensors])
                yield f"Holds<{kind}>(context->GetDynamicInputTensor{at}, {values})"
        for index, (_, _, tensors) in enumerate(_aligned([case.outputs for case in self.cases])):
            yield from self._tensor(f"GetOutputDesc({index})", f"GetOutputShape({index})", tensors)
        for index, attr in enumerate(definition.attrs):
            yield from self._attr(index, attr.type, [case.attrs[index] for case in self.cases])

    def _is_free_scalar(self, port: int, tensor: Tensor) -> bool:
        """Whether the host reads a float that the kernel only computes with."""

        def with_value(value: float) -> Case:
            inputs = list(self.base.inputs)
            inputs[port] = (tensor._replace(value=(value,)),)
            return replace(self.base, inputs=tuple(inputs))

        is_float = (
            len(self.base.inputs[port]) == tensor.elements == 1 and "float" in tensor.dtype.name
        )
        return is_float and _is_only_computed_with(self.family, with_value)

    def _tensor(self, description: str, shape: str, tensors: Sequence[Tensor]) -> Iterator[str]:
        yield f"Is(context->{description}, ge::{TYPE_NAMES[tensors[0].dtype]})"
        if self.flat and tensors[0].shape == self.base.shape:
            yield f"Has(context->{shape}, Leading(context))"
        elif tensors[0].elements == 1 == tensors[1].elements:  # a scalar has a rank of 0 or 1
            yield f"context->{shape}->GetStorageShape().GetShapeSize() == 1"
        else:
            yield f"Has(context->{shape}, Dims{self._list([tensor.shape for tensor in tensors])})"

    def _attr(self, index: int, kind: str, values: list[Any]) -> Iterator[str]:
        if kind == "Int":
            yield f"Attr<int64_t>(context, {index}, {self._number(values)})"
        elif kind == "Bool":
            yield f"Attr<bool>(context, {index}, {str(bool(values[0])).lower()})"
        elif kind == "ListInt":
            yield f"ListAttr(context, {index}, {self._list(values)})"
        elif kind == "String":
            yield f'TextAttr(context, {index}, "{_escaped(values[0])}")'
        elif kind == "Float" and not math.isnan(values[0]) and len(set(values)) == 1:
            before, after = self.base.attrs[:index], self.base.attrs[index + 1 :]
            if not _is_only_computed_with(
                self.family, lambda value: replace(self.base, attrs=(*before, value, *after))
            ):
                infinity = "std::numeric_limits<float>::infinity()"
                literal = repr(float(values[0])).replace("inf", infinity)
                yield f"Attr<float>(context, {index}, {literal})"
        else:
            raise Infeasible(f"the copy cannot compare an attr of type {kind}")

    def _list(self, lists: Sequence[Sequence[int]]) -> str:
        if len(set(map(len, lists))) > 1:
            raise Infeasible("a list in its request grows with the size")
        return "{" + ", ".join(map(self._number, zip(*lists, strict=True))) + "}"

    def _number(self, values: Sequence[int]) -> str:
        """A constant, or what grows in step with the rows."""
        first, step = values[0], values[1] - values[0]
        if values[2] != first + 12 * step:
            raise Infeasible("a number in its request does not grow in step with the size")
        if not step:
            return str(first) if first > -(1 << 63) else "INT64_MIN"
        rest = first - step * self.base.shape[0]
        return ("rows" if step == 1 else f"{step} * rows") + (f" + {rest}" if rest else "")


def _heeds_determinism(family: Family) -> bool:
    """Whether the host may tile otherwise in deterministic mode, which the search never sets."""
    files = [*family.operator.host_files, *family.operator.host_headers]
    return any("GetDeterministic" in code_of(file) for file in files)


def _is_only_computed_with(family: Family, with_value: Callable[[float], Case]) -> bool:
    """Whether a float of the request changes neither the tiling nor the kernel's steps.

    A kernel that stops early, or is too slow to try, does not show that.
    """
    operator, deadline = family.operator, time.process_time() + _SECONDS_A_FLOAT

    def effects(case: Case) -> object:
        tiled = operator.tile(case)
        fields = (struct := operator.struct(case, tiled.launch)).unpack(tiled.launch.data)
        whole = [number for number in struct.flatten(fields) if isinstance(number, int)]
        with suppress(TooLong):
            if (run := operator.run(case, tiled, seconds=_SECONDS_A_RUN)).trace:
                buffers = [core.buffers for core in run.trace.cores]
                return tiled.launch[:3], whole, run.time_us, buffers
        return None

    if (usual := effects(family.base)) is None:
        return False
    for value in _SPECIAL_FLOATS:
        with suppress(Refused):
            if time.process_time() > deadline or effects(with_value(value)) != usual:
                return False
    return True


def _aligned(sides: list[Side]) -> Iterator[tuple[int, int, Sequence[Tensor]]]:
    """Each tensor's port and its index there, with that tensor in each case."""
    for port, ports in enumerate(zip(*sides, strict=True)):
        for index, tensors in enumerate(zip(*ports, strict=True)):
            yield port, index, tensors


def _values(tensor: Tensor) -> list[int]:
    values = tensor.array()
    if values is None or values.size > _MOST_VALUES or values.dtype.kind not in "iu":
        raise Infeasible("its host reads a tensor whose values the copy cannot compare")
    return [int(value) for value in values]


def _escaped(text: str) -> str:
    return "".join(chr(b) if chr(b).isalnum() and b < 128 else f"\\{b:03o}" for b in text.encode())
