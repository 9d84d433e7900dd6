#ifndef TILER_OP_HOST_1
#define TILER_OP_HOST_1

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "register/op_impl_registry.h"
#include "tiling/platform/platform_ascendc.h"
#if !defined(OP_LOGE) && __has_include("log/log.h")
#include "log/log.h"
#endif

namespace tiler_op_host {

using Context = gert::TilingContext;
using Reason = std::string;  // why a request is refused; empty if it is not

constexpr size_t kMaxRank = 25;
constexpr int64_t kMaxElements = int64_t(1) << 40;

inline ge::graphStatus Refuse([[maybe_unused]] const char* kernel, const Reason& reason)
{
#ifdef OP_LOGE
    OP_LOGE(kernel, "%s", reason.c_str());
#else
    std::fprintf(stderr, "[ERROR] %s: %s\n", kernel, reason.c_str());
#endif
    return ge::GRAPH_FAILED;
}

struct Answer {
    TilerLaunch launch;
    uint64_t ub_bytes;
    size_t size, capacity;
    void* data;

    void Keep(const void* bytes, size_t count)
    {
        size = count;
        if (size <= capacity) std::memcpy(data, bytes, size);
    }
};

// `sizes` are those of a problem, and then the cores and the UB that it may use.
using Search = bool (*)(const int64_t* sizes, Answer& answer);

template <class Data, bool (*Tile)(const int64_t*, TilerLaunch*, Data*, uint64_t*)>
bool SearchOf(const int64_t* sizes, Answer& answer)
{
    Data data{};
    if (!Tile(sizes, &answer.launch, &data, &answer.ub_bytes)) return false;
    answer.Keep(&data, sizeof data);
    return true;
}

// The architecture, the most cores and UB to use, and the cube's buffers that the searches count on.
struct Chip { platform_ascendc::SocVersion version; bool cube; int64_t cores, ub_bytes; uint64_t l1_bytes, l0c_bytes; };

// Runs `search` for what the platform has, and gives its answer to the context.
// `sizes` has room for two more than its `count`.
template <class Find>
Reason Launch(Context* context, const Chip& chip, int64_t* sizes, size_t count, const Find& search)
{
    using Memory = platform_ascendc::CoreMemType;
    if (context->GetPlatformInfo() == nullptr) return "the context has no platform";
    platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    if (platform.GetSocVersion() != chip.version) return "the function was generated for chips of another architecture";
    const auto bytes_of = [&](Memory memory) {
        uint64_t bytes = 0;
        platform.GetCoreMemSize(memory, bytes);
        return bytes;
    };
    if (chip.cube && (bytes_of(Memory::L1) < chip.l1_bytes || bytes_of(Memory::L0_C) < chip.l0c_bytes)) {
        return "this chip has less L1 or L0C than the one that the function was generated for";
    }
    const int64_t cores = std::min<int64_t>(chip.cube ? platform.GetCoreNumAic() : platform.GetCoreNumAiv(), chip.cores);
    const int64_t ub_bytes = int64_t(std::min<uint64_t>(bytes_of(Memory::UB), uint64_t(chip.ub_bytes)));
    sizes[count] = cores;
    sizes[count + 1] = ub_bytes;

    auto* raw = context->GetRawTilingData();
    size_t* workspace = context->GetWorkspaceSizes(1);
    if (raw == nullptr || workspace == nullptr) return "the context has no room for a tiling";
    Answer answer{{}, 0, 0, raw->GetCapacity(), raw->GetData()};
    if (!search(sizes, answer) || answer.launch.block_dim > cores || answer.ub_bytes > uint64_t(ub_bytes)) {
        return "it has no tiling on " + std::to_string(cores) + " cores with " + std::to_string(ub_bytes) + " B of UB";
    }
    if (answer.size > answer.capacity) {
        return "the tiling has " + std::to_string(answer.size) + " B and the context room for " + std::to_string(answer.capacity);
    }
    raw->SetDataSize(answer.size);
    workspace[0] = answer.launch.workspace_bytes;
    context->SetBlockDim(answer.launch.block_dim);
    context->SetTilingKey(answer.launch.tiling_key);
    if (answer.launch.schedule_mode != 0) context->SetScheduleMode(answer.launch.schedule_mode);
    return {};
}

}  // namespace tiler_op_host

#endif
