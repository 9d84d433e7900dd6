// The contexts that InferShape, TilingParse and the TilingFunc are called with.
//
// A plain index counts the tensors that are present. A `port` counts the OpDef's inputs, of which
// an optional one may have no tensor and a dynamic one many.
#pragma once

namespace gert {

struct AnchorInstanceInfo {
    size_t GetInstanceStart() const { return start; }
    size_t GetInstanceNum() const { return count; }
    size_t start = 0, count = 0;
};

}  // namespace gert

namespace tiler_host {

// The inputs, or the outputs, of a request.
struct Side {
    gert::Tensor* at(size_t index) const;
    gert::Tensor* in_port(size_t port, size_t index = 0) const;
    const gert::AnchorInstanceInfo* info(size_t port) const { return port < ports.size() ? &ports[port] : nullptr; }
    mutable std::vector<gert::Tensor> tensors;
    std::vector<gert::AnchorInstanceInfo> ports;
};

inline const gert::StorageShape* stored(const gert::Tensor* tensor) { return tensor ? &tensor->shape : nullptr; }
inline gert::Shape* original(gert::Tensor* tensor) { return tensor ? &tensor->shape.MutableOriginShape() : nullptr; }
inline ge::DataType dtype_of(const gert::Tensor* tensor) { return tensor ? tensor->dtype : ge::DT_UNDEFINED; }

}  // namespace tiler_host

namespace gert {

struct ComputeNodeInfo {
    const char* GetNodeType() const { return type; }
    const char* GetNodeName() const { return type; }
    const RuntimeAttrs* GetAttrs() const { return &attrs; }
    size_t GetIrInputsNum() const { return inputs.ports.size(); }
    size_t GetIrOutputsNum() const { return outputs.ports.size(); }
    size_t GetInputsNum() const { return inputs.tensors.size(); }
    size_t GetOutputsNum() const { return outputs.tensors.size(); }
    const AnchorInstanceInfo* GetInputInstanceInfo(size_t port) const { return inputs.info(port); }
    const AnchorInstanceInfo* GetOutputInstanceInfo(size_t port) const { return outputs.info(port); }
    const CompileTimeTensorDesc* GetInputTdInfo(size_t index) const { return inputs.at(index); }
    const CompileTimeTensorDesc* GetOutputTdInfo(size_t index) const { return outputs.at(index); }
    const char* type = "";
    tiler_host::Side inputs, outputs;
    RuntimeAttrs attrs;
};

struct KernelContext {
    const ComputeNodeInfo* node = nullptr;
    fe::PlatFormInfos* platform = nullptr;
    void* compile_info = nullptr;
};

struct ExtendedKernelContext : KernelContext {
    const char* GetNodeType() const { return node->type; }
    const char* GetNodeName() const { return node->type; }
    const ComputeNodeInfo* GetComputeNodeInfo() const { return node; }
    const RuntimeAttrs* GetAttrs() const { return &node->attrs; }
    size_t GetComputeNodeInputNum() const { return node->GetInputsNum(); }
    size_t GetComputeNodeOutputNum() const { return node->GetOutputsNum(); }
    const AnchorInstanceInfo* GetIrInputInstanceInfo(size_t port) const { return node->inputs.info(port); }
    const AnchorInstanceInfo* GetIrOutputInstanceInfo(size_t port) const { return node->outputs.info(port); }
    const CompileTimeTensorDesc* GetInputDesc(size_t index) const { return node->inputs.at(index); }
    const CompileTimeTensorDesc* GetOutputDesc(size_t index) const { return node->outputs.at(index); }
    const CompileTimeTensorDesc* GetOptionalInputDesc(size_t port) const { return node->inputs.in_port(port); }
    const CompileTimeTensorDesc* GetRequiredInputDesc(size_t port) const { return node->inputs.in_port(port); }
    const CompileTimeTensorDesc* GetDynamicInputDesc(size_t port, size_t i) const { return node->inputs.in_port(port, i); }
    const Tensor* GetInputTensor(size_t index) const { return node->inputs.at(index); }
    const Tensor* GetOptionalInputTensor(size_t port) const { return node->inputs.in_port(port); }
    const Tensor* GetRequiredInputTensor(size_t port) const { return node->inputs.in_port(port); }
    const Tensor* GetDynamicInputTensor(size_t port, size_t i) const { return node->inputs.in_port(port, i); }
};

struct InferShapeContext : ExtendedKernelContext {
    const Shape* GetInputShape(size_t index) const { return tiler_host::original(node->inputs.at(index)); }
    const Shape* GetOptionalInputShape(size_t port) const { return GetDynamicInputShape(port, 0); }
    const Shape* GetRequiredInputShape(size_t port) const { return GetDynamicInputShape(port, 0); }
    const Shape* GetDynamicInputShape(size_t port, size_t i) const { return tiler_host::original(node->inputs.in_port(port, i)); }
    Shape* GetOutputShape(size_t index) { return tiler_host::original(node->outputs.at(index)); }
};

// The OpDef decides the dtypes and shapes are never ranges, so these two are only compiled against.
struct InferDataTypeContext : ExtendedKernelContext {
    ge::DataType GetInputDataType(size_t index) const { return tiler_host::dtype_of(node->inputs.at(index)); }
    ge::DataType GetOutputDataType(size_t index) const { return tiler_host::dtype_of(node->outputs.at(index)); }
    ge::DataType GetOptionalInputDataType(size_t port) const { return GetDynamicInputDataType(port, 0); }
    ge::DataType GetRequiredInputDataType(size_t port) const { return GetDynamicInputDataType(port, 0); }
    ge::DataType GetDynamicInputDataType(size_t port, size_t i) const { return tiler_host::dtype_of(node->inputs.in_port(port, i)); }
    ge::graphStatus SetOutputDataType(size_t, ge::DataType) { tiler_host::unsupported("SetOutputDataType"); }
};

struct InferShapeRangeContext : ExtendedKernelContext {
    const Range<Shape>* GetInputShapeRange(size_t) const { tiler_host::unsupported("GetInputShapeRange"); }
    const Range<Shape>* GetOptionalInputShapeRange(size_t port) const { return GetInputShapeRange(port); }
    const Range<Shape>* GetRequiredInputShapeRange(size_t port) const { return GetInputShapeRange(port); }
    const Range<Shape>* GetDynamicInputShapeRange(size_t port, size_t) const { return GetInputShapeRange(port); }
    const TensorRange* GetInputTensorRange(size_t) const { tiler_host::unsupported("GetInputTensorRange"); }
    Range<Shape>* GetOutputShapeRange(size_t) { tiler_host::unsupported("GetOutputShapeRange"); }
};

struct TilingParseContext : ExtendedKernelContext {
    const char* GetCompiledJson() const { return "{}"; }
    template <class T> T* GetCompiledInfo() { return static_cast<T*>(compile_info); }
    fe::PlatFormInfos* GetPlatformInfo() const { return platform; }
};

struct TilingData {
    static constexpr size_t CAPACITY = 64 << 10;
    size_t GetCapacity() const { return CAPACITY; }
    size_t GetDataSize() const { return size; }
    void SetDataSize(size_t bytes) { size = bytes; }
    void* GetData() const { return data; }
    template <class T> ge::graphStatus Append(const T& value) { return Append(&value, 1); }
    template <class T> ge::graphStatus Append(const T* values, size_t count) {
        if (memcpy_s(data + size, CAPACITY - size, values, count * sizeof(T))) return ge::GRAPH_FAILED;
        return size += count * sizeof(T), ge::GRAPH_SUCCESS;
    }
    uint8_t* data = nullptr;
    size_t size = 0;
};

struct TilingContext : ExtendedKernelContext {
    const StorageShape* GetInputShape(size_t index) const { return tiler_host::stored(node->inputs.at(index)); }
    const StorageShape* GetOutputShape(size_t index) const { return tiler_host::stored(node->outputs.at(index)); }
    const StorageShape* GetOptionalInputShape(size_t port) const { return GetDynamicInputShape(port, 0); }
    const StorageShape* GetRequiredInputShape(size_t port) const { return GetDynamicInputShape(port, 0); }
    const StorageShape* GetDynamicInputShape(size_t port, size_t i) const { return tiler_host::stored(node->inputs.in_port(port, i)); }
    // Every tensor is contiguous.
    bool InputIsView(size_t) const { return false; }
    const Stride* GetInputStride(size_t) const { return nullptr; }
    const Stride* GetRequiredInputStride(size_t) const { return nullptr; }
    const Stride* GetDynamicInputStride(size_t, size_t) const { return nullptr; }
    int64_t GetInputOffset(size_t) const { return 0; }

