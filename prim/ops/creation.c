// Composites that make new tensors from sizes.
#include "prim/rules/build.h"

static sp_value numel(const sp_call *call) {
  return sp_constant(call->function, SP_I64, SP_ARG(sp_numel(sp_input(call, "x"))));
}

static sp_value full_like(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  return sp_full(call->function, x->dtype, sp_shape_of(x), *sp_attr(call, "value"));
}

static sp_value positions(const sp_call *call, const char *size, int axis, int rank) {
  sp_require_size(call->function, sp_size_attr(call, size));
  return sp_iota(call->function, sp_size_attr(call, size), axis, rank);
}

static sp_value eye(const sp_call *call) {
  sp_value rows = positions(call, "rows", 0, 2);
  sp_value columns = positions(call, "columns", 1, 2);
  return sp_cast(sp_equal(rows, columns), sp_attr(call, "dtype")->as.dtype);
}

static sp_value one_hot(const sp_call *call) {
  sp_value indices = sp_input(call, "indices"), classes = positions(call, "classes", 0, 1);
  sp_check_range(indices, sp_size_of(call->function, 0), sp_size_attr(call, "classes"));
  sp_value column = sp_unsqueeze(sp_cast(indices, SP_I64), indices->rank);
  return sp_cast(sp_equal(column, classes), sp_attr(call, "dtype")->as.dtype);
}

static const sp_op_spec ops[] = {
    {"numel", "x: tensor", "The number of elements of x, as a 0-D i64 tensor.",
     "%x: f32[n, 3] | numel(%x)", numel},
    {"full_like", "x: any, *, value: scalar", "A tensor of x's type, filled with one value.",
     "%x: f32[n, 3] | full_like(%x, value=2)", full_like},
    {"eye", "*, rows: size, columns: size, dtype: dtype",
     "A matrix with ones on its diagonal and zeros elsewhere.",
     "%x: f32[n, d] | eye(rows=n, columns=d, dtype=f32)", eye},
    {"one_hot", "indices: index, *, classes: size, dtype: dtype",
     "Adds a last axis that is 1 at each index and 0 elsewhere. An index must not be negative.",
     "%i: i64[n] | one_hot(%i, classes=5, dtype=f32)", one_hot},
};
SP_OP_FAMILY(creation, ops);
