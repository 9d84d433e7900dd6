#include "kernel_operator.h"

using namespace AscendC;

extern "C" __global__ __aicore__ void row_scale(GM_ADDR x, GM_ADDR scale, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    GET_TILING_DATA(data, tiling);
    const int64_t columns = data.dims[1], first = GetBlockIdx() * int64_t(data.split.rowsPerCore);
    const int64_t share = first + data.split.rowsPerCore;
    const int64_t end = data.plant == 1 || share < data.dims[0] ? share : data.dims[0];
    GlobalTensor<DTYPE_X> xGm, scaleGm, yGm;
    xGm.SetGlobalBuffer((__gm__ DTYPE_X*)x);
    scaleGm.SetGlobalBuffer((__gm__ DTYPE_X*)scale);
    yGm.SetGlobalBuffer((__gm__ DTYPE_X*)y);
    TPipe pipe;
    TQue<TPosition::VECIN, 1> in, scales;
    TQue<TPosition::VECOUT, 1> out;
    const DataCopyExtParams row{1, uint32_t(columns * sizeof(DTYPE_X)), 0, 0, 0};
    const DataCopyPadExtParams<DTYPE_X> noPadding{};
    pipe.InitBuffer(in, 2, row.blockLen);
    pipe.InitBuffer(scales, 1, row.blockLen);
    pipe.InitBuffer(out, 2, row.blockLen);
    auto factors = scales.AllocTensor<DTYPE_X>();
    if (data.plant == 2) {
        DataCopy(factors, scaleGm, (columns + 7) / 8 * 8);  // at whole_blocks
    } else {
        DataCopyPad(factors, scaleGm, row, noPadding);
    }
    scales.EnQue(factors);
    factors = scales.DeQue<DTYPE_X>();
    for (int64_t at = first * columns; at < end * columns; at += columns) {
        auto loaded = in.AllocTensor<DTYPE_X>();
        DataCopyPad(loaded, xGm[at], row, noPadding);
        in.EnQue(loaded);
        loaded = in.DeQue<DTYPE_X>();
        auto result = out.AllocTensor<DTYPE_X>();
        Mul(result, loaded, factors, columns);
        if (TILING_KEY_IS(1)) Adds(result, result, data.bias, columns);
        in.FreeTensor(loaded);
        out.EnQue(result);
        result = out.DeQue<DTYPE_X>();
        DataCopyPad(yGm[at], result, row);  // at full_share
        out.FreeTensor(result);
    }
    scales.FreeTensor(factors);
}

void row_scale_do(uint32_t blocks, void* stream, uint8_t* x, uint8_t* scale, uint8_t* y, uint8_t* tiling)
{
    row_scale<<<blocks, nullptr, stream>>>(x, scale, y, nullptr, tiling);
}
