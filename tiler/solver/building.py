"""Builds the answer from a model's choices, and checks that what the model returns is valid."""

from collections.abc import Mapping

from cost_models.socs import host_view
from tiler.answer import Estimate, Search, Tiling
from tiler.errors import Infeasible, InvalidRequest, ModelError
from tiler.modelling import Plan
from tiler.modelling.mistakes import mistake
from tiler.request import Request
from tiler.search.point import Point
from tiler.search.task import DeadEnd, Origin, Task


def build(
    request: Request,
    task: Task,
    choices: Mapping[str, int],
    search: Search,
    searched_cycles: int | None = None,
) -> Tiling:
    kernel, point = request.kernel, Point(choices, strict=True)
    plan = task.run(point)
    if kernel.by_simulation:
        simulated: Tiling = kernel.by_simulation.tiling(request, point.used, search)
        return simulated
    try:
        _require_launchable(plan, kernel.most_blocks(task.soc))
        # The search ran in 64 bits and this run did not, so any wraparound shows here.
        if searched_cycles is not None and plan.cost.cycles != searched_cycles:
            raise ModelError(f"the cost of {dict(choices)} overflowed 64 bits in the search")
        if not point.used.keys() <= kernel.choices.keys():
            undeclared = sorted(point.used.keys() - kernel.choices.keys())
            raise ModelError(f"the kernel's `choices` leave out {undeclared}")
        if (struct := kernel.struct_for(task.problem, plan.tiling_key)) is None:
            raise ModelError(f"{kernel.name} has no struct for key {plan.tiling_key}")
        cost, given = Estimate.of(plan.cost, task.soc), plan.notes()
    except Exception as error:
        raise mistake(error, task.model) from error
    try:
        data = struct.pack(plan.fields())
    except Exception as error:
        raise mistake(error, plan.fields) from error
    notes = (*([given] if isinstance(given, str) else given), *request.soc.notes)
    if kernel.replay is None:
        notes += (f"not executed: {kernel.name} has no replay",)
    return Tiling(
        request,
        plan.block_dim,
        plan.tiling_key,
        plan.workspace_bytes,
        plan.schedule_mode,
        data,
        struct,
        tuple(point.used.items()),
        cost,
        search,
        notes,
    )


def _require_launchable(plan: Plan, most_blocks: int) -> None:
    numbers = {
        "block_dim": plan.block_dim,
        "tiling_key": plan.tiling_key,
        "workspace_bytes": plan.workspace_bytes,
        "schedule_mode": plan.schedule_mode,
        "the cost": plan.cost.cycles,
    }
    for name, value in numbers.items():
        if type(value) is not int or value < 0:
            raise ModelError(f"{name} must be an int of 0 or more, not {value!r}")
    if not 1 <= plan.block_dim <= most_blocks:
        raise ModelError(f"block_dim is {plan.block_dim}, outside 1 to {most_blocks}")


def task_of(request: Request) -> Task:
    kernel, problem, pins = request.kernel, request.problem(), dict(request.pin)
    if kernel.opt_in and (opt_in := kernel.opt_in(problem)):
        pins.setdefault(opt_in.choice, opt_in.usual)
    origin = Origin(kernel.problem, request.shape, request.dtype, request.attrs, kernel.sharing)
    whole = host_view(request.soc) if request.max_cores or request.max_ub_bytes else None
    return Task(kernel.model, problem, request.usable_soc(), pins, origin, whole)


def tiling_at(request: Request, choices: Mapping[str, int]) -> Tiling:
    """The tiling with exactly these choices; raises Infeasible if they break a rule."""
    task = task_of(request)
    for name, values in request.pin:
        if choices.get(name) not in values:
            raise Infeasible(f"{name} is not as pinned", (f"pin.{name}",))
    try:
        return build(request, task, choices, Search("point", "given"))
    except DeadEnd as end:
        raise InvalidRequest("choices", end.reason) from None
