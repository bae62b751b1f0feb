// Dims, computed by the module from its inputs' shapes, and the checks on them. Only ops that
// shape refinement folds are used.
#include <string.h>

#include "prim/formats/stablehlo/writer.h"

sp_dim sp_hlo_size(sp_hlo_writer *w, int64_t size) {
  return sp_size_of((sp_function *)w->frame->f, size);
}

bool sp_hlo_is_static(sp_shape shape) {
  bool is_static = true;
  for (int axis = 0; axis < shape.rank; axis++) is_static &= sp_is_constant(shape.dims[axis]);
  return is_static;
}

sp_hlo sp_hlo_read_dim(sp_hlo x, int axis) {
  sp_hlo_writer *w = x->writer;
  sp_dim dim = x->shape.dims[axis];
  if (sp_is_constant(dim)) return sp_hlo_scalar(w, SP_I64, sp_dim_arg(dim));
  const char *text = sp_format(w->arena, "stablehlo.get_dimension_size $, dim = %d", axis);
  return sp_hlo_convert(SP_HLO((sp_type){SP_I32}, text, x), SP_I64);
}

void sp_hlo_bind(sp_dim symbol, sp_hlo size) {
  sp_map_set_for(size->writer->arena, &size->writer->frame->bound, symbol, size);
}

sp_dim sp_hlo_as_dim(sp_hlo size) {
  sp_dim symbol = sp_new_symbol((sp_shapes *)&size->writer->frame->f->shapes, NULL, true, 0);
  sp_hlo_bind(symbol, size);
  return symbol;
}

static sp_hlo parameter_size(sp_hlo_writer *w, int index) {
  const sp_hlo_frame *frame = w->frame;
  if (frame->sizes[index]) return frame->sizes[index];
  sp_value parameter = frame->f->parameters.items[frame->plan.parameter.items[index]];
  sp_hlo size = sp_hlo_read_dim(frame->values[parameter->id], frame->plan.axis.items[index]);
  // A body reads only the sizes that change from trip to trip.
  return sp_hlo_with_source(size, frame->outer != NULL);
}

// Of a symbol's solutions, the first whose scale is not 0 counts.
static sp_hlo solve(sp_hlo_writer *w, sp_dim symbol) {
  const sp_parameter_plan *plan = &w->frame->plan;
  sp_hlo later = NULL;
  for (int i = plan->solutions.count - 1; i >= 0; i--) {
    sp_solution s = plan->solutions.items[i];
    if (s.symbol != symbol) continue;
    sp_hlo size = parameter_size(w, s.source);
    if (!sp_dim_is(s.offset, 0)) size = sp_hlo_binary("subtract", size, sp_hlo_dim(w, s.offset));
    if (!sp_dim_is(s.scale, 1)) {
      size = sp_is_constant(s.scale) ? sp_hlo_binary("divide", size, sp_hlo_dim(w, s.scale))
                                     : sp_hlo_floor_div(size, sp_hlo_dim(w, s.scale));
    }
    // A size that needs a negative value then fails its check.
    if (!plan->dims.items[s.source]->symbol) size = SP_HLO_BINARY("maximum", size, 0);
    later = later ? sp_hlo_select(sp_hlo_condition(w, sp_dim_eq(s.scale, 0)), later, size) : size;
  }
  if (later) return later;
  sp_fail(w->arena->context, SP_ERROR_UNSUPPORTED,
          "cannot write StableHLO: no tensor gives the size '%s'", symbol->symbol->name);
}

// By its form alone: a fact may come from the very check that is being written.
static bool is_never_negative(sp_dim dim) {
  if (dim->symbol) return dim->symbol->declared.low >= 0;
  bool all = dim->constant >= 0, any = false;
  for (int i = dim->kind == SP_DIM_SELECT; i < dim->count; i++) {
    bool is_natural = dim->terms[i].coefficient >= 0 && is_never_negative(sp_operand(dim, i));
    all &= is_natural;
    any |= is_natural;
  }
  return dim->kind == SP_DIM_MAX ? any : all;
}

