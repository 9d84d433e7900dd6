inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }
inline int64_t minimum(int64_t a, int64_t b) { return a < b ? a : b; }
inline int64_t maximum(int64_t a, int64_t b) { return a > b ? a : b; }

using Context = gert::TilingContext;
using Dims = std::initializer_list<int64_t>;

// The tests that the Holds functions below make of a request.
inline bool Has(const gert::StorageShape* shape, Dims dims) {
    if (shape == nullptr || shape->GetStorageShape().GetDimNum() != dims.size()) return false;
    size_t axis = 0;
    for (int64_t dim : dims) {
        if (shape->GetStorageShape().GetDim(axis++) != dim) return false;
    }
    return true;
}

inline bool Has(const gert::StorageShape* shape, const gert::StorageShape* like) {
    return shape != nullptr && shape->GetStorageShape() == like->GetStorageShape();
}

// The first input, or the first output of an operator that has no input.
inline const gert::StorageShape* Leading(const Context* context) {
    return context->GetComputeNodeInputNum() > 0 ? context->GetInputShape(0) : context->GetOutputShape(0);
}

inline bool Is(const gert::CompileTimeTensorDesc* tensor, ge::DataType dtype) {
    return tensor != nullptr && tensor->GetDataType() == dtype;
}

template <class T, class U>
bool Equal(const T* values, size_t count, std::initializer_list<U> expected) {
    if (count != expected.size() || (values == nullptr && count != 0)) return false;
    for (U value : expected) {
        if (*values++ != static_cast<T>(value)) return false;
    }
    return true;
}

template <class T, class U>
bool Attr(const Context* context, size_t index, U expected) {
    const gert::RuntimeAttrs* attrs = context->GetAttrs();
    return attrs != nullptr && Equal(attrs->GetAttrPointer<T>(index), 1, {expected});
}

inline bool TextAttr(const Context* context, size_t index, const char* expected) {
    const char* text = context->GetAttrs() == nullptr ? nullptr : context->GetAttrs()->GetStr(index);
    return text != nullptr && std::strcmp(text, expected) == 0;
}

inline bool ListAttr(const Context* context, size_t index, Dims expected) {
    auto list = context->GetAttrs() == nullptr ? nullptr : context->GetAttrs()->GetListInt(index);
    return list != nullptr && Equal(list->GetData(), list->GetSize(), expected);
}

template <class T>
bool Holds(const gert::Tensor* tensor, Dims expected) {
    return tensor != nullptr &&
           Equal(tensor->GetData<T>(), static_cast<size_t>(tensor->GetShapeSize()), expected);
}

// A new value for a field of the tiling struct. It is found by its offset, so that this header needs
// no definition of the struct.
struct Field {
    size_t offset, bytes;
    int64_t value;
    bool fits;
};

template <class T>
Field At(size_t offset, int64_t value) {
    const bool sign_fits = value >= 0 || std::numeric_limits<T>::is_signed;
    return {offset, sizeof(T), value, sign_fits && static_cast<int64_t>(static_cast<T>(value)) == value};
}

// Writes all of the fields, or none if one of them cannot hold its value.
inline bool Put(Context* context, std::initializer_list<Field> fields) {
    for (const Field& field : fields) {
        if (!field.fits) return false;
    }
    uint8_t* data = static_cast<uint8_t*>(context->GetRawTilingData()->GetData());
    for (const Field& field : fields) {
        const uint8_t* low_bytes = reinterpret_cast<const uint8_t*>(&field.value);
        std::copy(low_bytes, low_bytes + field.bytes, data + field.offset);
    }
    return true;
}

// Makes the first workspace at least so large.
inline bool Reserve(Context* context, int64_t bytes) {
    const size_t count = context->GetWorkspaceNum();
    size_t* sizes = context->GetWorkspaceSizes(count == 0 ? 1 : count);
    if (sizes != nullptr) sizes[0] = std::max(count == 0 ? 0 : sizes[0], static_cast<size_t>(bytes));
    return sizes != nullptr;
}

// The chip that the operator's own TilingFunc is shown on this thread: `cores` of the real chip's
// `all_cores`, and `hidden_ub_bytes` less than its `all_ub_bytes`.
struct Pretence {
    int64_t cores, all_cores;
    uint64_t hidden_ub_bytes, all_ub_bytes;
    const void* compile_info;  // in the place of the context's, if not null
};

inline Pretence& pretence() {
    static thread_local Pretence value = {1, 1, 0, 0, nullptr};  // the real chip
    return value;
}

// The pretence ends with the call, even if `own` throws.
inline ge::graphStatus RunPretending(const Pretence& shown, Context* context, ge::graphStatus (*own)(Context*)) {
    struct Restorer {
        Pretence before;
        ~Restorer() { pretence() = before; }
    } restorer = {pretence()};
    pretence() = shown;
    return own(context);
}

