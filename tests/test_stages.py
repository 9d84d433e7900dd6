"""The quick search's stages, beam and pruning, against a plain enumeration."""

from itertools import product

import numpy as np
import pytest

from cost_models.launch import Cost
from cost_models.socs import SOCS
from tiler.modelling import Plan, lookup
from tiler.search.grid import BEAM, best_of_grid, grid_candidates
from tiler.search.point import Point
from tiler.search.task import Task


def task(cycles, **pins):
    def model(s, problem, soc):
        return Plan(1, Cost(cycles(s), dict, int), dict)

    return Task(model, None, SOCS["Ascend910B2"], pins)


def tabled(table, stages, legal=None):
    """One choice for each axis of `table`, which holds the costs."""

    def cycles(s):
        index = 0
        for name, size, stage in zip("abcd", table.shape, stages, strict=False):
            index = index * size + s.choose(name, 0, size - 1, stage=stage)
        if legal is not None:
            s.require("legal", lookup(index, legal.ravel().tolist()) == 1)
        return lookup(index, table.ravel().tolist())

    return cycles


def beam_search(table, legal, stages):
    beam = [(0,) * table.ndim]
    for stage in sorted({0, *stages}):
        free = [
            range(n) if at == stage else None for n, at in zip(table.shape, stages, strict=True)
        ]
        points = [
            point
            for kept in beam
            for point in product(*(axis or [at] for axis, at in zip(free, kept, strict=True)))
        ]
        beam = sorted((point for point in points if legal[point]), key=table.__getitem__)[:BEAM]
    return beam[0] if beam else None


@pytest.mark.parametrize("seed", range(60))
def test_stages_are_a_beam_search(seed):
    rng = np.random.default_rng(seed)
    shape, stages = rng.integers(1, 7, 4), rng.integers(0, 4, 4).tolist()
    table = rng.permutation(shape.prod()).reshape(shape)
    legal = (rng.random(shape) < 0.8).astype(int)
    best = best_of_grid(task(tabled(table, stages, legal)))
    found, expected = best and tuple(best.choices.values()), beam_search(table, legal, stages)
    # Where a stage leaves nothing, the evolutionary search may still find something.
    assert found == expected or (expected is None and legal[found])


def test_a_later_stage_can_overturn_the_leader():
    best = best_of_grid(task(tabled(np.array([[5, 5], [6, 1]]), [0, 1])))
    assert best == (1, {"a": 1, "b": 1})


def test_ties_go_to_the_first_values():
    best = best_of_grid(task(tabled(np.zeros((3, 3, 3), int), [0, 1, 2])))
    assert best.choices == {"a": 0, "b": 0, "c": 0}


def test_a_later_choice_may_come_first_and_steer_an_earlier_one():
    def cycles(s):
        late = s.choose("late", 1, 4, stage=1)
        early = s.choose("early", 1, 99, tries=lambda k: late * (k + 1), count=3)
        return 100 - early

    assert best_of_grid(task(cycles)) == (88, {"late": 4, "early": 12})


def test_a_pinned_choice_does_not_wait_for_its_stage():
    table = np.full((BEAM + 4, 3), 50)
    table[-1] = 60, 70, 1
    assert best_of_grid(task(tabled(table, [0, 1]))).cycles == 50
    assert best_of_grid(task(tabled(table, [0, 1]), b=(1, 2))).cycles == 1


def test_candidates_are_distinct_sorted_and_priced_right():
    table = np.random.default_rng(0).permutation(125).reshape(5, 5, 5)
    staged = task(tabled(table, [0, 1, 2]))
    found = grid_candidates(staged, 20)
    costs = [candidate.cycles for candidate in found]
    assert costs == sorted(set(costs))
    assert len(costs) == 20
    assert costs == [staged.run(Point(c.choices, strict=True)).cost.cycles for c in found]


def test_a_bound_skips_only_the_branches_that_cannot_win():
    def cycles(s):
        base = s.branch("base", [20, 30, 10])
        extra = s.choose("extra", 0, 3)
        s.require("legal", (base != 30) | (extra > 0))
        cost = base + extra - 25 * (base == 30) * (extra == 0)
        s.at_least(lambda: cost)
        return cost

    assert best_of_grid(task(cycles)) == (10, {"base": 10, "extra": 0})
    assert len(grid_candidates(task(cycles), 99)) == 11
