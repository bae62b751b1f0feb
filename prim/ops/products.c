// Composite products of vectors and matrices.
#include "prim/rules/build.h"

static void require_ranks(const sp_call *call, int least, int most) {
  sp_require_rank(call, "x", least, most);
  sp_require_rank(call, "y", least, most);
}

static void require_same_first_dim(const sp_call *call, const char *note) {
  sp_value x = sp_input(call, "x"), y = sp_input(call, "y");
  sp_check(call->function, sp_dim_eq(sp_size(x, 0), sp_size(y, 0)), note);
}

static sp_value bmm(const sp_call *call) {
  require_ranks(call, 3, 3);
  require_same_first_dim(call, "the batch sizes must agree");
  return sp_matmul(sp_input(call, "x"), sp_input(call, "y"));
}

static sp_value dot(const sp_call *call) {
  require_ranks(call, 1, SP_MAX_RANK);
  sp_value x = sp_input(call, "x"), y = sp_input(call, "y");
  if (x->rank == 1 && y->rank == 1) require_same_first_dim(call, "the lengths must agree");
  sp_value terms = sp_mul(x, y);
  return sp_sum(terms, SP_AXIS(terms->rank - 1), false);
}

static sp_value outer(const sp_call *call) {
  require_ranks(call, 1, 1);
  return sp_mul(sp_unsqueeze(sp_input(call, "x"), 1), sp_input(call, "y"));
}

static sp_value linear(const sp_call *call) {
  sp_value product = sp_matmul(sp_input(call, "x"), sp_input(call, "weight"));
  return sp_has(call, "bias") ? sp_add(product, sp_input(call, "bias")) : product;
}

// As in BLAS, a term whose factor is 0 is not read, so a NaN in it does not spread.
static sp_value scaled(sp_value x, double factor) {
  if (factor == 0) return sp_zeros_like(x);
  return factor == 1 ? x : sp_mul(x, factor);
}

static sp_value add_product(const sp_call *call, sp_value product) {
  product = scaled(product, sp_real_attr(call, "alpha"));
  return sp_add(product, scaled(sp_input(call, "c"), sp_real_attr(call, "beta")));
}

static sp_value addmm(const sp_call *call) {
  require_ranks(call, 2, 2);
  return add_product(call, sp_matmul(sp_input(call, "x"), sp_input(call, "y")));
}

static sp_value baddbmm(const sp_call *call) { return add_product(call, bmm(call)); }

static sp_dim size_from_end(sp_value x, int place) {
  return place <= x->rank ? sp_size(x, -place) : sp_size_of(x->function, 1);
}

// Each axis becomes two: x's, which picks the block, and then y's.
static sp_value kron(const sp_call *call) {
  sp_value x = sp_input(call, "x"), y = sp_input(call, "y");
  sp_dim one = sp_size_of(call->function, 1);
  sp_shape blocks = {0}, within = {0}, merged = {0};
  for (int place = x->rank > y->rank ? x->rank : y->rank; place > 0; place--) {
    sp_append_dim(&blocks, size_from_end(x, place));
    sp_append_dim(&blocks, one);
    sp_append_dim(&within, one);
    sp_append_dim(&within, size_from_end(y, place));
    sp_append_dim(&merged, sp_dim_mul(size_from_end(x, place), size_from_end(y, place)));
  }
  x = sp_reshape(x, blocks);
  return sp_reshape(sp_mul(x, sp_reshape(y, within)), merged);
}

#define ADDS_A_PRODUCT "c: number, x: number, y: number, *, beta: real = 1.0, alpha: real = 1.0"

static const sp_op_spec ops[] = {
    {"bmm", "x: number, y: number", "The matrix products of two batches of one size.",
     "%x: f32[b, n, k], %y: f32[b, k, m] | bmm(%x, %y)", bmm},
    {"dot", "x: number, y: number", "The sum of x * y over the last axis.",
     "%x: f32[n, d], %y: f32[n, d] | dot(%x, %y)", dot},
    {"outer", "x: number, y: number", "The matrix of x[i] * y[j], for two vectors.",
     "%x: f32[n], %y: f32[m] | outer(%x, %y)", outer},
    {"linear", "x: number, weight: number, bias: number?",
     "matmul(x, weight) + bias, with the weight as [in, out].",
     "%x: f32[b, n, k], %w: f32[k, 5], %c: f32[5] | linear(%x, %w, %c)", linear},
    {"addmm", ADDS_A_PRODUCT,
     "beta * c + alpha * matmul(x, y), for two matrices. A factor of 0 ignores its term, even a "
     "NaN.",
     "%c: f32[m], %x: f32[n, k], %y: f32[k, m] | addmm(%c, %x, %y, alpha=2)", addmm},
    {"baddbmm", ADDS_A_PRODUCT, "beta * c + alpha * bmm(x, y). A factor of 0 ignores its term.",
     "%c: f32[m], %x: f32[b, n, k], %y: f32[b, k, m] | baddbmm(%c, %x, %y, beta=0.5)", baddbmm},
    {"kron", "x: number, y: number",
     "The Kronecker product: a block for each element of x, which is y times that element.",
     "%x: f32[n, 2], %y: f32[3, d] | kron(%x, %y)", kron},
};
SP_OP_FAMILY(products, ops);
