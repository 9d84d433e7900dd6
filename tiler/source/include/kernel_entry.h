// What the toolkit's build gives a kernel: its tiling data, its key, and the types of its tensors.
// The generated unit defines TILING_KEY_VAR, TILER_TILING (the key's struct) and the DT_* numbers.
#pragma once

#include "template_key.h"
#include "type_codes.h"

#define TILING_KEY_IS(key) (TILING_KEY_VAR == (key))
#define TILING_KEY_LIST(...) ::tiler_key::among(TILING_KEY_VAR, {__VA_ARGS__})

#define REGISTER_TILING_DEFAULT(...) using tiler_default_tiling = __VA_ARGS__
#define REGISTER_TILING_FOR_TILINGKEY(...)
#define REGISTER_NONE_TILING

#define GET_TILING_DATA_WITH_STRUCT(type, name, address) \
    type name;                                           \
    __builtin_memcpy((void*)&name, (const void*)(address), sizeof(name));
#define GET_TILING_DATA(name, address) GET_TILING_DATA_WITH_STRUCT(TILER_TILING, name, address)
#define GET_TILING_DATA_MEMBER(type, member, name, address) auto name = ((const type*)(address))->member;
#define GET_TILING_DATA_PTR_WITH_STRUCT(type, name, address) type* name = (type*)(address);
#define COPY_TILING_WITH_STRUCT(type, from, name) const type* name = (const type*)(from);
#define COPY_TILING_WITH_ARRAY(type, count, from, name) const type(*name)[count] = (const type(*)[count])(from);
#define __tiling_data_ptr__

template <int Number>
struct TypeFromId {
    using type = void;
};

namespace tiler_key {
constexpr bool among(uint64_t key, std::initializer_list<uint64_t> keys) {
    for (uint64_t listed : keys) {
        if (listed == key) return true;
    }
    return false;
}
}  // namespace tiler_key

#define TILER_PLAIN_FIELD(name) uint32_t name = 0;
namespace AscendC::tiling {
struct alignas(8) SoftMaxTiling {
    TILER_SOFTMAX_FIELDS(TILER_PLAIN_FIELD)
};
}  // namespace AscendC::tiling
using AscendC::tiling::SoftMaxTiling;

// The operator libraries' op_kernel/math_util.h and platform_util.h.
namespace Ops::Base {
template <class T> constexpr T CeilDiv(T a, T b) { return b == 0 ? a : (a + b - 1) / b; }
template <class T> constexpr T FloorDiv(T a, T b) { return b == 0 ? a : a / b; }
template <class T> constexpr T CeilAlign(T a, T b) { return CeilDiv(a, b) * b; }
template <class T> constexpr T FloorAlign(T a, T b) { return FloorDiv(a, b) * b; }
constexpr uint32_t GetUbBlockSize() { return 32; }
constexpr uint32_t GetVRegSize() { return 256; }
}  // namespace Ops::Base
