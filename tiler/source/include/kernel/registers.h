// The 950's registers, and how a call on them records itself. A register holds no data here: only
// the number of the step that made its value. Each step's meaning is in tiler/machine/registers.
#pragma once

#define __simd_vf__
#define __simd_callee__
#define __no_simd_vf_fusion__
#define __VEC_SCOPE__ if (::tiler::FunctionScope tiler_scope; false) {} else

constexpr uint32_t VECTOR_REG_WIDTH = 256;

// Tensors of these can be moved, but no call that computes with them is supported.
#define TILER_SMALL_FLOAT(name) \
    struct name { \
        uint8_t bits; \
        name() = default; \
        constexpr name(int bits) : bits(bits) {} \
    };
TILER_SMALL_FLOAT(hifloat8_t) TILER_SMALL_FLOAT(fp8_e5m2_t) TILER_SMALL_FLOAT(fp8_e4m3fn_t)
TILER_SMALL_FLOAT(fp8_e8m0_t) TILER_SMALL_FLOAT(fp4x2_e2m1_t) TILER_SMALL_FLOAT(fp4x2_e1m2_t)
TILER_SMALL_FLOAT(int4x2_t)
#undef TILER_SMALL_FLOAT
using float8_e5m2_t = fp8_e5m2_t;
using float8_e4m3_t = fp8_e4m3fn_t;
using float8_e8m0_t = fp8_e8m0_t;
using float4_e2m1x2_t = fp4x2_e2m1_t;
using float4_e1m2x2_t = fp4x2_e1m2_t;

namespace tiler {

struct FunctionScope {
    FunctionScope() { open_function(); }
    ~FunctionScope() { close_function(); }
};

// Of its bits, only those that choose how a Cast to an integer overflows have a meaning here.
struct Control {
    uint64_t bits = 1ull << 60;
    bool wraps(bool asked) const { return bits >> 60 & 1 ? bits >> 59 & 1 : asked; }
};

// The mask of the last Squeeze that was told to count, which the next unaligned store follows.
struct Squeezed {
    Held mask = UNDEFINED;
};

}  // namespace tiler

template <auto function, class... Arguments>
void asc_vf_call(Arguments&&... arguments) {
    __VEC_SCOPE__ function(arguments...);
}

namespace AscendC {

using ::asc_vf_call, ::VECTOR_REG_WIDTH;
template <auto function, class... Arguments>
void VF_CALL(Arguments&&... arguments) { asc_vf_call<function>(arguments...); }

template <int8_t first, int8_t last>
int64_t GetCtrlSpr() { return tiler::per_core<tiler::Control>().bits << (63 - last) >> (63 - last + first); }
template <int8_t first, int8_t last>
void SetCtrlSpr(int64_t value) {
    constexpr uint64_t field = ~0ull << (63 - last) >> (63 - last + first) << first;
    uint64_t& bits = tiler::per_core<tiler::Control>().bits;
    bits = (bits & ~field) | (uint64_t(value) << first & field);
}
template <int8_t first, int8_t last>
void ResetCtrlSpr() { SetCtrlSpr<first, last>(tiler::Control().bits >> first); }

enum class SpecialPurposeReg { AR = 74 };
template <SpecialPurposeReg>
int64_t GetSpr() { return tiler::read_register<int64_t>(tiler::SQUEEZED_REGISTER); }

// A function is exact to float32 here, whichever algorithm is asked for.
#define TILER_ALGORITHMS(Name) \
    enum class Name##Algo { \
        INTRINSIC, FAST_INVERSE, DIFF_COMPENSATION, PRECISION_1ULP_FTZ_TRUE, PRECISION_1ULP_FTZ_FALSE, \
        PRECISION_0ULP_FTZ_TRUE, PRECISION_0ULP_FTZ_FALSE \
    }; \
    struct Name##Config { Name##Algo algo = Name##Algo::INTRINSIC; };
