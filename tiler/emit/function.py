"""The grid search of a kernel's model, as a C++ function of its dynamic dimensions."""

from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any, NamedTuple

from cost_models.ops import Int
from tiler.emit.code import Code
from tiler.emit.frame import header
from tiler.emit.header import comment, literal
from tiler.emit.loops import Loop, Loops, Nest
from tiler.emit.pattern import Pattern, shapes_of
from tiler.errors import Infeasible, InvalidRequest, ModelError
from tiler.io.profile import with_profile
from tiler.ir.expr import Expr, Ratio
from tiler.modelling import Plan
from tiler.modelling.mistakes import mistake
from tiler.modelling.structs import Struct
from tiler.modelling.values import MAX_ELEMENTS, count_elements
from tiler.search.task import DeadEnd, Route
from tiler.solver import solve_request
from tiler.solver.building import task_of


class _Branch(NamedTuple):
    nest: Nest
    plan: Plan
    struct: Struct
    values: list[Int]  # of the struct's leaves


def emit_function(
    request: Mapping[str, Any],
    name: str,
    *,
    op_host: bool = False,
    profile: str | PathLike[str] | None = None,
) -> str:
    """A header with the function `name`. In `request`, a dynamic dimension is a string."""
    pattern = Pattern.parse(request)
    if profile is not None:
        pattern = pattern._replace(request=with_profile(pattern.request, profile))
    sizes = [Expr("var", (f"dims[{i}]",), 1, MAX_ELEMENTS) for i in range(len(pattern.names))]
    kernel, notes = pattern.request.kernel, _notes(pattern)
    try:
        branches = _trace(pattern, sizes)
    except ModelError as error:  # on plain sizes, in `_notes`, the model had no fault
        raise InvalidRequest(
            "kernel",
            f"{kernel.name} needs plain sizes, so sweep them and emit a --table. {error}",
        ) from error
    struct = branches[0].struct
    if left_out := [b.plan.tiling_key for b in branches if b.struct is not struct]:
        branches = [branch for branch in branches if branch.struct is struct]
        notes.append(f"Tiling keys {left_out} have another struct; pin one to get it instead.")

    code = Code()
    for size in sizes:
        code.add(f"if ({size} < 1 || {size} > {code.name(MAX_ELEMENTS)}) return false;")
    for shape in shapes_of(pattern.bound(sizes)).values():
        code.name(count_elements(shape))  # which also holds the tensor to the limit
    code.add("int64_t limit = INT64_MAX;  // the most cycles that a winner may take")
    code.add("bool found = false;")
    for branch in branches:
        with code.block("do", "} while (false);"):
            _write_branch(code, branch)
    code.add("return found;")
    return header(name, pattern, struct, code.lines, notes, op_host=op_host)


def _trace(pattern: Pattern, sizes: list[Expr]) -> list[_Branch]:
    request = pattern.bound(sizes)
    task, branches, ends = task_of(request), [], []
    for route in Route(task.pins):
        space = Loops(task, route)
        try:
            plan = task.run(space)
            space.fits("core_count", plan.block_dim, request.kernel.most_blocks(task.soc))
        except DeadEnd as end:
            ends.append(end)
            continue
        struct = request.kernel.struct_for(task.problem, plan.tiling_key)
        if struct is not None and task.pins.keys() <= space.nest.choices:
            try:
                values = struct.flatten(plan.fields())
            except Exception as error:
                raise mistake(error, plan.fields) from error
            branches.append(_Branch(space.nest, plan, struct, values))
    if not branches:
        reasons = "; ".join(f"{end.rule} ({end.reason or 'does not hold'})" for end in ends)
        raise Infeasible(f"no size has a tiling: {reasons}", tuple(end.rule for end in ends))
    return branches


def _notes(pattern: Pattern) -> list[str]:
    """Solves and replays a tiny and an odd size, and gives the notes that they bring up."""
    notes = []
    for size in (1, 1001) if pattern.names else (1,):
        try:
            tiling = solve_request(pattern.bound([size] * len(pattern.names)), "grid", "bounds")
        except (Infeasible, InvalidRequest):
            continue
        notes += [f"With each dynamic dimension at {size}: {note}" for note in tiling.notes]
    return notes


