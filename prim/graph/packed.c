// The 4-bit types are for storage. Only `cast` and `reshape` take or give them in a finished graph:
// any other primitive runs on bytes, between two casts.
#include "prim/graph/call.h"

static sp_value unpack(sp_value x, void *unused) {
  return sp_is_packed(x->dtype) ? sp_cast(x, sp_dtypes[x->dtype].compute) : x;
}

static sp_arg *packed_attribute(const sp_op *op, sp_arg *args) {
  for (int i = op->operand_count; i < op->params.count; i++) {
    if (args[i].kind == SP_ARG_DTYPE && sp_is_packed(args[i].as.dtype)) return &args[i];
  }
  return NULL;
}

sp_value sp_apply_unpacked(const sp_call *call) {
  sp_primitive primitive = call->op->primitive;
  if (primitive == SP_OP_CAST || primitive == SP_OP_RESHAPE) return NULL;
  bool has_packed = packed_attribute(call->op, call->args) != NULL;
  for (int i = 0; i < call->operands.count; i++)
    has_packed |= sp_is_packed(call->operands.items[i]->dtype);
  if (!has_packed) return NULL;

  sp_arg *args = sp_map_operands(call, unpack, NULL), *attribute = packed_attribute(call->op, args);
  sp_dtype packed = attribute ? attribute->as.dtype : call->dtype;
  if (attribute) attribute->as.dtype = sp_dtypes[packed].compute;
  sp_value result = sp_apply_bound(call->function, call->op, args).items[0];
  if (!sp_is_packed(packed) || result->dtype != sp_dtypes[packed].compute) return result;
  if (primitive == SP_OP_REDUCE_MAX)  // Of no elements, it is the least value of the type.
    result = SP_OP(call->function, "maximum", SP_ARG(result), SP_ARG(sp_dtypes[packed].least));
  return sp_cast(result, packed);
}

// Whether each element of x was read from a tensor of that type, and at most moved since.
static bool comes_from(sp_value x, sp_dtype packed) {
  while (sp_primitives[sp_primitive_of(x->node)].kind == SP_KIND_VIEW ||
         sp_primitive_of(x->node) == SP_OP_TAKE_ALONG_AXIS)
    x = x->node->operands.items[0];
  return sp_primitive_of(x->node) == SP_OP_CAST && x->node->operands.items[0]->dtype == packed;
}

sp_value sp_skip_packing(sp_value x, sp_dtype dtype) {
  if (sp_primitive_of(x->node) == SP_OP_RESHAPE && sp_is_packed(x->dtype)) {
    sp_value wide = sp_skip_packing(x->node->operands.items[0], dtype);
    return wide ? SP_OP(x->function, "reshape", SP_ARG(wide),
                        SP_ATTR("shape", sp_dims_arg(x->function, x->dims, x->rank)))
                : NULL;
  }
  if (sp_primitive_of(x->node) != SP_OP_CAST) return NULL;
  sp_value source = x->node->operands.items[0];
  bool keeps_values =
      sp_is_packed(x->dtype)
          ? source->dtype == sp_dtypes[x->dtype].compute && comes_from(source, x->dtype)
          : sp_is_packed(source->dtype) && x->dtype == sp_dtypes[source->dtype].compute;
  return keeps_values ? sp_cast(source, dtype) : NULL;
}
