// The vendor's C API, the asc_* calls on raw pointers.
#pragma once

#include "c_api/cube_core.h"
#if __has_include("c_api/vector_core.h")
#include "c_api/vector_core.h"
#endif
