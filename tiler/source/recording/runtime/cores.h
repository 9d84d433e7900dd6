// Each core is a coroutine, which Python resumes. A crash or a hang stops it, not the process.
#pragma once

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int64_t block_idx, block_num;

namespace tiler {

int64_t ub_bytes() { return launch->ub_bytes; }
uint8_t* user_workspace() { return launch->workspace; }

void* core_state(size_t bytes, void (*construct)(void*)) {
    for (auto& [maker, state] : core->states)
        if (maker == construct) return state.get();
    Uninterrupted guard;
    void* state = core->states.emplace_back(construct, new char[bytes]).second.get();
    return construct(state), state;
}

void flag(bool sets, Route route, int id) {
    Uninterrupted guard;
    Record(sets ? "set" : "wait", "source, target, id", TILER_HERE).number(route.from).number(route.to).number(id).log();
    if (launch->computes && !sets && route.to == PIPE_S) execute_pending();  // a pointer may be read next
}

void pipe_barrier(int pipe) {
    if (pipe == PIPE_V) return;  // vector calls are always in order, and their price includes the wait
    Uninterrupted guard;
    Record("drain", "pipe", TILER_HERE).number(pipe).log();
    if (launch->computes && pipe == PIPE_ALL) execute_pending();
}

void sync_all(int cores) {
    Uninterrupted guard;
    launch->place = TILER_HERE, launch->barrier_cores = cores;
    Record("sync_all", "", launch->place).log();
    yield(AT_BARRIER);
}

void signal(int64_t counter) {
    Uninterrupted guard;
    Record("drain", "pipe", TILER_HERE).number(PIPE_ALL).log();
    ++counters[counter], ++launch->signals;
}

void await_signals(int64_t counter, int64_t count) {
    Uninterrupted guard;
    int32_t place = TILER_HERE;
    Record("drain", "pipe", place).number(PIPE_ALL).log();
    while (counters[counter] < count) launch->place = place, yield(AWAITS_SIGNAL);
    counters[counter] -= count, ++launch->signals;
}

inline uint8_t* reserve(int64_t bytes) {
    void* at = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return at == MAP_FAILED ? nullptr : static_cast<uint8_t*>(at);
}

inline bool open_up(uint8_t* at, int64_t bytes) { return !mprotect(at, bytes, PROT_READ | PROT_WRITE); }

constexpr int64_t UB_SPACE = int64_t(1) << 32, MAX_UB_BYTES = 1 << 20, STACK_GUARD_BYTES = 1 << 20;
inline std::map<int64_t, Core*> started;
inline std::vector<Core*> idle;

inline Core* new_core() {
    uint8_t *stack = reserve(STACK_GUARD_BYTES + STACK_BYTES), *space = reserve(2 * UB_SPACE);
    if (!stack || !space) return nullptr;
    auto made = new Core;
    made->stack = stack + STACK_GUARD_BYTES;
    made->ub = space + -uint64_t(space) % UB_SPACE;
    return open_up(made->stack, STACK_BYTES) && open_up(made->ub, MAX_UB_BYTES) ? made : nullptr;
}

inline void run_core() {
    in_runtime = false;
    launch->entry(launch->arguments);
    in_runtime = true;
    log_function();
    yield(ENDED);
}

inline Core* start_core(int64_t index) {
    Core* next = idle.empty() ? new_core() : idle.back();
    if (!next) return nullptr;
    if (!idle.empty()) idle.pop_back();
    next->live_slots = 0, next->arena = {0, 0, launch->ub_bytes};
    next->slots.clear(), next->fixed.clear(), next->pending.clear(), next->states.clear();
    next->has_pointers = next->last_call_known = false;
    next->rereads = {}, next->function = {};
    next->ub_is_filled = launch->computes;
    if (launch->computes) memset(next->ub, launch->leftover, launch->ub_bytes + REGISTER_BYTES);
    memset(next->ub, 0, std::min(launch->cleared, launch->ub_bytes));
    getcontext(&next->context);
    next->context.uc_stack = {next->stack, 0, STACK_BYTES};
    makecontext(&next->context, run_core, 0);
    return started[index] = next;
}

constexpr int SIGNALS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGVTALRM};
inline struct sigaction former_actions[NSIG];
inline stack_t former_stack;
inline timer_t timer;

inline int32_t interrupted_place(void* context) {
    auto& machine = static_cast<ucontext_t*>(context)->uc_mcontext;
    // Places hold return addresses, which are one past the instruction that is meant.
#if defined(__x86_64__)
    return place_of(reinterpret_cast<void*>(machine.gregs[REG_RBP]), machine.gregs[REG_RIP] + 1);
#else
    return place_of(reinterpret_cast<void*>(machine.regs[29]), machine.pc + 1);
#endif
}

constexpr int64_t MAX_RAW_BYTES = 1 << 28;  // of memory for a tensor in a launch without values

