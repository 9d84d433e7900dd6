"""Writes expressions as C++ statements, each once, in the scope where it is first needed."""

from collections.abc import Iterator
from contextlib import contextmanager

from cost_models.ops import Int
from tiler.ir.expr import Expr, bounds

_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "mod": "%", "le": "<=", "eq": "=="}
_INT64 = 1 << 63


class Code:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._scopes: list[dict[object, str]] = [{}]
        self._seen: list[Expr] = []  # kept alive, since the tables go by id
        self._inputs: dict[int, frozenset[str]] = {}
        self._wraps: dict[int, bool] = {}
        self._count = 0

    def add(self, line: str) -> None:
        self.lines.append("    " * len(self._scopes) + line)

    @contextmanager
    def block(self, head: str, tail: str = "}") -> Iterator[None]:
        self.add(f"{head} {{")
        self._scopes.append(dict(self._scopes[-1]))
        yield
        self._scopes.pop()
        self.add(tail)

    def inputs(self, value: Int) -> frozenset[str]:
        """The variables that `value` depends on."""
        if not isinstance(value, Expr):
            return frozenset()
        if id(value) not in self._inputs:
            own = frozenset(value.args if value.op == "var" else ())
            self._inputs[id(value)] = own.union(*map(self.inputs, value.args))
        return self._inputs[id(value)]

    def hoist(self, values: list[Int], unknown: set[str]) -> None:
        """Writes the parts of `values` that need none of the `unknown` variables."""
        pending, seen = list(values), set()
        while pending:
            value = pending.pop()
            if isinstance(value, Expr) and id(value) not in seen:
                seen.add(id(value))
                if self.inputs(value).isdisjoint(unknown):
                    self.name(value)
                else:
                    pending += value.args

    def name(self, value: Int) -> str:
        """The C++ name or literal of `value`, which is defined first if need be."""
        if not isinstance(value, Expr):
            return f"{int(value)}" + ("LL" if abs(value) >= 1 << 31 else "")
        if value.op == "var":
            return str(value.args[0])
        known = self._scopes[-1]
        if id(value) not in known:
            self._seen.append(value)
            text = self._text(value, [self.name(arg) for arg in value.args])
            if text not in known:
                self._count += 1
                known[text] = f"v{self._count}"
                self.add(f"const int64_t {known[text]} = {text};")
                if value.op == "product":
                    self.add(f"if ({known[text]} < 0) return false;")
            known[id(value)] = known[text]
        return known[id(value)]

    def _may_wrap(self, value: Int) -> bool:
        """Whether it, or anything in it, could leave 64 bits, so that its bounds say nothing."""
        if not isinstance(value, Expr) or value.op in ("var", "product"):
            return False
        if id(value) not in self._wraps:
            outside = value.lo < -_INT64 or value.hi >= _INT64
            self._wraps[id(value)] = outside or any(map(self._may_wrap, value.args))
        return self._wraps[id(value)]

    def _text(self, value: Expr, args: list[str]) -> str:
        op, (a, b) = value.op, args[:2]
        if op == "product":
            return f"limited_product({a}, {{{', '.join(args[1:])}}})"
        if op == "lookup":
            return f"pick({a}, {{{', '.join(args[1:])}}})"
        if a == b and op in ("max", "min", "le", "eq"):  # compilers warn of such comparisons
            return a if op in ("max", "min") else "1"
        if op == "where":
            return f"{a} != 0 ? {b} : {args[2]}"
        if op in ("max", "min"):
            return f"{a} {'>' if op == 'max' else '<'} {b} ? {a} : {b}"
        if op in ("div", "mod"):
            if bounds(value.args[1])[0] < 1 or self._may_wrap(value.args[1]):
                b = f"({b} > 1 ? {b} : 1)"
            if bounds(value.args[0])[0] < 0:
                return f"floor_{op}({a}, {b})"
        elif op in ("le", "eq") or not self._may_wrap(value):
            return f"{a} {_INFIX[op]} {b}"
        # Unsigned arithmetic wraps as NumPy's does, and divides faster.
        return f"int64_t(uint64_t({a}) {_INFIX[op]} uint64_t({b}))"
