"""How much of each register matters. A load moves 256 B, but a ragged tail uses only some."""

import numpy as np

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
    steps, forms = function.steps, function.forms
    whole = max(form.width for form in forms)
    lane, registers, by_lane, masked, stores = np.array(list(map(_traits, forms))).T[
        :, steps["form"]
    ]
    under_mask = np.where(masked, -(-extents * registers // lane) * lane, whole)
    for number, form in enumerate(forms):
        if form.name == "StoreUnAlign":
            own = steps["form"] == number
            under_mask[own] = np.minimum(steps["scalar"][own], whole)
        elif form.name == "StoreAlign" and not MOVES[form.name].route(form).lane_bytes:
            moved = np.count_nonzero(MOVES[form.name].route(form).offsets >= 0)
            under_mask[steps["form"] == number] = moved
    used = np.full(FIRST_STEP + len(steps), whole)
    sources, kept = np.ascontiguousarray(steps["sources"].T), steps["kept"]
    sources = sources[sources.max(1) >= FIRST_STEP]
    merges = np.flatnonzero(kept >= FIRST_STEP)
    for _ in range(_MAX_ROUNDS):
        own = -(-used[FIRST_STEP:] // lane) * lane
        taken = np.where(by_lane, np.minimum(own, under_mask), under_mask)
        before, used = used, np.zeros_like(used)
        for source in sources:
            np.maximum.at(used, source, taken)
        np.maximum.at(used, kept[merges], own[merges])
        used[steps["mask"]] = whole
        if np.array_equal(used, before):
            break
    own = used[FIRST_STEP:]
    return np.where(stores, under_mask, np.minimum(own, under_mask))


def _traits(form: Form) -> tuple[int, int, bool, bool, bool]:
    """Its lane in bytes, its registers, whether it works by lane and under its mask, and stores."""
    uses, move = KINDS[form.name].uses, MOVES.get(form.name)
    lane = max(form.dtype.itemsize, form.source.itemsize)
    masked, by_lane = uses != "all", uses == "lanes" and form.registers == 1
    if form.name in ("StoreAlign", "StoreOdd"):
        lane = MOVES[form.name].route(form).lane_bytes
        masked, lane = lane > 0, lane or 1
    elif form.name == "GatherB":  # its indices are not in the lanes of its result
        masked = False
    return lane, form.registers, by_lane, masked, bool(move and move.stores)
