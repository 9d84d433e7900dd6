"""The back end of exact integers, which defines what each operation means."""

import math
import operator
from collections.abc import Callable, Mapping

from cost_models.ops import Int, ceil_log2
from tiler.ir.expr import Expr
from tiler.ir.node import MAX_SHIFT
from tiler.ir.walk import nodes_of

# Division rounds down, as in Python. An operand out of range is moved to the nearest in range.
MEANING: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": lambda a, b: a // max(b, 1),
    "mod": lambda a, b: a % max(b, 1),
    "max": max,
    "min": min,
    "le": operator.le,
    "lt": operator.lt,
    "eq": operator.eq,
    "where": lambda condition, a, b: a if condition else b,
    "lookup": lambda index, *table: table[min(max(index, 0), len(table) - 1)],
    "table": lambda index, table: table[min(max(index, 0), len(table) - 1)],
    "exp2": lambda exponent: 1 << min(max(exponent, 0), MAX_SHIFT),
    "log2": ceil_log2,
    "gcd": math.gcd,
    "capped": lambda a, b, cap: min(a * b, cap),
}


def value_at(value: Int, variables: Mapping[str, int]) -> int:
    """What `value` is, given each variable under its label."""
    known: dict[str, int] = {}
    for node in nodes_of([value]):
        args = (known[arg.name] if type(arg) is Expr else arg for arg in node.args)
        known[node.name] = int(
            variables[node.label] if node.op == "var" else MEANING[node.op](*args)
        )
    return known[value.name] if type(value) is Expr else int(value)
