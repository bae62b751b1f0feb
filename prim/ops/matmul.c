// The matrix product.
#include "base/cancel.h"
#include "prim/rules/build.h"

static sp_value with_rank(sp_value x, int rank) {
  while (x->rank < rank) x = sp_unsqueeze(x, 0);
  return x;
}

static void check_inner_dims(sp_value x, sp_value y) {
  sp_check(x->function, sp_dim_eq(sp_size(x, -1), sp_size(y, -2)), "the inner dims must agree");
}

// A stack of matrices times one matrix is one taller product, and so is its gradient.
static sp_value times_one_matrix(sp_value x, sp_value y) {
  check_inner_dims(x, y);
  sp_value rows =
      sp_reshape(x, SP_SHAPE(x->function, sp_count(x, SP_AXES(0, x->rank - 1)), sp_size(x, -1)));
  return sp_reshape(sp_matmul(rows, y), sp_with_dim(sp_shape_of(x), x->rank - 1, sp_size(y, -1)));
}

static sp_value matmul_normalize(sp_call *call) {
  sp_require_rank(call, "x", 1, SP_MAX_RANK);
  sp_require_rank(call, "y", 1, SP_MAX_RANK);
  sp_value x = sp_input(call, "x"), y = sp_input(call, "y");
  if (sp_computes_wider(call))
    return sp_cast(sp_matmul(sp_widen(x, NULL), sp_widen(y, NULL)), call->dtype);
  if (y->rank == 1 || x->rank == 1) {
    sp_value product =
        y->rank == 1 ? sp_matmul(x, sp_unsqueeze(y, 1)) : sp_matmul(sp_unsqueeze(x, 0), y);
    return sp_reshape(product,
                      sp_remove_dim(sp_shape_of(product), product->rank - (y->rank == 1 ? 1 : 2)));
  }
  if (x->rank == y->rank) return NULL;
  return y->rank == 2 ? times_one_matrix(x, y)
                      : sp_matmul(with_rank(x, y->rank), with_rank(y, x->rank));
}

static sp_shape batch_of(sp_value x) {
  sp_shape shape = {0};
  sp_append_dims(&shape, x, 0, x->rank - 2);
  return shape;
}

static sp_type matmul_infer(const sp_call *call) {
  sp_value x = sp_input(call, "x"), y = sp_input(call, "y");
  check_inner_dims(x, y);
  sp_type type = {x->dtype, sp_broadcast_shapes(call->function, batch_of(x), batch_of(y))};
  sp_append_dim(&type.shape, sp_size(x, -2));
  sp_append_dim(&type.shape, sp_size(y, -1));
  return type;
}

static int64_t start_of(const sp_tensor *x, sp_cursor at, int inner_axis) {
  at.at[inner_axis] = 0;
  return sp_index_at(x, at.at, x->rank);
}

static void matmul_evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  int last = out->rank - 1;
  bool is_float = sp_is_float(out->dtype);
  for (sp_cursor c = sp_first(out); c.index < c.count; sp_advance(&c)) {
    int64_t row = start_of(&in[0], c, last), column = start_of(&in[1], c, last - 1);
    sp_number sum = {0};
    if (c.at[last] == 0) sp_stop_if_cancelled(call->function->context);
    for (int64_t k = 0; k < in[0].shape[last]; k++) {
      sp_number a = sp_load(&in[0], row + k), b = sp_load(&in[1], column + k * out->shape[last]);
      if (is_float) {
        sum.real += a.real * b.real;
      } else {
        sum.integer = (int64_t)((uint64_t)sum.integer + (uint64_t)a.integer * (uint64_t)b.integer);
      }
    }
    sp_store(out, c.index, sum);
  }
}

static sp_value transposed(sp_value x) { return sp_swap_axes(x, x->rank - 2, x->rank - 1); }

static void matmul_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  dx[0] = sp_matmul(*dy, transposed(sp_input(call, "y")));
  dx[1] = sp_matmul(transposed(sp_input(call, "x")), *dy);
}

static const sp_op_spec ops[] = {
    {"matmul", "x: number, y: number",
     "The matrix product, as in NumPy: leading axes broadcast, and a 1-D operand is a vector.",
     "%x: f32[b, n, k], %y: f32[k, m] | matmul(%x, %y)", .grad = matmul_grad,
     .normalize = matmul_normalize, .infer = matmul_infer, .evaluate = matmul_evaluate},
};
SP_OP_FAMILY(matmul, ops);
