"""Lines of C++ for the 950, and what each leaves at the start of `z`, from the inputs x and y.

A line of STEPS runs in a register function. There `a` and `b` hold the first 64 of x and y, `n`
counts from 0, `all` and `ten` are masks, and `px`, `py`, `pz`, `ph` and `pi` point into UB.
"""

import numpy as np

N = np.arange(64)


def out(call):
    return f"{call}; StoreAlign(pz, c, all);"


def whole(call):
    """For a result in the register `k`, of int32."""
    return out(f"{call}; Cast<float, int32_t, exact>(c, k, all)")


def chosen(call):
    """For a result in the mask `m`."""
    return out(f"{call}; Select(c, a, b, m)")


def half(values):
    return values.astype(np.float16)


def weave(even, odd):
    return np.stack([even, odd], axis=1)


def index_bits(index):
    return np.uint32(index).view(np.float32)


IN_ONE_REGISTER = {
    out("Add(c, a, b, ten)"): lambda a, b: (a + b)[:10],
    out("c = b; Sub<float, MaskMergeMode::MERGING>(c, a, b, ten)"): lambda a, b: np.where(
        N < 10, a - b, b
    ),
    out("Mul(c, a, b, all); Div<float, &precise>(c, c, a, all)"): lambda a, b: b,
    out("Max(c, a, b, all); Mins(c, c, 2, all)"): lambda a, b: np.maximum(a, b).clip(max=2),
    out("Min(c, a, b, all); Maxs(c, c, -2, all)"): lambda a, b: np.minimum(a, b).clip(-2),
    out("Adds(c, a, 1, all); Muls(c, c, 3.f, all); Neg(c, c, all)"): lambda a, b: -3 * (a + 1),
    out("Abs(c, a, all); Sqrt(c, c, all); Exp(c, c, all)"): lambda a, b: np.exp(abs(a) ** 0.5),
    out("Ln(c, b, all); Log2(d, b, all); Log10(b, b, all); MulAddDst(c, d, b, all)"): (
        lambda a, b: np.log2(b) * np.log10(b) + np.log(b)
    ),
    out("Relu(c, a, all); MulDstAdd(c, b, a, all)"): lambda a, b: a.clip(0) * b + a,
    out("LeakyRelu(c, a, 0.5f, all); Prelu(c, c, b, all)"): lambda a, b: np.where(
        a < 0, a * b / 2, a
    ),
    out("AbsSub(c, a, b, all); Axpy(c, b, 2.f, all)"): lambda a, b: abs(a - b) + 2 * b,
    out("count = 5; m = plt_b32(count, POST_UPDATE); Mul(c, a, b, m)"): lambda a, b: (a * b)[:5],
    out("ExpSub(c, a, b, all)"): lambda a, b: np.exp(a - b),
    out("Truncate<float, RoundMode::CAST_FLOOR>(c, a, all)"): lambda a, b: np.floor(a),
    out("Duplicate(c, 7); Move(c, a, ten)"): lambda a, b: np.where(N < 10, a, 7),
    out("Duplicate(c, a, ten)"): lambda a, b: [a[0]] * 10,
    out("Arange<float, IndexOrder::DECREASE_ORDER>(c, 2)"): lambda a, b: 65 - N,
    whole("Adds(k, n, -30, all); Duplicate(j, 7); Div(k, k, j, all)"): lambda a, b: np.trunc(
        (N - 30) / 7
    ),
    whole("ShiftLefts(k, n, 3, all); Xor(k, k, n, all); Not(k, k, all)"): lambda a, b: (
        ~(N << 3 ^ N)
    ),
    whole("Duplicate(j, 2); ShiftRight(k, n, j, all); Or(k, k, j, all)"): lambda a, b: N >> 2 | 2,
    whole("Duplicate(j, -1 << 30); Mull(j, k, n, j, all)"): lambda a, b: -N // 4,
    whole("Cast<int32_t, float, floored>(k, a, all)"): lambda a, b: np.floor(a),
    whole("Unsqueeze(k, ten)"): lambda a, b: N.clip(max=10),
    out(
        "Cast<half, float, odd>(h, a, all); m = CreateMask<half>();Cast<float, half, odd>(c, h, m)"
    ): (lambda a, b: half(a)),
    out(
        "Cast<half, float, exact>(h, a, all); Pack((U16&)h, (U32&)h); UnPack((U32&)h, (U16&)h);"
        "Cast<float, half, exact>(c, h, all)"
    ): lambda a, b: half(a),
    whole("Muls(k, n, 9, all); Cast<uint8_t, int32_t, exact>((U8&)k, k, all)"): (
        lambda a, b: (9 * N).clip(max=255)
    ),
    whole(
        "SetCtrlSpr<60, 60>(0); Muls(k, n, 9, all);Cast<uint8_t, int32_t, exact>((U8&)k, k, all)"
    ): (lambda a, b: 9 * N % 256),
    whole(
        "RegTensor<int64_t, RegTraitNumTwo> w; Cast<int64_t, int32_t, exact>(w, n, all);"
        "Muls(w, w, 3ll << 31, all); k = (RegTensor<int32_t>&)w.reg[1]"
    ): lambda a, b: 3 * N // 2,
    chosen("Compare<float, CMPMODE::GT>(m, a, b, all)"): np.maximum,
    chosen("Compares<float, CMPMODE::LT>(m, a, 0, ten); Not(m, m, all)"): lambda a, b: np.where(
        (a < 0) & (N < 10), b, a
    ),
    chosen("m = CreateMask<float, MaskPattern::M3>(); MaskOr(m, m, ten, all)"): lambda a, b: (
        np.where((N % 3 == 0) | (N < 10), a, b)
    ),
    chosen("m = CreateMask<half, MaskPattern::VL8>(); UnPack(m, m)"): lambda a, b: np.where(
        N < 8, a, b
    ),
    chosen("MaskReg rest; Interleave<float>(m, rest, ten, all)"): lambda a, b: np.where(
        (N < 20) | (N % 2 == 1), a, b
    ),
    chosen("StoreAlign(pi, ten); LoadAlign(m, pi)"): lambda a, b: np.where(N < 10, a, b),
    out("Reduce<ReduceType::SUM>(c, a, ten)"): lambda a, b: a[:10].sum(),
    out("ReduceMax(c, a, all)"): lambda a, b: [a.max(), index_bits(a.argmax())],
    out("ReduceDataBlock<ReduceType::MIN>(c, a, all)"): lambda a, b: a.reshape(8, 8).min(1),
    out("PairReduceElem(c, a, all)"): lambda a, b: a[::2] + a[1::2],
    whole(
        "Duplicate(k, 0); m = CreateMask<uint8_t>();"
        "Histograms<uint8_t, uint16_t, HistogramsBinType::BIN0, HistogramsType::FREQUENCY>("
        "(U16&)k, (U8&)n, m);"
        "UnPack((U32&)k, (U16&)k)"
    ): lambda a, b: [193] + [1] * 63,
    out("Interleave(d, c, a, b)"): lambda a, b: weave(a, b)[32:],
    out("DeInterleave(d, c, a, b)"): lambda a, b: [a[1::2], b[1::2]],
    out("Muls(k, n, 3, all); Gather(c, a, (U32&)k)"): lambda a, b: a[3 * N % 64],
    out("Compare<float, CMPMODE::GT>(m, a, b, all); Squeeze(c, a, m)"): lambda a, b: a[a > b],
}