def _write_branch(code: Code, branch: _Branch) -> None:
    nest, plan = branch.nest, branch.plan
    steps = [repr(loop.step) for loop in nest.loops]
    conditions = [(rule, holds, "{} == 0") for rule, holds in nest.rules]
    conditions += [("cannot win", cycles, "{} > limit") for cycles in nest.lower_bounds]
    needed = [plan.cost.cycles, *(value for _, value, _ in conditions)]

    def write_level(depth: int) -> None:
        unknown = set(steps[depth:])
        for condition in [c for c in conditions if code.inputs(c[1]).isdisjoint(unknown)]:
            conditions[:] = [other for other in conditions if other is not condition]
            rule, value, test = condition
            code.add(f"if ({test.format(code.name(value))}) continue;  {comment(rule)}")
        code.hoist(needed, unknown)
        if depth == 0:
            for loop in nest.loops:
                _list_kept_steps(code, loop)
            code.add("bool improved = false;")
            for step in steps:
                code.add(f"int64_t best_{step} = 0;")
        if depth < len(steps):
            _write_loop(code, nest.loops[depth], lambda: write_level(depth + 1))
            return
        cycles = code.name(plan.cost.cycles)
        with code.block(f"if ({cycles} <= limit)"):
            code.add(f"limit = {cycles};")
            code.add("improved = true;")
            for step in steps:
                code.add(f"best_{step} = {step};")

    write_level(0)
    code.add("if (!improved) continue;")
    code.add("limit -= 1;  // a later branch must be cheaper")
    code.add("found = true;")
    for step in steps:
        code.add(f"[[maybe_unused]] const int64_t {step} = best_{step};")
    _write_answer(code, branch)


def _list_kept_steps(code: Code, loop: Loop) -> None:
    if loop.keep is True:
        return
    step = repr(loop.step)
    code.hoist([loop.keep], {step})
    code.add(f"int16_t kept_{step}[{loop.step.hi + 1}];")
    code.add(f"int64_t count_{step} = 0;")
    with code.block(f"for (int64_t {step} = 0; {step} < {code.name(loop.count)}; ++{step})"):
        code.add(f"if ({code.name(loop.keep)} != 0) kept_{step}[count_{step}++] = int16_t({step});")


def _write_loop(code: Code, loop: Loop, body: Callable[[], None]) -> None:
    """Backwards, with ties going to the later pass, which is the grid's rule: the first wins.

    More cores are usually better, so a low `limit` is found early and spares most of the rest.
    """
    step, kept = repr(loop.step), loop.keep is not True
    index, count = (f"i_{step}", f"count_{step}") if kept else (step, code.name(loop.count))
    code.add(comment(loop.name))
    with code.block(f"for (int64_t {index} = {count} - 1; {index} >= 0; --{index})"):
        if kept:
            code.add(f"const int64_t {step} = kept_{step}[{index}];")
        body()


def _write_answer(code: Code, branch: _Branch) -> None:
    nest, plan, struct, values = branch
    code.add("*data = Data{};")
    for (path, _, scalar), value in zip(struct.leaves, values, strict=True):
        if isinstance(value, Ratio):
            a, b = (
                code.name(part) if isinstance(part, Expr) else part for part in (value.a, value.b)
            )
            code.add(f"data->{path} = float(double({a}) / double({b}));")
            continue
        if not isinstance(value, Expr):
            if value:
                code.add(f"data->{path} = {literal(scalar, value)};")
            continue
        name = code.name(value)
        if scalar.code != "f" and scalar.size < 8:
            code.add(f"if ({name} != {scalar.c_name}({name})) return false;")
        code.add(f"data->{path} = {scalar.c_name}({name});")
    launch = {
        "block_dim": ("uint32_t", plan.block_dim),
        "schedule_mode": ("uint32_t", plan.schedule_mode),
        "tiling_key": ("uint64_t", plan.tiling_key),
        "workspace_bytes": ("uint64_t", plan.workspace_bytes),
    }
    for member, (c_name, value) in launch.items():
        code.add(f"launch->{member} = {c_name}({code.name(value)});")
    code.add(f"*ub_bytes = uint64_t({code.name(nest.ub_bytes)});")
