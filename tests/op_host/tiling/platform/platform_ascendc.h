// A stand-in for the platform layer.
#pragma once
#include "register/op_impl_registry.h"

namespace platform_ascendc {
enum class CoreMemType { UB };

struct PlatformAscendC {
    explicit PlatformAscendC(Platform* given) : platform(given) {}
    uint32_t GetCoreNumAiv() const { return platform->cores; }
    void GetCoreMemSize(CoreMemType, uint64_t& bytes) const { bytes = platform->ub_bytes; }
    Platform* platform;
};
}  // namespace platform_ascendc
