// Reductions and sorting.
#pragma once

namespace AscendC {

enum class ReduceOrder { ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX };
enum class ReduceType { SUM, MAX, MIN };

#define TILER_TO_FROM const LocalTensor<T>& dst, const LocalTensor<T>& src

template <class T>
void ReduceSum(TILER_TO_FROM, const LocalTensor<T>& tmp, tiler::Mask mask, int32_t repeatTime,
               int32_t srcRepStride) {
    TILER_MASKED(true, "ReduceSum", dst, src, tmp, repeatTime, srcRepStride);
}
template <class T, bool isSetMask = true>
void ReduceSum(TILER_TO_FROM, const LocalTensor<T>&, int32_t count) {
    const tiler::Mask& held = tiler::modes().lanes;
    if (!isSetMask) count = held.mask < 0 ? held.low : held.mask;
    else tiler::reset_lanes();
    TILER_CALL("ReduceSum", dst, src, count);
}

#define TILER_EXTREME(Name) \
    template <class T> \
    void Name(TILER_TO_FROM, const LocalTensor<T>& tmp, int32_t count, bool calIndex = false) { \
        TILER_COUNTED(#Name, dst, src, tmp, count, calIndex); \
    } \
    template <class T> \
    void Name(TILER_TO_FROM, const LocalTensor<T>& tmp, tiler::Mask mask, int32_t repeatTime, \
              int32_t srcRepStride, bool calIndex = false) { \
        TILER_MASKED(true, #Name, dst, src, tmp, repeatTime, srcRepStride, calIndex); \
    }
TILER_EXTREME(ReduceMax) TILER_EXTREME(ReduceMin)

#define TILER_REDUCE_STRIDES int32_t dstRepStride, int32_t srcBlkStride, int32_t srcRepStride
#define TILER_REDUCE(name) \
    TILER_MASKED(isSetMask, name, dst, src, repeatTime, dstRepStride, srcBlkStride, srcRepStride, order)

// The manual's present names. Each records the older name of the same instruction.
#define TILER_BY_TYPE(Name, sum, max, min) \
    template <ReduceType type, class T, class U, bool isSetMask = true> \
    void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src, tiler::Mask mask, int32_t repeatTime, \
              TILER_REDUCE_STRIDES, ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX) { \
        TILER_REDUCE((type == ReduceType::SUM ? sum : type == ReduceType::MAX ? max : min)); \
    }
TILER_BY_TYPE(ReduceRepeat, "WholeReduceSum", "WholeReduceMax", "WholeReduceMin")
TILER_BY_TYPE(ReduceDataBlock, "BlockReduceSum", "BlockReduceMax", "BlockReduceMin")
TILER_BY_TYPE(ReducePairElem, "PairReduceSum", "ReducePairElem<MAX>", "ReducePairElem<MIN>")

#define TILER_PARTIAL(Name, ...) \
    template <class T, bool isSetMask = true> \
    void Name(TILER_TO_FROM, __VA_ARGS__, TILER_REDUCE_STRIDES, ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX) { \
        TILER_REDUCE(#Name); \
    }
TILER_PARTIAL(WholeReduceSum, tiler::Mask mask, int32_t repeatTime)
TILER_PARTIAL(WholeReduceMax, tiler::Mask mask, int32_t repeatTime)
TILER_PARTIAL(WholeReduceMin, tiler::Mask mask, int32_t repeatTime)
TILER_PARTIAL(BlockReduceSum, int32_t repeatTime, tiler::Mask mask)
TILER_PARTIAL(BlockReduceMax, int32_t repeatTime, tiler::Mask mask)
TILER_PARTIAL(BlockReduceMin, int32_t repeatTime, tiler::Mask mask)
TILER_PARTIAL(PairReduceSum, int32_t repeatTime, tiler::Mask mask)

template <class T, bool isSetMask = true>
void RepeatReduceSum(TILER_TO_FROM, int32_t repeatTime, int32_t mask, int32_t /* dstBlkStride */,
                     int32_t srcBlkStride, int32_t dstRepStride, int32_t srcRepStride) {
    TILER_MASKED(isSetMask, "RepeatReduceSum", dst, src, repeatTime, dstRepStride, srcBlkStride, srcRepStride);
}

template <class T>
T GetReduceRepeatSumSpr() { return tiler::read_register<T>(tiler::SUM_REGISTER); }
template <class T>
T GetAccVal() { return GetReduceRepeatSumSpr<T>(); }
inline int64_t GetAccVal() { return GetReduceRepeatSumSpr<uint32_t>(); }

template <class T>
void GetReduceRepeatMaxMinSpr(T& value, T& index) {
    value = tiler::read_register<T>(tiler::EXTREME_REGISTER);
    index = tiler::read_register<T>(tiler::EXTREME_REGISTER, 1);
}
template <class T>
void GetReduceMaxMinCount(T& value, T& index) { GetReduceRepeatMaxMinSpr(value, index); }

// The library's reductions along one axis of a matrix.
namespace Pattern::Reduce {
template <int which>
struct Along { static constexpr int pattern = which; };
struct RA : Along<0> {};
struct AR : Along<1> {};
struct R : Along<-1> {};
struct ARA : Along<-1> {};
}  // namespace Pattern::Reduce

#define TILER_ALONG_AXIS(Name) \
    template <class T, class Axis, bool isReuseSource = false> \
    void Name(TILER_TO_FROM, const LocalTensor<uint8_t>& tmp, const uint32_t shape[], bool) { \
        const tiler::List srcShape(shape, 2); \
        const int pattern = Axis::pattern; \
        TILER_COUNTED(#Name, dst, src, tmp, srcShape, pattern, isReuseSource); \
    } \
    template <class T, class Axis, bool isReuseSource = false> \
    void Name(TILER_TO_FROM, const uint32_t shape[], bool) { \
        const tiler::List srcShape(shape, 2); \
        const int pattern = Axis::pattern; \
        TILER_COUNTED(#Name, dst, src, srcShape, pattern, isReuseSource); \
    }
TILER_ALONG_AXIS(ReduceSum) TILER_ALONG_AXIS(ReduceMax) TILER_ALONG_AXIS(ReduceMin) TILER_ALONG_AXIS(ReduceMean)
TILER_ALONG_AXIS(ReduceProd) TILER_ALONG_AXIS(ReduceAny) TILER_ALONG_AXIS(ReduceAll)

template <class T>
struct MrgSortSrcList {
    LocalTensor<T> src1, src2, src3, src4;

    MrgSortSrcList() {}
    MrgSortSrcList(const LocalTensor<T>& a, const LocalTensor<T>& b, const LocalTensor<T>& c, const LocalTensor<T>& d)
        : src1(a), src2(b), src3(c), src4(d) {}
};

struct MrgSort4Info {
    uint16_t elementLengths[MRG_SORT_ELEMENT_LEN] = {};
    bool ifExhaustedSuspension = false;
    uint16_t validBit = 0;
    uint8_t repeatTimes = 1;

    MrgSort4Info() {}
    MrgSort4Info(const uint16_t lengths[], bool stops, uint16_t valid, uint16_t times)
        : ifExhaustedSuspension(stops), validBit(valid), repeatTimes(times) {
        std::copy_n(lengths, MRG_SORT_ELEMENT_LEN, elementLengths);
    }
};

template <class T>
void Sort32(TILER_TO_FROM, const LocalTensor<uint32_t>& index, int32_t repeatTime) {
    TILER_CALL("Sort32", dst, src, index, repeatTime);
}
template <class T, bool isFullSort>
void Sort(TILER_TO_FROM, const LocalTensor<uint32_t>& index, const LocalTensor<T>& tmp, int32_t repeatTime) {
    TILER_CALL("Sort", dst, src, index, tmp, repeatTime, isFullSort);
}
// These chips sort plain scores, so there is nothing to join.
template <class T>
void Concat(LocalTensor<T>& concat, const LocalTensor<T>& src, const LocalTensor<T>&, int32_t) { concat = src; }
template <class T>
void Extract(const LocalTensor<T>& dst, const LocalTensor<uint32_t>& dstIndex, const LocalTensor<T>& src,
             int32_t repeatTime) {
    TILER_COUNTED("Extract", dst, dstIndex, src, repeatTime);
}
template <class T>
constexpr uint32_t GetSortLen(uint32_t count) { return count * (8 / sizeof(T)); }
template <class T>
constexpr uint32_t GetSortOffset(uint32_t offset) { return GetSortLen<T>(offset); }

template <class T>
void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& from, const MrgSort4Info& p) {
    const LocalTensor<T> sources[] = {from.src1, from.src2, from.src3, from.src4};
    const tiler::List srcList(sources, MRG_SORT_ELEMENT_LEN);
    const tiler::List elementLengths(p.elementLengths, MRG_SORT_ELEMENT_LEN);
    TILER_CALL("MrgSort", dst, srcList, elementLengths, p.ifExhaustedSuspension, p.validBit, p.repeatTimes);
}
inline void GetMrgSortResult(uint16_t& first, uint16_t& second, uint16_t& third, uint16_t& fourth) {
    int index = 0;
    for (uint16_t* count : {&first, &second, &third, &fourth})
        *count = tiler::read_register<uint16_t>(tiler::MERGED_REGISTER, index++);
}
template <class T, bool stops = false>
void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& from, const uint16_t lengths[], uint32_t taken[],
             uint16_t validBit, int32_t repeatTime) {
    MrgSort(dst, from, MrgSort4Info(lengths, stops, validBit, repeatTime));
    for (int i = 0; stops && i < MRG_SORT_ELEMENT_LEN; ++i)
        taken[i] = tiler::read_register<uint16_t>(tiler::MERGED_REGISTER, i);
}

}  // namespace AscendC
