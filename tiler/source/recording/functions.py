"""Reads a register function from the words that runtime/functions.h keeps of it."""

import ctypes
from collections.abc import Callable

import numpy as np

from tiler.machine.call import Local
from tiler.machine.registers.steps import Form, Function
from tiler.modelling.dtypes import DTYPES
from tiler.source.recording.places import Places
from tiler.source.recording.runtime import DTYPE_NAMES, bytes_at, runtime

_SITE_WORDS = 6
_STEP = np.dtype(
    [
        ("scalar", "i8"),
        *[(name, "i4") for name in ("form", "address", "mask", "kept")],
        ("sources", "i4", 3),
        ("after", "i4"),
    ]
)


def function_of(digest: int, places: Places, buffer_name: Callable[[int], str]) -> Function:
    """One of the running launch's. `buffer_name` takes the place of an InitBuffer."""
    start = runtime().tiler_function(digest)
    sites, steps = bytes_at(start, 16).view(np.int64).tolist()
    words = bytes_at(start + 16, 8 * _SITE_WORDS * sites).view(np.int64)
    forms = []
    for name, form, place, begin, end, made_at in words.reshape(-1, _SITE_WORDS).tolist():
        dtype, source, mode, registers, opaque = form.to_bytes(5, "little")
        types = DTYPES[DTYPE_NAMES[dtype]], DTYPES[DTYPE_NAMES[source]]
        buffer = Local(DTYPES["uint8"], begin, begin, end, buffer_name(made_at))
        text = ctypes.string_at(name).decode()
        forms.append(Form(text, *types, mode, registers, bool(opaque), buffer, places[place]))
    data = bytes_at(start + 16 + words.nbytes, steps * _STEP.itemsize)
    return Function(forms, data.copy().view(_STEP))
