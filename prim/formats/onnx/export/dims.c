// Dims, computed by the model from its inputs' shapes, and the checks on them.
#include "prim/formats/onnx/export/export.h"

static sp_wire read_dim(sp_exporter *e, sp_value holder, int axis) {
  return SP_EMIT_AS(e, SP_I64, "Shape", {sp_wire_unpack(e->wires[holder->id])},
                    {SP_ATTR("start", axis), SP_ATTR("end", axis + 1)});
}

static sp_wire read_input_dim(sp_exporter *e, int index) {
  return read_dim(e, e->f->parameters.items[e->plan.parameter.items[index]],
                  e->plan.axis.items[index]);
}

// Of a symbol's solutions, the first whose scale is not 0 counts.
static sp_wire solve(sp_exporter *e, sp_dim symbol) {
  sp_wire later = NULL;
  for (int i = e->plan.solutions.count - 1; i >= 0; i--) {
    sp_solution s = e->plan.solutions.items[i];
    if (s.symbol != symbol) continue;
    sp_wire value = read_input_dim(e, s.source);
    if (!sp_dim_is(s.offset, 0)) value = SP_WIRE("Sub", value, sp_wire_dim(e, s.offset));
    if (!sp_dim_is(s.scale, 1)) value = sp_wire_floor_div(value, sp_wire_dim(e, s.scale));
    // A size that needs a negative value then fails its check.
    if (!e->plan.dims.items[s.source]->symbol)
      value = sp_wire_maximum(value, sp_wire_integer(value, 0));
    later =
        later ? sp_wire_where(SP_WIRE("Equal", sp_wire_dim(e, s.scale), 0), later, value) : value;
  }
  return later;
}

static sp_wire write_symbol(sp_exporter *e, sp_dim symbol) {
  sp_value holder = sp_map_get_for(&e->holders, symbol);
  for (int axis = 0; holder && axis < holder->rank; axis++) {
    if (holder->dims[axis] == symbol) return read_dim(e, holder, axis);
  }
  sp_wire solved = solve(e, symbol);
  if (solved) return solved;
  sp_fail(e->arena->context, SP_ERROR_UNSUPPORTED,
          "cannot write ONNX: no tensor gives the size '%s'", symbol->symbol->name);
}

static sp_wire write_sum(sp_exporter *e, sp_dim sum) {
  sp_wire total = NULL;
  for (int i = 0; i < sum->count; i++) {
    sp_wire term = sp_wire_dim(e, sum->terms[i].monomial);
    if (sum->terms[i].coefficient != 1) term = SP_WIRE("Mul", term, sum->terms[i].coefficient);
    total = total ? SP_WIRE("Add", total, term) : term;
  }
  return sum->constant ? SP_WIRE("Add", total, sum->constant) : total;
}

static sp_wire combine(sp_dim_kind kind, sp_wire a, sp_wire b) {
  switch (kind) {
    case SP_DIM_MUL: return SP_WIRE("Mul", a, b);
    case SP_DIM_FLOOR_DIV: return sp_wire_floor_div(a, b);
    case SP_DIM_MOD: return sp_wire_mod(a, b);
    case SP_DIM_MIN: return sp_wire_minimum(a, b);
    case SP_DIM_MAX: return sp_wire_maximum(a, b);
    case SP_DIM_BROADCAST: return sp_wire_where(SP_WIRE("Equal", a, 1), b, a);
    case SP_DIM_EQUAL: return SP_WIRE("Equal", a, b);
    case SP_DIM_NOT_EQUAL: return sp_wire_unary("Not", SP_WIRE("Equal", a, b));
    case SP_DIM_LESS: return SP_WIRE("Less", a, b);
    case SP_DIM_GREATER: return SP_WIRE("Less", b, a);
    case SP_DIM_LESS_EQUAL: return sp_wire_unary("Not", SP_WIRE("Less", b, a));
    case SP_DIM_GREATER_EQUAL: return sp_wire_unary("Not", SP_WIRE("Less", a, b));
    default: return SP_WIRE(kind == SP_DIM_AND ? "And" : "Or", a, b);
  }
}

// A dim's truth may be a constant, which is an integer.
static sp_wire write_condition(sp_exporter *e, sp_dim condition) {
  return sp_wire_cast(sp_wire_dim(e, condition), SP_BOOL);
}

