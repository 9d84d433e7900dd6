// Ops::Base: the helpers that the hosts of the operator libraries share.
#pragma once

namespace Ops::Base {

template <class T> using IfInteger = std::enable_if_t<std::is_integral_v<T>, T>;
template <class T> IfInteger<T> FloorDiv(T a, T b) { return b == 0 ? a : a / b; }
template <class T> IfInteger<T> FloorAlign(T a, T b) { return b == 0 ? 0 : a / b * b; }
template <class T> IfInteger<T> CeilDiv(T a, T b) { return b == 0 ? a : a / b + (a % b != 0 && (a < 0) == (b < 0)); }
template <class T> IfInteger<T> CeilAlign(T a, T b) {
    T aligned;
    return __builtin_mul_overflow(CeilDiv(a, b), b, &aligned) ? std::numeric_limits<T>::max() : aligned;
}
template <class T> bool IsFloatEqual(T a, T b) { return a == b || std::fabs(a - b) <= std::numeric_limits<T>::epsilon(); }

template <class Context> platform_ascendc::PlatformAscendC platform_of(const Context* context) {
    return platform_ascendc::PlatformAscendC(context->GetPlatformInfo());
}
template <class Context> uint32_t GetAivCoreNum(const Context* context) { return platform_of(context).GetCoreNumAiv(); }
template <class Context> uint32_t GetAicCoreNum(const Context* context) { return platform_of(context).GetCoreNumAic(); }
template <class Context> uint32_t GetWorkspaceSize(const Context* context) { return platform_of(context).GetLibApiWorkSpaceSize(); }
template <class Context> uint32_t GetUbSize(const Context* context) {
    uint64_t bytes;
    return platform_of(context).GetCoreMemSize(platform_ascendc::CoreMemType::UB, bytes), bytes;
}
template <class Context> uint32_t GetUbBlockSize(const Context*) { return 32; }
template <class Context> uint32_t GetVRegSize(const Context*) { return 256; }
template <class Context> uint32_t GetCacheLineSize(const Context*) { return 256; }
template <class Context> uint32_t GetSectorCacheLineSize(const Context*) { return 128; }
template <class Context> uint32_t GetSimtMaxThreadNum(const Context*) { return 2048; }
template <class Context> uint32_t GetNddmaDcacheSize(const Context*) { return 8192; }
// A template, so that an operator library's own function of this name is preferred.
template <class Context> bool IsRegbaseSocVersion(const Context* context) {
    return platform_of(context).GetCurNpuArch() == NpuArch::DAV_3510;
}

std::string ToString(ge::DataType type);
std::string ToString(ge::Format format);
std::string ToString(const gert::Shape& shape);
std::string ToString(const std::vector<const gert::Shape*>& shapes);
template <class T> const char* GetOpInfo(const T&) { return ""; }
inline const char* GetSafeStr(const char* text) { return text; }

template <class = void> const gert::Shape& EnsureNotScalar(const gert::Shape& shape) {
    static const gert::Shape one{1};
    return shape.IsScalar() ? one : shape;
}
bool IsUnknownRank(const gert::Shape& shape);
bool IsUnknownShape(const gert::Shape& shape);
void SetUnknownRank(gert::Shape& shape);
void SetUnknownShape(int64_t rank, gert::Shape& shape);
template <class Rank, class Axis> bool CheckAxisBounds(Rank rank, Axis axis) {
    return -int64_t(rank) <= int64_t(axis) && int64_t(axis) < int64_t(rank);
}

template <class T> bool GetValueToShape(const gert::Tensor* tensor, gert::Shape& shape) {
    const T* values = tensor->GetData<T>();
    shape.SetScalar();
    for (int64_t i = 0; values && i < tensor->GetShapeSize(); ++i) shape.AppendDim(values[i]);
    return values != nullptr;
}
bool integers_of(const gert::Tensor* tensor, gert::Shape& values);
template <class Context> bool GetConstIntToShape(const Context* context, int64_t index, gert::Shape& shape) {
    return integers_of(context->GetInputTensor(index), shape);
}
template <class Context, class T> bool GetConstInt(const Context* context, int64_t index, T& value) {
    gert::Shape values;
    return GetConstIntToShape(context, index, values) && (value = values[0], true);
}

bool BroadcastShape(const gert::Shape* a, const gert::Shape* b, gert::Shape* out);
bool BroadcastShape(const std::vector<const gert::Shape*>& shapes, gert::Shape* out);
ge::graphStatus InferShape4Elewise(gert::InferShapeContext* context);
ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context);
ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context, size_t inputs);
ge::graphStatus InferShape4Reduce(gert::InferShapeContext* context);
ge::graphStatus reduced(const gert::Shape& shape, const std::vector<int64_t>& axes, bool keep, gert::Shape* out);
template <class T> ge::graphStatus ReduceDimsWithKeepDims(const gert::Shape* shape, const T* axes, int32_t count, gert::Shape* out) {
    return reduced(*shape, {axes, axes + count}, true, out);
}
template <class T> ge::graphStatus ReduceDimsWithoutKeepDims(const gert::Shape* shape, const T* axes, int32_t count, gert::Shape* out) {
    return reduced(*shape, {axes, axes + count}, false, out);
}
template <class T> ge::graphStatus ReduceDims(const gert::Shape* shape, const gert::Tensor* axes, int32_t count, bool keep, gert::Shape* out) {
    return reduced(*shape, {axes->GetData<T>(), axes->GetData<T>() + count}, keep, out);
}

