#ifndef TILER_GRAPH_SUPPORT_1
#define TILER_GRAPH_SUPPORT_1

// A node of the graph, and where a result holds its launch and its tiling data.
struct TilerNode { uint32_t index, launch, data_offset, data_bytes; };

namespace tiler_graph_support {

// A size that stays invalid once it has overflowed. No kernel takes a negative size.
struct Size {
    static constexpr int64_t invalid = INT64_MIN;
    int64_t value;
    Size(int64_t number) : value(number) {}
};

inline bool valid(Size a, Size b) { return a.value != Size::invalid && b.value != Size::invalid; }

inline Size operator+(Size a, Size b)
{
    return valid(a, b) && !__builtin_add_overflow(a.value, b.value, &a.value) ? a : Size::invalid;
}

inline Size operator*(Size a, Size b)
{
    return valid(a, b) && !__builtin_mul_overflow(a.value, b.value, &a.value) ? a : Size::invalid;
}

inline Size operator-(Size a, Size b) { return a + -1 * b; }
inline bool operator==(Size a, Size b) { return valid(a, b) && a.value == b.value; }
inline bool operator<=(Size a, Size b) { return valid(a, b) && a.value <= b.value; }

inline Size quotient(Size a, Size b)
{
    return a.value >= 0 && b.value > 0 ? a.value / b.value : Size::invalid;
}

template <class Data>
bool run(bool (*tile)(const int64_t*, TilerLaunch*, Data*), std::initializer_list<int64_t> sizes,
         TilerLaunch* launch, uint8_t* bytes)
{
    Data data;
    if (!tile(sizes.begin(), launch, &data)) return false;
    std::memcpy(bytes, &data, sizeof data);
    return true;
}

// For a node whose shapes are not dynamic.
inline bool fixed(TilerLaunch values, std::initializer_list<uint8_t> data, TilerLaunch* launch,
                  uint8_t* bytes)
{
    *launch = values;
    std::memcpy(bytes, data.begin(), data.size());
    return true;
}

}  // namespace tiler_graph_support

#endif
