// The 950's loads and stores of registers. Those that have an older name are declared under both.
#pragma once

namespace tiler {

// Addresses in the UB have 32 bits, so an offset that wrapped round steps back.
template <class T>
T* bytes_on(T* pointer, int32_t bytes) { return (T*)((const volatile char*)pointer + bytes); }

template <class U>
using IfData = std::enable_if_t<!std::is_same_v<U, AscendC::Reg::MaskReg> && U::REG_NUM>;

}  // namespace tiler

namespace AscendC::Reg {

// After the pointer come the mask, the scalar, two sources and the UnalignReg's last step.
#define TILER_READ(name, form, ...) tiler::ub_step(name, form, false, __VA_ARGS__)
#define TILER_WRITE(name, form, ...) tiler::ub_step(name, form, true, __VA_ARGS__)
#define TILER_ALL tiler::ALL_LANES
#define TILER_NONE tiler::ZEROS
#define TILER_DATA class U, class = tiler::IfData<U>
#define TILER_POST PostLiteral post = PostLiteral::POST_MODE_UPDATE

// Gives the address to use. A stride either moves the pointer afterwards, or is an offset.
template <PostLiteral post, class T>
T* tiler_advance(T*& pointer, int32_t bytes) {
    T *before = pointer, *after = tiler::bytes_on(pointer, bytes);
    if (post == PostLiteral::POST_MODE_NORMAL) return after;
    pointer = after;
    return before;
}

#define TILER_ALIGNED_LOADS(Name) \
    template <class T = DefaultType, LoadDist dist = LoadDist::DIST_NORM, TILER_DATA> \
    void Name(U& dst, T* src) { \
        tiler::assign(dst, TILER_READ("LoadAlign", TILER_FORM(U, U, int(dist)), src, TILER_ALL, 0)); \
    } \
    template <class T = DefaultType, LoadDist dist = LoadDist::DIST_NORM, TILER_DATA> \
    void Name(U& dst, T* src, AddrReg offset) { Name<T, dist>(dst, tiler::bytes_on(src, offset.bytes)); } \
    template <class T = DefaultType, PostLiteral post, LoadDist dist = LoadDist::DIST_NORM, TILER_DATA> \
    void Name(U& dst, T*& src, int32_t stride) { Name<T, dist>(dst, tiler_advance<post>(src, stride * sizeof(T))); } \
    template <class T = DefaultType, LoadDist dist, TILER_DATA> \
    void Name(U& even, U& odd, T* src, AddrReg offset = {}) { \
        src = tiler::bytes_on(src, offset.bytes); \
        Name<T, dist>(even, src); \
        tiler::assign(odd, TILER_READ("LoadOdd", TILER_FORM(U, U, int(dist)), src, TILER_ALL, 0)); \
    } \
    template <class T = DefaultType, PostLiteral post, LoadDist dist, TILER_DATA> \
    void Name(U& even, U& odd, T*& src, int32_t stride) { \
        Name<T, dist>(even, odd, tiler_advance<post>(src, stride * sizeof(T))); \
    } \
    template <class T = DefaultType, DataCopyMode, TILER_DATA> \
    void Name(U& dst, T* src, uint32_t blockStride, const MaskReg& mask) { \
        tiler::assign(dst, TILER_READ("LoadBlocks", TILER_FORM(U), src, mask.reg[0], uint16_t(blockStride))); \
    } \
    template <class T = DefaultType, DataCopyMode blocks, PostLiteral post, TILER_DATA> \
    void Name(U& dst, T*& src, uint32_t blockStride, uint32_t repeatStride, const MaskReg& mask) { \
        Name<T, blocks>(dst, tiler_advance<post>(src, repeatStride * 32), blockStride, mask); \
    } \
    template <class T, MaskDist dist = MaskDist::DIST_NORM> \
    void Name(MaskReg& dst, T* src, AddrReg offset = {}) { \
        src = tiler::bytes_on(src, offset.bytes); \
        dst.reg[0] = TILER_READ("LoadMask", TILER_FORM(MaskReg, MaskReg, int(dist)), src, TILER_ALL, 0); \
    } \
    template <class T, PostLiteral post, MaskDist dist = MaskDist::DIST_NORM> \
    void Name(MaskReg& dst, T*& src, int32_t bytes) { Name<T, dist>(dst, tiler_advance<post>(src, bytes)); }
TILER_ALIGNED_LOADS(LoadAlign) TILER_ALIGNED_LOADS(DataCopy)

#define TILER_ALIGNED_STORES(Name) \
    template <class T = DefaultType, StoreDist dist = StoreDist::DIST_NORM, TILER_DATA> \
    void Name(T* dst, U& src, const MaskReg& mask) { \
        TILER_WRITE("StoreAlign", TILER_FORM(U, U, int(dist)), dst, mask.reg[0], 0, TILER_IN(src)); \
    } \
    template <class T = DefaultType, StoreDist dist = StoreDist::DIST_NORM, TILER_DATA> \
    void Name(T* dst, U& src, AddrReg offset, const MaskReg& mask) { \
        Name<T, dist>(tiler::bytes_on(dst, offset.bytes), src, mask); \
    } \
    template <class T = DefaultType, PostLiteral post, StoreDist dist = StoreDist::DIST_NORM, TILER_DATA> \
    void Name(T*& dst, U& src, int32_t stride, const MaskReg& mask) { \
        Name<T, dist>(tiler_advance<post>(dst, stride * sizeof(T)), src, mask); \
    } \
    template <class T = DefaultType, StoreDist dist, TILER_DATA> \
    void Name(T* dst, U& even, U& odd, const MaskReg&) { \
        TILER_WRITE("StoreAlign", TILER_FORM(U, U, int(dist)), dst, TILER_ALL, 0, TILER_IN(even)); \
        TILER_WRITE("StoreOdd", TILER_FORM(U, U, int(dist)), dst, TILER_ALL, 0, TILER_IN(odd)); \
    } \
    template <class T = DefaultType, StoreDist dist, TILER_DATA> \
    void Name(T* dst, U& even, U& odd, AddrReg offset, const MaskReg& mask) { \
        Name<T, dist>(tiler::bytes_on(dst, offset.bytes), even, odd, mask); \
    } \
    template <class T = DefaultType, DataCopyMode, TILER_DATA> \
    void Name(T* dst, U& src, uint32_t blockStride, const MaskReg& mask) { \
        TILER_WRITE("StoreBlocks", TILER_FORM(U), dst, mask.reg[0], uint16_t(blockStride), TILER_IN(src)); \
    } \
    template <class T = DefaultType, DataCopyMode blocks, PostLiteral post, TILER_DATA> \
    void Name(T*& dst, U& src, uint32_t blockStride, uint32_t repeatStride, const MaskReg& mask) { \
        Name<T, blocks>(tiler_advance<post>(dst, repeatStride * 32), src, blockStride, mask); \
    } \
    template <class T, MaskDist dist = MaskDist::DIST_NORM> \
    void Name(T* dst, MaskReg& src, AddrReg offset = {}) { \
        using Bits = std::conditional_t<dist == MaskDist::DIST_PACK, uint16_t, uint8_t>; \
        TILER_WRITE("StoreMask", tiler::form<Bits>, tiler::bytes_on(dst, offset.bytes), TILER_ALL, 0, src.reg[0]); \
    } \
    template <class T, PostLiteral post, MaskDist dist = MaskDist::DIST_NORM> \
    void Name(T*& dst, MaskReg& src, int32_t bytes) { Name<T, dist>(tiler_advance<post>(dst, bytes), src); }
TILER_ALIGNED_STORES(StoreAlign) TILER_ALIGNED_STORES(DataCopy)

#define TILER_UNALIGNED_LOADS(Name) \
    template <class T> \
    void Name##Pre(UnalignReg& rest, T*, AddrReg = {}) { \
        rest.last = tiler::step("LoadUnAlignPre", tiler::form<uint8_t>, TILER_ALL, TILER_NONE, 0); \
    } \
    template <class T = DefaultType, TILER_DATA> \
    void Name(U& dst, UnalignReg& rest, T* src) { \
        tiler::assign(dst, TILER_READ("LoadUnAlign", TILER_FORM(U), src, TILER_ALL, 0, TILER_NONE, TILER_NONE, rest.last)); \
    } \
    template <class T = DefaultType, TILER_POST, TILER_DATA> \
    void Name(U& dst, UnalignReg& rest, T*& src, uint32_t stride) { \
        Name<T>(dst, rest, tiler_advance<post>(src, stride * sizeof(T))); \
    } \
    template <class T = DefaultType, TILER_DATA> \
    void Name(U& dst, UnalignReg& rest, T* src, AddrReg offset, uint32_t) { \
        Name<T>(dst, rest, tiler::bytes_on(src, offset.bytes)); \
    }
