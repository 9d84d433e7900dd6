#pragma once

#include <cstdint>

// All counts are in elements.
struct GatedSiluTilingData {
    uint64_t total;
    uint64_t share;  // of each core; the last one takes what is left
    uint32_t tile;
    float beta;
};
