"""C++ that calls the API, each with what NumPy says it leaves at the start of `z`.

`x` and `y` hold 512 floats, `z` zeros, and `t` is scratch. `h` and `g` are x and y as halves,
`i` is 0, 1, 2, ... as int32, and `bits` is a byte tensor.
"""

# ruff: noqa: E501  (a line of C++ reads best whole)

import numpy as np
from scipy import special

F32, F16 = np.float32, np.float16


def rows(x, width):
    return x.reshape(-1, width)


def softmax(x):
    return special.softmax(x, axis=1)


def padded(a, width):
    return np.pad(a, ((0, 0), (0, width - a.shape[1])))


def normalised(x, axis):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 0.5)


def with_index(values, indices):
    return np.stack([values, np.asarray(indices, np.uint32).view(F32)], axis=-1)


def sorted_runs(x, run):
    order = np.argsort(-rows(x, run), kind="stable") + np.arange(0, len(x), run)[:, None]
    return with_index(x[order], order)


BACK = "Cast(z, h, RoundMode::CAST_NONE, 256);"
OF_ONE = {
    "Abs": np.abs,
    "Exp": np.exp,
    "Reciprocal": np.reciprocal,
    "Relu": lambda x: x * (x > 0),
    "Sin": np.sin,
    "Cos": np.cos,
    "Tan": np.tan,
    "Atan": np.arctan,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Tanh": np.tanh,
    "Asinh": np.arcsinh,
    "Erf": special.erf,
    "Erfc": special.erfc,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.round,
    "Trunc": np.trunc,
    "Frac": lambda x: np.modf(x)[0],
    "Sign": np.sign,
    "Sigmoid": special.expit,
    "Silu": lambda x: x * special.expit(x),
    "FasterGelu": lambda x: x * special.expit(1.702 * x),
    "Gelu": lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
}
OF_ONE_FRACTION = {  # y lies between 0 and 1
    "Ln": np.log,
    "Log": np.log,
    "Log2": np.log2,
    "Log10": np.log10,
    "Sqrt": np.sqrt,
    "Rsqrt": lambda y: y**-0.5,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atanh": np.arctanh,
    "Lgamma": special.gammaln,
    "Digamma": special.digamma,
}
OF_TWO = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Max": np.maximum,
    "Min": np.minimum,
    "AddRelu": lambda x, y: (x + y).clip(0),
    "SubRelu": lambda x, y: (x - y).clip(0),
    "Fmod": np.fmod,
    "Hypot": np.hypot,
    "ReGlu": np.multiply,
    "GeGLU": lambda x, y: x * OF_ONE["Gelu"](y),
}
WITH_SCALAR = {
    "Adds": lambda x: x + 0.5,
    "Muls": lambda x: x / 2,
    "Maxs": lambda x: x.clip(0.5),
    "Mins": lambda x: x.clip(None, 0.5),
    "ClampMin": lambda x: x.clip(0.5),
    "ClampMax": lambda x: x.clip(None, 0.5),
    "LeakyRelu": lambda x: np.where(x < 0, x / 2, x),
}

