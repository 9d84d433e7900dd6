"""Reductions, softmax and norms, as formulas for `fused`."""

from itertools import combinations, islice
from math import prod

from tiler.modelling.shapes import merged_view, require_broadcast
from tiler.operators.call import Call, Mapper, Match, Shape, require
from tiler.operators.formula import ROUNDS_INTEGERS, Formula, literal

_MAX_READINGS = 5000  # the most sets of axes to try against a profile's shapes


def _listed(axes: list[int] | range) -> str:
    return str(axes[0] if len(axes) == 1 else tuple(axes))


def reduction(expression: str, unreduced: str = "x") -> Mapper:
    """In `expression`, `{0}` is the axes. `unreduced` is what it comes to over no axis."""

    def mapper(call: Call) -> Match:
        shape, is_exact = call.input(0).shape, expression.startswith(("sum", "max", "min"))
        require(is_exact or "int" not in call.output.dtype, ROUNDS_INTEGERS)
        axes = _profiled_axes(call) if call.profiled else call.axes("axes", len(shape), 1)
        if not axes and not call.profiled and not call.attrs.get("noop_with_empty_axes"):
            axes = list(range(len(shape)))
        formula = Formula(call, shape)
        formula.read(0)
        text = expression.format(_listed(sorted({*axes}))) if axes else unreduced
        return formula.match(f"y = {text}", is_copy=text == "x")

    return mapper


def _profiled_axes(call: Call) -> list[int]:
    """The axes whose reduction gives the output's shape. Raises Skip if that is ambiguous."""
    shape, kept = call.input(0).shape, [size for size in call.output.shape if size != 1]
    long = [axis for axis, size in enumerate(shape) if size != 1]
    if len(call.output.shape) == len(shape):  # the reduced axes are kept, as 1
        require_broadcast("shapes", call.output.shape, shape)
        return [axis for axis in long if call.output.shape[axis] == 1]
    readings = {}
    for staying in islice(combinations(long, len(kept)), _MAX_READINGS):
        if [shape[axis] for axis in staying] == kept:
            result = tuple(size if axis in staying else 1 for axis, size in enumerate(shape))
            readings[merged_view(shape, [result])[:2]] = [a for a in long if a not in staying]
    require(readings, "its output is no reduction of its input")
    if len(readings) == 1:
        return readings.popitem()[1]
    given = [axis for axis in sorted(call.axes("axes", len(shape)) or ()) if axis in long]
    if not given or [shape[axis] for axis in long if axis not in given] != kept:
        raise call.undecided("axes")
    return given


def global_pool(function: str) -> Mapper:
    def mapper(call: Call) -> Match:
        shape = call.input(0).shape
        formula = Formula(call, (prod(shape[:2]), prod(shape[2:])))
        formula.read(0, "x", (prod(shape[:2]), prod(shape[2:])))
        return formula.match(f"y = {function}(x, 1)")

    return mapper


def _same_shape(call: Call) -> Shape:
    require(call.input(0).shape == call.output.shape, "its output's shape is not its input's")
    return call.output.shape


def softmax(function: str) -> Mapper:
    def mapper(call: Call) -> Match:
        shape, flattens = _same_shape(call), not call.profiled and call.opset < 13
        axis = call.axis(1 if flattens else -1, len(shape))
        if flattens:  # until opset 13, it runs over all axes from `axis` on
            shape = (*shape[:axis], prod(shape[axis:]))
        formula = Formula(call, shape)
        return formula.match(f"y = {function}({formula.read(0, 'x', shape)}, {axis})")

    return mapper


def masked_softmax(call: Call) -> Match:
    formula = Formula(call, _same_shape(call))
    x, mask, scale = formula.read(0), formula.read(1, "mask"), literal(call.setting("scale", 0.125))
    return formula.match(f"y = softmax(where({mask}, -10000, {x} * {scale}), -1)")


