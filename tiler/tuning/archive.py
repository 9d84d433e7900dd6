"""A few thousand tilings, each the model's best of its kind, from one evolutionary search.

A kind, or niche, is a number of cores with one tile size or with its alignment. So wherever a
device has a cliff, and whatever it charges for a core, a tiling near its best is here.
The method is known as MAP-Elites.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from cost_models.launch import weighted
from tiler.ir.arrays import Column
from tiler.ir.graph import Branch
from tiler.search.evolution import Generation, Genes
from tiler.search.graphs import graph_of
from tiler.search.stages import may_take
from tiler.search.task import Task
from tiler.tuning.batch import Batch
from tiler.tuning.columns import Columns, is_tile_size

_CHILDREN = 2048
_GENERATIONS_PER_CHOICE = 2
_SIZES_PER_DOUBLING, _CORES_PER_DOUBLING = 8, 5
# A tiling is dropped if it takes so many times as long as the best on as many cores or fewer.
_SLOWEST = 2


class Archive(NamedTuple):
    """A row for each tiling. `names` are the choices of its branch, and `values` hold them."""

    columns: Columns
    names: list[list[str]]
    values: dict[str, Column]

    def choices(self, row: int) -> dict[str, int]:
        return {name: self.values[name].item(row) for name in self.names[row]}


def archive_of(task: Task, risk: int) -> Archive:
    """Of the legal tilings that keep to the task's pins, and to this level of `Cost.risking`."""
    branches, sizes = graph_of(task)
    with np.errstate(all="ignore"):  # an illegal child may overflow
        bred = [(b, _elites(b, sizes, task)) for b in branches if _is_open(b, task)]
    every_name = dict.fromkeys(name for branch in branches for name in branch.order)
    parts, names = [np.zeros((2 + len(every_name), 0), np.int64)], []
    for branch, values in bred:
        if values:
            count = len(next(iter(values.values())))
            values |= {name: np.full(count, value) for name, value in branch.taken.items()}
            plan = Batch(values).plan(task)
            cycles = plan.cost.cycles // weighted(1, plan.cost.risk)
            columns = (cycles, plan.block_dim, *(values.get(name, 0) for name in every_name))
            allowed = np.broadcast_to(plan.cost.risk <= risk, count)
            parts.append(np.array([np.broadcast_to(each, count)[allowed] for each in columns]))
            names += [branch.order] * int(allowed.sum())
    cycles, cores, *chosen = np.hstack(parts)
    values = dict(zip(every_name, chosen, strict=True))
    choices = {name: column.astype(float) for name, column in values.items()}
    times_us = np.maximum(cycles, 1) / task.soc.mhz
    return Archive(Columns(times_us, cores.astype(float), choices), names, values)


def _is_open(branch: Branch, task: Task) -> bool:
    """A branch that the quick search takes only under a pin counts too: the others may be slow."""
    pins = {name: [value] for name, value in branch.taken.items()} | dict(task.pins)
    return may_take(branch, pins)


def _elites(branch: Branch, sizes: Mapping[str, int], task: Task) -> dict[str, Column]:
    """A column for each choice; empty if the search meets no legal tiling."""
    random = np.random.RandomState(0)  # unlike a Generator, the same in every NumPy
    parents, count = Genes({}, {}), 1
    values: dict[str, Column] = {}
    cycles: Column = np.zeros(0, np.int64)
    for _ in range(_GENERATIONS_PER_CHOICE * len(branch.choices)):
        genes = parents.at(random.randint(count, size=_CHILDREN))
        scored = Generation(genes, 0, _CHILDREN, random).score(branch, sizes, task.pins)
        if scored is None:
            break
        new_values, new_cycles, broken = scored
        legal = np.flatnonzero(broken == 0)
        if not values and not len(legal):
            parents, count = genes.at([np.argmin(broken)]), 1
            continue
        old = parents if values else Genes({}, {})
        genes = Genes(*(_joined(a, b, legal) for a, b in zip(old, genes, strict=True)))
        values = _joined(values, new_values, legal)
        cycles = np.concatenate([cycles, new_cycles[legal]])
        kept = _best_of_each_niche(values, cycles)
        parents, count, cycles = genes.at(kept), len(kept), cycles[kept]
        values = {name: column[kept] for name, column in values.items()}
    return values


def _joined(old: dict[str, Column], new: dict[str, Column], rows: Column) -> dict[str, Column]:
    return {
        name: np.concatenate([old[name], column[rows]]) if old else column[rows]
        for name, column in new.items()
    }


def _best_of_each_niche(values: dict[str, Column], cycles: Column) -> Column:
    cores = values.get("cores", np.ones_like(cycles))
    counts, places = np.unique(cores, return_inverse=True)
    least = np.full(len(counts), np.inf)
    np.minimum.at(least, places, cycles.astype(float))
    rows = np.flatnonzero(cycles <= _SLOWEST * np.minimum.accumulate(least)[places])
    rows = rows[cycles[rows].argsort(kind="stable")]
    sizes = [values[name][rows] for name in values if is_tile_size(name)]
    sizes = sizes or [values[name][rows] for name in values if name != "cores"]
    best = np.zeros(len(rows), bool)
    for niche in _niches(cores[rows], sizes):
        best[np.unique(niche, return_index=True)[1]] = True
    kept: Column = rows[best]
    return kept


def _niches(cores: Column, sizes: list[Column]) -> Iterator[Column]:
    """Each way to sort tilings into niches, as a number for each tiling."""
    yield cores
    all_at_once, near_cores = np.zeros_like(cores), _steps(cores, _CORES_PER_DOUBLING)
    for size in sizes:
        alignment = _steps(size & -size, 1)
        yield near_cores << 16 | _steps(size, _SIZES_PER_DOUBLING)
        yield near_cores << 16 | alignment
        # A tiling that moves several sizes at once tests for several cliffs in one trial.
        is_least_aligned = alignment == alignment.min()
        all_at_once = all_at_once << 8 | _steps(size, 1) << 1 | is_least_aligned
    yield all_at_once


def _steps(values: Column, per_doubling: int) -> Column:
    """Each value's place on a logarithmic scale."""
    steps: Column = np.ceil(np.log2(np.maximum(values, 1)) * per_doubling).astype(np.int64)
    return steps
