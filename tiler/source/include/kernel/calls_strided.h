// The 950's copies in many dimensions: NDDMA, and the loop mode of the plain copies.
#pragma once

namespace AscendC {

struct NdDmaConfig {
    static constexpr uint16_t unsetPad = 0xffff;
    bool isNearestValueMode = false;
    uint16_t loopLpSize = unsetPad, loopRpSize = unsetPad;
    bool ascOptimize = false;
};
inline constexpr NdDmaConfig kDefaultNdDmaConfig{}, kDefaultMultiCopyConfig{};

template <uint8_t dim>
struct NdDmaLoopInfo {
    uint64_t loopSrcStride[dim] = {};
    uint32_t loopDstStride[dim] = {}, loopSize[dim] = {};
    uint8_t loopLpSize[dim] = {}, loopRpSize[dim] = {};
};

template <class T, uint8_t dim>
struct NdDmaParams {
    NdDmaLoopInfo<dim> loopInfo;
    T constantValue{};
};

using MultiCopyConfig = NdDmaConfig;
template <uint8_t dim>
using MultiCopyLoopInfo = NdDmaLoopInfo<dim>;
template <class T, uint8_t dim>
using MultiCopyParams = NdDmaParams<T, dim>;

template <class T, uint8_t dim, const NdDmaConfig& config = kDefaultNdDmaConfig>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const NdDmaParams<T, dim>& params) {
    NdDmaLoopInfo<dim> info = params.loopInfo;
    if (config.loopLpSize != config.unsetPad) memset(info.loopLpSize, config.loopLpSize, dim);
    if (config.loopRpSize != config.unsetPad) memset(info.loopRpSize, config.loopRpSize, dim);
    const tiler::List loopSrcStride(info.loopSrcStride, dim);
    const tiler::List loopDstStride(info.loopDstStride, dim), loopSize(info.loopSize, dim);
    const tiler::List left(info.loopLpSize, dim), right(info.loopRpSize, dim);
    const uint64_t padBits = GetScalarBitcodeValue<T, uint64_t>(params.constantValue);
    const bool nearest = config.isNearestValueMode;
    TILER_CALL("NDDMA", dst, src, loopSize, loopSrcStride, loopDstStride, left, right, padBits, nearest);
}

inline void NdDmaDci() {}

struct LoopModeParams {
    uint32_t loop1Size = 0, loop2Size = 0;
    uint64_t loop1SrcStride = 0, loop1DstStride = 0, loop2SrcStride = 0, loop2DstStride = 0;

    LoopModeParams() = default;
    LoopModeParams(uint32_t size1, uint32_t size2, uint64_t src1, uint64_t dst1, uint64_t src2, uint64_t dst2)
        : loop1Size(size1), loop2Size(size2), loop1SrcStride(src1), loop1DstStride(dst1), loop2SrcStride(src2),
          loop2DstStride(dst2) {}
};
enum class DataCopyMVType : uint8_t { UB_TO_OUT, OUT_TO_UB };

inline void SetLoopModePara(const LoopModeParams& p, DataCopyMVType type) {
    const uint64_t loops[] = {p.loop1Size, p.loop2Size, p.loop1SrcStride, p.loop1DstStride, p.loop2SrcStride, p.loop2DstStride};
    memcpy(tiler::modes().loops[int(type)], loops, sizeof loops);
}
inline void ResetLoopModePara(DataCopyMVType type) { SetLoopModePara({}, type); }

}  // namespace AscendC
