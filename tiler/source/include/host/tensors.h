// Shapes, tensors and attrs, as a host sees them.
#pragma once

namespace tiler_host {

// What a host read of its request. Audit ranks its guesses by this.
struct Usage {
    int64_t questions;      // how many it asked, which is how far it came before a refusal
    int64_t past_rank;      // reads of a dimension that a shape does not have
    int64_t wanted_values;  // one more than the input whose values it lacked, or 0
};
extern Usage usage;

}  // namespace tiler_host

namespace gert {

class Shape {
public:
    static constexpr size_t kMaxDimNum = 25;
    static constexpr int64_t kInvalidDimValue = std::numeric_limits<int64_t>::min();

    Shape() = default;
    Shape(const std::initializer_list<int64_t>& dims) {
        for (int64_t size : dims) AppendDim(size);
    }
    size_t GetDimNum() const { return ++tiler_host::usage.questions, rank_; }
    void SetDimNum(size_t rank) { rank_ = rank; }
    bool IsScalar() const { return rank_ == 0; }
    void SetScalar() { rank_ = 0; }
    int64_t GetDim(size_t index) const { return (*this)[index]; }
    void SetDim(size_t index, int64_t size);
    Shape& AppendDim(int64_t size) { return SetDim(rank_, size), *this; }
    int64_t GetShapeSize() const;
    const int64_t& operator[](size_t index) const;
    int64_t& operator[](size_t index) { return dims_[std::min(index, kMaxDimNum)]; }
    bool operator==(const Shape& other) const;
    bool operator!=(const Shape& other) const { return !(*this == other); }

private:
    size_t rank_ = 0;
    int64_t dims_[kMaxDimNum + 1] = {};  // the last one takes what is written out of range
};

class StorageShape {
public:
    StorageShape() = default;
    StorageShape(const std::initializer_list<int64_t>& origin, const std::initializer_list<int64_t>& storage)
        : origin_(origin), storage_(storage) {}
    const Shape& GetShape() const { return origin_; }
    const Shape& GetOriginShape() const { return origin_; }
    const Shape& GetStorageShape() const { return storage_; }
    Shape& MutableShape() { return origin_; }
    Shape& MutableOriginShape() { return origin_; }
    Shape& MutableStorageShape() { return storage_; }
    bool operator==(const StorageShape& other) const { return origin_ == other.origin_ && storage_ == other.storage_; }
    bool operator!=(const StorageShape& other) const { return !(*this == other); }

private:
    Shape origin_, storage_;
};

struct StorageFormat {
    ge::Format GetOriginFormat() const { return format; }
    ge::Format GetStorageFormat() const { return format; }
    ge::Format format = ge::FORMAT_ND;
};

struct CompileTimeTensorDesc {
    ge::DataType GetDataType() const { return ++tiler_host::usage.questions, dtype; }
    const StorageFormat& GetFormat() const { return format; }
    ge::Format GetOriginFormat() const { return format.format; }
    ge::Format GetStorageFormat() const { return format.format; }
    ge::DataType dtype = ge::DT_FLOAT;
    StorageFormat format;
};

enum TensorPlacement { kOnDeviceHbm, kOnHost, kFollowing };

struct Tensor : CompileTimeTensorDesc {
    const StorageShape& GetShape() const { return shape; }
    const Shape& GetOriginShape() const { return shape.GetOriginShape(); }
    const Shape& GetStorageShape() const { return shape.GetStorageShape(); }
    int64_t GetShapeSize() const { return GetStorageShape().GetShapeSize(); }
    size_t GetSize() const { return ge::GetSizeInBytes(GetShapeSize(), dtype); }
    TensorPlacement GetPlacement() const { return values ? kOnHost : kOnDeviceHbm; }
    const void* GetAddr() const;
    template <class T> const T* GetData() const { return static_cast<const T*>(GetAddr()); }
    StorageShape shape;
    const void* values = nullptr;
    int64_t port = 0;
};

struct Stride {
    size_t GetDimNum() const { return 0; }
    int64_t GetStride(size_t) const { return 0; }
    int64_t operator[](size_t) const { return 0; }
};

struct ContinuousVector {
    size_t GetSize() const { return size; }
    size_t GetCapacity() const { return size; }
    const void* GetData() const { return data; }
    size_t size = 0;
    const void* data = nullptr;
};

template <class T>
struct TypedContinuousVector : ContinuousVector {
    const T* GetData() const { return static_cast<const T*>(data); }
};

struct ContinuousVectorVector {
    size_t GetSize() const { return rows.size(); }
    const ContinuousVector* Get(size_t index) const { return index < rows.size() ? &rows[index] : nullptr; }
    std::vector<ContinuousVector> rows;
};

struct RuntimeAttrs {
    template <class T> const T* GetAttrPointer(size_t index) const { return static_cast<const T*>(at(index)); }
    const int64_t* GetInt(size_t index) const { return GetAttrPointer<int64_t>(index); }
    const float* GetFloat(size_t index) const { return GetAttrPointer<float>(index); }
    const bool* GetBool(size_t index) const { return GetAttrPointer<bool>(index); }
    const char* GetStr(size_t index) const { return GetAttrPointer<char>(index); }
    auto GetListInt(size_t index) const { return GetAttrPointer<TypedContinuousVector<int64_t>>(index); }
    auto GetListFloat(size_t index) const { return GetAttrPointer<TypedContinuousVector<float>>(index); }
    auto GetListListInt(size_t index) const { return GetAttrPointer<ContinuousVectorVector>(index); }
    size_t GetAttrNum() const { return pointers.size(); }
    const void* at(size_t index) const;
    std::vector<const void*> pointers;
};

template <class T>
class Range {
public:
    Range(T* least = nullptr, T* most = nullptr) : least_(least), most_(most) {}
    T* GetMin() const { return least_; }
    T* GetMax() const { return most_; }
    void SetMin(T* least) { least_ = least; }
    void SetMax(T* most) { most_ = most; }

private:
    T *least_, *most_;
};
using TensorRange = Range<Tensor>;

}  // namespace gert
