// Branches and loops. A body is written inside a region of its op, in a frame of its own.
#include <string.h>

#include "prim/formats/stablehlo/writer.h"
#include "prim/rules/scope.h"

enum { LARGEST_EXAMPLE = 64 };

static sp_hlo truth(sp_hlo_writer *w) { return sp_hlo_scalar(w, SP_BOOL, sp_int_arg(1)); }
static sp_hlo as_scalar(sp_hlo x) { return sp_hlo_reshape(x, (sp_shape){0}); }

static sp_hlos rest_of(sp_hlos values, int first) {
  return (sp_hlos){values.items + first, values.count - first};
}

// ---- Loops

sp_hlo_loop sp_hlo_begin_loop(sp_hlo trips, sp_hlos start) {
  sp_hlo_writer *w = trips ? trips->writer : start.items[0]->writer;
  sp_hlos operands = {0};
  SP_PUSH(w->arena, &operands, sp_hlo_scalar(w, SP_I64, sp_int_arg(0)));
  for (int i = 0; i < start.count; i++) SP_PUSH(w->arena, &operands, start.items[i]);
  sp_hlo_types types = sp_hlo_types_of(w->arena, operands);
  sp_hlo_loop loop = {sp_hlo_open("while", operands, types)};
  sp_hlos state = sp_hlo_begin_region(&loop.op, types);
  sp_hlo_end_region(&loop.op, SP_HLOS(trips ? sp_hlo_compare("LT", state.items[0], trips)
                                            : as_scalar(state.items[1])));
  state = sp_hlo_begin_region(&loop.op, types);
  loop.trip = state.items[0];
  loop.carries = rest_of(state, 1);
  return loop;
}

sp_hlos sp_hlo_end_loop(sp_hlo_loop *loop, sp_hlos next) {
  sp_arena *arena = loop->op.writer->arena;
  sp_hlos state = {0};
  SP_PUSH(arena, &state, SP_HLO_BINARY("add", loop->trip, 1));
  for (int i = 0; i < next.count; i++)
    SP_PUSH(arena, &state, sp_hlo_retype(next.items[i], loop->carries.items[i]->shape));
  sp_hlo_end_region(&loop->op, state);
  state = sp_hlo_close(&loop->op, NULL);
  loop->trip = state.items[0];
  return rest_of(state, 1);
}

// ---- Bodies

typedef struct {
  const sp_function *body;
  const sp_hlo *operands;
  const sp_axes *varying;  // Of the first `carries` operands.
  int carries;
  sp_hlo reached;
  // For each result, the shape that the op expects. A NULL dim is whatever the body gives.
  const sp_shape *shapes;
} body_call;

// Looks for sizes at which the body's checks hold: all symbols alike, or one apart from the rest.
static bool find_example(sp_hlo_writer *w, sp_point *point) {
  const sp_hlo_frame *frame = w->frame;
  sp_dims conditions = {0};
  sp_nodes nodes = sp_live_nodes(frame->f);
  for (int i = 0; i < nodes.count; i++) {
    const sp_node *node = nodes.items[i];
    bool is_check = node->op == &sp_check_statement || node->op == &sp_assume_statement;
    if (is_check && !node->args[0].as.dim->from_data)
      SP_PUSH(w->arena, &conditions, node->args[0].as.dim);
  }
  *point = (sp_point){.usual_value = 1};
  if (!conditions.count) return true;
  for (int special = -1; special < frame->plan.solutions.count; special++) {
    if (special >= 0) point->special = frame->plan.solutions.items[special].symbol;
    for (int size = 0; size <= LARGEST_EXAMPLE; size++) {
      *(special < 0 ? &point->usual_value : &point->special_value) = size;
      if (sp_all_hold_at(conditions, *point)) return true;
    }
    point->usual_value = 1;
  }
  return false;
}

// Refinement gives static shapes to a body that does not run too, and its ops must be valid there.
// So where its checks do not hold, it gets example sizes at which they do.
static void use_safe_sizes(sp_hlo_writer *w, sp_hlos required) {
  sp_hlo holds = NULL;
  for (int i = 0; i < required.count; i++) {
    if (required.items[i]->from_data) return;
    holds = holds ? sp_hlo_binary("and", holds, required.items[i]) : required.items[i];
  }
  sp_point point;
  if (!holds || !find_example(w, &point)) return;
  sp_hlo_frame *frame = w->frame;
  sp_table safe = {0};
  for (int i = 0; i < frame->plan.solutions.count; i++) {
    sp_dim symbol = frame->plan.solutions.items[i].symbol;
    sp_hlo real = sp_hlo_dim(w, symbol),
           example = sp_hlo_integer(real, sp_evaluate_at(symbol, point));
    sp_map_set_for(w->arena, &safe, symbol, sp_hlo_select(holds, real, example));
  }
  frame->bound = safe;
  frame->dims = (sp_table){0};
}

