"""Operators that copy, rearrange or fill, as formulas for `fused`."""

from collections.abc import Sequence
from itertools import islice, permutations
from math import prod
from typing import Any

from tiler.modelling.shapes import require_broadcast
from tiler.operators.call import Call, Mapper, Match, Skip, require
from tiler.operators.formula import Formula, literal
from tiler.operators.sizes import Size, slice_start

_MAX_READINGS = 5040  # the most permutations to try against a profile's shapes
GATHERS = "gathers have no kernel yet"


def _of_one_dtype(call: Call) -> None:
    require(call.input(0).dtype == call.output.dtype, "it changes the dtype")


def copy(call: Call) -> Match:
    _of_one_dtype(call)
    formula = Formula(call, shape := (prod(call.output.shape),))
    return formula.match(f"y = {formula.read(0, 'x', shape)}", is_copy=True)


def transpose(call: Call) -> Match:
    _of_one_dtype(call)
    shape = call.input(0).shape
    order = _profiled_order(call) if call.profiled else call.axes("perm", len(shape))
    order = order or list(range(len(shape)))[::-1]
    long = [axis for axis in order if shape[axis] != 1]
    if long == sorted(long):
        return copy(call)
    formula = Formula(call, shape)
    return formula.match(f"y = transpose({formula.read(0)}, {tuple(order)})")


def _profiled_order(call: Call) -> list[int]:
    """Works out `perm` from the shapes, and raises Skip if several fit.

    A profiled Transpose did move data, so the identity counts only if nothing else fits.
    """
    shape, result = call.input(0).shape, call.output.shape
    require(sorted(map(str, shape)) == sorted(map(str, result)), "its sizes are not its input's")
    given = call.axes("perm", len(shape))
    if given and len({*given}) == len(shape) and tuple(shape[axis] for axis in given) == result:
        return given
    long = [axis for axis, size in enumerate(shape) if size != 1]
    wanted = [size for size in result if size != 1]
    orders = islice(permutations(long), _MAX_READINGS + 1)
    fitting = [list(order) for order in orders if [shape[axis] for axis in order] == wanted]
    moving = [order for order in fitting if order != long] or fitting
    if len(moving) != 1 or prod(range(1, len(long) + 1)) > _MAX_READINGS:
        raise call.undecided("perm")
    return moving[0] + [axis for axis in range(len(shape)) if axis not in long]


def expand(call: Call) -> Match:
    _of_one_dtype(call)
    x, shape = call.input(0), call.output.shape
    require_broadcast("shapes", x.shape, shape)
    if prod(x.shape) == prod(shape):
        return copy(call)
    formula = Formula(call, shape)
    return formula.match(f"y = broadcast_to({formula.read(0)}, {formula.tuple_of(shape)})")