    fe::PlatFormInfos* GetPlatformInfo() const { return platform; }
    const void* GetCompileInfo() const { return compile_info; }
    template <class T> const T* GetCompileInfo() const { return static_cast<const T*>(compile_info); }
    int32_t GetDeterministic() const { return 0; }
    int32_t GetDeterministicLevel() const { return 0; }

    TilingData* GetRawTilingData() const { return &tiling; }
    template <class T> T* GetTilingData() {
        if (sizeof(T) > TilingData::CAPACITY) return nullptr;
        tiling.size = sizeof(T);
        struct_name = __PRETTY_FUNCTION__;
        return static_cast<T*>(tiling.GetData());
    }
    size_t* GetWorkspaceSizes(size_t count) { return count > std::size(workspaces) ? nullptr : (workspace_count = count, workspaces); }
    size_t GetWorkspaceNum() const { return workspace_count; }
    ge::graphStatus SetTilingKey(uint64_t value) { return key = value, ge::GRAPH_SUCCESS; }
    uint64_t GetTilingKey() const { return key; }
    ge::graphStatus SetBlockDim(uint32_t value) { return block_dim = value, ge::GRAPH_SUCCESS; }
    uint32_t GetBlockDim() const { return block_dim; }
    ge::graphStatus SetSimdNumBlocks(uint32_t value) { return SetBlockDim(value); }
    uint32_t GetSimdNumBlocks() const { return block_dim; }
    ge::graphStatus SetScheduleMode(uint32_t value) { return schedule_mode = value, ge::GRAPH_SUCCESS; }
    uint32_t GetScheduleMode() const { return schedule_mode; }
    ge::graphStatus SetNeedAtomic(bool value) { return clears_outputs = value, ge::GRAPH_SUCCESS; }
    bool NeedAtomic() const { return clears_outputs; }
    // These size the SIMT cache, or are for the AI CPU.
    ge::graphStatus SetLocalMemorySize(uint32_t) { return ge::GRAPH_SUCCESS; }
    ge::graphStatus SetDynUBufSize(uint32_t) { return ge::GRAPH_SUCCESS; }
    ge::graphStatus SetAicpuBlockDim(uint32_t) { return ge::GRAPH_SUCCESS; }
    ge::graphStatus SetTilingCond(int32_t) { return ge::GRAPH_SUCCESS; }

    mutable TilingData tiling;
    const char* struct_name = "";
    uint64_t key = 0;
    uint32_t block_dim = 0, schedule_mode = 0;
    bool clears_outputs = false;
    size_t workspaces[16] = {}, workspace_count = 0;
};

}  // namespace gert
