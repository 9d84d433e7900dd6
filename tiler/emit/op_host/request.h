#ifndef TILER_OP_REQUEST_1
#define TILER_OP_REQUEST_1

namespace tiler_op_host {

enum Kind { kDtype, kShape, kValues, kInteger, kAxis, kFloat, kBoolean, kOption };
enum Side { kInput, kOutput, kAttr };

// One part of a request, and where the context has it.
struct Source {
    const char* name;
    Kind kind;
    Side side;
    size_t index;  // in the OpDef
    double least, most;
    bool required;
    std::vector<double> fallback;  // for an operator that lacks it
    std::vector<const char*> options;
    std::vector<ge::DataType> dtypes;  // one for each option
};

// A value read from the context. `at[0]` is a list's last entry, and entries past `length` are 1. A
// float is held as its bits, and an option or a dtype as its index among the options.
struct Value { size_t length; int64_t at[kMaxRank]; };

template <class Get>
Reason Fill(const Source& source, size_t length, const Get& get, Value& value)
{
    if (length > kMaxRank) return "has too many entries";
    value.length = source.kind == kShape ? std::max<size_t>(length, 1) : length;  // a scalar is [1]
    std::fill(value.at, value.at + kMaxRank, 1);
    double elements = 1;
    for (size_t i = 0; i < length; ++i) {
        const double number = double(get(i));
        if (source.kind == kShape && number == 0) return "is empty, so there is nothing to launch";
        if (!(number >= source.least && number <= source.most)) {
            char text[96];
            std::snprintf(text, sizeof text, "has %.9g, outside %.9g to %.9g", number, source.least, source.most);
            return text;
        }
        const float single = float(number);
        uint32_t bits = 0;
        std::memcpy(&bits, &single, sizeof bits);
        value.at[length - 1 - i] = source.kind == kFloat ? int64_t(bits) : int64_t(number);
        elements *= number;
    }
    return source.kind == kShape && elements > double(kMaxElements) ? "has over 2^40 elements" : "";
}

template <class T>
Reason FillFrom(const Source& source, const T* numbers, size_t length, Value& value)
{
    return Fill(source, length, [=](size_t i) { return numbers[i]; }, value);
}

inline Reason Absent(const Source& source, Value& value)
{
    return source.required ? "is missing" : FillFrom(source, source.fallback.data(), source.fallback.size(), value);
}

template <class Is, class Text>
Reason Pick(const Source& source, const Is& is, const Text& found, Value& value)
{
    for (size_t place = 0; place < source.options.size(); ++place) {
        if (is(place)) return FillFrom(source, &place, 1, value);
    }
    Reason reason = "is " + found() + ", and it was generated for";
    for (const char* option : source.options) reason += Reason(" ") + option;
    return reason;
}

inline Reason ReadAttr(Context* context, const Source& source, Value& value)
{
    const auto* attrs = context->GetAttrs();
    const size_t index = source.index;
    if (attrs == nullptr || index >= attrs->GetAttrNum() || attrs->GetStr(index) == nullptr) return Absent(source, value);
    if (source.kind == kFloat) return FillFrom(source, attrs->GetFloat(index), 1, value);
    if (source.kind == kBoolean) return FillFrom(source, attrs->GetBool(index), 1, value);
    if (source.kind == kShape || source.kind == kValues) {
        return FillFrom(source, attrs->GetListInt(index)->GetData(), attrs->GetListInt(index)->GetSize(), value);
    }
    if (source.kind != kOption) return FillFrom(source, attrs->GetInt(index), 1, value);
    const char* text = attrs->GetStr(index);
    const auto is = [&](size_t place) { return std::strcmp(text, source.options[place]) == 0; };
    return Pick(source, is, [&] { return Reason(text); }, value);
}

inline Reason ReadValues(Context* context, const Source& source, Value& value)
{
    const auto* tensor = context->GetOptionalInputTensor(source.index);
    if (tensor == nullptr || tensor->GetAddr() == nullptr || tensor->GetPlacement() == gert::kOnDeviceHbm) {
        return "is not on the host; give its input ValueDepend, or TilingInputsDataDependency";
    }
    const size_t length = size_t(tensor->GetShapeSize());
    if (source.kind != kValues && length != 1) return "must have one element";
    const ge::DataType dtype = tensor->GetDataType();
    if (dtype == ge::DT_INT32) return FillFrom(source, tensor->GetData<int32_t>(), length, value);
    if (dtype == ge::DT_INT64) return FillFrom(source, tensor->GetData<int64_t>(), length, value);
    if (dtype == ge::DT_FLOAT && source.kind == kFloat) return FillFrom(source, tensor->GetData<float>(), length, value);
    return source.kind == kFloat ? "must be float32, int32 or int64" : "must be int32 or int64";
}

inline Reason Read(Context* context, const Source& source, Value& value)
{
    if (source.side == kAttr) return ReadAttr(context, source, value);
    // The optional forms count as the OpDef does, whichever inputs before this one are absent.
    const size_t i = source.index;
    const bool output = source.side == kOutput;
    const auto* shape = output ? context->GetOutputShape(i) : i == 0 ? context->GetInputShape(0) : context->GetOptionalInputShape(i);
    const auto* about = output ? context->GetOutputDesc(i) : i == 0 ? context->GetInputDesc(0) : context->GetOptionalInputDesc(i);
    const bool present = shape != nullptr && about != nullptr;
    if (source.kind == kBoolean) return FillFrom(source, &present, 1, value);
    if (!present) return Absent(source, value);
    if (source.kind == kShape) {
        const auto& stored = shape->GetStorageShape();
        return Fill(source, stored.GetDimNum(), [&](size_t axis) { return stored.GetDim(axis); }, value);
    }
    if (source.kind != kDtype) return ReadValues(context, source, value);
    const auto is = [&](size_t place) { return about->GetDataType() == source.dtypes[place]; };
    return Pick(source, is, [&] { return "ge::DataType " + std::to_string(int(about->GetDataType())); }, value);
}

// What picks a row: a list's length, or a value that the generated code takes as a constant.
inline int64_t KeyOf(const Source& source, const Value& value)
{
    if (source.kind == kShape || source.kind == kValues) return int64_t(value.length);
    return source.kind == kInteger || source.kind == kFloat ? 0 : value.at[0];
}

inline std::string Shown(const Source& source, const Value& value)
{
    std::string text = std::string(source.name) + "=";
    if (!source.options.empty()) return text + source.options[size_t(value.at[0])];
    if (source.kind == kFloat) {
        char number[32];
        std::snprintf(number, sizeof number, "%g", tiler_support::float_of_bits(value.at[0]));
        return text + number;
    }
    for (size_t i = value.length; i > 0; --i) text += std::to_string(value.at[i - 1]) + (i > 1 ? "," : "");
    return text;
}

// Drops the axes of 1 from all shapes, and joins neighbours along which each of them varies alike.
inline Reason MergeAxes(const std::vector<Source>& sources, size_t target, Value* values)
{
    const Value whole = values[target];
    uint64_t repeats[kMaxRank] = {};  // for each axis, the shapes that have a 1 there
    for (size_t i = 0; i < sources.size(); ++i) {
        for (size_t axis = 0; sources[i].kind == kShape && axis < kMaxRank; ++axis) {
            const int64_t size = values[i].at[axis];
            if (size != 1 && size != whole.at[axis]) return Shown(sources[i], values[i]) + " does not broadcast";
            if (size == 1) repeats[axis] |= uint64_t(1) << i % 64;
        }
    }
    for (size_t i = 0; i < sources.size(); ++i) {
        if (sources[i].kind != kShape) continue;
        Value merged{0, {}};
        std::fill(merged.at, merged.at + kMaxRank, 1);
        for (size_t axis = 0, last = 0; axis < kMaxRank; ++axis) {
            if (whole.at[axis] == 1) continue;
            merged.length += merged.length == 0 || repeats[axis] != repeats[last];
            merged.at[merged.length - 1] *= values[i].at[axis];
            last = axis;
        }
        merged.length = std::max<size_t>(merged.length, 1);
        values[i] = merged;
    }
    return {};
}

// One form of request. `sizes_of` gives its problem's `count` sizes, or false if it is another form.
template <size_t SOURCES>
struct Row {
    int16_t keys[SOURCES];
    bool (*sizes_of)(const Value* v, int64_t* sizes);
    size_t count, problem, dtypes;  // the last is a place in Operator::dtypes
    Search search;
};

struct Winner {
    int64_t dtype;
    size_t problem;
    std::vector<int64_t> sizes;
    TilerLaunch launch;
    const char* data;
    size_t size;
};

// The dtypes that one tensor may have. With none, it must be absent.
struct Typed {
    Side side;
    size_t index;
    std::vector<ge::DataType> dtypes;
    const char* names;
};

struct Operator {
    const char* kernel;
    Chip chip;
    std::vector<Source> sources;  // the first two are the first input's dtype and shape
    std::vector<size_t> same_shape;  // inputs that must have the first one's
    std::vector<std::vector<Typed>> dtypes;  // other tensors must have the first input's
    bool pointwise;                // whether all tensors must be in `dtypes`, and of one shape
    std::vector<size_t> ignored_attrs;
    std::vector<size_t> any_rank;  // sources that count as [1] if they have one element
    int broadcast_to;              // the source that all shapes broadcast to, or -1
    bool plain_layout;             // whether a blocked format, such as FRACTAL_NZ, is refused
    const char* unplaced;          // attrs whose place the kernel does not say
    std::vector<Winner> winners;
};

inline bool IsRead(const Operator& op, Side side, size_t index)
{
    return std::any_of(op.sources.begin(), op.sources.end(), [=](const Source& s) { return s.side == side && s.index == index; });
}

// A context gives its attrs no names or types. What shows a wrong or a missing index= is that the
// operator then has an attr, or a one-element integer input, which nothing reads.
inline Reason RequirePlaces(Context* context, const Operator& op)
{
    const bool unplaced = op.unplaced[0] != 0;
    const auto unsaid = [&] {
        return Reason("the kernel file does not say where the operator has ") + op.unplaced + "; give each index=, tensor= or constant=True";
    };
    const bool reads_attrs = std::any_of(op.sources.begin(), op.sources.end(), [](const Source& s) { return s.side == kAttr; });
    for (size_t i = 0; (unplaced || reads_attrs) && context->GetAttrs() != nullptr && i < context->GetAttrs()->GetAttrNum(); ++i) {
        if (IsRead(op, kAttr, i) || std::count(op.ignored_attrs.begin(), op.ignored_attrs.end(), i) > 0) continue;
        if (unplaced) return unsaid();
        return "nothing reads attr " + std::to_string(i) + "; check each index= in the kernel file, or list it in its Host's ignored_attrs";
    }
    for (size_t i = 0; unplaced && i < context->GetComputeNodeInfo()->GetIrInputsNum(); ++i) {
        const auto* about = context->GetOptionalInputDesc(i);
        if (about == nullptr || context->GetOptionalInputShape(i) == nullptr || IsRead(op, kInput, i)) continue;
        const bool whole = about->GetDataType() == ge::DT_INT32 || about->GetDataType() == ge::DT_INT64;
        if (whole && context->GetOptionalInputShape(i)->GetStorageShape().GetShapeSize() == 1) return unsaid();
    }
    return {};
}

// `first` has the first input's dtype and shape.
inline Reason RequireTensor(Context* context, const Operator& op, const std::vector<Typed>& listed, const Value* first, Side side, size_t i)
{
    const auto* shape = side == kOutput ? context->GetOutputShape(i) : context->GetOptionalInputShape(i);
    const auto* about = side == kOutput ? context->GetOutputDesc(i) : context->GetOptionalInputDesc(i);
    if (shape == nullptr || about == nullptr) return {};
    if (op.plain_layout && shape->GetStorageShape() != shape->GetOriginShape()) return "is not in the format ND";
    const auto is_this = [=](const auto& each) { return each.side == side && each.index == i; };
    const auto typed = std::find_if(listed.begin(), listed.end(), is_this);
    const bool is_listed = typed != listed.end();
    if (op.pointwise && !is_listed && side == kInput && shape->GetStorageShape().GetShapeSize() == 1) return {};
    if (is_listed ? typed->dtypes.empty() : op.pointwise) return "is there, but the kernel has no such tensor";
    if (op.pointwise || (side == kInput && std::count(op.same_shape.begin(), op.same_shape.end(), i) > 0)) {
        const auto& stored = shape->GetStorageShape();
        Value own;
        const Reason why = Fill(op.sources[1], stored.GetDimNum(), [&](size_t axis) { return stored.GetDim(axis); }, own);
        if (!why.empty() || !std::equal(own.at, own.at + kMaxRank, first[1].at)) {
            return "must have the first input's " + Shown(op.sources[1], first[1]);
        }
    }
    const ge::DataType dtype = about->GetDataType();
    if (is_listed) {
        return std::count(typed->dtypes.begin(), typed->dtypes.end(), dtype) > 0 ? Reason() : Reason("must be ") + typed->names;
    }
    const auto reads_dtype = [&](const Source& s) { return is_this(s) && s.kind != kShape && s.kind != kBoolean; };
    if (dtype == op.sources[0].dtypes[size_t(first[0].at[0])] || std::any_of(op.sources.begin(), op.sources.end(), reads_dtype)) return {};
    return "must have the first input's " + Shown(op.sources[0], first[0]) + ", unless the kernel file's Host gives its dtypes";
}

inline Reason RequireTensors(Context* context, const Operator& op, const std::vector<Typed>& listed, const Value* first)
{
    for (const Side side : {kInput, kOutput}) {
        const size_t count = side == kInput ? context->GetComputeNodeInfo()->GetIrInputsNum() : context->GetComputeNodeOutputNum();
        for (size_t i = 0; i < count; ++i) {
            const Reason why = RequireTensor(context, op, listed, first, side, i);
            if (!why.empty()) return (side == kInput ? "input " : "output ") + std::to_string(i) + " " + why;
        }
    }
    return {};
}

inline Reason ReadAll(Context* context, const Operator& op, Value* values)
{
    if (context == nullptr || context->GetComputeNodeInfo() == nullptr) return "there is no context";
    for (size_t i = 0; i < op.sources.size(); ++i) {
        const Source& source = op.sources[i];
        if (Reason why = Read(context, source, values[i]); !why.empty()) return source.name + (" " + why);
    }
    for (size_t i : op.any_rank) {
        if (std::count(values[i].at, values[i].at + kMaxRank, 1) == kMaxRank) values[i].length = 1;
    }
    return RequirePlaces(context, op);
}

template <size_t MOST_SIZES, size_t SOURCES, size_t ROWS>
ge::graphStatus Tile(Context* context, const Operator& op, const Row<SOURCES> (&rows)[ROWS])
{
    Value values[SOURCES];
    Reason why = ReadAll(context, op, values);
    if (!why.empty()) return Refuse(op.kernel, why);
    const Value first[] = {values[0], values[1]};  // before its axes are merged
    if (op.broadcast_to >= 0) why = MergeAxes(op.sources, size_t(op.broadcast_to), values);
    if (!why.empty()) return Refuse(op.kernel, why);
    int64_t keys[SOURCES], sizes[MOST_SIZES + 2];
    for (size_t i = 0; i < SOURCES; ++i) keys[i] = KeyOf(op.sources[i], values[i]);

    const Row<SOURCES>* row = std::find_if(rows, rows + ROWS, [&](const Row<SOURCES>& each) {
        return std::equal(keys, keys + SOURCES, each.keys) && each.sizes_of(values, sizes);
    });
    if (row == rows + ROWS) {
        why = "the kernel does not take it, or the function was generated for others";
    } else if (why = RequireTensors(context, op, op.dtypes[row->dtypes], first); why.empty()) {
        why = Launch(context, op.chip, sizes, row->count, [&](const int64_t* asked, Answer& answer) {
            for (const Winner& winner : op.winners) {
                if (winner.dtype != keys[0] || winner.problem != row->problem) continue;
                if (!std::equal(winner.sizes.begin(), winner.sizes.end(), asked)) continue;
                answer.launch = winner.launch;
                answer.Keep(winner.data, winner.size);
                return true;
            }
            return row->search(asked, answer);
        });
    }
    if (why.empty()) return ge::GRAPH_SUCCESS;
    Reason request;
    for (size_t i = 0; i < SOURCES; ++i) request += (i > 0 ? " " : "") + Shown(op.sources[i], values[i]);
    return Refuse(op.kernel, request + ": " + why);
}

}  // namespace tiler_op_host

#endif
