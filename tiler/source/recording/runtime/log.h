// Writes calls and scalar accesses to the log. recording/records.py reads their words.
//
// A launch without values still executes the calls whose inputs are all known, if the kernel asks
// for a result. Any other read gets a guess.
#pragma once

namespace tiler {

void log_function();

class Record {
    static constexpr int MAX_WORDS = 512;
    int64_t words_[MAX_WORDS];
    int count_ = 0;

    void put(int64_t word) { words_[count_++] = word; }
    void head(Tag tag, DType dtype, int64_t owner = 0) {
        if (count_ > MAX_WORDS - 8) unsupported("a call with so many arguments");
        put(int64_t(tag) | int64_t(dtype) << 8 | int64_t(uint64_t(owner) << 32));
    }

public:
    int64_t offset = 0;

    Record(const char* name, const char* names, int32_t place) {
        if (!core->function.depth && !core->function.steps.empty()) log_function();
        put(int64_t(name)), put(int64_t(names)), put(place), put(core->arena.next);
    }

    Record& number(int64_t value, Tag tag = Tag::integer, DType dtype = DType::u8) {
        return head(tag, dtype), put(value), *this;
    }

    Record& local(const Local& tensor, DType dtype) {
        static const Slot none{0, 0, NONE};
        const Slot& slot = uint32_t(tensor.slot_) < core->slots.size() ? core->slots[tensor.slot_] : none;
        head(Tag::local, dtype, slot.place);
        return put(tensor.address_), put(slot.begin), put(slot.end), put(tensor.bytes_), *this;
    }

    Record& global(const Global& tensor, DType dtype) {
        bool exists = uint64_t(tensor.tensor_) < uint64_t(launch->tensor_count);
        offset = exists ? tensor.address_ - launch->tensors[tensor.tensor_].base : 0;
        return head(Tag::global, dtype, exists ? tensor.tensor_ : NONE), *this;
    }

    void value(const Value& value) {
        switch (value.tag) {
        case Tag::local: local(*static_cast<const Local*>(value.object), value.dtype); break;
        case Tag::global: global(*static_cast<const Global*>(value.object), value.dtype); break;
        case Tag::locals:
            number(value.number, Tag::tuple);
            for (int i = 0; i < value.number; ++i) local(static_cast<const Local*>(value.object)[i], value.dtype);
            break;
        case Tag::integers: {
            number(value.number, Tag::tuple);
            int bytes = value.dtype == DType::boolean ? 1 : 1 << int(value.dtype) % 4, spare = 64 - 8 * bytes;
            bool is_signed = value.dtype >= DType::i8 && value.dtype <= DType::i64;
            for (int i = 0; i < value.number; ++i) {
                uint64_t item = 0;
                memcpy(&item, static_cast<const char*>(value.object) + i * bytes, bytes);
                is_signed ? number(int64_t(item << spare) >> spare) : number(item, Tag::natural);
            }
            break;
        }
        default: number(value.number, value.tag, value.dtype);
        }
    }

