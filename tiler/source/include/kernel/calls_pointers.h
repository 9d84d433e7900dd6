// Forms that take addresses in place of tensors. The manual leaves them out, but operators use them.
#pragma once

namespace tiler {

template <class T>
AscendC::LocalTensor<T> local_tensor(const T* address) {
    return AscendC::LocalTensor<T>(local_at(reinterpret_cast<uint64_t>(address)));
}

template <class T>
AscendC::GlobalTensor<T> global_tensor(const T* address) {
    AscendC::GlobalTensor<T> tensor;
    return tensor.SetGlobalBuffer(const_cast<T*>(address)), tensor;
}

}  // namespace tiler

namespace AscendC {

struct AscendCUtils {
    static constexpr int32_t GetC0Size() { return DEFAULT_C0_SIZE; }
    static constexpr int32_t GetC0Count(int32_t itemsize) { return DEFAULT_C0_SIZE / itemsize; }
    static void ResetMask() { AscendC::ResetMask(); }
    template <class T>
    static void SetMaskCount() { AscendC::SetMaskCount(); }
    template <class T>
    static void SetMaskNorm() { AscendC::SetMaskNorm(); }
    template <class T, bool isSetMask = true>
    static void SetMask(int32_t length) { if (isSetMask) SetVectorMask<T>(length); }
    template <class T, bool isSetMask = true>
    static void SetMask(uint64_t high, uint64_t low) { if (isSetMask) SetVectorMask<T>(high, low); }
};

template <class T>
void DataCopyGM2UBImpl(T* dst, const T* src, const DataCopyParams& p) {
    DataCopy(tiler::local_tensor(dst), tiler::global_tensor(src), p);
}
template <class T>
void DataCopyUB2GMImpl(T* dst, const T* src, const DataCopyParams& p) {
    DataCopy(tiler::global_tensor(dst), tiler::local_tensor(src), p);
}
template <class T>
void DataCopyUB2UBImpl(T* dst, const T* src, const DataCopyParams& p) {
    DataCopy(tiler::local_tensor(dst), tiler::local_tensor(src), p);
}

#define TILER_PAD_BY_ADDRESS(Params, Padding) \
    template <class T> \
    void DataCopyPadGm2UBImpl(T* dst, const T* src, const Params& p, const Padding& pad) { \
        DataCopyPad(tiler::local_tensor(dst), tiler::global_tensor(src), p, pad); \
    } \
    template <class T> \
    void DataCopyPadUB2GMImpl(T* dst, const T* src, const Params& p) { \
        DataCopyPad(tiler::global_tensor(dst), tiler::local_tensor(src), p); \
    }
TILER_PAD_BY_ADDRESS(DataCopyParams, DataCopyPadParams)
TILER_PAD_BY_ADDRESS(DataCopyExtParams, DataCopyPadExtParams<T>)

template <class T>
void DuplicateImpl(T* dst, const tiler::Same<T>& scalar, int32_t count) {
    Duplicate(tiler::local_tensor(dst), scalar, count);
}

template <class T>
void TransDataTo5HDImpl(T* const to[], T* const from[], const TransDataTo5HDParams& p) {
    LocalTensor<T> dst[NCHW_CONV_ADDR_LIST_SIZE], src[NCHW_CONV_ADDR_LIST_SIZE];
    for (int i = 0; i < NCHW_CONV_ADDR_LIST_SIZE; ++i)
        dst[i] = tiler::local_tensor(to[i]), src[i] = tiler::local_tensor(from[i]);
    TransDataTo5HD(dst, src, p);
}

}  // namespace AscendC
