"""The NumPy back end: evaluates expressions for many candidates at once, in 64 bits.

What depends on parameters alone is computed once, in Python integers.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cost_models.ops import POWERS_OF_TWO, Int
from tiler.ir.exact import MEANING
from tiler.ir.expr import INT64_MAX, Expr
from tiler.ir.walk import nodes_of

Column: TypeAlias = NDArray[np.int64]  # a value for each candidate
MIXER = 0x1E3779B97F4A7C15  # an odd number with well-spread bits, for hashing


_as_array = partial(np.array, dtype=np.int64)


def _to_64_bits(value: int) -> Column:
    try:
        return np.array(value, np.int64)
    except OverflowError:
        return np.array(INT64_MAX if value > 0 else -INT64_MAX)


# Programs share these, which keeps more of them in the processor's cache.
_constant = lru_cache(maxsize=4096)(_to_64_bits)


def _table(*values: int) -> Column:
    try:
        return np.array(values, np.int64)
    except OverflowError:
        return np.array([_to_64_bits(value) for value in values])


def _pick(index: Column, *table: Column) -> Column:
    rows = np.empty((len(index), len(table)), np.int64)
    for place, values in enumerate(table):
        rows[:, place] = values
    starts = np.arange(0, rows.size, len(table))
    return rows.take(starts + np.minimum(np.maximum(index, 0), len(table) - 1))


def _pick_for_all(index: Column, *table: Column) -> Column:
    return np.broadcast_arrays(*table)[min(max(int(index), 0), len(table) - 1)]


# Divisors are known to be positive here: see `Copier`.
_ON_INTEGERS = MEANING | {"div": operator.floordiv, "mod": operator.mod}
_ON_ARRAYS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.floor_divide,
    "mod": np.remainder,
    "min": np.minimum,
    "max": np.maximum,
    "le": np.less_equal,
    "lt": np.less,
    "eq": np.equal,
    "where": np.where,
    "gcd": np.gcd,
    "lookup": _pick,
    "exp2": lambda exponent: POWERS_OF_TWO.take(exponent, mode="clip"),
    "log2": POWERS_OF_TWO.searchsorted,
    "mix": lambda digest, value: (digest + value) * MIXER,
}


class Block(NamedTuple):
    """A part of a program: the variables that are `given` as columns, and what is then `wanted`."""

    given: Sequence[Expr]
    wanted: Sequence[Int]


class _Compiled(NamedTuple):
    """A block, with slots for names. `live` are the columns that later blocks still read."""

    given: list[int]
    calls: list[tuple[int, Callable[..., Any], Callable[[list[Any]], Any]]]
    wanted: Callable[[list[Any]], Any]
    live: list[int]


class Program:
    """Blocks to run in turn. Between two of them, candidates may be dropped or repeated."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self._initial: list[Any] = []  # what each slot holds at the start
        self._parameters: list[tuple[int, str]] = []
        self._slots: dict[Any, int] = {}  # of constants and scalars
        self._columns: dict[str, int] = {}  # of the columns that are still needed
        self._spare: list[int] = []
        self._blocks: list[_Compiled] = []

        known: set[str] = set()
        schedule, last_use = [], {}
        for index, block in enumerate(blocks):
            known.update(variable.name for variable in block.given)
            schedule.append(nodes := nodes_of(block.wanted, known))
            for node in nodes:
                known.add(node.name)
                for arg in node.args:
                    if type(arg) is Expr:
                        last_use[arg.name] = node.name
            for value in block.wanted:
                if type(value) is Expr:
                    last_use[value.name] = str(index)
        for index, (block, nodes) in enumerate(zip(blocks, schedule, strict=True)):
            self._compile(block, nodes, str(index), last_use)
        del self._slots, self._columns, self._spare

    def _compile(self, block: Block, nodes: list[Expr], end: str, last_use: dict[str, str]) -> None:
        self._calls: list[Any] = []
        given = [self._new_column(variable) for variable in block.given]
        for node in nodes:
            if node.op == "var":
                self._parameters.append((self._new_slot(node.name), node.label))
            elif node.is_of_sizes:
                args = [self._slot(arg) for arg in node.args]
                self._call(self._new_slot(node.name), _ON_INTEGERS[node.op], args)
            else:
                function, args = self._on_arrays(node)
                self._release(node.args, node.name, last_use)
                self._call(self._new_column(node), function, args)
        wanted = [self._slot(value) for value in block.wanted]
        self._release([*block.wanted, *block.given], end, last_use)
        self._blocks.append(
            _Compiled(given, self._calls, _fetcher(*wanted), list(self._columns.values()))
        )

    def _on_arrays(self, node: Expr) -> tuple[Callable[..., Any], list[int]]:
        op, (a, *rest) = node.op, node.args
        if op == "table":
            return partial(np.array(rest[0], np.int64).take, mode="clip"), [self._operand(a)]
        function = _ON_ARRAYS[op]
        if op == "lookup" and not any(type(v) is Expr and v.name in self._columns for v in rest):
            table = self._new_slot(None)
            self._call(table, _table, [self._slot(value) for value in rest])
            return partial(np.ndarray.take, mode="clip"), [table, self._operand(a)]
        if op == "lookup" and a.is_of_sizes:
            function = _pick_for_all
        elif op in ("div", "mod") and type(b := rest[0]) is int and b & (b - 1) == 0:
            function = np.right_shift if op == "div" else np.bitwise_and
            rest = [b.bit_length() - 1 if op == "div" else b - 1]
        elif op in ("add", "sub") and all(_may_be_boolean(arg) for arg in node.args):
            function = _in_integers(function)  # NumPy would add booleans by `or`
        return function, [self._operand(arg) for arg in (a, *rest)]

    def _call(self, result: int, function: Callable[..., Any], args: list[int]) -> None:
        self._calls.append((result, function, _fetcher(*args)))

    def _new_slot(self, key: Any, initial: Any = None) -> int:
        slot = self._slots[key] = len(self._initial)
        self._initial.append(initial)
        return slot

    def _new_column(self, node: Expr) -> int:
        slot = self._columns[node.name] = self._spare.pop() if self._spare else self._new_slot(None)
        return slot

    def _release(self, values: Sequence[Int], user: str, last_use: dict[str, str]) -> None:
        """Frees the columns that `user` is the last to read, which keeps the rest in the cache."""
        for value in values:
            if type(value) is Expr and value.name in self._columns:  # noqa: SIM102
                if last_use.get(value.name, user) == user:
                    self._spare.append(self._columns.pop(value.name))

    def _slot(self, value: Int) -> int:
        if type(value) is Expr:
            return (self._columns if value.name in self._columns else self._slots)[value.name]
        return self._slots[value] if value in self._slots else self._new_slot(value, value)

    def _operand(self, value: Int) -> int:
        """A scalar is made an array once, since NumPy would convert it in every call."""
        if type(value) is Expr and value.name in self._columns:
            return self._columns[value.name]
        key = "array", value.name if type(value) is Expr else value
        if key not in self._slots:
            if type(value) is Expr:
                fits = value.lo >= -INT64_MAX and value.hi <= INT64_MAX
                self._call(
                    self._new_slot(key), _as_array if fits else _to_64_bits, [self._slot(value)]
                )
            else:
                self._new_slot(key, _constant(value))
        return self._slots[key]

    def start(self, parameters: Mapping[str, int]) -> "Run":
        slots = self._initial.copy()
        for slot, label in self._parameters:
            slots[slot] = parameters[label]
        return Run(slots, self._blocks)


