// The bodies of the toolkit's functions. They are built once, and linked into every host.
#include "host.h"

errno_t memset_s(void* to, size_t room, int byte, size_t count) {
    return to ? (memset(to, byte, std::min(room, count)), count > room ? ERANGE : EOK) : EINVAL;
}
errno_t memcpy_s(void* to, size_t room, const void* from, size_t count) {
    return !to || !from ? EINVAL : count > room ? ERANGE : (memmove(to, from, count), EOK);
}
errno_t strcpy_s(char* to, size_t room, const char* from) { return memcpy_s(to, room, from, strlen(from) + 1); }
errno_t strcat_s(char* to, size_t room, const char* from) { return strcpy_s(to + strlen(to), room - strlen(to), from); }

namespace ge {

static int bits_of(DataType type) {
#define TILER_BITS(name, number, bits) if (type == number) return bits;
    TILER_DATA_TYPES(TILER_BITS)
    return 0;
}
int GetSizeByDataType(DataType type) {
    const int bits = bits_of(type);
    return bits == 0 ? -1 : bits % 8 ? kDataTypeSizeBitOffset + bits : bits / 8;
}
int64_t GetSizeInBytes(int64_t elements, DataType type) { return (elements * bits_of(type) + 7) / 8; }
bool TypeUtils::GetDataTypeLength(DataType type, uint32_t& bytes) {
    return bits_of(type) && (bytes = GetSizeByDataType(type));
}
std::string TypeUtils::DataTypeToSerialString(DataType type) {
#define TILER_TYPE_TEXT(name, number, bits) if (type == number) return "DT_" #name;
    TILER_DATA_TYPES(TILER_TYPE_TEXT)
    return "UNDEFINED";
}
std::string TypeUtils::FormatToSerialString(Format format) { return GetFormatName(format); }
const char* GetFormatName(Format format) {
#define TILER_FORMAT_TEXT(name, number) if (format == number) return #name;
    TILER_FORMATS(TILER_FORMAT_TEXT)
    return "RESERVED";
}
int64_t Shape::GetShapeSize() const {
    return dims_.empty() ? 0 : std::accumulate(dims_.begin(), dims_.end(), int64_t{1}, std::multiplies<>());
}

}  // namespace ge

namespace gert {

using tiler_host::usage;

void Shape::SetDim(size_t index, int64_t size) {
    if (index < kMaxDimNum) dims_[index] = size, rank_ = std::max(rank_, index + 1);
}
const int64_t& Shape::operator[](size_t index) const {
    ++usage.questions, usage.past_rank += index >= rank_;
    return index < kMaxDimNum ? dims_[index] : kInvalidDimValue;
}
int64_t Shape::GetShapeSize() const {
    ++usage.questions;
    int64_t size = 1;
    for (size_t i = 0; i < rank_; ++i) {
        if (__builtin_mul_overflow(size, dims_[i], &size)) return kInvalidDimValue;
    }
    return size;
}
bool Shape::operator==(const Shape& other) const {
    ++usage.questions;
    return rank_ == other.rank_ && std::equal(dims_, dims_ + rank_, other.dims_);
}
const void* Tensor::GetAddr() const {
    if (!values) usage.wanted_values = port + 1;
    return values;
}
const void* RuntimeAttrs::at(size_t index) const {
    return ++usage.questions, index < pointers.size() ? pointers[index] : nullptr;
}

}  // namespace gert

gert::Tensor* tiler_host::Side::at(size_t index) const {
    return ++usage.questions, index < tensors.size() ? &tensors[index] : nullptr;
}
gert::Tensor* tiler_host::Side::in_port(size_t port, size_t index) const {
    return port < ports.size() && index < ports[port].count ? at(ports[port].start + index) : nullptr;
}

