// Calls `f_TilingFunc` on seeded contexts with extreme shapes, attrs and platforms, for the sanitizers.
// It prints how many it tiled. The inputs and attrs are those of every_attr.py, or the first of them.
#include <random>

namespace tiler_host {
Usage usage;
void log_error(const char*, int, const char*, ...) {}
int note_field(const char*, const char*, const char*, int64_t) { return 0; }
}  // namespace tiler_host

const int64_t& gert::Shape::operator[](size_t index) const { return dims_[index]; }
void gert::Shape::SetDim(size_t index, int64_t size) { dims_[index] = size, rank_ = index + 1; }
bool gert::Shape::operator==(const Shape& other) const { return rank_ == other.rank_; }
int64_t gert::Shape::GetShapeSize() const {
    uint64_t size = 1;
    for (size_t i = 0; i < rank_; ++i) size *= uint64_t(dims_[i]);
    return int64_t(size);
}
const void* gert::Tensor::GetAddr() const { return values; }
const void* gert::RuntimeAttrs::at(size_t index) const { return pointers.at(index); }
gert::Tensor* tiler_host::Side::at(size_t index) const { return index < tensors.size() ? &tensors[index] : nullptr; }
gert::Tensor* tiler_host::Side::in_port(size_t port, size_t) const { return at(port); }

int main() {
    std::mt19937_64 random(0);
    const auto number = [&](int64_t usual) -> int64_t {
        const int64_t odd[] = {0, -1, -2, INT64_MIN, INT64_MAX, int64_t(1) << 40, int64_t(1) << 32, 1 << 20};
        return random() % 16 == 0 ? odd[random() % 8] : usual;
    };
    int tiled = 0;
    for (int i = 0; i < 50000; ++i) {
        gert::ComputeNodeInfo node;
        node.inputs.tensors.resize(random() % 5);
        node.inputs.ports.resize(4);
        node.outputs.tensors.resize(1);
        gert::Shape whole, part;
        for (size_t axis = random() % (i % 9 ? 4 : 26); axis > 0; --axis) whole.AppendDim(number(1 + random() % 9));
        if (!whole.IsScalar()) part.AppendDim(number(whole.GetDim(whole.GetDimNum() - 1)));
        for (gert::Tensor& tensor : node.inputs.tensors) tensor.shape.MutableStorageShape() = part;
        if (node.inputs.at(0)) node.inputs.at(0)->shape.MutableStorageShape() = whole;
        node.outputs.at(0)->shape.MutableStorageShape() = whole;
        const int64_t axis = number(-1), count = number(3), pads[] = {number(1), number(-1)};
        if (gert::Tensor* tensor = node.inputs.at(2)) {
            tensor->shape = {}, tensor->dtype = ge::DT_INT64, tensor->values = i % 7 ? &count : nullptr;
        }
        const float epsilon = i % 11 ? float(number(1)) : std::numeric_limits<float>::quiet_NaN();
        const gert::ContinuousVector list{random() % 3, pads};
        node.attrs.pointers = {&axis, &epsilon, i % 13 ? "plain" : "%s%n", &list};
        node.attrs.pointers.resize(random() % 5);
        fe::PlatFormInfos platform{};
        platform.chip.architecture = i % 103 ? 2201 : 3510;
        platform.chip.vector_cores = number(48);
        platform.chip.memory[int(fe::LocalMemType::UB)] = number(196608);
        std::vector<uint8_t> data(1024);
        gert::TilingContext context;
        context.node = &node, context.platform = i % 101 ? &platform : nullptr, context.tiling.data = data.data();
        tiled += f_TilingFunc(i % 997 ? &context : nullptr) == ge::GRAPH_SUCCESS;
        if (context.block_dim > platform.GetCoreNum()) return 1;
    }
    std::printf("%d\n", tiled);
}
