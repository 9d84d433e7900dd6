"""The NumPy back end: evaluates expressions for many candidates at once, in 64 bits.

A program is a list of calls on numbered registers, one for each node. What depends on parameters
alone is computed once, in Python integers.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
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
_PARAMETERS, _INT64 = 0, 1  # the first two registers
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


def _take(table: Column, index: Column) -> Column:
    return table.take(index, None, None, "clip")


# Divisors are known to be positive here: see `Copier`.
_ON_INTEGERS = MEANING | {
    "div": operator.floordiv,
    "mod": operator.mod,
    "min": lambda a, b: a if a < b else b,  # twice as fast as the built-in
    "max": lambda a, b: a if a > b else b,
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


Read: TypeAlias = Callable[[list[Any]], Sequence[Any]]


def _reader(places: Sequence[int]) -> Read:
    """Gives those registers as a sequence, even if there is only one."""
    return operator.itemgetter(*places if places[1:] else [slice(places[0], places[0] + 1)])


class _Code(NamedTuple):
    """A block, with registers for its values. `live` are the columns of earlier blocks.

    A call is its function, its result's register, and its two operands' or else their reader.
    """

    live: list[int]
    given: list[int]
    calls: list[tuple[Callable[..., Any], int, int, int, Read | None]]
    wanted: Read


class Program:
    """Blocks to run in turn. Between two of them, candidates may be dropped or repeated."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        assembler = _Assembler(blocks)
        self._code, self._registers = assembler.code, assembler.registers

    def start(self, parameters: Mapping[str, int]) -> "Run":
        registers = self._registers.copy()
        registers[_PARAMETERS] = parameters
        return Run(self._code, registers)


class Run:
    """One pass through a program."""

    __slots__ = ("_code", "_places", "_registers")

    def __init__(self, code: list[_Code], registers: list[Any]) -> None:
        self._code, self._registers = iter(code), registers
        self._places: NDArray[np.intp] | None = None

    def next(self, *columns: Column) -> Any:
        """Runs the next block. Each wanted value is a column, or a scalar if all share it."""
        live, given, calls, wanted = next(self._code)
        at, places, self._places = self._registers, self._places, None
        if places is not None:
            for register in live:
                at[register] = at[register][places]
        for index, register in enumerate(given):
            at[register] = columns[index]
        for function, result, a, b, read in calls:
            at[result] = function(at[a], at[b]) if read is None else function(*read(at))
        return wanted(at)

    def select(self, places: NDArray[np.intp]) -> None:
        """The next block goes on with the candidates at `places`."""
        self._places = places


class _Assembler:
    """The `code` of each block, and the `registers` as they start, with the constants in them."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.registers: list[Any] = [None, np.dtype(np.int64)]
        # Registers, by a node's name or a constant's value.
        self._scalars: dict[Any, int] = {}
        self._arrays: dict[Any, int] = {}  # the scalars that also exist as arrays
        self._columns: dict[str, int] = {}  # only those that are still needed
        self._spare: list[int] = []
        self._last_use: dict[str, object] = {}  # a node, or a block

        known: set[str] = set()
        schedule = []
        for block in blocks:
            known.update([variable.name for variable in block.given])
            schedule.append(nodes := nodes_of(block.wanted, known))
            for node in nodes:
                known.add(node.name)
                self._use(node.args, node)
            self._use(block.wanted, block)
        self.code = list(map(self._assemble, blocks, schedule))

    def _use(self, values: Sequence[Int], user: object) -> None:
        for value in values:
            if type(value) is Expr:
                self._last_use[value.name] = user

    def _assemble(self, block: Block, nodes: list[Expr]) -> _Code:
        self._calls: list[Any] = []
        live, given = list(self._columns.values()), list(map(self._new_column, block.given))
        for node in nodes:
            if node.op == "var":
                label = self._register(node.label)
                self._scalars[node.name] = self._call(operator.getitem, [_PARAMETERS, label])
            elif node.is_of_sizes:
                operands = list(map(self._plain, node.args))
                self._scalars[node.name] = self._call(_ON_INTEGERS[node.op], operands)
            else:
                function, operands = self._on_arrays(node)
                self._release(node.args, node)
                self._call(function, operands, self._new_column(node))
        wanted = _reader(list(map(self._plain, block.wanted)))
        self._release([*block.wanted, *block.given], block)
        return _Code(live, given, self._calls, wanted)

    def _on_arrays(self, node: Expr) -> tuple[Callable[..., Any], list[int]]:
        op, (a, *rest) = node.op, node.args
        if op == "table":
            return _take, [self._register(_table(*rest[0])), self._operand(a)]
        if op == "lookup" and not any(map(self._is_column, rest)):
            return _take, [self._call(_table, list(map(self._plain, rest))), self._operand(a)]
        if op == "where" and not self._is_column(a) and all(map(self._is_number_column, rest)):
            return _ON_INTEGERS[op], list(map(self._plain, node.args))
        function = _ON_ARRAYS[op]
        if op in ("div", "mod") and type(b := rest[0]) is int and b & (b - 1) == 0:
            function = np.right_shift if op == "div" else np.bitwise_and
            rest = [b.bit_length() - 1 if op == "div" else b - 1]
        elif op in ("add", "sub") and all(map(self._is_truth_column, node.args)):
            # On two boolean arrays NumPy's `add` is a logical or, so ask for integers.
            function = partial(function, dtype=np.int64)
        return function, [self._operand(a), *map(self._operand, rest)]

    def _call(self, function: Callable[..., Any], operands: list[int], result: int = 0) -> int:
        """Appends a call, and returns its result's register, which is new unless given."""
        result = result or self._register(None)
        if len(operands) == 2:
            self._calls.append((function, result, *operands, None))
        else:
            self._calls.append((function, result, 0, 0, _reader(operands)))
        return result

    def _register(self, value: Any) -> int:
        self.registers.append(value)
        return len(self.registers) - 1

    def _is_column(self, value: Int) -> bool:
        return type(value) is Expr and value.name in self._columns

    def _is_truth_column(self, value: Int) -> bool:
        return self._is_column(value) and _is_truth(value)

    def _is_number_column(self, value: Int) -> bool:
        return self._is_column(value) and not _is_truth(value)

    def _plain(self, value: Any) -> int:
        if type(value) is Expr:
            return self._columns.get(value.name) or self._scalars[value.name]
        if type(value) is tuple:
            return self._register(value)
        if value not in self._scalars:
            self._scalars[value] = self._register(int(value))
        return self._scalars[value]

    def _operand(self, value: Int) -> int:
        """A scalar is made an array once, since NumPy would convert it in every call."""
        key = value.name if type(value) is Expr else value
        if register := self._columns.get(key) or self._arrays.get(key):
            return register
        if type(value) is not Expr:
            register = self._register(_constant(value))
        elif value.lo >= -INT64_MAX and value.hi <= INT64_MAX:
            register = self._call(np.array, [self._scalars[key], _INT64])
        else:
            register = self._call(_to_64_bits, [self._scalars[key]])
        self._arrays[key] = register
        return register

    def _new_column(self, node: Expr) -> int:
        self._columns[node.name] = self._spare.pop() if self._spare else self._register(None)
        return self._columns[node.name]

    def _release(self, values: Sequence[Int], user: object) -> None:
        """Frees the columns that `user` is the last to read, so that their memory is used again."""
        for value in values:
            if self._is_column(value) and self._last_use.get(value.name, user) is user:
                self._spare.append(self._columns.pop(value.name))
