"""Spells the command that runs one case again."""

import json
from collections.abc import Iterator
from typing import Any

from tiler.errors import TilerError
from tiler.source.case import Case, Tensor, plain
from tiler.source.fitting import rests_on_guesses
from tiler.source.operator import Operator


def case_flags(operator: Operator, case: Case) -> list[str]:
    """The flags of `tiler audit` for `case`, without those that audit would fill in alike."""
    definition = case.definition
    request: dict[str, Any] = {
        "shape": ",".join(map(str, case.shape)) or "[]",
        "dtype": case.dtype.name,
        "attrs": {
            attr.name: value
            if isinstance(value, str)
            else json.dumps(plain(value), separators=(",", ":"))
            for attr, value in zip(definition.attrs, case.attrs, strict=True)
        },
    }
    for side in ("inputs", "outputs"):
        ports = zip(getattr(definition, side), getattr(case, side), strict=True)
        request[side] = {
            port.name: ";".join(map(_text, tensors)) or "none" for port, tensors in ports
        }
    for group in ("outputs", "inputs", "attrs"):
        for name in reversed(list(request[group])):
            shorter = {**request, group: {k: v for k, v in request[group].items() if k != name}}
            if _gives(operator, shorter, case):
                request = shorter
    return list(_flags(request))


def _gives(operator: Operator, request: dict[str, Any], case: Case) -> bool:
    """Whether `request` gives `case` again, with no guess that its fault could be blamed on."""
    try:
        first = next(operator.guesses(request, case.combination, tries=1))
        return (
            first == case
            and operator.combinations(request) == [case.combination]
            and not rests_on_guesses(operator, first)
        )
    except (TilerError, StopIteration):
        return False


def _text(tensor: Tensor) -> str:
    parts = [",".join(map(str, tensor.shape)) or "[]", tensor.dtype.name]
    if tensor.format != "ND":
        parts.append(tensor.format)
    if tensor.value is not None:
        parts.append("value=" + ",".join(map(str, tensor.value)))
    if tensor.below is not None:
        parts.append(f"below={tensor.below}")
    return ":".join(parts)


def _flags(request: dict[str, Any]) -> Iterator[str]:
    yield from ("--shape", request["shape"], "--dtype", request["dtype"])
    for flag, group in (("--input", "inputs"), ("--output", "outputs"), ("--attr", "attrs")):
        for name, text in request[group].items():
            yield from (flag, f"{name}={text}")
