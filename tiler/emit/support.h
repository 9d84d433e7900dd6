#ifndef TILER_SUPPORT_1
#define TILER_SUPPORT_1

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>

struct TilerLaunch { uint32_t block_dim, schedule_mode; uint64_t tiling_key, workspace_bytes; };

namespace tiler_support {

// The divisor is positive.
inline int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0); }
inline int64_t floor_mod(int64_t a, int64_t b) { return a % b + (a % b < 0 ? b : 0); }

inline int64_t pick(int64_t index, std::initializer_list<int64_t> table)
{
    const int64_t last = int64_t(table.size()) - 1;
    return table.begin()[index < 0 ? 0 : index > last ? last : index];
}

// The product of positive sizes, or -1 if it passes the limit.
inline int64_t limited_product(int64_t limit, std::initializer_list<int64_t> sizes)
{
    int64_t product = 1;
    for (const int64_t size : sizes) {
        if (size > limit / product) return -1;
        product *= size;
    }
    return product;
}

}  // namespace tiler_support

#endif
