// Calls, branches and loops. Each rule fits its bodies to the operands, and maps their types back.
#include "prim/rules/control.h"

static sp_values call_rule(const sp_call *call) {
  const sp_function *callee = sp_attr(call, "body")->as.function;
  if (!callee->results.count) sp_reject(call, "@%s returns nothing", callee->name);
  return sp_inline(call->function, callee, call->operands);
}

static const char *type_text(const sp_call *call, sp_value value) {
  sp_type type = sp_type_of(value);
  return sp_type_string(&call->function->arena, &type);
}

static bool is_like(sp_value a, sp_value b) { return a->dtype == b->dtype && a->rank == b->rank; }

static bool is_predicate(sp_value x) { return x->dtype == SP_BOOL && sp_dim_is(sp_numel(x), 1); }

static void require_whole_bytes(const sp_call *call, const sp_value *values, int count) {
  for (int i = 0; i < count; i++) {
    if (sp_is_packed(values[i]->dtype))
      sp_reject(call, "%s is for storage, and so a body can only capture it",
                sp_dtypes[values[i]->dtype].name);
  }
}

static void require_body(const sp_call *call, const sp_function *body, int operands) {
  sp_require_parameter_count(body, operands);
  if (!body->results.count) sp_reject(call, "@%s returns nothing", body->name);
  require_whole_bytes(call, body->results.items, body->results.count);
}

static bool has_checks(const sp_function *body) {
  sp_nodes nodes = sp_live_nodes(body);
  for (int i = 0; i < nodes.count; i++) {
    if (nodes.items[i]->has_effect && nodes.items[i]->op != &sp_assume_statement) return true;
  }
  return false;
}

// The call with its fitted bodies, which it then shares. A body's checks keep its node alive.
static sp_call fitted_call(const sp_call *given, sp_arg *args) {
  sp_call call = sp_make_call(given->function, given->op, args);
  for (sp_arg *arg = args; arg < args + call.op->params.count; arg++) {
    if (arg->kind != SP_ARG_FUNCTION) continue;
    arg->as.function = sp_share_body((sp_function *)arg->as.function);
    call.has_effect |= has_checks(arg->as.function);
  }
  return call;
}

static sp_values known_results(sp_node *node) {
  sp_reveal(node);
  return node->results;
}

static sp_node *add_node(sp_call *call, const sp_type *types, int count) {
  sp_function *f = call->function;
  call->end_symbol = f->shapes.symbols.count;
  f->effect_count += call->has_effect;
  sp_node *node = sp_add_node(call);
  for (int i = 0; i < count; i++)
    SP_PUSH(&f->arena, &node->results, sp_new_value(f, node, &types[i]));
  sp_reveal(node);
  return node;
}

// Dims that are equal inside the bodies share their symbol outside.
static sp_dim symbol_for(sp_function *f, sp_table *symbols, sp_dim a, sp_dim b) {
  const sp_dim key[] = {a, b};
  sp_dim symbol = sp_map_get(symbols, (const void *)key, sizeof key);
  if (symbol) return symbol;
  symbol = sp_new_symbol(&f->shapes, NULL, true, 0);
  sp_map_set(&f->arena, symbols, (const void *)key, sizeof key, symbol);
  return symbol;
}

// ---- cond

typedef struct {
  sp_scope scopes[2];
  sp_exit exits[2];
  sp_dim condition;  // NULL if it comes from data.
} branches;

// The one outer dim that each branch's dim is when that branch runs, or NULL.
static sp_dim join(branches *b, sp_dim in_then, sp_dim in_otherwise) {
  const sp_dim inner[] = {in_then, in_otherwise};
  const sp_dim outer[] = {sp_dim_outside(&b->exits[0], in_then),
                          sp_dim_outside(&b->exits[1], in_otherwise)};
  if (outer[0] && outer[1] && sp_same_dim(outer[0], outer[1])) return outer[0];
  for (int i = 0; i < 2; i++) {
    sp_dim in_other = outer[i] ? sp_dim_inside(&b->scopes[1 - i], outer[i]) : NULL;
    if (in_other && sp_same_dim(in_other, inner[1 - i])) return outer[i];
  }
  return outer[0] && outer[1] && b->condition ? sp_dim_select(b->condition, outer[0], outer[1])
                                              : NULL;
}