TILER_ALGORITHMS(Exp) TILER_ALGORITHMS(Ln) TILER_ALGORITHMS(Log) TILER_ALGORITHMS(Log2) TILER_ALGORITHMS(Log10)
TILER_ALGORITHMS(Div) TILER_ALGORITHMS(Sqrt) TILER_ALGORITHMS(Rsqrt) TILER_ALGORITHMS(Reciprocal)
#undef TILER_ALGORITHMS

namespace Reg {

struct DefaultType {};
struct RegTrait {
    int REG_NUM = 1;
};
inline constexpr RegTrait RegTraitNumOne{1}, RegTraitNumTwo{2};

template <class T, const RegTrait& regTrait = RegTraitNumOne>
struct RegTensor {
    using ActualT = T;
    using RegType = tiler::Held;
    static constexpr RegTrait trait = regTrait;
    static constexpr int REG_NUM = trait.REG_NUM;
    RegType reg[REG_NUM] = {};  // of a pair, the elements' low halves and then their high halves
};

// Its value has one byte for each of the device's 256 bits.
struct MaskReg : RegTensor<bool> {};
struct UnalignReg {
    tiler::Held last = tiler::UNDEFINED;  // the step that used it
};
using UnalignRegForLoad = UnalignReg;
using UnalignRegForStore = UnalignReg;
struct AddrReg {
    int32_t bytes = 0;
};

// Python has the numbers of those that reach it in the same order.
enum class MaskMergeMode { UNKNOWN, MERGING, ZEROING };
enum class MaskPattern { ALL, VL1, VL2, VL3, VL4, VL8, VL16, VL32, VL64, VL128, M3, M4, H, Q, ALLF = 15 };
enum class RegLayout { UNKNOWN = -1, ZERO, ONE, TWO, THREE };
enum class SatMode { UNKNOWN = -1, NO_SAT, SAT };
enum class HighLowPart { LOWEST, HIGHEST };
enum class IndexOrder { INCREASE_ORDER, DECREASE_ORDER };
enum class PostLiteral { POST_MODE_NORMAL, POST_MODE_UPDATE };
enum class DataCopyMode { DATA_BLOCK_COPY };
enum class GatherMaskMode { NO_STORE_REG, STORE_REG };
enum class HistogramsBinType { BIN0, BIN1 };
enum class HistogramsType { FREQUENCY, ACCUMULATE };
enum class MemType { VEC_STORE, VEC_LOAD, SCALAR_STORE, SCALAR_LOAD, VEC_ALL, SCALAR_ALL };
enum class PairReduce { SUM };
enum class MaskDist { DIST_NORM, DIST_US, DIST_DS, DIST_PACK };
enum class LoadDist {
    DIST_NORM, DIST_BRC_B8, DIST_BRC_B16, DIST_BRC_B32, DIST_US_B8, DIST_US_B16, DIST_DS_B8, DIST_DS_B16,
    DIST_UNPACK_B8, DIST_UNPACK_B16, DIST_UNPACK_B32, DIST_UNPACK4_B8, DIST_BLK, DIST_E2B_B16, DIST_E2B_B32,
    DIST_DINTLV_B8, DIST_DINTLV_B16, DIST_DINTLV_B32
};
enum class StoreDist {
    DIST_NORM, DIST_NORM_B8, DIST_NORM_B16, DIST_NORM_B32, DIST_FIRST_ELEMENT_B8, DIST_FIRST_ELEMENT_B16,
    DIST_FIRST_ELEMENT_B32, DIST_PACK_B16, DIST_PACK_B32, DIST_PACK_B64, DIST_PACK4_B32, DIST_INTLV_B8,
    DIST_INTLV_B16, DIST_INTLV_B32
};
using AscendC::GetSpr, AscendC::ReduceType;

struct CastTrait {
    RegLayout layoutMode = RegLayout::UNKNOWN;
    SatMode satMode = SatMode::UNKNOWN;
    MaskMergeMode mrgMode = MaskMergeMode::UNKNOWN;
    RoundMode roundMode = RoundMode::UNKNOWN;
};
inline constexpr CastTrait castTrait{};

#define TILER_SPECIFIC_MODE(Name, ...) \
    struct Name##SpecificMode { \
        MaskMergeMode mrgMode = MaskMergeMode::ZEROING; \
        __VA_ARGS__ Name##Algo algo = Name##Algo::INTRINSIC; \
    };
