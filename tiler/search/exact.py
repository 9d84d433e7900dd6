"""The search of a model's whole domain."""

from typing import NamedTuple

from tiler.errors import Infeasible
from tiler.ir.exact import value_at
from tiler.search.formulation import formulate
from tiler.search.task import Candidate, DeadEnd, Task

_BRANCHES_EXPLAINED = 3
WORK = 1.0  # CP-SAT's deterministic seconds for one request, over all its branches


class Exact(NamedTuple):
    best: Candidate
    proved: bool


def search_exactly(task: Task, start: Candidate | None = None, work: float = WORK) -> Exact:
    """Improves on `start` or proves it optimal. It raises Infeasible if there is no tiling."""
    alive, dead = formulate(task)
    if not alive:
        raise _infeasible([({}, dead)])
    # OR-Tools takes long to import, and a request that breaks a plain rule never gets here.
    from tiler.search.conflict import find_conflict
    from tiler.search.cpsat import minimise

    best, proved = start, True
    for done, branch in enumerate(alive):
        rules = [rule.holds for rule in branch.rules]
        hint = None
        if best is not None:
            hint = best.choices if branch.branches.items() <= best.choices.items() else None
            rules.append(branch.cycles <= best.cycles - (hint is None))
        share = max(work, 0) / (len(alive) - done)
        if best is None:
            # First find any legal tiling. Without the cost CP-SAT's model is far smaller, and with
            # it CP-SAT needs a solution to start from.
            legal = minimise(0, branch.variables, rules, work=share)
            if legal.values is None:
                work -= legal.work
                proved &= legal.proved
                continue
            hint = legal.values
            best = Candidate(value_at(branch.cycles, hint), branch.branches | hint)
        found = minimise(branch.cycles, branch.variables, rules, work=share, hint=hint)
        work -= found.work
        proved &= found.proved
        if found.values is not None and found.objective < best.cycles:
            best = Candidate(found.objective, branch.branches | found.values)
    if best is not None:
        return Exact(best, proved)
    if not proved:
        raise Infeasible("no tiling was found within the work limit; loosen the pins or limits")
    explained = alive[:_BRANCHES_EXPLAINED]
    raise _infeasible([(branch.branches, find_conflict(branch)) for branch in explained])


def _infeasible(conflicts: list[tuple[dict[str, int], list[DeadEnd]]]) -> Infeasible:
    """Each branch's reasons. Where they differ, each is told with the branch that it is about."""
    told: dict[str, str] = {}
    for branch, ends in conflicts:
        reasons = "; ".join(dict.fromkeys(f"{end.rule} ({end.reason})" for end in ends))
        told.setdefault(reasons, " ".join(f"{name}={value}" for name, value in branch.items()))
    parts = [
        f"with {branch}, {reasons}" if len(told) > 1 else reasons
        for reasons, branch in told.items()
    ]
    rules = dict.fromkeys(end.rule for _, ends in conflicts for end in ends)
    return Infeasible(f"no tiling: {'; '.join(parts)}", tuple(rules))
