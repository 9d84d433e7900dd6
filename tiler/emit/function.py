"""The quick search of a kernel's model, as a C++ function of its dynamic dimensions."""

from collections.abc import Mapping, Sequence
from itertools import chain
from os import PathLike
from typing import Any, NamedTuple

from cost_models.ops import Int
from cost_models.socs import host_view
from tiler.emit.code import Code
from tiler.emit.frame import header
from tiler.emit.header import literal
from tiler.emit.names import in_c
from tiler.emit.pattern import Pattern, hold_tensors_to_limit
from tiler.emit.sampling import check_samples, check_trace
from tiler.emit.search import write_search
from tiler.errors import Infeasible, InvalidRequest, ModelError
from tiler.io.profile import with_profile
from tiler.ir.expr import Expr, Scope, integer
from tiler.ir.graph import Branch
from tiler.ir.node import bounds
from tiler.ir.operations import larger
from tiler.ir.real import Real
from tiler.ir.walk import Copier
from tiler.kernels.kernel import Kernel
from tiler.kernels.registry import is_built_in
from tiler.modelling import Plan
from tiler.modelling.mistakes import mistake
from tiler.modelling.structs import Struct
from tiler.modelling.values import MAX_ELEMENTS
from tiler.search.graphs import limited
from tiler.search.stages import may_take, stages_of
from tiler.search.task import DeadEnd, Task
from tiler.search.tracing import MAX_OPTIONAL_FORKS, Tracer
from tiler.solver.building import task_of

MAX_STEPS = 1 << 16  # of one loop


class _Result(NamedTuple):
    """What a branch gives for its choices. `values` are those of the struct's leaves."""

    pins: Mapping[str, Sequence[int]]
    plan: Plan
    struct: Struct
    values: list[Any]


class Generated(NamedTuple):
    """The C++ for a pattern. `functions` define `Best`, and `search(dims)` that returns one."""

    struct: Struct
    functions: list[str]
    body: list[str]
    notes: list[str]
    branches: list[Branch]  # as `Best.branch` numbers them


def emit_function(
    request: Mapping[str, Any],
    name: str,
    *,
    profile: str | PathLike[str] | None = None,
    check: bool = True,
) -> str:
    """A C++17 header that tiles at run time.

    Args:
        request: The keys of a request, with a name for each dynamic dimension.
        name: Of the function.
        profile: A file of calibrated constants.
        check: Replays the model's answers over the whole range of sizes first, and puts their
            notes in the header. A wrong answer is a ModelError.
    """
    pattern = Pattern.parse(request)
    if profile is not None:
        pattern = pattern._replace(request=with_profile(pattern.request, profile))
    notes = check_samples(pattern) if check else []
    struct, functions, body, more_notes, _ = generate(pattern)
    return header(name, pattern, struct, body, notes + more_notes, functions)


def generate(pattern: Pattern) -> Generated:
    branches, notes = _branches(pattern, MAX_OPTIONAL_FORKS), []
    if not all(each.result.struct.is_like(branches[0].result.struct) for each in branches):
        branches = _branches(pattern, 0)  # a dimension of 1 must not lead to another struct
    struct = branches[0].result.struct
    others = [each for each in branches if not each.result.struct.is_like(struct)]
    if left_out := [each.result.plan.tiling_key for each in others]:
        branches = [each for each in branches if each not in others]
        notes.append(f"Tiling keys {left_out} have another struct; pin one to get it instead.")

    dims = {f"dims[{place}]": f"dims[{place}]" for place in range(len(pattern.names))}
    most_choices = max(1, *(len(branch.choices) for branch in branches))
    functions = [f"struct Best {{ int64_t cycles, branch, choices[{most_choices}]; }};\n"]
    search = [f"    if ({size} < 1 || {size} > {MAX_ELEMENTS}LL) return best;" for size in dims]
    body = ["    const Best best = search(dims);"]
    for number, branch in enumerate(branches):
        # No evolutionary search follows here, so under pins it looks wider from the start.
        pinned = any(choice.name in branch.result.pins for choice in branch.choices)
        code, stages = Code(dims), stages_of(branch, branch.result.pins, Scope(), merged=pinned)
        for level in chain.from_iterable(stage.levels for stage in stages):
            if level.count is not None and (most := bounds(level.count)[1]) > MAX_STEPS:
                raise InvalidRequest("kernel", f"would try up to {most} values of {level.name}")
        write_search(code, stages, number, pattern.request.kernel.slack)
        functions += _function(f"void search_{number}({_DIMS}, {_MAYBE} Best& best)", code.lines)
        search.append(f"    search_{number}(dims, best);")
        # The built-in models are written, and tested, to stay within 64 bits where it matters.
        answer = _answer(branch, dims, exact=not is_built_in(pattern.request.kernel))
        functions += _function(f"bool answer_{number}({_ANSWER})", answer)
        call = f"answer_{number}(dims, best.choices, launch, data, ub_bytes)"
        body.append(f"    if (best.branch == {number}) return {call};")
    search = ["    Best best{INT64_MAX, -1, {}};", *search, "    return best;"]
    functions += _function(f"Best search({_DIMS})", search)
    return Generated(struct, functions, [*body, "    return false;"], notes, branches)


