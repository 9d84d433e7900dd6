"""Checks a model over the whole range of a pattern's sizes, as generated code replays nothing."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import prod
from random import Random

from tiler.answer import Search
from tiler.emit.pattern import Pattern, hold_tensors_to_limit
from tiler.errors import Infeasible, InvalidRequest, ModelError, TilerError
from tiler.ir.exact import value_at
from tiler.ir.expr import Expr
from tiler.ir.graph import Branch
from tiler.kernels.kernel import OwnRun
from tiler.kernels.registry import find_kernel
from tiler.modelling import Plan
from tiler.modelling.structs import FieldOverflow
from tiler.search.grid import best_of_grid
from tiler.search.point import Point
from tiler.solver import checked
from tiler.solver.building import build, task_of

_SMALL = (1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 33, 64, 65, 129, 256, 1001)  # around blocks and lines
_RANDOM_SAMPLES = 48
_MOST_EDGES = 2  # to look for along one line of sizes
_BY_GRID = Search("grid", "best_of_grid")

Sizes = tuple[int, ...]


def check_samples(pattern: Pattern) -> list[str]:
    """Raises ModelError if a sample fails its replay. It returns the notes that they bring up."""
    sampler = _Sampler(pattern)
    for line in _lines(pattern):
        found = [(sizes, sampler.has_tiling(sizes)) for sizes in line]
        ends = [(a, b) for (a, has), (b, next_has) in pairwise(found) if has and not next_has]
        for last, refused in ends[-_MOST_EDGES:]:
            sampler.find_edge(last, refused)
    rng = Random(0)
    for _ in range(_RANDOM_SAMPLES if pattern.names else 0):
        bits, shares = rng.uniform(0, 40), [rng.random() for _ in pattern.names]
        sampler.has_tiling(tuple(int(2 ** (bits * share / sum(shares))) for share in shares))
    return list(sampler.notes.values())


def check_trace(pattern: Pattern, branches: Sequence[Branch]) -> None:
    """Raises ModelError if the model acted otherwise on symbols than it does on numbers."""
    # --op-host wraps a kernel so that its shape is the problem's numbers. `at` would validate those
    # as a real shape, so they are bound unchecked.
    kernel = pattern.request.kernel
    request_at = pattern.at if find_kernel(kernel.name) is kernel else pattern.bound
    for size in (1, 48, 1001, 65536):
        sizes = [size] * len(pattern.names)
        try:
            hold_tensors_to_limit(request := request_at(sizes))
            task = task_of(request)._replace(origin=None)  # so no trace is shared
            if (best := best_of_grid(task)) is None:
                continue
            plan = task.run(Point(best.choices, strict=True))
            build(request, task, best.choices, _BY_GRID)  # its faults show elsewhere
        except TilerError:
            continue
        at = {f"dims[{place}]": size for place in range(len(sizes))} | best.choices
        if not any(_gives(branch, at, plan) for branch in branches):
            raise ModelError(f"at sizes of {size} it differs from its trace, as by `isinstance`")


def _gives(branch: Branch, at: dict[str, int], plan: Plan) -> bool:
    if not (branch.taken.items() <= at.items() and set(branch.order) <= at.keys()):
        return False
    if not all(value_at(rule.holds, at) for rule in branch.rules):
        return False
    fields = zip(branch.result.values, branch.result.struct.flatten(plan.fields()), strict=True)
    return value_at(branch.cycles, at) == plan.cost.cycles and all(
        value_at(traced, at) == value for traced, value in fields if isinstance(traced, int | Expr)
    )


def _lines(pattern: Pattern) -> Iterator[list[Sizes]]:
    """Rising sizes: all together, and then each alone."""
    count = len(pattern.names)
    ladder = [*_SMALL, *((1 << bits) + bits % 4 - 1 for bits in range(11, 41, 2)), (1 << 40) + 1]
    yield [(size,) * count for size in ladder]
    for axis in range(count if count > 1 else 0):
        yield [tuple(size if at == axis else 48 for at in range(count)) for size in ladder[::2]]
        yield [tuple(size if at == axis else 1 for at in range(count)) for size in ladder[1::6]]


class _Sampler:
    def __init__(self, pattern: Pattern) -> None:
        self._pattern = pattern
        self._known: dict[Sizes, bool] = {}
        self.notes: dict[str, str] = {}

    def find_edge(self, last: Sizes, refused: Sizes) -> None:
        """Checks the largest sizes with a tiling, where a buffer or a field is at its limit."""
        while (middle := tuple((a + b) // 2 for a, b in zip(last, refused, strict=True))) != last:
            if self.has_tiling(middle, replay=False):
                last = middle
            else:
                refused = middle
        self.has_tiling(last)

    def has_tiling(self, sizes: Sizes, *, replay: bool = True) -> bool:
        if sizes in self._known:
            return self._known[sizes]
        where = ", ".join(map("{} = {}".format, self._pattern.names, sizes)) or "its sizes"
        try:
            request = self._pattern.at(sizes)
            task = task_of(request)
            best = best_of_grid(task)
        except (Infeasible, InvalidRequest):
            return False
        try:
            tiling = best and build(request, task, best.choices, _BY_GRID)
            own = request.kernel.replay
            if isinstance(own, OwnRun) and prod(request.shape) > own.quick_elements:
                self.notes["large"] = f"Not run on its source above {own.quick_elements} elements."
            elif tiling and replay:
                for note in checked(tiling, "bounds").notes:
                    self.notes.setdefault(re.sub(r"\d+", "", note), f"With {where}: {note}")
        except (Infeasible, ModelError) as error:
            if not isinstance(error.__cause__, FieldOverflow):  # which generated code refuses
                raise ModelError(f"with {where}, {error}") from error
            tiling = None
        if replay:
            self._known[sizes] = tiling is not None
        return tiling is not None
