#pragma once

#include "prim/rules/build.h"

// Of a statement that the host adds now.
sp_origin sp_host_origin(sp_function *f, const char *op);
