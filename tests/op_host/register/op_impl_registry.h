// A stand-in for the few calls that a generated TilingFunc makes on its context.
#pragma once
#include <cstddef>
#include <cstdint>
#include <vector>

namespace ge {
using graphStatus = uint32_t;
constexpr graphStatus GRAPH_SUCCESS = 0, GRAPH_FAILED = 0xFFFFFFFF;
enum DataType { DT_FLOAT, DT_FLOAT16 };
}  // namespace ge

struct Platform {
    uint32_t cores;
    uint64_t ub_bytes;
};

namespace gert {
struct Shape {
    std::vector<int64_t> dims;
    const Shape& GetStorageShape() const { return *this; }
    size_t GetDimNum() const { return dims.size(); }
    int64_t GetDim(size_t axis) const { return dims.at(axis); }
};

struct TilingContext {
    Shape input, output;
    ge::DataType dtype;
    Platform platform;
    unsigned char data[4096] = {};
    size_t size = 0, workspace = 1;
    uint32_t block_dim = 0, schedule_mode = 0;
    uint64_t tiling_key = 0;

    const Shape* GetInputShape(size_t) const { return &input; }
    const Shape* GetOutputShape(size_t) const { return &output; }
    const TilingContext* GetInputDesc(size_t) const { return this; }
    ge::DataType GetDataType() const { return dtype; }
    Platform* GetPlatformInfo() { return &platform; }
    TilingContext* GetRawTilingData() { return this; }
    void* GetData() { return data; }
    size_t GetCapacity() const { return sizeof data; }
    void SetDataSize(size_t bytes) { size = bytes; }
    size_t* GetWorkspaceSizes(size_t) { return &workspace; }
    void SetBlockDim(uint32_t blocks) { block_dim = blocks; }
    void SetTilingKey(uint64_t key) { tiling_key = key; }
    void SetScheduleMode(uint32_t mode) { schedule_mode = mode; }
};
}  // namespace gert
