// The constants, parameter structs and modes that the calls share.
#pragma once

namespace tiler {

// A parameter of this type takes no part in deduction, so it accepts whatever converts to T.
template <class T>
using Same = typename std::enable_if<true, T>::type;

// The mask register: the first `mask` lanes, or if that is negative the bits `low` and `high`.
struct Mask {
    int64_t mask = -1;
    uint64_t low = ~0ull, high = ~0ull;
    bool counter = false;

    Mask() = default;
    template <class T, class = std::enable_if_t<std::is_convertible_v<T, uint64_t>>>
    Mask(T length) : mask(uint32_t(length)), low(0), high(0) {}
    Mask(const uint64_t* bits) : low(bits[0]), high(bits[1]) {}
};

// What a core's earlier calls have set. A call records those that it depends on.
struct Modes {
    Mask lanes;
    uint8_t atomic = 0, atomicType = 0;  // as _ATOMICS and _ATOMIC_TYPES in api/copies.py
    uint64_t padBits = 0;
    float deqScale = 1;
    uint64_t loops[2][6] = {};  // of stores and of loads: the 950's LoopModeParams, or else zeros
};

inline Modes& modes() { return per_core<Modes>(); }

// The mask that a call works under.
inline const Mask& lanes(const Mask& given, bool sets = true) {
    Mask& held = modes().lanes;
    if (sets) held.mask = given.mask, held.low = given.low, held.high = given.high;
    return held;
}

// A call with a count leaves the mask full, and in its normal mode.
inline void reset_lanes() { modes().lanes = Mask(); }

// Offsets as _REGISTERS in api/entry.py.
enum Register {
    SUM_REGISTER = 32, EXTREME_REGISTER = 40, KEPT_REGISTER = 48, MERGED_REGISTER = 56, SQUEEZED_REGISTER = 64
};

template <class T>
T read_register(Register which, int index = 0) {
    settle();
    return reinterpret_cast<const T*>(registers() + which)[index];
}

}  // namespace tiler

// Takes the brackets off a list, which kept its commas through other macros.
#define TILER_LIST(...) __VA_ARGS__
// TILER_CALL, with macros among the arguments expanded first.
#define TILER_RECORD(...) TILER_CALL(__VA_ARGS__)
#define TILER_MASKED(sets, ...) \
    const tiler::Mask& m = tiler::lanes(mask, sets); \
    TILER_RECORD(__VA_ARGS__, m.mask, m.low, m.high, m.counter)
#define TILER_COUNTED(...) tiler::reset_lanes(), TILER_RECORD(__VA_ARGS__)

