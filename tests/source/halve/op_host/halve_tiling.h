#include "register/tilingdata_base.h"

namespace optiling {
BEGIN_TILING_DATA_DEF(HalveTilingData)
TILING_DATA_FIELD_DEF(uint32_t, wide);
TILING_DATA_FIELD_DEF(uint32_t, narrow);
TILING_DATA_FIELD_DEF(uint32_t, wideCores);
TILING_DATA_FIELD_DEF(uint32_t, stepBytes);
TILING_DATA_FIELD_DEF(uint32_t, wideSteps);
TILING_DATA_FIELD_DEF(uint32_t, narrowSteps);
TILING_DATA_FIELD_DEF(uint32_t, wideLast);
TILING_DATA_FIELD_DEF(uint32_t, narrowLast);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(Halve, HalveTilingData)
}  // namespace optiling