// x with the sizes given, as a tensor of the current frame. It is cut or padded where a size is not
// surely the one that it has, which changes nothing if its body runs.
static sp_hlo refit(sp_hlo x, const sp_hlo *sizes, sp_shape shape) {
  sp_hlo_writer *w = x->writer;
  struct sp_hlo_value seen = *x;
  bool differs = false;
  for (int axis = 0; axis < shape.rank; axis++) {
    sp_dim own = x->shape.dims[axis];
    if (!sizes[axis] || sizes[axis]->from_data || sp_hlo_dim(w, shape.dims[axis])->from_data ||
        strcmp(sizes[axis]->name, sp_hlo_dim(w, shape.dims[axis])->name) == 0) {
      seen.shape.dims[axis] = shape.dims[axis];
    } else {
      seen.shape.dims[axis] =
          sp_is_constant(own) ? sp_hlo_size(w, own->constant) : sp_hlo_as_dim(sizes[axis]);
      differs = true;
    }
  }
  return differs ? sp_hlo_resize(SP_COPY(w->arena, &seen, 1), shape) : sp_hlo_retype(x, shape);
}

static sp_hlo *sizes_of(sp_hlo x, sp_axes unknown) {
  sp_hlo *sizes = SP_NEW(x->writer->arena, sp_hlo, x->shape.rank);
  for (int axis = 0; axis < x->shape.rank; axis++) {
    if (!(unknown & SP_AXIS(axis))) sizes[axis] = sp_hlo_dim(x->writer, x->shape.dims[axis]);
  }
  return sizes;
}

static void enter_body(sp_hlo_writer *w, const body_call *call) {
  const sp_values parameters = call->body->parameters;
  sp_hlo **sizes = SP_NEW(w->arena, sp_hlo *, parameters.count);
  for (int i = 0; i < parameters.count; i++)
    sizes[i] = sizes_of(call->operands[i], i < call->carries ? call->varying[i] : 0);
  sp_hlo outer = w->frame->reached;
  sp_hlo reached = outer ? sp_hlo_binary("and", outer, call->reached) : call->reached;
  sp_hlo_frame *frame = sp_hlo_push_frame(w, call->body);
  frame->reached = reached;
  for (int i = 0; i < frame->plan.dims.count; i++)
    frame->sizes[i] = sizes[frame->plan.parameter.items[i]][frame->plan.axis.items[i]];
  for (int i = 0; i < parameters.count; i++)
    frame->values[parameters.items[i]->id] = call->operands[i];
  use_safe_sizes(w, sp_hlo_check_shapes(w));
  for (int i = 0; i < parameters.count; i++) {
    frame->values[parameters.items[i]->id] =
        refit(call->operands[i], sizes[i], sp_hlo_shape_of(parameters.items[i]));
  }
}

// The body's results, as tensors of the frame outside it.
static sp_hlos write_body(sp_hlo_writer *w, const body_call *call) {
  enter_body(w, call);
  sp_hlos results = sp_hlo_write_body(w);
  sp_hlo **sizes = SP_NEW(w->arena, sp_hlo *, results.count);
  for (int i = 0; i < results.count; i++) sizes[i] = sizes_of(results.items[i], 0);
  w->frame = w->frame->outer;
  for (int i = 0; i < results.count; i++) {
    sp_shape shape = call->shapes[i];
    for (int axis = 0; axis < shape.rank; axis++) {
      if (!shape.dims[axis])
        shape.dims[axis] = sp_hlo_as_dim(sp_hlo_with_source(sizes[i][axis], true));
    }
    results.items[i] = refit(results.items[i], sizes[i], shape);
  }
  return results;
}

static bool has_new_symbol(const sp_node *node, sp_dim dim) {
  for (int i = 0; dim->from_data && i < dim->count; i++) {
    if (has_new_symbol(node, sp_operand(dim, i))) return true;
  }
  return sp_is_new_symbol(node, dim);
}

// A result's shape from that axis on, with NULL for the dims that only running the node tells.
static sp_shape shape_known_before(const sp_node *node, int result, int first_axis) {
  sp_value value = node->results.items[result];
  sp_shape shape = {value->rank - first_axis};
  for (int axis = first_axis; axis < value->rank; axis++)
    shape.dims[axis - first_axis] =
        has_new_symbol(node, value->dims[axis]) ? NULL : value->dims[axis];
  return shape;
}

static void bind_new_symbols(const sp_node *node, sp_hlos results) {
  for (int i = 0; i < node->results.count; i++) {
    sp_value value = node->results.items[i];
    for (int axis = 0; axis < value->rank; axis++) {
      sp_dim dim = value->dims[axis];
      if (sp_is_new_symbol(node, dim) &&
          !sp_map_get_for(&results.items[i]->writer->frame->bound, dim))
        sp_hlo_bind(dim, sp_hlo_read_dim(results.items[i], axis));
    }
  }
}

