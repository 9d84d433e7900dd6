"""Reads a formula and its operands. Python's parser gives the tree; nothing is run as code."""

import ast
import inspect
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from tiler.errors import InvalidRequest, unknown
from tiler.kernels.fused.language.functions import FUNCTIONS, as_dims, as_term, subscript
from tiler.kernels.fused.language.sizes import ONE, Condition, Dims, Refusal
from tiler.kernels.fused.language.terms import (
    MAX_RANK,
    Builder,
    Term,
    cast,
    number,
    reductions,
    walk,
)
from tiler.modelling.dtypes import DTYPES, DType, parse_dtype

MAX_OPERANDS = 32
MAX_DEPTH = 100  # of operations upon one another

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.BitAnd: "logical_and",
    ast.BitOr: "logical_or",
    ast.BitXor: "logical_xor",
    ast.USub: "negative",
    ast.Invert: "logical_not",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
}
_CONSTANTS = {"inf": math.inf, "nan": math.nan, "pi": math.pi}
_MODULES = ("np", "numpy", "torch", "F")
# PyTorch's names for functions and keywords, and NumPy's.
_FROM_TORCH = {"pow": "power", "clamp": "clip", "cat": "concat", "dim": "axis"}
_FROM_TORCH |= {"keepdim": "keepdims"}
_INSTEAD: dict[type[ast.AST], str] = {
    ast.BoolOp: "write & or |, with each comparison in brackets",
    ast.IfExp: "write where(condition, a, b)",
    ast.Compare: "compare two values at a time, with <, <=, >, >=, == or !=",
    ast.UnaryOp: "write ~ for not",
    ast.BinOp: "the operators are + - * / // % ** & | ^; for @ take the kernel matmul",
}
_DECLARATION = re.compile(r"(\w+)\s*(?::\s*([\w.]+))?\s*(?:\[(.*)\])?", re.ASCII)
_SIZE_NAME = re.compile(r"d(0|[1-9][0-9]*)")


class Operand(NamedTuple):
    """A tensor in global memory."""

    name: str
    dtype: DType
    shape: Dims


class Formula(NamedTuple):
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    results: tuple[Term, ...]  # one for each output
    space: Dims  # the shape that every value broadcasts to
    reduced: tuple[int, ...]  # its axes that the reductions take, counted from the end
    conditions: tuple[Condition, ...]


def parse(formula: str, inputs: str, outputs: str, sizes: Dims, dtype: DType) -> Formula:
    """`sizes` are what d0, d1, ... stand for; with `dtype` they describe an undeclared input."""
    return _Reader(sizes, dtype).read(formula, inputs, outputs)


