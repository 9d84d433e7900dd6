// Ascend C for the host's compiler. These headers compute nothing: they record each call, and
// tiler checks, executes and prices the records. Written from the API's documentation.
#pragma once

#include "language.h"
#include "types.h"
#include "record.h"
#include "tensors.h"
#include "tensor_lists.h"
#include "sync.h"
#include "queues.h"
#include "system.h"
#include "scalars.h"
#include "calls.h"
#if __NPU_ARCH__ == 3510
#include "calls_strided.h"
#include "registers.h"
#include "registers_compute.h"
#include "registers_memory.h"
#endif
