// TPipe and the buffers that it cuts from the UB: queues, TBuf and pools.
#pragma once

namespace tiler {

constexpr bool in_vector_core(AscendC::TPosition position) {
    using P = AscendC::TPosition;
    return position == P::GM || position == P::VECIN || position == P::VECOUT || position == P::VECCALC;
}

// The pipe that fills a queue's tensors and the one that uses them. A queue orders only these two.
constexpr Route route_of(AscendC::TPosition from, AscendC::TPosition to) {
    if (from == AscendC::TPosition::GM) return {PIPE_MTE2, PIPE_V};
    if (to == AscendC::TPosition::GM) return {PIPE_V, PIPE_MTE3};
    return {PIPE_MTE2, PIPE_MTE3};
}

}  // namespace tiler

namespace AscendC {

// Hints for the device's compiler. None changes what a vector core's queue does.
struct TQueConfig {
    bool nd2nz = false, nz2nd = false, scmBlockGroup = false;
    uint32_t bufferLen = 0, bufferNumber = 0, consumerSize = 0;
    TPosition consumer[8] = {};
    bool enableStaticEvtId = false, enableLoopQueue = false;
};
template <class... Hints>
constexpr TQueConfig GetTQueConfig(const Hints&...) { return {}; }

template <TPosition from, TPosition to, int32_t depth, auto mask = 0>
class TQueBind {
    static constexpr tiler::Route route = tiler::route_of(from, to);

public:
    static constexpr bool isTQue = true, supported = tiler::in_vector_core(from) && tiler::in_vector_core(to);

    template <class T>
    LocalTensor<T> AllocTensor() { return LocalTensor<T>(tiler::alloc_tensor(buffers_)); }
    template <class T>
    void AllocTensor(LocalTensor<T>& tensor) { tensor = AllocTensor<T>(); }
    template <class T>
    void FreeTensor(const LocalTensor<T>& tensor) { tiler::free_tensor(tensor, {route.to, route.from}); }

    template <class T>
    bool EnQue(const LocalTensor<T>& tensor) { return tiler::enqueue(buffers_, depth, tensor, route), true; }
    template <TPosition a, TPosition b, class T>
    bool EnQue(const LocalTensor<T>& tensor) {
        return tiler::enqueue(buffers_, depth, tensor, tiler::route_of(a, b)), true;
    }

    template <class T>
    LocalTensor<T> DeQue() { return LocalTensor<T>(tiler::dequeue(buffers_, depth, {}, route)); }
    void DeQue() { DeQue<uint8_t>(); }
    template <class T>
    void DeQue(LocalTensor<T>& tensor) { tensor = LocalTensor<T>(tiler::dequeue(buffers_, depth, tensor, route)); }
    template <TPosition a, TPosition b, class T>
    LocalTensor<T> DeQue() { return LocalTensor<T>(tiler::dequeue(buffers_, depth, {}, tiler::route_of(a, b))); }

    bool VacantInQue() const { return buffers_.waiting < depth; }
    bool HasTensorInQue() const { return buffers_.waiting > 0; }
    int32_t GetTensorCountInQue() const { return buffers_.waiting; }
    bool HasIdleBuffer() const { return tiler::has_idle_buffer(buffers_); }
    void FreeAllEvent() {}

    tiler::Buffers buffers_;
};

template <TPosition position, int32_t depth, auto mask = 0>
class TQue : public TQueBind<position == TPosition::VECIN ? TPosition::GM : position,
                             position == TPosition::VECOUT ? TPosition::GM : position, depth, mask> {};

template <TPosition position = TPosition::LCM>
class TBuf : public TQueBind<position, position, 0, 0> {
public:
    static constexpr bool isTQue = false;

    template <class T>
    LocalTensor<T> Get() const { return LocalTensor<T>(tiler::whole_buffer(this->buffers_.first)); }
    template <class T>
    LocalTensor<T> Get(uint32_t count) const { return GetWithOffset<T>(count, 0); }
    template <class T>
    LocalTensor<T> GetWithOffset(uint32_t count, uint32_t offsetBytes) const {
        LocalTensor<T> tensor = Get<T>();
        tensor.address_ += offsetBytes;
        tensor.SetSize(count);
        return tensor;
    }

    // A TBuf has the queue's calls, but they order nothing.
    template <class T>
    LocalTensor<T> AllocTensor() { return Get<T>(); }
    template <class T>
    void FreeTensor(const LocalTensor<T>&) {}
    template <class T>
    void EnQue(const LocalTensor<T>&) {}
    template <class T>
    LocalTensor<T> DeQue() { return Get<T>(); }
};

}  // namespace AscendC

