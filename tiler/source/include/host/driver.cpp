// What Python calls: it describes the library's operators, and runs their InferShape and TilingFunc.
// tiler/source/host.py holds the other side of each struct and encoding here.
#include "host.h"

#include <csetjmp>
#include <csignal>
#include <cstdarg>
#include <dlfcn.h>
#include <execinfo.h>
#include <list>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>

namespace tiler_host {

enum Status : int64_t { DONE, REFUSED, CRASHED, HUNG, UNSUPPORTED };
constexpr int MOST_FRAMES = 24, MOST_SECONDS = 2;

struct Result {
    int64_t status, block_dim;
    uint64_t key, workspace_bytes;
    int64_t schedule_mode, clears_outputs, size;
    const void* data;
    const char *struct_name, *log;
    Usage usage;
    int64_t frames[MOST_FRAMES];  // where it stopped, as offsets in this library; the rest are 0
};

Usage usage;
static Result result;
static std::string error_log, printed;
static fe::PlatFormInfos platform;
static sigjmp_buf way_out;

// What the library notes as it loads. Each is made on first use, since files load in any order.

struct Notes::Entries {
    std::string value;
    std::list<std::pair<std::string, Notes>> members;
};
Notes::Notes() : entries_(new Entries) {}
Notes::Notes(const Notes& other) : entries_(new Entries(*other.entries_)) {}
Notes& Notes::operator=(const Notes& other) { return *entries_ = *other.entries_, *this; }
Notes::~Notes() { delete entries_; }
void Notes::set(const char* key, const std::string& value) { under(key).entries_->value = value; }
Notes& Notes::under(const char* key) {
    for (auto& [name, member] : entries_->members) {
        if (name == key) return member;
    }
    return entries_->members.emplace_back(key, Notes()).second;
}
std::string Notes::text() const {
    std::string text;
    for (auto& [name, member] : entries_->members) text += (text.empty() ? "" : ",") + json(name.c_str()) + ":" + member.text();
    return entries_->value.empty() ? "{" + text + "}" : entries_->value;
}

std::string json(const char* text) {
    std::string quoted = "\"";
    for (; *text; ++text) quoted += (*text == '"' || *text == '\\' ? "\\" : "") + std::string(1, *text);
    return quoted + "\"";
}
std::string json(bool value) { return value ? "true" : "false"; }
std::string json(int64_t value) { return std::to_string(value); }
std::string json(double value) {
    char text[32];
    // The fewest digits that give the same float.
    for (int digits = 6; digits <= 9 && (digits == 6 || strtof(text, nullptr) != float(value)); ++digits) {
        snprintf(text, sizeof(text), "%.*g", digits, value);
    }
    return std::isfinite(value) ? text : std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
}
std::string json(ge::DataType type) { return json(Ops::Base::ToString(type).c_str()); }
std::string json(ge::Format format) { return json(Ops::Base::ToString(format).c_str()); }
template std::string json(const std::vector<ge::DataType>&);
template std::string json(const std::vector<ge::Format>&);

static Notes& library() {
    static Notes notes;
    return notes;
}
Notes& definitions() { return library().under("definitions"); }
int note_field(const char* owner, const char* name, const char* type, int64_t count) {
    return library().under("structs").under(owner).set(name, "[" + json(type) + "," + json(count) + "]"), 0;
}
int note_struct_of(const char* op_type, const char* name) { return library().under("struct_of").set(op_type, json(name)), 0; }

static std::map<std::string, Functions>& all_functions() {
    static std::map<std::string, Functions> functions;
    return functions;
}
Functions& functions_of(const char* op_type) { return all_functions()[op_type]; }

// One run of a host function.

struct Mirror {
    const char* object;
    size_t bytes;
    void* target;
};
static std::vector<Mirror> mirrors;
void mirror_at(const void* object, size_t bytes, void* target) {
    if (target) mirrors.push_back({static_cast<const char*>(object), bytes, target}), changed(object);
}
void changed(const void* member) {
    for (auto [object, bytes, target] : mirrors) {
        if (object <= member && member < object + bytes) memcpy(target, object, bytes);
    }
}

void log_error(const char* file, int line, const char* format, ...) {
    char text[512];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof(text), format, values);
    va_end(values);
    std::replace(text, text + strlen(text), '\n', ' ');
    if (error_log.size() < 4096) error_log += std::string(file) + ":" + std::to_string(line) + ": " + text + "\n";
}

