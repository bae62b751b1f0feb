// Composites about a matrix's diagonals. Diagonal k holds the elements [i, i + k].
#include "prim/rules/build.h"

static sp_value diagonal_numbers(sp_function *f, sp_dim rows, sp_dim columns) {
  sp_value row = sp_iota(f, rows, 0, 2);
  return sp_sub(sp_iota(f, columns, 1, 2), row);
}

static sp_value diagonals_of_input(const sp_call *call) {
  sp_require_rank(call, "x", 2, SP_MAX_RANK);
  sp_value x = sp_input(call, "x");
  return diagonal_numbers(call->function, sp_size(x, -2), sp_size(x, -1));
}

static sp_value tril(const sp_call *call) {
  sp_value is_above = sp_greater(diagonals_of_input(call), sp_size_attr(call, "offset"));
  return sp_where(is_above, 0, sp_input(call, "x"));
}

static sp_value triu(const sp_call *call) {
  sp_value is_below = sp_less(diagonals_of_input(call), sp_size_attr(call, "offset"));
  return sp_where(is_below, 0, sp_input(call, "x"));
}

static sp_value diag(const sp_call *call) {
  sp_function *f = call->function;
  sp_require_rank(call, "x", 1, 2);
  sp_value x = sp_input(call, "x");
  sp_dim offset = sp_size_attr(call, "offset");
  sp_dim row = sp_dim_max(sp_dim_sub(0, offset), 0), column = sp_dim_max(offset, 0);
  if (x->rank == 1) {
    sp_dim side = sp_dim_add(sp_size(x, 0), sp_dim_add(row, column));
    sp_value by_column = sp_unslice(x, 0, column, side, SP_ARG(0));
    return sp_where(sp_equal(diagonal_numbers(f, side, side), offset), by_column, 0);
  }
  sp_value corner = sp_slice(sp_slice(x, 0, row, NULL), 1, column, NULL);
  sp_dim length = sp_dim_min(sp_size(corner, 0), sp_size(corner, 1));
  return sp_reshape(sp_take(corner, sp_iota(f, length, 0, 2), 1), SP_SHAPE(f, length));
}

static const sp_op_spec ops[] = {
    {"tril", "x: any, *, offset: size = 0",
     "Zeros what is above diagonal `offset` of the last two axes.",
     "%x: f32[n, d] | tril(%x, offset=-1)", tril},
    {"triu", "x: any, *, offset: size = 0",
     "Zeros what is below diagonal `offset` of the last two axes.", "%x: f32[n, d] | triu(%x)",
     triu},
    {"diag", "x: any, *, offset: size = 0",
     "Diagonal `offset` of a matrix, or a square matrix that has a vector on that diagonal.",
     "%x: f32[n, d] | diag(%x, offset=1)", diag},
};
SP_OP_FAMILY(diagonals, ops);
