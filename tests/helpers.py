"""What many tests share."""

import shutil
import struct

import pytest

import tiler
from benchmarks.workloads import random_requests

ADD = {"kernel": "add_example_v2", "soc": "Ascend910B2", "shape": [100003], "dtype": "float32"}
OLD_ADD = ADD | {"kernel": "add_example", "shape": [65536]}
EXPAND = {
    "kernel": "expandv",
    "soc": "Ascend910B2",
    "shape": [8, 1],
    "dtype": "float16",
    "attrs": {"out_shape": [8, 4096]},
}
DEQUANTIZE = {
    "kernel": "dequantize",
    "soc": "Ascend950PR_9599",
    "shape": [36, 700],
    "dtype": "int8",
    "attrs": {"min_shape": [36, 1], "max_shape": [1], "mode": "MIN_FIRST"},
}


def tilings(kernel, count, **how):
    """Our answers to seeded random requests; a few of those have none."""
    results = tiler.solve_many(random_requests(kernel, count, **how))
    errors = [result for result in results if isinstance(result, tiler.TilerError)]
    assert all(isinstance(error, tiler.Infeasible) for error in errors), errors
    assert len(errors) <= count // 2, errors[0]
    return [result for result in results if isinstance(result, tiler.Tiling)]


def changed(tiling, **values):
    """The answer with other launch values or struct members; `a__b` is the member `a.b`."""
    answer, data = tiling.to_dict(), bytearray(tiling.data)
    leaves = {leaf.path: leaf for leaf in tiling.struct.leaves}
    for name, value in values.items():
        if leaf := leaves.get(name.replace("__", ".")):
            struct.pack_into("<" + leaf.type.code, data, leaf.offset, value)
        else:
            assert name in answer, name
            answer[name] = value
    return answer | {"data": data.hex()}


def fault_kinds(answer):
    """The first fault at each level, or None."""
    verdicts = (tiler.check(answer, level) for level in ("bounds", "full"))
    return tuple(verdict.faults[0].kind if verdict.faults else None for verdict in verdicts)


needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="needs gcc and g++")
