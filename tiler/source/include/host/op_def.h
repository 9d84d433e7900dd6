// OpDef, which only writes down what it is told, as JSON. Python reads the meaning from that.
#pragma once

namespace tiler_host {

std::string json(const char* text);
std::string json(bool value);
std::string json(int64_t value);
std::string json(double value);
std::string json(ge::DataType type);
std::string json(ge::Format format);
template <class T>
std::string json(const std::vector<T>& values) {
    std::string text;
    for (T value : values) text += (text.empty() ? "" : ",") + json(value);
    return "[" + text + "]";
}
extern template std::string json(const std::vector<ge::DataType>&);
extern template std::string json(const std::vector<ge::Format>&);

// A JSON object that keeps its keys in order. A value is JSON text or another such object.
class Notes {
public:
    Notes();
    Notes(const Notes& other);
    Notes& operator=(const Notes& other);
    ~Notes();
    void set(const char* key, const std::string& value);
    Notes& under(const char* key);
    std::string text() const;

private:
    struct Entries;
    Entries* entries_;
};

Notes& definitions();

}  // namespace tiler_host

#define FUNC_CHECK_SUPPORTED "check_supported"
namespace optiling {
struct OpCheckFuncHelper {
    template <class... Values> OpCheckFuncHelper(Values&&...) {}
};
}  // namespace optiling

