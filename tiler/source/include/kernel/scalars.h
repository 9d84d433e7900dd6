// Arithmetic of the scalar unit. It is the kernel's own control flow, so it is done here.
#pragma once

namespace AscendC {

constexpr int32_t CeilDivision(int32_t a, int32_t b) { return b ? (a + b - 1) / b : 0; }
constexpr uint32_t DivCeil(uint32_t a, uint32_t b) { return (a + b - 1) / b; }
constexpr uint32_t Ceil(uint32_t a, uint32_t b) { return DivCeil(a, b); }
constexpr uint32_t AlignUp(uint32_t a, uint32_t b) { return DivCeil(a, b) * b; }

template <class T>
constexpr float ToFloat(const T& value) { return static_cast<float>(value); }
constexpr bfloat16_t ToBfloat16(const float& value) { return value; }

template <int bit>
int64_t GetBitCount(uint64_t value) { return __builtin_popcountll(bit ? value : ~value); }
template <int bit>
int64_t GetSFFValue(uint64_t value) { return __builtin_ffsll(bit ? value : ~value) - 1; }
inline int64_t CountLeadingZero(uint64_t value) { return value ? __builtin_clzll(value) : 64; }
inline int64_t CountBitsCntSameAsSignBit(int64_t value) {
    return value == 0 || value == -1 ? -1 : __builtin_clrsbll(value);
}
template <int bit>
int64_t ScalarGetCountOfValue(uint64_t value) { return GetBitCount<bit>(value); }
template <int bit>
int64_t ScalarGetSFFValue(uint64_t value) { return GetSFFValue<bit>(value); }
inline int64_t ScalarCountLeadingZero(uint64_t value) { return CountLeadingZero(value); }

template <class From, class To = From>
To GetScalarBitcodeValue(From value) {
    To result{};
    memcpy(static_cast<void*>(&result), &value, std::min(sizeof result, sizeof value));
    return result;
}

// `mode` is a RoundMode, which calls.h declares.
template <class From, class To, auto mode>
To ScalarCast(From value) {
    using Mode = decltype(mode);
    if constexpr (std::is_integral_v<To>) {
        double whole = mode == Mode::CAST_FLOOR  ? std::floor(value)
                       : mode == Mode::CAST_CEIL  ? std::ceil(value)
                       : mode == Mode::CAST_ROUND ? std::round(value)
                       : mode == Mode::CAST_TRUNC ? std::trunc(value)
                                                  : std::nearbyint(value);
        using Limits = std::numeric_limits<To>;
        return whole != whole ? 0 : To(std::clamp<double>(whole, Limits::min(), Limits::max()));
    } else {
        return To(value);
    }
}
template <class From, class To, auto mode>
To Cast(From value) { return ScalarCast<From, To, mode>(value); }
inline bfloat16_t Cast(const float& value) { return value; }
inline float Cast(const bfloat16_t& value) { return value; }

}  // namespace AscendC

template <int exponent_bits>
struct std::numeric_limits<tiler::ShortFloat<exponent_bits>> : std::numeric_limits<float> {
    using T = tiler::ShortFloat<exponent_bits>;
    static constexpr int digits = 16 - exponent_bits;
    static constexpr uint16_t unit = 1 << (digits - 1), infinite = 0x8000 - unit;

    static constexpr T min() { return T::from_bits(unit); }
    static constexpr T max() { return T::from_bits(infinite - 1); }
    static constexpr T lowest() { return -max(); }
    static constexpr T epsilon() { return 1.0f / unit; }
    static constexpr T denorm_min() { return T::from_bits(1); }
    static constexpr T infinity() { return T::from_bits(infinite); }
    static constexpr T quiet_NaN() { return T::from_bits(infinite + unit / 2); }
    static constexpr T signaling_NaN() { return T::from_bits(infinite + unit / 4); }
};

namespace AscendC {

template <class T, class Limits = std::numeric_limits<T>>
struct NumericLimits {
    static constexpr T Min() { return Limits::min(); }
    static constexpr T Max() { return Limits::max(); }
    static constexpr T Lowest() { return Limits::lowest(); }
    static constexpr T DeNormMin() { return Limits::denorm_min(); }
    static constexpr T Infinity() { return Limits::infinity(); }
    static constexpr T NegativeInfinity() { return -Limits::infinity(); }
    static constexpr T QuietNaN() { return Limits::quiet_NaN(); }
    static constexpr T SignalingNaN() { return Limits::signaling_NaN(); }
};

}  // namespace AscendC
