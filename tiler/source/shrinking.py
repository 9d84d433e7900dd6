"""Looks for the smallest case that has a fault."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from tiler.errors import TilerError
from tiler.source.case import Case
from tiler.source.operator import Operator
from tiler.source.sizes import first_where, sizes_along

_POWERS = frozenset(2**exponent + more for exponent in range(40) for more in (0, 1))


def smallest(operator: Operator, case: Case, fails: Callable[[Case], bool], seconds: float) -> Case:
    """Climbs each axis from 1 until it `fails`, and then halves the last step.

    A fault may come and go with the size, so a still smaller case may have it too.
    """
    deadline = time.process_time() + seconds

    def fails_at(start: Case, axis: int, size: int) -> bool:
        nonlocal case
        with suppress(TilerError):
            if time.process_time() < deadline and fails(
                smaller := operator.resized(start, size, axis)
            ):
                case = smaller
                return True
        return False

    for axis in range(len(case.shape)):
        start, low, high = case, 0, case.shape[axis]
        if high == 1 or time.process_time() > deadline:
            continue
        changes = sizes_along(operator, start, axis, changes=True)
        for size in sorted(_POWERS.union(changes)):
            if size >= high or fails_at(start, axis, size):
                high = min(size, high)
                break
            low = size
        first_where(partial(fails_at, start, axis), low, high)
    return case
