// graph/operator_reg.h. A REG_OP says again what the OpDef says, so it only has to compile.
#pragma once

namespace tiler_host {
struct Prototype {
    constexpr Prototype next() const { return {}; }
};
}  // namespace tiler_host

#define REG_OP(op_type) TILER_AT_LOAD = ::tiler_host::Prototype()
#define INPUT(...) next()
#define OPTIONAL_INPUT(...) next()
#define DYNAMIC_INPUT(...) next()
#define OUTPUT(...) next()
#define DYNAMIC_OUTPUT(...) next()
#define ATTR(...) next()
#define REQUIRED_ATTR(...) next()
#define DATATYPE(...) next()
#define OP_END_FACTORY_REG(op_type) next();
