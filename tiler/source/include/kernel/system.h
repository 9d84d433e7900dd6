// What a core knows of its launch, the caches, and the calls for debugging.
#pragma once

inline int64_t get_block_idx() { return ::block_idx; }
inline int64_t get_block_num() { return ::block_num; }

#define ascendc_assert(condition, ...) \
    ((condition) ? void() : ::tiler::fail("assertion", "the kernel's own assertion fails: " #condition))
#define assert(...) ascendc_assert(__VA_ARGS__)
#define PRINTF(...) printf(__VA_ARGS__)
#define PRELOAD(length)  // of the instruction cache

namespace AscendC {

constexpr uint64_t RESERVED_WORKSPACE = TILER_SYSTEM_WORKSPACE_BYTES;

inline int64_t GetBlockIdx() { return ::block_idx; }
inline int64_t GetBlockNum() { return ::block_num; }
inline int64_t GetSubBlockIdx() { return 0; }
inline int64_t GetSubBlockNum() { return 1; }
inline int64_t GetTaskRatio() { return 1; }
inline int64_t GetTaskRation() { return 1; }
inline int64_t GetSystemCycle() { return 0; }
inline void GetArchVersion(uint32_t& version) { version = __CCE_AICORE__; }
constexpr int16_t GetDataBlockSizeInBytes() { return 32; }
constexpr uint32_t GetVecLen() { return 256; }
constexpr uint32_t GetUBSizeInBytes() { return TILER_UB_BYTES; }
inline uint32_t GetRuntimeUBSize() { return tiler::ub_bytes(); }
inline void InitSocState() {}

// A kernel's workspace argument already skips the system's part.
inline GM_ADDR GetUserWorkspace(GM_ADDR) { return tiler::user_workspace(); }
inline GM_ADDR GetSysWorkSpacePtr() { return tiler::user_workspace() - RESERVED_WORKSPACE; }
inline void SetSysWorkspace(GM_ADDR) {}
inline void SetSysWorkSpace(GM_ADDR) {}
inline void SetSysWorkspaceForce(GM_ADDR) {}

enum class CacheLine : uint64_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst : uint64_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };

template <class T, CacheLine, DcciDst = DcciDst::CACHELINE_OUT>
void DataCacheCleanAndInvalid(const GlobalTensor<T>&) {}
template <class T, CacheLine, DcciDst = DcciDst::CACHELINE_UB>
void DataCacheCleanAndInvalid(const LocalTensor<T>&) {}
template <class T>
void DataCachePreload(const GlobalTensor<uint64_t>&, T) {}
inline void ICachePreLoad(int64_t) {}

template <class T>
T ReadGmByPassDCache(T* address) {
    GlobalTensor<T> tensor;
    return tensor.SetGlobalBuffer(address), tensor.GetValue(0);
}
template <class T>
void WriteGmByPassDCache(T* address, T value) {
    GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer(address), tensor(0) = value;
}

[[noreturn]] inline void Trap() { tiler::fail("assertion", "the kernel calls Trap"); }
template <class... Arguments>
void printf(const char*, Arguments&&...) {}
template <class... Arguments>
void DumpTensor(Arguments&&...) {}
template <class... Arguments>
void DumpAccChkPoint(Arguments&&...) {}

}  // namespace AscendC

using AscendC::printf;
