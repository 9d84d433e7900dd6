"""Operators whose every result depends on one element of each input, as formulas for `fused`."""

from functools import reduce
from math import prod
from string import Formatter

from tiler.modelling.shapes import require_broadcast
from tiler.operators.call import Call, Mapper, Match, require, shown_shape
from tiler.operators.formula import ROUNDS_INTEGERS, Formula, literal


def _formula_for(call: Call, positions: list[int]) -> tuple[Formula, list[str]]:
    """With the operands at `positions`. Constants become numbers, unless all are constants."""
    shape = call.output.shape
    formula = Formula(call, shape)
    tensors = [call.input(position) for position in positions]
    for tensor in tensors:
        require_broadcast("shapes", tensor.shape, shape)
    lengths = [(1,) * (len(shape) - len(t.shape)) + t.shape for t in tensors]
    spanned = all(size == 1 or size in axis for size, *axis in zip(shape, *lengths, strict=True))
    require(spanned, f"its inputs do not broadcast to all of {shown_shape(shape)}")
    constant = all(t.value is not None and t.value.size == 1 for t in tensors)
    declare = formula.read if constant else formula.operand
    return formula, [declare(at, "x" if len(positions) == 1 else f"x{at}") for at in positions]


def pointwise(expression: str, **defaults: float) -> Mapper:
    """In `expression`, `{0}` is the first input and `{alpha}` an attr, which has a default."""
    fields = {field for _, field, _, _ in Formatter().parse(expression) if field}
    positions = list(range(len(fields - defaults.keys())))

    def mapper(call: Call) -> Match:
        require(not any(call.inputs[len(positions) :]), f"it has over {len(positions)} inputs")
        formula, operands = _formula_for(call, positions)
        numbers = {name: literal(call.setting(name, value)) for name, value in defaults.items()}
        return formula.match("y = " + expression.format(*operands, **numbers))

    return mapper


def folded(pair: str, finish: str = "{0}") -> Mapper:
    """For any number of inputs: `pair` joins two, and `finish` has the result and their count."""

    def mapper(call: Call) -> Match:
        formula, operands = _formula_for(call, list(range(max(len(call.inputs), 1))))
        text = finish.format(reduce(pair.format, operands), len(operands))
        return formula.match(f"y = {text}", is_copy=len(operands) == 1)

    return mapper


def cast(call: Call) -> Match:
    formula, (x,) = _formula_for(call, [0])
    same = call.input(0).dtype == call.output.dtype
    return formula.match(f"y = {x if same else f'{call.output.dtype}({x})'}", is_copy=same)


def clip(call: Call) -> Match:
    formula, _ = _formula_for(call, [0])
    text = "x"
    for position, (bound, function) in enumerate((("min", "maximum"), ("max", "minimum")), 1):
        if tensor := call.optional(position):
            require_broadcast("shapes", tensor.shape, call.output.shape)
            text = f"{function}({text}, {formula.operand(position, f'x{position}')})"
        elif bound in call.attrs:
            text = f"{function}({text}, {literal(call.attrs[bound])})"
    return formula.match(f"y = {text}", is_copy=text == "x")


def divide(call: Call) -> Match:
    """ONNX rounds a quotient of integers towards zero."""
    whole = "int" in call.output.dtype
    return pointwise("({0} - fmod({0}, {1})) // {1}" if whole else "{0} / {1}")(call)


def modulo(call: Call) -> Match:
    require("int" in call.output.dtype, "a remainder of floats would lose digits")
    return pointwise("fmod({0}, {1})" if call.attrs.get("fmod") else "{0} % {1}")(call)


def power(call: Call) -> Match:
    whole = "int" in call.output.dtype
    require(not whole or "int" in call.input(1).dtype, ROUNDS_INTEGERS)
    return pointwise("int64({0}) ** {1}" if call.output.dtype == "int64" else "{0} ** {1}")(call)


def gelu(call: Call) -> Match:
    is_tanh = call.setting("approximate", "none") == "tanh"
    return pointwise("gelu_tanh({0})" if is_tanh else "gelu({0})")(call)


def is_inf(call: Call) -> Match:
    signs = {"detect_positive": "({0} == inf)", "detect_negative": "({0} == -inf)"}
    tests = [test for name, test in signs.items() if call.attrs.get(name, 1)]
    return pointwise(" | ".join(tests) or "{0} < -inf")(call)


def dequantize_linear(call: Call) -> Match:
    x, scale = call.input(0), call.input(1)
    formula, block = Formula(call, x.shape), call.attrs.get("block_size", 0)
    require(not block, "blocked scales are not mapped")
    ranges = scale_shape(call)
    value = f"float32({formula.read(0, 'x')})"
    if zero := call.optional(2):
        per_axis = prod(zero.shape) != 1
        value += f" - float32({formula.read(2, 'zero_point', ranges if per_axis else ())})"
    require(scale.dtype.count("float") and "8" not in scale.dtype, f"its scale is {scale.dtype}")
    return formula.match(f"y = ({value}) * {formula.read(1, 'scale', ranges)}")


def scale_shape(call: Call) -> tuple[int, ...]:
    """The shape in which DequantizeLinear's scale broadcasts over x."""
    shape, scale = call.input(0).shape, call.input(1).shape
    if prod(scale) == 1:
        return (1,)
    axis = call.axis(1, len(shape))
    problem = f"a scale of {shown_shape(scale)} is not one for each index of axis {axis}"
    require(scale == (shape[axis],), problem)
    return (*scale, *[1] * (len(shape) - 1 - axis))  # type: ignore[arg-type]


def swiglu(call: Call) -> Match:
    x, y = call.input(0).shape, call.output.shape
    halved = [axis for axis, size in enumerate(y) if x == (*y[:axis], 2 * size, *y[axis + 1 :])]
    require(halved, "its output is not half of its input")
    axis, formula = halved[0], Formula(call, (*y[: halved[0]], 1, *y[halved[0] :]))
    formula.read(0, "x", (*y[:axis], 2, *y[axis:]))
    before = ":, " * axis
    return formula.match(f"y = silu(x[{before}:1]) * x[{before}1:]")


def rotary(call: Call) -> Match:
    """`x * cos + rotate_half(x) * sin`."""
    shape = call.input(0).shape
    require(shape == call.output.shape and shape[-1] // 2 * 2 == shape[-1], "its rows are odd")
    formula, (x, cos, sin) = _formula_for(call, [0, 1, 2])
    half = f"d{len(shape) - 1} // 2"
    turned = f"concat((-{x}[..., {half}:], {x}[..., :{half}]), -1)"
    return formula.match(f"y = {x} * {cos} + {turned} * {sin}")
