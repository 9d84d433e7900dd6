// Calls that pick or rearrange elements.
#pragma once

namespace AscendC {

struct BrcbRepeatParams {
    uint16_t dstBlkStride = 1, dstRepStride = 8;

    constexpr BrcbRepeatParams() {}
    constexpr BrcbRepeatParams(uint16_t block, uint16_t repeat) : dstBlkStride(block), dstRepStride(repeat) {}
};

struct GatherRepeatParams : BrcbRepeatParams {
    using BrcbRepeatParams::BrcbRepeatParams;
};

enum class GatherMaskMode : uint8_t { VERSION_V1, VERSION_V2 };

struct GatherMaskParams {
    uint8_t src0BlockStride = 1;
    uint16_t repeatTimes = 0, src0RepeatStride = 8;
    uint8_t src1RepeatStride = 8;

    constexpr GatherMaskParams() {}
    constexpr GatherMaskParams(uint8_t block, uint16_t times, uint16_t repeat0, uint8_t repeat1)
        : src0BlockStride(block), repeatTimes(times), src0RepeatStride(repeat0), src1RepeatStride(repeat1) {}
};

enum class TransposeType : uint8_t {
    TRANSPOSE_TYPE_NONE, TRANSPOSE_NZ2ND_0213, TRANSPOSE_NZ2NZ_0213, TRANSPOSE_NZ2NZ_012_WITH_N,
    TRANSPOSE_NZ2ND_012_WITH_N, TRANSPOSE_NZ2ND_012_WITHOUT_N, TRANSPOSE_NZ2NZ_012_WITHOUT_N, TRANSPOSE_ND2ND_ONLY,
    TRANSPOSE_ND_UB_GM, TRANSPOSE_GRAD_ND_UB_GM, TRANSPOSE_ND2ND_B16, TRANSPOSE_NCHW2NHWC, TRANSPOSE_NHWC2NCHW
};

struct TransposeParamsExt {
    uint16_t nSize = 0, cSize = 0, hSize = 0, wSize = 0;
    TransposeType transposeType = TransposeType::TRANSPOSE_ND2ND_B16;

    constexpr TransposeParamsExt() {}
    constexpr TransposeParamsExt(uint16_t n, uint16_t c, uint16_t h, uint16_t w, TransposeType type)
        : nSize(n), cSize(c), hSize(h), wSize(w), transposeType(type) {}
};

struct TransDataTo5HDParams {
    bool dstHighHalf = false, srcHighHalf = false;
    uint8_t repeatTimes = 1;
    uint16_t dstRepStride = 0, srcRepStride = 0;

    constexpr TransDataTo5HDParams() {}
    constexpr TransDataTo5HDParams(bool dstHigh, bool srcHigh, uint8_t times, uint16_t dst, uint16_t src)
        : dstHighHalf(dstHigh), srcHighHalf(srcHigh), repeatTimes(times), dstRepStride(dst), srcRepStride(src) {}
};

template <class T>
void Brcb(TILER_TO_FROM, uint8_t repeatTime, const BrcbRepeatParams& p) {
    TILER_CALL("Brcb", dst, src, repeatTime, p.dstBlkStride, p.dstRepStride);
}

template <class T>
void Gather(TILER_TO_FROM, const LocalTensor<uint32_t>& srcOffset, uint32_t srcBaseAddr, uint32_t count) {
    TILER_COUNTED("Gather", dst, src, srcOffset, srcBaseAddr, count);
}
template <class T>
void Gather(TILER_TO_FROM, const LocalTensor<uint32_t>& srcOffset, uint32_t srcBaseAddr, tiler::Mask mask,
            uint8_t repeatTime, uint16_t dstRepStride) {
    TILER_MASKED(true, "Gather", dst, src, srcOffset, srcBaseAddr, repeatTime, dstRepStride);
}
template <class T>
void Gatherb(TILER_TO_FROM, const LocalTensor<uint32_t>& offset, uint8_t repeatTime, const GatherRepeatParams& p) {
    TILER_CALL("Gatherb", dst, src, offset, repeatTime, p.dstBlkStride, p.dstRepStride);
}

#define TILER_GATHER_MASK \
    TILER_COUNTED("GatherMask", dst, src0, src1Pattern, reduceMode, mask, p.src0BlockStride, p.repeatTimes, \
                  p.src0RepeatStride, p.src1RepeatStride)
template <class T, class U, GatherMaskMode = GatherMaskMode::VERSION_V2>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<U>& src1Pattern,
                bool reduceMode, uint32_t mask, const GatherMaskParams& p, uint64_t& kept) {
    TILER_GATHER_MASK;
    kept = p.repeatTimes && (mask || !reduceMode) ? tiler::read_register<uint64_t>(tiler::KEPT_REGISTER) : 0;
}
// With a fixed pattern the count of kept elements needs no values, so a run without them can go on.
template <class T, GatherMaskMode = GatherMaskMode::VERSION_V2>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src0, uint8_t src1Pattern, bool reduceMode,
                uint32_t mask, const GatherMaskParams& p, uint64_t& kept) {
    TILER_GATHER_MASK;
    const uint64_t count = reduceMode ? mask : ONE_REPEAT_BYTE_SIZE / sizeof(T);
    const int step = src1Pattern < 3 ? 2 : src1Pattern < 7 ? 4 : 1;
    const int first = (src1Pattern - (src1Pattern < 3 ? 1 : 3)) % step;
    kept = p.repeatTimes * ((count + step - 1 - first) / step);
}

