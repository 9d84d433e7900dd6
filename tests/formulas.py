"""Seeded random requests for `fused`."""

import math
import random

from tiler.request import parse_request
from tiler.solver import grid_tiling

FLOATS = ("float32", "float16", "bfloat16")
INTEGERS = ("int32", "int64", "int16", "int8", "uint8")
SIZES = (1, 2, 3, 5, 8, 16, 17, 33, 64, 65, 100, 129, 300, 1000, 2500)
ON_FLOATS = (
    "{0} + {1}; {0} - {1}; {0} * {1}; {0} / (abs({1}) + 1); maximum({0}, {1}); -{0}; {0} * 0.3; "
    "2 - {0}; {0} / 3; exp(-abs({0})); tanh({0}); gelu({0}); gelu_tanh({0}); silu({0}); sin({0}); "
    "rsqrt(abs({0}) + 0.5); log(abs({0}) + 1); softplus({0}); expm1(tanh({0})); {0} ** 2; "
    "(abs({0}) + 1) ** tanh({1}); floor({0}); sign({0}); clip({0}, -1, 1); float16({0}); "
    "where({0} > {1}, {0}, 0.5); where({0} <= 0, -1.0, {1}); {0} * d0; {0} % 0.75"
)
ON_INTEGERS = (
    "{0} + {1}; {0} - {1}; {0} * 3; minimum({0}, {1}); abs({0}); {0} // 7; fmod({0}, 5); "
    "{0} % (abs({1}) % 9 + 1); "
    "where({0} < {1}, {0}, 2); where(({0} >= 3) & ({1} != 5), 0, {1}); int8({0})"
)


def random_request(seed, elements=40_000):
    """A formula of a few operations on operands that broadcast, are permuted or are slices."""
    rng = random.Random(seed)
    shape = [elements + 1]
    while math.prod(shape) > elements:
        shape = rng.choices(SIZES, k=rng.randint(1, 4))
    rank, whole = len(shape), [f"d{axis}" for axis in range(len(shape))]
    moves, integers = rng.random() < 0.2, rng.random() < 0.25
    dtypes = INTEGERS if integers else FLOATS
    dtype, inputs = rng.choice((*dtypes, "bool", "float64") if moves else dtypes), []

    def operand(dims, of=None):
        name, dims, text = f"x{len(inputs)}", list(dims), "{}"
        kind, axis = rng.random(), rng.randrange(rank)
        if kind < 0.25:
            order = rng.sample(range(rank), rank)
            dims = [dims[order.index(i)] for i in range(rank)]
            text = f"transpose({{}}, {order})"
        elif kind < 0.4 and dims[axis] != "1":
            step, start = rng.choice((1, 1, 2, 11)), rng.randint(0, 3)
            text = f"{{}}[{':, ' * axis}{start}:{start} + ({dims[axis]}) * {step}:{step}]"
            dims[axis] = f"({dims[axis]}) * {step} + 5"
        inputs.append(f"{name}: {of or dtype}[{', '.join(dims)}]")
        return text.format(name)

    def broadcasting(of=None):
        return operand([size if rng.random() < 0.6 else "1" for size in whole], of)

    reduces = not moves and rng.random() < 0.5
    if not reduces and rng.random() < 0.3:
        axis = rng.randrange(rank)
        extra = rng.randint(1, 9)
        parts = [[*whole[:axis], size, *whole[axis + 1 :]] for size in (whole[axis], str(extra))]
        first = f"concat(({operand(parts[0])}, {operand(parts[1])}), {axis})"
        whole[axis] += f" + {extra}"
    elif moves and rng.random() < 0.5:
        first = f"broadcast_to({broadcasting()}, ({', '.join(whole)},))"
    else:
        first = operand(whole)
    lines, axes = [f"t0 = {first}"], tuple(rng.sample(range(rank), rng.randint(1, rank)))
    outputs = []
    for _ in range(0 if moves else rng.randint(1, 4)):
        last, choice = f"t{len(lines) - 1}", rng.random()
        form = rng.choice((ON_INTEGERS if integers else ON_FLOATS).split("; "))
        if choice < 0.1:
            form = f"where({broadcasting('bool')}, {{0}}, 1)"
        other = last
        if reduces and choice > 0.4:
            op = rng.choice(("sum", "max", "min") if integers else ("sum", "mean", "max", "min"))
            other = f"r{len(lines)}"
            outputs.append(other)
            form = f"{op}({last}, {axes}); t{len(lines)} = " + rng.choice(
                ("{0} - {1}", "{1} + {0}")
            )
            lines.append(f"{other} = " + form.format(last, other))
            continue
        if "{1}" in form:
            indices = f"arange({whole[-1]})"
            other = indices if choice > 0.93 else broadcasting(rng.choice(dtypes))
        lines.append(f"t{len(lines)} = " + form.format(last, other))
    result = f"t{len(lines) - 1}"
    if outputs and lines[-1].startswith("r") and rng.random() < 0.5:
        outputs = outputs[-1:]
    else:
        cast = f": {rng.choice((*dtypes, 'bool'))}" * (not moves and rng.random() < 0.3)
        outputs = [result + cast, *outputs[: rng.randint(0, 2)]]
    attrs = {
        "narrow_int64": True,
        "formula": "; ".join(lines),
        "inputs": "; ".join(inputs),
        "outputs": "; ".join(outputs),
    }
    soc = rng.choice(("Ascend910B2", "Ascend910B2", "Ascend910B4", "Ascend950PR_9599"))
    request = {"kernel": "fused", "soc": soc, "shape": shape, "dtype": dtype, "attrs": attrs}
    if rng.random() < 0.5:  # so that small tensors take several tiles too
        request |= {"max_ub_bytes": rng.choice((24, 40)) << 10, "max_cores": rng.choice((1, 3, 7))}
    return request


def tilings_of_every_cut(keys):
    """The quick search's answer for each cut that has one, and for a reduction that cores share."""
    programs = parse_request(keys).problem().kernel.programs
    for number, program in enumerate(programs):
        reduced = [d.name for d in program.cut.dimensions if d.reduced]
        for more in ({}, *({f"{name}_cores": 2} for name in reduced)):
            if tiling := grid_tiling(parse_request(keys | {"pin": {"cut": number, **more}})):
                yield tiling
