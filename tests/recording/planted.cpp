// z = x + y in float32, with one of many faults planted. The tiling says which.
// A comment "at NAME" marks the line that must be blamed for the fault NAME.
using namespace AscendC;

enum Plant : int64_t {
    none, hand_made_flags, two_phases, polls, atomic_sum, scalar_loop, scalars_set_twice, pointer_loop, rows_from_tensor,
    tail_rounded_down, tail_rounded_up, tail_rounded_to_512, last_core_takes_full_share,
    starts_too_early, absent_input, workspace_too_small, pointer_runs_off,
    scratch_too_small, scratch_never_made, scratch_past_ub, misaligned_call, scalar_past_buffer,
    too_many_rows, scratch_not_cleared, sum_not_cleared, slot_leaked, dequeue_twice, enqueue_twice,
    store_from_input_queue, load_not_awaited, buffer_reused_too_soon, reload_too_soon,
    flag_never_set, flag_left_set,
    shares_overlap, no_sync_all, scalars_share_a_line, core_skips_sync_all, signal_never_sent,
    divides_by_zero, null_pointer, index_past_array, spins, counts_down_for_ever, asserts, uses_cube,
};

struct Tiling {
    Plant plant;
    int64_t total, share, tile;
};

class Adder {
public:
    Adder(GM_ADDR x, GM_ADDR y, GM_ADDR z, GM_ADDR workspace, const Tiling& tiling) : t(tiling) {
        start = GetBlockIdx() * t.share;
        length = is(last_core_takes_full_share) ? t.share : min(t.share, t.total - start);
        xGm.SetGlobalBuffer((__gm__ float*)x + start - (is(starts_too_early) ? 8 : 0));
        yGm.SetGlobalBuffer(is(absent_input) ? nullptr : (__gm__ float*)y + start);
        zGm.SetGlobalBuffer((__gm__ float*)z + start);
        workGm.SetGlobalBuffer((__gm__ float*)workspace);
        pipe.InitBuffer(xQueue, 2, t.tile * 4);
        pipe.InitBuffer(yQueue, 2, t.tile * 4);
        pipe.InitBuffer(zQueue, 2, t.tile * 4);
        if (is(scratch_past_ub)) pipe.InitBuffer(filler, GetUBSizeInBytes() - 6 * t.tile * 4 - 64);
        if (is(reload_too_soon)) pipe.InitBuffer(filler, 32);
        if (!is(scratch_never_made)) pipe.InitBuffer(scratch, t.tile * (is(scratch_too_small) ? 2 : 4));
    }

    void Process() {
        Misbehave();
        if (is(scalar_loop) || is(scalars_set_twice) || is(scalars_share_a_line)) return AddScalars();
        if (is(pointer_loop) || is(pointer_runs_off)) return AddThroughPointers();
        if (is(hand_made_flags) || is(load_not_awaited) || is(buffer_reused_too_soon)) return AddWithFlags();
        if (is(two_phases) || is(polls) || is(no_sync_all) || is(core_skips_sync_all) || is(workspace_too_small)) MirrorY();
        if (is(rows_from_tensor)) length = yGm.GetValue(0) == 0 ? 0 : length;  // at rows_from_tensor
        for (int64_t at = 0; at < length; at += t.tile) {
            int64_t count = min(t.tile, length - at);
            CopyIn(at, count);
            Compute(count);
            CopyOut(at, count);
        }
    }

private:
    bool is(Plant plant) const { return t.plant == plant; }
    static DataCopyExtParams Bytes(int64_t count) { return {1, uint32_t(count * 4), 0, 0, 0}; }

