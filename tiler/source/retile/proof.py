"""Runs a derived model's tilings on the real kernel, since the host's answers may be misread."""

import random
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from cost_models.ops import ceil_div
from cost_models.socs import host_view
from tiler.errors import Infeasible
from tiler.source.case import Case
from tiler.source.host import Refused, Tiled
from tiler.source.retile.plans import Derived, Plan, Split
from tiler.source.retile.trials import Trials

FEW_CORES = 3  # on which a short run has several tiles too
_EDGE_DRAWS, _MOST_EDGE_CORES, _MOST_EDGE_TILES = 200, 7, 3


class Underivable(Infeasible):
    """The struct is no split over cores and tiles that tiler can follow."""


def proven(trials: Trials, model: Derived, may_grow: bool) -> Derived:
    """With the splits that run right, and how its buffers grow. Raises Underivable for none.

    With `may_grow`, the tile may be larger than the host's if the UB has room.
    """
    right = tuple(split for split in model.splits if _has_sound_edges(trials, model, split))
    model, ub_bytes = replace(model, splits=right), host_view(trials.operator.soc).ub_bytes
    grain, own_largest = model.sizes.tile_grain, model.sizes.largest_tile
    few = max(min(own_largest // grain // 4, 8), 1) * grain
    (small, less), (large, more) = (
        _allocation(trials, model, tile) for tile in (few, min(2 * few, own_largest))
    )
    if more <= less:
        return model
    step = ceil_div((more - less) * grain, large - small)
    fixed = max(less - small // grain * step, 0)
    sizes = model.sizes._replace(fixed_bytes=fixed, grain_bytes=step)
    if may_grow and (fitting := (ub_bytes - fixed) // step * grain) > own_largest:
        with suppress(Infeasible):
            tile, allocated = _allocation(trials, model, fitting)
            if allocated <= ub_bytes:
                sizes = sizes._replace(largest_tile=max(tile, own_largest))
    return replace(model, sizes=sizes)


def _has_sound_edges(trials: Trials, model: Derived, split: Split) -> bool:
    """Whether no way for shares and tiles to end brings in a fault.

    Two formulas may agree on all of the host's answers and differ there. And a kernel may count on
    what its host always does, such as big cores with just one row more than small ones.
    """
    model = _with_tile(model, model.sizes.tile_grain)
    for total, plan in _edges(model, split, host_view(trials.operator.soc).ub_bytes):
        with suppress(Refused, Infeasible):  # the copy too keeps the host's tiling there
            case = trials.family.at(total)
            own = trials.operator.tile(case)
            ours = own._replace(launch=model.rewritten(own.launch, case.leading.elements, plan))
            if faults := trials.trial(case, ours).faults:
                own_kinds = {fault.kind for fault in trials.trial(case, own).faults}
                if any(fault.kind not in own_kinds for fault in faults):
                    return False
    return True


def _edges(model: Derived, split: Split, ub_bytes: int) -> Iterator[tuple[int, Plan]]:
    """A size in elements and a plan for each such way."""
    draw, seen, sizes = random.Random(0), set(), model.sizes
    for _ in range(_EDGE_DRAWS):
        plan = Plan(split, draw.randint(2, _MOST_EDGE_CORES), ub_bytes)
        whole = plan.cores * draw.randint(1, _MOST_EDGE_TILES) * sizes.tile_grain
        total = whole + draw.choice((0, 1, -1)) * draw.choice((1, sizes.unit, sizes.line))
        v = model.values(max(total, 1) * model.row, plan)
        big, small, tile = v["big"], v["small"], v["tile"]
        ends = big % tile == 0, small % tile == 0, small < tile, v["total"] == v["padded"]
        edge = *ends, v["big_cores"] == 0, ceil_div(big, tile) == ceil_div(small, tile)
        if edge not in seen:
            seen.add(edge)
            yield v["total"] * model.row, plan


def _allocation(trials: Trials, model: Derived, most_tile: int) -> tuple[int, int]:
    """A tile, and the UB that the kernel takes for it. Raises Underivable if it runs wrong."""
    model, share = _with_tile(model, most_tile), 3 * most_tile - model.sizes.unit
    for shortfall in (5, 0):  # a ragged end, where the kernel can take one
        case = trials.family.at((FEW_CORES * share - shortfall) * model.row)
        own, total = trials.operator.tile(case), case.leading.elements
        for split in model.splits:
            plan = Plan(split, FEW_CORES, host_view(trials.operator.soc).ub_bytes)
            ours = own._replace(launch=model.rewritten(own.launch, total, plan))
            run = trials.run(case, ours)
            if run.verdict.ok and run.stream and _like_the_hosts(trials, case, ours):
                buffers = (each for program in run.stream.programs for each in program.buffers)
                return model.values(total, plan)["tile"], max((b.end for b in buffers), default=0)
    raise Underivable("the kernel does not compute the same with the fields as they were read")


def _like_the_hosts(trials: Trials, case: Case, ours: Tiled) -> bool:
    all_bytes = host_view(trials.operator.soc).ub_bytes
    for ub_bytes in (None, all_bytes // 2, all_bytes // 5):
        own = trials.operator.tile(case, None, ub_bytes)
        if not trials.trial(case, own).faults:
            return trials.computes_the_same(case, ours, own)
    return False


def _with_tile(model: Derived, most_tile: int) -> Derived:
    return replace(model, sizes=model.sizes._replace(largest_tile=most_tile))
