// IMPL_OP_OPTILING and IMPL_OP_INFERSHAPE, which note an operator's functions as its library loads.
#pragma once

namespace tiler_host {

using TilingFunction = uint32_t (*)(gert::TilingContext*);
using InferFunction = uint32_t (*)(gert::InferShapeContext*);
using ParseFunction = uint32_t (*)(gert::TilingParseContext*);

struct Functions {
    TilingFunction tiling = nullptr;
    InferFunction infer_shape = nullptr;
    ParseFunction parse = nullptr;
    std::shared_ptr<void> (*new_compile_info)() = nullptr;
    size_t compile_info_bytes = 0;
    const char* file = "";  // where the TilingFunc is registered
    int line = 0;
    std::vector<int32_t> value_inputs;
    std::vector<int32_t> computed_outputs;  // those whose shapes the kernel decides
};

Functions& functions_of(const char* op_type);

}  // namespace tiler_host

namespace gert {

enum TilingPlacement { TILING_ON_HOST, TILING_ON_AICPU };

class OpImplRegisterV2 {
public:
    using Self = OpImplRegisterV2;
    using TilingKernelFunc = tiler_host::TilingFunction;
    using InferShapeKernelFunc = tiler_host::InferFunction;

    explicit OpImplRegisterV2(const char* op_type) : noted_(&tiler_host::functions_of(op_type)) {}
    Self& Tiling(TilingKernelFunc function, size_t = 0, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
        return noted_->tiling = function, noted_->file = file, noted_->line = line, *this;
    }
    template <class Info> Self& TilingParse(tiler_host::ParseFunction function) {
        noted_->new_compile_info = [] { return std::shared_ptr<void>(new Info()); };
        noted_->compile_info_bytes = sizeof(Info);
        return noted_->parse = function, *this;
    }
    template <class Info> Self& TilingParse(uint32_t (*function)(KernelContext*)) {
        return TilingParse<Info>(reinterpret_cast<tiler_host::ParseFunction>(function));
    }
    Self& InferShape(InferShapeKernelFunc function) { return noted_->infer_shape = function, *this; }
    Self& InputsDataDependency(std::initializer_list<int32_t> ports);
    Self& TilingInputsDataDependency(std::initializer_list<int32_t> ports, std::initializer_list<TilingPlacement> = {}) {
        return InputsDataDependency(ports);
    }
    Self& OutputShapeDependOnCompute(std::initializer_list<int32_t> ports);
    Self& HostInputs(std::initializer_list<int32_t>) { return *this; }
    Self& InferDataType(uint32_t (*)(InferDataTypeContext*)) { return *this; }
    Self& InferShapeRange(uint32_t (*)(InferShapeRangeContext*)) { return *this; }
    Self& InferOutDataTypeSameWithFirstInput() { return *this; }
    Self& GenSimplifiedKey(uint32_t (*)(TilingContext*, char*)) { return *this; }
    template <class... Values> Self& PrivateAttr(const char*, Values...) { return *this; }

private:
    tiler_host::Functions* noted_;
};

}  // namespace gert

#define TILER_JOIN_NOW(a, b) a##b
#define TILER_JOIN(a, b) TILER_JOIN_NOW(a, b)
#define TILER_AT_LOAD static const auto TILER_JOIN(tiler_at_load_, __COUNTER__)
#define IMPL_OP(op_type) TILER_AT_LOAD = ::gert::OpImplRegisterV2(#op_type)
#define IMPL_OP_OPTILING(op_type) IMPL_OP(op_type)
#define IMPL_OP_INFERSHAPE(op_type) IMPL_OP(op_type)