_MAYBE = "[[maybe_unused]]"
_DIMS = f"{_MAYBE} const int64_t* dims"
_ANSWER = (
    f"{_DIMS}, {_MAYBE} const int64_t* choices,\n"
    "                     TilerLaunch* launch, Data* data, uint64_t* ub_bytes"
)


def _function(signature: str, lines: Sequence[str]) -> list[str]:
    return [f"inline {signature}\n{{", *lines, "}\n"]


def _branches(pattern: Pattern, optional_forks: int) -> list[Branch]:
    kernel, tracer = pattern.request.kernel, Tracer(optional_forks=optional_forks)
    places = range(len(pattern.names))
    request = pattern.bound([tracer.parameter(f"dims[{at}]", 1, MAX_ELEMENTS) for at in places])
    soc = limited(host_view(request.soc), request.max_cores, request.max_ub_bytes)
    unlimited = request._replace(max_cores=None, max_ub_bytes=None)

    def make_task() -> Task:
        hold_tensors_to_limit(request)
        for name, value in request.attrs:
            if type(value) is Expr:
                least, most = kernel.attrs[name].least, kernel.attrs[name].most
                tracer.assume(f"attrs.{name}", least is None or value >= least)
                tracer.assume(f"attrs.{name}", most is None or value <= most)
        return task_of(unlimited)._replace(soc=soc)

    def finish(task: Task, plan: Plan) -> _Result:
        tracer.fits("core_count", plan.block_dim, kernel.most_blocks(task.soc), "cores")
        if (struct := _struct_of(kernel, task, plan)) is None:
            raise DeadEnd("tiling_key", f"there is no struct for key {plan.tiling_key}")
        try:
            return _Result(task.pins, plan, struct, struct.flatten(plan.fields()))
        except Exception as error:
            raise mistake(error, plan.fields) from error

    try:
        branches, ends = tracer.trace(make_task, finish)
        if not is_built_in(kernel):
            check_trace(pattern, branches)
    except ModelError as error:
        reason = f"{kernel.name} needs plain sizes, so sweep them and emit a --table: {error}"
        raise InvalidRequest("kernel", reason) from error
    if not (branches := [each for each in branches if may_take(each, each.result.pins)]):
        reasons = "; ".join(dict.fromkeys(f"{end.rule} ({end.reason})" for end in ends))
        raise Infeasible(f"no size has a tiling: {reasons}", tuple(end.rule for end in ends))
    return branches


def _struct_of(kernel: Kernel[Any], task: Task, plan: Plan) -> Struct | None:
    """The plan's struct. If the key is symbolic and the structs differ, the trace forks here."""
    key = plan.tiling_key
    if isinstance(key, Expr) and isinstance(kernel.struct, Mapping):
        one_struct = len(set(kernel.struct.values())) == 1
        key = next((each for each in kernel.struct if one_struct or key == each), -1)
    return kernel.struct_for(task.problem, key)


def _answer(branch: Branch, dims: Mapping[str, str], *, exact: bool) -> list[str]:
    """Fills the struct and the launch from `choices`, or fails if a field cannot hold its value.

    If `exact`, it also fails where a field or a rule leaves 64 bits, in which the search wraps.
    """
    _, plan, struct, values = branch.result
    chosen = {choice.name: f"choices[{place}]" for place, choice in enumerate(branch.choices)}
    code, copy = Code({**dims, **chosen}, exact=exact), Copier(Scope())

    def copied(value: Any) -> Any:
        if isinstance(value, Real):
            return Real(value.op, copied(value.a), copied(value.b))
        return copy(value) if isinstance(value, Expr) else value

    code.add("*data = Data{};")
    code.add("bool fits = true;")
    for rule in branch.rules if exact else ():
        code.add(f"fits &= {code.name(copy(rule.holds))} != 0;")
    for leaf, value in zip(struct.leaves, map(copied, values), strict=True):
        path, scalar = in_c(leaf.path), leaf.type
        if not isinstance(value, Expr | Real):
            if value:
                code.add(f"data->{path} = {literal(scalar, value)};")
        elif scalar.code == "f":
            code.add(f"data->{path} = float({code.real(value)});")
        else:
            name, (lo, hi) = code.name(integer(value)), bounds(value)
            code.add(f"data->{path} = {scalar.c_name}({name});")
            if not scalar.least <= lo <= hi <= scalar.most:
                if scalar.size < 8:
                    code.add(f"fits &= int64_t(data->{path}) == {name};")
                elif scalar.least == 0:
                    code.add(f"fits &= {name} >= 0;")
    launch: dict[str, tuple[str, Int]] = {
        "block_dim": ("uint32_t", plan.block_dim),
        "schedule_mode": ("uint32_t", plan.schedule_mode),
        "tiling_key": ("uint64_t", plan.tiling_key),
        "workspace_bytes": ("uint64_t", plan.workspace_bytes),
    }
    for member, (c_name, value) in launch.items():
        code.add(f"launch->{member} = {c_name}({code.name(copied(value))});")
    ub_bytes: Int = 0
    for rule in branch.rules:
        if rule.name.endswith("ub_capacity") and rule.amounts:
            ub_bytes = larger(ub_bytes, copy(rule.amounts[0]))
    code.add(f"*ub_bytes = uint64_t({code.name(ub_bytes)});")
    code.add("return fits;")
    return code.lines
