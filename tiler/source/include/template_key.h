// ASCENDC_TPL_*: a tiling key that packs a kernel's template arguments. The host encodes it and
// the kernel's entry decodes it, both from the operator's one declaration.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>

#define ASCENDC_TPL_UI_RANGE 0
#define ASCENDC_TPL_UI_LIST 1
#define ASCENDC_TPL_UI_MIX 2
#define ASCENDC_TPL_1_BW 1
#define ASCENDC_TPL_2_BW 2
#define ASCENDC_TPL_4_BW 4
#define ASCENDC_TPL_8_BW 8
#define ASCENDC_TPL_AIV_ONLY 0
#define ASCENDC_TPL_AIC_ONLY 1
#define ASCENDC_TPL_MIX_AIV_1_0 4
#define ASCENDC_TPL_MIX_AIC_1_0 5
#define ASCENDC_TPL_MIX_AIC_1_1 6
#define ASCENDC_TPL_MIX_AIC_1_2 7
#define ASCENDC_TPL_INPUT(index) (index)
#define ASCENDC_TPL_OUTPUT(index) (index)

constexpr uint64_t INVALID_TILING_KEY = ~uint64_t{0};

namespace tiler_key {

// An integer is packed as its index among the declared values. All else is packed as it is.
struct Parameter {
    static constexpr size_t MOST_WORDS = 260;
    int bits;
    bool indexed;
    uint64_t words[MOST_WORDS] = {};
    size_t count = 0;

    constexpr Parameter(int width) : bits(width), indexed(false) {}
    constexpr Parameter(int width, std::initializer_list<uint64_t> declared) : bits(width), indexed(true) {
        for (uint64_t word : declared) words[count++] = word;
    }

    // The words are a form, then (unless it is a list) a count and that many ranges, then values.
    constexpr uint64_t value_at(uint64_t index) const {
        if (!indexed) return index;
        size_t at = 1;
        if (words[0] != ASCENDC_TPL_UI_LIST) {
            for (at = 2; at < 2 + 2 * words[1]; at += 2) {
                if (index <= words[at + 1] - words[at]) return words[at] + index;
                index -= words[at + 1] - words[at] + 1;
            }
        }
        return at + index < count ? words[at + index] : INVALID_TILING_KEY;
    }
};

template <size_t N>
uint64_t encode(const Parameter (&declared)[N], std::initializer_list<uint64_t> values) {
    uint64_t key = 0;
    int shift = 0;
    for (size_t i = 0; i < N && i < values.size(); shift += declared[i++].bits) {
        uint64_t packed = values.begin()[i];
        if (declared[i].indexed) {
            for (packed = 0; declared[i].value_at(packed) != values.begin()[i]; ++packed) {
                if (declared[i].value_at(packed) == INVALID_TILING_KEY) return INVALID_TILING_KEY;
            }
        }
        key |= packed << shift;
    }
    return key;
}

template <size_t N>
constexpr uint64_t decode(const Parameter (&declared)[N], uint64_t key, size_t position) {
    for (size_t i = 0; i < position; ++i) key >>= declared[i].bits;
    const int bits = declared[position].bits;
    return declared[position].value_at(bits < 64 ? key & ((uint64_t{1} << bits) - 1) : key);
}

// A header without a guard declares the parameters again. Overloads on this find the latest.
template <int N> struct Order : Order<N - 1> {};
template <> struct Order<0> {};

}  // namespace tiler_key

#define ASCENDC_TPL_DTYPE_DECL(...) ::tiler_key::Parameter(8)
#define ASCENDC_TPL_DATATYPE_DECL(...) ::tiler_key::Parameter(8)
#define ASCENDC_TPL_FORMAT_DECL(...) ::tiler_key::Parameter(8)
#define ASCENDC_TPL_KERNEL_TYPE_DECL(...) ::tiler_key::Parameter(8)
#define ASCENDC_TPL_BOOL_DECL(...) ::tiler_key::Parameter(1)
#define ASCENDC_TPL_UINT_DECL(name, bits, ...) ::tiler_key::Parameter(bits, {__VA_ARGS__})
#define TILER_KEY_DECLARED(n, ...)                                                \
    static constexpr ::tiler_key::Parameter tiler_key_##n[] = {__VA_ARGS__}; \
    static constexpr auto& tiler_key_parameters(::tiler_key::Order<n>) { return tiler_key_##n; }
#define TILER_KEY_NUMBERED(n, ...) TILER_KEY_DECLARED(n, __VA_ARGS__)
#define TILER_KEY_PARAMETERS tiler_key_parameters(::tiler_key::Order<__COUNTER__>())
#define ASCENDC_TPL_ARGS_DECL(op, ...) TILER_KEY_NUMBERED(__COUNTER__, __VA_ARGS__)
#define ASCENDC_TPL_SEL(...)
#define GET_TPL_TILING_KEY(...) ::tiler_key::encode(TILER_KEY_PARAMETERS, {__VA_ARGS__})
#define ASCENDC_TPL_SEL_PARAM(context, ...) (context)->SetTilingKey(GET_TPL_TILING_KEY(__VA_ARGS__))
