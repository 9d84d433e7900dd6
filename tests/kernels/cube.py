"""What the tests of the two kernels on cube cores share."""

import random
from dataclasses import replace

from cost_models.simulator import simulate
from tiler.checking import parse_answer, trace_of
from tiler.request import parse_request
from tiler.search.exact import search_exactly
from tiler.search.grid import best_of_grid
from tiler.search.point import Point
from tiler.solver.building import task_of


def matmul(shape, dtype="float16", *flags, **keys):
    request = {"kernel": "matmul", "soc": "Ascend910B2", "shape": shape, "dtype": dtype}
    return request | {"attrs": dict.fromkeys(flags, True)} | keys


def stft(batch, frames, n_fft=16, hop=4, normalized=False, spare=0, **keys):
    shape = [batch, n_fft + (frames - 1) * hop + spare]
    request = {"kernel": "stft", "soc": "Ascend910B2", "shape": shape, "dtype": "complex64"}
    attrs = {"n_fft": n_fft, "hop_length": hop, "normalized": normalized}
    return request | {"attrs": attrs} | keys


def log_uniform(rng, most):
    return int((most + 1) ** rng.random())


def random_stfts(count, batch, frames, n_fft, seed=0):
    rng = random.Random(seed)
    for _ in range(count):
        sizes = [log_uniform(rng, most) for most in (batch, frames, n_fft, n_fft)]
        limits = rng.choice([{}, {}, {"max_cores": rng.randint(2, 24)}, {"max_ub_bytes": 40_000}])
        yield stft(*sizes, rng.random() < 0.5, rng.randrange(sizes[3]), **limits)


def with_choices(tiling, choices):
    """`tiling` with other choices, whatever rules those break; and the rules' names."""
    point = Point(tiling.choices | choices, strict=False)
    plan = task_of(tiling.parsed).run(point)
    data = tiling.struct.pack(plan.fields())
    return replace(tiling, block_dim=plan.block_dim, data=data), set(point.broken)


def simulated_us(answer):
    return simulate(trace_of(answer), parse_answer(answer).request.soc).time_us


def cp_sat_gain(request, work=2):
    """The share by which CP-SAT improves on the grid's answer."""
    task = task_of(parse_request(request))
    quick = best_of_grid(task)
    return quick.cycles / search_exactly(task, quick, work).best.cycles - 1
