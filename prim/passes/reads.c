// The last step of decompose decides, dim by dim, how each size reaches the program: a constant
// stays one; anything else is read from a tensor that has it, or computed from such reads.
#include "prim/passes/passes.h"
#include "symshape/polynomial.h"

enum { RECENT_SIZES = 8 };

typedef struct {
  sp_replay *r;
  sp_table written;  // A dim's integer tensor.
  sp_table holders;  // A tensor that has the dim.
  sp_dim recent[RECENT_SIZES];
  int recent_count;
  sp_parameter_plan plan;
} reader;

static void note_holder(reader *d, sp_value value) {
  if (sp_is_op(value->node, "constant")) return;
  for (int axis = 0; axis < value->rank; axis++) {
    sp_dim dim = sp_size(value, axis);
    if (!sp_is_constant(dim) && !sp_map_get_for(&d->holders, dim))
      sp_map_set_for(d->r->arena, &d->holders, dim, value);
  }
}

static sp_value read_dim(sp_value holder, int axis) {
  return SP_OP(holder->function, "get_slice", SP_ARG(sp_unary("shape", holder)),
               SP_ATTR("index", axis));
}

static sp_value write_size(reader *d, sp_dim dim);

static sp_value plus_constant(sp_value x, int64_t constant) {
  return constant < 0 ? sp_sub(x, -constant) : sp_add(x, constant);
}

// Each step of a sum carries its value as a dim, so one long chain of additions would take
// quadratic time. A long sum is a tree of short chains.
static sp_value write_long_sum(reader *d, sp_dim sum) {
  int length = sp_run_length(sum->count);
  sp_value total = NULL;
  for (int first = 0; first < sum->count; first += length) {
    sp_sum_builder part = sp_begin_sum(sum->shapes);
    for (int i = first; i < first + length && i < sum->count; i++)
      sp_add_scaled(&part, sum->terms[i].coefficient, sp_operand(sum, i));
    sp_value value = write_size(d, sp_end_sum(&part));
    total = total ? sp_add(total, value) : value;
  }
  return plus_constant(total, sum->constant);
}

static sp_value write_sum(reader *d, sp_value total, sp_dim sum) {
  for (int sign = 1; sign >= -1; sign -= 2) {
    for (int i = 0; i < sp_term_count(sum); i++) {
      sp_term term = sp_term_at(sum, i);
      if (sign * term.coefficient < 0) continue;
      sp_value part = write_size(d, term.monomial);
      part = sp_mul(part, total ? sign * term.coefficient : term.coefficient);
      total = total ? SP_BINARY(sign > 0 ? "add" : "sub", total, part) : part;
    }
  }
  return plus_constant(total, sum->constant);
}

// Offsets grow a section at a time, so starting from a recent size keeps the dump linear.
static sp_value write_from_nearest(reader *d, sp_dim sum) {
  sp_dim nearest = NULL, rest = sum;
  for (int i = d->recent_count - 1; i >= 0 && i >= d->recent_count - RECENT_SIZES && rest->size > 1;
       i--) {
    sp_dim recent = d->recent[i % RECENT_SIZES];
    if (recent->count > sum->count + sum->size) continue;  // The difference would be longer.
    sp_dim difference = sp_dim_sub(sum, recent);
    if (difference->size >= rest->size) continue;
    nearest = recent;
    rest = difference;
  }
  sp_value total = nearest ? sp_map_get_for(&d->written, nearest) : NULL;
  if (total && sp_term_count(rest) >= SP_SHORTEST_RUN) return sp_add(total, write_size(d, rest));
  return sp_term_count(rest) > SP_SHORTEST_RUN ? write_long_sum(d, rest)
                                               : write_sum(d, total, rest);
}

static sp_value write_product(reader *d, const sp_product *product) {
  sp_value result = write_size(d, product->factors.items[0]);
  for (int i = 1; i < product->factors.count; i++)
    result = sp_mul(result, write_size(d, product->factors.items[i]));
  return plus_constant(sp_mul(result, product->scale), product->offset);
}