    void CopyIn(int64_t at, int64_t count) {
        LocalTensor<float> x = xQueue.AllocTensor<float>();
        LocalTensor<float> y = yQueue.AllocTensor<float>();  // at slot_leaked
        DataCopyPad(x, xGm[at], Bytes(count), {});           // at starts_too_early
        DataCopyPad(y, yGm[at], Bytes(count), {});           // at absent_input, no_sync_all
        if (is(too_many_rows)) DataCopyPad(x, xGm, DataCopyExtParams{5000, 4, 0, 0, 0}, {});  // at too_many_rows
        xQueue.EnQue(x);
        yQueue.EnQue(y);
        if (is(enqueue_twice)) yQueue.EnQue(yQueue.AllocTensor<float>());  // at enqueue_twice
    }

    void Compute(int64_t count) {
        LocalTensor<float> x = xQueue.DeQue<float>(), y = yQueue.DeQue<float>();
        if (is(dequeue_twice)) xQueue.DeQue<float>();  // at dequeue_twice
        LocalTensor<float> z = zQueue.AllocTensor<float>(), sum = scratch.Get<float>();
        if (!is(scratch_not_cleared)) Duplicate(sum, 0.0f, count);  // at scratch_too_small, scratch_never_made, scratch_past_ub
        if (is(misaligned_call)) Duplicate(sum[3], 0.0f, 1);        // at misaligned_call
        if (is(scalar_past_buffer)) sum.SetValue(t.tile, 0.0f);     // at scalar_past_buffer
        Add(sum, sum, x, count);
        Add(z, sum, y, count);
        if (is(store_from_input_queue)) DataCopyPad(zGm, x, Bytes(count));  // at store_from_input_queue
        zQueue.EnQue(z);
        xQueue.FreeTensor(x);
        if (!is(slot_leaked)) yQueue.FreeTensor(y);
    }

    void CopyOut(int64_t at, int64_t count) {
        LocalTensor<float> z = zQueue.DeQue<float>();
        bool is_last = at + count == length;
        if (is(tail_rounded_up)) count = AlignUp(count, 8);
        if (is(tail_rounded_to_512)) count = AlignUp(count, 128);
        if (is(shares_overlap) && is_last && GetBlockIdx() == 0) count += 8;
        if (is(atomic_sum) || is(sum_not_cleared)) SetAtomicAdd<float>();
        if (is(tail_rounded_down)) {
            DataCopy(zGm[at], z, count);  // at tail_rounded_down
        } else {
            DataCopyPad(zGm[at], z, Bytes(count));  // at tail_rounded_up, tail_rounded_to_512, last_core_takes_full_share, shares_overlap, scratch_not_cleared, sum_not_cleared
        }
        SetAtomicNone();
        if (is(reload_too_soon)) DataCopyPad(filler.Get<float>(), zGm[at], Bytes(8), {});  // at reload_too_soon
        zQueue.FreeTensor(z);
    }

    // Each core copies its neighbour's share of y to the workspace, and then reads its own there.
    void MirrorY() {
        LocalTensor<float> passing = scratch.Get<float>();
        int64_t theirs = (GetBlockIdx() + 1) % GetBlockNum() * t.share, count = min(t.share, t.total - theirs);
        for (int64_t at = 0; at < count; at += t.tile) {
            DataCopyPad(passing, yGm[theirs - start + at], Bytes(min(t.tile, count - at)), {});
            PipeBarrier<PIPE_ALL>();
            DataCopyPad(workGm[theirs + at], passing, Bytes(min(t.tile, count - at)));  // at workspace_too_small
            PipeBarrier<PIPE_ALL>();
        }
        if (is(polls)) {
            workGm.SetValue(t.total + 32 + (GetBlockIdx() + 1) % GetBlockNum() * 16, 7.0f);
            while (workGm.GetValue(t.total + 32 + GetBlockIdx() * 16) != 7.0f) {}  // at polls
        } else if (!is(no_sync_all) && !(is(core_skips_sync_all) && GetBlockIdx() == 1)) {
            SyncAll();  // at core_skips_sync_all
        }
        yGm = workGm[start];
    }

