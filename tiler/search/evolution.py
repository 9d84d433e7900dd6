"""A short, seeded evolutionary search, for pins that make the tries of other choices poor.

In a candidate, each choice either takes the value that the model's `tries` give, or has one of its
own. A child changes a few choices of its parent. The choices that still follow their tries then
adapt, since tries are computed from earlier choices.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from cost_models.ops import Int
from tiler.ir.arrays import Block, Column, Program
from tiler.ir.expr import Scope
from tiler.ir.graph import Branch
from tiler.ir.node import inputs_of
from tiler.ir.operations import add, equal
from tiler.ir.walk import Copier
from tiler.search.task import Candidate

_GAIN = 0.002  # the least that counts as progress
_CHANGED = 0.1  # the share of the children in which one choice, or one step, is changed
# Quantiles of the factor by which a value is changed: up to 3, but mostly near 1.
_FACTORS = (0, 0.25, 0.45, 0.8, 1), (0, 0.35, 0.9, 1.1, 3)
_FOLLOWS = np.iinfo(np.int64).min  # in place of a value of its own


class Effort(NamedTuple):
    """It stops after `patience` generations in a row without progress."""

    children: int = 2048
    parents: int = 48
    generations: int = 24
    patience: int = 2


class Genes(NamedTuple):
    """A column for each step, by its label, and for each choice's own values, by its name."""

    steps: dict[str, Column]
    own: dict[str, Column]

    def at(self, places: Any) -> "Genes":
        return Genes(*({name: column[places] for name, column in part.items()} for part in self))


def evolve(
    branch: Branch,
    sizes: Mapping[str, int],
    pins: Mapping[str, Sequence[int]],
    steps: Mapping[str, Column],
    effort: Effort = Effort(),  # noqa: B008
) -> list[Candidate]:
    """Legal candidates, cheapest first. `steps` are those of the first parents, by label."""
    random = np.random.RandomState(0)  # unlike a Generator, the same in every NumPy
    parents, count = Genes(dict(steps), {}), len(next(iter(steps.values()), [0]))
    record, waited = (np.inf, np.inf), 0
    for _ in range(effort.generations):
        genes = parents.at(np.arange(effort.children) % count)
        scored = Generation(genes, count, effort.children, random).score(branch, sizes, pins)
        if scored is None:
            return []
        values, cycles, broken = scored
        order = np.lexsort((cycles, broken))
        # Keep one child for each cost: equal costs nearly always mean near-copies, which would
        # crowd out the rest.
        best = order[np.diff(cycles[order], prepend=-1) != 0][: effort.parents]
        parents, count = genes.at(best), len(best)
        waited += 1
        if (broken[best[0]], cycles[best[0]] * (1 + _GAIN)) < record:
            record, waited = (broken[best[0]], cycles[best[0]]), 0
        if waited >= effort.patience and not record[0]:
            break
    return [
        Candidate(
            cycles.item(i),
            {n: values[n].item(i) if n in values else branch.taken[n] for n in branch.order},
        )
        for i in best
        if not broken[i]
    ]


class Generation(NamedTuple):
    """`size` copies of the parents' genes. The first `unchanged` stay as they are."""

    genes: Genes
    unchanged: int
    size: int
    random: "np.random.RandomState"

    def score(
        self, branch: Branch, sizes: Mapping[str, int], pins: Mapping[str, Sequence[int]]
    ) -> tuple[dict[str, Column], Column, Any] | None:
        """Changes the genes. It returns the choices, the cycles, and how illegal each child is."""
        program, new_steps = branch.cached("evolution", lambda: _program(branch))
        run, values = program.start(sizes), {}
        if not run.next()[0]:
            return None
        previous: list[Column] = []
        for choice, labels in zip(branch.choices, new_steps, strict=True):
            own = self.genes.own.setdefault(choice.name, np.full(self.size, _FOLLOWS))
            own[retried := self._some()] = _FOLLOWS
            for label in labels:
                previous = [self._step(label, run.next(*previous)[0], retried)]
            lo, hi, tried = run.next(*previous)
            if choice.name in pins:
                listed = np.array([pin for pin in pins[choice.name] if lo <= pin <= hi], np.int64)
                if not len(listed):
                    return None
                step = self._step(f"pin of {choice.name}", len(listed), retried)
                value = listed.take(step, mode="clip")
            else:
                value, moved = np.where(own == _FOLLOWS, tried, own), self._some()
                own[moved] = value[moved] = self._near(value[moved]).clip(lo, hi)
            values[choice.name], previous = value, [value]
        cycles, failed, *amounts = run.next(*previous)
        cycles = np.broadcast_to(cycles, self.size)
        broken = failed + (cycles <= 0) * 1.0
        # A capacity counts by the share that is missing, so that shrinking a tile is progress.
        for need, have in zip(amounts[::2], amounts[1::2], strict=True):
            broken += np.maximum(need - have, 0) / np.maximum(need, 1)
        return values, cycles, broken

    def _some(self) -> Column:
        return self.random.randint(self.unchanged, self.size, int(self.size * _CHANGED))

    def _step(self, label: str, count: Any, retried: Column) -> Column:
        step = self.genes.steps.setdefault(label, np.zeros(self.size, np.int64))
        count = np.maximum(count[retried] if np.ndim(count) else count, 1)
        step[retried] = self.random.randint(1 << 30, size=len(retried)) % count
        return step

    def _near(self, value: Column) -> Column:
        """Other values, mostly close, each rounded to a multiple of some power of two."""
        draw, roundness = self.random.random_sample((2, len(value)))
        wanted = np.maximum(value, 1) * np.interp(draw, *_FACTORS)
        unit = 1 << (np.frexp(wanted + 1)[1] * np.sqrt(roundness)).astype(np.int64)
        rounded: Column = np.rint(wanted / unit).astype(np.int64) * unit
        return rounded


def _program(branch: Branch) -> tuple[Program, list[list[str]]]:
    """Makes one choice after the other. With it come the steps that each is the first to read."""
    copy = Copier(Scope())
    rules = [(rule, copy(rule.holds)) for rule in branch.rules]
    on_sizes = [holds for _, holds in rules if type(holds) is int or holds.is_of_sizes]
    blocks = [Block([], [equal(reduce(add, on_sizes, 0), len(on_sizes))])]
    previous: list[Int] = []
    left, new_steps = list(branch.steps), []
    for choice in branch.choices:
        labels = []
        while any(step.variable.inputs & inputs_of(choice.tried) for step in left):
            step = left.pop(0)
            blocks.append(Block(previous, [copy(step.count)]))
            previous = [copy(step.variable)]
            labels.append(step.variable.label)
        blocks.append(Block(previous, [copy(choice.lo), copy(choice.hi), copy(choice.tried)]))
        previous = [copy(choice.variable)]
        new_steps.append(labels)
    failed = reduce(add, (equal(holds, 0) for rule, holds in rules if not rule.amounts), 0)
    amounts = [copy(amount) for rule, _ in rules if rule.amounts for amount in rule.amounts[:2]]
    blocks.append(Block(previous, [copy(branch.cycles), failed, *amounts]))
    return Program(blocks), new_steps