namespace ops {

enum Option { IGNORE, OPTIONAL, REQUIRED, DYNAMIC, VIRTUAL };
enum class FormatCheckOption { DEFAULT, STRICT };
enum class DependScope { ALL, TILING };
enum class FollowType { ALL, DTYPE, FORMAT, SHAPE };
enum class CommentSection { CATEGORY, BRIEF, CONSTRAINTS, RESTRICTIONS, SEE, THIRDPARTYFWKCOMPAT };
enum class ScalarType { UINT64, INT64, UINT32, INT32, UINT16, INT16, UINT8, INT8, FLOAT32, FLOAT16 };

struct ScalarVar {
    template <class T> ScalarVar(ScalarType, T number) : value(number) {}
    double value;
};

#define TILER_NOTED(key, value) { return set(key, ::tiler_host::json(value)), *this; }
#define TILER_IGNORED(method) template <class... Values> auto& method(Values&&...) { return *this; }

// These three add no data to Notes, so that an entry of a Notes can be handed out as any of them.
struct OpParamDef : tiler_host::Notes {
    OpParamDef& ParamType(Option option) TILER_NOTED("option", int64_t(option))
    OpParamDef& DataType(const std::vector<ge::DataType>& types) TILER_NOTED("dtypes", types)
    OpParamDef& DataTypeList(const std::vector<ge::DataType>& types) TILER_NOTED("dtype_list", types)
    OpParamDef& Format(const std::vector<ge::Format>& formats) TILER_NOTED("formats", formats)
    OpParamDef& FormatList(const std::vector<ge::Format>& formats) TILER_NOTED("format_list", formats)
    OpParamDef& ValueDepend(Option, DependScope = DependScope::ALL) TILER_NOTED("host_reads", true)
    OpParamDef& Scalar() TILER_NOTED("scalar", true)
    OpParamDef& ScalarList() TILER_NOTED("scalar", true)
    OpParamDef& InitValue(uint64_t value) TILER_NOTED("initial", int64_t(value))
    OpParamDef& InitValue(const ScalarVar& scalar) TILER_NOTED("initial", scalar.value)
    OpParamDef& InitValue(const std::vector<ScalarVar>& scalars) TILER_NOTED("initial", scalars.at(0).value)
    OpParamDef& OutputShapeDependOnCompute() TILER_NOTED("computed_shape", true)
    OpParamDef& Follow(const char* name, FollowType type = FollowType::ALL) {
        if (type == FollowType::ALL || type == FollowType::DTYPE) set("dtype_of", tiler_host::json(name));
        if (type == FollowType::ALL || type == FollowType::SHAPE) set("shape_of", tiler_host::json(name));
        return *this;
    }
    OpParamDef& UnknownShapeFormat(const std::vector<ge::Format>&) { return *this; }
    OpParamDef& DataTypeForBinQuery(const std::vector<ge::DataType>&) { return *this; }
    OpParamDef& FormatForBinQuery(const std::vector<ge::Format>&) { return *this; }
    TILER_IGNORED(AutoContiguous) TILER_IGNORED(IgnoreContiguous) TILER_IGNORED(To) TILER_IGNORED(Version)
    TILER_IGNORED(Comment)
};

#define TILER_ATTR_TYPE(method, type, noted_as)                 \
    OpAttrDef& method() TILER_NOTED("type", #method)            \
    OpAttrDef& method(type value) { return method(), set("default", ::tiler_host::json(noted_as)), *this; }

struct OpAttrDef : tiler_host::Notes {
    OpAttrDef& AttrType(Option option) TILER_NOTED("option", int64_t(option))
    TILER_ATTR_TYPE(Bool, bool, value)
    TILER_ATTR_TYPE(Float, float, value)
    TILER_ATTR_TYPE(Int, int64_t, value)
    TILER_ATTR_TYPE(String, const char*, value)
    TILER_ATTR_TYPE(ListBool, std::vector<bool>, value)
    TILER_ATTR_TYPE(ListFloat, std::vector<float>, value)
    TILER_ATTR_TYPE(ListInt, std::vector<int64_t>, value)
    TILER_ATTR_TYPE(ListListInt, std::vector<std::vector<int64_t>>, value)
    TILER_IGNORED(Version) TILER_IGNORED(Comment)
};

struct OpAICoreConfig : tiler_host::Notes {
    OpAICoreConfig(const char* = "") {}
    OpParamDef& Input(const char* name) { return static_cast<OpParamDef&>(under("inputs").under(name)); }
    OpParamDef& Output(const char* name) { return static_cast<OpParamDef&>(under("outputs").under(name)); }
    OpAICoreConfig& ExtendCfgInfo(const char* key, const char* value) TILER_NOTED(key, value)
    TILER_IGNORED(DynamicCompileStaticFlag) TILER_IGNORED(DynamicFormatFlag) TILER_IGNORED(DynamicRankSupportFlag)
    TILER_IGNORED(DynamicShapeSupportFlag) TILER_IGNORED(NeedCheckSupportFlag) TILER_IGNORED(PrecisionReduceFlag)
};

struct OpAICoreDef {
    OpAICoreDef& SetTiling(tiler_host::TilingFunction function, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
        return gert::OpImplRegisterV2(op_type).Tiling(function, 0, file, line), *this;
    }
    OpAICoreDef& AddConfig(const char* family, const OpAICoreConfig& config = {}) {
        return tiler_host::definitions().under(op_type).under("configs").under(family) = config, *this;
    }
    TILER_IGNORED(SetCheckSupport) TILER_IGNORED(GetCheckSupport) TILER_IGNORED(SetOpSelectFormat) TILER_IGNORED(SetOpSupportInfo)
    TILER_IGNORED(SetOpSpecInfo) TILER_IGNORED(SetParamGeneralize) TILER_IGNORED(LaunchWithZeroEleOutputTensors)
    const char* op_type;
};

class OpDef {
public:
    explicit OpDef(const char* op_type) : core_{op_type}, noted_(&tiler_host::definitions().under(op_type)) {}
    OpParamDef& Input(const char* name) { return static_cast<OpAICoreConfig*>(noted_)->Input(name); }
    OpParamDef& Output(const char* name) { return static_cast<OpAICoreConfig*>(noted_)->Output(name); }
    OpAttrDef& Attr(const char* name) { return static_cast<OpAttrDef&>(noted_->under("attrs").under(name)); }
    OpAICoreDef& AICore() { return core_; }
    OpDef& SetInferShape(tiler_host::InferFunction function) {
        return gert::OpImplRegisterV2(core_.op_type).InferShape(function), *this;
    }
    TILER_IGNORED(SetInferDataType) TILER_IGNORED(SetInferShapeRange) TILER_IGNORED(Comment)
    TILER_IGNORED(FormatMatchMode) TILER_IGNORED(EnableFallBack)

private:
    OpAICoreDef core_;
    tiler_host::Notes* noted_;
};

}  // namespace ops

#define OP_ADD(op_type, ...) TILER_AT_LOAD = op_type(#op_type)
