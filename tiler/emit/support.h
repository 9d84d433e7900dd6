#ifndef TILER_SUPPORT_2
#define TILER_SUPPORT_2

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>

struct TilerLaunch { uint32_t block_dim, schedule_mode; uint64_t tiling_key, workspace_bytes; };

namespace tiler_support {

// A divisor is always positive.
inline int64_t floor_div(int64_t a, int64_t b)
{
    const int64_t sign = a >> 63;
    return int64_t(uint64_t(a ^ sign) / uint64_t(b)) ^ sign;
}
inline int64_t floor_mod(int64_t a, int64_t b) { return a % b + (a % b < 0 ? b : 0); }

inline int64_t clamped(int64_t a, int64_t last) { return a < 0 ? 0 : a > last ? last : a; }
inline int64_t power_of_two(int64_t exponent) { return int64_t(1) << clamped(exponent, 62); }
inline int64_t ceil_log2(int64_t a) { return a > 1 ? 64 - __builtin_clzll(uint64_t(a - 1)) : 0; }

inline int64_t common_divisor(int64_t a, int64_t b)
{
    if (b <= 1) return 1;
    if ((b & (b - 1)) == 0) return (a | b) & -(a | b);
    for (a = floor_mod(a, b); a != 0;) {
        const int64_t rest = b % a;
        b = a;
        a = rest;
    }
    return b;
}

inline int64_t capped_product(int64_t a, int64_t b, int64_t cap)
{
    int64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) || product > cap ? cap : product;
}

template <size_t N>
inline int64_t entry(int64_t index, const int64_t (&table)[N]) { return table[clamped(index, N - 1)]; }

inline int64_t pick(int64_t index, std::initializer_list<int64_t> table)
{
    return table.begin()[clamped(index, int64_t(table.size()) - 1)];
}

inline double float_of_bits(int64_t bits)
{
    const uint32_t word = uint32_t(bits);
    float value = 0;
    std::memcpy(&value, &word, sizeof value);
    return value;
}

inline int64_t mixed(int64_t digest, int64_t value)
{
    return int64_t((uint64_t(digest) + uint64_t(value)) * 0x1E3779B97F4A7C15u);
}

// The fingerprints of recent candidates, so that a repeated one is not scored again.
struct Seen {
    int64_t cells[128] = {};
    bool is_new(int64_t fingerprint, int64_t depth)
    {
        fingerprint = mixed(fingerprint, depth);
        int64_t& cell = cells[uint64_t(fingerprint) >> 57];
        const bool fresh = cell != (fingerprint | 1);
        cell = fingerprint | 1;
        return fresh;
    }
};

// The cheapest candidates of a stage, in order. One must cost less than `record` to get in.
template <int WIDTH, int STEPS>
struct Beam {
    struct Entry { int64_t cycles, identity, steps[STEPS + 1]; };
    Entry entries[WIDTH] = {};
    int size = 0;
    int64_t record = INT64_MAX;

    const Entry* begin() const { return entries; }
    const Entry* end() const { return entries + size; }
    void offer(const Entry& offered)
    {
        int place = 0;
        for (; place < size && entries[place].cycles <= offered.cycles; ++place) {
            const Entry& kept = entries[place];
            if (kept.cycles == offered.cycles && kept.identity == offered.identity) return;
        }
        size += size < WIDTH;
        for (int i = WIDTH - 1; i > place; --i) entries[i] = entries[i - 1];
        entries[clamped(place, WIDTH - 1)] = offered;
        if (size == WIDTH) record = entries[WIDTH - 1].cycles;
    }
};

}  // namespace tiler_support

#endif
