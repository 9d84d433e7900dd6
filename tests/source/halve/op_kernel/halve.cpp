#include "kernel_operator.h"

using namespace AscendC;

extern "C" __global__ __aicore__ void halve(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    GET_TILING_DATA(data, tiling);
    const uint64_t core = GetBlockIdx(), wideBefore = core < data.wideCores ? core : data.wideCores;
    const bool isWide = core < data.wideCores;
    const uint64_t begin = wideBefore * data.wide + (core - wideBefore) * data.narrow;
    const uint32_t steps = isWide ? data.wideSteps : data.narrowSteps, step = data.stepBytes / 4;
    GlobalTensor<float> xGm, yGm;
    xGm.SetGlobalBuffer((__gm__ float*)x + begin);
    yGm.SetGlobalBuffer((__gm__ float*)y + begin);
    TPipe pipe;
    TQue<TPosition::VECIN, 1> in;
    TQue<TPosition::VECOUT, 1> out;
    pipe.InitBuffer(in, 2, data.stepBytes);
    pipe.InitBuffer(out, 2, data.stepBytes);
    for (uint64_t i = 0; i < steps; i++) {
        const uint32_t count = i + 1 < steps ? step : isWide ? data.wideLast : data.narrowLast;
        auto loaded = in.AllocTensor<float>();
        DataCopy(loaded, xGm[i * step], count);
        in.EnQue(loaded);
        loaded = in.DeQue<float>();
        auto result = out.AllocTensor<float>();
        Muls(result, loaded, 0.5f, count);
        in.FreeTensor(loaded);
        out.EnQue(result);
        result = out.DeQue<float>();
        DataCopy(yGm[i * step], result, count);
        out.FreeTensor(result);
    }
}