// So that a size which a branch chooses is still known as a dim.
static const sp_dim *join_contents(branches *b, sp_value then, sp_value otherwise) {
  if (!then->contents || !otherwise->contents || then->may_wrap || otherwise->may_wrap) return NULL;
  for (int axis = 0; axis < then->rank; axis++) {
    if (!sp_is_constant(then->dims[axis]) ||
        !sp_dim_is(otherwise->dims[axis], then->dims[axis]->constant))
      return NULL;
  }
  const int64_t count = sp_numel(then)->constant;
  sp_dim *dims = SP_NEW(&b->scopes[0].outer->arena, sp_dim, count);
  for (int i = 0; i < count; i++) {
    dims[i] = join(b, then->contents[i], otherwise->contents[i]);
    if (!dims[i]) return NULL;
  }
  return dims;
}

// What is known of each result. A dim that is not known is NULL.
typedef struct {
  sp_type *types;
  const sp_dim **contents;
} joined;

static joined join_results(branches *b, sp_slots slots) {
  sp_function *f = b->scopes[0].outer;
  const sp_values then = b->scopes[0].f->results, otherwise = b->scopes[1].f->results;
  for (int i = 0; i < 2; i++) b->exits[i] = sp_find_exit(f, b->scopes[i].f, slots);
  joined all = {SP_NEW(&f->arena, sp_type, then.count),
                SP_NEW(&f->arena, const sp_dim *, then.count)};
  for (int i = 0; i < then.count; i++) {
    all.types[i] = (sp_type){then.items[i]->dtype, {then.items[i]->rank}};
    for (int axis = 0; axis < then.items[i]->rank; axis++) {
      sp_dim dim = join(b, then.items[i]->dims[axis], otherwise.items[i]->dims[axis]);
      all.types[i].shape.dims[axis] = dim ? sp_dim_max(dim, 0) : NULL;
    }
    all.contents[i] = join_contents(b, then.items[i], otherwise.items[i]);
  }
  return all;
}

static sp_values add_cond(sp_call *call, joined all) {
  sp_function *f = call->function;
  const sp_bodies bodies = sp_bodies_of(call);
  const sp_values then = bodies.items[0]->results, otherwise = bodies.items[1]->results;
  call->first_symbol = f->shapes.symbols.count;
  sp_table symbols = {0};
  for (int i = 0; i < then.count; i++) {
    for (int axis = 0; axis < then.items[i]->rank; axis++) {
      sp_dim *dim = &all.types[i].shape.dims[axis];
      if (!*dim)
        *dim = symbol_for(f, &symbols, then.items[i]->dims[axis], otherwise.items[i]->dims[axis]);
    }
  }
  sp_values results = add_node(call, all.types, then.count)->results;
  for (int i = 0; i < results.count; i++)
    ((struct sp_result *)results.items[i])->contents = all.contents[i];
  return results;
}

static void require_alike_branches(const sp_call *call, const sp_function *a,
                                   const sp_function *b) {
  if (a->results.count != b->results.count)
    sp_reject(call, "@%s has %d results, but @%s has %d", a->name, a->results.count, b->name,
              b->results.count);
  for (int i = 0; i < a->results.count; i++) {
    if (is_like(a->results.items[i], b->results.items[i])) continue;
    sp_reject(call, "result %d is %s in @%s, but %s in @%s", i,
              type_text(call, a->results.items[i]), a->name, type_text(call, b->results.items[i]),
              b->name);
  }
}

