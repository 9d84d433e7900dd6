"""Judges anyone's tiling by replaying the kernel on its bytes."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from numpy.typing import ArrayLike, NDArray

from cost_models.trace import Trace
from tiler.answer import Tiling
from tiler.errors import InvalidRequest, shown, unknown
from tiler.kernels.replaying import MAX_EFFORT, Replay, require_computable, too_large
from tiler.machine.faults import Verdict
from tiler.machine.launch import Launch
from tiler.machine.machine import OverBudget
from tiler.modelling.values import parse_integer
from tiler.request import Request, as_mapping, parse_request

Level: TypeAlias = Literal["auto", "bounds", "full"]
Answer: TypeAlias = Tiling | Mapping[str, Any]

# In `Machine.effort`, which is about microseconds of a full run.
QUICK_EFFORT = 25_000


class Submission(NamedTuple):
    """What matters of an answer. `schedule_mode` is None where the answer does not say."""

    request: Request
    launch: Launch
    schedule_mode: int | None = None

    def replay(self) -> Replay:
        return self.request.replay(self.launch, self.schedule_mode)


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
    replay = parse_answer(answer).replay()
    machine, verdict = replay.run()
    if level == "bounds" or (level == "auto" and machine.effort > QUICK_EFFORT):
        return verdict
    if not verdict.ok and too_large(machine):
        return verdict
    require_computable(machine)
    budget = 2 * machine.effort + QUICK_EFFORT
    if not verdict.ok:  # the bounds run stopped early, so its effort is mostly the tensors'
        budget = QUICK_EFFORT if level == "auto" else min(100 * budget, MAX_EFFORT)
    try:
        return replay.run({}, budget)[1]
    except OverBudget:
        return verdict


def execute(answer: Answer, **inputs: ArrayLike) -> dict[str, NDArray[Any]]:
    """Runs the replay on your inputs, by name, and returns its outputs, flat."""
    return parse_answer(answer).replay().execute(inputs)


def trace_of(answer: Answer) -> Trace:
    """The instructions of a right tiling, on the chip and constants of its request."""
    return parse_answer(answer).replay().accepted().trace