def tile(call: Call) -> Match:
    _of_one_dtype(call)
    shape = call.output.shape
    whole: list[Size] = []
    part: list[Size] = []
    own = (1,) * (len(shape) - len(call.input(0).shape)) + call.input(0).shape
    for size, repeated in zip(own, shape, strict=False):
        whole += [repeated // size, size]
        part += [1, size]
    require(prod(whole) == prod(shape), "its output is not whole repeats of its input")
    if whole == part:
        return copy(call)
    formula = Formula(call, tuple(whole))
    x = formula.read(0, "x", tuple(part))
    return formula.match(f"y = broadcast_to({x}, {formula.tuple_of(tuple(whole))})")


def _cut(formula: Formula, axis: int, start: Size, count: Size, step: int = 1) -> str:
    """The slice that takes `count` elements of an axis."""
    last = start + (count - 1) * step
    return f"{formula.offset(start)}:{formula.size(last + 1, axis)}" + f":{step}" * (step > 1)


def slice_(call: Call) -> Match:
    _of_one_dtype(call)
    shape, result = call.input(0).shape, call.output.shape
    require(len(shape) == len(result), "its output's rank is not its input's")
    starts: Sequence[Any] = ()
    if call.profiled:
        call.notes.append("the profile does not hold its offsets, which are taken as 0")
    else:
        starts = call.sizes("starts", 1) or ()
    axes = call.axes("axes", len(shape), 3) or range(len(starts))
    steps = call.sizes("steps", 4) or [1] * len(starts)
    require(all(isinstance(step, int) and step > 0 for step in steps), "it steps backwards")
    if shape == result:
        return copy(call)
    bounds = dict(zip(axes, zip(starts, steps, strict=False), strict=False))
    formula, cuts = Formula(call, shape), []
    for axis, (size, count) in enumerate(zip(shape, result, strict=True)):
        start, step = bounds.get(axis, (0, 1))
        cuts.append(
            ":" if count == size else _cut(formula, axis, slice_start(start, size), count, step)
        )
    return formula.match(f"y = {formula.read(0)}[{', '.join(cuts)}]")


def gather(call: Call) -> Match:
    """One constant index makes it a slice."""
    index, shape = call.input(1).value, call.input(0).shape
    if index is None or index.size != 1:
        raise Skip(GATHERS)
    axis, formula = call.axis(0, len(shape)), Formula(call, shape)
    cut = _cut(formula, axis, slice_start(index.item(), shape[axis]), 1)
    return formula.match(f"y = {formula.read(0)}[{':, ' * axis}{cut}]")


def _only_difference(call: Call, whole: Sequence[Size], part: Sequence[Size]) -> int:
    """The axis that a concat or a split runs along."""
    if not call.profiled:
        return call.axis(0, len(whole))
    axes = [axis for axis, sizes in enumerate(zip(whole, part, strict=False)) if len({*sizes}) > 1]
    require(len(whole) == len(part) and len(axes) < 2, "its shapes differ along several axes")
    return axes[0] if axes else 0


def concat(call: Call) -> Match:
    shape, dtype = call.output.shape, call.output.dtype
    parts = {at: t for at, t in enumerate(call.inputs) if t and prod(t.shape) != 0}
    require(parts and all(t.dtype == dtype for t in parts.values()), "it changes the dtype")
    axis = _only_difference(call, shape, next(iter(parts.values())).shape)
    joined = sum(prod(part.shape) for part in parts.values())
    require(joined == prod(shape), "its inputs do not add up to its output")
    formula = Formula(call, shape)
    names = [formula.read(position, f"x{position}") for position in parts]
    if len(names) == 1:
        return formula.match(f"y = {names[0]}", is_copy=True)
    return formula.match(f"y = concat(({', '.join(names)}), {axis})")


def split(call: Call) -> Match:
    shape, part, count = call.input(0).shape, call.output.shape, len(call.outputs)
    equal = all(output and output[:2] == call.output[:2] for output in call.outputs)
    require(equal, "its parts differ in size, so each needs a launch of its own")
    if count == 1:
        return copy(call)
    axis = _only_difference(call, shape, part)
    formula = Formula(call, (*part[:axis], 1, *part[axis:]))
    x, before = formula.read(0, "x", (*part[:axis], count, *part[axis:])), ":, " * axis
    names = [f"y{index}" for index in range(count)]
    text = "; ".join(f"{y} = {x}[{before}{i}:{i + 1}]" for i, y in enumerate(names))
    return formula.match(text, names)


def triangle(call: Call) -> Match:
    formula = Formula(call, call.output.shape)
    (diagonal,) = call.sizes("k", 1) or [0]
    function = "triu" if call.attrs.get("upper", 1) else "tril"
    k = str(diagonal) if isinstance(diagonal, int) else formula.offset(diagonal)
    return formula.match(f"y = {function}({formula.read(0)}, {k})")


def filled(value: float | None = None) -> Mapper:
    """With `value`, or else with the attr of that name."""

    def mapper(call: Call) -> Match:
        formula = Formula(call, shape := (prod(call.output.shape),))
        number = literal(call.setting("value", 0) if value is None else value)
        return formula.match(f"y = full({formula.tuple_of(shape)}, {number})")

    return mapper


def range_(call: Call) -> Match:
    formula = Formula(call, call.output.shape)
    steps, delta = (
        f"arange({formula.size(prod(call.output.shape), 0)})",
        formula.operand(2, "delta"),
    )
    start = formula.operand(0, "start")
    if call.output.dtype == "int64":
        steps = f"int64({steps})"
    scaled = steps if delta == "1" else f"{steps} * {delta}"
    return formula.match(f"y = {scaled}" if start == "0" else f"y = {scaled} + {start}")
