// Statuses, element types and formats, and the checked C functions of securec.h.
#pragma once

using std::map, std::string, std::vector;  // as the toolkit's headers do, which hosts rely on

using errno_t = int;
using UINT32 = uint32_t;
#define EOK 0
errno_t memset_s(void* to, size_t room, int byte, size_t count);
errno_t memcpy_s(void* to, size_t room, const void* from, size_t count);
errno_t strcpy_s(char* to, size_t room, const char* from);
errno_t strcat_s(char* to, size_t room, const char* from);
#define sprintf_s snprintf
#define snprintf_s(to, room, count, ...) snprintf(to, room, __VA_ARGS__)

namespace ge {

using graphStatus = uint32_t;
using Status = uint32_t;
using char_t = char;
using float32_t = float;
using float64_t = double;
constexpr graphStatus GRAPH_SUCCESS = 0, SUCCESS = 0;
constexpr graphStatus GRAPH_FAILED = 0xFFFFFFFF, FAILED = 0xFFFFFFFF;
constexpr graphStatus GRAPH_PARAM_INVALID = 50331649, GRAPH_PARAM_OUT_OF_RANGE = 50331644, GRAPH_NULL_PTR = 50331538;
constexpr int64_t UNKNOWN_DIM = -1, UNKNOWN_DIM_NUM = -2;
// GetSizeByDataType gives this plus the bits, for a type that is narrower than a byte.
constexpr int32_t kDataTypeSizeBitOffset = 1000;

#define TILER_GE_TYPE(name, number, bits) DT_##name = number,
#define TILER_GE_FORMAT(name, number) FORMAT_##name = number,
enum DataType { TILER_DATA_TYPES(TILER_GE_TYPE) };
enum Format { TILER_FORMATS(TILER_GE_FORMAT) };

int GetSizeByDataType(DataType type);
int64_t GetSizeInBytes(int64_t elements, DataType type);
inline int32_t GetPrimaryFormat(int32_t format) { return format & 0xff; }

class AscendString {
public:
    AscendString(const char* text = "") : text_(text) {}
    const char* GetString() const { return text_.c_str(); }
    size_t GetLength() const { return text_.size(); }
    bool operator==(const AscendString& other) const { return text_ == other.text_; }
    bool operator<(const AscendString& other) const { return text_ < other.text_; }

private:
    std::string text_;
};

struct TypeUtils {
    static bool GetDataTypeLength(DataType type, uint32_t& bytes);
    static std::string DataTypeToSerialString(DataType type);
    static std::string FormatToSerialString(Format format);
    static AscendString DataTypeToAscendString(DataType type) { return DataTypeToSerialString(type).c_str(); }
    static AscendString FormatToAscendString(Format format) { return FormatToSerialString(format).c_str(); }
};

// The shape that the scratch-size queries take.
class Shape {
public:
    Shape() = default;
    Shape(const std::vector<int64_t>& dims) : dims_(dims) {}
    size_t GetDimNum() const { return dims_.size(); }
    int64_t GetDim(size_t index) const { return index < dims_.size() ? dims_[index] : 0; }
    graphStatus SetDim(size_t index, int64_t size) { return dims_.at(index) = size, GRAPH_SUCCESS; }
    std::vector<int64_t> GetDims() const { return dims_; }
    int64_t GetShapeSize() const;

private:
    std::vector<int64_t> dims_;
};

const char* GetFormatName(Format format);

// What an OpDef's check of support is given. Tiler never calls one, so these have no bodies.
struct TensorDesc {
    Shape GetShape() const;
    Shape GetOriginShape() const;
    DataType GetDataType() const;
    Format GetFormat() const;
    Format GetOriginFormat() const;
};
struct Operator {
    TensorDesc GetInputDesc(uint32_t index) const;
    TensorDesc GetOutputDesc(uint32_t index) const;
    TensorDesc GetInputDescByName(const char* name) const;
    TensorDesc GetOutputDescByName(const char* name) const;
    template <class T> graphStatus GetAttr(const char* name, T& value) const;
};

}  // namespace ge
