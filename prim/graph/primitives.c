#include "prim/graph/primitives.h"

#include "base/text.h"

const sp_primitive_traits sp_primitives[] = {[SP_NOT_PRIMITIVE] = {"", SP_KIND_NONE},
#define X(constant, name, kind) [SP_OP_##constant] = {#name, SP_KIND_##kind},
                                             SP_PRIMITIVES(X)
#undef X
};

sp_primitive sp_find_primitive(const char *name) {
  for (int i = 1; i < SP_COUNT(sp_primitives); i++) {
    if (sp_same_text(sp_primitives[i].name, name)) return (sp_primitive)i;
  }
  return SP_NOT_PRIMITIVE;
}
