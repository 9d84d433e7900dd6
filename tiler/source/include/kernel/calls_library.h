// The high-level library. Most calls take scratch as `tmp`, or else use the UB outside all buffers.
#pragma once

namespace AscendC {

// Declares a call twice: with `tmp` between the parameters `before` and `after`, and without it.
// `after` starts with its comma, since it may be empty.
#define TILER_LIBRARY(Name, types, before, after, prepare, ...) \
    template <TILER_LIST types> \
    void Name(TILER_LIST before, const LocalTensor<uint8_t>& tmp TILER_LIST after) { \
        TILER_LIST prepare; \
        TILER_COUNTED(#Name, __VA_ARGS__, tmp); \
    } \
    template <TILER_LIST types> \
    void Name(TILER_LIST before TILER_LIST after) { \
        TILER_LIST prepare; \
        TILER_COUNTED(#Name, __VA_ARGS__); \
    }

// Without a count, an elementwise function covers all of `whole`.
#define TILER_FUNCTION(Name, sources, whole, ...) \
    TILER_LIBRARY(Name, (class T, bool = false, bool = false), (const LocalTensor<T>& dst, TILER_LIST sources), \
                  (, const uint32_t count), (), dst, __VA_ARGS__, count) \
    TILER_LIBRARY(Name, (class T, bool = false, bool = false), (const LocalTensor<T>& dst, TILER_LIST sources), \
                  (), (const uint32_t count = whole.GetSize()), dst, __VA_ARGS__, count)
#define TILER_OF_ONE(Name) TILER_FUNCTION(Name, (const LocalTensor<T>& src), src, src)
#define TILER_OF_TWO(Name) \
    TILER_FUNCTION(Name, (const LocalTensor<T>& src0, const LocalTensor<T>& src1), src0, src0, src1)

TILER_OF_ONE(Log) TILER_OF_ONE(Log2) TILER_OF_ONE(Log10) TILER_OF_ONE(Erf) TILER_OF_ONE(Erfc)
TILER_OF_ONE(Sin) TILER_OF_ONE(Cos) TILER_OF_ONE(Tan) TILER_OF_ONE(Asin) TILER_OF_ONE(Acos) TILER_OF_ONE(Atan)
TILER_OF_ONE(Sinh) TILER_OF_ONE(Cosh) TILER_OF_ONE(Tanh) TILER_OF_ONE(Asinh) TILER_OF_ONE(Acosh)
TILER_OF_ONE(Atanh) TILER_OF_ONE(Lgamma) TILER_OF_ONE(Digamma) TILER_OF_ONE(Sign) TILER_OF_ONE(Frac)
TILER_OF_ONE(Floor) TILER_OF_ONE(Ceil) TILER_OF_ONE(Round) TILER_OF_ONE(Trunc)
TILER_OF_ONE(Sigmoid) TILER_OF_ONE(Silu) TILER_OF_ONE(Gelu) TILER_OF_ONE(FasterGelu)
TILER_OF_TWO(Power) TILER_OF_TWO(Fmod) TILER_OF_TWO(Hypot) TILER_OF_TWO(Xor) TILER_OF_TWO(GeGLU) TILER_OF_TWO(ReGlu)
TILER_FUNCTION(Power, (const LocalTensor<T>& src0, const tiler::Same<T>& src1), src0, src0, src1)
TILER_FUNCTION(Power, (const tiler::Same<T>& src0, const LocalTensor<T>& src1), src1, src0, src1)
TILER_FUNCTION(SwiGLU, (const LocalTensor<T>& src0, const LocalTensor<T>& src1, const float& scalar), src0, src0,
               src1, scalar)

#define TILER_CLAMP(Name) \
    TILER_LIBRARY(Name, (class T, bool = false), (TILER_TO_FROM), (, tiler::Same<T> scalar, uint32_t count), (), \
                  dst, src, scalar, count)
TILER_CLAMP(ClampMax) TILER_CLAMP(ClampMin)

template <class T, bool = false>
void Swish(TILER_TO_FROM, uint32_t count, tiler::Same<T> scalar) { TILER_COUNTED("Swish", dst, src, scalar, count); }

// These are the basic calls of the same names, made more precise.
TILER_LIBRARY(Exp, (class T, uint8_t taylorExpandLevel, bool = false), (TILER_TO_FROM), (, uint32_t count), (), dst,
              src, count)
template <class T, class U, bool = false>
void Axpy(const LocalTensor<T>& dst, const LocalTensor<U>& src, tiler::Same<U> scalar, const LocalTensor<uint8_t>&,
          uint32_t count) {
    TILER_COUNTED("Axpy", dst, src, scalar, count);
}

#define TILER_PROGRESSION(Name) \
    template <class T> \
    void Name(const LocalTensor<T>& dst, tiler::Same<T> firstValue, tiler::Same<T> diffValue, int32_t count) { \
        TILER_COUNTED(#Name, dst, firstValue, diffValue, count); \
    }
TILER_PROGRESSION(ArithProgression) TILER_PROGRESSION(Arange)

struct SumParams { uint32_t outter = 1, inner, n; };
struct MeanParams { uint32_t outter = 1, inner, n; };
TILER_LIBRARY(Sum, (class T, int32_t = -1, bool = false, bool = false), (TILER_TO_FROM), (, const SumParams& p), (),
              dst, src, p.outter, p.inner, p.n)
TILER_LIBRARY(Mean, (class T, class = T, bool = false, bool = false, int32_t = -1), (TILER_TO_FROM),
              (, const MeanParams& p), (), dst, src, p.outter, p.inner, p.n)

enum class CumSumAlgorithm { CUMSUM_ALGORITHM_LINEBYLINE, CUMSUM_ALGORITHM_SKLANSKY };
struct CumSumConfig {
    bool isLastAxis = true, isReuseSource = false, outputLastRow = false;
    CumSumAlgorithm algorithm = CumSumAlgorithm::CUMSUM_ALGORITHM_LINEBYLINE;
};
struct CumSumInfo { uint32_t outter = 0, inner = 0; };
inline constexpr CumSumConfig defaultCumSumConfig{true, false, true};
TILER_LIBRARY(CumSum, (class T, const CumSumConfig& config = defaultCumSumConfig),
              (const LocalTensor<T>& dst, const LocalTensor<T>& lastRow, const LocalTensor<T>& src),
              (, const CumSumInfo& p), (), dst, lastRow, src, p.outter, p.inner, config.isLastAxis,
              config.outputLastRow)

struct SelectWithBytesMaskShapeInfo { uint32_t firstAxis = 0, srcLastAxis = 0, maskLastAxis = 0; };
#define TILER_SELECT_BY_BYTES(Name, First, Second) \
    template <class T, class U, bool isReuseMask = true> \
    void Name(const LocalTensor<T>& dst, const First<T>& src0, const Second<T>& src1, const LocalTensor<U>& mask, \
              const LocalTensor<uint8_t>& tmp, const SelectWithBytesMaskShapeInfo& p) { \
        TILER_COUNTED("SelectWithBytesMask", dst, src0, src1, mask, tmp, p.firstAxis, p.srcLastAxis, p.maskLastAxis); \
    }
TILER_SELECT_BY_BYTES(Select, LocalTensor, tiler::Same)
TILER_SELECT_BY_BYTES(Select, tiler::Same, LocalTensor)
TILER_SELECT_BY_BYTES(SelectWithBytesMask, LocalTensor, tiler::Same)
TILER_SELECT_BY_BYTES(SelectWithBytesMask, tiler::Same, LocalTensor)

struct SoftMaxShapeInfo { uint32_t srcM = 0, srcK = 0, oriSrcM = 0, oriSrcK = 0; };
enum class SoftmaxMode { SOFTMAX_NORMAL, SOFTMAX_OUTPUT_WITHOUT_BRC };
struct SoftmaxConfig {
    bool isCheckTiling = true;
    uint32_t oriSrcM = 0, oriSrcK = 0;
    SoftmaxMode mode = SoftmaxMode::SOFTMAX_NORMAL;
};
inline constexpr SoftmaxConfig SOFTMAX_DEFAULT_CFG;

}  // namespace AscendC

// The operator's build defines this, with the host's fields.
namespace AscendC::tiling {
struct SoftMaxTiling;
}

namespace tiler {

// The matrix of a softmax call. Where the call gives no shape, its tiling has the padded one.
struct SoftmaxRows {
    uint32_t rows, pitch, length;

    template <class Tiling>
    SoftmaxRows(const Tiling& tiling, const AscendC::SoftMaxShapeInfo& shape)
        : rows(shape.srcM), pitch(shape.srcK), length(shape.oriSrcK) {
        if (!rows || !pitch) rows = tiling.srcM, pitch = length = tiling.srcK;
    }
};

// Names a type only once T is known, by when it is complete.
template <class T, class Later>
using Deferred = std::enable_if_t<sizeof(T) != 0, Later>;

}  // namespace tiler

namespace AscendC {

#define TILER_SOFTMAX(Name, flags, tensors, middle, ...) \
    TILER_LIBRARY(Name, (class T, TILER_LIST flags), tensors, \
                  (, const tiler::Deferred<T, tiling::SoftMaxTiling>& split TILER_LIST middle, \
                   const SoftMaxShapeInfo& shape = {}), \
                  (const tiler::SoftmaxRows p(split, shape)), __VA_ARGS__, p.rows, p.pitch, p.length)
#define TILER_SOFTMAX_FLAGS \
    bool isReuseSource = false, bool isBasicBlock = false, bool isDataFormatNZ = false, \
        const SoftmaxConfig& = SOFTMAX_DEFAULT_CFG, class U = T
#define TILER_WITH_TOTALS(Name) \
    TILER_SOFTMAX(Name, (TILER_SOFTMAX_FLAGS), \
                  (const LocalTensor<T>& dst, const LocalTensor<U>& sum, const LocalTensor<U>& max, \
                   const LocalTensor<T>& src), \
                  (), dst, sum, max, src, isDataFormatNZ)
TILER_WITH_TOTALS(SoftMax) TILER_WITH_TOTALS(SimpleSoftMax)
TILER_SOFTMAX(SoftMax, (bool = false, bool = false, const SoftmaxConfig& = SOFTMAX_DEFAULT_CFG), (TILER_TO_FROM), (),
              dst, src)

TILER_SOFTMAX(SoftmaxFlashV2, (bool isUpdate = false, TILER_SOFTMAX_FLAGS),
              (const LocalTensor<T>& dst, const LocalTensor<U>& sum, const LocalTensor<U>& max,
               const LocalTensor<T>& src, const LocalTensor<T>& expMax, const LocalTensor<U>& inSum,
               const LocalTensor<U>& inMax),
              (), dst, sum, max, src, expMax, inSum, inMax, isUpdate, isDataFormatNZ)

template <class T, bool isReuseSource = false, bool isDataFormatNZ = false, class Tiling>
void LogSoftMax(const LocalTensor<T>& dst, const LocalTensor<T>& sum, const LocalTensor<T>& max,
                const LocalTensor<T>& src, const LocalTensor<uint8_t>& tmp, const Tiling& split,
                const SoftMaxShapeInfo& shape = {}) {
    const tiler::SoftmaxRows p(split, shape);
    TILER_COUNTED("LogSoftMax", dst, sum, max, src, tmp, isDataFormatNZ, p.rows, p.pitch, p.length);
}

#define TILER_GRADIENT const LocalTensor<T>& dst, const LocalTensor<T>& grad, const LocalTensor<T>& src
TILER_SOFTMAX(SoftmaxGrad, (bool = false, bool isDataFormatNZ = false), (TILER_GRADIENT), (, bool isFront = false),
              dst, grad, src, isFront, isDataFormatNZ)
TILER_SOFTMAX(SoftmaxGradFront, (bool = false, bool isDataFormatNZ = false), (TILER_GRADIENT), (), dst, grad, src,
              isDataFormatNZ)

#define TILER_NORM_ROWS \
    const uint32_t rows = p.bLength * p.sLength, pitch = p.hLength, length = p.originalHLength
#define TILER_NORM_TENSORS \
    const LocalTensor<T>& dst, const LocalTensor<T>& mean, const LocalTensor<T>& spread, const LocalTensor<T>& src, \
        const LocalTensor<T>& gamma, const LocalTensor<T>& beta
TILER_LIBRARY(RmsNorm, (class T, bool = false, class Tiling), (TILER_TO_FROM, const LocalTensor<T>& gamma),
              (, tiler::Same<T> epsilon, const Tiling& p), (TILER_NORM_ROWS), dst, src, gamma, epsilon, rows, pitch,
              length)
TILER_LIBRARY(LayerNorm, (class T, bool = false, class Tiling), (TILER_NORM_TENSORS),
              (, tiler::Same<T> epsilon, const Tiling& p), (TILER_NORM_ROWS), dst, mean, spread, src, gamma, beta,
              epsilon, rows, pitch, length)
TILER_LIBRARY(GroupNorm, (class T, bool = false, class Tiling), (TILER_NORM_TENSORS),
              (, tiler::Same<T> epsilon, const Tiling& p), (), dst, mean, spread, src, gamma, beta, epsilon, p.n, p.g,
              p.d, p.hw, p.hwAlignSize)

enum class TopKMode { TOPK_NORMAL, TOPK_NSMALL };
struct TopKInfo { int32_t outter = 1, inner, n; };
TILER_LIBRARY(TopK,
              (class T, bool isInitIndex = false, bool isHasfinish = false, bool = false,
               TopKMode mode = TopKMode::TOPK_NORMAL, class Tiling),
              (const LocalTensor<T>& dst, const LocalTensor<int32_t>& dstIndex, const LocalTensor<T>& src,
               const LocalTensor<int32_t>& index, const LocalTensor<bool>&),
              (, int32_t k, const Tiling&, const TopKInfo& p, bool isLargest = true),
              (const bool isSmall = mode == TopKMode::TOPK_NSMALL), dst, dstIndex, src, index, k, p.outter, p.inner,
              p.n, isLargest, isInitIndex, isHasfinish, isSmall)

#define TILER_QUANT(factors, prepare, ...) \
    TILER_LIBRARY(AscendQuant, (class T, bool = false), (const LocalTensor<int8_t>& dst, const LocalTensor<T>& src), \
                  factors, prepare, dst, src, scale, offset, count, ##__VA_ARGS__)
#define TILER_WHOLE const uint32_t count = src.GetSize()
TILER_QUANT((, float scale, float offset, uint32_t count), ())
TILER_QUANT((, float scale, float offset), (TILER_WHOLE))
#define TILER_QUANT_COLUMNS(Offset, ...) \
    TILER_QUANT((, const LocalTensor<T>& scale, const Offset& offset, __VA_ARGS__, uint32_t count), (), scaleCount) \
    TILER_QUANT((, const LocalTensor<T>& scale, const Offset& offset), (TILER_WHOLE, scaleCount = scale.GetSize()), \
                scaleCount)
TILER_QUANT_COLUMNS(tiler::Same<T>, uint32_t scaleCount)
TILER_QUANT_COLUMNS(LocalTensor<T>, uint32_t scaleCount, uint32_t offsetCount)

enum class DeQuantMode { DEQUANT_WITH_SINGLE_ROW, DEQUANT_WITH_MULTI_ROW };
struct DequantParams { uint32_t m, n, calCount; };
#define TILER_DEQUANT(Scale) \
    TILER_LIBRARY(AscendDequant, (class T, class U, DeQuantMode mode = DeQuantMode::DEQUANT_WITH_SINGLE_ROW), \
                  (const LocalTensor<T>& dst, const LocalTensor<int32_t>& src, const Scale& scale), \
                  (, DequantParams p), (const bool foldsRow = mode == DeQuantMode::DEQUANT_WITH_SINGLE_ROW), dst, \
                  src, scale, p.m, p.n, p.calCount, foldsRow)
TILER_DEQUANT(LocalTensor<U>) TILER_DEQUANT(U)

struct AntiQuantShapeInfo { uint32_t offsetHeight = 0, offsetWidth = 0, scaleHeight = 0, scaleWidth = 0; };
#define TILER_ANTI_QUANT(factors, ...) \
    TILER_LIBRARY(AscendAntiQuant, (class T, class U, bool isTranspose), \
                  (const LocalTensor<U>& dst, const LocalTensor<T>& src, TILER_LIST factors), \
                  (, uint32_t k, const AntiQuantShapeInfo& p = {}), (), dst, src, k, isTranspose, p.scaleHeight, \
                  p.scaleWidth, __VA_ARGS__)
TILER_ANTI_QUANT((const LocalTensor<U>& offset, const LocalTensor<U>& scale), offset, scale)
TILER_ANTI_QUANT((const U& offset, const U& scale), offset, scale)
TILER_ANTI_QUANT((const LocalTensor<U>& scale), scale)
TILER_ANTI_QUANT((const U& scale), scale)

// These compile, so that a kernel runs as long as it does not reach them.
#define TILER_WITHOUT_ENTRY(Name) \
    template <class... Types, class... Values> \
    void Name(Values&&...) { tiler::unsupported(#Name); } \
    template <class T, auto first, auto... others, class... Values> \
    void Name(Values&&...) { tiler::unsupported(#Name); } \
    template <class T, class U, auto first, auto... others, class... Values> \
    void Name(Values&&...) { tiler::unsupported(#Name); }
TILER_WITHOUT_ENTRY(CastDeq) TILER_WITHOUT_ENTRY(CastDequant) TILER_WITHOUT_ENTRY(BilinearInterpolation)
TILER_WITHOUT_ENTRY(SoftmaxFlash) TILER_WITHOUT_ENTRY(SoftmaxFlashV3) TILER_WITHOUT_ENTRY(WelfordFinalize)
TILER_WITHOUT_ENTRY(DeepNorm) TILER_WITHOUT_ENTRY(WelfordUpdate) TILER_WITHOUT_ENTRY(ConfusionTranspose)
TILER_WITHOUT_ENTRY(FasterGeluV2) TILER_WITHOUT_ENTRY(ReduceXorSum) TILER_WITHOUT_ENTRY(MrgSort4)
TILER_WITHOUT_ENTRY(ProposalConcat) TILER_WITHOUT_ENTRY(ProposalExtract) TILER_WITHOUT_ENTRY(RpSort16)

}  // namespace AscendC