float half_value(uint16_t bits);
uint16_t half_bits(float value);
uint16_t bfloat16_bits(float value);

struct fp16_t {
    fp16_t(uint16_t bits = 0) : val(bits) {}
    template <class T> fp16_t(T number) : val(half_bits(number)) {}
    float toFloat() const { return half_value(val); }
    operator float() const { return toFloat(); }
    uint16_t val;
};

struct bfloat16 {
    bfloat16(float number = 0) : value(bfloat16_bits(number)) {}
    operator float() const { return __builtin_bit_cast(float, uint32_t(value) << 16); }
    uint16_t value;
};

struct AiCoreParams {
    uint64_t ubSize = 0, numBlocks = 0, aicNum = 0, l1Size = 0, l0aSize = 0, l0bSize = 0, l0cSize = 0;
};

struct CompileInfoCommon {
    uint32_t aivNum, aicNum;
    uint64_t ubSize, l1Size, l0aSize, l0bSize, l0cSize, l2CacheSize;
    int64_t coreNum;
    int32_t socVersion;
    uint32_t rsvd;
};

// One way to tile an operator. A registry tries each in turn, until one is capable.
class TilingBaseClass {
public:
    explicit TilingBaseClass(gert::TilingContext* context) : context_(context) {}
    virtual ~TilingBaseClass() = default;
    virtual void Reset(gert::TilingContext* context) { context_ = context; }
    ge::graphStatus DoTiling();

protected:
    virtual ge::graphStatus GetShapeAttrsInfo() = 0;
    virtual ge::graphStatus GetPlatformInfo() = 0;
    virtual bool IsCapable() = 0;
    virtual ge::graphStatus DoOpTiling() = 0;
    virtual ge::graphStatus DoLibApiTiling() = 0;
    virtual ge::graphStatus GetWorkspaceSize() = 0;
    virtual ge::graphStatus PostTiling() = 0;
    virtual uint64_t GetTilingKey() const = 0;
    virtual void DumpTilingInfo() {}

    gert::TilingContext* context_;
    std::unique_ptr<platform_ascendc::PlatformAscendC> ascendcPlatform_;
    uint32_t blockDim_ = 0;
    uint64_t workspaceSize_ = 0, tilingKey_ = 0;
    AiCoreParams aicoreParams_;
};

}  // namespace Ops::Base