static sp_hlo write_sum(sp_hlo_writer *w, sp_dim sum) {
  sp_hlo total = NULL;
  for (int i = 0; i < sum->count; i++) {
    sp_hlo term = sp_hlo_dim(w, sum->terms[i].monomial);
    int64_t coefficient = sum->terms[i].coefficient;
    bool subtracts = total && coefficient == -1;
    if (coefficient != 1 && !subtracts) term = SP_HLO_BINARY("multiply", term, coefficient);
    total = total ? sp_hlo_binary(subtracts ? "subtract" : "add", total, term) : term;
  }
  return total && sum->constant ? SP_HLO_BINARY("add", total, sum->constant) : total;
}

static sp_hlo combine(sp_dim dim, sp_hlo a, sp_hlo b) {
  static const char *const directions[] = {
      [SP_DIM_EQUAL] = "EQ",   [SP_DIM_NOT_EQUAL] = "NE",  [SP_DIM_LESS] = "LT",
      [SP_DIM_GREATER] = "GT", [SP_DIM_LESS_EQUAL] = "LE", [SP_DIM_GREATER_EQUAL] = "GE"};
  sp_dim divisor = sp_operand(dim, 1);
  bool truncates_alike =
      sp_is_constant(divisor) && divisor->constant > 0 && is_never_negative(sp_operand(dim, 0));
  switch (dim->kind) {
    case SP_DIM_MUL: return sp_hlo_binary("multiply", a, b);
    case SP_DIM_FLOOR_DIV:
      return truncates_alike ? sp_hlo_binary("divide", a, b) : sp_hlo_floor_div(a, b);
    case SP_DIM_MOD: return truncates_alike ? sp_hlo_binary("remainder", a, b) : sp_hlo_mod(a, b);
    case SP_DIM_MIN: return sp_hlo_binary("minimum", a, b);
    case SP_DIM_MAX: return sp_hlo_binary("maximum", a, b);
    case SP_DIM_BROADCAST: return sp_hlo_select(SP_HLO_COMPARE("EQ", a, 1), b, a);
    case SP_DIM_AND: return sp_hlo_binary("and", a, b);
    case SP_DIM_OR: return sp_hlo_binary("or", a, b);
    default: return sp_hlo_compare(directions[dim->kind], a, b);
  }
}

static sp_hlo write_dim(sp_hlo_writer *w, sp_dim dim) {
  sp_dim tie = sp_map_get_for(&w->frame->ties, dim);
  if (tie) return sp_hlo_dim(w, tie);
  if (sp_is_constant(dim)) return sp_hlo_scalar(w, SP_I64, sp_dim_arg(dim));
  if (dim->symbol) {
    sp_hlo bound = sp_map_get_for(&w->frame->bound, dim);
    return bound ? bound : solve(w, dim);
  }
  if (dim->kind == SP_DIM_ADD) return write_sum(w, dim);
  sp_hlo result = sp_hlo_dim(w, sp_operand(dim, 0)), second = sp_hlo_dim(w, sp_operand(dim, 1));
  if (dim->kind == SP_DIM_SELECT)
    return sp_hlo_select(result, second, sp_hlo_dim(w, sp_operand(dim, 2)));
  for (int i = 1; i < dim->count; i++)
    result = combine(dim, result, sp_hlo_dim(w, sp_operand(dim, i)));
  return result;
}

sp_hlo sp_hlo_dim(sp_hlo_writer *w, sp_dim dim) {
  sp_hlo value = sp_map_get_for(&w->frame->dims, dim);
  if (value && !value->region->is_closed) return value;
  value = write_dim(w, dim);
  sp_map_set_for(w->arena, &w->frame->dims, dim, value);
  return value;
}

// A condition that is decided is the integer 0 or 1.
sp_hlo sp_hlo_condition(sp_hlo_writer *w, sp_dim condition) {
  return sp_is_constant(condition) ? sp_hlo_scalar(w, SP_BOOL, sp_int_arg(condition->constant))
                                   : sp_hlo_dim(w, condition);
}

