// Rotary position embeddings.
#include "prim/rules/build.h"

static sp_value rotary_embedding(const sp_call *call) {
  sp_function *f = call->function;
  sp_require_rank(call, "x", 1, SP_MAX_RANK - 1);
  sp_value x = sp_input(call, "x"), cosine = sp_input(call, "cos"), sine = sp_input(call, "sin");
  sp_require_rank(call, "cos", 1, x->rank);
  sp_require_shape(sine, sp_shape_of(cosine), "'cos' and 'sin' must have one shape");
  int last = x->rank - 1, pair_axis = sp_flag_attr(call, "interleaved") ? last + 1 : last;
  sp_dim pairs = sp_size(cosine, -1), turned = sp_dim_mul(pairs, 2);
  sp_check(f, sp_dim_le(turned, sp_size(x, last)), "each angle needs two features");
  sp_shape half = sp_with_dim(sp_shape_of(x), last, pairs);
  cosine = sp_expand(cosine, half);
  sine = sp_expand(sine, half);
  sp_value paired =
      sp_reshape(sp_slice(x, last, NULL, turned), sp_insert_dim(half, pair_axis, sp_size_of(f, 2)));
  sp_value *parts =
      SP_OPS(f, "unstack", SP_ARG(paired), SP_ATTR("num", 2), SP_ATTR("axis", pair_axis)).items;
  sp_value rotated[] = {sp_mul(parts[0], cosine), NULL};
  rotated[0] = sp_sub(rotated[0], sp_mul(parts[1], sine));
  rotated[1] = sp_mul(parts[0], sine);
  rotated[1] = sp_add(rotated[1], sp_mul(parts[1], cosine));
  paired = SP_OP(f, "stack", sp_values_arg(f, rotated, 2), SP_ATTR("axis", pair_axis));
  sp_value head = sp_reshape(paired, sp_with_dim(half, last, turned));
  return sp_concat((sp_value[]){head, sp_slice(x, last, turned, NULL)}, 2, last);
}

static const sp_op_spec ops[] = {
    {"rotary_embedding", "x: float, cos: float, sin: float, *, interleaved: flag = false",
     "Rotates k pairs of features, where k is the last dim of cos and sin, which broadcast to x. "
     "Pair i is features i and k + i, or 2 i and 2 i + 1 if interleaved; the rest pass through.",
     "%x: f32[b, t, 2 * k + 1], %c: f32[t, k], %s: f32[t, k] | rotary_embedding(%x, %c, %s)",
     rotary_embedding},
};
SP_OP_FAMILY(rotary, ops);
