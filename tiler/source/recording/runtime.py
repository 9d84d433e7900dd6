"""Builds and loads the C++ in `runtime/`, which runs a kernel's cores and logs their calls."""

import ctypes
from ctypes import POINTER, c_char, c_int32, c_int64, c_void_p
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiler.io.compiler import shared_library

HEADERS = Path(__file__).parent.parent / "include" / "kernel"
NONE = -1
REGISTER_BYTES = 256  # after a core's UB, for results that the kernel reads back
DTYPE_NAMES = (
    *[f"{sign}int{bits}" for sign in ("u", "") for bits in (8, 16, 32, 64)],
    *("float16", "bfloat16", "float32", "float64", "bool", "complex64", "int4"),
)

_INTERFACE = ("language", "types", "record", "tensors", "sync")
_PARTS = ("state", "log", "functions", "buffers", "cores")
_FUNCTIONS: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "begin": (None, c_void_p),
    "end": (None,),
    "resume": (c_int32, c_int64),
    "record": (c_void_p, c_int32),
    "record_length": (c_int64, c_int32),
    "function": (c_void_p, c_int64),
    "place": (POINTER(c_int64), c_int32),
    "place_length": (c_int64, c_int32),
    "place_count": (c_int64,),
    "library_of": (c_void_p, c_void_p),
    "reserve": (c_void_p, c_int64),
    "open": (c_int32, c_void_p, c_int64),
    "release": (None, c_void_p, c_int64),
}


class Status(IntEnum):
    """Why a core gave control back."""

    ENDED = 0
    NEEDS_VALUES = 1
    AT_BARRIER = 2
    AWAITS_SIGNAL = 3
    POLLS = 4
    FAULT = 5
    UNSUPPORTED = 6
    OVER_LIMIT = 7


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class SharedTensor(ctypes.Structure):
    """`Tensor` in runtime/state.h."""

    _fields_ = (("base", c_void_p), ("bytes", c_int64), *_fields(c_int32, "known written raw"))


class SharedLaunch(ctypes.Structure):
    """`Launch` in runtime/state.h, which explains the fields."""

    _fields_ = (
        *_fields(c_void_p, "entry arguments tensors workspace ids offsets"),
        *_fields(c_int64, "tensor_count block_dim ub_bytes max_records max_distinct microseconds"),
        *_fields(c_int64, "computes leftover cleared guess length distinct"),
        *_fields(c_int64, "first_guess guess_place signals"),
        ("pending", POINTER(c_int64)),
        *_fields(c_int64, "pending_count barrier_cores place other_place"),
        ("ub", c_void_p),
        ("kind", c_char * 64),
        ("detail", c_char * 448),
    )


@cache
def runtime_path() -> Path:
    files = [HEADERS / f"{name}.h" for name in _INTERFACE]
    files += [Path(__file__).parent / "runtime" / f"{name}.h" for name in _PARTS]
    flags = ("-O2", "-fno-omit-frame-pointer", "-fno-semantic-interposition", "-Wl,-Bsymbolic")
    libraries = ("-Wl,--no-as-needed", "-lrt", "-ldl")
    return shared_library("".join(f'#include "{file}"\n' for file in files), flags + libraries)


@cache
def runtime() -> ctypes.CDLL:
    library = ctypes.CDLL(str(runtime_path()))
    for name, (result, *arguments) in _FUNCTIONS.items():
        function = getattr(library, f"tiler_{name}")
        function.restype, function.argtypes = result, arguments
    return library


def bytes_at(address: int, count: int) -> NDArray[np.uint8]:
    """A view of memory that the runtime owns."""
    everything = ctypes.cast(address, POINTER(c_char * (1 << 46))).contents
    return np.frombuffer(memoryview(everything), np.uint8, count)
