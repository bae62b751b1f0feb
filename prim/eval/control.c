// Branches and loops in the reference evaluator.
#include <string.h>

#include "base/cancel.h"
#include "prim/eval/interpret.h"

typedef struct {
  sp_arena *arena;  // Outlasts the loop.
  const sp_node *node;
  const sp_tensor *operands;
  sp_tensor *results;
  sp_tensor *inputs;  // Of the next trip.
  sp_text *stacks;    // The bytes of each stacked output, in the order of the trips.
  sp_arena *even;     // Even and odd trips have an arena each, as one reads what the other left.
  int64_t trips;
} looping;

const char *sp_uneven_output_message(sp_arena *arena, const sp_node *node, int result) {
  return sp_format(arena, "%s: result %d is stacked, and so must have one shape in all trips",
                   node->origin.op ? node->origin.op : node->op->spec.name, result);
}

static size_t bytes_of(const looping *l, const sp_tensor *x) {
  return sp_tensor_bytes(l->arena->context, x);
}

static sp_tensor row_of(const looping *l, sp_tensor x, int64_t index) {
  memmove(x.shape, x.shape + 1, (size_t)--x.rank * sizeof *x.shape);
  size_t bytes = bytes_of(l, &x);
  if (bytes) x.data = (char *)x.data + (size_t)index * bytes;
  return x;
}

static sp_tensor copied(const looping *l, sp_arena *arena, sp_tensor x) {
  x.data = sp_arena_copy(arena, x.data, bytes_of(l, &x), 1);
  return x;
}

static void stack(looping *l, int result, const sp_tensor *row) {
  int64_t *shape = l->results[result].shape + 1;
  const size_t shape_bytes = (size_t)row->rank * sizeof *shape;
  if (l->trips && memcmp(shape, row->shape, shape_bytes) != 0) {
    sp_fail_check(l->arena->context, l->node->origin.text_line, l->node->origin.text_column,
                  sp_uneven_output_message(l->arena, l->node, result));
  }
  memcpy(shape, row->shape, shape_bytes);
  if (bytes_of(l, row)) sp_write_bytes(&l->stacks[result], row->data, bytes_of(l, row));
}

static void run_trip(looping *l, sp_arena *arena, int64_t index) {
  const sp_loop *loop = l->node->loop;
  sp_stop_if_cancelled(arena->context);
  for (int i = loop->carries; i < loop->carries + loop->scanned; i++)
    l->inputs[i] = row_of(l, l->operands[i], index);
  const sp_tensor *out = sp_interpret(arena, loop->body, l->node->operands.count, l->inputs);
  for (int i = loop->carries; i < l->node->results.count; i++) stack(l, i, &out[i]);
  for (int i = 0; i < loop->carries; i++) l->inputs[i] = copied(l, arena, out[i]);
  l->trips++;
}

// With no trip, the dims are those of the type, in which a size from data is 0.
static void finish_stack(looping *l, int result) {
  sp_value value = l->node->results.items[result];
  sp_tensor *all = &l->results[result];
  all->dtype = value->dtype;
  all->rank = value->rank;
  all->shape[0] = l->trips;
  for (int axis = 1; axis < value->rank && !l->trips; axis++) {
    sp_dim dim = value->dims[axis];
    all->shape[axis] = sp_is_new_symbol(l->node, dim) ? 0 : sp_known_size(dim);
  }
  all->data = sp_arena_take(l->arena, bytes_of(l, all), 1);
  for (int64_t trip = 0; trip < l->trips && bytes_of(l, all); trip++) {
    sp_tensor row = row_of(l, *all, l->node->loop->is_reversed ? l->trips - 1 - trip : trip);
    memcpy(row.data, l->stacks[result].bytes + (size_t)trip * bytes_of(l, &row), bytes_of(l, &row));
  }
}

static void run_trips(looping *l, sp_arena *even, sp_arena *odd) {
  const sp_loop *loop = l->node->loop;
  const int64_t length = loop->is_while ? 0 : sp_known_size(loop->trips);
  while (loop->is_while ? sp_load(&l->inputs[0], 0).integer : l->trips < length) {
    sp_arena *arena = l->trips % 2 ? odd : even;
    sp_arena_rewind(arena, (sp_arena_mark){0});
    run_trip(l, arena, loop->is_reversed ? length - 1 - l->trips : l->trips);
  }
  if (loop->is_while) sp_give_value(loop->trips, l->trips);
  for (int i = 0; i < loop->carries; i++) l->results[i] = copied(l, l->arena, l->inputs[i]);
  for (int i = loop->carries; i < l->node->results.count; i++) finish_stack(l, i);
}

static void with_second_arena(sp_arena *odd, void *data) {
  looping *l = data;
  run_trips(l, l->even, odd);
}

static void with_first_arena(sp_arena *even, void *data) {
  ((looping *)data)->even = even;
  sp_with_arena(even->context, with_second_arena, data);
}

static void run_loop(sp_arena *arena, const sp_node *node, const sp_tensor *operands,
                     sp_tensor *results) {
  looping l = {arena,
               node,
               operands,
               results,
               SP_COPY(arena, operands, node->operands.count),
               SP_NEW(arena, sp_text, node->results.count)};
  for (int i = 0; i < node->results.count; i++) l.stacks[i].arena = arena;
  sp_with_arena(arena->context, with_first_arena, &l);
}

void sp_interpret_control(sp_arena *arena, const sp_node *node, const sp_tensor *operands,
                          sp_tensor *results) {
  if (node->loop) {
    run_loop(arena, node, operands, results);
  } else {
    const sp_function *branch = sp_bodies_of(node).items[!sp_load(operands, 0).integer];
    memcpy(results, sp_interpret(arena, branch, node->operands.count - 1, operands + 1),
           (size_t)node->results.count * sizeof *results);
  }
  for (int i = 0; i < node->results.count; i++) {
    for (int axis = 0; axis < results[i].rank; axis++) {
      sp_dim dim = node->results.items[i]->dims[axis];
      if (sp_is_new_symbol(node, dim)) sp_give_value(dim, results[i].shape[axis]);
    }
  }
}