inline uint32_t ShownCores(uint32_t cores) {
    return static_cast<uint32_t>(minimum(cores, maximum(cores * pretence().cores / pretence().all_cores, 1)));
}

// Takes the place of PlatformAscendC in the files that include this header.
class Platform : public platform_ascendc::PlatformAscendC {
public:
    using Real = platform_ascendc::PlatformAscendC;
    explicit Platform(fe::PlatFormInfos* info) : Real(info) {}
    Platform(const Real& real) : Real(real) {}
    uint32_t GetCoreNum() const { return ShownCores(Real::GetCoreNum()); }
    uint32_t GetCoreNumAiv() const { return ShownCores(Real::GetCoreNumAiv()); }
    uint32_t GetCoreNumAic() const { return ShownCores(Real::GetCoreNumAic()); }
    void GetCoreMemSize(const platform_ascendc::CoreMemType& type, uint64_t& bytes) const {
        Real::GetCoreMemSize(type, bytes);
        const uint64_t hidden = type == platform_ascendc::CoreMemType::UB ? pretence().hidden_ub_bytes : 0;
        if (bytes > hidden) bytes -= hidden;
    }
};

// Wraps each call of GetCompileInfo.
template <class Info>
const Info* Shown(const Info* real) {
    return pretence().compile_info == nullptr ? real : static_cast<const Info*>(pretence().compile_info);
}

// A number in a CompileInfo: a count of cores, or else the reported UB plus `ub_excess`.
struct Kept {
    size_t offset, bytes;
    bool is_ub;
    int64_t ub_excess;
};

// Runs `own` on a copy of its CompileInfo that holds the pretended chip, since other threads may
// read the real one. It fails if a number is not the platform's, as in a struct of another layout.
template <class Info>
ge::graphStatus RunWithShown(Context* context, ge::graphStatus (*own)(Context*), std::initializer_list<Kept> numbers) {
    const Info* real = context->GetCompileInfo<Info>();
    const bool pretends = pretence().cores != pretence().all_cores || pretence().hidden_ub_bytes != 0;
    if (real == nullptr || !pretends) return own(context);
    const platform_ascendc::PlatformAscendC chip(context->GetPlatformInfo());
    Pretence with_copy = pretence();
    Info shown = *real;
    for (const Kept& kept : numbers) {
        if (kept.offset + kept.bytes > sizeof(Info)) return ge::GRAPH_FAILED;
        uint32_t value = 0;
        uint8_t* low_bytes = reinterpret_cast<uint8_t*>(&value);
        uint8_t* place = reinterpret_cast<uint8_t*>(&shown) + kept.offset;
        std::copy(place, place + kept.bytes, low_bytes);
        const bool is_the_platforms = kept.is_ub ? value - kept.ub_excess == static_cast<int64_t>(with_copy.all_ub_bytes)
                                                 : value == with_copy.all_cores || value == chip.GetCoreNumAic();
        if (!is_the_platforms || (kept.is_ub && value <= pretence().hidden_ub_bytes)) return ge::GRAPH_FAILED;
        value = kept.is_ub ? value - static_cast<uint32_t>(pretence().hidden_ub_bytes) : ShownCores(value);
        std::copy(low_bytes, low_bytes + kept.bytes, place);
    }
    with_copy.compile_info = &shown;
    return RunPretending(with_copy, context, own);
}

// Rewrites the split of `total` elements, within so many cores and bytes of UB. The platform has
// `missing_bytes` less UB than the chip that was searched.
using Rewrite = void (*)(Context* context, int64_t total, int64_t split, int64_t most_cores, int64_t ub_bytes,
                         int64_t missing_bytes);

// The requests that differ only in size. `holds` is given the elements of the leading tensor.
// `was_run`, if not null, says whether the search ran a tiling key's kernel for a pretended chip.
struct Family {
    bool (*holds)(const Context* context, int64_t total);
    Rewrite rewrite;
    bool (*was_run)(uint64_t key);
};

// A plan tiles a family's sizes from `least` to `most`. Split 0 shows the operator's own TilingFunc a
// chip with fewer cores or less UB. Splits 1 (even) and 2 (aligned to 512 B) rewrite the fields that it filled.
// A plan that only avoids a fault may have `remainders`: bit n is set if it is for the sizes with size % 32 == n.
struct Plan {
    int64_t least, most, split, cores, ub_bytes;
    size_t family;
    uint32_t remainders;
};

template <class T>
struct List {
    const T *first, *last;
    const T* begin() const { return first; }
    const T* end() const { return last; }
};