namespace Ops::Base {

using ge::GRAPH_FAILED, ge::GRAPH_SUCCESS, gert::InferShapeContext, gert::Shape;

std::string ToString(ge::DataType type) { return ge::TypeUtils::DataTypeToSerialString(type); }
std::string ToString(ge::Format format) { return ge::TypeUtils::FormatToSerialString(format); }
std::string ToString(const Shape& shape) {
    std::string text;
    for (size_t i = 0; i < shape.GetDimNum(); ++i) text += (i ? ", " : "") + std::to_string(shape[i]);
    return "[" + text + "]";
}
std::string ToString(const std::vector<const Shape*>& shapes) {
    std::string text;
    for (const Shape* shape : shapes) text += (text.empty() ? "" : ", ") + ToString(*shape);
    return "[" + text + "]";
}

bool IsUnknownRank(const Shape& shape) { return shape == Shape{ge::UNKNOWN_DIM_NUM}; }
bool IsUnknownShape(const Shape& shape) {
    for (size_t i = 0; i < shape.GetDimNum(); ++i) {
        if (shape[i] == ge::UNKNOWN_DIM) return true;
    }
    return false;
}
void SetUnknownRank(Shape& shape) { shape = {ge::UNKNOWN_DIM_NUM}; }
void SetUnknownShape(int64_t rank, Shape& shape) {
    for (shape.SetScalar(); rank > 0; --rank) shape.AppendDim(ge::UNKNOWN_DIM);
}

bool integers_of(const gert::Tensor* tensor, Shape& values) {
    switch (tensor ? tensor->dtype : ge::DT_UNDEFINED) {
        case ge::DT_INT32: return GetValueToShape<int32_t>(tensor, values);
        case ge::DT_UINT32: return GetValueToShape<uint32_t>(tensor, values);
        case ge::DT_INT64: case ge::DT_UINT64: return GetValueToShape<int64_t>(tensor, values);
        default: return false;
    }
}

bool BroadcastShape(const Shape* a, const Shape* b, Shape* out) {
    if (a->GetDimNum() < b->GetDimNum()) std::swap(a, b);
    Shape both = *a;
    for (size_t i = 0, at = a->GetDimNum() - b->GetDimNum(); i < b->GetDimNum(); ++i, ++at) {
        if (both[at] == 1) both[at] = (*b)[i];
        else if ((*b)[i] != 1 && (*b)[i] != both[at]) return false;
    }
    return *out = both, true;
}
bool BroadcastShape(const std::vector<const Shape*>& shapes, Shape* out) {
    Shape all;
    for (const Shape* shape : shapes) {
        if (!shape || !BroadcastShape(&all, shape, &all)) return false;
    }
    return *out = all, true;
}
ge::graphStatus InferShape4Broadcast(InferShapeContext* context, size_t inputs) {
    std::vector<const Shape*> shapes;
    for (size_t i = 0; i < inputs; ++i) shapes.push_back(context->GetInputShape(i));
    return BroadcastShape(shapes, context->GetOutputShape(0)) ? GRAPH_SUCCESS : GRAPH_FAILED;
}
ge::graphStatus InferShape4Broadcast(InferShapeContext* context) { return InferShape4Broadcast(context, 2); }
ge::graphStatus InferShape4Elewise(InferShapeContext* context) {
    for (size_t i = 0; i < context->GetComputeNodeOutputNum(); ++i) *context->GetOutputShape(i) = *context->GetInputShape(0);
    return GRAPH_SUCCESS;
}

ge::graphStatus reduced(const Shape& shape, const std::vector<int64_t>& axes, bool keep, Shape* out) {
    const int64_t rank = shape.GetDimNum();
    std::set<int64_t> gone;
    for (int64_t axis : axes) {
        if (!CheckAxisBounds(rank, axis)) return GRAPH_FAILED;
        gone.insert(axis < 0 ? axis + rank : axis);
    }
    Shape left;
    for (int64_t i = 0; i < rank; ++i) {
        if (keep || !gone.count(i)) left.AppendDim(gone.count(i) ? 1 : shape[i]);
    }
    return *out = left, GRAPH_SUCCESS;
}
ge::graphStatus InferShape4Reduce(InferShapeContext* context) {
    Shape axes;
    const bool* keep = context->GetAttrs()->GetBool(0);
    if (!keep || !GetConstIntToShape(context, 1, axes)) return GRAPH_FAILED;
    return reduced(*context->GetInputShape(0), {&axes[0], &axes[0] + axes.GetDimNum()}, *keep, context->GetOutputShape(0));
}

float half_value(uint16_t bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                                      : std::ldexp(fraction + (exponent ? 1024 : 0), std::max(exponent, 1) - 25);
    return bits >> 15 ? -size : size;
}
uint16_t half_bits(float value) {
    const int sign = std::signbit(value) << 15;
    if (!(std::fabs(value) < 65520)) return sign | (std::isnan(value) ? 0x7e00 : 0x7c00);
    const int exponent = value == 0 ? -14 : std::max(std::ilogb(value), -14);
    return sign | (((exponent + 14) << 10) + std::lrint(std::ldexp(std::fabs(value), 10 - exponent)));
}
uint16_t bfloat16_bits(float value) {
    const uint32_t bits = __builtin_bit_cast(uint32_t, value);
    return std::isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

ge::graphStatus TilingBaseClass::DoTiling() {
    ge::graphStatus status;
    if ((status = GetShapeAttrsInfo()) || (status = GetPlatformInfo())) return status;
    if (!IsCapable()) return ge::GRAPH_PARAM_INVALID;
    if ((status = DoOpTiling()) || (status = DoLibApiTiling()) || (status = GetWorkspaceSize()) || (status = PostTiling())) return status;
    return context_->SetTilingKey(GetTilingKey());
}

}  // namespace Ops::Base

void tiler_host::require_2201(const char* query) {
    if (platform_ascendc::PlatformAscendCManager::GetInstance()->GetCurNpuArch() != NpuArch::DAV_2201) unsupported(query);
}
void tiler_host::copies_of_source(const char* query, uint32_t copies, int64_t bytes, uint32_t& most, uint32_t& least) {
    require_2201(query), least = copies * 256, most = std::max<int64_t>(copies * bytes, least);
}

namespace AscendC {

using Ops::Base::CeilAlign, tiler_host::require_2201;

void GetPowerMaxMinTmpSize(const ge::Shape& base, const ge::Shape& exponent, bool integers, uint32_t width, bool,
                           uint32_t& most, uint32_t& least) {
    require_2201(__func__);
    const std::vector<int64_t> scalar{1};
    const uint32_t with_scalar = base.GetDims() == scalar || exponent.GetDims() == scalar;
    const uint32_t copies = integers ? 6 + with_scalar : width == 4 ? 4 + with_scalar : 14;
    const uint32_t bytes = std::max(base.GetShapeSize(), exponent.GetShapeSize()) * width, extra = integers ? 0 : 256;
    least = copies * 64 * width + extra, most = std::max(copies * bytes + extra, least);
}

void GetBroadCastMaxMinTmpSize(const platform_ascendc::PlatformAscendC&, const ge::Shape& from, const ge::Shape& to,
                               uint32_t width, bool, uint32_t& most, uint32_t& least) {
    require_2201(__func__);
    const int64_t given = from.GetShapeSize(), made = to.GetShapeSize(), rows = to.GetDim(0), columns = to.GetDim(1);
    // Bytes are broadcast as float16.
    const int64_t cast = width == 1 ? 2 * (CeilAlign<int64_t>(given, 16) + CeilAlign<int64_t>(made, 16)) : 0;
    if (given == made || given == 1) {
        most = least = cast ? cast + 32 : 0;
    } else if (from.GetDim(1) != 1) {
        most = least = cast + 32;
    } else {
        const int64_t wide = std::max(width, 2u), lanes = 32 / wide;
        const int64_t padded_row = columns % lanes ? CeilAlign(columns, lanes) * wide : 0;
        least = cast + lanes * (32 + padded_row), most = cast + CeilAlign<int64_t>(rows, 8) * 32 + rows * padded_row;
    }
}

// The length that a first step of pairwise adding leaves of `count`.
static int64_t folded(int64_t count, bool may_halve) {
    const int64_t power = int64_t{1} << (63 - __builtin_clzll(count | 1));
    return power == count && may_halve ? power / 2 : power;
}
static uint32_t folded_rows(const ge::Shape& shape, int64_t width) {
    return folded(shape.GetDim(0), shape.GetDim(0) > 1) * CeilAlign<int64_t>(shape.GetDim(1) * width, 32);
}
void GetReduceSumMaxMinTmpSize(const ge::Shape& shape, ge::DataType, ReducePattern pattern, bool, bool reuse,
                               uint32_t& most, uint32_t& least) {
    const int64_t rows = shape.GetDim(0), columns = shape.GetDim(1);
    most = least = reuse ? 0 : pattern != ReducePattern::AR ? folded_rows(shape, 4) : columns <= 64 ? 0 : rows * folded(columns, rows > 1) * 4;
}
void GetReduceMaxMaxMinTmpSize(const ge::Shape& shape, ge::DataType type, ReducePattern pattern, bool, bool reuse,
                               uint32_t& most, uint32_t& least) {
    const int64_t width = ge::GetSizeByDataType(type), row = shape.GetDim(1) * width;
    most = least = reuse ? 0 : pattern != ReducePattern::AR ? folded_rows(shape, width) : shape.GetDim(0) * (row <= 32 ? 0 : row < 256 ? 32 : 256);
}

static uint32_t row_length(const ge::Shape& shape) { return shape.GetDim(shape.GetDimNum() - 1); }
static uint32_t row_count(const ge::Shape& shape) { return Ops::Base::FloorDiv<int64_t>(shape.GetShapeSize(), row_length(shape)); }
uint32_t GetSoftMaxMinTmpSize(const ge::Shape& shape, uint32_t width, bool) {
    return require_2201(__func__), 4 * (32 / width + row_length(shape) + 64);
}
uint32_t GetSoftMaxGradMinTmpSize(const ge::Shape& shape, uint32_t width, bool front, bool) {
    return require_2201(__func__), 4 * (width == 2 ? 3 * row_length(shape) + 96 : row_length(shape) + (front ? 72 : 80));
}
uint32_t GetSoftMaxMaxTmpSize(const ge::Shape& shape, uint32_t width, bool reuse) {
    return row_count(shape) * GetSoftMaxMinTmpSize(shape, width, reuse);
}
uint32_t GetSoftMaxGradMaxTmpSize(const ge::Shape& shape, uint32_t width, bool front, bool reuse) {
    return row_count(shape) * GetSoftMaxGradMinTmpSize(shape, width, front, reuse);
}
void split_softmax(const ge::Shape& shape, uint32_t width, uint32_t rows_at_once, void* tiling) {
    const uint32_t rows = row_count(shape), length = row_length(shape), lanes = 32 / width;
    uint32_t step = rows_at_once >= rows ? rows : rows_at_once > 8 ? rows_at_once / 8 * 8 : rows_at_once;
    if (step > 8 && rows % 8 == 0 && length % 64 == 0) {  // the fast path takes equal steps of under 16K elements
        while (rows % step) step -= 8;
        while (step * length >= 16384) step /= 2;
    }
    const uint32_t steps = step ? rows / step : 0, tail = step ? rows % step : 0;
    const tiling::SoftMaxTiling split{rows, length, rows * length, rows, lanes, rows * lanes, step, length, step * length,
                                      step, lanes, step * lanes, steps, tail, tail * length, tail * lanes};
    memcpy(tiling, &split, sizeof(split));
    tiler_host::changed(tiling);
}

}  // namespace AscendC
