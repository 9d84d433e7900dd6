// The 950's calls that compute in registers. Those that have an older name are declared under both.
#pragma once

namespace AscendC::Reg {

#define TILER_ZEROING MaskMergeMode mode = MaskMergeMode::ZEROING
#define TILER_IN(source) tiler::value_of(source)
// After the form come the scalar and the sources.
#define TILER_STEP(dst, name, form, ...) \
    tiler::assign(dst, tiler::step(name, form, tiler::ALL_LANES, tiler::ZEROS, __VA_ARGS__))
#define TILER_MASKED_STEP(dst, name, mode, form, ...) \
    tiler::assign(dst, tiler::step(name, form, mask.reg[0], tiler::kept<mode>(dst), __VA_ARGS__))
#define TILER_FORM(...) (tiler::form_of<__VA_ARGS__>)

template <class T, MaskPattern pattern = MaskPattern::ALL, const RegTrait& trait = RegTraitNumOne>
MaskReg CreateMask() {
    MaskReg mask;
    TILER_STEP(mask, "CreateMask", (tiler::form<T, T, int(pattern), trait.REG_NUM>), 0);
    return mask;
}

template <class T, const RegTrait& trait = RegTraitNumOne>
MaskReg UpdateMask(uint32_t& count) {
    constexpr uint32_t lanes = trait.REG_NUM * VECTOR_REG_WIDTH / sizeof(T);
    const uint32_t taken = count < lanes ? count : lanes;
    MaskReg mask;
    TILER_STEP(mask, "UpdateMask", (tiler::form<T, T, 0, trait.REG_NUM>), taken);
    count -= taken;
    return mask;
}

#define TILER_UNARY_AS(Name, name) \
    template <class T = DefaultType, auto mode = MaskMergeMode::ZEROING, class U> \
    void Name(U& dst, U& src, const MaskReg& mask) { \
        TILER_MASKED_STEP(dst, name, mode, TILER_FORM(U), 0, TILER_IN(src)); \
    }
#define TILER_BINARY_AS(Name, name) \
    template <class T = DefaultType, auto mode = MaskMergeMode::ZEROING, class U> \
    void Name(U& dst, U& src0, U& src1, const MaskReg& mask) { \
        TILER_MASKED_STEP(dst, name, mode, TILER_FORM(U), 0, TILER_IN(src0), TILER_IN(src1)); \
    }
#define TILER_UPDATE_AS(Name, name) \
    template <class T = DefaultType, TILER_ZEROING, class U> \
    void Name(U& dst, U& src0, U& src1, const MaskReg& mask) { \
        TILER_MASKED_STEP(dst, name, mode, TILER_FORM(U), 0, TILER_IN(dst), TILER_IN(src0), TILER_IN(src1)); \
    }
#define TILER_WITH_SCALAR_AS(Name, name) \
    template <class T = DefaultType, class Scalar, TILER_ZEROING, class U> \
    void Name(U& dst, U& src, Scalar scalar, const MaskReg& mask) { \
        TILER_MASKED_STEP(dst, name, mode, TILER_FORM(U), tiler::bits_in<U>(scalar), TILER_IN(src)); \
    }
#define TILER_SHIFT_AS(Name, name) \
    template <class T = DefaultType, class Bits = DefaultType, TILER_ZEROING, class U, class V> \
    void Name(U& dst, U& src, V& bits, const MaskReg& mask) { \
        TILER_MASKED_STEP(dst, name, mode, TILER_FORM(U), 0, TILER_IN(src), TILER_IN(bits)); \
    }
#define TILER_AS(KIND, Name, name) TILER_##KIND##_AS(Name, #name)
#define TILER_OP(KIND, Name) TILER_##KIND##_AS(Name, #Name)

TILER_OP(UNARY, Abs) TILER_OP(UNARY, Neg) TILER_OP(UNARY, Not) TILER_OP(UNARY, Relu) TILER_OP(UNARY, Exp)
TILER_OP(UNARY, Sqrt) TILER_OP(UNARY, Ln) TILER_OP(UNARY, Log) TILER_OP(UNARY, Log2) TILER_OP(UNARY, Log10)
TILER_OP(BINARY, Add) TILER_OP(BINARY, Sub) TILER_OP(BINARY, Mul) TILER_OP(BINARY, Div) TILER_OP(BINARY, Max)
TILER_OP(BINARY, Min) TILER_OP(BINARY, And) TILER_OP(BINARY, Or) TILER_OP(BINARY, Xor) TILER_OP(BINARY, Prelu)
TILER_OP(BINARY, AbsSub) TILER_OP(UPDATE, MulAddDst) TILER_OP(UPDATE, MulDstAdd)
TILER_OP(SHIFT, ShiftLeft) TILER_OP(SHIFT, ShiftRight)
TILER_OP(WITH_SCALAR, Adds) TILER_OP(WITH_SCALAR, Muls) TILER_OP(WITH_SCALAR, Maxs) TILER_OP(WITH_SCALAR, Mins)
TILER_OP(WITH_SCALAR, ShiftLefts) TILER_OP(WITH_SCALAR, ShiftRights) TILER_OP(WITH_SCALAR, LeakyRelu)
TILER_AS(UNARY, MaskNot, Not) TILER_AS(BINARY, MaskAnd, And) TILER_AS(BINARY, MaskOr, Or)
TILER_AS(BINARY, MaskXor, Xor) TILER_AS(BINARY, FusedAbsSub, AbsSub) TILER_AS(UPDATE, FusedMulDstAdd, MulDstAdd)
TILER_AS(UPDATE, Mula, MulAddDst)

template <class T = DefaultType, class Scalar, TILER_ZEROING, class U>
void Axpy(U& dst, U& src, Scalar scalar, const MaskReg& mask) {
    TILER_MASKED_STEP(dst, "Axpy", mode, TILER_FORM(U), tiler::bits_in<U>(scalar), TILER_IN(dst), TILER_IN(src));
}

template <class T = DefaultType, class U>
void Mull(U& low, U& high, U& src0, U& src1, const MaskReg& mask) {
    const tiler::Held a = TILER_IN(src0), b = TILER_IN(src1);
    TILER_MASKED_STEP(low, "Mul", MaskMergeMode::ZEROING, TILER_FORM(U), 0, a, b);
    TILER_MASKED_STEP(high, "Mull", MaskMergeMode::ZEROING, TILER_FORM(U), 0, a, b);
}

#define TILER_EXP_SUB_AS(Name, name) \
    template <class T = DefaultType, class S = DefaultType, RegLayout layout = RegLayout::ZERO, TILER_ZEROING, \
              class U, class V> \
    void Name(U& dst, V& src0, V& src1, const MaskReg& mask) { \
        TILER_MASKED_STEP(dst, name, mode, TILER_FORM(U, V, int(layout)), 0, TILER_IN(src0), TILER_IN(src1)); \
    }
TILER_OP(EXP_SUB, ExpSub) TILER_AS(EXP_SUB, FusedExpSub, ExpSub)

// The mode holds the layout in its low two bits, and the rounding above them.
template <class T = DefaultType, class S = DefaultType, const CastTrait& trait = castTrait, class U, class V>
void Cast(U& dst, V& src, const MaskReg& mask) {
    constexpr int rounding = trait.roundMode == RoundMode::UNKNOWN ? 0 : int(trait.roundMode);
    constexpr int mode = std::max(int(trait.layoutMode), 0) | rounding << 2;
    const bool wraps = std::is_integral_v<typename U::ActualT> &&
                       tiler::per_core<tiler::Control>().wraps(trait.satMode == SatMode::NO_SAT);
    TILER_MASKED_STEP(dst, "Cast", trait.mrgMode, TILER_FORM(U, V, mode), wraps, TILER_IN(src));
}

template <class T = DefaultType, RoundMode rounding = RoundMode::CAST_NONE, TILER_ZEROING, class U>
void Truncate(U& dst, U& src, const MaskReg& mask) {
    TILER_MASKED_STEP(dst, "Truncate", mode, TILER_FORM(U, U, int(rounding)), 0, TILER_IN(src));
}

template <class T = DefaultType, class Scalar, class U, int = U::REG_NUM>
void Duplicate(U& dst, Scalar scalar) { TILER_STEP(dst, "Duplicate", TILER_FORM(U), tiler::bits_in<U>(scalar)); }
template <class T = DefaultType, TILER_ZEROING, class Scalar, class U, class = std::enable_if_t<!std::is_same_v<Scalar, U>>>
void Duplicate(U& dst, Scalar scalar, const MaskReg& mask) {
    TILER_MASKED_STEP(dst, "Duplicate", mode, TILER_FORM(U), tiler::bits_in<U>(scalar));
}
template <class T = DefaultType, HighLowPart part = HighLowPart::LOWEST, TILER_ZEROING, class U>
void Duplicate(U& dst, U& src, const MaskReg& mask) {
    TILER_MASKED_STEP(dst, "DuplicateLane", mode, TILER_FORM(U, U, int(part)), 0, TILER_IN(src));
}

template <class T = DefaultType, IndexOrder order = IndexOrder::INCREASE_ORDER, class Scalar, class U>
void Arange(U& dst, Scalar first) { TILER_STEP(dst, "Arange", TILER_FORM(U, U, int(order)), tiler::bits_in<U>(first)); }

// A mask's bits outside the mask of its Move are 0.
#define TILER_MOVE_AS(Name, name) \
    template <class T = DefaultType, MaskMergeMode mode = MaskMergeMode::MERGING, class U> \
    void Name(U& dst, U& src, const MaskReg& mask) { \
        constexpr auto merge = std::is_same_v<U, MaskReg> ? MaskMergeMode::ZEROING : mode; \
        TILER_MASKED_STEP(dst, name, merge, TILER_FORM(U), 0, TILER_IN(src)); \
    } \
    template <class T = DefaultType, class U, int = U::REG_NUM> \
    void Name(U& dst, U& src) { dst = src; }
TILER_OP(MOVE, Move) TILER_AS(MOVE, Copy, Move) TILER_AS(MOVE, MaskMov, Move)

#define TILER_SELECT_AS(Name, name) \
    template <class T = DefaultType, class U> \
    void Name(U& dst, U& chosen, U& other, const MaskReg& mask) { \
        tiler::assign(dst, tiler::step(name, TILER_FORM(U), mask.reg[0], TILER_IN(other), 0, TILER_IN(chosen))); \
    }
TILER_OP(SELECT, Select) TILER_AS(SELECT, MaskSel, Select)

template <class T = DefaultType, CMPMODE mode = CMPMODE::EQ, class U>
void Compare(MaskReg& dst, U& src0, U& src1, const MaskReg& mask) {
    TILER_MASKED_STEP(dst, "Compare", MaskMergeMode::ZEROING, TILER_FORM(U, U, int(mode)), 0, TILER_IN(src0), TILER_IN(src1));
}
#define TILER_COMPARES_AS(Name, name) \
    template <class T = DefaultType, CMPMODE mode = CMPMODE::EQ, class U, class Scalar> \
    void Name(MaskReg& dst, U& src, Scalar scalar, const MaskReg& mask) { \
        TILER_MASKED_STEP(dst, name, MaskMergeMode::ZEROING, TILER_FORM(U, U, int(mode)), tiler::bits_in<U>(scalar), \
                          TILER_IN(src)); \
    }
TILER_OP(COMPARES, Compares) TILER_AS(COMPARES, CompareScalar, Compares)

#define TILER_REDUCE(Name, name, type, ...) \
    template <__VA_ARGS__ class T = DefaultType, class S = DefaultType, TILER_ZEROING, class U, class V> \
    void Name(U& dst, V src, const MaskReg& mask) { \
        TILER_MASKED_STEP(dst, name, MaskMergeMode::ZEROING, TILER_FORM(U, V, int(type)), 0, TILER_IN(src)); \
    }
#define TILER_OLDER_REDUCE(Name, type) \
    TILER_REDUCE(Name, "Reduce", ReduceType::type) \
    TILER_REDUCE(Name##WithDataBlock, "ReduceDataBlock", ReduceType::type)
TILER_REDUCE(Reduce, "Reduce", type, ReduceType type = ReduceType::SUM, )
TILER_REDUCE(ReduceDataBlock, "ReduceDataBlock", type, ReduceType type = ReduceType::SUM, )
TILER_REDUCE(PairReduceElem, "PairReduceElem", type, PairReduce type = PairReduce::SUM, )
TILER_OLDER_REDUCE(ReduceSum, SUM) TILER_OLDER_REDUCE(ReduceMax, MAX) TILER_OLDER_REDUCE(ReduceMin, MIN)

template <class T = DefaultType, class S = DefaultType, HistogramsBinType bin, HistogramsType type, class V, class U>
void Histograms(U& dst, V& src, const MaskReg& mask) {
    constexpr int mode = int(bin) | int(type) << 1;
    TILER_MASKED_STEP(dst, "Histograms", MaskMergeMode::ZEROING, TILER_FORM(U, V, mode), 0, TILER_IN(src), TILER_IN(dst));
}

// `T` says how many bits of a mask make one element.
#define TILER_WEAVE_AS(Name, name) \
    template <class T = DefaultType, class U> \
    void Name(U& dst0, U& dst1, U& src0, U& src1) { \
        using Lane = std::conditional_t<std::is_same_v<U, MaskReg>, RegTensor<T>, U>; \
        const tiler::Held a = TILER_IN(src0), b = TILER_IN(src1); \
        TILER_STEP(dst0, name, TILER_FORM(Lane, Lane, 0), 0, a, b); \
        TILER_STEP(dst1, name, TILER_FORM(Lane, Lane, 1), 0, a, b); \
    }
TILER_OP(WEAVE, Interleave) TILER_OP(WEAVE, DeInterleave)
TILER_AS(WEAVE, MaskInterleave, Interleave) TILER_AS(WEAVE, MaskDeInterleave, DeInterleave)

#define TILER_PACKING(Name, To, From) \
    template <class T = DefaultType, class S = DefaultType, HighLowPart part = HighLowPart::LOWEST, class U, class V> \
    void Name(U& dst, V& src) { TILER_STEP(dst, #Name, TILER_FORM(U, V, int(part)), 0, TILER_IN(src)); } \
    template <HighLowPart part = HighLowPart::LOWEST> \
    void Name(MaskReg& dst, MaskReg& src) { \
        TILER_STEP(dst, #Name, (tiler::form<To, From, int(part)>), 0, TILER_IN(src)); \
    } \
    template <HighLowPart part = HighLowPart::LOWEST> \
    void Mask##Name(MaskReg& dst, MaskReg& src) { Name<part>(dst, src); }
TILER_PACKING(Pack, uint8_t, uint16_t) TILER_PACKING(UnPack, uint16_t, uint8_t)

template <class T = DefaultType, class Index = DefaultType, class U, class V, int = V::REG_NUM>
void Gather(U& dst, U& src, V& index) { TILER_STEP(dst, "GatherLanes", TILER_FORM(U, V), 0, TILER_IN(src), TILER_IN(index)); }

#define TILER_SQUEEZE_AS(Name, name) \
    template <class T = DefaultType, GatherMaskMode counts = GatherMaskMode::NO_STORE_REG, class U> \
    void Name(U& dst, U& src, const MaskReg& mask) { \
        TILER_MASKED_STEP(dst, name, MaskMergeMode::ZEROING, TILER_FORM(U), 0, TILER_IN(src)); \
        if (counts == GatherMaskMode::STORE_REG) tiler::per_core<tiler::Squeezed>().mask = mask.reg[0]; \
    }
TILER_OP(SQUEEZE, Squeeze) TILER_AS(SQUEEZE, GatherMask, Squeeze)

template <class T = DefaultType, class U>
void Unsqueeze(U& dst, const MaskReg& mask) { TILER_MASKED_STEP(dst, "Unsqueeze", MaskMergeMode::ZEROING, TILER_FORM(U), 0); }

template <SpecialPurposeReg>
void ClearSpr() { tiler::step("ClearSpr", tiler::form<uint8_t>, tiler::ALL_LANES, tiler::ZEROS, 0); }

template <MemType from, MemType to>
void LocalMemBar() {
    if (to == MemType::SCALAR_LOAD || to == MemType::SCALAR_STORE || to == MemType::SCALAR_ALL)
        tiler::unsupported("a scalar access to the UB inside a register function");
    tiler::step("LocalMemBar", tiler::form<uint8_t>, tiler::ALL_LANES, tiler::ZEROS, 0);
}

}  // namespace AscendC::Reg

namespace AscendC {
template <SpecialPurposeReg which>
void ClearSpr() { __VEC_SCOPE__ Reg::ClearSpr<which>(); }
}  // namespace AscendC

// The compiler's own way to write UpdateMask, which many kernels use.
inline constexpr auto POST_UPDATE = AscendC::Reg::PostLiteral::POST_MODE_UPDATE;
#define TILER_PLT(bits) \
    inline AscendC::Reg::MaskReg plt_b##bits(uint32_t& count, AscendC::Reg::PostLiteral) { \
        return AscendC::Reg::UpdateMask<uint##bits##_t>(count); \
    }
TILER_PLT(8) TILER_PLT(16) TILER_PLT(32)
