"""Judges anyone's tiling by replaying the kernel on its bytes."""

from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from numpy.typing import ArrayLike, NDArray

from cost_models.trace import Trace
from tiler.answer import Tiling
from tiler.errors import InvalidRequest, shown, unknown
from tiler.kernels.replaying import MAX_EFFORT, Replay, require_computable, too_large
from tiler.machine.faults import Finding, Verdict
from tiler.machine.launch import Launch
from tiler.machine.ledger import OverBudget
from tiler.modelling.values import parse_integer
from tiler.request import Request, as_mapping, parse_request
from tiler.search.grid import grid_candidates
from tiler.search.point import Point
from tiler.search.task import Task

Level: TypeAlias = Literal["auto", "bounds", "full"]
Answer: TypeAlias = Tiling | Mapping[str, Any]

# In `Machine.effort`, which is about microseconds of a full run.
QUICK_EFFORT = 25_000
_MODEL_TILINGS = 256
_REMEMBERED = 1024


class Submission(NamedTuple):
    """The parts of an answer that a check reads. `schedule_mode` is None if it has none."""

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
    """The verdict on `answer`: a Tiling, or a dict with its request, launch values and bytes.

    At the `level` `full`, every element is computed. `bounds` checks addresses and rules, in a time
    that does not grow with the tensors.

    `auto` is `full` where that is quick. A wrong tiling gives a verdict, never an exception.
    """
    if level not in get_args(Level):
        raise unknown("level", level, get_args(Level))
    return _verdict(parse_answer(answer), level, isinstance(answer, Tiling))


def remembering_check() -> Callable[[Answer, Level], Verdict]:
    """A `check` for a file of answers, in which a model's layers repeat the same few."""
    verdict = lru_cache(maxsize=_REMEMBERED)(_verdict)
    return lambda answer, level: verdict(parse_answer(answer), level, isinstance(answer, Tiling))


def _verdict(submission: Submission, level: Level, is_ours: bool) -> Verdict:
    replay = submission.replay()
    machine, verdict = replay.run()
    # If the replay requires no key or workspace size, compare them with the model's. A Tiling came
    # from the model, so it needs no comparing.
    asks_model = verdict.ok and machine.unjudged and not is_ours
    if asks_model and (fault := _against_model(submission, machine.unjudged)):
        return verdict._replace(faults=(fault,))
    if level == "bounds" or (level == "auto" and machine.effort > QUICK_EFFORT):
        return verdict
    if not verdict.ok and too_large(machine):
        return verdict
    require_computable(machine)
    budget = 2 * machine.effort + QUICK_EFFORT
    if not verdict.ok:
        # The bounds run stopped at its fault, so its effort understates a full run's.
        budget = QUICK_EFFORT if level == "auto" else min(100 * budget, MAX_EFFORT)
    try:
        return replay.run({}, budget, syncs=machine.has_synced or not verdict.ok)[1]
    except OverBudget:
        return verdict


def _against_model(submission: Submission, unjudged: Collection[str]) -> Finding | None:
    """Compares the key and the workspace with those of the model's most similar tilings."""
    request, launch, _ = submission
    task = Task(request.kernel.model, request.problem(), request.usable_soc(), {})
    found = []
    if "cores" in request.kernel.choices:
        found = grid_candidates(task._replace(pins={"cores": (launch.block_dim,)}), _MODEL_TILINGS)
    plans = [
        task.run(Point(candidate.choices, strict=False))
        for candidate in found or grid_candidates(task, _MODEL_TILINGS)
    ]
    plans = [plan for plan in plans if plan.block_dim == launch.block_dim] or plans
    if not plans:
        return None
    struct = request.kernel.struct_for(task.problem, launch.tiling_key)
    assert struct  # the replay has read it
    same_struct = [
        p for p in plans if request.kernel.struct_for(task.problem, p.tiling_key) is struct
    ]
    plans = [plan for plan in same_struct if struct.pack(plan.fields()) == launch.data] or plans
    keyed = [plan for plan in plans if plan.tiling_key == launch.tiling_key]
    if "tiling_key" in unjudged and not keyed:
        keys = " or ".join(map(str, sorted({plan.tiling_key for plan in plans})))
        detail = f"the model gives such a tiling key {keys}, not {launch.tiling_key}"
        return Finding("tiling_key", f"{detail}; a replay can allow others by machine.require_key")
    least = min(plan.workspace_bytes for plan in keyed or plans)
    if "workspace" in unjudged and launch.workspace_bytes < least:
        detail = (
            f"the model asks for {least} B of workspace, and there are {launch.workspace_bytes}"
        )
        return Finding("workspace_overrun", detail)
    return None


def execute(answer: Answer, **inputs: ArrayLike) -> dict[str, NDArray[Any]]:
    """Runs the replay of `answer` on your `inputs`, by name, and returns its outputs, flat."""
    return parse_answer(answer).replay().execute(inputs)


def trace_of(answer: Answer) -> Trace:
    """The instructions of a right tiling, on the chip and constants of its request."""
    return parse_answer(answer).replay().accepted().trace
