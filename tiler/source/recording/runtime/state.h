// The state of the launch that is running. There is one at a time.
#pragma once

#include <ucontext.h>

#include <csignal>
#include <cstdio>
#include <map>
#include <memory>
#include <vector>

namespace tiler {

// Gives each distinct run of words a number.
class Interner {
    std::vector<int64_t> words_;
    std::vector<size_t> starts_{0};
    std::vector<int32_t> table_ = std::vector<int32_t>(1024, NONE);

    int32_t& cell(const int64_t* words, size_t count) {
        uint64_t hash = count;
        for (size_t i = 0; i < count; ++i) hash = (hash << 7 | hash >> 57) + words[i];
        hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
        for (hash ^= hash >> 32;; ++hash) {
            int32_t& id = table_[hash & (table_.size() - 1)];
            if (id == NONE || (length(id) == count && !memcmp(at(id), words, count * 8))) return id;
        }
    }

public:
    int32_t size() const { return starts_.size() - 1; }
    const int64_t* at(int32_t id) const { return words_.data() + starts_[id]; }
    size_t length(int32_t id) const { return starts_[id + 1] - starts_[id]; }

    int32_t intern(const int64_t* words, size_t count) {
        int32_t& found = cell(words, count);
        if (found != NONE) return found;
        words_.insert(words_.end(), words, words + count);
        starts_.push_back(words_.size());
        found = size() - 1;
        if (size_t(size()) * 4 > table_.size()) {
            table_.assign(table_.size() * 4, NONE);
            for (int32_t id = 0; id < size(); ++id) cell(at(id), length(id)) = id;
        }
        return size() - 1;
    }
};

// Why a core gave control back. As `Status` in runtime.py.
enum Status : int32_t { ENDED, NEEDS_VALUES, AT_BARRIER, AWAITS_SIGNAL, POLLS, FAULT, UNSUPPORTED, OVER_LIMIT };

// As `SharedTensor` in runtime.py.
struct Tensor {
    uint8_t* base;
    int64_t bytes;   // that may be touched
    int32_t known;   // whether it holds values
    int32_t written; // whether cores are meant to write it
    int32_t raw;     // set if it had none and the kernel reached it through a pointer
};

// What Python gives and gets. As `SharedLaunch` in runtime.py.
struct Launch {
    void (*entry)(uint8_t**);
    uint8_t** arguments;
    Tensor* tensors;
    uint8_t* workspace;
    int32_t* ids;      // the log: each record's number,
    int64_t* offsets;  // and its byte offset in a tensor, or that of a scalar access in the UB
    int64_t tensor_count, block_dim, ub_bytes, max_records, max_distinct, microseconds;
    int64_t computes;  // whether every call is executed
    int64_t leftover;  // the byte that a UB is full of at first, if it `computes`
    int64_t cleared;   // bytes at its start that are 0 instead
    int64_t guess;     // what the kernel reads where a value is not known
    int64_t length, distinct;        // of the log
    int64_t first_guess, guess_place;  // the log's length at the first such read
    int64_t signals;                 // sent or taken between cores
    // Of the core that has just stopped:
    int64_t* pending;  // where the log has calls to execute
    int64_t pending_count, barrier_cores, place, other_place;
    uint8_t* ub;
    char kind[64], detail[448];
};

enum class Contents : uint8_t { nothing, known, unknown };

// A TBuf, or one buffer of a queue.
struct Slot {
    int64_t begin, end;
    int32_t place;  // of its InitBuffer
    enum { FREE, HELD, QUEUED } state = FREE;
    int32_t held_at = NONE;  // the place of its AllocTensor
    bool released = false;   // FreeTensor set a flag on `release`, for which nothing has waited yet
    Route release{};
    Contents contents = Contents::nothing;
};

// Notices a loop that reads the same bytes of global memory over and over, and writes none. It
// remembers the 1st, 2nd, 4th... read, so it finds a loop of any length.
struct Rereads {
    int64_t reads = 0, repeats = 0;
    const void* remembered = nullptr;

    bool seems_to_poll(const void* address) {
        constexpr int ENOUGH = 32;
        if (address == remembered) return ++repeats % ENOUGH == 0;
        ++reads;
        if (!repeats && !(reads & (reads - 1))) remembered = address;
        return false;
    }
};

// One step of a register function. As `_STEP` in recording/functions.py.
struct Step {
    int64_t scalar;
    int32_t site, address, mask, kept, sources[3], after;
};

// The register function that a core is in, or has just left.
struct Function {
    // A call in it, and the buffer that the call's first step reached.
    struct Site {
        const char* name;
        uint64_t form;
        int32_t place, slot;
        bool stores;
    };
    std::vector<Site> sites;
    std::vector<Step> steps;
    Held first = FIRST_STEP;  // the number of its first step. None is used twice.
    int depth = 0;            // 0 if it was called with no __VEC_SCOPE__ or asc_vf_call
};

// A core that has started and not ended. Its memory serves a later core afterwards.
struct Core {
    ucontext_t context;
    uint8_t *stack, *ub;
    std::vector<Slot> slots;
    size_t live_slots;  // the first that no Reset of the whole UB has dropped
    std::map<std::pair<int64_t, int64_t>, int32_t> fixed;
    std::vector<int64_t> pending;
    std::vector<std::pair<void (*)(void*), std::unique_ptr<char[]>>> states;
    Arena arena;
    bool has_pointers;     // into the UB, so that any call's result may be read unseen
    bool last_call_known;
    bool ub_is_filled;
    Rereads rereads;
    Function function;
};

constexpr int64_t STACK_BYTES = 8 << 20, REGISTER_BYTES = 256;
constexpr int FRAMES = 8;

inline Launch* launch;
inline Core* core;
inline Interner records, places;  // places outlive a launch
inline std::map<int64_t, int64_t> counters;
inline ucontext_t scheduler;
inline Status status;
inline volatile sig_atomic_t in_kernel, in_runtime, expired;

// The timer must not leave the runtime's containers half changed.
struct Uninterrupted {
    sig_atomic_t before = in_runtime;
    Uninterrupted() { in_runtime = true; }
    ~Uninterrupted() { in_runtime = before; }
};

// The return addresses on the core's stack from `frame` up, after `first` if that is given.
inline int32_t place_of(void* frame, int64_t first = 0) {
    int64_t addresses[FRAMES] = {first};
    int count = first != 0;
    auto link = static_cast<void**>(frame);
    auto on_stack = [](void* at) { return uint64_t(static_cast<uint8_t*>(at) - core->stack) <= STACK_BYTES - 16; };
    for (; count < FRAMES && on_stack(link); link = static_cast<void**>(link[0]))
        addresses[count++] = int64_t(link[1]);
    return places.intern(addresses, count);
}
#define TILER_HERE ::tiler::place_of(__builtin_frame_address(0))

inline void yield(Status why) {
    Uninterrupted guard;
    status = why;
    swapcontext(&core->context, &scheduler);
}

template <class... Arguments>
[[noreturn]] void stop(Status why, int32_t place, const char* kind, const char* format, Arguments... arguments) {
    snprintf(launch->kind, sizeof launch->kind, "%s", kind);
    snprintf(launch->detail, sizeof launch->detail, format, arguments...);
    launch->place = place;
    status = why;
    setcontext(&scheduler);
    __builtin_unreachable();
}

inline void note_guess(int32_t place) {
    if (launch->first_guess == NONE) launch->first_guess = launch->length, launch->guess_place = place;
}

}  // namespace tiler
