// Logs and checks. Errors are kept, to say why a host refused a request. All else is dropped.
#pragma once

namespace tiler_host {

void log_error(const char* file, int line, const char* format, ...);
// Ends the host's run: it made a call that these headers only declare.
[[noreturn]] void unsupported(const char* name);

template <class T> T printable(T value) { return value; }
inline const char* printable(const std::string& text) { return text.c_str(); }

template <class Format, class... Values>
void error(const char* file, int line, const Format& format, const Values&... values) {
    log_error(file, line, printable(format), printable(values)...);
}

template <class T>
std::string text_of(const T& value) {
    if constexpr (std::is_convertible_v<T, std::string>) return value;
    else if constexpr (std::is_arithmetic_v<T>) return std::to_string(value);
    else return "?";
}

template <class Name, class... Parts>
void invalid(const char* file, int line, const char* what, const Name& name, const Parts&... parts) {
    std::string detail = text_of(name);
    ((detail += "; " + text_of(parts)), ...);
    log_error(file, line, "invalid %s of %s", what, detail.c_str());
}

}  // namespace tiler_host

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define OPBASE_API
#define ASCENDC_EXTERN_C
#define DLOG_DEBUG 0
#define DLOG_INFO 1
#define DLOG_WARN 2
#define DLOG_ERROR 3
constexpr int OP = 63;  // the module that operators log under
inline int CheckLogLevel(int, int) { return 0; }
// A repository with log macros of its own builds them on these, and on REPORT_INNER_ERR_MSG.
inline int AlogCheckDebugLevel(int, int) { return 0; }
#define AlogRecord(...) ((void)0)

#define OP_LOGD(...) ((void)0)
#define OP_LOGI(...) ((void)0)
#define OP_LOGW(...) ((void)0)
#define OP_EVENT(...) ((void)0)
#define D_OP_LOGD(...) ((void)0)
#define D_OP_LOGI(...) ((void)0)
#define D_OP_LOGW(...) ((void)0)
#define REPORT_INNER_ERR_MSG(code, ...) ::tiler_host::error(__FILE__, __LINE__, __VA_ARGS__)
#define OP_LOGE(op, ...) ::tiler_host::error(__FILE__, __LINE__, __VA_ARGS__)
#define D_OP_LOGE(op, ...) ::tiler_host::error(__FILE__, __LINE__, __VA_ARGS__)
#define OP_LOGE_WITHOUT_REPORT(op, ...) ::tiler_host::error(__FILE__, __LINE__, __VA_ARGS__)

#define OP_CHECK_IF(condition, log, action) \
    do {                                    \
        if (condition) {                    \
            log;                            \
            action;                         \
        }                                   \
    } while (0)
#define OP_CHECK_NULL_WITH_CONTEXT(context, pointer) \
    OP_CHECK_IF((pointer) == nullptr, OP_LOGE(context, "%s is null", #pointer), return ge::GRAPH_FAILED)

#define TILER_INVALID(what, ...) ::tiler_host::invalid(__FILE__, __LINE__, what, __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_INPUT_SHAPE(op, ...) TILER_INVALID("shape", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_ATTR(op, ...) TILER_INVALID("attr", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_ATTR_SIZE(op, ...) TILER_INVALID("size", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_INPUT(op, ...) TILER_INVALID("input", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_INPUT_SHAPESIZE(op, ...) TILER_INVALID("size", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_INPUT_FORMAT(op, ...) TILER_INVALID("format", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_INPUT_DTYPE(op, ...) TILER_INVALID("dtype", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPE(op, ...) TILER_INVALID("shape", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPE_WITH_REASON(op, ...) TILER_INVALID("shape", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPES_WITH_REASON(op, ...) TILER_INVALID("shape", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPEDIM(op, ...) TILER_INVALID("rank", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPEDIM_WITH_REASON(op, ...) TILER_INVALID("rank", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPEDIMS_WITH_REASON(op, ...) TILER_INVALID("rank", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPESIZE(op, ...) TILER_INVALID("size", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPESIZE_WITH_REASON(op, ...) TILER_INVALID("size", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPESIZES_WITH_REASON(op, ...) TILER_INVALID("size", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_FORMAT(op, ...) TILER_INVALID("format", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_FORMAT_WITH_REASON(op, ...) TILER_INVALID("format", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_FORMATS_WITH_REASON(op, ...) TILER_INVALID("format", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_DTYPE(op, ...) TILER_INVALID("dtype", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_DTYPE_WITH_REASON(op, ...) TILER_INVALID("dtype", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_DTYPES_WITH_REASON(op, ...) TILER_INVALID("dtype", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_VALUE(op, ...) TILER_INVALID("value", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_VALUE_WITH_REASON(op, ...) TILER_INVALID("value", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_VALUES_WITH_REASON(op, ...) TILER_INVALID("value", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_TENSORNUM(op, ...) TILER_INVALID("count", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_TENSORNUMS_WITH_REASON(op, ...) TILER_INVALID("count", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_LISTSIZE(op, ...) TILER_INVALID("length", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_LISTSIZE_WITH_REASON(op, ...) TILER_INVALID("length", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_STRIDE(op, ...) TILER_INVALID("stride", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_CONFIG(op, ...) TILER_INVALID("config", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_CONFIG_WITH_REASON(op, ...) TILER_INVALID("config", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_CONFIGS_WITH_REASON(op, ...) TILER_INVALID("config", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_ARGUMENT_WITH_REASON(op, ...) TILER_INVALID("argument", __VA_ARGS__)
