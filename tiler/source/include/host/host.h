// All of the toolkit that an operator's host may use. It is precompiled and put before each host
// file, so the toolkit's own header names resolve to empty files.
#pragma once

#include <algorithm>
#include <array>
#include <cfloat>
#include <cinttypes>
#include <climits>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <functional>
#include <iostream>
#include <limits>
#include <map>
#include <memory>
#include <numeric>
#include <set>
#include <sstream>
#include <string>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "../template_key.h"
#include "../type_codes.h"
#include "log.h"
#include "types.h"
#include "tensors.h"
#include "platform.h"
#include "context.h"
#include "registry.h"
#include "op_def.h"
#include "tiling_data.h"
#include "utilities.h"
#include "scratch_sizes.h"
