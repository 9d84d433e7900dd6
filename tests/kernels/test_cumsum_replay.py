"""cumsum's check: the fields that it reads, its arithmetic and its trace."""

import random

import numpy as np
import pytest

import tiler
from cost_models.trace import Barrier, Instruction, Loop
from tests.kernels.test_cumsum import SHAPES, solve
from tiler.checking import trace_of


def of_key(key, dtype="float32", **attrs):
    return solve(SHAPES[key], dtype, pin={"tiling_key": key}, **attrs)


def with_leaf(t, leaf, value):
    data = bytearray(t.data)
    size = leaf.type.size
    data[leaf.offset : leaf.offset + size] = value.to_bytes(size, "little", signed=True)
    return t.to_dict() | {"data": bytes(data)}


def test_schedule_mode_is_a_fault_only_when_stated_wrong():
    answer = of_key(1102).to_dict()
    assert tiler.check(answer | {"schedule_mode": 0}).faults[0].kind == "schedule_mode"
    assert tiler.check(answer | {"schedule_mode": None}).ok


def test_only_fields_that_the_kernel_reads_matter():
    t = of_key(1012)
    leaves = {leaf.path: leaf for leaf in t.struct.leaves}
    for path in ("lenM", "ubSklanskyBufSize", "mBorrow", "rBlockPara.blockFactor"):
        assert tiler.check(with_leaf(t, leaves[path], 77)).ok
    for path in ("lenR", "reverse", "realCoreNum", "tailCoreTailUbFoldPara.sklanskyIter"):
        assert path in tiler.check(with_leaf(t, leaves[path], 77)).faults[0].detail


@pytest.mark.parametrize("key", SHAPES)
def test_any_bytes_get_a_verdict(key):
    t, rng = of_key(key), random.Random(key)
    leaves = rng.choices(t.struct.leaves[:100], k=40)
    values = [0, -1, 1, 3, 2**31 - 1, -(2**31)]
    oks = {tiler.check(with_leaf(t, leaf, rng.choice(values)), "bounds").ok for leaf in leaves}
    assert oks == {True, False}


def scan(values, unit, rounded=lambda value: value):
    """Sklansky's tree by recursion, over runs of `unit` values that are already scanned."""
    if len(values) <= unit:
        return values
    half = unit
    while 2 * half < len(values):
        half *= 2
    left, right = scan(values[:half], unit, rounded), scan(values[half:], unit, rounded)
    return np.concatenate([left, rounded(right + left[-1])])


def piecewise(values, size, function):
    return np.concatenate([function(values[i : i + size]) for i in range(0, len(values), size)])


@pytest.mark.parametrize("key", [1001, 1012, 1101, 1111])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_execute_rounds_as_the_kernel_does(key, dtype):
    t = of_key(key, dtype, exclusive=True, reverse=True)
    kind, tile, share = t.parsed.dtype.numpy, t.choices["r_tile"], t.choices["r_per_core"]
    x = np.random.default_rng(0).normal(size=SHAPES[key]).astype(kind)
    y = tiler.execute(t, x=x)["y"].reshape(x.shape)

    def rounded(values):
        return values.astype(kind).astype(np.float32)

    def on_a_core(values):
        return scan(piecewise(values, tile, lambda rows: scan(rows, 1)), tile)

    rows = np.roll(x.astype(np.float32).swapaxes(0, 1)[::-1], 1, axis=0)
    rows[0] = 0
    wanted = scan(rounded(piecewise(rows, share, on_a_core)), share, rounded)
    assert np.array_equal(y.astype(np.float32), wanted[::-1].swapaxes(0, 1))


def total(steps, amount):
    return sum(s.times * total(s.body, amount) if type(s) is Loop else amount(s) for s in steps)


@pytest.mark.parametrize("key", SHAPES)
def test_the_trace_stores_each_row_once_and_again_for_each_level_that_adds_to_it(key):
    t = of_key(key, "float16")
    (m, r, n), share, cores = SHAPES[key], t.choices["r_per_core"], trace_of(t).cores

    def stored(step):
        return step.written_bytes if type(step) is Instruction else 0

    rows = sum(1 + (row // share).bit_count() for row in range(r))
    assert sum(core.count * total(core.steps, stored) for core in cores) == 2 * m * n * rows
    assert sum(core.count for core in cores) == t.block_dim
    barriers = {total(core.steps, lambda step: type(step) is Barrier) for core in cores}
    assert barriers == {t.fields["sklanskyItersCount"]}
