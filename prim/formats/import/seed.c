#include "prim/formats/import/seed.h"

// Any large odd number: it keeps one op's seeds apart from the next op's.
#define OP_STEP UINT64_C(0xd1342543de82ef95)

sp_value sp_seed_parameter(sp_function *f) {
  for (int i = 0; i < f->parameters.count; i++) {
    sp_value input = f->parameters.items[i];
    if (sp_is_seed(input)) return input;
    if (sp_same_text(input->name, SP_SEED_NAME)) {
      sp_fail(f->context, SP_ERROR_UNSUPPORTED, "an input named '%s' that is not one int64",
              SP_SEED_NAME);
    }
  }
  return sp_add_parameter(f, SP_SEED_NAME, &(sp_type){SP_I64});
}

sp_value sp_seed_for(sp_value seed, int number) {
  return sp_add(seed, (int64_t)(OP_STEP * (uint64_t)number));
}