// Some hosts give the reason for a refusal only by printf, so what they print is kept.
extern "C" int printf(const char* format, ...) {
    char text[512];
    va_list values;
    va_start(values, format);
    const int length = vsnprintf(text, sizeof(text), format, values);
    va_end(values);
    if (printed.size() > 1 << 16) printed.erase(0, 1 << 15);
    return printed += text, length;
}

// The first line that says "error", since callers add vaguer ones. Without one, the last line.
static std::string printed_reason() {
    std::istringstream lines(printed);
    std::string reason;
    for (std::string line; !strcasestr(reason.c_str(), "error") && std::getline(lines, line);) {
        if (!line.empty()) reason = line;
    }
    return reason;
}

static void* frames[MOST_FRAMES];
static Status stopped_as;
static const char* cause;

[[noreturn]] static void leave(Status status, const char* why) {
    // Walking a stack that the host has overwritten can crash too. The frames found until then stay.
    if (!cause) stopped_as = status, cause = why, backtrace(frames, MOST_FRAMES);
    siglongjmp(way_out, stopped_as);
}
void unsupported(const char* name) { leave(UNSUPPORTED, name); }
static void on_signal(int number) {
    if (number == SIGVTALRM) leave(HUNG, "does not return");
    leave(CRASHED, number == SIGFPE ? "divides by zero" : number == SIGABRT ? "aborts" : "uses a bad address");
}

