"""Answers one request from an operator's source. It loads the operator, so it runs in a child."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from cost_models.launch import memory, start_up
from cost_models.simulator import simulate
from cost_models.socs import Soc
from tiler.answer import Estimate
from tiler.errors import Infeasible
from tiler.modelling.structs import Struct
from tiler.source.case import Case
from tiler.source.definition import Definition
from tiler.source.host import Refused, Tiled
from tiler.source.operator import open_operator
from tiler.source.replaying import Asked, allocated_ub, case_of
from tiler.source.retile.family import family_of, guessed_families
from tiler.source.retile.plans import Plan, Split
from tiler.source.retile.search import LEAST_UB_BYTES, Searcher
from tiler.source.retile.size_classes import Judge

_KEPT_SEARCHERS = 64
_searchers: list[tuple[object, Searcher]] = []


class Found(NamedTuple):
    """`own_us` is the simulated time of the operator's own tiling, unless that has a fault.

    `ub_bytes` is what the kernel's buffers take.
    """

    plan: Plan
    tiled: Tiled
    struct: Struct
    cost: Estimate
    own_us: float | None
    notes: list[str]
    ub_bytes: int


class Outline(NamedTuple):
    """What a kernel needs of the operator. `example` is a request that its host takes."""

    definition: Definition
    dtypes: list[str]
    example: Case | None


def outline(folder: str, soc: str, op_type: str, root: str) -> Outline:
    operator = open_operator(folder, soc, op_type, root)
    try:
        example = next(guessed_families(operator, operator.definition.combinations()[0])).base
    except (Refused, IndexError):
        example = None
    return Outline(operator.definition, [dtype.name for dtype in operator.dtypes], example)


def own_struct(asked: Asked) -> Struct:
    searcher, case = _searcher(asked, None)
    return searcher.operator.struct(case, searcher.operator.tile(case).launch)


def best(asked: Asked, soc: Soc, limits: Plan, pins: Mapping[str, Sequence[int]]) -> Found:
    """The fastest plan within `limits` that brings in no fault, which may be the operator's own."""
    searcher, case = _searcher(asked, soc)
    if limits == searcher.own and not pins:
        return planned(asked, soc, Judge(searcher).settle_case(case).plan or searcher.own)
    if limits.ub_bytes < LEAST_UB_BYTES:  # a host would give an empty tile, and the kernel hang
        raise Infeasible(f"an operator's source needs at least {LEAST_UB_BYTES} B of UB")
    values = {
        name: [value for value in pins.get(name, ladder) if 0 < value <= getattr(limits, name)]
        for name, ladder in searcher.ladders(limits).items()
    }
    for name in (name for name, allowed in values.items() if not allowed):
        raise Infeasible(f"{name} must be from 1 to {getattr(limits, name)}", (f"pin.{name}",))
    splits = [split for split in searcher.splits if split in pins.get("split", Split)]
    if not splits:
        why = searcher.why_underived or f"it has {sorted(map(int, searcher.splits))}"
        raise Infeasible(f"the operator has no such split: {why}", ("pin.split",))
    start = searcher.first_guess(case)
    found = (_best_within(searcher, case, start._replace(split=s), values, limits) for s in splits)
    if not (plans := [plan for plan in found if plan]):
        within = f"{limits.cores} cores and {limits.ub_bytes} B of UB"
        raise Infeasible(f"the operator gives no tiling within {within}")
    return planned(asked, soc, min(plans, key=lambda plan: searcher.score(case, plan)))


def _best_within(
    searcher: Searcher, case: Case, start: Plan, values: dict[str, list[int]], limits: Plan
) -> Plan | None:
    """A host may ignore the chip that it is shown, or leave a buffer out of its budget."""
    while values["ub_bytes"]:
        plan = searcher.best(case, start, values)
        if not 0 < searcher.block_dim(case, plan) <= limits.cores:
            return None
        trial = searcher.trial(case, plan)
        if allocated_ub(trial.trace) <= limits.ub_bytes:
            return plan
        values = values | {"ub_bytes": [n for n in values["ub_bytes"] if n < plan.ub_bytes]}
    return None


def planned(asked: Asked, soc: Soc, plan: Plan) -> Found:
    """Raises Infeasible if the kernel has a fault with it."""
    searcher, case = _searcher(asked, soc)
    try:
        tiled = searcher.tiled(case, plan)
    except Refused as refusal:
        raise Infeasible(str(refusal)) from None
    trial = searcher.trials.trial(case, tiled)
    if trial.faults or trial.trace is None:
        kinds = tuple(fault.kind for fault in trial.faults)
        raise Infeasible(f"no tiling was found that avoids a fault: {trial.faults[0]}", kinds)
    own = searcher.own_trial(case)
    notes = [f"the operator's own tiling has a fault: {fault}" for fault in own.faults[:1]]
    notes += [f"{key} is a guess" for key in case.guessed if not searcher.family.flat]
    simulation = simulate(trial.trace, soc)
    busy = simulation.busy_us | {"memory": simulation.memory_us, "launch": simulation.launch_us}
    read, written = (
        sum(t.elements * t.dtype.itemsize for tensors in side for t in tensors)
        for side in (case.inputs, case.outputs)
    )
    floor_us = (start_up(soc, 1) + memory(soc, read=read, written=written)) / soc.mhz
    cost = Estimate(
        simulation.time_us,
        max(busy, key=busy.__getitem__),
        min(floor_us, simulation.time_us),
        tuple(busy.items()),
    )
    struct = searcher.operator.struct(case, tiled.launch)
    return Found(
        plan,
        tiled,
        struct,
        cost,
        None if own.faults else own.time_us,
        notes,
        allocated_ub(trial.trace),
    )


def _searcher(asked: Asked, soc: Soc | None) -> tuple[Searcher, Case]:
    """One for each family and chip, which keeps the model that it has derived."""
    operator, case = open_operator(*asked.operator), _case(asked)
    soc = soc or operator.soc
    key = asked.operator, soc.warm, soc.in_model, tuple(vars(soc.constants).values())
    for known, searcher in _searchers:
        if known == key and searcher.family.holds(case):
            return searcher, case
    _searchers.insert(0, (key, Searcher(family_of(operator, case), soc=soc)))
    del _searchers[_KEPT_SEARCHERS:]
    return _searchers[0][1], case


@lru_cache(maxsize=16)
def _case(asked: Asked) -> Case:
    operator = open_operator(*asked.operator)
    case, own = case_of(operator, asked)
    if own is None:
        operator.tile(case)  # raises the host's refusal
    return case
