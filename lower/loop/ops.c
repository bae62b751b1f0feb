#include "lower/loop/ops.h"

const sp_loop_op_traits sp_loop_ops[SP_LOOP_OP_COUNT] = {
#define X(constant, name, form, types, cost, file, wide_file) \
  {#name, SP_FORM_##form, SP_TYPES_##types, cost, #file, #wide_file},
    SP_LOOP_OPS(X)
#undef X
};

int sp_operand_count(sp_loop_op op) {
  switch (sp_loop_ops[op].form) {
    case SP_FORM_BINARY:
    case SP_FORM_COMPARISON: return 2;
    case SP_FORM_TERNARY:
    case SP_FORM_SELECTION: return 3;
    default: return 1;
  }
}

sp_dtype sp_result_type(sp_loop_op op, sp_dtype operand_type) {
  switch (sp_loop_ops[op].form) {
    case SP_FORM_TO_F32: return SP_F32;
    case SP_FORM_TO_F64: return SP_F64;
    case SP_FORM_COMPARISON:
    case SP_FORM_TO_I32: return SP_I32;
    case SP_FORM_TO_I64: return SP_I64;
    default: return operand_type;
  }
}

sp_dtype sp_vector_type(sp_dtype dtype) {
  if (sp_is_float(dtype)) return sp_dtypes[dtype].compute;
  return dtype == SP_I64 || dtype == SP_U32 || dtype == SP_U64 ? SP_I64 : SP_I32;
}