    void log() {
        if (expired) stop(OVER_LIMIT, words_[2], "time", "%s", "");
        if (launch->length == launch->max_records || records.size() == launch->max_distinct)
            stop(OVER_LIMIT, words_[2], "records", "%s", "");
        launch->ids[launch->length] = records.intern(words_, count_);
        launch->offsets[launch->length++] = offset;
    }
};

// Makes the UB hold what the calls so far would leave there. Until then nobody looks at it.
inline void execute_pending() {
    if (!std::exchange(core->ub_is_filled, true)) memset(core->ub, launch->guess, launch->ub_bytes);
    if (!core->pending.empty()) yield(NEEDS_VALUES);
}

inline Slot* slot_of(const Local& tensor) {
    return uint32_t(tensor.slot_) < core->slots.size() ? &core->slots[tensor.slot_] : nullptr;
}

inline Tensor* tensor_of(const Global& tensor) {
    return uint64_t(tensor.tensor_) < uint64_t(launch->tensor_count) ? &launch->tensors[tensor.tensor_] : nullptr;
}

// Marks a call's destination as having known values if all its sources do, and returns that.
inline bool follow_values(std::initializer_list<Value> values) {
    const Value* target = nullptr;
    bool known = true;
    for (const Value& value : values) {
        if (value.tag != Tag::local && value.tag != Tag::locals && value.tag != Tag::global) continue;
        if (!target) {
            target = &value;
        } else if (value.tag == Tag::global) {
            Tensor* tensor = tensor_of(*static_cast<const Global*>(value.object));
            known &= tensor && tensor->known;
        } else {
            Slot* slot = slot_of(*static_cast<const Local*>(value.object));
            known &= slot && slot->contents == Contents::known;
        }
    }
    if (!target) return false;
    if (target->tag == Tag::global) {
        if (Tensor* tensor = tensor_of(*static_cast<const Global*>(target->object))) tensor->known = false;
        return false;
    }
    Slot* slot = slot_of(*static_cast<const Local*>(target->object));
    if (!slot) return false;
    known &= slot->contents != Contents::unknown;
    slot->contents = known ? Contents::known : Contents::unknown;
    return known;
}

// A core may wait for another by reading what that one is to write, so it must give way.
inline void give_way_if_polling(const Global& tensor, int64_t offset, bool writes, int32_t place) {
    Tensor* whole = tensor_of(tensor);
    if (writes) core->rereads = {};
    else if (whole && whole->written && core->rereads.seems_to_poll(whole->base + offset))
        launch->place = place, yield(POLLS);
}

void call(const char* name, const char* names, std::initializer_list<Value> values) {
    Uninterrupted guard;
    int32_t place = TILER_HERE;
    Record record(name, names, place);
    for (const Value& value : values) record.value(value);
    bool is_first_tensor = true;
    for (const Value& value : values) {
        if (value.tag == Tag::global)
            give_way_if_polling(*static_cast<const Global*>(value.object), record.offset, is_first_tensor, place);
        is_first_tensor &= value.tag != Tag::local;
    }
    record.log();
    core->last_call_known = launch->computes || follow_values(values);
    if (core->last_call_known) core->pending.push_back(launch->length - 1);
    if (core->has_pointers) execute_pending();
}

uint8_t* registers() { return core->ub + launch->ub_bytes; }

void settle() {
    Uninterrupted guard;
    for (bool sets : {true, false}) flag(sets, {PIPE_V, PIPE_S}, NONE);  // as the compiler does
    if (launch->computes || core->last_call_known) return execute_pending();
    note_guess(TILER_HERE);
    memset(registers(), 0, REGISTER_BYTES);
    for (int i = 0; i < REGISTER_BYTES; i += 8) registers()[i] = launch->guess;
}

// Stands in for an element that has no value, or no place in memory. It holds 0 or 1.
inline void* stand_in(DType dtype) {
    alignas(16) static uint64_t cell[64];
    uint64_t one = dtype == DType::f16 ? 0x3c00 : dtype == DType::bf16 ? 0x3f80
                   : dtype == DType::f32 ? 0x3f800000 : dtype == DType::f64 ? 0x3ff0000000000000 : 1;
    cell[0] = launch->guess ? one : 0;
    return cell;
}

void* element(const Local& tensor, DType dtype, int64_t offset, int bytes, Access access) {
    Uninterrupted guard;
    int32_t place = TILER_HERE;
    Slot* slot = slot_of(tensor);
    Record record("scalar", "tensor, bytes, access", place);
    record.local(whole_buffer(slot ? tensor.slot_ : NONE), dtype).number(bytes).number(int(access));
    int64_t address = record.offset = tensor.address_ + offset;
    record.log();
    if (!slot || address < 0 || address + bytes > launch->ub_bytes) return stand_in(dtype);
    if (!launch->computes) {
        if (access != Access::read && slot->contents == Contents::nothing) slot->contents = Contents::known;
        if (slot->contents != Contents::known) {
            if (access != Access::write) note_guess(place);
            return stand_in(dtype);
        }
    }
    execute_pending();
    return core->ub + address;
}

void* element(const Global& global, DType dtype, int64_t offset, int bytes, Access access) {
    Uninterrupted guard;
    int32_t place = TILER_HERE;
    Record record("scalar", "tensor, bytes, access", place);
    record.global(global, dtype).number(bytes).number(int(access));
    offset = record.offset += offset;
    give_way_if_polling(global, offset, access == Access::write, place);
    record.log();
    Tensor* tensor = tensor_of(global);
    if (!tensor || offset < 0 || offset > tensor->bytes - bytes) return stand_in(dtype);
    if (!tensor->known) {
        if (access != Access::write) note_guess(place);
        return stand_in(dtype);
    }
    if (launch->computes || access != Access::read) execute_pending();
    return tensor->base + offset;
}

Global global_at(const void* pointer) {
    auto address = static_cast<uint8_t*>(const_cast<void*>(pointer));
    Global nearest{address, NONE};
    int64_t least = int64_t(1) << 40;
    for (int32_t i = 0; i < launch->tensor_count && least > 0; ++i) {
        const Tensor& tensor = launch->tensors[i];
        int64_t distance = std::max(tensor.base - address, address - tensor.base - tensor.bytes);
        if (distance < least) least = distance, nearest.tensor_ = i;
    }
    return nearest;
}

uint64_t pointer_to(const Local& tensor) {
    Uninterrupted guard;
    Slot* slot = slot_of(tensor);
    if (!launch->computes && (!slot || slot->contents != Contents::known)) note_guess(TILER_HERE);
    core->has_pointers = true;
    execute_pending();
    return uint64_t(core->ub + tensor.address_);
}

Local local_at(uint64_t pointer) {
    int64_t address = uint32_t(pointer);
    for (size_t i = core->slots.size(); i-- > core->live_slots;)
        if (const Slot& slot = core->slots[i]; slot.begin <= address && address < slot.end)
            return {address, slot.end - address, int32_t(i)};
    return {address, 0, NONE};
}

void unsupported(const char* name) {
    Uninterrupted guard;
    stop(UNSUPPORTED, TILER_HERE, "", "%s", name);
}

void fail(const char* kind, const char* detail) {
    Uninterrupted guard;
    stop(FAULT, TILER_HERE, kind, "%s", detail);
}

}  // namespace tiler
