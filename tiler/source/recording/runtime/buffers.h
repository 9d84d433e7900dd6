// Buffers and queues. Which buffer a queue hands out decides addresses, so it is kept here.
//
// A queue orders its two pipes with flags, as on the device: EnQue sets one and DeQue waits for
// it; FreeTensor sets one in the other direction, for the next AllocTensor of that buffer.
#pragma once

namespace tiler {

inline void queue_flag(bool sets, Route route, int32_t slot, int32_t place) {
    Record(sets ? "set" : "wait", "source, target, buffer", place)
        .number(route.from).number(route.to).local(whole_buffer(slot), DType::u8).log();
}

inline void await_release(int32_t index, int32_t place) {
    Slot& slot = core->slots[index];
    if (slot.released) queue_flag(false, slot.release, index, place);
    slot.released = false;
}

Arena& unified_buffer() { return core->arena; }

Local whole_buffer(int32_t index) {
    if (uint32_t(index) >= core->slots.size()) return {};
    const Slot& slot = core->slots[index];
    return {slot.begin, slot.end - slot.begin, index};
}

void init_buffers(Arena& arena, Buffers& buffers, int count, int64_t bytes) {
    Uninterrupted guard;
    int32_t place = TILER_HERE;
    bytes = (bytes + 31) / 32 * 32;
    buffers.first = core->slots.size(), buffers.count = count;
    buffers.cursor = buffers.head = buffers.waiting = 0;
    for (int i = 0; i < count; ++i, arena.next += bytes)
        core->slots.push_back({arena.next, arena.next + bytes, place});
    if (count) Record("buffer", "first, slots", place).local(whole_buffer(buffers.first), DType::u8).number(count).log();
}

void reset_buffers(Arena& arena) {
    Uninterrupted guard;
    int32_t place = TILER_HERE;
    for (size_t i = core->live_slots; i < core->slots.size(); ++i)
        if (arena.begin <= core->slots[i].begin && core->slots[i].begin < arena.next) await_release(i, place);
    if (&arena == &core->arena) core->live_slots = core->slots.size(), core->fixed.clear();
    arena.next = arena.begin;
}

Local fixed_buffer(int64_t address, int64_t bytes) {
    Uninterrupted guard;
    auto [entry, is_new] = core->fixed.try_emplace({address, bytes}, core->slots.size());
    if (is_new) core->slots.push_back({address, address + (bytes + 31) / 32 * 32, TILER_HERE});
    return {address, bytes, entry->second};
}

bool has_idle_buffer(const Buffers& queue) {
    for (int i = 0; i < queue.count; ++i)
        if (core->slots[queue.first + i].state == Slot::FREE) return true;
    return false;
}

Local alloc_tensor(Buffers& queue) {
    Uninterrupted guard;
    int32_t place = TILER_HERE;
    if (!queue.count)
        stop(FAULT, place, "ub_no_buffer", "%s", "AllocTensor on a queue to which InitBuffer gave no buffer");
    for (int tried = 0; tried < queue.count; ++tried) {
        int32_t index = queue.first + queue.cursor;
        if (++queue.cursor == queue.count) queue.cursor = 0;
        Slot& slot = core->slots[index];
        if (slot.state != Slot::FREE) continue;
        slot.state = Slot::HELD, slot.held_at = place, slot.contents = Contents::nothing;
        await_release(index, place);
        return whole_buffer(index);
    }
    launch->other_place = core->slots[queue.first + queue.cursor].held_at;
    stop(FAULT, place, "queue_exhausted",
         "AllocTensor would wait for ever: none of the queue's %d buffers has been freed since its AllocTensor",
         queue.count);
}

void free_tensor(const Local& tensor, Route route) {
    Uninterrupted guard;
    int32_t place = TILER_HERE;
    Slot* slot = slot_of(tensor);
    if (!slot) stop(FAULT, place, "ub_no_buffer", "%s", "FreeTensor of a tensor that was never given a buffer");
    slot->state = Slot::FREE, slot->released = true, slot->release = route;
    queue_flag(true, route, tensor.slot_, place);
}

void enqueue(Buffers& queue, int depth, const Local& tensor, Route route) {
    Uninterrupted guard;
    int32_t place = TILER_HERE;
    Slot* slot = slot_of(tensor);
    if (!slot) stop(FAULT, place, "ub_no_buffer", "%s", "EnQue of a tensor that was never given a buffer");
    if (depth = std::min(depth, Buffers::MAX_DEPTH); depth) {
        if (queue.waiting == depth) {  // the oldest entry is overwritten, which matters if it is still wanted
            int32_t oldest = queue.queued[queue.head];
            if (oldest != tensor.slot_ && core->slots[oldest].state == Slot::QUEUED)
                stop(FAULT, place, "queue_overflow", "EnQue on a full queue of depth %d loses a tensor", depth);
            queue.head = (queue.head + 1) % depth, --queue.waiting;
        }
        queue.queued[(queue.head + queue.waiting++) % depth] = tensor.slot_;
    }
    slot->state = Slot::QUEUED;
    queue_flag(true, route, tensor.slot_, place);
}

// A queue of depth 0 keeps no order, and is told which tensor is `wanted`.
Local dequeue(Buffers& queue, int depth, const Local& wanted, Route route) {
    Uninterrupted guard;
    int32_t place = TILER_HERE, index = wanted.slot_;
    if (depth ? !queue.waiting : !slot_of(wanted))
        stop(FAULT, place, "queue_empty", "%s", "DeQue on a queue that holds 0 tensors");
    if (depth = std::min(depth, Buffers::MAX_DEPTH); depth)
        index = queue.queued[queue.head], queue.head = (queue.head + 1) % depth, --queue.waiting;
    if (core->slots[index].state == Slot::QUEUED) core->slots[index].state = Slot::HELD;
    queue_flag(false, route, index, place);
    return whole_buffer(index);
}

}  // namespace tiler