template <class T>
void Transpose(TILER_TO_FROM) { TILER_CALL("Transpose", dst, src); }
template <class T>
void Transpose(TILER_TO_FROM, const LocalTensor<uint8_t>& tmp, const TransposeParamsExt& p) {
    TILER_CALL("Transpose", dst, src, tmp, p.nSize, p.cSize, p.hSize, p.wSize, p.transposeType);
}

template <class T>
void TransDataTo5HD(const LocalTensor<T> (&to)[NCHW_CONV_ADDR_LIST_SIZE],
                    const LocalTensor<T> (&from)[NCHW_CONV_ADDR_LIST_SIZE], const TransDataTo5HDParams& p) {
    const tiler::List dstList(to, NCHW_CONV_ADDR_LIST_SIZE), srcList(from, NCHW_CONV_ADDR_LIST_SIZE);
    TILER_CALL("TransDataTo5HD", dstList, srcList, p.dstHighHalf, p.srcHighHalf, p.repeatTimes, p.dstRepStride,
               p.srcRepStride);
}
template <class T>
void TransDataTo5HD(const uint64_t* to, const uint64_t* from, const TransDataTo5HDParams& p) {
    LocalTensor<T> dst[NCHW_CONV_ADDR_LIST_SIZE], src[NCHW_CONV_ADDR_LIST_SIZE];
    for (int i = 0; i < NCHW_CONV_ADDR_LIST_SIZE; ++i)
        dst[i] = LocalTensor<T>(tiler::local_at(to[i])), src[i] = LocalTensor<T>(tiler::local_at(from[i]));
    TransDataTo5HD(dst, src, p);
}
template <class T>
void TransDataTo5HD(const LocalTensor<uint64_t>& to, const LocalTensor<uint64_t>& from,
                    const TransDataTo5HDParams& p) {
    uint64_t dst[NCHW_CONV_ADDR_LIST_SIZE], src[NCHW_CONV_ADDR_LIST_SIZE];
    for (int i = 0; i < NCHW_CONV_ADDR_LIST_SIZE; ++i) dst[i] = to.GetValue(i), src[i] = from.GetValue(i);
    TransDataTo5HD<T>(dst, src, p);
}

#define TILER_BROADCAST(Name) \
    template <class T, int32_t rank, int32_t axis, bool isReuseSource = false> \
    void Name(TILER_TO_FROM, const uint32_t to[], const uint32_t from[], const LocalTensor<uint8_t>& tmp) { \
        const tiler::List dstShape(to, rank), srcShape(from, rank); \
        TILER_COUNTED(#Name, dst, src, dstShape, srcShape, tmp); \
    } \
    template <class T, int32_t rank, int32_t axis, bool isReuseSource = false> \
    void Name(TILER_TO_FROM, const uint32_t to[], const uint32_t from[]) { \
        const tiler::List dstShape(to, rank), srcShape(from, rank); \
        TILER_COUNTED(#Name, dst, src, dstShape, srcShape); \
    }
TILER_BROADCAST(Broadcast) TILER_BROADCAST(BroadCast)

}  // namespace AscendC
