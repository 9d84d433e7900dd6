// LocalTensor and GlobalTensor.
#pragma once

namespace AscendC {

enum class TPosition : int32_t {
    GM, A1, A2, B1, B2, C1, C2, CO1, CO2, VECIN, VECOUT, VECCALC, LCM = VECCALC,
    SPM, SHM = SPM, TSCM, C2PIPE2GM, C2PIPE2LOCAL, MAX
};
using QuePosition = TPosition;
enum class Hardware : uint8_t { GM, UB, L1, L0A, L0B, L0C, BIAS, FIXBUF, MAX };
enum class DataFormat : uint8_t { ND, NZ, NCHW, NC1HWC0, NHWC, NCDHW, NDC1HWC0, FRACTAL_Z_3D };
enum class CacheMode { CACHE_MODE_DISABLE, CACHE_MODE_NORMAL, CACHE_MODE_LAST, CACHE_MODE_PERSISTENT = 4 };
enum class CacheRwMode { READ = 1, WRITE, RW };
using TTagType = int32_t;

constexpr int32_t K_MAX_DIM = 8;

struct ShapeInfo {
    uint8_t shapeDim = 0, originalShapeDim = 0;
    uint32_t shape[K_MAX_DIM] = {}, originalShape[K_MAX_DIM] = {};
    DataFormat dataFormat = DataFormat::ND;

    ShapeInfo() = default;
    ShapeInfo(uint8_t dim, const uint32_t sizes[], DataFormat format = DataFormat::ND)
        : ShapeInfo(dim, sizes, dim, sizes, format) {}
    ShapeInfo(uint8_t dim, const uint32_t sizes[], uint8_t originalDim, const uint32_t originalSizes[],
              DataFormat format)
        : shapeDim(dim), originalShapeDim(originalDim), dataFormat(format) {
        for (int i = 0; i < dim; ++i) shape[i] = sizes[i];
        for (int i = 0; i < originalDim; ++i) originalShape[i] = originalSizes[i];
    }
};

template <class T>
class LocalTensor : public tiler::Local {
public:
    using PrimType = T;

    LocalTensor() = default;
    explicit LocalTensor(const tiler::Local& local) : tiler::Local(local) {}
    LocalTensor(TPosition, uint32_t address, uint32_t count)
        : tiler::Local(tiler::fixed_buffer(address, tiler::bytes_of<T>(count))) {}

    T GetValue(uint32_t index) const { return *at(index, tiler::Access::read); }
    template <class U>
    void SetValue(uint32_t index, U value) const { *at(index, tiler::Access::write) = static_cast<T>(value); }
    T& operator()(uint32_t index) const { return *at(index, tiler::Access::either); }

    // `dst = src0 + src1` and the like make their call here.
    template <class Call>
    auto operator=(const Call& call) const -> decltype(call(*this)) { call(*this); }

    LocalTensor operator[](uint32_t offset) const {
        LocalTensor rest = *this;
        // Addresses in the UB have 32 bits, so an offset that wrapped round steps back.
        int64_t skipped = int32_t(tiler::bytes_of<T>(offset));
        rest.address_ += skipped, rest.bytes_ -= skipped;
        return rest;
    }

    template <class U>
    LocalTensor<U> ReinterpretCast() const { return LocalTensor<U>(static_cast<const tiler::Local&>(*this)); }
    template <class U>
    void SetAddrWithOffset(LocalTensor<U>& source, uint32_t offset) {
        static_cast<tiler::Local&>(*this) = source[offset];
    }

    uint32_t GetSize() const { return bytes_ * 2 / tiler::bytes_of<T>(2); }
    uint32_t GetLength() const { return bytes_; }
    void SetSize(uint32_t count) { bytes_ = tiler::bytes_of<T>(count); }
    void SetBufferLen(uint32_t bytes) { bytes_ = bytes; }
    int32_t GetPosition() const { return int32_t(TPosition::VECCALC); }
    uint64_t GetPhyAddr(uint32_t offset = 0) const { return tiler::pointer_to((*this)[offset]); }

    // No call that is supported reads a tensor's shape.
    void SetShapeInfo(const ShapeInfo&) {}
    ShapeInfo GetShapeInfo() const { tiler::unsupported("GetShapeInfo"); }
    void SetUserTag(TTagType) {}
    TTagType GetUserTag() const { tiler::unsupported("GetUserTag"); }

private:
    T* at(uint32_t index, tiler::Access access) const {
        int32_t offset = tiler::bytes_of<T>(index);
        return static_cast<T*>(tiler::element(*this, tiler::dtype_of<T>, offset, sizeof(T), access));
    }
};

template <class T>
class GlobalTensor : public tiler::Global {
public:
    using PrimType = T;

    void SetGlobalBuffer(T* buffer, uint64_t count = 0) {
        static_cast<tiler::Global&>(*this) = tiler::global_at(buffer);
        count_ = count;
    }

    T GetValue(uint64_t index) const { return *at(index, tiler::Access::read); }
    void SetValue(uint64_t index, T value) const { *at(index, tiler::Access::write) = value; }
    T& operator()(uint64_t index) const { return *at(index, tiler::Access::either); }

    GlobalTensor operator[](uint64_t offset) const {
        GlobalTensor rest = *this;
        rest.address_ += tiler::bytes_of<T>(offset);
        rest.count_ -= count_ ? offset : 0;
        return rest;
    }

    template <class U>
    GlobalTensor<U> ReinterpretCast() const {
        GlobalTensor<U> cast;
        static_cast<tiler::Global&>(cast) = *this;
        cast.count_ = count_ * sizeof(T) / sizeof(U);
        return cast;
    }

    uint64_t GetSize() const { return count_; }
    const T* GetPhyAddr() const { return GetPhyAddr(0); }
    T* GetPhyAddr(uint64_t offset) const { return reinterpret_cast<T*>(address_ + tiler::bytes_of<T>(offset)); }
    template <CacheRwMode = CacheRwMode::RW>
    void SetL2CacheHint(CacheMode) {}
    void SetShapeInfo(const ShapeInfo&) {}
    ShapeInfo GetShapeInfo() const { tiler::unsupported("GetShapeInfo"); }

    uint64_t count_ = 0;

private:
    T* at(uint64_t index, tiler::Access access) const {
        int64_t offset = tiler::bytes_of<T>(index);
        return static_cast<T*>(tiler::element(*this, tiler::dtype_of<T>, offset, sizeof(T), access));
    }
};

}  // namespace AscendC
