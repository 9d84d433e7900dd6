"""The shapes, values and attrs that operators usually take, the likeliest first."""

import re
from collections.abc import Callable
from typing import Any, TypeAlias

from tiler.source.case import Dims
from tiler.source.definition import AttrDef, Port
from tiler.source.requests import Given

# Except in squares every dimension differs, so that each can be followed into other tensors.
SHAPES: list[Dims] = [
    (8192,),
    (96, 256),
    (6, 48, 64),
    (4, 32, 32),
    (2, 16, 24, 32),
    (2, 16, 8, 24, 32),
    (32, 32),
    (64, 3),
    (2, 16, 32, 32),
    (1,),
]
Rule: TypeAlias = Callable[[Dims], Any]
# Another tensor's shape, from the leading one's. None leaves an optional tensor out.
RELATED: dict[str, Rule] = {
    "same": lambda shape: shape,
    "one": lambda shape: (1,),
    "last": lambda shape: shape[-1:],
    "rows": lambda shape: shape[:-1] or (1,),
    "rows kept": lambda shape: (*shape[:-1], 1),
    "absent": lambda shape: None,
    "first": lambda shape: shape[:1],
    "channels": lambda shape: shape[1:2] or (1,),
    "ends": lambda shape: (*shape[:1], *shape[-1:]),
    "halved": lambda shape: (*shape[:-1], max(1, shape[-1] // 2)) if shape else (),
    "doubled": lambda shape: (*shape[:-1], shape[-1] * 2) if shape else (),
    "scalar": lambda shape: (),
}
_BY_NAME = {
    "last": re.compile(r"(gamma|beta)(_?\d)?$|smooth_scale.*"),
    "rows kept": re.compile(r"rstd\d?|mean"),
    "one": re.compile(r"alpha|scalars?|lr|eps(ilon)?|.*_power|weight_decay|step|value"),
}
INDICES = re.compile(r".*(index|indices|idx|target|label|argmax|_ids?$|offsets?$|^pos).*")
# The elements of an input that the host reads: axes, a permutation, a shape, paddings.
VALUES: list[Rule] = [
    lambda shape: (len(shape) - 1,),
    lambda shape: (1,),
    lambda shape: (*range(len(shape) - 2), *range(len(shape))[:-3:-1]),
    lambda shape: shape,
    lambda shape: (1,) * len(shape),
    lambda shape: (0,) * len(shape),
    lambda shape: (1,) * 2 * len(shape),
    lambda shape: (0,),
    lambda shape: (64,),
]
_ATTRS: dict[str, list[Any]] = {
    "Bool": [False, True],
    "Float": [1.0, 0.5, 1e-5],
    "Int": [1, 0, 2, -1, 8],
    "String": ["", "none", "mean", "sum"],
    "ListBool": [(False,)],
    "ListFloat": [(1.0,)],
    "ListInt": [*((n,) * k for n in (1, 2, 0) for k in range(1, 6)), *VALUES[2:4], ()],
    "ListListInt": [((0, 0),), lambda shape: ((1, 1),) * len(shape)],
}
RULES: list[Rule] = [*RELATED.values(), *VALUES, _ATTRS["ListListInt"][1]]


def related_rules(port: Port, may_be_absent: bool) -> list[Rule]:
    named = [rule for rule, pattern in _BY_NAME.items() if pattern.fullmatch(port.name.lower())]
    is_optional = port.kind == "optional" and may_be_absent
    names = dict.fromkeys([*["one"] * port.scalar, *named, *RELATED])
    return [RELATED[name] for name in names if name != "absent" or is_optional]


def attr_options(attr: AttrDef, given: Given) -> list[Any]:
    """Values to try. An optional attr keeps its default.

    If audit chooses the shape, a list attr may change too: its default is often only a placeholder.
    """
    is_free = attr.required or (given.shape is None and attr.type.startswith("List"))
    if attr.default is not None and not is_free:
        return [attr.default]
    return [*([] if attr.default is None else [attr.default]), *_ATTRS[attr.type]]