// What depends on this copy's search is static, since another copy may be loaded in the same process.
static inline ge::graphStatus Follow(Context* context, ge::graphStatus (*own)(Context*), const Plan& plan,
                                     int64_t total, const Family& family) {
    const platform_ascendc::PlatformAscendC chip(context->GetPlatformInfo());
    uint64_t reported = 0;
    chip.GetCoreMemSize(platform_ascendc::CoreMemType::UB, reported);
    const int64_t all_cores = chip.GetCoreNumAiv(), all_ub = static_cast<int64_t>(reported);
    const bool was_searched = chip.GetSocVersion() == kVersion && all_cores > 0 && all_ub <= kUbBytes;
    if (!was_searched || (plan.split != 0 && family.rewrite == nullptr)) return own(context);
    const int64_t cores = plan.cores >= kCores ? all_cores : minimum(plan.cores, all_cores);
    const int64_t ub_bytes = minimum(plan.ub_bytes, all_ub);
    if (plan.split != 0) {
        const ge::graphStatus status = own(context);
        if (status == ge::GRAPH_SUCCESS) family.rewrite(context, total, plan.split, cores, ub_bytes, kUbBytes - all_ub);
        return status;
    }
    const uint64_t first_key = context->GetTilingKey();
    const bool first_atomic = context->NeedAtomic();
    const Pretence shown = {cores, all_cores, static_cast<uint64_t>(all_ub - ub_bytes), reported, nullptr};
    const ge::graphStatus status = RunPretending(shown, context, own);
    if (status == ge::GRAPH_SUCCESS && (family.was_run == nullptr || family.was_run(context->GetTilingKey()))) {
        return status;
    }
    // The host tiles again, for the real chip. It may count on the defaults of what it does not set.
    context->SetTilingKey(first_key);
    context->SetNeedAtomic(first_atomic);
    if (context->GetRawTilingData() != nullptr) context->GetRawTilingData()->SetDataSize(0);
    return own(context);
}

#ifdef TILER_TUNING
// `tiler tune --operator` names a plan in the environment, and reads back that it was taken.
inline bool PlanToTry(Plan& plan) {
    const char* names[] = {"TILER_CHOICE_SPLIT", "TILER_CHOICE_CORES", "TILER_CHOICE_UB_BYTES"};
    int64_t* values[] = {&plan.split, &plan.cores, &plan.ub_bytes};
    for (int i = 0; i < 3; ++i) {
        const char* text = std::getenv(names[i]);
        if (text == nullptr || (*values[i] = std::strtoll(text, nullptr, 10)) < (i == 0 ? 0 : 1)) return false;
    }
    return true;
}

inline void WriteReceipt(Context* context, int64_t total) {
    const char* path = std::getenv("TILER_RECEIPT");
    std::FILE* file = path == nullptr ? nullptr : std::fopen(path, "a");
    if (file == nullptr) return;
    const auto* leading = context->GetComputeNodeInputNum() > 0 ? context->GetInputDesc(0) : context->GetOutputDesc(0);
    std::fprintf(file, "%lld %d %u\n", static_cast<long long>(total), static_cast<int>(leading->GetDataType()),
                 static_cast<unsigned>(context->GetBlockDim()));
    std::fclose(file);
}
#endif

// `sizes` are the plans for one size each, in order of size. They go before the `ranges`.
static inline ge::graphStatus Dispatch(Context* context, ge::graphStatus (*own)(Context*), List<Family> families,
                                       List<Plan> sizes, List<Plan> ranges) {
    if (context == nullptr || context->GetPlatformInfo() == nullptr || Leading(context) == nullptr) return own(context);
    const int64_t total = Leading(context)->GetStorageShape().GetShapeSize();
    // The two differ for a view or a padded format, which no search has run.
    if (total < 1 || total != Leading(context)->GetOriginShape().GetShapeSize()) return own(context);
#ifdef TILER_TUNING
    Plan tried = {};
    for (const Family& family : families) {
        if (!family.holds(context, total) || !PlanToTry(tried)) continue;
        const ge::graphStatus status = Follow(context, own, tried, total, family);
        WriteReceipt(context, total);
        return status;
    }
#endif
    sizes.first = std::partition_point(sizes.first, sizes.last, [&](const Plan& plan) { return plan.most < total; });
    sizes.last = std::partition_point(sizes.first, sizes.last, [&](const Plan& plan) { return plan.least <= total; });
    for (const List<Plan>& plans : {sizes, ranges}) {
        for (const Plan& plan : plans) {
            if (total < plan.least || total > plan.most) continue;
            if (plan.remainders != 0 && (plan.remainders >> total % 32 & 1) == 0) continue;
            const Family& family = families.first[plan.family];
            if (family.holds(context, total)) return Follow(context, own, plan, total, family);
        }
    }
    return own(context);
}