def lp_norm(call: Call) -> Match:
    formula = Formula(call, shape := _same_shape(call))
    axis, x = call.axis(-1, len(shape)), formula.read(0)
    is_l1 = call.attrs.get("p", 2) == 1
    norm = f"sum(abs({x}), {axis})" if is_l1 else f"sqrt(sum({x} * {x}, {axis}))"
    return formula.match(f"n = {norm}; y = where(n == 0, 0, {x} / n)")


def _normalised_axes(call: Call, gamma: int) -> str:
    """The axes that a norm runs over. In a profile, gamma's shape shows them."""
    shape = _same_shape(call)
    if not call.profiled:
        return _listed(range(call.axis(-1, len(shape)), len(shape)))
    weights = prod(call.input(gamma).shape)
    starts = [axis for axis in range(len(shape)) if prod(shape[axis:]) == weights]
    require(starts, "its gamma is not as long as its last axes")
    return _listed(range(starts[-1], len(shape)))


def layer_norm(gamma: int = 1, spread: str = "rstd") -> Mapper:
    """With gamma at that position and beta after it. The third output is `rstd` or `variance`."""

    def mapper(call: Call) -> Match:
        formula, axes = Formula(call, call.input(0).shape), _normalised_axes(call, gamma)
        formula.read(0)
        scaled = f"c * rstd * {formula.read(gamma, 'gamma')}"
        if call.optional(gamma + 1):
            scaled += f" + {formula.read(gamma + 1, 'beta')}"
        epsilon = literal(call.setting("epsilon", 1e-5))
        return formula.match(
            f"m = mean(x, {axes}); c = x - m; variance = mean(c * c, {axes}); "
            f"rstd = rsqrt(variance + {epsilon}); y = {scaled}",
            ("y", "m", spread),
        )

    return mapper


def rms_norm(*, adds: bool = False) -> Mapper:
    """If it `adds`, x is the sum of the first two inputs, and is the third output."""

    def mapper(call: Call) -> Match:
        formula, axes = Formula(call, call.input(0).shape), _normalised_axes(call, 1 + adds)
        if adds:
            start = f"x = {call.output.dtype}({formula.read(0, 'x0')} + {formula.read(1, 'x1')}); "
        else:
            start = ""
            formula.read(0)
        epsilon = literal(call.setting("epsilon", 1e-6 if call.profiled else 1e-5))
        return formula.match(
            f"{start}rstd = rsqrt(mean(x * x, {axes}) + {epsilon}); "
            f"y = x * rstd * {formula.read(1 + adds, 'gamma')}",
            ("y", "rstd", "x")[: 2 + adds],
        )

    return mapper


def group_norm(call: Call) -> Match:
    """Without `num_groups` it is an instance norm, whose groups have one channel."""
    require(len(whole := _same_shape(call)) > 1, "it has no channels")
    groups = call.attrs.get("num_groups", whole[1])
    require(groups != 0 and whole[1] // groups * groups == whole[1], "its groups are uneven")
    shape = (whole[0], groups, whole[1] // groups, prod(whole[2:]))
    # Until opset 21, a group norm has one gamma and beta for each group.
    weights = (groups, 1 if prod(call.input(1).shape) == groups else shape[2], 1)
    formula = Formula(call, shape)
    for position, name in enumerate(("x", "gamma", "beta")):
        formula.read(position, name, weights if position else shape)
    epsilon = literal(call.setting("epsilon", 1e-5))
    return formula.match(
        f"c = x - mean(x, (2, 3)); y = c * rsqrt(mean(c * c, (2, 3)) + {epsilon}) * gamma + beta"
    )


def batch_norm(call: Call) -> Match:
    require(not call.attrs.get("training_mode"), "only its inference is mapped")
    whole = _same_shape(call)
    shape = (prod(whole[:1]), prod(whole[1:2]), prod(whole[2:]))
    formula = Formula(call, shape)
    for position, name in enumerate(("x", "gamma", "beta", "m", "variance")):
        formula.read(position, name, (shape[1], 1) if position else shape)
    epsilon = literal(call.setting("epsilon", 1e-5))
    return formula.match(f"y = (x - m) * rsqrt(variance + {epsilon}) * gamma + beta")
