// A kernel's printf is the host's; the launcher passes its output on.
#pragma once

#include <cstdio>