static sp_values cond_rule(const sp_call *call) {
  sp_function *f = call->function;
  sp_value predicate = sp_input(call, "predicate");
  const int count = call->operands.count - 1;
  sp_values operands = {call->operands.items + 1, count, count};
  const sp_bodies given = sp_bodies_of(call);
  if (!is_predicate(predicate))
    sp_reject(call, "'predicate' must have one element, but is %s", type_text(call, predicate));
  for (int i = 0; i < 2; i++) require_body(call, given.items[i], count);
  require_alike_branches(call, given.items[0], given.items[1]);
  branches b = {.condition = sp_condition_of(predicate)};
  sp_truth truth = b.condition ? sp_prove(b.condition) : SP_UNKNOWN;
  if (truth != SP_UNKNOWN) return sp_inline(f, given.items[truth == SP_REFUTED], operands);

  sp_capture_weights(f, given, &operands);
  sp_slots slots = sp_slots_for(operands, 0, 0);
  for (int i = 0; i < 2; i++) {
    sp_dim holds = b.condition && i ? sp_dim_not(b.condition) : b.condition;
    b.scopes[i] = sp_fit_body(f, given.items[i], slots, holds, false);
  }
  sp_arg *args = sp_convert_arguments(
      f, call->op,
      (sp_arg[]){SP_ARG(predicate), sp_values_arg(f, operands.items, operands.count),
                 sp_function_arg(b.scopes[0].f), sp_function_arg(b.scopes[1].f)});
  if (f->tape) return sp_record(f, call->op, args);
  joined all = join_results(&b, slots);
  sp_call fitted = fitted_call(call, args);
  sp_node *known = sp_find_node(&fitted);
  return known ? known_results(known) : add_cond(&fitted, all);
}

// ---- scan and while

static void require_carries(const sp_call *call, const sp_loop *loop) {
  const sp_function *body = loop->body;
  if (body->results.count < loop->carries)
    sp_reject(call, "@%s must return the %d carries, but has %d results", body->name, loop->carries,
              body->results.count);
  for (int i = 0; i < loop->carries; i++) {
    sp_value in = body->parameters.items[i], out = body->results.items[i];
    bool fits = is_like(in, out);
    for (int axis = 0; fits && axis < in->rank; axis++) {
      fits = !sp_is_constant(in->dims[axis]) || !sp_is_constant(out->dims[axis]) ||
             in->dims[axis] == out->dims[axis];
    }
    if (!fits)
      sp_reject(call, "@%s takes carry %d as %s, but returns it as %s", body->name, i,
                type_text(call, in), type_text(call, out));
  }
  if (!loop->is_while) return;
  if (!loop->carries || !is_predicate(call->operands.items[0]) ||
      !is_predicate(body->results.items[0]))
    sp_reject(call, "the first carry is the condition, and must be a bool of one element");
}

static sp_dim count_trips(const sp_call *call, const sp_loop *loop) {
  sp_dim trips = loop->trips;
  if (trips) sp_check(call->function, sp_dim_ge(trips, 0), "'length' must not be negative");
  for (int i = loop->carries; i < loop->carries + loop->scanned; i++) {
    sp_value x = call->operands.items[i];
    if (!x->rank) sp_reject(call, "operand %d is scanned, and so must have rank 1 or more", i);
    if (!trips) trips = sp_size(x, 0);
    sp_check(call->function, sp_dim_eq(sp_size(x, 0), trips),
             "the scanned operands must have one length");
  }
  if (!trips) sp_reject(call, "it needs a scanned operand or a 'length'");
  return sp_simplify(trips);
}

static bool surely_runs(const sp_loop *loop, sp_values operands) {
  sp_dim runs = loop->is_while ? sp_condition_of(operands.items[0]) : sp_dim_ge(loop->trips, 1);
  return runs && sp_holds(runs);
}

