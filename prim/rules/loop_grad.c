// The gradient of a loop is a scan in the other direction. The forward loop stacks the carries
// that each trip starts with, and each backward trip runs the body again from those.
#include "prim/rules/control.h"

// ---- Forward

static sp_values record_with_history(sp_function *f, const sp_loop *loop, sp_values operands) {
  sp_function *body = sp_new_body(f, loop->body->name);
  sp_replay r = sp_start_replay(loop->body, body);
  sp_replay_all(&r);
  for (int i = 0; i < loop->carries; i++) sp_add_result(body, body->parameters.items[i]);
  sp_loop stacking = *loop;
  stacking.body = body;  // The tape holds it until the gradient is built.
  sp_values results = sp_record(f, sp_builtin_op(f->context, loop->is_while ? "while" : "scan"),
                                sp_loop_arguments(f, &stacking, operands));
  results.count -= loop->carries;
  return results;
}

sp_values sp_record_loop(sp_function *f, const sp_loop *loop, sp_values operands) {
  bool is_watched = false, varies = false;
  for (int i = 0; i < operands.count; i++) is_watched |= operands.items[i]->tape == f->tape;
  for (int i = 0; i < loop->carries; i++) varies |= loop->varying[i] != 0;
  if (!is_watched) {
    return sp_record(f, sp_builtin_op(f->context, loop->is_while ? "while" : "scan"),
                     sp_loop_arguments(f, loop, operands));
  }
  return varies ? sp_apply_padded(f, loop, operands, record_with_history)
                : record_with_history(f, loop, operands);
}

// ---- Which carries have a gradient

static void spread_back(const sp_function *body, bool *is_reached) {
  sp_nodes nodes = sp_live_nodes(body);
  for (int i = nodes.count - 1; i >= 0; i--) {
    const sp_node *node = nodes.items[i];
    const sp_op_spec *spec = &node->op->spec;
    bool flows = false;
    for (int j = 0; j < node->results.count; j++) flows |= is_reached[node->results.items[j]->id];
    if (!flows || (sp_is_primitive(node->op) && !spec->grad && !spec->pull_back)) continue;
    for (int j = 0; j < node->operands.count; j++)
      is_reached[node->operands.items[j]->id] |= sp_is_float(node->operands.items[j]->dtype);
  }
}

// A carry that leads to no result with a gradient, such as an error that only ends the loop, gets
// none. A zero in its place could meet an infinite slope, and give NaN.
static bool *find_active_results(const sp_call *call, const sp_loop *loop) {
  const sp_function *body = loop->body;
  sp_arena *arena = &call->function->arena;
  bool *is_active = SP_NEW(arena, bool, body->results.count);
  bool *is_reached = SP_NEW(arena, bool, body->value_count);
  for (int i = 0; i < body->results.count; i++) is_active[i] = call->results.items[i]->adjoint;
  for (bool grew = true; grew;) {
    for (int i = 0; i < body->results.count; i++)
      is_reached[body->results.items[i]->id] |= is_active[i];
    spread_back(body, is_reached);
    grew = false;
    for (int i = 0; i < loop->carries; i++) {
      grew |= !is_active[i] && is_reached[body->parameters.items[i]->id];
      is_active[i] |= is_reached[body->parameters.items[i]->id];
    }
  }
  return is_active;
}

// ---- The backward loop

// The parameters of one kind of the backward body, and the operands that they get.
typedef struct {
  sp_values parameters, operands;
} inputs;

typedef struct {
  const sp_call *call;
  const sp_tape *tape;
  sp_loop loop;
  sp_taped_body taped;
  sp_function *body;
  inputs carried, scanned, captured;
  sp_values next_carries, outputs;
  sp_dim room;  // How many more elements a trip may stack for products.
} backward;

static void add_input(backward *b, inputs *kind, sp_value parameter, sp_value operand) {
  SP_PUSH(&b->body->arena, &kind->parameters, parameter);
  SP_PUSH(&b->body->arena, &kind->operands, sp_unwatched(b->tape, operand));
}

static int index_of(sp_values values, sp_value value) {
  for (int i = 0; i < values.count; i++) {
    if (values.items[i] == value) return i;
  }
  return -1;
}

static void stack(backward *b, sp_value value) {
  if (index_of(b->scanned.parameters, value) < 0 && index_of(b->outputs, value) < 0)
    SP_PUSH(&b->body->arena, &b->outputs, value);
}

static sp_value stacked(const backward *b, sp_values results, sp_value value) {
  int scanned = index_of(b->scanned.parameters, value);
  if (scanned >= 0) return b->scanned.operands.items[scanned];
  return results.items[b->next_carries.count + index_of(b->outputs, value)];
}

