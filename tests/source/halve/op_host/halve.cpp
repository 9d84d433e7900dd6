// y = x / 2, on big and small cores. The fields have unusual names, which must not matter.
#include "halve_tiling.h"
#include "register/op_def_registry.h"
#include "tiling/platform/platform_ascendc.h"

namespace optiling {
static ge::graphStatus Split(gert::TilingContext* context)
{
    auto chip = platform_ascendc::PlatformAscendC(context->GetPlatformInfo());
    uint64_t ubBytes = 0;
    chip.GetCoreMemSize(platform_ascendc::CoreMemType::UB, ubBytes);
    const uint64_t blocks = (context->GetInputShape(0)->GetStorageShape().GetShapeSize() + 7) / 8;
    const uint64_t cores = std::min<uint64_t>(chip.GetCoreNumAiv(), blocks);
    const uint64_t step = ubBytes / 4 / 32 * 8, narrow = blocks / cores * 8, wide = narrow + 8;
    HalveTilingData tiling;
    tiling.set_wide(wide);
    tiling.set_narrow(narrow);
    tiling.set_wideCores(blocks % cores);
    tiling.set_stepBytes(step * 4);
    tiling.set_wideSteps((wide + step - 1) / step);
    tiling.set_narrowSteps((narrow + step - 1) / step);
    tiling.set_wideLast((wide - 1) % step + 1);
    tiling.set_narrowLast((narrow - 1) % step + 1);
    tiling.SaveToBuffer(context->GetRawTilingData()->GetData(), context->GetRawTilingData()->GetCapacity());
    context->GetRawTilingData()->SetDataSize(tiling.GetDataSize());
    return context->SetBlockDim(cores);
}
}  // namespace optiling

namespace ops {
class Halve : public OpDef {
public:
    explicit Halve(const char* name) : OpDef(name)
    {
        this->Input("x").ParamType(REQUIRED).DataType({ge::DT_FLOAT}).Format({ge::FORMAT_ND});
        this->Output("y").ParamType(REQUIRED).Follow("x");
        this->AICore().SetTiling(optiling::Split).AddConfig("ascend910b");
    }
};
OP_ADD(Halve);
}  // namespace ops
