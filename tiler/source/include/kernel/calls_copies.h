// Copies between global memory and the UB and inside the UB, and atomic stores.
#pragma once

namespace AscendC {

struct DataCopyParams {
    uint16_t blockCount = 1, blockLen = 0;
    union { uint16_t srcGap = 0, srcStride; };
    union { uint16_t dstGap = 0, dstStride; };

    constexpr DataCopyParams() {}
    constexpr DataCopyParams(uint16_t count, uint16_t length, uint16_t src, uint16_t dst)
        : blockCount(count), blockLen(length), srcGap(src), dstGap(dst) {}
};

struct DataCopyExtParams {
    using Stride = std::conditional_t<__CCE_AICORE__ == 220, uint32_t, int64_t>;
    uint16_t blockCount = 1;
    uint32_t blockLen = 0;
    Stride srcStride = 0, dstStride = 0;
    uint32_t rsv = 0;

    constexpr DataCopyExtParams() {}
    constexpr DataCopyExtParams(uint16_t count, uint32_t length, Stride src, Stride dst, uint32_t reserved)
        : blockCount(count), blockLen(length), srcStride(src), dstStride(dst), rsv(reserved) {}
};

template <class T>
struct DataCopyPadExtParams {
    bool isPad = false;
    uint8_t leftPadding = 0, rightPadding = 0;
    T paddingValue{};

    constexpr DataCopyPadExtParams() {}
    constexpr DataCopyPadExtParams(bool pads, uint8_t left, uint8_t right, T value)
        : isPad(pads), leftPadding(left), rightPadding(right), paddingValue(value) {}
};

struct DataCopyPadParams : DataCopyPadExtParams<uint64_t> {
    using DataCopyPadExtParams::DataCopyPadExtParams;
};

struct CopyRepeatParams {
    uint16_t dstStride = 0, srcStride = 0, dstRepeatSize = 8, srcRepeatSize = 8;

    constexpr CopyRepeatParams() {}
    constexpr CopyRepeatParams(uint16_t dst, uint16_t src, uint16_t dstRepeat, uint16_t srcRepeat)
        : dstStride(dst), srcStride(src), dstRepeatSize(dstRepeat), srcRepeatSize(srcRepeat) {}
};

template <class T>
void SetAtomicType() {
    tiler::modes().atomicType = std::is_same_v<T, half>         ? 1
                                : std::is_same_v<T, int16_t>    ? 2
                                : std::is_same_v<T, int32_t>    ? 3
                                : std::is_same_v<T, int8_t>     ? 4
                                : std::is_same_v<T, bfloat16_t> ? 5
                                                                : 0;
}
template <class T>
void SetAtomicAdd() { tiler::modes().atomic = 1, SetAtomicType<T>(); }
template <class T>
void SetAtomicMax() { tiler::modes().atomic = 2, SetAtomicType<T>(); }
template <class T>
void SetAtomicMin() { tiler::modes().atomic = 3, SetAtomicType<T>(); }
inline void SetAtomicNone() { tiler::modes().atomic = 0; }
inline void DisableDmaAtomic() { SetAtomicNone(); }

template <class T, TPosition = TPosition::MAX>
void SetPadValue(T value) { tiler::modes().padBits = GetScalarBitcodeValue<T, uint64_t>(value); }

#define TILER_BLOCKS p.blockCount, p.blockLen, p.srcStride, p.dstStride
#define TILER_LOOPS(loads) const tiler::List<uint64_t> loops(m.loops[loads], m.loops[loads][0] ? 6 : 0)
#define TILER_LOAD(...) \
    const tiler::Modes& m = tiler::modes(); \
    TILER_LOOPS(true); \
    TILER_RECORD(__VA_ARGS__, loops)
#define TILER_STORE(...) \
    const tiler::Modes& m = tiler::modes(); \
    TILER_LOOPS(false); \
    TILER_RECORD(__VA_ARGS__, m.atomic, m.atomicType, loops)

#define TILER_DATA_COPY(To, From, RECORD) \
    template <class T> \
    void DataCopy(const To<T>& dst, const From<T>& src, const uint32_t count) { \
        RECORD("DataCopy", dst, src, count); \
    } \
    template <class T> \
    void DataCopy(const To<T>& dst, const From<T>& src, const DataCopyParams& p) { \
        RECORD("DataCopy", dst, src, TILER_BLOCKS); \
    }
TILER_DATA_COPY(LocalTensor, GlobalTensor, TILER_LOAD)
TILER_DATA_COPY(LocalTensor, LocalTensor, TILER_RECORD)
TILER_DATA_COPY(GlobalTensor, LocalTensor, TILER_STORE)

enum class PaddingMode : uint8_t { Normal, Compact };

#define TILER_DATA_COPY_PAD(Params, Padding) \
    template <class T, PaddingMode compact = PaddingMode::Normal, class U = T> \
    void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Params& p, const Padding& pad) { \
        if (pad.isPad) SetPadValue(pad.paddingValue); \
        const uint64_t padBits = tiler::modes().padBits; \
        TILER_LOAD("DataCopyPad", dst, src, TILER_BLOCKS, pad.leftPadding, pad.rightPadding, padBits, compact); \
    } \
    template <class T, PaddingMode compact = PaddingMode::Normal> \
    void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const Params& p) { \
        TILER_STORE("DataCopyPad", dst, src, TILER_BLOCKS, compact); \
    }
TILER_DATA_COPY_PAD(DataCopyParams, DataCopyPadParams)
TILER_DATA_COPY_PAD(DataCopyExtParams, DataCopyPadExtParams<U>)

// The form that names the padding's type.
template <class T, class U>
void DataCopyPad(const LocalTensor<tiler::Same<T>>& dst, const GlobalTensor<T>& src, const DataCopyExtParams& p,
                 const DataCopyPadExtParams<tiler::Same<U>>& pad) {
    DataCopyPad<T, PaddingMode::Normal, U>(dst, src, p, pad);
}

template <class T, bool isSetMask = true>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& src, tiler::Mask mask, uint8_t repeatTime,
          const CopyRepeatParams& p) {
    const uint16_t dstBlkStride = p.dstStride, dstRepStride = p.dstRepeatSize;
    const uint16_t srcBlkStride = p.srcStride, srcRepStride = p.srcRepeatSize;
    TILER_MASKED(isSetMask, "Copy", dst, src, repeatTime, dstBlkStride, srcBlkStride, dstRepStride, srcRepStride);
}

#define TILER_FILL(Name, Count) \
    template <class T> \
    void Name(const GlobalTensor<T>& dst, Count count, tiler::Same<T> scalar = 0) { \
        TILER_STORE(#Name, dst, count, scalar); \
    }
TILER_FILL(InitOutput, uint32_t)
TILER_FILL(InitGlobalMemory, uint64_t)
TILER_FILL(Fill, uint64_t)

}  // namespace AscendC