namespace AscendC {

constexpr uint16_t ONE_BLK_SIZE = 32, ONE_REPEAT_BYTE_SIZE = 256, DEFAULT_C0_SIZE = 32;
constexpr int32_t DEFAULT_BLK_NUM = 8, DEFAULT_BLOCK_SIZE = 256, MAX_REPEAT_TIMES = 255;
constexpr uint8_t DEFAULT_BLK_STRIDE = 1, DEFAULT_REPEAT_STRIDE = 8, HALF_DEFAULT_REPEAT_STRIDE = 4;
constexpr uint8_t ONE_FOURTH_DEFAULT_REPEAT_STRIDE = 2, ONE_BYTE_BIT_SIZE = 8;
constexpr uint8_t DEFAULT_DATA_COPY_NBURST = 1, DEFAULT_DATA_COPY_STRIDE = 0;
constexpr uint8_t B8_BYTE_SIZE = 1, B16_BYTE_SIZE = 2, B32_BYTE_SIZE = 4, B64_BYTE_SIZE = 8;
constexpr uint8_t B8_DATA_NUM_PER_BLOCK = 32, B16_DATA_NUM_PER_BLOCK = 16, B32_DATA_NUM_PER_BLOCK = 8;
constexpr int32_t B16_DATA_NUM_PER_REPEAT = 128, B32_DATA_NUM_PER_REPEAT = 64;
constexpr uint32_t F32_INF = 0x7f800000, F32_NEG_INF = 0xff800000, F32_NAN = 0x7fc00000;
constexpr uint32_t ONE_BLK_HALF_NUM = 16, ONE_BLK_FLOAT_NUM = 8, BRCB_BROADCAST_NUMBER = 8;
constexpr uint32_t ONE_REPEAT_HALF_SIZE = 128, ONE_REPEAT_FLOAT_SIZE = 64;
constexpr int32_t BLOCK_CUBE = 16, NCHW_CONV_ADDR_LIST_SIZE = 16, MRG_SORT_ELEMENT_LEN = 4;
constexpr uint32_t TOTAL_UB_SIZE = TILER_UB_BYTES, TMP_UB_SIZE = 8 * 1024;
constexpr uint32_t TMP_UB_OFFSET = TOTAL_UB_SIZE - TMP_UB_SIZE, TOTAL_VEC_LOCAL_SIZE = TMP_UB_OFFSET;
constexpr uint64_t FULL_MASK = ~0ull, MASK_PLACEHOLDER = 0, MASK_PLACEHOLDER_LIST[2] = {0, 0};

enum class RoundMode : uint8_t {
    CAST_NONE, CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD, CAST_HYBRID, UNKNOWN
};
enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };
enum class SELMODE : uint8_t { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };
enum class MaskMode : uint8_t { NORMAL, COUNTER };

struct UnaryRepeatParams {
    uint32_t blockNumber = 8;
    uint16_t dstBlkStride = 1, srcBlkStride = 1;
    uint8_t dstRepStride = 8, srcRepStride = 8;
    bool repeatStrideMode = false, strideSizeMode = false, halfBlock = false;

    constexpr UnaryRepeatParams() {}
    constexpr UnaryRepeatParams(uint16_t dstBlk, uint16_t srcBlk, uint8_t dstRep, uint8_t srcRep, bool half = false)
        : dstBlkStride(dstBlk), srcBlkStride(srcBlk), dstRepStride(dstRep), srcRepStride(srcRep), halfBlock(half) {}
};
#define TILER_UNARY_STRIDES p.dstBlkStride, p.srcBlkStride, p.dstRepStride, p.srcRepStride

struct BinaryRepeatParams {
    uint32_t blockNumber = 8;
    uint8_t dstBlkStride = 1, src0BlkStride = 1, src1BlkStride = 1;
    uint8_t dstRepStride = 8, src0RepStride = 8, src1RepStride = 8;
    bool repeatStrideMode = false, strideSizeMode = false;

    constexpr BinaryRepeatParams() {}
    constexpr BinaryRepeatParams(uint8_t dstBlk, uint8_t src0Blk, uint8_t src1Blk, uint8_t dstRep, uint8_t src0Rep,
                                 uint8_t src1Rep)
        : dstBlkStride(dstBlk), src0BlkStride(src0Blk), src1BlkStride(src1Blk), dstRepStride(dstRep),
          src0RepStride(src0Rep), src1RepStride(src1Rep) {}
};
#define TILER_BINARY_STRIDES \
    p.dstBlkStride, p.src0BlkStride, p.src1BlkStride, p.dstRepStride, p.src0RepStride, p.src1RepStride

inline void SetMaskCount() { tiler::modes().lanes.counter = true; }
inline void SetMaskNorm() { tiler::modes().lanes.counter = false; }
inline void ResetMask() { tiler::lanes(tiler::Mask()); }

template <class T, MaskMode = MaskMode::NORMAL>
void SetVectorMask(int32_t length) { tiler::lanes(length); }
template <class T, MaskMode = MaskMode::NORMAL>
void SetVectorMask(uint64_t high, uint64_t low) {
    const uint64_t bits[] = {low, high};
    tiler::lanes(bits);
}

inline void SetDeqScale(half scale) { tiler::modes().deqScale = scale; }

}  // namespace AscendC