static sp_value write_condition(reader *d, sp_dim condition) {
  sp_dim a = sp_operand(condition, 0), b = sp_operand(condition, 1);
  sp_dim_kind kind = condition->kind;
  if (kind == SP_DIM_NOT_EQUAL || kind == SP_DIM_GREATER_EQUAL || kind == SP_DIM_LESS_EQUAL)
    return sp_not(write_condition(d, sp_dim_not(condition)));
  sp_value x = (kind >= SP_DIM_AND ? write_condition : write_size)(d, a);
  sp_value y = (kind >= SP_DIM_AND ? write_condition : write_size)(d, b);
  if (kind >= SP_DIM_AND) return kind == SP_DIM_AND ? sp_and(x, y) : sp_or(x, y);
  return kind == SP_DIM_EQUAL  ? sp_equal(x, y)
         : kind == SP_DIM_LESS ? sp_less(x, y)
                               : sp_less(y, x);
}

// No tensor has the symbol itself, as for n in f32[2 * n + 1]. Of several solutions, the first
// whose scale is not 0 counts.
static sp_value write_solution(reader *d, sp_dim symbol) {
  sp_value later = NULL;
  for (int i = d->plan.solutions.count - 1; i >= 0; i--) {
    sp_solution s = d->plan.solutions.items[i];
    if (s.symbol != symbol) continue;
    sp_value size = read_dim(d->r->to->parameters.items[d->plan.parameter.items[s.source]],
                             d->plan.axis.items[s.source]);
    sp_value value = sp_sub(size, write_size(d, s.offset));
    if (!sp_dim_is(s.scale, 1)) value = sp_floor_div(value, write_size(d, s.scale));
    later = later ? sp_where(sp_equal(write_size(d, s.scale), 0), later, value) : value;
  }
  return later ? later : sp_constant(d->r->to, SP_I64, SP_ARG(symbol));
}

static sp_value compute_size(reader *d, sp_dim dim) {
  static const char *const ops[] = {[SP_DIM_MUL] = "mul",
                                    [SP_DIM_FLOOR_DIV] = "floor_div",
                                    [SP_DIM_MOD] = "mod",
                                    [SP_DIM_MIN] = "minimum",
                                    [SP_DIM_MAX] = "maximum"};
  sp_value holder = sp_map_get_for(&d->holders, dim);
  for (int axis = 0; holder && axis < holder->rank; axis++) {
    if (sp_size(holder, axis) == dim) return read_dim(holder, axis);
  }
  if (dim->symbol) return write_solution(d, dim);
  if (sp_as_product(dim)) return write_product(d, sp_as_product(dim));
  if (dim->kind == SP_DIM_ADD) return write_from_nearest(d, dim);
  sp_value result =
      (dim->kind == SP_DIM_SELECT ? write_condition : write_size)(d, sp_operand(dim, 0));
  sp_value second = write_size(d, sp_operand(dim, 1));
  if (dim->kind == SP_DIM_SELECT)
    return sp_where(result, second, write_size(d, sp_operand(dim, 2)));
  if (dim->kind == SP_DIM_BROADCAST) return sp_where(sp_equal(result, 1), second, result);
  for (int i = 1; i < dim->count; i++)
    result = SP_BINARY(ops[dim->kind], result, write_size(d, sp_operand(dim, i)));
  return result;
}

static sp_value write_size(reader *d, sp_dim dim) {
  if (sp_is_constant(dim)) return sp_constant(d->r->to, SP_I64, SP_ARG(dim));
  sp_value value = sp_map_get_for(&d->written, dim);
  if (value) return value;
  value = sp_cast(compute_size(d, dim), SP_I64);
  sp_map_set_for(d->r->arena, &d->written, dim, value);
  if (dim->kind == SP_DIM_ADD) d->recent[d->recent_count++ % RECENT_SIZES] = dim;
  return value;
}

