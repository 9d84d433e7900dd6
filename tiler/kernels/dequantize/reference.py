"""What dequantize computes, in float32 and in the kernel's order of operations."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiler.modelling.dtypes import DType

Array = NDArray[Any]


def constants(dtype: DType, mode: str) -> tuple[np.float32, np.float32]:
    """The `bias` and `inv_range` that the operator calls for."""
    limits = np.iinfo(dtype.name)
    if mode == "SCALED":
        return np.float32(0), 1 / np.float32(limits.max)
    return np.float32(-limits.min), 1 / np.float32(limits.max - limits.min)


def dequantize(
    x: Array, low: Array, high: Array, mode: str, bias: np.float32, inv_range: np.float32
) -> Array:
    y: Array = x.astype(np.float32)
    if mode == "SCALED":
        return np.asarray(y * high * inv_range)
    span = high - low
    y = (y + bias) * span * inv_range + low
    if mode == "MIN_FIRST" and x.itemsize == 1:
        exact = (low * np.float32(-255) / np.maximum(span, np.float32(1e-30))).astype(np.float64)
        zero_point = np.trunc(exact + np.copysign(0.5, exact)).astype(np.float32)
        y -= low + zero_point * span * inv_range
    return np.asarray(y)