    // Two halves of each buffer take turns, ordered by flags alone.
    void AddWithFlags() {
        int64_t half = t.tile / 2;
        LocalTensor<float> x = scratch.Get<float>(), y = yQueue.AllocTensor<float>();
        for (int id : {0, 1}) SetFlag<HardEvent::MTE3_MTE2>(id);
        for (int64_t at = 0, id = 0; at < length; at += half, id ^= 1) {
            int64_t count = min(half, length - at), own = is(buffer_reused_too_soon) ? 0 : id * half;
            WaitFlag<HardEvent::MTE3_MTE2>(id);
            DataCopyPad(x[own], xGm[at], Bytes(count), {});  // at buffer_reused_too_soon
            if (is(load_not_awaited)) SetFlag<HardEvent::MTE2_V>(id);
            DataCopyPad(y[own], yGm[at], Bytes(count), {});
            if (!is(load_not_awaited)) SetFlag<HardEvent::MTE2_V>(id);
            WaitFlag<HardEvent::MTE2_V>(id);
            Add(x[own], x[own], y[own], count);  // at load_not_awaited
            SetFlag<HardEvent::V_MTE3>(id);
            WaitFlag<HardEvent::V_MTE3>(id);
            DataCopyPad(zGm[at], x[own], Bytes(count));
            SetFlag<HardEvent::MTE3_MTE2>(id);
        }
        for (int id : {0, 1}) WaitFlag<HardEvent::MTE3_MTE2>(id);
    }

    void AddScalars() {
        int64_t shift = is(scalars_share_a_line) ? 4 : 0;
        int64_t first = GetBlockIdx() ? -shift : 0, last = start + length < t.total ? length - shift : length;
        if (is(scalars_set_twice) && GetBlockIdx()) first = -16;  // the whole line before its own
        for (int64_t i = first; i < last; ++i) zGm.SetValue(i, xGm.GetValue(i) + yGm.GetValue(i));  // at scalars_share_a_line
    }

    void AddThroughPointers() {
        __gm__ float *x = xGm.GetPhyAddr(0), *y = yGm.GetPhyAddr(0), *z = zGm.GetPhyAddr(0);
        for (int64_t i = 0; i < length; ++i) z[i] = x[i] + y[i];
        if (is(pointer_runs_off)) z[1 << 20] = 0;  // at pointer_runs_off
    }

    void Misbehave() {
        int64_t sizes[2] = {}, *nowhere = nullptr;
        TQue<TPosition::A1, 1> cubeQueue;
        if (is(flag_never_set)) WaitFlag<HardEvent::V_MTE2>(3);                     // at flag_never_set
        if (is(flag_left_set)) SetFlag<HardEvent::V_MTE2>(3);                       // at flag_left_set
        if (is(signal_never_sent)) CrossCoreWaitFlag(2);                            // at signal_never_sent
        if (is(divides_by_zero)) length /= sizes[0];                                // at divides_by_zero
        if (is(null_pointer)) length = *nowhere;                                    // at null_pointer
        if (is(index_past_array)) length = sizes[GetBlockIdx()];                    // at index_past_array
        if (is(spins)) while (length) {}                                            // at spins
        if (is(counts_down_for_ever)) for (uint64_t i = 3; i >= 0; --i) PipeBarrier<PIPE_ALL>();  // at counts_down_for_ever
        if (is(asserts)) ascendc_assert(length < 0, "a share is empty");            // at asserts
        if (is(uses_cube)) pipe.InitBuffer(cubeQueue, 1, 512);                      // at uses_cube
    }

    Tiling t;
    int64_t start, length;
    TPipe pipe;
    TQue<TPosition::VECIN, 1> xQueue, yQueue;
    TQue<TPosition::VECOUT, 1> zQueue;
    TBuf<TPosition::VECCALC> scratch, filler;
    GlobalTensor<float> xGm, yGm, zGm, workGm;
};

extern "C" void tiler_entry(uint8_t** arguments) {
    Adder(arguments[0], arguments[1], arguments[2], arguments[3], *(Tiling*)arguments[4]).Process();
}