namespace tiler {

// What TPipe and TBufPool share. `Owner::arena()` is the memory to cut from.
template <class Owner>
class Allocator {
    Arena& memory() { return static_cast<Owner*>(this)->arena(); }

public:
    template <class Queue>
    bool InitBuffer(Queue& queue, uint8_t count, uint32_t bytes) {
        if (!Queue::supported) unsupported("a buffer of the cube");
        return init_buffers(memory(), queue.buffers_, count, bytes), true;
    }
    template <AscendC::TPosition position>
    bool InitBuffer(AscendC::TBuf<position>& buffer, uint32_t bytes) { return InitBuffer(buffer, 1, bytes); }

    template <class Pool>
    bool InitBufPool(Pool& pool, uint32_t bytes) {
        int64_t begin = memory().next;
        memory().next += (int64_t(bytes) + 31) / 32 * 32;
        return pool.arena() = {begin, begin, memory().next}, true;
    }
    template <class Pool, class Shared>
    bool InitBufPool(Pool& pool, uint32_t bytes, Shared& shared) {
        int64_t begin = shared.arena().begin;
        return pool.arena() = {begin, begin, begin + bytes}, true;
    }

    void Reset() { reset_buffers(memory()); }
};

}  // namespace tiler

namespace AscendC {

template <TPosition position, uint32_t bufIDSize = 4>
class TBufPool : public tiler::Allocator<TBufPool<position, bufIDSize>> {
    tiler::Arena arena_;

public:
    tiler::Arena& arena() { return arena_; }
};

class TPipe;
inline TPipe* GetTPipePtr() { return tiler::per_core<TPipe*>(); }

class TPipe : public tiler::Allocator<TPipe> {
    uint8_t taken_[uint8_t(HardEvent::MAX)] = {};  // a bit for each event id
    bool destroyed_ = false;

public:
    TPipe() { Init(); }
    ~TPipe() {
        if (!destroyed_) Destroy();
    }
    tiler::Arena& arena() { return tiler::unified_buffer(); }

    void Init() { tiler::per_core<TPipe*>() = this, destroyed_ = false, Reset(); }
    void DestroyWithoutPipeAll() { destroyed_ = true; }
    void Destroy() { destroyed_ = true, tiler::pipe_barrier(PIPE_ALL); }
    void Reset() { memset(taken_, 0, sizeof taken_), Allocator::Reset(); }

    TEventID FetchEventID(HardEvent event) { return __builtin_ctz(~uint32_t(taken_[uint8_t(event)])); }
    template <HardEvent event>
    TEventID FetchEventID() { return FetchEventID(event); }
    template <HardEvent event>
    TEventID AllocEventID() {
        TEventID id = FetchEventID(event);
        if (id > EVENT_ID7) tiler::fail("event_ids_exhausted", "AllocEventID finds all 8 ids of its event taken");
        return taken_[uint8_t(event)] |= 1 << id, id;
    }
    template <HardEvent event>
    void ReleaseEventID(TEventID id) { taken_[uint8_t(event)] &= ~(1 << id); }
};

// All of the UB that no buffer has.
template <class T, TPosition position>
bool PopStackBuffer(LocalTensor<T>& tensor) {
    int64_t begin = tiler::unified_buffer().next;
    tensor = LocalTensor<T>(tiler::fixed_buffer(begin, tiler::ub_bytes() - begin));
    return begin < tiler::ub_bytes();
}

template <Hardware hardware = Hardware::UB>
class LocalMemAllocator {
    uint32_t next_ = 0;

public:
    uint32_t GetCurAddr() const { return next_; }

    template <class T>
    LocalTensor<T> Alloc(uint32_t count) {
        if (hardware != Hardware::UB) tiler::unsupported("a buffer of the cube");
        LocalTensor<T> tensor(TPosition::VECCALC, next_, count);
        return next_ += tensor.GetLength(), tensor;
    }
    template <TPosition, class T>
    LocalTensor<T> Alloc(uint32_t count) { return Alloc<T>(count); }
    template <class T, uint32_t count>
    LocalTensor<T> Alloc() { return Alloc<T>(count); }
    template <TPosition, class T, uint32_t count>
    LocalTensor<T> Alloc() { return Alloc<T>(count); }
};

}  // namespace AscendC

using AscendC::GetTPipePtr;
