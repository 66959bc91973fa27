// The vector unit's tensor-level API, and the scalar unit's compute instructions.
#pragma once

#include "vector/cast.h"
#include "vector/elementwise.h"
#include "vector/operands.h"
#include "vector/rearrange.h"
#include "vector/reduce.h"
#include "vector/scalar.h"
#include "vector/select.h"
#include "vector/sort.h"