STEPS = {
    **{code: lambda x, y, f=f: f(x[:64], y[:64]) for code, f in IN_ONE_REGISTER.items()},
    out("LoadAlign<float, LoadDist::DIST_BRC_B32>(c, px + 3)"): lambda x, y: [x[3]] * 64,
    out("LoadAlign<float, LoadDist::DIST_BLK>(c, px + 8)"): lambda x, y: np.tile(x[8:16], 8),
    out("LoadAlign<float, LoadDist::DIST_E2B_B32>(c, px)"): lambda x, y: x[:8].repeat(8),
    out("LoadAlign<float, LoadDist::DIST_DINTLV_B32>(d, c, px)"): lambda x, y: x[1:128:2],
    out("LoadAlign<half, LoadDist::DIST_UNPACK_B16>(h, ph); Cast<float, half, exact>(c, h, all)"): (
        lambda x, y: half(x[:64])
    ),
    out(
        "Cast<half, float, exact>(h, b, all);"
        "StoreAlign<half, StoreDist::DIST_PACK_B32>(ph, h, ten);"
        "DataCopy<half, LoadDist::DIST_US_B16>(h, ph); Cast<float, half, exact>(c, h, all)"
    ): (lambda x, y: half(np.where(N < 10, y[:64], x[:64]))),
    out("LoadAlign<float, DataCopyMode::DATA_BLOCK_COPY>(c, px, 3, ten)"): lambda x, y: [
        x[:8],
        x[24:32],
    ],
    "StoreAlign<float, DataCopyMode::DATA_BLOCK_COPY>(pz, a, 2, ten);": lambda x, y: [
        *x[:8],
        *[0] * 8,
        *x[8:10],
    ],
    "StoreAlign<float, StoreDist::DIST_FIRST_ELEMENT_B32>(pz + 1, a, all);": lambda x, y: [0, x[0]],
    "StoreAlign<float, StoreDist::DIST_INTLV_B32>(pz, a, b, ten);": lambda x, y: weave(
        x[:64], y[:64]
    ),
    "uint32_t left = 150; for (uint16_t i = 0; i < 4; ++i) { m = UpdateMask<float>(left);"
    "LoadAlign(c, px, CreateAddrReg<float>(i, 64));"
    "StoreAlign<float, PostLiteral::POST_MODE_UPDATE>(pz, c, 64, m); }": lambda x, y: x[:150],
    "UnalignReg u, v; px += 3; LoadUnAlignPre(u, px);"
    "for (int i = 0; i < 5; ++i) { LoadUnAlign(c, u, px, 13); StoreUnAlign(pz, c, v, 13); }"
    "StoreUnAlignPost(pz, v, 0);": lambda x, y: x[3:68],
    "Load(c, px + 5); Store(pz + 1, c, 9);": lambda x, y: [0, *x[5:14]],
    out("Muls(k, n, 7, all); Gather(c, px, (U32&)k, ten)"): lambda x, y: x[:70:7],
    out("Muls(k, n, 64, all); GatherB(c, px, (U32&)k, all)"): lambda x, y: x[:128].reshape(8, 16)[
        :, :8
    ],
    "Muls(k, n, 2, all); Scatter(pz, a, (U32&)k, ten);": lambda x, y: weave(x[:10], 0 * x[:10]),
    "Reg::ClearSpr<SpecialPurposeReg::AR>(); UnalignReg u; for (int i = 0; i < 8; ++i) {"
    "LoadAlign(c, px + 64 * i); Compares<float, CMPMODE::GT>(m, c, 0, all);"
    "Squeeze<float, Reg::GatherMaskMode::STORE_REG>(c, c, m); StoreUnAlign(pz, c, u); }"
    "StoreUnAlignPost(pz, u);": lambda x, y: x[x > 0],
    # Each pass reads what the one before it wrote, or overwrites what that one read.
    "StoreAlign(pz, b, all); for (int i = 1; i < 8; ++i) {"
    "LocalMemBar<MemType::VEC_STORE, MemType::VEC_LOAD>(); LoadAlign(c, pz + 64 * (i - 1));"
    "LoadAlign(d, py + 64 * i); Add(c, c, d, all); StoreAlign(pz + 64 * i, c, all); }": (
        lambda x, y: y.reshape(8, 64).cumsum(0)
    ),
    "Muls(k, n, 1, all); Gather(c, px, (U32&)k, all); StoreAlign(px, b, all);"
    "Gather(d, px, (U32&)n, all); StoreAlign(pz, c, all);"
    "StoreAlign(pz + 64, d, all);": lambda x, y: [
        x[:64],
        y[:64],
    ],
}

