// How a call records itself, and all else that these headers ask of the runtime.
#pragma once

// Records a call with its arguments, under the names that they have here. The first tensor among
// them must be the one that the call writes. The user's line is found on the stack.
#define TILER_CALL(name, ...) ::tiler::call(name, #__VA_ARGS__, {__VA_ARGS__})

namespace tiler {

// In the order of `DTYPE_NAMES` in recording/runtime.py.
enum class DType : uint8_t {
    u8, u16, u32, u64, i8, i16, i32, i64, f16, bf16, f32, f64, boolean, c64, i4
};

// A type that no call computes in, such as a struct, counts as unsigned bits.
template <class Given, class T = std::remove_cv_t<Given>>
constexpr DType dtype_of =
    std::is_same_v<T, half> ? DType::f16
    : std::is_same_v<T, bfloat16_t> ? DType::bf16
    : std::is_same_v<T, float> ? DType::f32
    : std::is_same_v<T, double> ? DType::f64
    : std::is_same_v<T, bool> ? DType::boolean
    : std::is_same_v<T, AscendC::complex64> ? DType::c64
    : std::is_same_v<T, int4b_t> ? DType::i4
    : DType((std::is_signed_v<T> ? 4 : 0) + (sizeof(T) > 1) + (sizeof(T) > 2) + (sizeof(T) > 4));

template <class T>
constexpr int64_t bytes_of(int64_t count) {
    return std::is_same_v<T, int4b_t> ? count / 2 : int64_t(uint64_t(count) * sizeof(T));
}

constexpr int32_t NONE = -1;

struct Local {
    int64_t address_ = 0;  // in the UB
    int64_t bytes_ = 0;
    int32_t slot_ = NONE;  // the buffer that it was cut from, in the core's list
};

struct Global {
    uint8_t* address_ = nullptr;
    int32_t tensor_ = NONE;  // in the launch's list
};

template <class T>
struct Type {};

// Integers, or local tensors.
template <class T>
struct List {
    const T* items;
    int64_t count;
    List(const T* items, int64_t count) : items(items), count(count) {}
};

// In the order of `_Tag` in recording/records.py. The last two reach Python as a `tuple`.
enum class Tag : uint8_t { integer, natural, real, type, local, global, tuple, integers, locals };

// An argument of a call.
struct Value {
    Tag tag;
    DType dtype = DType::u8;
    int64_t number = 0;            // an integer, the bits of a double, or a list's length
    const void* object = nullptr;  // a tensor, or a list's items

    template <class T>
    Value(const T& value) {
        if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
            tag = std::is_unsigned_v<T> ? Tag::natural : Tag::integer;
            number = int64_t(value);
        } else if constexpr (std::is_base_of_v<Local, T> || std::is_base_of_v<Global, T>) {
            tag = std::is_base_of_v<Local, T> ? Tag::local : Tag::global;
            dtype = dtype_of<typename T::PrimType>;
            object = &value;
        } else {
            tag = Tag::real;
            number = __builtin_bit_cast(int64_t, double(value));
        }
    }

    template <class T>
    Value(Type<T>) : tag(Tag::type), dtype(dtype_of<T>) {}

    template <class T>
    Value(const List<T>& list) : number(list.count), object(list.items) {
        if constexpr (std::is_base_of_v<Local, T>) {
            static_assert(sizeof(T) == sizeof(Local));
            tag = Tag::locals, dtype = dtype_of<typename T::PrimType>;
        } else {
            tag = Tag::integers, dtype = dtype_of<T>;
        }
    }
};

// `name` and `names` must last as long as the program, as literals do.
void call(const char* name, const char* names, std::initializer_list<Value> values);

// The steps of a register function are recorded as one call. Each gives the number of its result.
// The first numbers are the same in every function, as in machine/registers/steps.py.
using Held = int64_t;
constexpr Held UNDEFINED = 0, ALL_LANES = 1, ZEROS = 2, FIRST_STEP = 3;
void open_function();
void close_function();
Held step(const char* name, uint64_t form, Held mask, Held kept, int64_t scalar, Held a = ZEROS, Held b = ZEROS,
          Held c = ZEROS);
// `after` is the step before it on the same UnalignReg.
Held ub_step(const char* name, uint64_t form, bool stores, const volatile void* pointer, Held mask, int64_t scalar,
             Held a = ZEROS, Held b = ZEROS, Held after = ZEROS);

// Executes the calls recorded so far, so that `registers` holds their results.
void settle();
uint8_t* registers();  // 256 B for each core

[[noreturn]] void unsupported(const char* name);
[[noreturn]] void fail(const char* kind, const char* detail);

void* core_state(size_t bytes, void (*construct)(void*));

// The running core's one T, made anew for each launch.
template <class T>
T& per_core() {
    return *static_cast<T*>(core_state(sizeof(T), [](void* at) { new (at) T(); }));
}

// Scalar access to memory. Each is recorded, and gives a place that is safe to read and write.
enum class Access { read, write, either };
void* element(const Local& tensor, DType dtype, int64_t offset, int bytes, Access access);
void* element(const Global& tensor, DType dtype, int64_t offset, int bytes, Access access);

Global global_at(const void* address);
uint64_t pointer_to(const Local& tensor);  // its low 32 bits are the address in the UB
Local local_at(uint64_t pointer);          // the reverse: from there to the end of its buffer
Local fixed_buffer(int64_t address, int64_t bytes);

// The UB, or a pool in it, from which buffers are cut in turn.
struct Arena {
    int64_t begin = 0, next = 0, end = 0;
};
Arena& unified_buffer();

// The same numbers as `pipe_t`.
struct Route {
    uint8_t from, to;
};

// A queue's buffers, or the one of a TBuf.
struct Buffers {
    static constexpr int MAX_DEPTH = 64;
    int32_t first = NONE, count = 0, cursor = 0;
    int32_t head = 0, waiting = 0;  // in `queued`
    int32_t queued[MAX_DEPTH];
};
void init_buffers(Arena& arena, Buffers& buffers, int count, int64_t bytes);
void reset_buffers(Arena& arena);
Local whole_buffer(int32_t slot);
Local alloc_tensor(Buffers& queue);
void free_tensor(const Local& tensor, Route route);
void enqueue(Buffers& queue, int depth, const Local& tensor, Route route);
Local dequeue(Buffers& queue, int depth, const Local& wanted, Route route);
bool has_idle_buffer(const Buffers& queue);

void flag(bool sets, Route route, int id);
void pipe_barrier(int pipe);
void sync_all(int cores);  // 0 for all that were launched

// Counters by which cores signal to each other. `await_signals` takes `count` off its counter.
void signal(int64_t counter);
void await_signals(int64_t counter, int64_t count);

int64_t ub_bytes();
uint8_t* user_workspace();

}  // namespace tiler

// The running core and the launch's number of them, under the names that the device's compiler has.
extern int64_t block_idx, block_num;
