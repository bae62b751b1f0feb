// A gradient keeps each trip's carries in one tensor, and so needs them to have one shape. A first
// run of the loop finds how large each varying dim gets. The second carries tensors that are padded
// to that, and their real sizes as integers.
#include "prim/rules/control.h"

typedef struct {
  int carry, axis;
} place;

typedef SP_ARRAY(place) places;

static places varying_places(sp_arena *arena, const sp_loop *loop) {
  places found = {0};
  for (int i = 0; i < loop->carries; i++) {
    for (int axis = 0; axis < SP_MAX_RANK; axis++) {
      if (loop->varying[i] & SP_AXIS(axis)) SP_PUSH(arena, &found, (place){i, axis});
    }
  }
  return found;
}

static sp_value size_at(const sp_value *carries, place at) {
  sp_value x = carries[at.carry];
  return sp_constant(x->function, SP_I64, SP_ARG(sp_size(x, at.axis)));
}

// The values, with `added` after their first `carries`.
static sp_values with_carries(sp_arena *arena, sp_values values, int carries, sp_values added) {
  sp_values all = {0};
  for (int i = 0; i < carries && i < values.count; i++) SP_PUSH(arena, &all, values.items[i]);
  for (int i = 0; i < added.count; i++) SP_PUSH(arena, &all, added.items[i]);
  // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): `carries` is not negative
  for (int i = carries; i < values.count; i++) SP_PUSH(arena, &all, values.items[i]);
  return all;
}

static sp_values sizes_at(sp_arena *arena, const sp_value *carries, places varying) {
  sp_values sizes = {0};
  for (int i = 0; i < varying.count; i++)
    SP_PUSH(arena, &sizes, size_at(carries, varying.items[i]));
  return sizes;
}

// Gives a body an integer carry for each place, and returns their parameters.
static sp_values add_size_parameters(sp_function *body, int carries, places varying) {
  sp_values old = body->parameters, sizes = {0};
  for (int i = 0; i < varying.count; i++)
    SP_PUSH(&body->arena, &sizes, sp_add_parameter(body, NULL, &(sp_type){SP_I64}));
  body->parameters = with_carries(&body->arena, old, carries, sizes);
  return sizes;
}

static void add_results(sp_function *body, sp_values results) {
  for (int i = 0; i < results.count; i++) sp_add_result(body, results.items[i]);
}

static sp_function *measuring_body(sp_function *f, const sp_loop *loop, places varying) {
  sp_function *body = sp_new_body(f, sp_format(&f->arena, "%s_sizes", loop->body->name));
  sp_replay r = sp_start_replay(loop->body, body);
  sp_replay_parameters(&r);
  sp_values most = add_size_parameters(body, loop->carries, varying), results = {0};
  sp_replay_facts_first(&r, false);
  sp_replay_body(&r);
  body->origin = f->origin;
  for (int i = 0; i < loop->body->results.count; i++)
    SP_PUSH(r.arena, &results, r.values[loop->body->results.items[i]->id]);
  for (int i = 0; i < varying.count; i++)
    most.items[i] = sp_maximum(most.items[i], size_at(results.items, varying.items[i]));
  add_results(body, with_carries(r.arena, results, loop->carries, most));
  return body;
}

// The loop's own results, with the greatest size at each place after its carries. No tape sees it.
static sp_values measure(sp_function *f, sp_loop loop, sp_values operands, places varying) {
  sp_tape *tape = f->tape;
  f->tape = NULL;
  operands =
      with_carries(&f->arena, operands, loop.carries, sizes_at(&f->arena, operands.items, varying));
  for (int i = 0; i < operands.count; i++) operands.items[i] = sp_real_value(operands.items[i]);
  loop.body = measuring_body(f, &loop, varying);
  loop.carries += varying.count;
  sp_values results = sp_apply_loop(f, &loop, operands);
  sp_discard_body(loop.body);
  f->tape = tape;
  return results;
}

static sp_value pad(sp_value x, int axis, sp_dim size) {
  return sp_unslice(x, axis, sp_size_of(x->function, 0), size, SP_ARG(0));
}

static sp_value unpad(sp_value x, int axis, sp_dim size) {
  sp_check(x->function, sp_dim_and(sp_dim_ge(size, 0), sp_dim_le(size, sp_size(x, axis))),
           "a carry must fit the room that was measured for it");
  return sp_slice(x, axis, NULL, size);
}

static sp_function *padded_body(sp_function *f, const sp_loop *loop, places varying) {
  sp_function *body = sp_new_body(f, sp_format(&f->arena, "%s_padded", loop->body->name));
  sp_values operands = {0};
  for (int i = 0; i < loop->body->parameters.count; i++) {
    sp_value old = loop->body->parameters.items[i];
    SP_PUSH(&body->arena, &operands, sp_add_loose_parameter(body, old->name, old));
  }
  sp_values sizes = add_size_parameters(body, loop->carries, varying);
  for (int i = 0; i < varying.count; i++) {
    sp_value *carry = &operands.items[varying.items[i].carry];
    *carry = unpad(*carry, varying.items[i].axis, sp_size_from(sizes.items[i]));
  }
  sp_values results = sp_inline(body, loop->body, operands);
  sizes = sizes_at(&body->arena, results.items, varying);
  for (int i = 0; i < varying.count; i++) {
    place at = varying.items[i];
    results.items[at.carry] =
        pad(results.items[at.carry], at.axis, sp_size(body->parameters.items[at.carry], at.axis));
  }
  for (int i = 0; i < loop->carries; i++) {
    sp_require_shape(results.items[i], sp_shape_of(body->parameters.items[i]),
                     "a padded carry must keep its shape");
  }
  add_results(body, with_carries(&body->arena, results, loop->carries, sizes));
  return body;
}

sp_values sp_apply_padded(sp_function *f, const sp_loop *loop, sp_values operands,
                          sp_values (*apply)(sp_function *, const sp_loop *, sp_values)) {
  places varying = varying_places(&f->arena, loop);
  sp_values measured = measure(f, *loop, operands, varying);
  sp_loop padded = *loop;
  padded.body = padded_body(f, loop, varying);
  padded.carries += varying.count;
  operands = with_carries(&f->arena, operands, loop->carries,
                          sizes_at(&f->arena, operands.items, varying));
  for (int i = 0; i < varying.count; i++) {
    sp_value *carry = &operands.items[varying.items[i].carry];
    *carry = pad(*carry, varying.items[i].axis, sp_size_from(measured.items[loop->carries + i]));
  }
  sp_values all = apply(f, &padded, operands), results = {0};
  for (int i = 0; i < varying.count; i++) {
    place at = varying.items[i];
    all.items[at.carry] =
        unpad(all.items[at.carry], at.axis, sp_size(measured.items[at.carry], at.axis));
  }
  for (int i = 0; i < all.count; i++) {
    if (i < loop->carries || i >= padded.carries)
      SP_PUSH(&f->arena, &results, sp_reshape(all.items[i], sp_shape_of(measured.items[i])));
  }
  return results;
}
