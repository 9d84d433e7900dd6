"""Requests for `elementwise`, whose formula the user writes: its tensors, buffers and calls."""

from math import prod
from typing import NamedTuple

from tiler.operators.call import Call, Match, require

_FLOATS = ("float32", "float16", "bfloat16")
_NUMBERS = (*_FLOATS, "int32", "int16")
_BYTES = ("int8", "uint8")
_ROUTINE_SCRATCH = 3  # float32 tiles, in which Ascend C's library routines work


class _Calls(NamedTuple):
    names: str
    dtypes: tuple[str, ...] = _FLOATS
    scratch: int = 0
    with_scalar: str = ""  # the calls if one operand is a scalar, where there are such


_ROUTINES = "Acos Asin Atan Ceil Cos Cosh Erf Floor Round Sigmoid Sign Sin Sinh Tan Tanh"
_USUAL = {
    **{op: _Calls(op) for op in ("Abs", "Adds", "Div", "Exp", "LeakyRelu", "Muls", "Sqrt")},
    **{op: _Calls(op, scratch=_ROUTINE_SCRATCH) for op in _ROUTINES.split()},
    **{op: _Calls(op, _NUMBERS, 0, op + "s") for op in ("Add", "Max", "Min", "Mul")},
    "Clip": _Calls("Maxs Mins", _NUMBERS),
    # Ascend C's Gelu is the tanh form only.
    "Gelu": _Calls("Muls Erf Adds Mul Muls", scratch=_ROUTINE_SCRATCH),
    "HardSigmoid": _Calls("Muls Adds Maxs Mins"),
    "Log": _Calls("Ln"),
    "Neg": _Calls("Muls", _NUMBERS),
    "Pow": _Calls("Power", scratch=_ROUTINE_SCRATCH, with_scalar="Power"),
    # The calls Reciprocal and Rsqrt are estimates, which miss the vendor's own precision bar.
    "Reciprocal": _Calls("Duplicate Div"),
    "Rsqrt": _Calls("Sqrt Duplicate Div"),
    "Relu": _Calls("Relu", (*_FLOATS, "int32")),
    "Square": _Calls("Mul"),
    "Sub": _Calls("Sub", _NUMBERS, 0, "Adds"),
    "Sum": _Calls("Add", _FLOATS, 0, "Adds"),
}


def elementwise(call: Call, meaning: str) -> Match:
    """`meaning` is the table's name for the operator, if it has one."""
    operands = {at: t for at, t in enumerate(call.inputs) if t}
    if meaning == "CastLike":
        del operands[1]
    scalars = {
        at: t.value for at, t in operands.items() if t.value is not None and t.value.size == 1
    }
    tensors = {at: tensor for at, tensor in operands.items() if at not in scalars}
    results = [tensor for tensor in call.outputs if tensor]
    require(tensors, "all its inputs are constants")
    same = all(prod(t.shape) == prod(call.output.shape) for t in (*tensors.values(), *results))
    require(same, "its tensors differ in size, and elementwise does not broadcast")
    inputs, outputs = ([t.dtype for t in side] for side in (tensors.values(), results))
    call.notes += [f"input {at} is a scalar of the formula: {scalars[at]}" for at in scalars]
    if meaning in ("Cast", "CastLike"):
        usual = _cast(inputs[0], outputs[0])
    elif meaning in _USUAL and {*inputs} == {*outputs} <= {*_USUAL[meaning].dtypes}:
        usual = _usual(call, meaning, len(tensors), list(scalars))
    else:
        usual = {}
    return Match(
        *("elementwise", call.output.shape, inputs[0], {"inputs": inputs, "outputs": outputs}),
        inputs={f"x{place}": position for place, position in enumerate(tensors)},
        usual=usual,
        lacking=("vector_ops", "temporaries"),
    )


def _usual(call: Call, meaning: str, tensors: int, scalars: list[int]) -> dict[str, list[str]]:
    entry, dtype = _USUAL[meaning], call.output.dtype
    calls, temporaries = entry.names.split(), ["float32"] * entry.scratch
    working = "float32" if dtype == "bfloat16" else dtype
    if meaning == "Clip":
        if tensors > 1 or 0 in scalars:
            return {}
    elif meaning == "Gelu" and call.attrs.get("approximate") == "tanh":
        calls = ["Gelu"]
    elif meaning == "Pow" and scalars == [1] and call.input(1).value == 2:
        calls, temporaries = ["Mul"], []
    elif meaning == "Sub" and scalars == [0]:
        calls = ["Muls", "Adds"]
    elif scalars and not entry.with_scalar:
        calls = ["Duplicate", *calls]
    elif tensors + len(scalars) > 1:
        calls = calls * (tensors - 1) + [entry.with_scalar] * len(scalars)
    temporaries += [working] * calls.count("Duplicate")
    if working != dtype:
        calls = ["Cast"] * tensors + calls + ["Cast"]
        temporaries += [working] * tensors
    return {"vector_ops": calls, "temporaries": temporaries}


def _cast(source: str, target: str) -> dict[str, list[str]]:
    pair, small = {source, target}, source in (*_BYTES, "bool")
    if pair == {"int32", "int64"} or ("float16" in pair and (small or target in _BYTES)):
        steps = []
    elif small and target in _FLOATS:
        steps = ["float16", "float32"]
    elif pair <= {*_NUMBERS, "int64"} and pair & {*_FLOATS}:
        steps = ["float32"]
    else:
        return {}
    temporaries = [step for step in steps if step not in pair]
    return {"vector_ops": ["Cast"] * (len(temporaries) + 1), "temporaries": temporaries}
