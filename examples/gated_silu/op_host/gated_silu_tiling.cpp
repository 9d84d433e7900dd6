// The usual policy: every core that there is a block for, and the largest tile that fits.
#include <algorithm>

#include "../op_kernel/gated_silu_tiling_data.h"
#include "log/log.h"
#include "register/op_impl_registry.h"
#include "tiling/platform/platform_ascendc.h"
#include "util/math_util.h"

namespace optiling {

using Ops::Base::CeilAlign;
using Ops::Base::CeilDiv;
using Ops::Base::FloorAlign;

constexpr uint64_t BLOCK_BYTES = 32;

struct GatedSiluCompileInfo {};

static ge::graphStatus TileGatedSilu(gert::TilingContext* context)
{
    const gert::Shape& shape = context->GetInputShape(0)->GetStorageShape();
    OP_CHECK_IF(
        shape != context->GetInputShape(1)->GetStorageShape(), OP_LOGE(context, "gate and up differ in shape"),
        return ge::GRAPH_FAILED);

    const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    const uint64_t cores = platform.GetCoreNumAiv();
    uint64_t ubBytes = 0;
    platform.GetCoreMemSize(platform_ascendc::CoreMemType::UB, ubBytes);

    // Three queues of two slots, the divisor, and a float32 copy of a 16-bit tile.
    const uint64_t width = ge::GetSizeByDataType(context->GetInputDesc(0)->GetDataType());
    const uint64_t bytesPerElement = 6 * width + sizeof(float) + (width == sizeof(float) ? 0 : sizeof(float));
    const uint64_t block = BLOCK_BYTES / width;

    GatedSiluTilingData* tiling = context->GetTilingData<GatedSiluTilingData>();
    tiling->total = shape.GetShapeSize();
    tiling->share = CeilAlign(CeilDiv(tiling->total, cores), block);
    tiling->tile = std::min(tiling->share, FloorAlign(ubBytes / bytesPerElement, block));
    tiling->beta = *context->GetAttrs()->GetFloat(0);
    context->GetWorkspaceSizes(1)[0] = 0;
    return context->SetBlockDim(CeilDiv(tiling->total, tiling->share));
}

static ge::graphStatus ParseGatedSilu(gert::TilingParseContext*)
{
    return ge::GRAPH_SUCCESS;
}

IMPL_OP_OPTILING(GatedSilu).Tiling(TileGatedSilu).TilingParse<GatedSiluCompileInfo>(ParseGatedSilu);

}  // namespace optiling
