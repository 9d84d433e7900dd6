"""Judges anyone's tiling by replaying the kernel on its bytes."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cost_models.trace import Trace
from tiler.answer import Finding, Tiling, Verdict
from tiler.errors import InvalidRequest, shown, unknown
from tiler.kernels.kernel import Launch
from tiler.machine import Fault, Machine
from tiler.machine.machine import OverBudget
from tiler.modelling.mistakes import mistake
from tiler.modelling.values import parse_integer
from tiler.request import Request, as_mapping, parse_request

Level: TypeAlias = Literal["auto", "bounds", "full"]
Answer: TypeAlias = Tiling | Mapping[str, Any]

# In `Machine.effort`, which is about microseconds of a full run.
QUICK_EFFORT = 25_000
MAX_EFFORT = 30_000_000
MAX_FULL_BYTES = 2 << 30


class Submission(NamedTuple):
    """What matters of an answer. `schedule_mode` is None where the answer does not say."""

    request: Request
    launch: Launch
    schedule_mode: int | None = None


def parse_answer(answer: Answer) -> Submission:
    if isinstance(answer, Tiling):
        return Submission(answer.parsed, answer.launch, answer.schedule_mode)
    keys = as_mapping(answer, "answer")
    if "error" in keys and "data" not in keys:
        raise InvalidRequest("answer", f"is a refusal, not a tiling: {shown(keys['error'])}")
    for key in ("request", *Launch._fields):
        if key not in keys:
            raise InvalidRequest(key, "is required in an answer")
    try:
        data = keys["data"] if isinstance(keys["data"], bytes) else bytes.fromhex(keys["data"])
    except (TypeError, ValueError):
        raise InvalidRequest("data", "must be the struct's bytes in hex") from None
    block_dim, tiling_key, workspace = (parse_integer(keys[k], k) for k in Launch._fields[:3])
    mode = keys.get("schedule_mode")
    return Submission(
        parse_request(keys["request"]),
        Launch(block_dim, tiling_key, workspace, data),
        None if mode is None else parse_integer(mode, "schedule_mode"),
    )


def check(answer: Answer, level: Level = "auto") -> Verdict:
    """`full` computes every element; `bounds` proves the rest in a time that does not grow.

    `auto` is `full` where that is quick. A wrong tiling gives a verdict, never an exception.
    """
    if level not in get_args(Level):
        raise unknown("level", level, get_args(Level))
    submission = parse_answer(answer)
    machine, verdict = run_replay(submission)
    if level == "bounds" or (level == "auto" and machine.effort > QUICK_EFFORT):
        return verdict
    if not verdict.ok and _too_large(machine):
        return verdict
    _require_size(machine)
    budget = 2 * machine.effort + QUICK_EFFORT
    if not verdict.ok:  # the bounds run stopped early, so its effort is mostly the tensors'
        budget = QUICK_EFFORT if level == "auto" else min(100 * budget, MAX_EFFORT)
    try:
        return run_replay(submission, {}, budget)[1]
    except OverBudget:
        return verdict


def execute(answer: Answer, **inputs: ArrayLike) -> dict[str, NDArray[Any]]:
    """Runs the replay on your inputs, by name, and returns its outputs, flat."""
    submission = parse_answer(answer)
    machine = _accepted(*run_replay(submission))
    _require_size(machine)
    for name in inputs.keys() - machine.inputs.keys():
        raise unknown("inputs", name, machine.inputs)
    for name in machine.inputs.keys() - inputs.keys():
        raise InvalidRequest("inputs", f"{name} is missing")
    machine = _accepted(*run_replay(submission, inputs, 2 * MAX_EFFORT))
    return {name: tensor.values for name, tensor in machine.outputs.items()}


def trace_of(answer: Answer) -> Trace:
    """The instructions of a right tiling, on the chip and constants of its request."""
    return _accepted(*run_replay(parse_answer(answer))).trace


def _accepted(machine: Machine, verdict: Verdict) -> Machine:
    if not verdict.ok:
        raise InvalidRequest("answer", f"is not a legal tiling: {verdict.faults[0]}")
    return machine


def _too_large(machine: Machine) -> bool:
    return machine.effort > MAX_EFFORT or machine.trace.footprint_bytes > MAX_FULL_BYTES


def _require_size(machine: Machine) -> None:
    if _too_large(machine):
        raise InvalidRequest(
            "check",
            f"too large to compute in full (the limits are {MAX_FULL_BYTES >> 30} GiB of tensors "
            "and about half a minute); take 'auto' or 'bounds'",
        )


def run_replay(
    submission: Submission, inputs: Mapping[str, ArrayLike] | None = None, budget: float = 0
) -> tuple[Machine, Verdict]:
    """With `inputs`, even none, a full run that may spend `budget`; else a bounds run."""
    request, launch, schedule_mode = submission
    kernel, problem = request.kernel, request.problem()
    if kernel.replay is None:
        raise InvalidRequest("kernel", f"{kernel.name} has no replay, so it cannot be executed")
    machine = Machine(request, launch, schedule_mode, inputs, budget)
    faults: tuple[Finding, ...] = ()
    try:
        with np.errstate(all="ignore"):  # undefined memory is NaN, and int32 wraps
            kernel.replay(machine, problem, machine.read_fields(problem))
            machine.finish()
    except Fault as fault:
        faults = (machine.locate(fault),)
    except (OverBudget, InvalidRequest):
        raise
    except Exception as error:
        raise mistake(error, kernel.replay) from error
    level: Literal["full", "bounds"] = "full" if machine.computes else "bounds"
    return machine, Verdict(level, faults, tuple(machine.notes.values()))
