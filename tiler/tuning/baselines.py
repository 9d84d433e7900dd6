"""The tiling that a study has to beat: the user's, the kernel's own, or the untuned answer."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from tiler.answer import Tiling
from tiler.checking import Level, check, parse_answer
from tiler.errors import InvalidRequest, TilerError, shown
from tiler.modelling.values import parse_integer
from tiler.request import Request, as_mapping, parse_request
from tiler.solver import solve_request
from tiler.solver.building import tiling_at
from tiler.solver.foreign import foreign_tiling

# An answer, whose bytes are measured as they are, or choices, which the model completes.
Baseline: TypeAlias = Tiling | Mapping[str, Any]


def baseline_for(untuned: Tiling, given: Baseline | None, level: Level = "auto") -> Tiling:
    """Raises InvalidRequest for one that is not a right tiling of the request."""
    request = untuned.parsed
    if given is None and request.kernel.baseline is not None:
        given = request.kernel.baseline(request.problem(), request.usable_soc())
    if given is None:
        return untuned
    keys = given.to_dict() if isinstance(given, Tiling) else as_mapping(given, "baseline")
    try:
        tiling = _from_answer(untuned, keys) if "data" in keys else _from_choices(request, keys)
        if request.kernel.replay is not None and not (verdict := check(tiling, level)).ok:
            raise TilerError(f"fails its check: {verdict.faults[0]}")
    except TilerError as error:
        raise InvalidRequest("baseline", str(error)) from None
    return tiling


def _from_choices(request: Request, choices: Mapping[str, Any]) -> Tiling:
    request.kernel.require_known_choices(choices)
    pins = dict(request.pin) | {name: parse_integer(value, name) for name, value in choices.items()}
    pinned = parse_request(request.to_dict() | {"pin": pins})
    return tiling_at(request, solve_request(request._replace(pin=pinned.pin)).choices)


def _from_answer(untuned: Tiling, answer: Mapping[str, Any]) -> Tiling:
    request, ours = untuned.parsed, untuned.request
    theirs, launch, schedule_mode = parse_answer({"request": ours, **answer})
    for key in ("kernel", "soc", "shape", "dtype", "attrs"):
        if (value := theirs.to_dict()[key]) != ours[key]:
            raise TilerError(f"is for the {key} {shown(value)}, not {shown(ours[key])}")
    if launch == untuned.launch:
        return untuned
    with suppress(TilerError):
        if (tiling := _from_choices(request, answer.get("choices") or {})).launch == launch:
            return tiling
    mode = untuned.schedule_mode if schedule_mode is None else schedule_mode
    return foreign_tiling(request, launch, mode)