// ---- Captured values. The sum over trips of transpose(x) @ y is one product of the stacked rows
// of x and y. That is far cheaper than a thin product, and a pass over the whole sum, in each trip.

typedef struct {
  sp_value x, y;
} product;

typedef struct {
  int carry;  // That adds up the terms that are no such products, or -1.
  SP_ARRAY(product) products;
} total;

// The primitive's result behind any composites and any rounding to a narrow type.
static sp_value see_through(sp_value value) {
  for (const sp_node *node; (node = value->node) && node->operands.items;) {
    if (sp_primitive_of(node) == SP_OP_CAST &&
        node->operands.items[0]->dtype == sp_dtypes[value->dtype].compute) {
      value = node->operands.items[0];
    } else if (!sp_is_primitive(node->op) && !sp_is_opaque(node->op)) {
      value = sp_expand_call(node).items[index_of(node->results, value)];
    } else {
      break;
    }
  }
  return value;
}

static sp_value transposed(sp_value x) { return sp_swap_axes(x, 0, 1); }

static bool as_product(sp_value term, product *found) {
  term = see_through(term);
  if (term->rank != 2 || !term->node || !term->node->operands.items) return false;
  const sp_value *operands = term->node->operands.items;
  if (sp_primitive_of(term->node) == SP_OP_TRANSPOSE && as_product(operands[0], found)) {
    *found = (product){found->y, found->x};
    return true;
  }
  if (sp_primitive_of(term->node) != SP_OP_MATMUL || operands[1]->dims[0]->from_data) return false;
  *found = (product){transposed(operands[0]), operands[1]};
  return true;
}

// What is stacked stays within a constant factor of what the loop keeps anyway.
static bool take_room(backward *b, product p) {
  sp_dim left = sp_dim_sub(b->room, sp_dim_add(sp_numel(p.x), sp_numel(p.y)));
  if (!sp_holds(sp_dim_ge(left, 0))) return false;
  b->room = left;
  return true;
}

static sp_dim find_room(const backward *b) {
  enum { FACTOR = 8 };
  sp_dim room = sp_size_of(b->body, 0);
  for (int i = 0; i < b->scanned.parameters.count; i++)
    room = sp_dim_add(room, sp_numel(b->scanned.parameters.items[i]));
  return sp_dim_mul(room, FACTOR);
}

static sp_value plus(sp_value sum, sp_value term) { return sum ? sp_add(sum, term) : term; }

// Returns the sum of the terms that are no products, or NULL.
static sp_value split_terms(backward *b, sp_value gradient, total *t) {
  sp_value rest = NULL;
  for (sp_value earlier = gradient; earlier;) {
    const sp_value *pair = earlier->node ? earlier->node->operands.items : NULL;
    bool is_sum = pair && sp_primitive_of(earlier->node) == SP_OP_ADD &&
                  sp_has_shape(pair[0], sp_shape_of(pair[1]));
    sp_value term = is_sum ? pair[1] : earlier;
    earlier = is_sum ? pair[0] : NULL;
    product p;
    if (as_product(term, &p) && take_room(b, p)) {
      SP_PUSH(&b->body->arena, &t->products, p);
    } else {
      rest = plus(rest, sp_widen(term, NULL));
    }
  }
  return rest;
}

static total start_total(backward *b, int operand) {
  total t = {.carry = -1};
  sp_value gradient = sp_parameter_adjoint(&b->taped, operand);
  sp_value rest = gradient ? split_terms(b, gradient, &t) : NULL;
  for (int i = 0; i < t.products.count; i++) {
    stack(b, t.products.items[i].x);
    stack(b, t.products.items[i].y);
  }
  if (!rest) return t;
  sp_value captured = b->call->operands.items[operand],
           parameter = b->body->parameters.items[operand];
  sp_type type = {rest->dtype, sp_shape_from(b->body, parameter->dims, parameter->rank)};
  sp_value sum = sp_add_parameter(b->body, NULL, &type);
  t.carry = b->next_carries.count;
  add_input(b, &b->carried, sum,
            sp_full(captured->function, rest->dtype, sp_shape_of(captured), SP_ARG(0)));
  SP_PUSH(&b->body->arena, &b->next_carries, sp_add(sum, rest));
  return t;
}

static sp_value stacked_rows(const backward *b, sp_values results, sp_value rows, sp_dim columns) {
  sp_value all = stacked(b, results, rows);
  return sp_reshape(all, SP_SHAPE(all->function, sp_count(all, SP_AXES(0, 2)), columns));
}