// ---- cond. Whether the branch's checks on data held is one more result.

sp_hlos sp_hlo_cond(const sp_node *node, const sp_hlo *x) {
  sp_hlo_writer *w = x[0]->writer;
  sp_dim condition = sp_condition_of(node->operands.items[0]);
  sp_hlo predicate =
      condition ? sp_hlo_condition(w, condition) : sp_hlo_with_source(as_scalar(x[0]), true);
  const sp_hlo was_sound = w->is_sound;
  const int count = node->results.count;
  sp_shape *shapes = SP_NEW(w->arena, sp_shape, count);
  sp_hlo_types types = {0};
  for (int i = 0; i < count; i++) {
    shapes[i] = shape_known_before(node, i, 0);
    SP_PUSH(w->arena, &types,
            (sp_type){node->results.items[i]->dtype, sp_hlo_shape_of(node->results.items[i])});
  }
  SP_PUSH(w->arena, &types, (sp_type){SP_BOOL});
  bool may_fail = false;
  sp_hlo reached[] = {predicate, condition ? sp_hlo_condition(w, sp_dim_not(condition))
                                           : SP_HLO_COMPARE("EQ", predicate, 0)};
  sp_hlo_compound op = sp_hlo_open("if", SP_HLOS(predicate), types);
  for (int side = 0; side < 2; side++) {
    sp_hlo_begin_region(&op, (sp_hlo_types){0});
    w->is_sound = NULL;
    sp_hlos results = write_body(w, &(body_call){.body = sp_bodies_of(node).items[side],
                                                 .operands = x + 1,
                                                 .reached = reached[side],
                                                 .shapes = shapes});
    may_fail |= w->is_sound != NULL;
    SP_PUSH(w->arena, &results, w->is_sound ? w->is_sound : truth(w));
    sp_hlo_end_region(&op, results);
  }
  sp_hlos results = sp_hlo_close(&op, NULL);
  w->has_sizes_from_data |= node->end_symbol > node->first_symbol;
  w->is_sound = was_sound;
  if (may_fail) sp_hlo_require(results.items[count]);
  bind_new_symbols(node, results);
  return results;
}

// ---- scan and while. The state is the carries, the stacks, and whether the checks have held.

typedef struct {
  sp_hlo_writer *w;
  const sp_node *node;
  const sp_hlo *operands;
  sp_shape *shapes;  // Of the body's results.
  sp_hlo reached;
} looping;

// A stack is filled in place if its shape is known before the loop, and otherwise grows.
static bool grows(const looping *l, int result) {
  sp_shape shape = shape_known_before(l->node, result, 0);
  for (int axis = 0; axis < shape.rank; axis++) {
    if (!shape.dims[axis]) return true;
  }
  return false;
}

// With a `?` on those axes, whatever size they start with.
static sp_hlo loosened(sp_hlo x, sp_axes axes) {
  sp_shape shape = x->shape;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (axes & SP_AXIS(axis))
      shape.dims[axis] = sp_new_symbol((sp_shapes *)&x->writer->frame->f->shapes, NULL, true, 0);
  }
  x->writer->has_sizes_from_data |= axes != 0;
  return sp_hlo_retype(x, shape);
}

static sp_hlo empty_stack(const looping *l, int result) {
  sp_hlo_writer *w = l->w;
  sp_type type = {l->node->results.items[result]->dtype, shape_known_before(l->node, result, 0)};
  if (!grows(l, result)) return sp_hlo_never_empty(sp_hlo_full(w, type, sp_int_arg(0)), SP_AXIS(0));
  sp_axes unknown = 0;
  type.shape.dims[0] = NULL;
  for (int axis = 0; axis < type.shape.rank; axis++) {
    if (type.shape.dims[axis]) continue;
    type.shape.dims[axis] = sp_hlo_size(w, 0);
    unknown |= SP_AXIS(axis);
  }
  return loosened(sp_hlo_full(w, type, sp_int_arg(0)), unknown);
}

// The first trip gives the stack its rows' shape, and the later ones must keep to it.
static sp_hlo grown(const looping *l, sp_hlo stack, sp_hlo row, sp_hlo trip) {
  sp_hlo_writer *w = l->w;
  struct sp_hlo_value seen = *stack;
  seen.shape.dims[0] = sp_hlo_as_dim(trip);
  for (int axis = 1; axis < row->shape.rank; axis++) {
    if (stack->shape.dims[axis] == row->shape.dims[axis]) continue;
    seen.shape.dims[axis] = sp_hlo_as_dim(sp_hlo_read_dim(stack, axis));
    sp_hlo_require(
        sp_hlo_condition(w, sp_dim_or(sp_dim_eq(seen.shape.dims[0], 0),
                                      sp_dim_eq(seen.shape.dims[axis], row->shape.dims[axis]))));
  }
  sp_hlo old =
      sp_hlo_resize(SP_COPY(w->arena, &seen, 1), sp_with_dim(row->shape, 0, seen.shape.dims[0]));
  return sp_hlo_concat(l->node->loop->is_reversed ? SP_HLOS(row, old) : SP_HLOS(old, row), 0,
                       sp_dim_add(seen.shape.dims[0], 1));
}