// The host runs on a stack of its own, between two pages that it cannot touch. Overrunning a local
// array then stops at the guilty line, where it would have overwritten the Python process's stack.
static void on_own_stack(void (*function)()) {
    constexpr size_t STACK_BYTES = 8 << 20, GUARD_BYTES = 64 << 10;
    static char* const stack = [] {
        char* start = static_cast<char*>(mmap(nullptr, STACK_BYTES + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        return mprotect(start + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE), start + GUARD_BYTES;
    }();
    static ucontext_t caller, callee;
    getcontext(&callee);
    callee.uc_stack = {stack, 0, STACK_BYTES}, callee.uc_link = &caller;
    makecontext(&callee, function, 0);
    swapcontext(&caller, &callee);
}

// Runs `work`, which returns a graphStatus, and turns a crash or a hang into a result.
template <class Work>
static const Result* guarded(Work work) {
    static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGVTALRM};
    [[maybe_unused]] static const int unwinder_loaded = backtrace(frames, 1);  // which cannot be done in a handler
    struct sigaction action = {}, before[std::size(signals)];
    action.sa_handler = on_signal, action.sa_flags = SA_NODEFER | SA_ONSTACK;
    static char handler_stack[256 << 10];
    stack_t for_handler = {handler_stack, 0, sizeof(handler_stack)}, stack_before;
    sigaltstack(&for_handler, &stack_before);
    for (size_t i = 0; i < std::size(signals); ++i) sigaction(signals[i], &action, &before[i]);
    const itimerval limit = {{}, {MOST_SECONDS, 0}}, off = {};
    setitimer(ITIMER_VIRTUAL, &limit, nullptr);
    result = {}, usage = {}, error_log.clear(), printed.clear(), mirrors.clear();
    cause = nullptr, std::fill_n(frames, MOST_FRAMES, nullptr);
    if (const int status = sigsetjmp(way_out, 0)) {
        result.status = status, error_log = cause;
        Dl_info ours, theirs;
        dladdr(&result, &ours);
        for (int i = 0, kept = 0; i < MOST_FRAMES && frames[i]; ++i) {
            if (dladdr(frames[i], &theirs) && theirs.dli_fbase == ours.dli_fbase) result.frames[kept++] = (char*)frames[i] - (char*)ours.dli_fbase;
        }
    } else {
        static Work* current;
        current = &work;
        on_own_stack([] {
            try {
                result.status = (*current)() == ge::GRAPH_SUCCESS ? DONE : REFUSED;
            } catch (const std::exception& error) {
                result.status = CRASHED, error_log = std::string("throws: ") + error.what();
            }
        });
        if (result.status == REFUSED && error_log.empty()) error_log = printed_reason();
    }
    setitimer(ITIMER_VIRTUAL, &off, nullptr);
    for (size_t i = 0; i < std::size(signals); ++i) sigaction(signals[i], &before[i], nullptr);
    sigaltstack(&stack_before, nullptr);
    result.log = error_log.c_str(), result.usage = usage;
    return &result;
}

// A request, read from 64-bit words. A text or an array is its length in bytes, then its bytes.
class Request {
public:
    explicit Request(const int64_t* words) : next_(words) {
        node.type = static_cast<const char*>(bytes());
        for (Side* side : {&node.inputs, &node.outputs}) {
            for (int64_t port = 0, ports = *next_++; port < ports; ++port) {
                side->ports.push_back({side->tensors.size(), size_t(*next_)});
                for (int64_t left = *next_++; left > 0; --left) side->tensors.push_back(tensor(port));
            }
        }
        for (int64_t left = *next_++; left > 0; --left) node.attrs.pointers.push_back(attr());
    }

    template <class Context> Context context() const {
        Context made;
        made.node = &node, made.platform = &platform;
        return made;
    }

    gert::ComputeNodeInfo node;

private:
    const void* bytes() {
        const int64_t size = *next_++, *start = next_;
        next_ += size / 8 + 1;  // there is always a zero after the last byte
        return start;
    }
    gert::ContinuousVector list() { return {size_t(*next_++), bytes()}; }

    gert::Tensor tensor(int64_t port) {
        gert::Tensor made;
        made.port = port, made.dtype = ge::DataType(*next_++), made.format.format = ge::Format(*next_++);
        for (int64_t left = *next_++; left > 0; --left) made.shape.MutableOriginShape().AppendDim(*next_++);
        made.shape.MutableStorageShape() = made.shape.GetOriginShape();
        if (*next_++) made.values = bytes();
        return made;
    }

    const void* attr() {
        const int64_t depth = *next_++;
        if (depth == 0) return bytes();
        gert::ContinuousVectorVector& kept = lists_.emplace_back();
        for (int64_t left = depth == 1 ? 1 : *next_++; left > 0; --left) kept.rows.push_back(list());
        return depth == 1 ? static_cast<const void*>(kept.Get(0)) : &kept;
    }

    const int64_t* next_;
    std::list<gert::ContinuousVectorVector> lists_;
};

extern "C" const char* tiler_describe() {
    for (auto& [op_type, noted] : all_functions()) {
        Notes& entry = library().under("functions").under(op_type.c_str());
        entry.set("tiling", json(bool(noted.tiling))), entry.set("infer_shape", json(bool(noted.infer_shape)));
        entry.set("file", json(noted.file)), entry.set("line", json(int64_t{noted.line}));
        entry.set("value_inputs", json(std::vector<int64_t>(noted.value_inputs.begin(), noted.value_inputs.end())));
        entry.set("computed_outputs", json(std::vector<int64_t>(noted.computed_outputs.begin(), noted.computed_outputs.end())));
    }
    static const std::string text = library().text();
    return text.c_str();
}

// The result's data is each output's rank and then its dimensions.
extern "C" const Result* tiler_infer(const int64_t* words, const Chip* chip) {
    platform.chip = *chip;
    const Request request(words);
    return guarded([&] {
        auto context = request.context<gert::InferShapeContext>();
        const ge::graphStatus status = functions_of(request.node.type).infer_shape(&context);
        static std::vector<int64_t> shapes;
        shapes.clear();
        for (gert::Tensor& output : request.node.outputs.tensors) {
            gert::Shape& shape = output.shape.MutableOriginShape();
            shapes.push_back(std::min(shape.GetDimNum(), shape.kMaxDimNum));
            shapes.insert(shapes.end(), &shape[0], &shape[0] + shapes.back());
        }
        result.data = shapes.data(), result.size = shapes.size() * sizeof(int64_t);
        return status;
    });
}

static std::shared_ptr<void> compile_info;

// Fills a new `compile_info`, if the operator has a TilingParse.
static ge::graphStatus parse(const Request& request) {
    const Functions& functions = functions_of(request.node.type);
    compile_info = functions.parse ? functions.new_compile_info() : nullptr;
    auto context = request.context<gert::TilingParseContext>();
    context.compile_info = compile_info.get();
    return functions.parse ? functions.parse(&context) : ge::GRAPH_SUCCESS;
}

// The result's data is the CompileInfo.
extern "C" const Result* tiler_parse(const int64_t* words, const Chip* chip) {
    platform.chip = *chip;
    const Request request(words);
    return guarded([&] {
        const ge::graphStatus status = parse(request);
        result.data = compile_info.get(), result.size = functions_of(request.node.type).compile_info_bytes;
        return status;
    });
}

extern "C" const Result* tiler_tile(const int64_t* words, const Chip* chip) {
    platform.chip = *chip;
    const Request request(words);
    alignas(64) static uint8_t data[gert::TilingData::CAPACITY];
    memset(data, 0, sizeof(data));
    return guarded([&] {
        if (const ge::graphStatus status = parse(request)) return status;
        auto context = request.context<gert::TilingContext>();
        context.compile_info = compile_info.get(), context.tiling.data = data;
        const ge::graphStatus status = functions_of(request.node.type).tiling(&context);
        result.block_dim = context.block_dim, result.key = context.key, result.workspace_bytes = context.workspaces[0];
        result.schedule_mode = context.schedule_mode, result.clears_outputs = context.clears_outputs;
        result.data = data, result.size = std::min(context.tiling.size, sizeof(data)), result.struct_name = context.struct_name;
        return status;
    });
}

}  // namespace tiler_host

