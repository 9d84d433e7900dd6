"""Predicts whether a solve or a check will be slow, so that the service can stay responsive."""

from math import prod
from typing import NamedTuple

from tiler.answer import Tiling
from tiler.checking import Answer, parse_answer
from tiler.request import Request
from tiler.search.formulation import formulate
from tiler.solver import grid_tiling
from tiler.solver.building import task_of

_FEW_PIN_COMBINATIONS = 16


class FullCheck(NamedTuple):
    """What a full check would take. `ok` is the verdict of the bounds check that foretold it."""

    tensor_bytes: int
    effort: float
    ok: bool


def quick_tiling(request: Request) -> Tiling | None:
    """The grid's answer, unchecked; None if there is none, or if long pins make the grid large."""
    return None if _search_is_long(request) else grid_tiling(request)


def is_slow(request: Request) -> bool:
    """Whether solving takes a large grid or CP-SAT. A refusal by a plain rule takes neither."""
    if quick_tiling(request) is not None:
        return False
    return _search_is_long(request) or bool(formulate(task_of(request))[0])


def weigh_full_check(answer: Answer) -> FullCheck:
    machine, verdict = parse_answer(answer).replay().run()
    return FullCheck(machine.footprint_bytes, machine.effort, verdict.ok)


def _search_is_long(request: Request) -> bool:
    pinned = prod([len(values) for _, values in request.pin])
    return pinned > _FEW_PIN_COMBINATIONS or request.kernel.by_simulation is not None
