"""Going through a graph in order, and copying it with other values for its variables."""

from collections.abc import Container, Iterable
from operator import attrgetter

from cost_models.ops import Int
from tiler.ir.expr import Expr, Scope
from tiler.ir.operations import BUILDERS, larger


def nodes_of(values: Iterable[Int], known: Container[str] = ()) -> list[Expr]:
    """The nodes that `values` need, operands first. It stops at those named in `known`."""
    found: dict[str, Expr] = {}
    pending = list(values)
    while pending:
        node = pending.pop()
        if type(node) is Expr and node.name not in found and node.name not in known:
            found[node.name] = node
            pending += node.args
    return sorted(found.values(), key=attrgetter("number"))


class Copier:
    """Copies expressions into `scope`, simplifying them for what their variables are bound to.

    Each divisor of the copy is held to 1 or more, since an illegal candidate may bring any.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._copies: dict[str, Int] = {}

    def bind(self, variable: Expr, value: Int) -> None:
        self._copies[variable.name] = value

    def __call__(self, value: Int) -> Int:
        if type(value) is not Expr:
            return int(value)
        copies, scope = self._copies, self._scope
        for node in nodes_of([value], copies):
            if node.op == "var":
                declare = scope.parameter if node.is_of_sizes else scope.variable
                copies[node.name] = declare(node.label, node.lo, node.hi)
                continue
            args = [copies[arg.name] if type(arg) is Expr else arg for arg in node.args]
            if node.op in ("div", "mod"):
                args[1] = larger(args[1], 1)
            copies[node.name] = BUILDERS[node.op](*args)
        return copies[value.name]
