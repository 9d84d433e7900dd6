// The vector unit's elementwise calls. Each has a form with a count, and one with a mask and repeats.
#pragma once

namespace AscendC {

#define TILER_FORMS(Name, types, parameters, arguments, Params, ...) \
    template <TILER_LIST types> \
    void Name(TILER_LIST parameters, const int32_t& count) { \
        TILER_COUNTED(#Name, TILER_LIST arguments, count); \
    } \
    TILER_MASK_FORM(Name, types, parameters, arguments, tiler::Mask, Params, __VA_ARGS__) \
    TILER_MASK_FORM(Name, types, parameters, arguments, uint64_t, Params, __VA_ARGS__)
// A Mask takes a length too, but a call that is passed as a template argument needs its exact type.
#define TILER_MASK_FORM(Name, types, parameters, arguments, Lanes, Params, ...) \
    template <TILER_LIST types, bool isSetMask = true> \
    void Name(TILER_LIST parameters, Lanes mask, uint8_t repeatTime, const Params& p) { \
        TILER_MASKED(isSetMask, #Name, TILER_LIST arguments, repeatTime, __VA_ARGS__); \
    }

#define TILER_UNARY(Name) \
    TILER_FORMS(Name, (class T), (const LocalTensor<T>& dst, const LocalTensor<T>& src), (dst, src), \
                UnaryRepeatParams, TILER_UNARY_STRIDES)
TILER_UNARY(Abs) TILER_UNARY(Exp) TILER_UNARY(Ln) TILER_UNARY(Sqrt) TILER_UNARY(Rsqrt)
TILER_UNARY(Reciprocal) TILER_UNARY(Relu) TILER_UNARY(Not)

#define TILER_BINARY_OF(Name, types, U) \
    TILER_FORMS(Name, types, (const LocalTensor<T>& dst, const LocalTensor<U>& src0, const LocalTensor<U>& src1), \
                (dst, src0, src1), BinaryRepeatParams, TILER_BINARY_STRIDES)
#define TILER_BINARY(Name) TILER_BINARY_OF(Name, (class T), T)
#define TILER_MIXED(Name) TILER_BINARY_OF(Name, (class T, class U), U)
TILER_BINARY(Add) TILER_BINARY(Sub) TILER_BINARY(Mul) TILER_BINARY(Div) TILER_BINARY(Max) TILER_BINARY(Min)
TILER_BINARY(And) TILER_BINARY(Or) TILER_BINARY(AddRelu) TILER_BINARY(SubRelu)
TILER_BINARY(FusedMulAdd) TILER_BINARY(MulAddRelu) TILER_BINARY(FusedMulAddRelu)
TILER_MIXED(MulAddDst) TILER_MIXED(MulCast) TILER_MIXED(AddReluCast) TILER_MIXED(SubReluCast)

// With `isSetMask` off, even the count form works under the mask register.
#define TILER_WITH_SCALAR_OF(Name, types, U) \
    template <TILER_LIST types, bool isSetMask = true> \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const tiler::Same<U>& scalar, \
              tiler::Mask mask, uint8_t repeatTime, const UnaryRepeatParams& p, bool roundEn = false) { \
        TILER_MASKED(isSetMask, #Name, dst, src, scalar, repeatTime, TILER_UNARY_STRIDES, roundEn); \
    } \
    template <TILER_LIST types, bool isSetMask = true> \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const tiler::Same<U>& scalar, \
              const int32_t& count) { \
        if constexpr (isSetMask) TILER_COUNTED(#Name, dst, src, scalar, count); \
        else Name<T, false>(dst, src, scalar, MASK_PLACEHOLDER, 1, {}); \
    }
#define TILER_WITH_SCALAR(Name) \
    TILER_WITH_SCALAR_OF(Name, (class T), T) TILER_WITH_SCALAR_OF(Name, (class T, class U), U)
TILER_WITH_SCALAR(Adds) TILER_WITH_SCALAR(Muls) TILER_WITH_SCALAR(Maxs) TILER_WITH_SCALAR(Mins)
TILER_WITH_SCALAR(LeakyRelu) TILER_WITH_SCALAR(ShiftLeft) TILER_WITH_SCALAR(ShiftRight)
#if __NPU_ARCH__ == 3510
TILER_WITH_SCALAR(Subs) TILER_WITH_SCALAR(Divs)
#endif

TILER_FORMS(Axpy, (class T, class U),
            (const LocalTensor<T>& dst, const LocalTensor<U>& src, const tiler::Same<U>& scalar), (dst, src, scalar),
            UnaryRepeatParams, TILER_UNARY_STRIDES)
TILER_FORMS(Cast, (class T, class U),
            (const LocalTensor<T>& dst, const LocalTensor<U>& src, const RoundMode& roundMode),
            (dst, src, roundMode, tiler::modes().deqScale), UnaryRepeatParams, TILER_UNARY_STRIDES)

// Two int4b_t share a byte, so a tensor of them is recorded as bytes.
#define TILER_CAST_INT4(To, From, as_bytes) \
    template <class = To, class = From, bool isSetMask = true> \
    void Cast(const LocalTensor<To>& to, const LocalTensor<From>& from, const RoundMode& roundMode, \
              const int32_t& count) { \
        TILER_LIST as_bytes; \
        const bool int4 = true; \
        TILER_COUNTED("Cast", dst, src, roundMode, count, int4); \
    } \
    template <class = To, class = From, bool isSetMask = true> \
    void Cast(const LocalTensor<To>& to, const LocalTensor<From>& from, const RoundMode& roundMode, uint64_t mask, \
              uint8_t repeatTime, const UnaryRepeatParams& p) { \
        TILER_LIST as_bytes; \
        const bool int4 = true; \
        TILER_MASKED(isSetMask, "Cast", dst, src, roundMode, repeatTime, TILER_UNARY_STRIDES, int4); \
    }
TILER_CAST_INT4(int4b_t, half, (const LocalTensor<uint8_t> dst(to); const auto& src = from))
TILER_CAST_INT4(half, int4b_t, (const auto& dst = to; const LocalTensor<uint8_t> src(from)))

TILER_FORMS(AddDeqRelu, (class T, class U),
            (const LocalTensor<T>& dst, const LocalTensor<U>& src0, const LocalTensor<U>& src1),
            (dst, src0, src1, tiler::modes().deqScale), BinaryRepeatParams, TILER_BINARY_STRIDES)

template <class T>
void Duplicate(const LocalTensor<T>& dst, const tiler::Same<T>& scalar, const int32_t& count) {
    TILER_COUNTED("Duplicate", dst, scalar, count);
}
template <class T, bool isSetMask = true>
void Duplicate(const LocalTensor<T>& dst, const tiler::Same<T>& scalar, tiler::Mask mask, uint8_t repeatTime,
               uint16_t dstBlkStride, uint8_t dstRepStride) {
    TILER_MASKED(isSetMask, "Duplicate", dst, scalar, repeatTime, dstBlkStride, dstRepStride);
}

template <class T>
void CreateVecIndex(const LocalTensor<T>& dst, const tiler::Same<T>& firstValue, uint32_t count) {
    TILER_COUNTED("CreateVecIndex", dst, firstValue, count);
}
template <class T>
void CreateVecIndex(const LocalTensor<T>& dst, const tiler::Same<T>& firstValue, tiler::Mask mask,
                    uint8_t repeatTime, uint16_t dstBlkStride, uint8_t dstRepStride) {
    TILER_MASKED(true, "CreateVecIndex", dst, firstValue, repeatTime, dstBlkStride, dstRepStride);
}

TILER_FORMS(Compare, (class T, class U),
            (const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, CMPMODE cmpMode),
            (dst, src0, src1, cmpMode), BinaryRepeatParams, TILER_BINARY_STRIDES)

#define TILER_COMPARE_SCALAR(Name) \
    TILER_FORMS(Name, (class T, class U), \
                (const LocalTensor<U>& dst, const LocalTensor<T>& src, tiler::Same<T> scalar, CMPMODE cmpMode), \
                (dst, src, scalar, cmpMode), UnaryRepeatParams, TILER_UNARY_STRIDES)
TILER_COMPARE_SCALAR(CompareScalar) TILER_COMPARE_SCALAR(Compares)

// This form leaves its bits in the compare register.
template <class T, bool isSetMask = true>
void Compare(const LocalTensor<T>& src0, const LocalTensor<T>& src1, CMPMODE cmpMode, tiler::Mask mask,
             const BinaryRepeatParams& p) {
    const int repeatTime = 1;
    TILER_MASKED(isSetMask, "Compare", src0, src1, cmpMode, repeatTime, TILER_BINARY_STRIDES);
}
template <class T>
void GetCmpMask(const LocalTensor<T>& dst) { TILER_CALL("GetCmpMask", dst); }
template <class T>
void SetCmpMask(const LocalTensor<T>& src) { TILER_CALL("SetCmpMask", src); }

#define TILER_SELECT(Second, second) \
    TILER_FORMS(Select, (class T, class U), \
                (const LocalTensor<T>& dst, const LocalTensor<U>& selMask, const LocalTensor<T>& src0, \
                 Second second, SELMODE selMode), \
                (dst, selMask, src0, second, selMode), BinaryRepeatParams, TILER_BINARY_STRIDES)
TILER_SELECT(const LocalTensor<T>&, src1) TILER_SELECT(tiler::Same<T>, scalar)

// These two take the scalar, or the bits, from the compare register.
template <class T, class U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& selMask, const LocalTensor<T>& src0,
            uint8_t repeatTime, const BinaryRepeatParams& p) {
    const tiler::Mask mask;
    const SELMODE selMode = SELMODE::VSEL_TENSOR_SCALAR_MODE;
    TILER_MASKED(false, "Select", dst, selMask, src0, selMode, repeatTime, TILER_BINARY_STRIDES);
}
template <class T, SELMODE selMode>
void Select(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, uint8_t repeatTime,
            const BinaryRepeatParams& p) {
    const tiler::Mask mask;
    TILER_MASKED(false, "Select", dst, src0, src1, selMode, repeatTime, TILER_BINARY_STRIDES);
}

// An operator gives its call, which the assignment to a tensor then makes for all of that tensor.
#define TILER_SIGN(sign, Name, ...) \
    template <class T> \
    auto operator sign(const LocalTensor<T>& src0, const LocalTensor<T>& src1) { \
        return [=](const auto& dst) -> void { Name(dst, src0, src1, __VA_ARGS__); }; \
    }
#define TILER_ARITHMETIC_SIGN(sign, Name) TILER_SIGN(sign, Name, dst.GetSize())
#define TILER_COMPARING_SIGN(sign, mode) TILER_SIGN(sign, Compare, CMPMODE::mode, src0.GetSize())
TILER_ARITHMETIC_SIGN(+, Add) TILER_ARITHMETIC_SIGN(-, Sub) TILER_ARITHMETIC_SIGN(*, Mul)
TILER_ARITHMETIC_SIGN(/, Div) TILER_SIGN(&, And, dst.GetLength() / 2) TILER_SIGN(|, Or, dst.GetLength() / 2)
TILER_COMPARING_SIGN(<, LT) TILER_COMPARING_SIGN(>, GT) TILER_COMPARING_SIGN(<=, LE)
TILER_COMPARING_SIGN(>=, GE) TILER_COMPARING_SIGN(==, EQ) TILER_COMPARING_SIGN(!=, NE)

}  // namespace AscendC
