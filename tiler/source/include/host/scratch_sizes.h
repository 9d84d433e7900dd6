// How much scratch the library calls need on architecture 2201, in bytes. The figures are those of
// CANN asc-devkit@0da921b, impl/adv_api/tiling.
#pragma once

namespace optiling {
#define TILER_MACRO_FIELD(name) TILING_DATA_FIELD_DEF(uint32_t, name)
BEGIN_TILING_DATA_DEF(SoftMaxTiling)
TILER_SOFTMAX_FIELDS(TILER_MACRO_FIELD)
END_TILING_DATA_DEF

// Only the library's own functions fill and read these, so their size is all that matters.
#define TILER_OPAQUE_TILING(name, count) BEGIN_TILING_DATA_DEF(name) TILING_DATA_FIELD_DEF_ARR(uint32_t, count, words) END_TILING_DATA_DEF
TILER_OPAQUE_TILING(LayerNormTiling, 26)
TILER_OPAQUE_TILING(LayerNormSeparateTiling, 26)
TILER_OPAQUE_TILING(TCubeTiling, 50)
}  // namespace optiling

namespace tiler_host {

// Ends the run on a chip whose figures are not here.
void require_2201(const char* query);
// For a call that keeps `copies` of its source: of all of it at most, and of one repeat at least.
void copies_of_source(const char* query, uint32_t copies, int64_t bytes, uint32_t& most, uint32_t& least);

}  // namespace tiler_host

namespace AscendC {

using TensorShape = ge::Shape;
using TensorDataType = ge::DataType;
enum class ReducePattern : uint32_t { AR, RA, R, ARA, ARAR, RAR, RARA };

namespace tiling {
#define TILER_PLAIN_FIELD(name) uint32_t name = 0;
struct SoftMaxTiling {
    TILER_SOFTMAX_FIELDS(TILER_PLAIN_FIELD)
};
}  // namespace tiling

// The copies that each keeps of a 16-bit source, of a float one, and of a float one that it may reuse.
#define TILER_SCRATCH(call, of_half, of_float, of_reused)                                                            \
    inline void Get##call##MaxMinTmpSize(const ge::Shape& shape, uint32_t width, bool reuse, uint32_t& most, uint32_t& least) { \
        const uint32_t copies = width != 4 ? of_half : reuse ? of_reused : of_float;                                 \
        tiler_host::copies_of_source(__func__, copies, shape.GetShapeSize() * width, most, least);                   \
    }                                                                                                                \
    inline void Get##call##TmpBufferFactorSize(uint32_t width, uint32_t& copies, uint32_t& extra) {                  \
        tiler_host::require_2201(__func__), copies = width != 4 ? of_half : of_float, extra = 0;                     \
    }
TILER_SCRATCH(Sin, 8, 3, 2) TILER_SCRATCH(Cos, 8, 3, 2) TILER_SCRATCH(Tan, 10, 4, 4)
TILER_SCRATCH(Asin, 6, 2, 2) TILER_SCRATCH(Acos, 6, 2, 2) TILER_SCRATCH(Atan, 12, 5, 5)
TILER_SCRATCH(Sinh, 4, 1, 1) TILER_SCRATCH(Cosh, 6, 2, 2) TILER_SCRATCH(Tanh, 4, 1, 1)
TILER_SCRATCH(Asinh, 3, 3, 3) TILER_SCRATCH(Acosh, 2, 1, 1) TILER_SCRATCH(Atanh, 4, 1, 1)
TILER_SCRATCH(Erf, 8, 3, 3) TILER_SCRATCH(Erfc, 16, 7, 7) TILER_SCRATCH(Sign, 3, 3, 3)
TILER_SCRATCH(Log, 0, 0, 0) TILER_SCRATCH(Log10, 0, 0, 0) TILER_SCRATCH(Xor, 1, 1, 1)
TILER_SCRATCH(Trunc, 2, 1, 1) TILER_SCRATCH(Axpy, 4, 1, 1) TILER_SCRATCH(Sigmoid, 1, 1, 1)

void GetPowerMaxMinTmpSize(const ge::Shape& base, const ge::Shape& exponent, bool integers, uint32_t width, bool reuse,
                           uint32_t& most, uint32_t& least);
void GetBroadCastMaxMinTmpSize(const platform_ascendc::PlatformAscendC&, const ge::Shape& from, const ge::Shape& to,
                               uint32_t width, bool reuse, uint32_t& most, uint32_t& least);
void GetReduceSumMaxMinTmpSize(const ge::Shape& shape, ge::DataType type, ReducePattern pattern, bool padded, bool reuse,
                               uint32_t& most, uint32_t& least);
void GetReduceMaxMaxMinTmpSize(const ge::Shape& shape, ge::DataType type, ReducePattern pattern, bool padded, bool reuse,
                               uint32_t& most, uint32_t& least);
inline constexpr auto GetReduceMeanMaxMinTmpSize = GetReduceSumMaxMinTmpSize;
inline constexpr auto GetReduceMinMaxMinTmpSize = GetReduceMaxMaxMinTmpSize;

uint32_t GetSoftMaxMaxTmpSize(const ge::Shape& shape, uint32_t width, bool reuse);
uint32_t GetSoftMaxMinTmpSize(const ge::Shape& shape, uint32_t width, bool reuse);
uint32_t GetSoftMaxGradMaxTmpSize(const ge::Shape& shape, uint32_t width, bool front, bool reuse);
uint32_t GetSoftMaxGradMinTmpSize(const ge::Shape& shape, uint32_t width, bool front, bool reuse);
// `tiling` is a SoftMaxTiling of either form, which have the same bytes.
void split_softmax(const ge::Shape& shape, uint32_t width, uint32_t rows_at_once, void* tiling);
template <class Tiling> void SoftMaxTilingFunc(const ge::Shape& shape, uint32_t width, uint32_t scratch, Tiling& tiling) {
    split_softmax(shape, width, scratch / GetSoftMaxMinTmpSize(shape, width, false), &tiling);
}
template <class Tiling> void SoftMaxGradTilingFunc(const ge::Shape& shape, uint32_t width, uint32_t scratch, Tiling& tiling, bool front = false) {
    split_softmax(shape, width, scratch / GetSoftMaxGradMinTmpSize(shape, width, front, false), &tiling);
}

// Hosts hold these in their paths for other chips, so they must compile.
#define TILER_UNSUPPORTED(name) template <class... Values> uint32_t name(Values&&...) { tiler_host::unsupported(#name); }
TILER_UNSUPPORTED(GetLayerNormMaxMinTmpSize) TILER_UNSUPPORTED(GetLayerNormNDTilingInfo)
TILER_UNSUPPORTED(GetNormalizeMaxMinTmpSize) TILER_UNSUPPORTED(GetWelfordUpdateMaxMinTmpSize)
TILER_UNSUPPORTED(GetWelfordFinalizeMaxMinTmpSize) TILER_UNSUPPORTED(GetSoftMaxFlashV2MinTmpSize)
TILER_UNSUPPORTED(GetSoftMaxFlashV2MaxTmpSize) TILER_UNSUPPORTED(SoftMaxFlashV2TilingFunc)
TILER_UNSUPPORTED(GetSortMaxMinTmpSize) TILER_UNSUPPORTED(GetTopKMaxMinTmpSize)

}  // namespace AscendC
