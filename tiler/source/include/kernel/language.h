// The keywords, macros and type traits that the device's compiler adds to C++.
#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <limits>
#include <new>
#include <tuple>
#include <type_traits>
#include <utility>

#define __aicore__
#define __aiv__
#define __vector__
#define __global__
#define __host__
#define __host_aicore__
#define __gm__
#define __ubuf__
#define __cbuf__
#define __local_mem__
#define __BLOCK_LOCAL__
#define __block_local__
#define __sync_alias__
#define __forceinline__ inline
#define __mix__(...)
#define __schedmode__(...)
#define __in_pipe__(...)
#define __out_pipe__(...)
#define __inout_pipe__(...)
#define GM_ADDR uint8_t*

#define likely(condition) (!!(condition))
#define unlikely(condition) (!!(condition))

// Only vector cores are run, whichever kind of task the kernel asks for.
#define KERNEL_TASK_TYPE_DEFAULT(type)
#define KERNEL_TASK_TYPE(key, type)
#define ASCEND_IS_AIV constexpr(true)
#define ASCEND_IS_AIC constexpr(false)
#define ASCEND_IS_NOT_AIV constexpr(false)
#define ASCEND_IS_NOT_AIC constexpr(true)

// A release build for the device leaves these out.
#define ASSERT(...)
#define ASCENDC_ASSERT(...)
#define ASCENDC_DEBUG_ASSERT(...)
#define KERNEL_LOG(...)
#define DEBUG_CODE(...)

namespace AscendC {

constexpr int32_t MIX = 0, AIC = 1, AIV = 2;

template <class A, class B>
struct IsSameType : std::is_same<A, B> {};
template <class T, class... Supported>
constexpr bool SupportType() { return (std::is_same_v<T, Supported> || ...); }
template <bool condition, class A, class B>
struct Conditional : std::conditional<condition, A, B> {};
template <class T>
using PrimT = T;

namespace Std {
using std::bool_constant, std::false_type, std::integral_constant, std::true_type;
using std::conditional, std::conditional_t, std::enable_if, std::enable_if_t;
using std::decay, std::decay_t, std::remove_const, std::remove_const_t, std::remove_cv;
using std::remove_cv_t, std::remove_pointer, std::remove_reference, std::remove_reference_t;
using std::declval, std::forward, std::move, std::max, std::min, std::abs, std::sqrt;
using std::get, std::make_tuple, std::tie, std::tuple, std::tuple_element, std::tuple_size;
using std::is_base_of, std::is_base_of_v, std::is_convertible, std::is_convertible_v;
using std::is_floating_point, std::is_floating_point_v, std::is_integral, std::is_integral_v;
using std::is_same, std::is_same_v, std::is_signed_v, std::is_unsigned_v;
template <class T, class... Others>
constexpr bool is_one_of_v = (std::is_same_v<T, Others> || ...);
}  // namespace Std

}  // namespace AscendC

constexpr int32_t g_coreType = AscendC::AIV;

template <class A, class B>
constexpr std::common_type_t<A, B> min(A a, B b) { return b < a ? b : a; }
template <class A, class B>
constexpr std::common_type_t<A, B> max(A a, B b) { return a < b ? b : a; }
using std::abs, std::isinf, std::isnan, std::sqrt;