TILER_UNALIGNED_LOADS(LoadUnAlign) TILER_UNALIGNED_LOADS(DataCopyUnAlign)

#define TILER_UNALIGNED_STORES(Name) \
    template <class T = DefaultType, TILER_POST, TILER_DATA> \
    void Name(T*& dst, U& src, UnalignReg& rest, uint32_t count) { \
        rest.last = TILER_WRITE("StoreUnAlign", TILER_FORM(U), dst, TILER_ALL, count * sizeof(T), TILER_IN(src), \
                                TILER_NONE, rest.last); \
        tiler_advance<post>(dst, count * sizeof(T)); \
    } \
    template <class T = DefaultType, TILER_POST, TILER_DATA> \
    void Name(T* dst, U& src, UnalignReg& rest) { \
        const tiler::Held mask = tiler::per_core<tiler::Squeezed>().mask; \
        rest.last = TILER_WRITE("StoreSqueezed", TILER_FORM(U, U, int(post)), dst, mask, 0, TILER_IN(src), TILER_NONE, \
                                rest.last); \
    } \
    template <class T> \
    void Name(T*& dst, MaskReg& src, UnalignReg&) { \
        TILER_WRITE("StoreMask", tiler::form<T>, dst, TILER_ALL, 0, src.reg[0]); \
        dst = tiler::bytes_on(dst, 32 / sizeof(T)); \
    } \
    template <class T = DefaultType, class U> \
    void Name(T*, U&, UnalignReg&, AddrReg) { tiler::unsupported(#Name " with an AddrReg"); } \
    template <class T> \
    void Name##Post(T*, UnalignReg& rest, AddrReg = {}) { \
        TILER_READ("StoreUnAlignPost", tiler::form<uint8_t>, nullptr, TILER_ALL, 0, TILER_NONE, TILER_NONE, rest.last); \
    } \
    template <class T, TILER_POST> \
    void Name##Post(T*& dst, UnalignReg& rest, int32_t stride) { Name##Post(tiler_advance<post>(dst, stride * sizeof(T)), rest); }
TILER_UNALIGNED_STORES(StoreUnAlign) TILER_UNALIGNED_STORES(DataCopyUnAlign)

template <class T = DefaultType, TILER_DATA>
void Load(U& dst, T* src) {
    UnalignReg rest;
    LoadUnAlignPre(rest, src), LoadUnAlign(dst, rest, src);
}

template <class T = DefaultType, TILER_DATA>
void Store(T* dst, U& src, uint32_t count = U::REG_NUM * VECTOR_REG_WIDTH / sizeof(T)) {
    UnalignReg rest;
    StoreUnAlign(dst, src, rest, count), StoreUnAlignPost(dst, rest);
}

// The mode is the size of an element in the UB.
#define TILER_INDEXED(Prefix) \
    template <class To = DefaultType, class T, class Index = DefaultType, class U, class V> \
    void Prefix##Gather(U& dst, T* base, V& index, const MaskReg& mask) { \
        using Lane = std::conditional_t<sizeof(typename U::ActualT) == 1, RegTensor<uint16_t>, U>; \
        constexpr uint64_t form = tiler::form<typename Lane::ActualT, typename V::ActualT, sizeof(T), U::REG_NUM>; \
        tiler::assign(dst, TILER_READ("Gather", form, base, mask.reg[0], 0, TILER_NONE, TILER_IN(index))); \
    } \
    template <class T = DefaultType, class U, class V> \
    void Prefix##GatherB(U& dst, T* base, V& index, const MaskReg& mask) { \
        tiler::assign(dst, TILER_READ("GatherB", TILER_FORM(U, V), base, mask.reg[0], 0, TILER_NONE, TILER_IN(index))); \
    } \
    template <class T = DefaultType, class Index = DefaultType, class U, class V> \
    void Prefix##Scatter(T* base, U& src, V& index, const MaskReg& mask) { \
        using Lane = std::conditional_t<sizeof(T) == 1, uint16_t, T>; \
        constexpr uint64_t form = tiler::form<Lane, typename V::ActualT, sizeof(T), U::REG_NUM>; \
        TILER_WRITE("Scatter", form, base, mask.reg[0], 0, TILER_IN(src), TILER_IN(index)); \
    }
