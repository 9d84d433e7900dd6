#include "register/op_def_registry.h"

namespace ops {

class GatedSilu : public OpDef {
public:
    explicit GatedSilu(const char* name) : OpDef(name)
    {
        const std::vector<ge::DataType> types = {ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_BF16};
        const std::vector<ge::Format> formats(types.size(), ge::FORMAT_ND);
        Input("gate").ParamType(REQUIRED).DataType(types).Format(formats);
        Input("up").ParamType(REQUIRED).DataType(types).Format(formats);
        Output("y").ParamType(REQUIRED).DataType(types).Format(formats);
        Attr("beta").AttrType(OPTIONAL).Float(1.0f);
        AICore().AddConfig("ascend910b").AddConfig("ascend910_93");
    }
};

OP_ADD(GatedSilu);

}  // namespace ops
