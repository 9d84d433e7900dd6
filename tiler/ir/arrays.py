"""The NumPy back end: evaluates expressions for many candidates at once, in 64 bits.

It writes them out as a Python generator with a line for each node, which runs faster than a loop
over the nodes would. What depends on parameters alone is computed once, in Python integers.
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cost_models.ops import POWERS_OF_TWO, Int
from tiler.ir.exact import MEANING
from tiler.ir.expr import Expr
from tiler.ir.node import INT64_MAX
from tiler.ir.walk import nodes_of

Column: TypeAlias = NDArray[np.int64]  # a value for each candidate
_MIXER = np.array(0x1E3779B97F4A7C15)  # an odd number with well-spread bits, for hashing


def _to_64_bits(value: int) -> Column:
    try:
        return np.array(value, np.int64)
    except OverflowError:
        return np.array(INT64_MAX if value > 0 else -INT64_MAX)


def _table(*values: int) -> Column:
    try:
        return np.array(values, np.int64)
    except OverflowError:
        return np.array([_to_64_bits(value) for value in values])


def _pick(index: Column, *table: Column) -> Column:
    size = len(index) if index.ndim else max(values.size for values in table)
    starts = np.arange(0, size * len(table), len(table))
    rows = np.empty((len(starts), len(table)), np.int64)
    for place, values in enumerate(table):
        rows[:, place] = values
    return rows.take(starts + np.minimum(np.maximum(index, 0), len(table) - 1))


# Divisors are known to be positive here: see `Copier`.
_ON_INTEGERS = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "{} // {}",
    "mod": "{} % {}",
    "le": "{} <= {}",
    "lt": "{} < {}",
    "eq": "{} == {}",
    "where": "{1} if {0} else {2}",
    "min": "{0} if {0} < {1} else {1}",
    "max": "{0} if {0} > {1} else {1}",
}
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
    "exp2": partial(POWERS_OF_TWO.take, mode="clip"),
    "log2": POWERS_OF_TWO.searchsorted,
    "mix": lambda digest, value: (digest + value) * _MIXER,
}
_constant = lru_cache(maxsize=4096)(_to_64_bits)  # shared, so that more stay in the CPU's cache


def _is_truth(node: Expr) -> bool:
    return node.lo >= 0 and node.hi <= 1


class Block(NamedTuple):
    """A part of a program: the variables that are `given` as columns, and what is then `wanted`."""

    given: Sequence[Expr]
    wanted: Sequence[Int]


class Program:
    """Blocks to run in turn. Between two of them, candidates may be dropped or repeated."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        writer = _Writer(blocks)
        exec("\n    ".join(["def program(parameters):", *writer.lines]), writer.objects)
        self._function = writer.objects["program"]

    def start(self, parameters: Mapping[str, int]) -> "Run":
        return Run(self._function(parameters))


class Run:
    """One pass through a program."""

    __slots__ = ("_places", "_send")

    def __init__(self, generator: Generator[Any, Any, None]) -> None:
        next(generator)
        self._send = generator.send
        self._places: NDArray[np.intp] | None = None

    def next(self, *columns: Column) -> Any:
        """Runs the next block. Each wanted value is a column, or a scalar if all share it."""
        places, self._places = self._places, None
        return self._send((places, columns))

    def select(self, places: NDArray[np.intp]) -> None:
        """The next block goes on with the candidates at `places`."""
        self._places = places