sp_hlo sp_hlo_dims(sp_hlo_writer *w, sp_shape dims) {
  if (sp_hlo_is_static(dims)) {
    int64_t sizes[SP_MAX_RANK];
    for (int i = 0; i < dims.rank; i++) sizes[i] = dims.dims[i]->constant;
    return sp_hlo_constant(w, &(sp_tensor){SP_I64, 1, {dims.rank}, sizes});
  }
  sp_hlo parts[SP_MAX_RANK];
  for (int i = 0; i < dims.rank; i++) {
    sp_shape one = {1, {dims.dims[i]}};
    parts[i] = sp_hlo_is_static(one) ? sp_hlo_dims(w, one)
                                     : sp_hlo_reshape(sp_hlo_dim(w, dims.dims[i]),
                                                      (sp_shape){1, {sp_hlo_size(w, 1)}});
  }
  return sp_hlo_concat((sp_hlos){parts, dims.rank}, 0, sp_hlo_size(w, dims.rank));
}

// ---- Checks

static bool is_dim_check(const sp_node *node) {
  return node->op == &sp_check_statement || node->op == &sp_assume_statement;
}

// A result that has a size from data is dynamic for good, but its gradient is an input, whose shape
// a check compares with that size. Reading the size from the input lets refinement make it static.
static void find_ties(sp_hlo_writer *w) {
  sp_nodes nodes = sp_live_nodes(w->frame->f);
  for (int i = 0; i < nodes.count; i++) {
    sp_dim condition = is_dim_check(nodes.items[i]) ? nodes.items[i]->args[0].as.dim : NULL;
    for (int side = 0; condition && condition->kind == SP_DIM_EQUAL && side < 2; side++) {
      sp_dim tied = sp_operand(condition, side), other = sp_operand(condition, !side);
      if (tied->from_data && !other->from_data)
        sp_map_set_for(w->arena, &w->frame->ties, tied, other);
    }
  }
}

static bool needs_data(const sp_hlo_frame *frame, sp_dim dim) {
  if (!dim->from_data || sp_map_get_for(&frame->ties, dim)) return false;
  for (int i = 0; i < dim->count; i++) {
    if (needs_data(frame, sp_operand(dim, i))) return true;
  }
  return dim->symbol != NULL;
}

void sp_hlo_note_sizes(sp_hlo x) {
  for (int axis = 0; axis < x->shape.rank; axis++)
    x->writer->has_sizes_from_data |= needs_data(x->writer->frame, x->shape.dims[axis]);
}

sp_hlo_frame *sp_hlo_push_frame(sp_hlo_writer *w, const sp_function *f) {
  sp_hlo_frame *frame = SP_NEW(w->arena, sp_hlo_frame, 1);
  *frame = (sp_hlo_frame){.outer = w->frame,
                          .f = f,
                          .values = SP_NEW(w->arena, sp_hlo, f->value_count),
                          .plan = sp_solve_parameters(w->arena, f)};
  frame->sizes = SP_NEW(w->arena, sp_hlo, frame->plan.dims.count);
  w->frame = frame;
  find_ties(w);
  return frame;
}

void sp_hlo_require(sp_hlo holds) {
  sp_hlo_writer *w = holds->writer;
  w->is_sound = w->is_sound ? sp_hlo_binary("and", w->is_sound, holds) : holds;
}

// In a message, {0} stands for the first value and {{ for a brace. XLA takes a digit after a brace
// for a value's number even then, so a blank goes between them.
static void write_literally(sp_text *message, const char *text) {
  for (; *text; text++) {
    sp_write_bytes(message, text, 1);
    if (*text == '{') sp_write(message, text[1] >= '0' && text[1] <= '9' ? "{ " : "{");
  }
}

// Refinement decides a shape_assertion, and so rejects one that depends on data. The message goes
// on with the sizes in `shown`, and with `found` unless that is NULL.
static void assert_on_shapes(sp_hlo holds, const char *text, sp_hlo found, sp_dim shown) {
  sp_hlo_writer *w = holds->writer;
  sp_hlo reached = w->frame->reached;
  if (holds->from_data || (reached && reached->from_data)) {
    sp_hlo_require(holds);
    return;
  }
  if (reached) holds = sp_hlo_select(reached, holds, sp_hlo_integer(holds, 1));
  sp_hlos operands = {0};
  SP_PUSH(w->arena, &operands, holds);
  sp_text message = {w->arena};
  write_literally(&message, text);
  if (found) sp_write(&message, ", but is {0}");
  if (found) SP_PUSH(w->arena, &operands, found);
  sp_dims parts = sp_parts_to_show(w->arena, shown);
  for (int i = 0; i < parts.count; i++) {
    sp_write(&message, i ? ", " : "; here ");
    write_literally(&message, sp_dim_string(w->arena, parts.items[i]));
    sp_writef(&message, " is {%d}", operands.count - 1);
    SP_PUSH(w->arena, &operands, sp_hlo_dim(w, parts.items[i]));
  }
  sp_hlo_effect(sp_format(w->arena,
                          "stablehlo.custom_call @shape_assertion($) {error_message = %s, "
                          "has_side_effect = true}",
                          sp_hlo_string(w->arena, message.bytes)),
                operands);
}