class _Reader:
    def __init__(self, sizes: Dims, dtype: DType) -> None:
        self.b = Builder()
        self.sizes, self.dtype = sizes, dtype
        self.names: dict[str, Term] = {}
        self.inputs: dict[str, Term] = {}
        self.unused: dict[str, None] = {}  # assigned names, in order
        self.depths: dict[Term, int] = {}
        self.declares = False  # whether an unknown name is a new input
        self.key, self.text = "", ""

    def read(self, formula: str, inputs: str, outputs: str) -> Formula:
        for name, dtype, dims in self._declarations("attrs.inputs", inputs):
            with self._at(None):
                self._declare(name, dtype, None if dims is None else self._dims(dims))
        self.declares, self.key = not self.inputs, "attrs.formula"
        self.text = "\n".join(line.strip() for line in formula.splitlines())
        statements = self._tree(self.text).body
        for statement in statements:
            self._assign(statement, last=statement is statements[-1])
        results = self._results(outputs)
        self.key, self.text = "attrs.formula", ""
        with self._at(None):
            space, reduced = self._space(results)
        used = walk(results.values())
        for name in (name for name, term in self.inputs.items() if term not in used):
            raise InvalidRequest("attrs.inputs", f"no output depends on {name}")
        return Formula(
            tuple(Operand(name, term.dtype, term.shape) for name, term in self.inputs.items()),
            tuple(Operand(name, term.dtype, term.shape) for name, term in results.items()),
            tuple(results.values()),
            space,
            reduced,
            tuple(self.b.conditions.values()),
        )

    def _declarations(self, key: str, text: str) -> Iterator[tuple[str, DType | None, str | None]]:
        entries = [entry.strip() for entry in re.findall(r"(?:\[[^\]]*\]?|[^\[,;\n])+", text)]
        for entry in filter(None, entries):
            self.key, self.text = key, entry
            if not (match := _DECLARATION.fullmatch(entry)):
                raise InvalidRequest(key, f"{entry[:60]!r} is not like x or x: float32[d0, 1]")
            yield match[1], parse_dtype(match[2], key) if match[2] else None, match[3]

    def _dims(self, text: str) -> Dims:
        entry, self.text = self.text, f"[{text}]"
        match self._tree(self.text).body:
            case [ast.Expr(ast.List() as sizes)]:
                value = self._value(sizes)
            case _:
                raise Refusal("write sizes with commas between them")
        self.text = entry
        return as_dims(self.b, value)

    def _declare(self, name: str, dtype: DType | None, shape: Dims | None) -> Term:
        self._require_name(name)
        if name in self.inputs:
            raise Refusal(f"{name} is declared twice")
        if len(self.inputs) == MAX_OPERANDS:
            raise Refusal(f"there are over {MAX_OPERANDS} inputs")
        if shape is None and len(self.sizes) > MAX_RANK:
            raise Refusal(f"{name} has {len(self.sizes)} axes; the limit is {MAX_RANK}")
        term = Term("input", (), self.sizes if shape is None else shape, dtype or self.dtype, name)
        self.names[name] = self.inputs[name] = term
        return term

    def _require_name(self, name: str) -> None:
        if not re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,63}", name):
            raise Refusal("a name has up to 64 of A-Z, a-z, 0-9 and _, and starts with a letter")
        if _SIZE_NAME.fullmatch(name) or name in DTYPES:
            raise Refusal(f"{name} already names a {'dtype' if name in DTYPES else 'size'}")

    def _tree(self, text: str) -> ast.Module:
        # Python only warns of some of these, on stderr.
        if odd := re.search(r"[^ -~\t\n]|['\"\\]|(?<![\w.])[\d.]*\d\.?[a-df-z]", text):
            line, column = text.count("\n", 0, odd.end() - 1), text.rfind("\n", 0, odd.end() - 1)
            place = _place(text, line + 1, odd.end() - 2 - column)
            raise InvalidRequest(self.key, f"{place}: {odd[0][-1]!r} makes no sense here")
        try:
            return ast.parse(text)
        except SyntaxError as error:
            place = _place(text, error.lineno or 1, max(error.offset or 1, 1) - 1)
            raise InvalidRequest(self.key, f"{place}: {error.msg}") from None
        except (RecursionError, MemoryError):
            raise InvalidRequest(self.key, "is nested too deeply") from None

    @contextmanager
    def _at(self, node: ast.expr | ast.stmt | None) -> Iterator[None]:
        outer = self.b.place
        if node is None:
            place = f"in {self.text[:60]!r}: " if self.text else ""
        else:
            place = _place(self.text, node.lineno, node.col_offset) + ": "
        self.b.place = place
        try:
            yield
        except Refusal as refusal:
            raise InvalidRequest(self.key, f"{place}{refusal}") from None
        self.b.place = outer

    def _assign(self, statement: ast.stmt, *, last: bool) -> None:
        with self._at(statement):
            match statement:
                case ast.Assign([ast.Name(name)], value):
                    self._require_name(name)
                case ast.Expr(value) if last:
                    name = "y"
                case _:
                    raise Refusal("a statement must be `name = value`")
            term = as_term(self._value(value))
            if name == "y" and name in self.inputs and isinstance(statement, ast.Expr):
                name = "out"
            self.names[name], self.unused[name] = term, None

    def _value(self, node: ast.expr, depth: int = 0) -> Any:
        with self._at(node):
            if depth > MAX_DEPTH:
                raise Refusal(f"it is over {MAX_DEPTH} operations deep")
            value = self._evaluate(node, depth + 1)
            if isinstance(value, Term) and self._depth(value) > MAX_DEPTH:
                raise Refusal(f"it is over {MAX_DEPTH} operations deep; split it in two kernels")
            return value

    def _depth(self, term: Term) -> int:
        if term not in self.depths:
            self.depths[term] = 1 + max(map(self._depth, term.args), default=0)
        return self.depths[term]

    def _evaluate(self, node: ast.expr, depth: int) -> Any:
        def value(child: ast.expr) -> Any:
            return self._value(child, depth)

        match node:
            case ast.Constant(int() | float() as constant):
                return number(constant)
            case ast.Constant(constant) if constant is None or constant is ...:
                return constant
            case ast.Name(name):
                return self._named(name)
            case ast.Attribute(ast.Name(module), name) if self._is_module(module):
                if name not in _CONSTANTS and name not in DTYPES:
                    raise Refusal(f"{module}.{name} is no number or dtype")
                return DTYPES.get(name) or number(_CONSTANTS[name])
            case ast.Attribute(of, "T"):
                return FUNCTIONS["transpose"](self.b, value(of))
            case ast.Tuple(items) | ast.List(items):
                return tuple(map(value, items))
            case ast.Slice(lower, upper, step):
                return slice(*(part and value(part) for part in (lower, upper, step)))
            case ast.Subscript(of, index):
                x, keys = as_term(value(of)), value(index)
                return subscript(self.b, x, keys if isinstance(keys, tuple) else (keys,))
            case ast.UnaryOp(ast.UAdd(), operand):
                return value(operand)
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return self._call(_OPERATORS[type(op)], [value(operand)], {})
            case ast.BinOp(a, sign, b) | ast.Compare(a, [sign], [b]) if type(sign) in _OPERATORS:
                return self._call(_OPERATORS[type(sign)], [value(a), value(b)], {})
            case ast.Call(ast.Name(name) | ast.Attribute(_, name) as callee, args, keywords):
                if isinstance(callee, ast.Attribute):
                    of = callee.value
                    if not (isinstance(of, ast.Name) and self._is_module(of.id)):
                        args = [of, *args]
                named = {str(keyword.arg): value(keyword.value) for keyword in keywords}
                return self._call(name, list(map(value, args)), named)
        raise Refusal(_INSTEAD.get(type(node), "this is not arithmetic on tensors"))

    def _is_module(self, name: str) -> bool:
        return name in _MODULES and name not in self.names

    def _named(self, name: str) -> Any:
        if name in self.names:
            self.unused.pop(name, None)
            return self.names[name]
        if size := _SIZE_NAME.fullmatch(name):
            if int(size[1]) >= len(self.sizes):
                raise Refusal(f"the shape has the sizes d0 to d{len(self.sizes) - 1} only")
            return number(self.sizes[int(size[1])])
        if name in _CONSTANTS or name in DTYPES:
            return DTYPES.get(name) or number(_CONSTANTS[name])
        if self.declares:
            return self._declare(name, None, None)
        if self.key == "attrs.inputs":
            raise Refusal(f"{name} is no size; the entries of the shape are d0, d1, ...")
        raise Refusal(unknown("", name, self.names).problem + ". Declare it in inputs")

    def _call(self, name: str, args: list[Any], named: Mapping[str, Any]) -> Term:
        name, named = _FROM_TORCH.get(name, name), {_FROM_TORCH.get(k, k): named[k] for k in named}
        if name in DTYPES:
            name, args = "astype", [*args, DTYPES[name]]
        if name not in FUNCTIONS:
            raise Refusal("the function " + unknown("", name, FUNCTIONS).problem)
        if named or name not in _OPERATORS.values():
            try:
                inspect.signature(FUNCTIONS[name]).bind(self.b, *args, **named)
            except TypeError as error:
                raise Refusal(f"{name}: {error}") from None
        return FUNCTIONS[name](self.b, *args, **named)

    def _results(self, outputs: str) -> dict[str, Term]:
        results: dict[str, Term] = {}
        for name, dtype, dims in self._declarations(
            "attrs.outputs", outputs or ";".join(self.unused)
        ):
            with self._at(None):
                if name in self.inputs:
                    raise Refusal(f"{name} is an input; give the result another name")
                if name not in self.names:
                    raise Refusal(f"the formula assigns nothing to {name}")
                if dims is not None or name in results:
                    raise Refusal("name each output once, with no shape: the formula gives that")
                term = self.names[name]
                results[name] = term if dtype in (None, term.dtype) else cast(term, dtype)
        if not 0 < len(results) <= MAX_OPERANDS:
            detail = f"has {len(results)} outputs; it needs from 1 to {MAX_OPERANDS}"
            raise InvalidRequest("attrs.formula", detail)
        return results

    def _space(self, results: Mapping[str, Term]) -> tuple[Dims, tuple[int, ...]]:
        reducing = list(reductions(results.values()))
        axes = sorted({term.detail for term in reducing}) or [()]
        if len(axes) > 1:
            raise Refusal(
                f"it reduces over the axes {list(axes[0])} and over {list(axes[1])}; one kernel "
                "takes the same axes throughout, so split it in two"
            )
        shapes = [term.shape for term in (*results.values(), *(t.args[0] for t in reducing))]
        self.b.place = "among the outputs and what is reduced: "
        space = self.b.common_shape(shapes)
        full = {i for i, size in enumerate(space, -len(space)) if size != ONE}
        for name, term in results.items():
            spans = {i for i, size in enumerate(term.shape, -len(term.shape)) if size != ONE}
            if spans not in (full, full - set(axes[0])):
                raise Refusal(
                    f"{name} has the shape {list(term.shape)}, but every output must be "
                    f"{list(space)}, or that with the reduced axes at 1"
                )
        return space, axes[0]


def _place(text: str, line: int, column: int) -> str:
    lines = text.split("\n")
    rest = lines[min(line, len(lines)) - 1][column:]
    where = f"column {column + 1}" if len(lines) == 1 else f"line {line}, column {column + 1}"
    return f"at {where} ({rest[:24] + '...' * (len(rest) > 24) or 'the end'})"