class _Writer:
    """The `lines` of a program. They hold no text of a model's: that stays in `objects`."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.lines = ["places, given = yield"]
        self.objects: dict[str, Any] = {"int64": np.int64}
        self._named: dict[int, str] = {}
        self._arrays: set[str] = set()  # the scalars that also exist as arrays
        self._columns: dict[str, str] = {}  # the variable of each column that is still needed
        self._spare: list[str] = []
        self._last_use: dict[str, str] = {}  # a node's name, or the number of a block

        known: set[str] = set()
        schedule = []
        for index, block in enumerate(blocks):
            known.update(variable.name for variable in block.given)
            schedule.append(nodes := nodes_of(block.wanted, known))
            known.update(node.name for node in nodes)
            for values, user in (*((n.args, n.name) for n in nodes), (block.wanted, str(index))):
                self._last_use.update((v.name, user) for v in values if type(v) is Expr)
        for index, (block, nodes) in enumerate(zip(blocks, schedule, strict=True)):
            self._write_block(block, nodes, str(index))

    def _write_block(self, block: Block, nodes: list[Expr], number: str) -> None:
        if live := [f"{column} = {column}[places]" for column in self._columns.values()]:
            self.lines.append("if places is not None: " + "; ".join(live))
        if block.given:
            self.lines.append(f"{', '.join(map(self._new_column, block.given))}, = given")
        for node in nodes:
            if node.op == "var":
                self.lines.append(f"{node.name} = parameters[{self._object(node.label)}]")
            elif node.is_of_sizes:
                self.lines.append(f"{node.name} = {self._on_integers(node)}")
            else:
                call = self._on_arrays(node)
                self._release(node.args, node.name)
                self.lines.append(f"{self._new_column(node)} = {call}")
        self.lines.append(f"places, given = yield {', '.join(map(self._plain, block.wanted))},")
        self._release([*block.wanted, *block.given], number)

    def _on_integers(self, node: Expr) -> str:
        args = [self._plain(arg) for arg in node.args]
        if node.op in _ON_INTEGERS:
            return _ON_INTEGERS[node.op].format(*args)
        return self._call(MEANING[node.op], *args)

    def _on_arrays(self, node: Expr) -> str:
        op, (a, *rest) = node.op, node.args
        if op == "table":
            return f"{self._object(_table(*rest[0]))}.take({self._operand(a)}, mode='clip')"
        if op == "lookup" and not any(map(self._is_column, rest)):
            table = self._call(_table, *map(self._plain, rest))
            return f"{table}.take({self._operand(a)}, mode='clip')"
        if op == "where" and not self._is_column(a) and all(map(self._is_number_column, rest)):
            return self._on_integers(node)
        function, options = _ON_ARRAYS[op], []
        if op in ("div", "mod") and type(b := rest[0]) is int and b & (b - 1) == 0:
            function = np.right_shift if op == "div" else np.bitwise_and
            rest = [b.bit_length() - 1 if op == "div" else b - 1]
        elif op in ("add", "sub") and all(map(self._is_column, node.args)):
            # Two truths may both be boolean arrays, which NumPy would add by `or`.
            options = ["dtype=int64"] * all(map(_is_truth, node.args))
        return self._call(function, *map(self._operand, (a, *rest)), *options)

    def _call(self, function: Callable[..., Any], *args: str) -> str:
        return f"{self._object(function)}({', '.join(args)})"

    def _object(self, value: Any) -> str:
        name = self._named.setdefault(id(value), f"o{len(self._named)}")
        self.objects[name] = value
        return name

    def _is_column(self, value: Int) -> bool:
        return type(value) is Expr and value.name in self._columns

    def _is_number_column(self, value: Int) -> bool:
        return self._is_column(value) and not _is_truth(value)

    def _plain(self, value: Any) -> str:
        if type(value) is Expr:
            return self._columns.get(value.name, value.name)
        return self._object(value) if type(value) is tuple else f"({int(value)})"

    def _operand(self, value: Int) -> str:
        """A scalar is made an array once, since NumPy would convert it in every call."""
        if type(value) is not Expr:
            return self._object(_constant(value))
        if value.name in self._columns:
            return self._columns[value.name]
        if value.name not in self._arrays:
            self._arrays.add(value.name)
            fits = value.lo >= -INT64_MAX and value.hi <= INT64_MAX
            call = (np.array, value.name, "int64") if fits else (_to_64_bits, value.name)
            self.lines.append(f"array_{value.name} = {self._call(*call)}")
        return f"array_{value.name}"

    def _new_column(self, node: Expr) -> str:
        self._columns[node.name] = self._spare.pop() if self._spare else f"column_{node.name}"
        return self._columns[node.name]

    def _release(self, values: Sequence[Int], user: str) -> None:
        """Frees the columns that `user` is the last to read, so that their memory is used again."""
        for value in values:
            if self._is_column(value) and self._last_use.get(value.name, user) == user:
                self._spare.append(self._columns.pop(value.name))
