"""The C++ back end: writes each node as one statement, in the block where it is first needed."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from cost_models.ops import Int
from tiler.emit.header import double
from tiler.errors import InvalidRequest
from tiler.ir.expr import Expr
from tiler.ir.node import INT64_MAX, MAX_SHIFT, bounds
from tiler.ir.real import Real
from tiler.ir.walk import nodes_of

_INFIX = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "mod": "%",
    "le": "<=",
    "lt": "<",
    "eq": "==",
}
# In support.h, whose namespace generated code calls `op`.
_FUNCTIONS = {
    "exp2": "power_of_two",
    "log2": "ceil_log2",
    "gcd": "common_divisor",
    "capped": "capped_product",
    "mix": "mixed",
}


class Code:
    """The body of one function. `variables` gives the C++ for each label that it never defines.

    A value that leaves 64 bits wraps or, if the function is `exact`, makes it return false.
    """

    def __init__(self, variables: Mapping[str, str], *, exact: bool = False) -> None:
        self.lines: list[str] = []
        self._exact = exact
        self._variables = variables
        self._defined: set[str] = set()
        self._depth = 1
        self._wraps: set[str] = set()  # nodes that may leave 64 bits, so their bounds say nothing

    def add(self, line: str) -> None:
        self.lines.append("    " * self._depth + line)

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.add(f"{head} {{".lstrip())
        outside, self._depth = set(self._defined), self._depth + 1
        yield
        self._defined, self._depth = outside, self._depth - 1
        self.add("}")

    def declare(self, variable: Expr) -> str:
        """The name under which the caller defines `variable`, as a loop does its counter."""
        self._defined.add(variable.name)
        return variable.name

    def hoist(self, values: Iterable[Int], unknown: int) -> None:
        """Writes the parts of `values` that need none of the variables in the bits of `unknown`."""
        for node in nodes_of(values, self._defined):
            if not node.inputs & unknown:
                self._define(node)

    def name(self, value: Int) -> str:
        """The C++ name or literal of `value`, which is defined first if need be."""
        if type(value) is Expr:
            self.hoist([value], 0)
        return _operand(value)

    def real(self, value: Any) -> str:
        """`value` as a double."""
        if isinstance(value, Real) and value.op == "bits":
            return f"op::float_of_bits({self.name(value.a)})"
        if isinstance(value, Real):
            a, b = self.real(value.a), self.real(value.b)
            return f"__builtin_pow({a}, {b})" if value.op == "**" else f"({a} {value.op} {b})"
        return double(value) if isinstance(value, float) else f"double({self.name(value)})"

    def _define(self, node: Expr) -> None:
        if node.op == "table":
            entries = ", ".join(map(_operand, node.args[1]))
            self.add(f"static constexpr int64_t table_{node.name}[] = {{{entries}}};")
        too_wide = node.lo < -INT64_MAX or node.hi > INT64_MAX
        if self._exact:
            self._refuse_overflow(node, too_wide)
        elif too_wide or (node.op not in _IMMUNE and any(map(self._may_wrap, node.args))):
            self._wraps.add(node.name)
        self.add(f"const int64_t {self.declare(node)} = {self._text(node)};")

    def _refuse_overflow(self, node: Expr, too_wide: bool) -> None:
        for value in node.args[1] if node.op == "table" else node.args:
            if type(value) is int and abs(value) > INT64_MAX and node.op not in _ORDERINGS:
                raise InvalidRequest("kernel", f"computes with {value}, which no int64 holds")
        if node.op == "exp2" and bounds(node.args[0])[1] > MAX_SHIFT:
            self.add(f"if ({_operand(node.args[0])} > {MAX_SHIFT}) return false;")
        elif too_wide and node.op in ("add", "sub", "mul"):
            a, b = map(_operand, node.args)
            test = f"int64_t result; __builtin_{node.op}_overflow({a}, {b}, &result)"
            self.add(f"if ({test}) return false;")

    def _may_wrap(self, value: Int) -> bool:
        return type(value) is Expr and value.name in self._wraps

    def _text(self, node: Expr) -> str:
        op = node.op
        if op == "var":
            return self._variables[node.label]
        if op == "table":
            return f"op::entry({_operand(node.args[0])}, table_{node.name})"
        args = [_operand(arg) for arg in node.args]
        if op in _FUNCTIONS:
            return f"op::{_FUNCTIONS[op]}({', '.join(args)})"
        a, b, *rest = args
        if op == "lookup":
            return f"op::pick({a}, {{{', '.join(args[1:])}}})"
        if op == "where":
            return f"{a} != 0 ? {b} : {rest[0]}"
        if op in ("max", "min"):
            if all(bounds(arg) == (0, 1) for arg in node.args):
                return f"{a} {'|' if op == 'max' else '&'} {b}"
            return f"{a} {'>' if op == 'max' else '<'} {b} ? {a} : {b}"
        if op in ("div", "mod"):
            dividend, divisor = node.args
            if type(divisor) is int and divisor & (divisor - 1) == 0:
                return f"{a} >> {divisor.bit_length() - 1}" if op == "div" else f"{a} & ({b} - 1)"
            if bounds(divisor)[0] < 1 or self._may_wrap(divisor):
                b = f"({b} > 1 ? {b} : 1)"
            if bounds(dividend)[0] < 0:
                return f"op::floor_{op}({a}, {b})"
        elif op in ("le", "lt", "eq") or not self._may_wrap(node):
            return f"{a} {_INFIX[op]} {b}"
        # Unsigned arithmetic wraps as NumPy's does, and divides faster.
        return f"int64_t(uint64_t({a}) {_INFIX[op]} uint64_t({b}))"


# For these, a constant past 64 bits can be replaced by the largest int64.
_ORDERINGS = ("le", "lt", "min")
# Their results stay within their bounds even if an operand has wrapped.
_IMMUNE = ("le", "lt", "eq", "table", "gcd")


def _operand(value: Int) -> str:
    if type(value) is Expr:
        return value.name
    value = min(max(int(value), -INT64_MAX), INT64_MAX)
    return f"{value}LL" if abs(value) >= 1 << 31 else str(value)