// A dim that is the first to name its symbol needs no check, and neither does one that a type or
// the fitting of a body has settled.
static sp_hlo check_parameter_dim(sp_hlo_writer *w, int index) {
  const sp_hlo_frame *frame = w->frame;
  sp_dim dim = frame->plan.dims.items[index];
  for (int i = 0; dim->symbol && i < frame->plan.solutions.count; i++) {
    sp_solution s = frame->plan.solutions.items[i];
    if (s.symbol == dim && s.source == index) return NULL;
  }
  if (sp_is_constant(dim) && !frame->outer) return NULL;
  sp_hlo found = parameter_size(w, index), wanted = sp_hlo_dim(w, dim);
  if (strcmp(found->name, wanted->name) == 0) return NULL;
  sp_hlo holds = sp_hlo_compare("EQ", found, wanted);
  const char *label = sp_parameter_label(w->arena, frame->f, frame->plan.parameter.items[index]);
  assert_on_shapes(holds,
                   sp_format(w->arena, "dim %d of %s must be %s", frame->plan.axis.items[index],
                             label, sp_dim_string(w->arena, dim)),
                   found, dim);
  return holds;
}

sp_hlos sp_hlo_check_shapes(sp_hlo_writer *w) {
  sp_hlos required = {0};
  for (int i = 0; i < w->frame->plan.dims.count; i++) {
    sp_hlo holds = check_parameter_dim(w, i);
    if (holds) SP_PUSH(w->arena, &required, holds);
  }
  sp_nodes nodes = sp_live_nodes(w->frame->f);
  for (int i = 0; i < nodes.count; i++) {
    const sp_node *check = nodes.items[i];
    if (!is_dim_check(check) || check->args[0].as.dim->from_data) continue;
    sp_hlo_locate(w, &check->origin);
    sp_hlo holds = sp_hlo_condition(w, check->args[0].as.dim);
    assert_on_shapes(holds, sp_check_message(w->arena, check), NULL, check->args[0].as.dim);
    SP_PUSH(w->arena, &required, holds);
  }
  return required;
}

// With the sizes that the data really gives, not those that they are tied to.
static void check_sizes_from_data(sp_hlo_writer *w, sp_dim condition) {
  sp_hlo_frame *frame = w->frame;
  sp_table ties = frame->ties, dims = frame->dims;
  frame->ties = frame->dims = (sp_table){0};
  sp_hlo_require(sp_hlo_condition(w, condition));
  frame->ties = ties;
  frame->dims = dims;
}

static void check_range(sp_hlo x, const sp_node *check) {
  x = sp_hlo_convert(x, SP_I64);
  sp_hlo reaches_start = SP_HLO_COMPARE("GE", x, check->args[1]);
  sp_hlo is_inside = sp_hlo_binary("and", reaches_start, SP_HLO_COMPARE("LT", x, check->args[2]));
  sp_hlo_require(sp_hlo_reduce(is_inside, SP_AXES(0, x->shape.rank), "and", sp_int_arg(1)));
}

void sp_hlo_statement(sp_hlo_writer *w, const sp_node *statement) {
  if (is_dim_check(statement)) {
    if (statement->args[0].as.dim->from_data) check_sizes_from_data(w, statement->args[0].as.dim);
    return;
  }
  sp_hlo x = w->frame->values[statement->operands.items[0]->id];
  if (statement->op == &sp_check_range_statement) {
    check_range(x, statement);
  } else {
    sp_hlo size = sp_hlo_reshape(sp_hlo_convert(x, SP_I64), (sp_shape){0});
    sp_hlo_bind(statement->args[1].as.dim, sp_hlo_with_source(size, true));
  }
}
