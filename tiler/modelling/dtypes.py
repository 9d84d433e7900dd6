"""Element types, under every spelling that Ascend's tools use."""

from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from tiler.errors import unknown


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    name: str
    itemsize: int

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self.name == "bfloat16":
            import_module("ml_dtypes")  # teaches NumPy the name; only a full check needs it
        return np.dtype(self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return parse_dtype, (self.name,)

    def __repr__(self) -> str:
        return self.name


_TYPES: dict[str, tuple[int, tuple[str, ...]]] = {
    "float32": (4, ("float", "fp32", "f32")),
    "float16": (2, ("half", "fp16", "f16")),
    "bfloat16": (2, ("bf16",)),
    "float64": (8, ("double", "fp64", "f64")),
    "complex64": (8, ()),
    "bool": (1, ()),
    **{f"{sign}int{bits}": (bits // 8, ()) for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
DTYPES = {name: DType(name, itemsize) for name, (itemsize, _) in _TYPES.items()}
_SPELLINGS = {
    form.format(spelling): DTYPES[name]
    for name, (_, aliases) in _TYPES.items()
    for spelling in (name, *aliases)
    for form in ("{}", "{}_t", "dt_{}", "acl_{}", "torch.{}")
}


def parse_dtype(value: object, key: str = "dtype") -> DType:
    """Takes a name in any letter case, or a NumPy dtype or scalar type."""
    if type(value) is str and value in _SPELLINGS:
        return _SPELLINGS[value]
    if isinstance(value, np.dtype):
        value = value.name
    elif isinstance(value, type) and issubclass(value, np.generic):
        value = value.__name__
    if isinstance(value, str) and (dtype := _SPELLINGS.get(value.strip().lower())):
        return dtype
    raise unknown(key, value, DTYPES)