static sp_axes changed_axes(sp_value before, sp_value after) {
  sp_axes changed = 0;
  for (int axis = 0; axis < before->rank; axis++) {
    if (!sp_same_dim(before->dims[axis], after->dims[axis])) changed |= SP_AXIS(axis);
  }
  return changed;
}

// Each carried dim is first taken to be invariant. One that the body then changes becomes a symbol
// of its own, and the body is fitted again.
static void fit_loop(sp_function *f, sp_loop *loop, sp_slots slots, bool runs) {
  sp_axes *varying = SP_NEW(&f->arena, sp_axes, loop->carries);
  for (;;) {
    sp_function *body = sp_fit_body(f, loop->body, slots, NULL, runs).f;
    bool is_settled = true;
    for (int i = 0; i < loop->carries; i++) {
      varying[i] = changed_axes(body->parameters.items[i], body->results.items[i]);
      is_settled &= !(varying[i] & ~slots.items[i].varying);
      slots.items[i].varying |= varying[i];
    }
    if (is_settled) {
      loop->body = body;
      loop->varying = varying;
      return;
    }
    sp_discard_body(body);
    runs = false;
  }
}

// start + trips * step, or NULL. The trips of a `while` must follow from it, which takes a constant
// step. Sizes are worked out before the loop runs, so they cannot rely on the checks inside it.
static sp_dim after_all_steps(const sp_loop *loop, sp_exit *exit, sp_dim start, sp_dim change) {
  sp_dim step = sp_dim_outside(exit, sp_simplify(change));
  if (!step || (loop->is_while && !sp_is_constant(step))) return NULL;
  sp_dim end = sp_dim_add(start, sp_dim_mul(loop->trips, step));
  if (!loop->is_while)
    sp_check(exit->outer, sp_dim_ge(end, 0), "a carried dim must not shrink past 0");
  return end;
}

// A stacked output has the dims that the first trip gives it. Running checks that no trip differs.
static sp_values add_loop(sp_call *call, sp_loop loop, sp_slots slots) {
  sp_function *f = call->function;
  const sp_function *body = loop.body;
  for (int i = 0; i < loop.carries; i++) slots.items[i].varying = 0;
  sp_exit first = sp_find_exit(f, body, slots);
  for (int i = 0; i < loop.carries; i++) slots.items[i].varying = loop.varying[i];
  sp_exit every = sp_find_exit(f, body, slots);
  call->first_symbol = f->shapes.symbols.count;
  if (loop.is_while) loop.trips = sp_new_symbol(&f->shapes, NULL, true, 0);
  sp_table symbols = {0};
  sp_type *types = SP_NEW(&f->arena, sp_type, body->results.count);
  for (int i = 0; i < loop.carries; i++) {
    types[i] = slots.items[i].type;
    for (int axis = 0; axis < types[i].shape.rank; axis++) {
      if (!(loop.varying[i] & SP_AXIS(axis))) continue;
      sp_dim start = types[i].shape.dims[axis], next = body->results.items[i]->dims[axis];
      sp_dim change = sp_dim_sub(next, body->parameters.items[i]->dims[axis]);
      sp_dim end = after_all_steps(&loop, &every, start, change);
      types[i].shape.dims[axis] = end ? end : symbol_for(f, &symbols, next, start);
    }
  }
  for (int i = loop.carries; i < body->results.count; i++) {
    sp_value output = body->results.items[i];
    types[i] = (sp_type){output->dtype, SP_SHAPE(f, loop.trips)};
    for (int axis = 0; axis < output->rank; axis++) {
      sp_dim dim = sp_dim_outside(&first, output->dims[axis]);
      sp_append_dim(&types[i].shape,
                    dim ? sp_dim_max(dim, 0) : symbol_for(f, &symbols, output->dims[axis], NULL));
    }
  }
  call->loop = SP_COPY(&f->arena, &loop, 1);
  return add_node(call, types, body->results.count)->results;
}