CASES = {
    **{f"{op}(z, x, 100);": lambda x, y, f=f: f(x[:100]) for op, f in OF_ONE.items()},
    **{f"{op}(z, y, 100);": lambda x, y, f=f: f(y[:100]) for op, f in OF_ONE_FRACTION.items()},
    **{f"{op}(z, x, y, 100);": lambda x, y, f=f: f(x, y)[:100] for op, f in OF_TWO.items()},
    **{f"{op}(z, x, 0.5f, 100);": lambda x, y, f=f: f(x[:100]) for op, f in WITH_SCALAR.items()},
    "Adds(y, y, 1.f, 512); Acosh(z, y, bits);": lambda x, y: np.arccosh(y + 1),
    "Power(z, y, x, 9);": lambda x, y: (y**x)[:9],
    "Power(z, 2.f, x, bits, 9);": lambda x, y: 2 ** x[:9],
    "Power<float, false>(z, x, 2.f);": lambda x, y: x * x,
    "Swish(z, x, 9, 2.f);": lambda x, y: (x * special.expit(2 * x))[:9],
    "SwiGLU(z, x, y, 2.f, 9);": lambda x, y: (x * y * special.expit(2 * y))[:9],
    "Exp<float, 0>(z, x, 9);": lambda x, y: np.exp(x[:9]),
    "Axpy(z, x, 2.f, 9); Axpy(z, g, half(1), 9);": lambda x, y: (2 * x + y.astype(F16))[:9],
    "Adds(z, y, 0.f, 9); MulAddDst(z, x, y, 9);": lambda x, y: (x * y + y)[:9],
    "Adds(z, y, 0.f, 9); FusedMulAdd(z, x, x, 9);": lambda x, y: (x * y + x)[:9],
    "Adds(z, y, 0.f, 9); MulAddRelu(z, x, y, 9);": lambda x, y: (x * y + y).clip(0)[:9],
    f"AddReluCast(h, x, y, 256); {BACK}": lambda x, y: (x + y).clip(0).astype(F16)[:256],
    f"Mul(h, h, g, 256); {BACK}": lambda x, y: (x.astype(F16) * y.astype(F16))[:256],
    f"SetDeqScale(half(2)); Cast(h, i, RoundMode::CAST_NONE, 256); {BACK}": (
        lambda x, y: 2 * np.arange(256)
    ),
    f"SetDeqScale(half(2)); AddDeqRelu(h, i, i, 256); {BACK}": lambda x, y: 4 * np.arange(256),
    "ShiftLeft(i, i, 3, 9); ShiftRight(i, i, 1, 9); Cast(z, i, RoundMode::CAST_NONE, 9);": (
        lambda x, y: 4 * np.arange(9)
    ),
    "auto a = i.ReinterpretCast<int16_t>(), b = t.ReinterpretCast<int16_t>(); Not(b, a[16], 16);"
    "And(b, b, a, 16); Or(b, b, a[32], 16); Xor(a, b, a, 16); Cast(z, i, RoundMode::CAST_NONE, 8);": (
        lambda x, y: 16 + np.arange(8) ^ np.arange(8)
    ),
    "ArithProgression(z, 3.f, 0.5f, 70);": lambda x, y: 3 + np.arange(70) / 2,
    "t = x * y; bits = t > y; Select(z, bits, t, y, SELMODE::VSEL_TENSOR_TENSOR_MODE, 512);": (
        lambda x, y: np.maximum(x * y, y)
    ),
    # Masks and strides
    "Add(z, x, y, 20, 3, {1, 1, 1, 4, 8, 0});": (
        lambda x, y: padded(rows(x, 64)[:3, :20] + y[:20], 32)
    ),
    "Sub(z, x, y, 64, 2, {1, 1, 0, 8, 8, 1});": (
        lambda x, y: rows(x, 64)[:2] - np.tile(rows(y, 8)[:2], 8)
    ),
    "uint64_t odd[] = {0xAAAAAAAAAAAAAAAA, 0}; Abs(z, x, odd, 2, {});": (
        lambda x, y: (np.abs(x) * (np.arange(512) % 2))[:128]
    ),
    "Add(z, x, z, 64, 8, {1, 1, 1, 0, 8, 0});": lambda x, y: rows(x, 64).sum(axis=0),
    "SetMaskCount(); SetVectorMask<float, MaskMode::COUNTER>(150);"
    "Add<float, false>(z, x, z, MASK_PLACEHOLDER, 1, {1, 1, 1, 0, 8, 0});": (
        lambda x, y: rows(np.pad(x[:150], (0, 42)), 64).sum(axis=0)
    ),
    "SetMaskCount(); SetVectorMask<float>(0, 70); Muls<float, false>(z, x, 2.f, 1);": (
        lambda x, y: 2 * x[:70]
    ),
    "SetMaskCount(); Abs(t, x, 8); Duplicate(z, 7.f, 3, 2, 1, 1);": (
        lambda x, y: padded(np.full((2, 3), 7), 8)
    ),
    "Cast(z, h, RoundMode::CAST_NONE, 40, 2, {1, 1, 5, 4});": (
        lambda x, y: rows(x, 64)[:2, :40].astype(F16)
    ),
    "Copy(z, x, 64, 2, {1, 0, 8, 1});": lambda x, y: np.tile(rows(x, 8)[:2], 8),
    "SetMaskCount(); Copy(z, x, 72, 2, {1, 1, 9, 0});": lambda x, y: np.tile(x[:72], 2),
    # Copies
    "DataCopy(z, x, 21);": lambda x, y: x[:16],
    "DataCopy(z, x, {3, 1, 2, 1});": lambda x, y: padded(rows(x[:72], 24)[:, :8], 16),
    "PipeBarrier<PIPE_ALL>(); DataCopyPad(z, xGm, {2, 12, 4, 0, 0}, {false, 0, 0, 0});": (
        lambda x, y: x[[0, 1, 2, 0, 0, 0, 0, 0, 4, 5, 6, 4, 4, 4, 4, 4]]
    ),
    "PipeBarrier<PIPE_ALL>(); DataCopyPad(z, xGm, {1, 12, 0, 0, 0}, {true, 2, 1, 7.f});": (
        lambda x, y: [7, 7, *x[:3], 7, 7, 7]
    ),
    "InitGlobalMemory(zGm, 512, 1.f); SetAtomicAdd<float>(); DataCopy(zGm, x, 8); SetAtomicMax<float>();"
    "DataCopyPad(zGm, y, {1, 32, 0, 0, 0}); SetAtomicNone(); PipeBarrier<PIPE_ALL>(); DataCopy(z, zGm, 8);": (
        lambda x, y: np.maximum(x + 1, y)[:8]
    ),
    # Compare and Select
    "Compare(bits, x, y, CMPMODE::GT, 128); Select(z, bits, x, y, SELMODE::VSEL_TENSOR_TENSOR_MODE, 99);": (
        lambda x, y: np.maximum(x, y)[:99]
    ),
    "CompareScalar(bits, x, 0.f, CMPMODE::LE, 64); Select(z, bits, y, 5.f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 64);": (
        lambda x, y: np.where(x <= 0, y, 5)[:64]
    ),
    "Compares(bits, x, 0.f, CMPMODE::LT, 64); Select(z, bits, x, y, SELMODE::VSEL_CMPMASK_SPR, 64, 2, {});": (
        lambda x, y: np.where(x[:64] < 0, rows(x, 64)[:2], rows(y, 64)[:2])
    ),
    "Compare(x, y, CMPMODE::LT, 64, {}); GetCmpMask(bits); SetCmpMask(bits);"
    "Select<float, SELMODE::VSEL_CMPMASK_SPR>(z, x, y, 1, {});": lambda x, y: np.minimum(x, y)[:64],
    "SelectWithBytesMask(z, x, 9.f, i, bits, {2, 8, 16});": lambda x, y: [x[0], *[9] * 15],
    # Reductions
    "ReduceSum(z, x, t, 300); z.SetValue(1, GetAccVal<float>());": lambda x, y: [x[:300].sum()] * 2,
    "ReduceSum(z, x, t, 10, 4, 8);": lambda x, y: [rows(x, 64)[:4, :10].sum()],
    "ReduceMax(z, x, t, 300, true);": lambda x, y: with_index(x[:300].max(), x[:300].argmax()),
    "ReduceMin(z[3], x, t, 300);": lambda x, y: [0, 0, 0, x[:300].min()],
    "WholeReduceSum(z, x, 20, 5, 2, 1, 4);": (
        lambda x, y: padded(rows(x, 32)[:5, :20].sum(axis=1, keepdims=True), 2)
    ),
    "RepeatReduceSum(z, x, 3, 64, 0, 1, 1, 8);": lambda x, y: rows(x, 64)[:3].sum(axis=1),
    "WholeReduceMax(z, x, 64, 8, 1, 1, 8);": (
        lambda x, y: with_index(rows(x, 64).max(axis=1), rows(x, 64).argmax(axis=1))
    ),
    "WholeReduceMin(t, x, 64, 8, 1, 1, 8); GetReduceMaxMinCount(z(0), z(1));": (
        lambda x, y: with_index(x.min(), x.argmin())
    ),
    "ReduceRepeat<ReduceType::MIN>(z, x, 9, 8, 1, 1, 8, ReduceOrder::ORDER_ONLY_VALUE);": (
        lambda x, y: rows(x, 64)[:, :9].min(axis=1)
    ),
    "BlockReduceSum(z, x, 8, 64, 1, 1, 8);": lambda x, y: rows(x, 8).sum(axis=1),
    "BlockReduceMax(z, x, 1, 11, 1, 1, 8);": lambda x, y: [x[:8].max(), x[8:11].max()],
    "BlockReduceMin(z, x, 1, 8, 1, 1, 8);": lambda x, y: [x[:8].min()],
    "PairReduceSum(z, x, 2, 64, 1, 1, 8);": lambda x, y: rows(x[:128], 2).sum(axis=1),
    **{
        f"uint32_t s[] = {{5, 20}}; Reduce{name}<float, Pattern::Reduce::{pattern}>(z, x, bits, s, true);": (
            lambda x, y, f=f, axis=axis: f(rows(x[:120], 24)[:, :20], axis=axis)
        )
        for name, f in {"Sum": np.sum, "Max": np.max, "Mean": np.mean, "Prod": np.prod}.items()
        for axis, pattern in enumerate(("RA", "AR"))
    },
    "Sum(z, x, {4, 104, 100});": lambda x, y: rows(x[:416], 104)[:, :100].sum(axis=1),
    "Mean(z, x, bits, {4, 8, 5});": lambda x, y: rows(x, 8)[:4, :5].mean(axis=1),
    "CumSum(z, t, x, {4, 16});": lambda x, y: rows(x[:64], 16).cumsum(axis=1),
    # Rearranging
    "Muls(i, i, 12, 100); Gather(z, x, i.ReinterpretCast<uint32_t>(), 4, 100);": (
        lambda x, y: x[1:301:3]
    ),
    "Muls(i, i, 64, 8); Gatherb(z, x, i.ReinterpretCast<uint32_t>(), 1, {});": (
        lambda x, y: rows(x, 16)[:8, :8]
    ),
    "uint64_t n; GatherMask(z, x, 4, true, 10, {1, 3, 2, 0}, n); z.SetValue(9, n);": (
        lambda x, y: [*rows(x, 16)[:3, 1:10:4].ravel(), 9]
    ),
    "uint64_t n; CompareScalar(bits, x, 0.f, CMPMODE::GT, 64);"
    "GatherMask(z, x, bits.ReinterpretCast<uint32_t>(), false, 0, {1, 1, 8, 0}, n); z.SetValue(n, 9);": (
        lambda x, y: [*x[:64][x[:64] > 0], 9]
    ),
    "Brcb(z, x, 2, {1, 8});": lambda x, y: x[:16].repeat(8),
    "uint32_t to[] = {3, 5}, from[] = {3, 1}; BroadCast<float, 2, 1>(z, x, to, from);": (
        lambda x, y: x[:3].repeat(5)
    ),
    "uint32_t to[] = {3, 8}, from[] = {1, 8}; Broadcast<float, 2, 0>(z, x, to, from, bits);": (
        lambda x, y: np.tile(x[:8], 3)
    ),
    f"Transpose(h, h); {BACK}": lambda x, y: rows(x[:256], 16).T.astype(F16),
    "Transpose(z, x, bits, {2, 3, 2, 4, TransposeType::TRANSPOSE_NCHW2NHWC});": (
        lambda x, y: x[:48].reshape(2, 3, 8).transpose(0, 2, 1)
    ),
    "uint64_t to[16], from[16]; for (int k = 0; k < 16; ++k) to[k] = z[8 * k].GetPhyAddr(),"
    "from[k] = x[32 * k].GetPhyAddr(); TransDataTo5HD<float>(to, from, {false, false, 4, 16, 1});": (
        lambda x, y: rows(x, 32).T
    ),
    # Sorting
    "Sort32(z, x, i.ReinterpretCast<uint32_t>(), 2);": lambda x, y: sorted_runs(x[:64], 32),
    "Sort32(t, x, i.ReinterpretCast<uint32_t>(), 3); uint16_t n[] = {32, 32, 32, 0};"
    "MrgSort(z, {t, t[64], t[128], t}, {n, false, 7, 1});": lambda x, y: sorted_runs(x[:96], 96),
    "Sort<float, true>(t, x, i.ReinterpretCast<uint32_t>(), y, 5); Extract(z, i.ReinterpretCast<uint32_t>(), t, 5);": (
        lambda x, y: np.sort(x[:160])[::-1]
    ),
    "TopK(z, i, x, i, LocalTensor<bool>(), 3, 0, {2, 32, 30}, false);": (
        lambda x, y: padded(np.sort(rows(x[:64], 32)[:, :30])[:, :3], 8)
    ),
    # Scaled integers
    "auto q = t.ReinterpretCast<int4b_t>(); Muls(h, h, half(4), 256); Cast(q, h, RoundMode::CAST_CEIL, 256);"
    f"Cast<half, int4b_t>(h, q, RoundMode::CAST_NONE, 128, 2, {{1, 1, 8, 2}}); {BACK}": (
        lambda x, y: np.ceil(4 * x[:256].astype(F16)).clip(-8, 7)
    ),
    "Cast(h, i.ReinterpretCast<int4b_t>(), RoundMode::CAST_NONE, 256);" + BACK: (
        lambda x, y: padded((np.arange(32)[:, None] >> np.array([0, 4]) & 15 ^ 8) - 8, 8)
    ),
    f"auto q = t.ReinterpretCast<int8_t>(); AscendQuant(q, x, 8.f, 1.f, 256); Cast(h, q, RoundMode::CAST_NONE, 256); {BACK}": (
        lambda x, y: np.round(x[:256].astype(F16) * 8 + 1)
    ),
    f"auto q = t.ReinterpretCast<int8_t>(); AscendQuant(q, h, bits, g, half(9), 32, 256); Cast(h, q, RoundMode::CAST_NONE, 256); {BACK}": (
        lambda x, y: np.round(rows(x[:256], 32).astype(F16) * y[:32].astype(F16) + 9)
    ),
    "AscendDequant(z, i, y, {3, 16, 10});": (
        lambda x, y: padded(rows(np.arange(48), 16)[:, :10] * y[:10], 16)
    ),
    "AscendDequant(z, i, 0.5f, bits, {1, 32, 8});": lambda x, y: np.arange(32) / 2,
    "auto q = t.ReinterpretCast<int8_t>(); Cast(q, h, RoundMode::CAST_FLOOR, 256); q.SetSize(256);"
    f"AscendAntiQuant<int8_t, half, false>(h, q, g, g, 8, {{2, 32, 2, 32}}); {BACK}": lambda x, y: (
        (s := y[:64].astype(F16).astype(F32).reshape(2, 1, 32))
        * (np.floor(x[:256].astype(F16)).reshape(2, 4, 32) + s)
    ).astype(F16),
    # Rows
    "SoftMaxShapeInfo s{1, 16, 1, 16}; SoftmaxFlashV2(y, t, t[8], x, t[16], t, t[8], {}, s);"
    "SoftmaxFlashV2<float, true>(z, z[16], t[8], x[16], t[16], t, t[8], {}, s);": lambda x, y: (
        [*(e := np.exp(x[:32] - x[:32].max()))[16:], *[e.sum()] * 8]
    ),
    "LogSoftMax(z, t, t[8], x, bits, tiling::SoftMaxTiling{1, 16});": (
        lambda x, y: np.log10(softmax(rows(x[:16], 16)))
    ),
    "SoftMax(z, x, bits, {}, {4, 24, 4, 20});": (
        lambda x, y: padded(softmax(rows(x[:96], 24)[:, :20]), 24)
    ),
    "SoftMax(y, t, t[64], x, {}, {4, 16, 4, 16}); SimpleSoftMax(z, t, t[64], x, {}, {4, 16, 4, 16});": (
        lambda x, y: softmax(rows(x[:64], 16))
    ),
    "SoftmaxGrad(z, x, y, {}, false, {1, 16, 1, 16});": lambda x, y: ((x - x[:16] @ y[:16]) * y)[
        :16
    ],
    "SoftmaxGradFront(z, x, y, {}, {1, 16, 1, 16});": lambda x, y: [x[:16] @ y[:16]] * 8,
    "RmsNorm(z, x, y, 0.5f, Norm{});": (
        lambda x, y: (
            rows(x[:32], 16) / np.sqrt(rows(x[:32] ** 2, 16).mean(1)[:, None] + 0.5) * y[:16]
        )
    ),
    "LayerNorm(z, t, t[8], x, y, y[16], 0.5f, Norm{});": (
        lambda x, y: normalised(rows(x[:32], 16), 1) * y[:16] + y[16:32]
    ),
    "GroupNorm(z, t, t[8], x, y, y[16], 0.5f, Norm{});": (
        lambda x, y: rows(normalised(rows(x[:48], 24), 1), 8) * y[:6, None] + y[16:22, None]
    ),
}
