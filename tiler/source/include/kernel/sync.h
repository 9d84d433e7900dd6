// Flags and barriers, between the pipes of a core and between cores.
#pragma once

// In the order of `_PIPES` in recording/records.py.
enum pipe_t { PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_ALL, PIPE_FIX };
enum event_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };

inline void pipe_barrier(pipe_t pipe) { tiler::pipe_barrier(pipe); }
inline void set_flag(pipe_t from, pipe_t to, int id) { tiler::flag(true, {uint8_t(from), uint8_t(to)}, id); }
inline void wait_flag(pipe_t from, pipe_t to, int id) { tiler::flag(false, {uint8_t(from), uint8_t(to)}, id); }

namespace AscendC {

#define TILER_EVENT(from, to) from##_##to = PIPE_##from * 8 + PIPE_##to
#define TILER_EVENTS(a, b) TILER_EVENT(a, b), TILER_EVENT(b, a)
enum class HardEvent : uint8_t {
    TILER_EVENTS(S, V), TILER_EVENTS(S, MTE2), TILER_EVENTS(S, MTE3), TILER_EVENTS(V, MTE2),
    TILER_EVENTS(V, MTE3), TILER_EVENTS(MTE2, MTE3), TILER_EVENT(V, V), TILER_EVENTS(MTE1, MTE2),
    TILER_EVENTS(MTE1, MTE3), TILER_EVENTS(MTE1, M), TILER_EVENTS(MTE1, V), TILER_EVENTS(M, V),
    TILER_EVENTS(M, MTE2), TILER_EVENTS(M, FIX), TILER_EVENTS(FIX, MTE1), TILER_EVENTS(FIX, MTE2),
    TILER_EVENT(FIX, S), TILER_EVENT(M, S), TILER_EVENT(FIX, MTE3), TILER_EVENT(FIX, FIX), MAX
};
#undef TILER_EVENTS
#undef TILER_EVENT

using TEventID = int8_t;

template <HardEvent event>
void SetFlag(int32_t id) { tiler::flag(true, {uint8_t(event) / 8, uint8_t(event) % 8}, id); }
template <HardEvent event>
void WaitFlag(int32_t id) { tiler::flag(false, {uint8_t(event) / 8, uint8_t(event) % 8}, id); }
template <pipe_t pipe>
void PipeBarrier() { tiler::pipe_barrier(pipe); }

template <pipe_t from, pipe_t to>
struct TQueSync {
    void SetFlag(TEventID id) { set_flag(from, to, id); }
    void WaitFlag(TEventID id) { wait_flag(from, to, id); }
};

enum class MemDsbT : uint8_t { ALL, DDR, UB, SEQ };
template <MemDsbT>
void DataSyncBarrier() {}
inline void Barrier() {}  // only to the compiler

template <bool isAIVOnly = true>
void SyncAll() { tiler::sync_all(0); }
template <bool isAIVOnly = true>
void SyncAll(const GlobalTensor<int32_t>&, const LocalTensor<int32_t>&, int32_t usedCores = 0) {
    tiler::sync_all(usedCores);
}

}  // namespace AscendC

namespace tiler {
enum class Signal : int64_t { block, turn, cross_core };
constexpr int64_t counter(Signal kind, int64_t core, int64_t event = 0) {
    return int64_t(kind) << 48 | core << 24 | event;
}
}  // namespace tiler

namespace AscendC {

template <bool isAIVOnly = true>
void IBSet(const GlobalTensor<int32_t>&, const LocalTensor<int32_t>&, int32_t core, int32_t event) {
    tiler::signal(tiler::counter(tiler::Signal::block, core, event));
}
template <bool isAIVOnly = true>
void IBWait(const GlobalTensor<int32_t>&, const LocalTensor<int32_t>&, int32_t core, int32_t event) {
    tiler::await_signals(tiler::counter(tiler::Signal::block, core, event), 1);
}

// The cores take turns, in the order of their indexes.
inline void InitDetermineComputeWorkspace(GlobalTensor<int32_t>&, LocalTensor<int32_t>&) {
    if (::block_idx == 0) tiler::signal(tiler::counter(tiler::Signal::turn, 0));
}
inline void WaitPreBlock(GlobalTensor<int32_t>&, LocalTensor<int32_t>&) {
    tiler::await_signals(tiler::counter(tiler::Signal::turn, ::block_idx), 1);
}
inline void NotifyNextBlock(GlobalTensor<int32_t>&, LocalTensor<int32_t>&) {
    tiler::signal(tiler::counter(tiler::Signal::turn, (::block_idx + 1) % ::block_num));
}

// Mode 0 joins all vector cores. The other modes are for the cores of one cube.
template <uint8_t mode, pipe_t pipe>
void CrossCoreSetFlag(uint16_t id) {
    if (mode != 0) tiler::unsupported("CrossCoreSetFlag in a mode other than 0");
    for (int64_t core = 0; core < ::block_num; ++core)
        tiler::signal(tiler::counter(tiler::Signal::cross_core, core, id));
}
template <uint8_t mode = 0, pipe_t pipe = PIPE_S>
void CrossCoreWaitFlag(uint16_t id) {
    int64_t counter = tiler::counter(tiler::Signal::cross_core, ::block_idx, id);
    tiler::await_signals(counter, ::block_num);
}

inline void SetNextTaskStart() {}
inline void WaitPreTaskEnd() {}

}  // namespace AscendC