TILER_SPECIFIC_MODE(Exp) TILER_SPECIFIC_MODE(Ln) TILER_SPECIFIC_MODE(Log) TILER_SPECIFIC_MODE(Log2)
TILER_SPECIFIC_MODE(Log10) TILER_SPECIFIC_MODE(Div, bool precisionMode = false;)
TILER_SPECIFIC_MODE(Sqrt, bool precisionMode = false;)
#undef TILER_SPECIFIC_MODE

template <class T>
AddrReg CreateAddrReg(uint16_t i, uint32_t iStride, uint16_t j = 0, uint32_t jStride = 0, uint16_t k = 0,
                      uint32_t kStride = 0, uint16_t l = 0, uint32_t lStride = 0) {
    return {int32_t((i * iStride + j * jStride + k * kStride + l * lStride) * sizeof(T))};
}

}  // namespace Reg

namespace MicroAPI = Reg;

}  // namespace AscendC

namespace tiler {

template <class T>
constexpr bool is_number = std::is_arithmetic_v<T> || std::is_same_v<T, half> || std::is_same_v<T, bfloat16_t> ||
                           std::is_same_v<T, AscendC::complex64>;

// What is the same for every step of one call: as `Form` in machine/registers/steps.py. `T` is the
// type of its result, and `Source` that of an input which may differ.
template <class T, class Source = T, int mode = 0, int registers = 1>
constexpr uint64_t form = uint64_t(is_number<T> || sizeof(T) > 1 ? dtype_of<T> : DType::u8) |
                          uint64_t(is_number<Source> || sizeof(Source) > 1 ? dtype_of<Source> : DType::u8) << 8 |
                          mode << 16 | registers << 24 | uint64_t(!is_number<T> || !is_number<Source>) << 32;
template <class To, class From = To, int mode = 0>
constexpr uint64_t form_of = form<typename To::ActualT, typename From::ActualT, mode, std::max(To::REG_NUM, From::REG_NUM)>;

// A step takes a pair of registers as one value of twice the length.
template <class U>
Held value_of(const U& from) {
    if constexpr (U::REG_NUM == 1) return from.reg[0];
    else return step("Join", form_of<U>, ALL_LANES, ZEROS, 0, from.reg[0], from.reg[1]);
}

template <class U>
void assign(U& to, Held value) {
    if constexpr (U::REG_NUM == 1) {
        to.reg[0] = value;
    } else {
        to.reg[0] = step("Half", form_of<U, U, 0>, ALL_LANES, ZEROS, 0, value);
        to.reg[1] = step("Half", form_of<U, U, 1>, ALL_LANES, ZEROS, 0, value);
    }
}

// What the lanes outside a mask are left with. `mode` may point to a SpecificMode.
template <auto mode, class U>
Held kept(const U& to) {
    constexpr auto merging = AscendC::Reg::MaskMergeMode::MERGING;
    if constexpr (std::is_pointer_v<decltype(mode)>) return mode->mrgMode == merging ? value_of(to) : ZEROS;
    else return mode == merging ? value_of(to) : ZEROS;
}

// A scalar operand, as an element of the register `U`.
template <class U, class Scalar>
int64_t bits_in(Scalar scalar) {
    using T = typename U::ActualT;
    int64_t bits = 0;
    if constexpr (std::is_constructible_v<T, Scalar>) {
        const T element(scalar);
        __builtin_memcpy(&bits, &element, sizeof element);
    } else {
        __builtin_memcpy(&bits, &scalar, std::min(sizeof scalar, sizeof bits));
    }
    return bits;
}

}  // namespace tiler
