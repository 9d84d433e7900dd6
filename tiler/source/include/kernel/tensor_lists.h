// Reads the table by which a kernel is given a list of tensors. recording/tensors.py writes it.
#pragma once

namespace AscendC {

template <class T>
class TensorDesc {
public:
    void SetShapeAddr(uint64_t* shape) { shape_ = shape; }
    uint64_t GetDim() const { return rank_; }
    uint64_t GetIndex() const { return index_; }
    uint64_t GetShape(uint32_t axis) const { return shape_[axis]; }
    T* GetDataPtr() const { return data_; }

    GlobalTensor<T> GetDataObj() const {
        uint64_t count = 1;
        for (uint32_t axis = 0; axis < rank_; ++axis) count *= shape_[axis];
        GlobalTensor<T> tensor;
        tensor.SetGlobalBuffer(data_, count);
        return tensor;
    }

private:
    friend class ListTensorDesc;
    uint32_t rank_ = 0, index_ = 0;
    uint64_t* shape_ = nullptr;
    T* data_ = nullptr;
};

class ListTensorDesc {
public:
    ListTensorDesc() = default;
    ListTensorDesc(void* table, uint32_t = UINT32_MAX, uint32_t = UINT32_MAX) { Init(table); }
    void Init(void* table, uint32_t = UINT32_MAX, uint32_t = UINT32_MAX) { table_ = static_cast<uint64_t*>(table); }

    uint32_t GetSize() const { return table_[1] >> 32; }

    template <class T>
    T* GetDataPtr(uint32_t index) const { return reinterpret_cast<T*>(table_[table_[0] / 8 + index]); }

    template <class T>
    void GetDesc(TensorDesc<T>& desc, uint32_t index) const {
        const uint64_t* entry = table_ + 1;
        for (uint32_t i = 0; i < index; ++i) entry += 1 + std::max(uint32_t(*entry), 1u);
        desc.rank_ = uint32_t(*entry), desc.index_ = index, desc.data_ = GetDataPtr<T>(index);
        for (uint32_t axis = 0; axis < desc.rank_; ++axis) desc.shape_[axis] = entry[1 + axis];
    }

private:
    uint64_t* table_ = nullptr;
};

}  // namespace AscendC