TILER_INDEXED() TILER_INDEXED(DataCopy)

}  // namespace AscendC::Reg

// The device's compiler finds `LoadAlign<T, dist>(...)` by its arguments' namespace. Before C++20,
// g++ does so only where some template of that name is in sight.
namespace AscendC {
#define TILER_IN_SIGHT(Name) template <Reg::PairReduce> void Name() = delete;
TILER_IN_SIGHT(LoadAlign) TILER_IN_SIGHT(StoreAlign) TILER_IN_SIGHT(LoadUnAlign) TILER_IN_SIGHT(StoreUnAlign)
TILER_IN_SIGHT(StoreUnAlignPost) TILER_IN_SIGHT(DataCopyUnAlign) TILER_IN_SIGHT(DataCopyUnAlignPost)
TILER_IN_SIGHT(DataCopyGather) TILER_IN_SIGHT(DataCopyScatter) TILER_IN_SIGHT(Truncate) TILER_IN_SIGHT(Reduce)
TILER_IN_SIGHT(Interleave) TILER_IN_SIGHT(DeInterleave) TILER_IN_SIGHT(Squeeze) TILER_IN_SIGHT(UnPack)
TILER_IN_SIGHT(Move) TILER_IN_SIGHT(Neg) TILER_IN_SIGHT(Mula) TILER_IN_SIGHT(ShiftLefts) TILER_IN_SIGHT(ShiftRights)
}  // namespace AscendC
