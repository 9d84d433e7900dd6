// The copies, vector calls and library calls. Each only records itself, with its arguments by name:
// its rules, its meaning and its cost are its entry in tiler/machine/api.
#pragma once

#include "calls_base.h"
#include "calls_copies.h"
#include "calls_vector.h"
#include "calls_reduce.h"
#include "calls_layout.h"
#include "calls_library.h"
#include "calls_pointers.h"
