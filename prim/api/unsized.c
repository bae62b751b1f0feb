// The symbols of release 0.1.0, whose headers passed no size. Each reads its struct up to the end
// of the last field that it had then.
#define sp_decompose sp_inline_decompose
#define sp_register_op sp_inline_register_op
#include "symprim/prim.h"
#undef sp_decompose
#undef sp_register_op

SP_API sp_function *sp_decompose(const sp_function *function, const sp_decompose_options *options);
SP_API sp_status sp_register_op(sp_context *context, const sp_op_definition *definition);

sp_function *sp_decompose(const sp_function *function, const sp_decompose_options *options) {
  return sp_decompose_sized(function, options,
                            offsetof(sp_decompose_options, symbolic) + sizeof(bool));
}

sp_status sp_register_op(sp_context *context, const sp_op_definition *definition) {
  return sp_register_op_sized(context, definition,
                              offsetof(sp_op_definition, user) + sizeof(void *));
}