static void collect_size(sp_dim dim, void *data) {
  sp_dims *sizes = data;
  if (!sp_is_constant(dim)) SP_PUSH(&dim->shapes->arena, sizes, sp_simplify(dim));
}

static void collect_elements(reader *d, const sp_arg *literal, sp_dtype dtype,
                             sp_values *elements) {
  sp_function *f = d->r->to;
  for (int i = 0; literal->kind == SP_ARG_LIST && i < literal->count; i++)
    collect_elements(d, &literal->as.items[i], dtype, elements);
  if (literal->kind == SP_ARG_LIST) return;
  sp_value element = literal->kind == SP_ARG_DIM ? write_size(d, sp_simplify(literal->as.dim))
                                                 : sp_constant(f, dtype, *literal);
  SP_PUSH(d->r->arena, elements,
          sp_reshape(sp_cast(element, dtype), SP_SHAPE(f, sp_size_of(f, 1))));
}

static void write_constant(reader *d, const sp_node *node) {
  sp_value old = node->results.items[0];
  sp_values elements = {0};
  collect_elements(d, sp_replay_args(d->r, node), old->dtype, &elements);
  sp_value value =
      sp_reshape(sp_concat(elements.items, elements.count, 0), sp_replay_type(d->r, old).shape);
  if (old->name) sp_name_value(value, old->name);
  d->r->values[old->id] = value;
}

static void write_node(reader *d, const sp_node *node) {
  sp_replay *r = d->r;
  sp_dims sizes = {0};
  const sp_arg *args = node->results.count ? sp_replay_args(r, node) : NULL;
  for (int i = node->op->operand_count; args && i < node->op->params.count; i++) {
    if (node->op->params.items[i].kind <= SP_PARAM_BOUNDS)
      sp_for_each_dim(&args[i], collect_size, &sizes);
  }
  for (int i = 0; i < sizes.count; i++) write_size(d, sizes.items[i]);
  int before = r->to->body.count;
  sp_replay_node(r, node);
  sp_node *copy =
      r->to->body.count > before ? (sp_node *)r->to->body.items[r->to->body.count - 1] : NULL;
  if (!copy || copy->op != node->op) return;
  if (copy->op == &sp_bind_statement)
    sp_map_set_for(r->arena, &d->written, copy->args[1].as.dim,
                   sp_cast(copy->operands.items[0], SP_I64));
  // A size stays inline where its tensor would not read back as the same expression.
  for (int i = 0; i < sizes.count; i++) {
    sp_value value = write_size(d, sizes.items[i]);
    if (value->contents && sp_simplify(value->contents[0]) == sizes.items[i])
      sp_add_carrier(copy, sizes.items[i], value);
  }
  // Reading a size from a result would make it wait for that op, so only new symbols are.
  for (int i = 0; i < copy->results.count && copy->end_symbol > copy->first_symbol; i++)
    note_holder(d, copy->results.items[i]);
}

void sp_write_size_reads(sp_replay *r) {
  sp_replay_parameters(r);
  sp_replay_facts_first(r, false);
  reader d = {r, .plan = sp_solve_parameters(r->arena, r->to)};
  for (int i = 0; i < r->to->parameters.count; i++) note_holder(&d, r->to->parameters.items[i]);
  sp_nodes nodes = sp_live_nodes(r->from);
  for (int i = 0; i < nodes.count; i++) {
    const sp_node *node = nodes.items[i];
    if (node->op == &sp_assume_statement && !node->args[0].as.dim->from_data) continue;
    r->to->origin = node->origin;
    r->to->origin.op = sp_arena_string(&r->to->arena, node->origin.op);
    (sp_is_op(node, "constant") && !node->results.items[0]->data ? write_constant : write_node)(
        &d, node);
  }
  sp_replay_results(r);
}
