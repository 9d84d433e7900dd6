// y = gate * sigmoid(beta * gate) * up, computed in float32.
#include "gated_silu_tiling_data.h"
#include "kernel_operator.h"

using namespace AscendC;

template <typename T>
class GatedSilu {
public:
    __aicore__ inline GatedSilu(GM_ADDR gate, GM_ADDR up, GM_ADDR y, const GatedSiluTilingData& tiling)
        : tiling_(tiling)
    {
        gate_.SetGlobalBuffer((__gm__ T*)gate);
        up_.SetGlobalBuffer((__gm__ T*)up);
        y_.SetGlobalBuffer((__gm__ T*)y);
        pipe_.InitBuffer(gateQueue_, 2, tiling.tile * sizeof(T));
        pipe_.InitBuffer(upQueue_, 2, tiling.tile * sizeof(T));
        pipe_.InitBuffer(yQueue_, 2, tiling.tile * sizeof(T));
        pipe_.InitBuffer(divisorBuffer_, tiling.tile * sizeof(float));
        if constexpr (sizeof(T) != sizeof(float)) {
            pipe_.InitBuffer(wideBuffer_, tiling.tile * sizeof(float));
        }
    }

    __aicore__ inline void Process()
    {
        const uint64_t begin = GetBlockIdx() * tiling_.share;
        const uint64_t end = begin + tiling_.share < tiling_.total ? begin + tiling_.share : tiling_.total;
        for (uint64_t at = begin; at < end; at += tiling_.tile) {
            const uint32_t count = end - at < tiling_.tile ? end - at : tiling_.tile;
            CopyIn(gateQueue_, gate_[at], count);
            CopyIn(upQueue_, up_[at], count);
            Compute(count);
            CopyOut(at, count);
        }
    }

private:
    __aicore__ inline DataCopyExtParams OneRun(uint32_t count)
    {
        return {1, static_cast<uint32_t>(count * sizeof(T)), 0, 0, 0};
    }

    __aicore__ inline void CopyIn(TQue<TPosition::VECIN, 1>& queue, const GlobalTensor<T>& from, uint32_t count)
    {
        LocalTensor<T> local = queue.AllocTensor<T>();
        DataCopyPad(local, from, OneRun(count), DataCopyPadExtParams<T>{false, 0, 0, 0});
        queue.EnQue(local);
    }

    __aicore__ inline void Silu(const LocalTensor<float>& to, const LocalTensor<float>& from, uint32_t count)
    {
        LocalTensor<float> divisor = divisorBuffer_.Get<float>();
        Muls(divisor, from, -tiling_.beta, count);
        Exp(divisor, divisor, count);
        Adds(divisor, divisor, 1.0f, count);
        Div(to, from, divisor, count);
    }

    __aicore__ inline void Compute(uint32_t count)
    {
        LocalTensor<T> gate = gateQueue_.DeQue<T>();
        LocalTensor<T> up = upQueue_.DeQue<T>();
        LocalTensor<T> y = yQueue_.AllocTensor<T>();
        if constexpr (sizeof(T) == sizeof(float)) {
            Silu(y, gate, count);
            Mul(y, y, up, count);
        } else {
            LocalTensor<float> wide = wideBuffer_.Get<float>();
            LocalTensor<float> wideUp = divisorBuffer_.Get<float>();
            Cast(wide, gate, RoundMode::CAST_NONE, count);
            Silu(wide, wide, count);
            Cast(wideUp, up, RoundMode::CAST_NONE, count);
            Mul(wide, wide, wideUp, count);
            Cast(y, wide, RoundMode::CAST_RINT, count);
        }
        yQueue_.EnQue(y);
        gateQueue_.FreeTensor(gate);
        upQueue_.FreeTensor(up);
    }

    __aicore__ inline void CopyOut(uint64_t at, uint32_t count)
    {
        LocalTensor<T> y = yQueue_.DeQue<T>();
        DataCopyPad(y_[at], y, OneRun(count));
        yQueue_.FreeTensor(y);
    }

    const GatedSiluTilingData& tiling_;
    TPipe pipe_;
    TQue<TPosition::VECIN, 1> gateQueue_, upQueue_;
    TQue<TPosition::VECOUT, 1> yQueue_;
    TBuf<TPosition::VECCALC> divisorBuffer_, wideBuffer_;
    GlobalTensor<T> gate_, up_, y_;
};

extern "C" __global__ __aicore__ void gated_silu(GM_ADDR gate, GM_ADDR up, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    REGISTER_TILING_DEFAULT(GatedSiluTilingData);
    GET_TILING_DATA(data, tiling);
    GatedSilu<DTYPE_GATE>(gate, up, y, data).Process();
}
