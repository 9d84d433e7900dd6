// Stands in for the common/inc/op_host headers of ops-math and ops-nn, for an operator folder that
// lies outside its repository.
#pragma once

namespace tiler_host::operator_library {

using Ops::Base::AiCoreParams, Ops::Base::EnsureNotScalar, Ops::Base::IsRegbaseSocVersion, Ops::Base::TilingBaseClass;

// The tiling classes of each operator, tried from the lowest priority number up.
class TilingRegistry {
public:
    static TilingRegistry& GetInstance() {
        static TilingRegistry instance;
        return instance;
    }
    template <class Tiling> int add(const char* op_type, int32_t priority) {
        return classes_[op_type][priority] = [](gert::TilingContext* context) { return Tiling(context).DoTiling(); }, 0;
    }
    ge::graphStatus DoTilingImpl(gert::TilingContext* context) {
        for (auto [priority, tile] : classes_[context->GetNodeType()]) {
            if (const ge::graphStatus status = tile(context); status != ge::GRAPH_PARAM_INVALID) return status;
        }
        return OP_LOGE(context, "no tiling class is capable of this request"), ge::GRAPH_FAILED;
    }

private:
    std::map<std::string, std::map<int32_t, TilingFunction>> classes_;
};

}  // namespace tiler_host::operator_library

namespace Ops::Math::OpTiling { using namespace tiler_host::operator_library; }
namespace Ops::NN::OpTiling { using namespace tiler_host::operator_library; }
namespace Ops::NN::Optiling { using namespace tiler_host::operator_library; }

#define REGISTER_TILING_TEMPLATE(op_type, name, priority) \
    TILER_AT_LOAD = ::tiler_host::operator_library::TilingRegistry::GetInstance().add<name>(op_type, priority)
#define REGISTER_OPS_TILING_TEMPLATE(op_type, name, priority) REGISTER_TILING_TEMPLATE(#op_type, name, priority)
