// See acl_rt.h.
#pragma once

#include "acl/acl_rt.h"

aclError aclInit(const char* configuration);
aclError aclFinalize();
const char* aclGetRecentErrMsg();
float aclFloat16ToFloat(aclFloat16 value);
aclFloat16 aclFloatToFloat16(float value);