inline void on_bad_address(uint8_t* address, int32_t place) {
    if (Tensor* tensor = tensor_of(global_at(address))) {
        int64_t offset = address - tensor->base;
        if (0 <= offset && offset < tensor->bytes && !tensor->raw) {  // it has no values
            tensor->raw = true, note_guess(place);
            if (tensor->bytes <= MAX_RAW_BYTES && open_up(tensor->base, tensor->bytes)) return;
        }
        if (-UB_SPACE * 4 < offset && offset < tensor->bytes + UB_SPACE * 4)
            stop(FAULT, place, "pointer", "%ld %ld", tensor - launch->tensors, offset);
    }
    if (uint64_t(address - core->ub) < UB_SPACE)
        stop(FAULT, place, "ub_past_chip", "a pointer reaches byte %ld of the UB, which has %ld",
             address - core->ub, launch->ub_bytes);
    if (uint64_t(core->stack - address) <= STACK_GUARD_BYTES)
        stop(FAULT, place, "crash", "the kernel overflows a stack of %ld B", STACK_BYTES);
    stop(FAULT, place, "crash", "the kernel uses a bad pointer, to address %#lx", uint64_t(address));
}

inline void on_signal(int number, siginfo_t* info, void* context) {
    if (number == SIGVTALRM) {
        expired = true;
        if (in_kernel && !in_runtime) stop(OVER_LIMIT, interrupted_place(context), "spin", "%s", "");
        return;
    }
    if (!in_kernel) {  // not the kernel's doing
        sigaction(number, &former_actions[number], nullptr);
        return void(raise(number));
    }
    int32_t place = interrupted_place(context);
    if (number == SIGFPE) stop(FAULT, place, "division_by_zero", "%s", "the kernel divides an integer by 0");
    if (number == SIGILL || number == SIGTRAP)  // the trap of -fsanitize=bounds
        stop(FAULT, place, "array_index", "%s", "an index is outside its array");
    if (number == SIGABRT) stop(FAULT, place, "crash", "%s", "the kernel aborts");
    on_bad_address(static_cast<uint8_t*>(info->si_addr), place);
}

}  // namespace tiler

extern "C" {
using namespace tiler;

void tiler_begin(Launch* given) {
    launch = given, expired = false;
    records = Interner(), counters.clear(), functions.clear(), function_words = 0;

    static char handler_stack[1 << 17];
    stack_t stack{handler_stack, 0, sizeof handler_stack};
    sigaltstack(&stack, &former_stack);
    struct sigaction action {};
    action.sa_sigaction = on_signal, action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    for (int number : SIGNALS) sigaction(number, &action, &former_actions[number]);

    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID, event.sigev_signo = SIGVTALRM, event._sigev_un._tid = syscall(SYS_gettid);
    timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer);
    itimerspec times{{0, 10'000'000}, {launch->microseconds / 1'000'000, launch->microseconds % 1'000'000 * 1000}};
    timer_settime(timer, 0, &times, nullptr);
}

void tiler_end() {
    timer_delete(timer);
    for (int number : SIGNALS) sigaction(number, &former_actions[number], nullptr);
    sigaltstack(&former_stack, nullptr);
    for (auto [index, unfinished] : started) idle.push_back(unfinished);
    started.clear();
}

// Runs a core until it stops. The calls that it had pending must have been executed.
int32_t tiler_resume(int64_t index) {
    auto found = started.find(index);
    core = found == started.end() ? start_core(index) : found->second;
    if (!core) return strcpy(launch->kind, "memory"), OVER_LIMIT;
    block_idx = index, block_num = launch->block_dim;
    in_runtime = in_kernel = true;
    swapcontext(&scheduler, &core->context);
    in_kernel = false;
    static std::vector<int64_t> handed_over;
    handed_over.clear();
    if (launch->computes || status == NEEDS_VALUES) handed_over.swap(core->pending);
    launch->pending = handed_over.data(), launch->pending_count = handed_over.size();
    launch->ub = core->ub, launch->distinct = records.size();
    if (status == ENDED) idle.push_back(core), started.erase(index);
    return status;
}

const int64_t* tiler_record(int32_t id) { return records.at(id); }
int64_t tiler_record_length(int32_t id) { return records.length(id); }
const int64_t* tiler_function(int64_t digest) { return functions[digest].data(); }
const int64_t* tiler_place(int32_t id) { return places.at(id); }
int64_t tiler_place_length(int32_t id) { return places.length(id); }
int64_t tiler_place_count() { return places.size(); }

// Where the library that holds `address` was loaded.
void* tiler_library_of(void* address) {
    Dl_info info;
    return dladdr(address, &info) ? info.dli_fbase : nullptr;
}

uint8_t* tiler_reserve(int64_t bytes) { return reserve(bytes); }
int32_t tiler_open(uint8_t* at, int64_t bytes) { return open_up(at, bytes); }
void tiler_release(uint8_t* at, int64_t bytes) { munmap(at, bytes); }
}
