// BEGIN_TILING_DATA_DEF. The class is laid out as its bytes are, and lists its fields as the library
// loads, so that the kernel can be given the same struct.
#pragma once

namespace tiler_host {

// `count` is 0 for a field that is no array.
int note_field(const char* owner, const char* name, const char* type, int64_t count);
int note_struct_of(const char* op_type, const char* name);
// After SetDataPtr, each change to the struct is also made at `target`.
void mirror_at(const void* object, size_t bytes, void* target);
void changed(const void* member);

template <class T>
constexpr const char* type_name() {
    constexpr const char* whole[2][4] = {{"uint8_t", "uint16_t", "uint32_t", "uint64_t"}, {"int8_t", "int16_t", "int32_t", "int64_t"}};
    if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? "float" : "double";
    if (std::is_same_v<T, bool>) return "bool";
    return whole[std::is_signed_v<T>][__builtin_ctz(sizeof(T))];
}

}  // namespace tiler_host

#define BEGIN_TILING_DATA_DEF(name)                                                          \
    class alignas(8) name {                                                                  \
    public:                                                                                  \
        static constexpr const char* tiler_name = #name;                                     \
        name() { memset((void*)this, 0, sizeof(*this)); }                                    \
        explicit name(void* target) : name() { SetDataPtr(target); }                         \
        size_t GetDataSize() const { return sizeof(*this); }                                 \
        void SetDataPtr(void* target) { ::tiler_host::mirror_at(this, sizeof(*this), target); } \
        void SaveToBuffer(void* to, size_t room) const { memcpy_s(to, room, this, sizeof(*this)); }

#define TILER_NOTE_FIELD(name, type, count) \
    static inline const int tiler_noted_##name = ::tiler_host::note_field(tiler_name, #name, type, count);

#define TILING_DATA_FIELD_DEF(type, name)                                              \
    type name##_;                                                                      \
    void set_##name(type tiler_value) { name##_ = tiler_value, ::tiler_host::changed(this); } \
    type get_##name() const { return name##_; }                                        \
    TILER_NOTE_FIELD(name, ::tiler_host::type_name<type>(), 0)

#define TILING_DATA_FIELD_DEF_ARR(type, count, name)                                                        \
    type name##_[count];                                                                                    \
    void set_##name(const type* from) { memmove(name##_, from, sizeof(name##_)), ::tiler_host::changed(this); } \
    type* get_##name() { return name##_; }                                                                  \
    TILER_NOTE_FIELD(name, ::tiler_host::type_name<type>(), count)

#define TILING_DATA_FIELD_DEF_STRUCT(type, name) \
    type name;                                   \
    TILER_NOTE_FIELD(name, type::tiler_name, 0)

#define END_TILING_DATA_DEF };
#define REGISTER_TILING_DATA_CLASS(op_type, name) TILER_AT_LOAD = ::tiler_host::note_struct_of(#op_type, name::tiler_name);