static sp_value finish_total(const backward *b, sp_values results, total t, sp_value captured) {
  sp_value sum = t.carry < 0 ? NULL : results.items[t.carry];
  for (int i = 0; i < t.products.count; i++) {
    sp_value x = stacked_rows(b, results, t.products.items[i].x, sp_size(captured, 0));
    sp_value y = stacked_rows(b, results, t.products.items[i].y, sp_size(captured, 1));
    sum = plus(sum, sp_matmul(transposed(x), y));
  }
  return sum ? sp_cast(sum, captured->dtype) : NULL;
}

// ---- Putting it together

static void add_forward_inputs(backward *b) {
  const sp_call *call = b->call;
  const sp_value *history = call->results.items + call->results.count - b->loop.carries;
  for (int i = 0; i < call->operands.count; i++) {
    add_input(b, i < b->loop.carries + b->loop.scanned ? &b->scanned : &b->captured,
              b->body->parameters.items[i],
              i < b->loop.carries ? history[i] : call->operands.items[i]);
  }
}

static void add_gradient_inputs(backward *b, const bool *is_active) {
  for (int i = 0; i < b->call->results.count; i++) {
    if (!is_active[i]) continue;
    add_input(b, i < b->loop.carries ? &b->carried : &b->scanned,
              sp_add_gradient_parameter(&b->taped, i),
              sp_adjoint_of(b->tape, b->call->results.items[i]));
  }
}

static void append(sp_arena *arena, sp_values *all, sp_values more) {
  for (int i = 0; i < more.count; i++) SP_PUSH(arena, all, more.items[i]);
}

static sp_values apply_backward(backward *b) {
  sp_function *f = b->call->function, *body = b->body;
  const inputs *kinds[] = {&b->carried, &b->scanned, &b->captured};
  sp_values operands = {0};
  body->parameters = (sp_values){0};
  for (int i = 0; i < SP_COUNT(kinds); i++) {
    append(&body->arena, &body->parameters, kinds[i]->parameters);
    append(&f->arena, &operands, kinds[i]->operands);
  }
  for (int i = 0; i < b->next_carries.count; i++) sp_add_result(body, b->next_carries.items[i]);
  for (int i = 0; i < b->outputs.count; i++) sp_add_result(body, b->outputs.items[i]);
  if (!body->results.count) return (sp_values){0};
  const sp_loop loop = {body, b->next_carries.count, b->scanned.operands.count,
                        .is_reversed = !b->loop.is_reversed};
  return sp_apply_loop(f, &loop, operands);
}

static void give(const backward *b, int operand, sp_value gradient) {
  sp_value x = b->call->operands.items[operand];
  if (gradient) sp_add_adjoint(b->tape, x, sp_reshape(gradient, sp_shape_of(x)));
}

void sp_pull_back_loop(const sp_call *call, const sp_tape *tape) {
  sp_function *f = call->function;
  backward b = {call, tape, sp_read_loop(call)};
  const int carries = b.loop.carries, captured = carries + b.loop.scanned;
  const int count = call->operands.count;
  const bool *is_active = find_active_results(call, &b.loop);
  bool *is_watched = SP_NEW(&f->arena, bool, count);
  for (int i = 0; i < count; i++)
    is_watched[i] = i < carries ? is_active[i] : call->operands.items[i]->tape == tape;

  sp_start_taped_body(&b.taped, f, b.loop.body);
  b.body = b.taped.r.to;
  add_forward_inputs(&b);
  sp_run_taped_body(&b.taped, is_watched);
  add_gradient_inputs(&b, is_active);
  sp_backpropagate(b.body, &b.taped.tape);
  b.body->origin = f->origin;
  b.room = find_room(&b);
  total *totals = SP_NEW(&f->arena, total, count);
  for (int i = 0; i < count; i++) {
    sp_value dx = sp_parameter_adjoint(&b.taped, i);
    if (i < carries && is_active[i])
      SP_PUSH(&f->arena, &b.next_carries, dx ? dx : sp_zeros_like(b.body->parameters.items[i]));
    if (i >= carries && i < captured && dx) stack(&b, dx);
    if (i >= captured) totals[i] = start_total(&b, i);
  }

  sp_values results = apply_backward(&b);
  for (int i = 0, next = 0; i < count; i++) {
    sp_value dx = sp_parameter_adjoint(&b.taped, i);
    if (i < carries && is_active[i]) give(&b, i, results.items[next++]);
    if (i >= carries && i < captured && dx) give(&b, i, stacked(&b, results, dx));
    if (i >= captured) give(&b, i, finish_total(&b, results, totals[i], call->operands.items[i]));
  }
  sp_discard_body(b.body);
}
