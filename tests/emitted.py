"""Holds generated functions to the library's answers."""

from pathlib import Path
from random import Random

import tiler
from benchmarks.generated import SANITIZED, ask, build
from tests.helpers import ADD, DEQUANTIZE, EXPAND, OLD_ADD
from tiler.emit import emit_function
from tiler.emit.pattern import Pattern
from tiler.request import parse_request
from tiler.solver import grid_tiling

EXAMPLES = Path(__file__).parent.parent / "examples"
MIXED = {"inputs": ["half", "int8"], "outputs": ["float"], "vector_ops": ["Cast", "Exp"]}
ELEMENTWISE = ADD | {"kernel": "elementwise", "shape": ["N"], "dtype": "float16"}


def ranges(shape, mode):
    return {"attrs": {"min_shape": shape, "max_shape": shape, "mode": mode}}


PATTERNS = {
    "old_add": OLD_ADD | {"shape": ["B", "H", 4]},
    "new_add": ADD | {"shape": ["B", "H"]},
    "pinned_add": ADD | {"shape": ["N"], "pin": {"cores": [3, 8]}, "max_ub_bytes": 2000},
    "rows": EXPAND | {"shape": ["B", 1], "attrs": {"out_shape": ["B", "H"]}},
    "mask": EXPAND | {"shape": ["B", 1, 1, "S"], "attrs": {"out_shape": ["B", 12, "S", "S"]}},
    "one_core": EXPAND | {"shape": [1], "attrs": {"out_shape": ["N", 8]}, "max_cores": 1},
    "per_tensor": DEQUANTIZE | {"shape": ["B", "H"]} | ranges([1], "MIN_FIRST"),
    "per_channel": DEQUANTIZE | {"shape": ["B", "C", "L"]} | ranges(["C", 1], "SCALED"),
    "deep": DEQUANTIZE
    | {"shape": ["A", 2, 3, 2, "B", 4]}
    | ranges([2, 1, 2, 1, 4], "MIN_COMBINED"),
    "tail_core": ELEMENTWISE | {"attrs": MIXED},
    "big_small": ELEMENTWISE | {"attrs": MIXED | {"layout": "big_small_32"}},
    "softmax": ADD | {"kernel": "softmax", "shape": ["R", "C"]},
    "rms_norm": ADD | {"kernel": "rms_norm", "shape": ["B", 3, "H"], "dtype": "bfloat16"},
}

CUBE = {"soc": "Ascend910B2", "dtype": "float16"}
CUMSUM = {"kernel": "cumsum", "soc": "Ascend950PR_9599", "shape": ["M", "R", "N"]}
# These may skip candidates that would win by little, so their bytes can differ from the library's.
WITH_SLACK = {
    "matmul": CUBE | {"kernel": "matmul", "shape": ["M", "N", "K"]},
    "matmul_int8": CUBE
    | {"kernel": "matmul", "shape": ["M", "N", "K"], "dtype": "int8"}
    | {"attrs": {"transpose_a": True, "bias": True}},
    "batch_matmul": CUBE | {"kernel": "batch_matmul", "shape": ["B", "M", "N", "K"]},
    "stft": CUBE
    | {"kernel": "stft", "shape": ["B", "L"], "dtype": "complex64"}
    | {"attrs": {"n_fft": "F", "hop_length": 7}},
    "cumsum": CUMSUM | {"dtype": "float32", "attrs": {"axis": 1, "exclusive": True}},
    "cumsum_half": CUMSUM | {"dtype": "float16", "attrs": {"axis": 1, "reverse": True}},
}


def compare_within_slack(name, count, folder):
    """Over the whole range: an answer where the grid has one, right, and at most 5% dearer."""
    pattern, rng = Pattern.parse(WITH_SLACK[name]), Random(name)
    program = build({name: emit_function(WITH_SLACK[name], name, check=False)}, folder, SANITIZED)
    sizes = [[bad] * len(pattern.names) for bad in (0, -(2**63), 2**63 - 1, 2**40, 2**31 - 1)]
    for _ in range(count):
        bits, shares = rng.uniform(8, 52), [rng.random() ** 2 for _ in pattern.names]
        sizes.append([int(2 ** min(bits * share / sum(shares), 41)) for share in shares])
    losses = []
    for each, (_, answer) in zip(sizes, ask(program, name, sizes), strict=True):
        request = pattern.bound(each).to_dict()
        try:
            tiling = grid_tiling(parse_request(request))
        except tiler.InvalidRequest:
            tiling = None
        assert (answer is None) == (tiling is None), each
        if answer is not None:  # `estimate` also checks it
            losses.append(
                tiler.estimate({"request": request, **answer}).time_us / tiling.cost.time_us
            )
            assert losses[-1] <= 1.05, each
    assert len(losses) > count // 5
    assert sum(losses) / len(losses) <= 1.01


def compare_with_the_library(names, count, folder):
    for example in ("softmax", "rms_norm"):
        tiler.load_kernel_file(EXAMPLES / f"{example}.py")
    program = build(
        {name: emit_function(PATTERNS[name], name, check=False) for name in names},
        folder,
        SANITIZED,
    )
    for name in names:
        pattern, rng = Pattern.parse(PATTERNS[name]), Random(name)
        dims = len(pattern.names)
        sizes = [[bad] * dims for bad in (0, -1, -(2**63), 2**63 - 1, 2**40 + 1)]
        sizes += [
            [int(2 ** rng.uniform(0, rng.choice([24, 24, 46]) / dims)) for _ in range(dims)]
            for _ in range(count)
        ]
        requests = [pattern.bound(each).to_dict() for each in sizes]
        replies, answered = ask(program, name, sizes), 0
        for each, request, (_, answer) in zip(sizes, requests, replies, strict=True):
            (tiling,) = tiler.solve_many([request])
            assert (answer is None) == isinstance(tiling, tiler.TilerError), (name, each, tiling)
            if answer is not None and not answer.items() <= tiling.to_dict().items():
                assert 1 in each, (name, each)  # only then may the view differ
                assert tiler.check({"request": request, **answer}).ok, (name, each)
            answered += answer is not None
        assert answered > count // 5, name
