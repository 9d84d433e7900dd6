"""Seeded random requests for each built-in kernel, for benchmarks and tests alike."""

from collections.abc import Callable
from math import prod
from random import Random
from typing import Any

from cost_models.socs import SOCS
from tiler.kernels.registry import find_kernel

Keys = dict[str, Any]


def _size(rng: Random, most: float) -> int:
    """Log-uniform; often on or beside a power of two, or a multiple of one, as real sizes are."""
    size = int(max(most, 1) ** rng.random())
    power = 1 << (size.bit_length() - 1)
    step = max(power >> 3, 1)
    size = rng.choice([size, size, power, size // step * step, power + rng.choice([-1, 1])])
    return min(max(size, 1), max(int(most), 1))


def _shape(rng: Random, elements: int, rank: int) -> list[int]:
    shape: list[int] = []
    for left in range(rank, 1, -1):
        shape.append(_size(rng, (elements / prod(shape)) ** min(2 / left, 1)))
    shape.append(max(elements // prod(shape), 1))
    rng.shuffle(shape)
    return shape


def _broadcast_from(rng: Random, shape: list[int]) -> list[int]:
    return [rng.choice([size, 1]) for size in shape[rng.randrange(len(shape)) :]]


def _add_example(rng: Random, elements: int) -> Keys:
    return {"shape": [max(elements // 16, 1) * 16]}


def _add_example_v2(rng: Random, elements: int) -> Keys:
    return {"shape": [elements]}


def _expandv(rng: Random, elements: int) -> Keys:
    out_shape = _shape(rng, elements, rng.randint(1, 6))
    return {"shape": _broadcast_from(rng, out_shape), "attrs": {"out_shape": out_shape}}


def _dequantize(rng: Random, elements: int) -> Keys:
    shape = _shape(rng, elements, rng.choice([1, 2, 2, 3, 4, 8]))
    low = _broadcast_from(rng, shape)
    high = rng.choice([low, low, _broadcast_from(rng, shape)])
    if len(shape) == 8 and rng.random() < 0.5:  # alternating, so that nothing merges
        low = high = [size if i % 2 else 1 for i, size in enumerate(shape)]
    mode = rng.choice(["MIN_COMBINED", "MIN_FIRST", "SCALED"])
    return {"shape": shape, "attrs": {"min_shape": low, "max_shape": high, "mode": mode}}


def _elementwise(rng: Random, elements: int) -> Keys:
    dtype, other = (rng.choice(["float16", "float32", "bfloat16", "int8"]) for _ in range(2))
    attrs = {
        "inputs": [dtype] * rng.randint(1, 3),
        "outputs": [rng.choice([dtype, dtype, other])] * rng.choice([1, 1, 2]),
        "temporaries": ["float32"] * rng.randint(0, 2),
        "vector_ops": rng.choices(
            ["Add", "Muls", "Exp", "Div", "Cast", "Tanh"], k=rng.randint(1, 5)
        ),
        "buffers": rng.choice([1, 2, 2]),
        "layout": rng.choice(
            ["tail_core", "big_small_64", "big_small_32"][: 3 - (elements >> 31 > 0)]
        ),
    }
    return {"shape": [elements], "dtype": dtype, "attrs": attrs}


def _cumsum(rng: Random, elements: int) -> Keys:
    shape = [min(size, 1 << 30) for size in _shape(rng, elements, rng.randint(1, 3))]
    flags = {name: rng.random() < 0.3 for name in ("exclusive", "reverse")}
    return {"shape": shape, "attrs": {"axis": rng.randrange(len(shape)), **flags}}


def _matmul(rng: Random, elements: int) -> Keys:
    shape = [min(size, 65535) for size in _shape(rng, elements, 2)]
    flags = {name: rng.random() < 0.3 for name in ("transpose_a", "transpose_b", "bias")}
    return {"shape": [*shape, _size(rng, min(4 * elements**0.5, 65535))], "attrs": flags}


def _batch_matmul(rng: Random, elements: int) -> Keys:
    batch = _size(rng, min(elements, 256))
    keys = _matmul(rng, elements // batch)
    return keys | {"shape": [batch, *keys["shape"]]}


def _stft(rng: Random, elements: int) -> Keys:
    elements = min(elements, 1 << 27)
    n_fft = _size(rng, min(4 * elements**0.5, 4096))
    hop = max(n_fft // rng.choice([1, 2, 4]), 1)
    batch = _size(rng, min(elements / n_fft, 256))
    frames = min(max(elements // (n_fft * batch), 1), 100_000)
    attrs = {"n_fft": n_fft, "hop_length": hop, "normalized": rng.random() < 0.3}
    return {"shape": [batch, n_fft + (frames - 1) * hop + rng.randrange(hop)], "attrs": attrs}


def _fused(rng: Random, elements: int) -> Keys:
    formula, inputs = rng.choice(
        [
            ("x * rsqrt(mean(x * x, -1) + 1e-6) * g", "x; g[d1]"),
            ("softmax(x, -1)", "x"),
            ("silu(x + b)", "x; b[d1]"),
            ("sum(x, 0)", "x"),
            ("x.T", "x"),
        ]
    )
    dtype, attrs = rng.choice(["float16", "float32"]), {"formula": formula, "inputs": inputs}
    return {"shape": _shape(rng, elements, 2), "dtype": dtype, "attrs": attrs}


_MAKERS: dict[str, Callable[[Random, int], Keys]] = {
    "add_example": _add_example,
    "add_example_v2": _add_example_v2,
    "elementwise": _elementwise,
    "expandv": _expandv,
    "dequantize": _dequantize,
    "cumsum": _cumsum,
    "matmul": _matmul,
    "stft": _stft,
    "batch_matmul": _batch_matmul,
    "fused": _fused,
}
TIMED_KERNELS = tuple(_MAKERS)
KERNELS = TIMED_KERNELS[:-1]  # fused has property tests of its own, on random formulas
VECTOR_KERNELS = KERNELS[:5]


def random_requests(
    kernel: str,
    count: int,
    *,
    seed: int = 0,
    least: int = 1,
    most: int = 1 << 26,
    any_soc: bool = False,
) -> list[Keys]:
    """Requests with about `least` to `most` output elements, on the kernel's usual chip or any."""
    rng, described = Random(f"{kernel} {seed}"), find_kernel(kernel)
    socs = [name for name, soc in SOCS.items() if soc.family in described.families]
    return [
        {
            "kernel": kernel,
            "soc": rng.choice(socs) if any_soc else described.examples[0]["soc"],
            "dtype": rng.choice(list(described.dtypes)),
            "attrs": {},
            **_MAKERS[kernel](rng, _elements(rng, least, most)),
        }
        for _ in range(count)
    ]


def _elements(rng: Random, least: int, most: int) -> int:
    size = int(least * (most / least) ** rng.random())
    step = 1 << max(size.bit_length() - 4, 0)
    return rng.choice([size, max(size // step * step, least)])