@lru_cache(maxsize=1 << 14)
def _fetcher(*slots: int) -> Callable[[list[Any]], Any]:
    """Gives the values in `slots` as a sequence, even if there is only one."""
    return itemgetter(*slots) if slots[1:] else itemgetter(slice(slots[0], slots[0] + 1))


def _may_be_boolean(value: Int) -> bool:
    return type(value) is Expr and value.lo >= 0 and value.hi <= 1


def _in_integers(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b: function(a, b, dtype=np.int64)


class Run:
    """One pass through a program."""

    def __init__(self, slots: list[Any], blocks: list[_Compiled]) -> None:
        self._slots = slots
        self._blocks = iter(blocks)
        self._live: list[int] = []

    def next(self, *columns: Column) -> Any:
        """Runs the next block. Each wanted value is a column, or a scalar if all share it."""
        slots = self._slots
        given, calls, wanted, self._live = next(self._blocks)
        for place, slot in enumerate(given):
            slots[slot] = columns[place]
        for result, function, fetch in calls:
            slots[result] = function(*fetch(slots))
        return wanted(slots)

    def select(self, places: NDArray[np.intp]) -> None:
        """Goes on with the candidates at `places`."""
        slots = self._slots
        for slot in self._live:
            slots[slot] = slots[slot][places]
