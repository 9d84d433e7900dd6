// The device's element types.
#pragma once

namespace tiler {

// A 16-bit float with so many bits of exponent. It rounds to nearest, and ties to even.
template <int exponent_bits>
struct ShortFloat {
    uint16_t bits;

    ShortFloat() = default;
    template <class T, class = decltype(static_cast<float>(std::declval<T>()))>
    constexpr ShortFloat(T value) : bits(narrow(static_cast<float>(value))) {}

    static constexpr ShortFloat from_bits(uint16_t bits) { return __builtin_bit_cast(ShortFloat, bits); }

    constexpr operator float() const {
        uint32_t sign = uint32_t(bits & 0x8000) << 16, rest = bits & 0x7fff;
        if (exponent_bits == 8) return __builtin_bit_cast(float, sign | rest << 16);
        if (rest >= 0x7c00) return __builtin_bit_cast(float, sign | 0x7f800000 | rest << 13);
        return __builtin_bit_cast(float, sign | rest << 13) * 0x1p112f;
    }

    constexpr ShortFloat operator-() const { return from_bits(bits ^ 0x8000); }
    constexpr ShortFloat& operator+=(float other) { return *this = float(*this) + other; }
    constexpr ShortFloat& operator-=(float other) { return *this = float(*this) - other; }
    constexpr ShortFloat& operator*=(float other) { return *this = float(*this) * other; }
    constexpr ShortFloat& operator/=(float other) { return *this = float(*this) / other; }

private:
    static constexpr uint32_t shift_rounded(uint32_t value, int by) {
        return (value + (1u << (by - 1)) - 1 + (value >> by & 1)) >> by;
    }

    static constexpr uint16_t narrow(float value) {
        uint32_t all = __builtin_bit_cast(uint32_t, value);
        uint32_t sign = all >> 16 & 0x8000, rest = all & 0x7fffffff;
        if (rest > 0x7f800000) return sign | 0x7fff;
        if (exponent_bits == 8) return sign | shift_rounded(rest, 16);
        int exponent = int(rest >> 23) - 127;
        if (exponent > 15) return sign | 0x7c00;
        if (exponent >= -14) return sign | shift_rounded(rest - (112u << 23), 13);
        if (exponent < -25) return sign;
        return sign | shift_rounded((rest & 0x7fffff) | 0x800000, -1 - exponent);
    }
};

// Two of one type give that type. Any other pair is computed in float.
#define TILER_OPERATOR(op) \
    template <int e> \
    constexpr ShortFloat<e> operator op(ShortFloat<e> a, ShortFloat<e> b) { return float(a) op float(b); }
TILER_OPERATOR(+) TILER_OPERATOR(-) TILER_OPERATOR(*) TILER_OPERATOR(/)
#undef TILER_OPERATOR

}  // namespace tiler

using half = tiler::ShortFloat<5>;
using bfloat16_t = tiler::ShortFloat<8>;
#define __bf16 bfloat16_t
using float16_t = half;
using float32_t = float;

namespace AscendC {

// Two share a byte in a tensor.
struct int4b_t {
    int8_t value;
    int4b_t() = default;
    constexpr int4b_t(int value) : value(value) {}
};

template <class T>
struct Complex {
    T real, imag;
};
using complex32 = Complex<half>;
using complex64 = Complex<float>;

}  // namespace AscendC

#if __NPU_ARCH__ == 3510
using AscendC::complex32, AscendC::complex64;
#endif
using AscendC::int4b_t;
