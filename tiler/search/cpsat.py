"""The CP-SAT back end: minimises an expression under rules, with OR-Tools."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ortools.sat.python import cp_model

from cost_models.ops import Bool, Int, lookup
from tiler.errors import ModelError
from tiler.ir.exact import MEANING
from tiler.ir.expr import Expr
from tiler.ir.node import bounds
from tiler.ir.walk import nodes_of

# CP-SAT wants all domains together to fit 64 bits. Interval bounds overshoot by far, so they are
# cut here, above any amount that a legal tiling within the size limit leads to.
_CAP = 1 << 56


# The models are chains of products and quotients. A linear relaxation bounds them poorly, and
# it and the linear propagator take far longer than the work that CP-SAT counts for them.
_PARAMETERS: Mapping[str, object] = {
    "linearization_level": 0,
    "cp_model_probing_level": 0,
    "new_linear_propagation": False,
}


_COMPARISONS: dict[str, tuple[Any, Any]] = {  # each with its opposite
    "le": (operator.le, operator.gt),
    "lt": (operator.lt, operator.ge),
    "eq": (operator.eq, operator.ne),
}
# The operations that CP-SAT lacks, in terms of those that it has.
_SPELT_OUT: dict[str, Callable[..., Int]] = {
    "exp2": lambda node, a: lookup(a, [1 << n for n in range(node.hi.bit_length())]),
    "log2": lambda node, a: sum(a > 1 << n for n in range(node.hi)),
    "gcd": lambda _, a, b: lookup(a % b, [math.gcd(rest, b) for rest in range(b)]),
}


class Outcome(NamedTuple):
    """`proved` says that `values` are optimal or, if there are none, that none exist."""

    values: dict[str, int] | None
    objective: int
    proved: bool
    work: float


class _Lowering:
    """Turns expressions into constraints, and hints each new variable from the hinted choices."""

    def __init__(self, hint: Mapping[str, int] | None, cap: int) -> None:
        self.model = cp_model.CpModel()
        self.capped = 0
        self.near_cap = False  # then the cap may well cut off tilings, and nothing is proved
        self._hint = hint
        self._cap = cap
        self._done: dict[str, tuple[Any, int]] = {}

    def lower(self, value: Int) -> tuple[Any, int]:
        """The CP-SAT variable or constant for `value`, and what it is under the hint."""
        if not isinstance(value, Expr):
            return int(value), int(value)
        for node in nodes_of([value], self._done):
            self._done[node.name] = self._define(node)
        return self._done[value.name]

    def _variable(self, lo: int, hi: int, hinted: int) -> Any:
        self.capped += hi > self._cap or lo < -self._cap
        variable = self.model.new_int_var(max(lo, -self._cap), min(hi, max(self._cap, lo)), "")
        if self._hint is not None:
            self.model.add_hint(variable, hinted)
            self.near_cap |= hi > self._cap and hinted > self._cap >> 8
        return variable

    def _define(self, expr: Expr) -> tuple[Any, int]:
        if expr.op == "var":
            hinted = self._hint[expr.label] if self._hint else expr.lo
            return self._variable(expr.lo, expr.hi, hinted), hinted
        if expr.op in _SPELT_OUT:
            return self.lower(_SPELT_OUT[expr.op](expr, *expr.args))
        op, operands = expr.op, expr.args
        if op == "table":
            op, operands = "lookup", (operands[0], *operands[1])
        args, at_hint = zip(*map(self.lower, operands), strict=True)
        hinted = int(MEANING[op](*at_hint))
        result = self._variable(expr.lo, expr.hi, hinted)
        if op in ("div", "mod"):
            self._divide(expr, result, args, at_hint)
        else:
            self._constrain(op, result, *args)
        return result, hinted

    def _constrain(self, op: str, result: Any, a: Any, b: Any, *rest: Any) -> None:
        model = self.model
        if op == "mul" and not isinstance(a, int) and not isinstance(b, int):
            model.add_multiplication_equality(result, [a, b])
        elif op in ("add", "sub", "mul"):
            model.add(result == MEANING[op](a, b))
        elif op == "max":
            model.add_max_equality(result, [a, b])
        elif op == "min":
            model.add_min_equality(result, [a, b])
        elif op == "lookup":
            model.add_element(a, [b, *rest], result)
        elif op == "where":
            model.add(result == b).only_enforce_if(a)
            model.add(result == rest[0]).only_enforce_if(~a)
        else:
            holds, fails = _COMPARISONS[op]
            model.add(holds(a, b)).only_enforce_if(result)
            model.add(fails(a, b)).only_enforce_if(~result)

    def _divide(self, expr: Expr, result: Any, args: Any, at_hint: Any) -> None:
        (a, b), (a_lo, a_hi), (b_lo, b_hi) = args, *map(bounds, expr.args)
        if b_lo < 1:
            b = self._variable(1, max(b_hi, 1), at_hint[1])
            self.model.add(b == args[1])
        if a_lo >= 0 and expr.op == "div":
            self.model.add_division_equality(result, a, b)
            return
        # CP-SAT rounds towards zero; a quotient and a remainder in [0, b) round down instead.
        whole, rest = divmod(at_hint[0], max(at_hint[1], 1))
        if expr.op == "div":
            quotient, remainder = result, self._variable(0, max(b_hi - 1, 0), rest)
        else:
            least = max(b_lo, 1)
            quotient = self._variable(min(a_lo // least, 0), max(a_hi // least, 0), whole)
            remainder = result
        product = self._variable(a_lo - b_hi, a_hi, at_hint[0] - rest)
        self._constrain("mul", product, quotient, b)
        self.model.add(a == product + remainder)
        self.model.add(remainder < b)


def minimise(
    objective: Int,
    variables: Mapping[str, Expr],
    rules: Iterable[Bool],
    *,
    work: float,
    hint: Mapping[str, int] | None = None,
    parameters: Mapping[str, object] = _PARAMETERS,
) -> Outcome:
    """`work` is CP-SAT's deterministic time, so the outcome is repeatable."""
    rules = list(rules)
    if not all(isinstance(rule, Expr) or rule for rule in rules):
        return Outcome(None, 0, True, 0)
    cap = _CAP
    while True:
        lowering = _Lowering(hint, cap)
        model = lowering.model
        lowered = {name: lowering.lower(variable)[0] for name, variable in variables.items()}
        for rule in rules:
            model.add(lowering.lower(rule)[0] == 1)
        goal = lowering.lower(objective)[0]
        model.minimize(goal)
        error = model.validate()
        if not error:
            break
        if not lowering.capped and cap < 1 << 32:
            raise ModelError(f"CP-SAT cannot take this model: {error}")
        cap >>= 3
    solver = cp_model.CpSolver()
    for name, value in parameters.items():
        setattr(solver.parameters, name, value)
    solver.parameters.num_workers = 1
    solver.parameters.max_deterministic_time = work
    solver.parameters.catch_sigint_signal = False
    status = solver.solve(model)
    proved = status in (cp_model.OPTIMAL, cp_model.INFEASIBLE) and not lowering.near_cap
    if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return Outcome(None, 0, proved, solver.deterministic_time)
    values = {name: solver.value(variable) for name, variable in lowered.items()}
    return Outcome(values, solver.value(goal), proved, solver.deterministic_time)