static sp_hlos write_trip(const looping *l, const sp_hlo_loop *state) {
  sp_hlo_writer *w = l->w;
  const sp_loop *loop = l->node->loop;
  sp_dim one = sp_hlo_size(w, 1), at = sp_hlo_as_dim(state->trip);
  if (loop->is_reversed) at = sp_dim_sub(sp_dim_sub(loop->trips, 1), at);
  sp_hlo *operands = SP_COPY(w->arena, l->operands, l->node->operands.count);
  for (int i = 0; i < loop->carries; i++) operands[i] = state->carries.items[i];
  for (sp_hlo *x = operands + loop->carries; x < operands + loop->carries + loop->scanned; x++)
    *x = sp_hlo_reshape(sp_hlo_narrow(*x, 0, at, one), sp_remove_dim((*x)->shape, 0));
  sp_hlos next = write_body(w, &(body_call){.body = loop->body,
                                            .operands = operands,
                                            .varying = loop->varying,
                                            .carries = loop->carries,
                                            .reached = l->reached,
                                            .shapes = l->shapes});
  for (int i = loop->carries; i < next.count; i++) {
    sp_hlo stack = state->carries.items[i];
    sp_hlo row = sp_hlo_reshape(next.items[i], sp_insert_dim(next.items[i]->shape, 0, one));
    next.items[i] =
        grows(l, i) ? grown(l, stack, row, state->trip) : sp_hlo_update(stack, 0, at, row);
  }
  return next;
}

// The loop's first state. It also settles the shapes that the body must give.
static sp_hlos start_state(const looping *l) {
  const sp_loop *loop = l->node->loop;
  sp_hlos state = {0};
  for (int i = 0; i < l->node->results.count; i++) {
    bool is_carry = i < loop->carries;
    SP_PUSH(l->w->arena, &state,
            is_carry ? loosened(l->operands[i], loop->varying[i]) : empty_stack(l, i));
    l->shapes[i] = is_carry ? l->operands[i]->shape : shape_known_before(l->node, i, 1);
    for (int axis = 0; is_carry && axis < l->shapes[i].rank; axis++) {
      if (loop->varying[i] & SP_AXIS(axis)) l->shapes[i].dims[axis] = NULL;
    }
  }
  return state;
}

sp_hlos sp_hlo_scan_or_while(sp_hlo_writer *w, const sp_node *node, const sp_hlo *x) {
  const sp_loop *loop = node->loop;
  const int count = node->results.count;
  sp_hlo *operands = SP_COPY(w->arena, x, node->operands.count);
  for (int i = loop->carries; i < loop->carries + loop->scanned; i++)
    operands[i] = sp_hlo_never_empty(operands[i], SP_AXIS(0));
  sp_hlo trips = loop->is_while ? NULL : sp_hlo_dim(w, loop->trips);
  looping l = {w, node, operands, SP_NEW(w->arena, sp_shape, count),
               trips ? SP_HLO_COMPARE("GT", trips, 0) : sp_hlo_with_source(as_scalar(x[0]), true)};
  const sp_hlo was_sound = w->is_sound;
  sp_hlos start = start_state(&l);
  SP_PUSH(w->arena, &start, truth(w));
  // Past a failed check, nothing says that a `while` would ever end.
  if (!trips && was_sound) start.items[0] = sp_hlo_select(was_sound, x[0], sp_hlo_integer(x[0], 0));
  sp_hlo_loop state = sp_hlo_begin_loop(trips, start);
  w->is_sound = state.carries.items[count];
  sp_hlos next = write_trip(&l, &state);
  const bool may_fail = w->is_sound != state.carries.items[count];
  SP_PUSH(w->arena, &next, w->is_sound);
  if (may_fail && !trips)
    next.items[0] = sp_hlo_select(w->is_sound, next.items[0], sp_hlo_integer(next.items[0], 0));
  sp_hlos results = sp_hlo_end_loop(&state, next);
  w->is_sound = was_sound;
  if (may_fail) sp_hlo_require(results.items[count]);
  if (!trips) sp_hlo_bind(loop->trips, state.trip);
  bind_new_symbols(node, results);
  for (int i = loop->carries; i < count; i++) {
    if (!grows(&l, i))
      results.items[i] = sp_hlo_resize(results.items[i], sp_hlo_shape_of(node->results.items[i]));
  }
  return results;
}