static sp_wire write_dim(sp_exporter *e, sp_dim dim) {
  if (sp_is_constant(dim)) return sp_wire_ints(e, &dim->constant, 1);
  if (dim->symbol) return write_symbol(e, dim);
  if (dim->kind == SP_DIM_ADD) return write_sum(e, dim);
  sp_wire result = sp_wire_dim(e, sp_operand(dim, 0)), second = sp_wire_dim(e, sp_operand(dim, 1));
  if (dim->kind == SP_DIM_SELECT)
    return sp_wire_where(result, second, sp_wire_dim(e, sp_operand(dim, 2)));
  bool truncates_alike = dim->kind == SP_DIM_FLOOR_DIV && sp_is_constant(sp_operand(dim, 1)) &&
                         sp_operand(dim, 1)->constant > 0 && sp_operand(dim, 0)->symbol &&
                         !sp_operand(dim, 0)->from_data;
  if (truncates_alike) return SP_WIRE("Div", result, second);
  for (int i = 1; i < dim->count; i++)
    result = combine(dim->kind, result, sp_wire_dim(e, sp_operand(dim, i)));
  return result;
}

sp_wire sp_wire_dim(sp_exporter *e, sp_dim dim) {
  sp_wire wire = sp_map_get_for(&e->dims, dim);
  if (wire) return wire;
  wire = write_dim(e, dim);
  sp_map_set_for(e->arena, &e->dims, dim, wire);
  return wire;
}

sp_wire sp_wire_dims(sp_exporter *e, const sp_dim *dims, int count) {
  int64_t *constants = SP_NEW(e->arena, int64_t, count);
  int known = 0;
  for (; known < count && sp_is_constant(dims[known]); known++)
    constants[known] = dims[known]->constant;
  if (known == count) return sp_wire_ints(e, constants, count);
  sp_wire *parts = SP_NEW(e->arena, sp_wire, count);
  for (int i = 0; i < count; i++) parts[i] = sp_wire_dim(e, dims[i]);
  return sp_wire_concat(e, parts, count, 0);
}

sp_wire sp_wire_reshape(sp_wire x, sp_shape shape) {
  return SP_EMIT("Reshape", {x, sp_wire_dims(x->exporter, shape.dims, shape.rank)},
                 {SP_ATTR("allowzero", 1)});
}

// ---- Checks

// ONNX has no assertion, but an index out of range is an error, which names its node. So a check
// reads a tensor of one element, at index 1 wherever it is violated. A runtime may fold the
// constants of a body that never runs, so there the index also depends on whether it does.
static void require(sp_exporter *e, sp_wire holds, const char *message) {
  sp_wire fails = sp_wire_unary("Not", holds);
  sp_wire index = sp_wire_cast(e->reached ? SP_WIRE("And", fails, e->reached) : fails, SP_I64);
  SpOnnx__Node *node = SP_NODE("Gather", {sp_wire_ints(e, &(int64_t){0}, 1), index});
  node->name = sp_wire_unique_name(e, &e->node_names, sp_format(e->arena, "check: %s", message));
  sp_wire_finish(e, node, SP_I64);
}

// Runtimes compare only constant dims with the inputs' declared types.
void sp_export_input_checks(sp_exporter *e) {
  for (int i = 0; i < e->plan.dims.count; i++) {
    sp_dim dim = e->plan.dims.items[i];
    if (sp_is_constant(dim)) continue;
    sp_wire found = read_input_dim(e, i), wanted = sp_wire_dim(e, dim);
    if (found == wanted) continue;
    require(e, SP_WIRE("Equal", found, wanted),
            sp_format(e->arena, "dim %d of %s must be %s", e->plan.axis.items[i],
                      sp_parameter_label(e->arena, e->f, e->plan.parameter.items[i]),
                      sp_dim_string(e->arena, dim)));
  }
}

static sp_wire is_in_range(sp_exporter *e, const sp_node *check) {
  sp_wire x = sp_wire_cast(e->wires[check->operands.items[0]->id], SP_I64);
  sp_wire reaches_start = combine(SP_DIM_GREATER_EQUAL, x, sp_wire_dim(e, check->args[1].as.dim));
  return SP_WIRE("And", reaches_start, SP_WIRE("Less", x, sp_wire_dim(e, check->args[2].as.dim)));
}

void sp_export_statement(sp_exporter *e, const sp_node *statement) {
  if (statement->op == &sp_bind_statement) {
    sp_wire size = sp_wire_cast(e->wires[statement->operands.items[0]->id], SP_I64);
    sp_map_set_for(e->arena, &e->dims, statement->args[1].as.dim,
                   SP_EMIT("Reshape", {size, sp_wire_ints(e, &(int64_t){1}, 1)}));
    return;
  }
  require(e,
          statement->op == &sp_check_range_statement
              ? is_in_range(e, statement)
              : write_condition(e, statement->args[0].as.dim),
          sp_check_message(e->arena, statement));
}