static sp_values one_trip(const sp_call *call, const sp_loop *loop) {
  sp_values operands = call->operands;
  operands.items = SP_COPY(&call->function->arena, operands.items, operands.count);
  for (sp_value *x = operands.items + loop->carries;
       x < operands.items + loop->carries + loop->scanned; x++)
    *x = sp_reshape(*x, sp_remove_dim(sp_shape_of(*x), 0));
  sp_values results = sp_inline(call->function, loop->body, operands);
  for (int i = loop->carries; i < results.count; i++)
    results.items[i] = sp_unsqueeze(results.items[i], 0);
  return results;
}

static sp_values loop_rule(const sp_call *call) {
  sp_function *f = call->function;
  sp_loop loop = sp_read_loop(call);
  sp_values operands = call->operands;
  require_body(call, loop.body, operands.count);
  require_whole_bytes(call, operands.items, loop.carries + loop.scanned);
  require_carries(call, &loop);
  if (!loop.is_while) loop.trips = count_trips(call, &loop);
  if (!loop.is_while && sp_dim_is(loop.trips, 1)) return one_trip(call, &loop);

  sp_capture_weights(f, sp_bodies_of(call), &operands);
  sp_slots slots = sp_slots_for(operands, loop.carries, loop.scanned);
  fit_loop(f, &loop, slots, surely_runs(&loop, operands));
  if (f->tape) return sp_record_loop(f, &loop, operands);
  sp_call fitted = fitted_call(call, sp_loop_arguments(f, &loop, operands));
  sp_node *known = sp_find_node(&fitted);
  loop.body = sp_bodies_of(&fitted).items[0];
  return known ? known_results(known) : add_loop(&fitted, loop, slots);
}

static const sp_op_spec ops[] = {
    {"call", "xs: tensor..., *, body: function",
     "The results of a function on the operands. Its statements take the call's place.",
     "func square(%x: f32[n]) { %y = mul(%x, %x); return %y }\n"
     "%x: f32[n] | call(%x, body=@square)",
     .list_rule = call_rule},
    {"cond", "predicate: bool, xs: tensor..., *, then: function, otherwise: function",
     "The results of one of two functions on the operands. The other does not run.",
     "func rise(%x: f32[n]) { %y = exp(%x); return %y }\n"
     "func wave(%x: f32[n]) { %y = sin(%x); return %y }\n"
     "%p: bool[], %x: f32[n] | cond(%p, %x, then=@rise, otherwise=@wave)",
     .list_rule = cond_rule, .pull_back = sp_pull_back_cond},
    {"scan",
     "xs: tensor..., *, body: function, carries: int, scanned: int = 0, reverse: flag = false, "
     "length: size = none",
     "Runs the body for each index of the scanned operands' first axis. The operands are carries, "
     "scanned tensors and captured values; the results are the last carries and stacked outputs.",
     "func step(%h: f32[d], %x: f32[d], %w: f32[d]) {\n"
     "  %a = mul(%h, %w); %b = add(%a, %x); %next = tanh(%b); return %next, %next\n"
     "}\n"
     "%h: f32[d], %xs: f32[t, d], %w: f32[d] | scan(%h, %xs, %w, body=@step, carries=1, scanned=1)",
     .list_rule = loop_rule, .pull_back = sp_pull_back_loop},
    {"while", "xs: tensor..., *, body: function, carries: int",
     "Runs the body while the first carry, a bool, is true. The operands are carries and captured "
     "values; the results are the last carries and stacked outputs.",
     "func halve(%go: bool[], %x: f32[]) {\n"
     "  %half = mul(%x, 0.5); %more = less(0.1, %half); return %more, %half\n"
     "}\n"
     "%go: bool[], %x: f32[] | while(%go, %x, body=@halve, carries=2)",
     .list_rule = loop_rule, .pull_back = sp_pull_back_loop},
};
SP_OP_FAMILY(control, ops);
