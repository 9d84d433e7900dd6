// In the form that msopgen makes. y = x * scale + bias, for rows of x. `plant` switches on a mistake.
#include "register/op_def_registry.h"
#include "row_scale_tiling.h"
#include "tiling/platform/platform_ascendc.h"

ge::graphStatus TileForAnotherChip(gert::TilingContext* context);

namespace optiling {
static void Overrun(int64_t rows)
{
    int64_t starts[8];
    static int64_t row;
    for (row = 0; row < rows; ++row) starts[row] = 1 << 30;  // at overrun
}

static ge::graphStatus TilingFunc(gert::TilingContext* context)
{
    const gert::Shape& x = context->GetInputShape(0)->GetStorageShape();
    const gert::Shape& scale = context->GetInputShape(1)->GetStorageShape();
    OP_CHECK_IF(x.GetDimNum() != 2, OP_LOGE(context, "x has rank %zu", x.GetDimNum()), return ge::GRAPH_FAILED);
    OP_CHECK_IF(scale != gert::Shape{x[1]}, OP_LOGE(context, "scale is no row"), return ge::GRAPH_FAILED);
    OP_CHECK_IF(x[1] > 4096, OP_LOGE(context, "a row is too long"), return ge::GRAPH_FAILED);
    const std::string plant = context->GetAttrs()->GetStr(1);
    if (plant == "other_chip") return TileForAnotherChip(context);  // at other_chip
    while (plant == "host_hang") {}  // at host_hang
    if (plant == "printed") return std::printf("tiling\n[ERROR] "), std::printf("%d rows\n[ERROR] failed\n", int(x[0])), ge::GRAPH_FAILED;
    if (plant == "overrun") Overrun(x[0]);

    int64_t cores = platform_ascendc::PlatformAscendC(context->GetPlatformInfo()).GetCoreNumAiv();
    if (plant == "host_crash") cores = std::min(cores, x[0] / 8);
    const int64_t rows = (x[0] + cores - 1) / cores;  // at host_crash
    int64_t dims[] = {x[0], x[1]};
    RowScaleTilingData tiling;
    tiling.set_plant(plant == "full_share" ? 1 : plant == "whole_blocks" ? 2 : 0);
    tiling.split.set_rowsPerCore(rows);
    tiling.set_dims(dims);
    tiling.set_bias(*context->GetAttrs()->GetFloat(0));
    tiling.SaveToBuffer(context->GetRawTilingData()->GetData(), context->GetRawTilingData()->GetCapacity());
    context->GetRawTilingData()->SetDataSize(tiling.GetDataSize());
    context->SetTilingKey(tiling.get_bias() != 0);
    return context->SetBlockDim((x[0] + rows - 1) / rows);
}
}  // namespace optiling

namespace ops {
static ge::graphStatus InferShape(gert::InferShapeContext* context)
{
    *context->GetOutputShape(0) = *context->GetInputShape(0);
    return ge::GRAPH_SUCCESS;
}

class RowScale : public OpDef {
public:
    explicit RowScale(const char* name) : OpDef(name)
    {
        this->Input("x").ParamType(REQUIRED).DataType({ge::DT_FLOAT}).Format({ge::FORMAT_ND});
        this->Input("scale").ParamType(REQUIRED).Follow("x", FollowType::DTYPE);
        this->Output("y").ParamType(REQUIRED).DataType({ge::DT_FLOAT}).Format({ge::FORMAT_ND});
        this->Attr("bias").AttrType(OPTIONAL).Float(0);
        this->Attr("plant").AttrType(OPTIONAL).String("");
        this->SetInferShape(InferShape);
        this->AICore().SetTiling(optiling::TilingFunc).AddConfig("ascend910b");
    }
};
OP_ADD(RowScale);
}  // namespace ops
