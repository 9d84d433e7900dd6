"""ONNX's elementwise operators as requests for `elementwise`: their tensors, buffers and calls."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from tiler.graph.node import Match, Node, Skip

_FLOATS = ("float32", "float16", "bfloat16")
_NUMBERS = (*_FLOATS, "int32", "int16")
_BYTES = ("int8", "uint8")
# Ascend C's library routines work in whatever UB is left, so a tile must leave them some.
_ROUTINE_SCRATCH = ("float32",) * 3


class Formula(NamedTuple):
    calls: tuple[str, ...]
    dtypes: tuple[str, ...] = _FLOATS
    scratch: tuple[str, ...] = ()
    with_scalar: tuple[str, ...] = ()  # the calls if one operand is a scalar, where there are such


_ROUTINES = "Acos Asin Atan Ceil Cos Cosh Erf Floor Gelu Round Sigmoid Sign Sin Sinh Tan Tanh"
_FORMULAS = {
    **{op: Formula((op,)) for op in ("Abs", "Div", "Exp", "LeakyRelu", "Reciprocal", "Sqrt")},
    **{op: Formula((op,), scratch=_ROUTINE_SCRATCH) for op in _ROUTINES.split()},
    **{op: Formula((op,), _NUMBERS, (), (op + "s",)) for op in ("Add", "Max", "Min", "Mul")},
    "Clip": Formula(("Maxs", "Mins"), _NUMBERS),
    "HardSigmoid": Formula(("Muls", "Adds", "Maxs", "Mins")),
    "Log": Formula(("Ln",)),
    "Neg": Formula(("Muls",), _NUMBERS),
    "Pow": Formula(("Power",), scratch=_ROUTINE_SCRATCH, with_scalar=("Power",)),
    "Relu": Formula(("Relu",), (*_FLOATS, "int32")),
    "Sub": Formula(("Sub",), _NUMBERS, (), ("Adds",)),
    "Sum": Formula(("Add",), _FLOATS, (), ("Adds",)),
}
POINTWISE = (*_FORMULAS, "Cast", "CastLike")


def pointwise(node: Node) -> Match:
    operator = node.proto.op_type
    if operator in ("Cast", "CastLike"):
        return _cast(node)
    tensors, scalars = _operands(node)
    formula, dtype = _FORMULAS[operator], node.dtype(node.output)
    for other in dict.fromkeys(map(node.dtype, tensors)):
        if other != dtype or other not in formula.dtypes:
            raise Skip(f"no vector call does {operator} on {other}")
    calls, temporaries = list(formula.calls), list(formula.scratch)
    working = "float32" if dtype == "bfloat16" else dtype
    if operator == "Clip":
        if tensors != [node.input(0)]:
            raise Skip("its bounds are not constants held in the model")
    elif operator == "Pow" and scalars == [node.input(1)] and node.value(scalars[0]) == 2:
        calls, temporaries = ["Mul"], []
    elif operator == "Sub" and scalars == [node.input(0)]:
        calls = ["Muls", "Adds"]
    elif scalars and not formula.with_scalar:
        calls, temporaries = ["Duplicate", *calls], [working, *temporaries]
    elif len(tensors) + len(scalars) > 1:
        calls = calls * (len(tensors) - 1) + [*formula.with_scalar] * len(scalars)
    if working != dtype:
        calls = ["Cast"] * len(tensors) + calls + ["Cast"]
        temporaries += [working] * len(tensors)
    notes = [f"{name!r} is a scalar of the formula: {node.value(name)}" for name in scalars]
    return _match(node, tensors, temporaries, calls, notes)


def _operands(node: Node) -> tuple[list[str], list[str]]:
    """The tensors that the kernel reads, and the constants that are part of its formula."""
    names = [name for name in node.proto.input if name]
    sizes = {name: prod(node.shape(name)) for name in names}
    scalars = [name for name in names if sizes[name] == 1 and node.value(name) is not None]
    if len(scalars) == len(names):
        raise Skip("nothing to launch: its result is known before the graph runs")
    tensors, shape = [name for name in names if name not in scalars], node.shape(node.output)
    for name in tensors:
        if sizes[name] != prod(shape):
            raise Skip(f"it broadcasts {list(node.shape(name))} to {list(shape)}; no kernel does")
    return tensors, scalars


def _cast(node: Node) -> Match:
    x = node.input(0)
    source, target = node.dtype(x), node.dtype(node.output)
    if source == target:
        raise Skip("nothing to launch: it moves no data")
    pair, small = {source, target}, source in (*_BYTES, "bool")
    if pair == {"int32", "int64"} or ("float16" in pair and (small or target in _BYTES)):
        steps = []
    elif small and target in _FLOATS:
        steps = ["float16", "float32"]
    elif pair <= {*_NUMBERS, "int64"} and pair & {*_FLOATS}:
        steps = ["float32"]
    else:
        raise Skip(f"no vector call casts {source} to {target}")
    temporaries = [step for step in steps if step not in pair]
    return _match(node, [x], temporaries, ["Cast"] * (len(temporaries) + 1), [])


def _match(
    node: Node,
    tensors: Sequence[str],
    temporaries: Sequence[str],
    calls: Sequence[str],
    notes: Sequence[str],
) -> Match:
    attrs = {
        "inputs": [node.dtype(name) for name in tensors],
        "outputs": [node.dtype(node.output)],
        "temporaries": temporaries,
        "vector_ops": calls,
    }
    inputs = {f"x{place}": name for place, name in enumerate(tensors)}
    shape, dtype = node.shape(node.output), node.dtype(tensors[0])
    return Match("elementwise", shape, dtype, attrs, inputs, tuple(notes))
