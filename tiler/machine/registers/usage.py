"""How much of each register matters. A load moves 256 B, but a ragged tail uses only some."""

from math import ceil

import numpy as np

from cost_models.ops import round_up
from cost_models.socs import REGISTER_BYTES
from tiler.machine.api.entry import Array
from tiler.machine.execute import Memory
from tiler.machine.registers.steps import (
    FIRST_STEP,
    KINDS,
    MOVES,
    Batch,
    Form,
    Function,
)

# Each round follows values one step further back. Stopping early only overstates what is used.
_MAX_ROUNDS = 48


def mask_extents(function: Function, by_form: list[Array]) -> tuple[Array, Array]:
    """For each step, the bits of its mask up to the last that is set, and whether that is known."""
    steps = function.steps
    extents = np.full(FIRST_STEP + len(steps), REGISTER_BYTES)
    known = np.arange(len(extents)) < FIRST_STEP
    for form, numbers in zip(function.forms, by_form, strict=True):
        if (kind := KINDS[form.name]).makes_mask:
            _, firsts, same = np.unique(steps["scalar"][numbers], True, True)
            masks = kind.meaning(Batch(form, steps[numbers[firsts]], steps, Memory({})))
            assert masks is not None
            last = (masks.view(np.uint8) * np.arange(1, REGISTER_BYTES + 1)).max(1)
            extents[FIRST_STEP + numbers], known[FIRST_STEP + numbers] = last[same], True
    return extents[steps["mask"]], known[steps["mask"]]


def used_bytes(function: Function, extents: Array) -> Array:
    """For each step, how many of its register's first bytes can reach UB: for a store those that
    it writes, and for any other step those of its result that a later one needs."""
    forms, steps = function
    whole = max(form.width for form in forms)
    traits = np.array([_traits(form, whole) for form in forms])
    lane, registers, masked, most, twice_factor, more, stores = traits.T[:, steps["form"]]
    most = np.where(masked, np.minimum(round_up(extents * registers, lane), most), most)
    counted = np.array([form.name == "StoreUnAlign" for form in forms])[steps["form"]]
    most = np.where(counted, np.minimum(steps["scalar"], most), most)
    sources, kept = np.ascontiguousarray(steps["sources"].T), steps["kept"]
    sources, merges = sources[sources.max(1) >= FIRST_STEP], np.flatnonzero(kept >= FIRST_STEP)
    used = np.full(FIRST_STEP + len(steps), whole)
    for _ in range(_MAX_ROUNDS):
        own = round_up(used[FIRST_STEP:], lane)
        taken = np.minimum(own * twice_factor // 2 + more, most)
        before, used = used, np.zeros_like(used)
        for source in sources:
            np.maximum.at(used, source, taken)
        np.maximum.at(used, kept[merges], own[merges])
        used[steps["mask"]] = whole
        if np.array_equal(used, before):
            break
    return np.where(stores, most, np.minimum(used[FIRST_STEP:], most))


def _traits(form: Form, whole: int) -> tuple[int, ...]:
    kind, move = KINDS[form.name], MOVES.get(form.name)
    lane, most = max(form.dtype.itemsize, form.source.itemsize), whole
    masked = kind.masked and form.name != "GatherB"  # its indices are not in its result's lanes
    if move and form.name == "StoreAlign":
        offsets, _, lane = move.route(form)
        if not lane:
            masked, lane, most = False, 1, int(np.count_nonzero(offsets >= 0))
    factor, more = kind.needs(form) if kind.needs else (0, whole)
    return lane, form.registers, masked, most, ceil(2 * factor), more, bool(move and move.stores)