OUTSIDE_A_SCOPE = {
    "Duplicate(z, 1.f, 2), ReduceSum(z, x, y, 0);": lambda x, y: [0, 1],
    "Subs(z, x, 1.f, 9), Divs(z, z, 4.f, 9);": lambda x, y: (x[:9] - 1) / 4,
    "DataCopy(z, xGm, NdDmaParams<float, 2>{{{5, 1}, {1, 3}, {3, 5}}});": lambda x, y: (
        x[:15].reshape(3, 5).T
    ),
    "DataCopy(z, xGm, NdDmaParams<float, 2>{{{1, 0}, {1, 6}, {3, 2}, {1, 0}, {2, 1}}, 9});": (
        lambda x, y: np.pad([x[:3]] * 2, [(0, 1), (1, 2)], constant_values=9)
    ),
    "DataCopy<float, 1, nearest>(z, xGm, {{{1}, {1}, {3}}});": lambda x, y: np.pad(
        x[:3], 2, "edge"
    ),
    "DataCopyPad<float, PaddingMode::Compact>(z, xGm, {3, 12, 4, 0, 0}, {true, 0, 0, 0});": (
        lambda x, y: x[:12].reshape(3, 4)[:, :3]
    ),
    "DataCopyPad<float, float>(z, xGm, {3, 32, -32, 0, 0}, {});": lambda x, y: [x[:8]] * 3,
    "SetLoopModePara({2, 3, 64, 32, 256, 64}, DataCopyMVType::OUT_TO_UB); DataCopy(z, xGm, 8);"
    "ResetLoopModePara(DataCopyMVType::OUT_TO_UB); DataCopy(z[48], yGm, 8);": lambda x, y: [
        *x.reshape(8, 4, 16)[:3, :2, :8].ravel(),
        *y[:8],
    ],
    "asc_vf_call<twice>(pz, px); twice(pz + 64, pz); VF_CALL<twice>(pz + 128, pz + 64);": (
        lambda x, y: np.outer([2, 4, 8], x[:64])
    ),
    "twice(pz, px); SetFlag<HardEvent::V_S>(0), WaitFlag<HardEvent::V_S>(0); pz[64] = pz[1];": (
        lambda x, y: [*2 * x[:64], 2 * x[1]]
    ),
}
