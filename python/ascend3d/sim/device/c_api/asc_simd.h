// The vendor's C API, the asc_* calls on raw pointers.
#pragma once

#include "c_api/cube_core.h"
#include "c_api/mixed_core.h"
#include "c_api/vector_core.h"