gert::OpImplRegisterV2& gert::OpImplRegisterV2::InputsDataDependency(std::initializer_list<int32_t> ports) {
    return noted_->value_inputs.insert(noted_->value_inputs.end(), ports), *this;
}
gert::OpImplRegisterV2& gert::OpImplRegisterV2::OutputShapeDependOnCompute(std::initializer_list<int32_t> ports) {
    return noted_->computed_outputs = ports, *this;
}

platform_ascendc::PlatformAscendC* platform_ascendc::PlatformAscendCManager::GetInstance(const char*) {
    static PlatformAscendC instance(&tiler_host::platform);
    return &instance;
}

bool fe::PlatFormInfos::GetPlatformRes(const std::string&, const std::string& key, std::string& value) const {
    const std::map<std::string, int64_t> numbers = {
        {"NpuArch", chip.architecture}, {"ai_core_cnt", chip.cube_cores}, {"cube_core_cnt", chip.cube_cores},
        {"vector_core_cnt", chip.vector_cores}, {"ub_size", chip.memory[int(LocalMemType::UB)]},
        {"l2_size", chip.memory[int(LocalMemType::L2)]}};
    if (numbers.count(key)) return value = std::to_string(numbers.at(key)), true;
    if (key == "Short_SoC_version") return value = chip.family, true;
    return key == "SoC_version" && (value = chip.name, true);
}

fe::PlatformInfoManager& fe::PlatformInfoManager::Instance() {
    static PlatformInfoManager instance;
    return instance;
}
uint32_t fe::PlatformInfoManager::GetPlatformInfoWithOutSocVersion(PlatformInfo& info, OptionalInfo& optional) {
    const tiler_host::Chip& chip = tiler_host::platform.chip;
    const auto bytes = [&](LocalMemType type) { return uint64_t(chip.memory[int(type)]); };
    info = {{chip.name, chip.family},
            {uint32_t(chip.cube_cores), uint32_t(chip.vector_cores), bytes(LocalMemType::L2)},
            {bytes(LocalMemType::UB), bytes(LocalMemType::L1)}};
    return optional.soc_version = chip.name, ge::GRAPH_SUCCESS;
}
