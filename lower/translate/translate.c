// The walk over a function's statements, its inputs and results, and what is not a primitive.
#include "lower/translate/translate.h"

#include "prim/graph/bodies.h"

sp_domain sp_dims_of(const sp_graph *g, sp_value value) {
  sp_domain dims = {0};
  for (int axis = 0; axis < value->rank; axis++) sp_append_extent(g, &dims, sp_size(value, axis));
  return dims;
}

sp_grouped sp_operand_with(sp_translator *t, const sp_node *node, int operand, sp_axes axes) {
  sp_grouped *known = &t->values[node->operands.items[operand]->id], x = *known;
  sp_merge_axes(t->g, &x, axes);
  if (x.view.def != known->view.def) *known = x;
  return x;
}

sp_grouped sp_in_memory(sp_graph *g, sp_def def, sp_value value) {
  const sp_domain dims = sp_dims_of(g, value);
  def.dtype = value->dtype;
  def.value = value;
  def.shape = sp_make_domain(g, &(sp_domain){1, {sp_domain_count(g, &dims, sp_all_loops(&dims))}});
  const sp_affine *position = sp_row_major(g, &dims);
  sp_view flat = {sp_add_def(g, def), sp_make_domain(g, &dims), SP_COPY(g->arena, &position, 1)};
  return sp_one_loop_each(flat);
}

static sp_grouped known_elements(sp_graph *g, sp_value value) {
  sp_tensor tensor;
  sp_value_data(value, &tensor);
  if (sp_element_count(&tensor) == 1 && !sp_is_packed(value->dtype)) {
    const sp_domain dims = sp_dims_of(g, value);
    return sp_one_loop_each(
        sp_number_view(g, value->dtype, sp_load(&tensor, 0), sp_make_domain(g, &dims)));
  }
  return sp_in_memory(g, (sp_def){SP_DEF_CONSTANT, .constant = {tensor.data, value->node->blob}},
                      value);
}

sp_view sp_stored_operand(sp_translator *t, sp_value value) {
  return sp_contiguous(t->g, sp_as_stored(t->g, t->values[value->id].view, value->dtype));
}

void sp_add_call(sp_translator *t, const sp_node *node, sp_def call) {
  sp_graph *g = t->g;
  sp_view called = sp_whole(g, sp_add_def(g, call));
  for (int i = 0; i < node->results.count; i++) {
    sp_def output = {SP_DEF_OUTPUT, .index = i};
    sp_add_operand(g, &output, called);
    t->values[node->results.items[i]->id] = sp_in_memory(g, output, node->results.items[i]);
    SP_PUSH(g->arena, &called.def->outputs, t->values[node->results.items[i]->id].view.def);
  }
}

static void translate_opaque(sp_translator *t, const sp_node *node) {
  sp_def call = {SP_DEF_CALL};
  for (int i = 0; i < node->operands.count; i++)
    sp_add_operand(t->g, &call, sp_stored_operand(t, node->operands.items[i]));
  sp_add_call(t, node, call);
}

// Routines read indices as i32 or i64. A u64 that no i64 holds becomes the greatest that one does.
static sp_view as_indices(sp_graph *g, sp_view x) {
  x = sp_keep_loops(g, x, sp_loops_used(x));
  sp_view y = sp_cast_view(g, x, sp_vector_type(x.def->dtype));
  if (x.def->dtype != SP_U64) return sp_addressable(g, y);
  sp_view is_huge = SP_MAP(g, LESS, SP_BOOL, y, sp_integer_view(g, SP_I64, 0, y.domain));
  return SP_MAP(g, WHERE, SP_I64, is_huge, sp_integer_view(g, SP_I64, INT64_MAX, y.domain), y);
}

// An empty tensor has no index to be out of range, even if it repeats one that is.
static void translate_range_check(sp_graph *g, const sp_node *node, sp_view x) {
  sp_def check = {SP_DEF_CHECK_RANGE, .start = node->args[1].as.dim, .end = node->args[2].as.dim};
  sp_view indices = as_indices(g, x);
  sp_dim repeats = sp_domain_count(g, x.domain, ~sp_loops_used(x));
  sp_domain domain = *indices.domain;
  sp_append_extent(g, &domain, sp_dim_min(repeats, 1));
  sp_add_operand(g, &check,
                 sp_spread(g, indices, sp_make_domain(g, &domain), sp_all_loops(indices.domain)));
  sp_add_def(g, check);
}

static void translate_statement(sp_translator *t, const sp_node *node) {
  sp_graph *g = t->g;
  if (node->op == &sp_check_statement || node->op == &sp_assume_statement) {
    SP_PUSH(g->arena, &g->checks, (sp_staged_check){node, g->stage});
    sp_dim condition = node->args[0].as.dim;
    if (g->stage > 0 && sp_prove(condition) == SP_UNKNOWN) sp_learn(condition);
    return;
  }
  sp_view x = t->values[node->operands.items[0]->id].view;
  if (node->op == &sp_check_range_statement) {
    translate_range_check(g, node, x);
    return;
  }
  sp_def read = {SP_DEF_READ_SIZE, .size = node->args[1].as.dim};
  sp_add_operand(g, &read, as_indices(g, x));
  sp_add_def(g, read);
  g->stage++;
}

static bool is_empty(sp_value value) {
  for (int axis = 0; axis < value->rank; axis++) {
    if (sp_dim_is(sp_size(value, axis), 0)) return true;
  }
  return false;
}

static sp_grouped no_elements(sp_graph *g, sp_value value) {
  const sp_domain dims = sp_dims_of(g, value);
  sp_dtype dtype = sp_is_packed(value->dtype) ? sp_dtypes[value->dtype].compute : value->dtype;
  return sp_one_loop_each(sp_integer_view(g, dtype, 0, sp_make_domain(g, &dims)));
}

static sp_grouped translate_op(sp_translator *t, const sp_node *node) {
  sp_value result = node->results.items[0];
  if (is_empty(result) && node->op->primitive != SP_OP_NONZERO) return no_elements(t->g, result);
  if (node->blob || (node->op->primitive == SP_OP_CONSTANT && result->data))
    return known_elements(t->g, result);
  switch (sp_primitives[node->op->primitive].kind) {
    case SP_KIND_SOURCE: return sp_translate_source(t, node);
    case SP_KIND_ELEMENTWISE: return sp_translate_elementwise(t, node);
    case SP_KIND_VIEW: return sp_translate_view(t, node);
    case SP_KIND_ASSEMBLY: return sp_translate_assembly(t, node);
    case SP_KIND_REDUCTION: return sp_translate_reduction(t, node);
    case SP_KIND_INDEXING: return sp_translate_indexing(t, node);
    case SP_KIND_LINE: return sp_translate_line(t, node);
    case SP_KIND_CONTRACTION: return sp_translate_contraction(t, node);
    case SP_KIND_CONTROL:
    case SP_KIND_NONE: break;
  }
  sp_reject(node, "%s cannot be lowered", node->op->spec.name);
}

static void translate_node(sp_translator *t, const sp_node *node) {
  sp_graph *g = t->g;
  const int first_new = g->defs.count;
  g->source = node;
  if (sp_is_opaque(node->op)) {
    translate_opaque(t, node);
  } else if (sp_takes_bodies(node->op)) {
    sp_translate_control(t, node);
  } else if (!node->results.count) {
    translate_statement(t, node);
  } else {
    sp_value result = node->results.items[0];
    sp_grouped *x = &t->values[result->id];
    *x = translate_op(t, node);
    if (x->view.domain->rank > SP_MAX_RANK) sp_merge_axes(g, x, SP_AXES(0, x->rank));
    if (x->view.def->id >= first_new) x->view.def->value = result;
  }
}

// A fact that is checked only once its stage starts must not shape a kernel of an earlier one.
static int count_early_facts(const sp_shapes *shapes) {
  int count = 0;
  while (count < shapes->facts.count && !shapes->facts.items[count]->from_data) count++;
  return count;
}

void sp_translate_function(sp_graph *g, sp_arena *arena, sp_function *f) {
  *g = (sp_graph){.arena = arena, .f = f, .interned = SP_NEW(arena, sp_table, 2)};
  sp_translator t = {g, SP_NEW(arena, sp_grouped, f->value_count)};
  const sp_nodes nodes = sp_live_nodes(f);
  const int early_facts = count_early_facts(&f->shapes);
  int *stages = SP_NEW(arena, int, f->value_count);
  sp_forget_facts(&f->shapes, early_facts);
  for (int i = 0; i < f->parameters.count; i++) {
    sp_value parameter = f->parameters.items[i];
    t.values[parameter->id] = is_empty(parameter)
                                  ? no_elements(g, parameter)
                                  : sp_in_memory(g, (sp_def){SP_DEF_INPUT, .index = i}, parameter);
  }
  for (int i = 0; i < nodes.count; i++) {
    translate_node(&t, nodes.items[i]);
    for (int j = 0; j < nodes.items[i]->results.count; j++)
      stages[nodes.items[i]->results.items[j]->id] = g->stage;
  }
  g->stage_count = g->stage + 1;
  for (int i = 0; i < f->results.count; i++) {
    sp_value result = f->results.items[i], elements = result;
    // A result is written in row-major order, so a reshape could only hide its loops.
    while (sp_primitive_of(elements->node) == SP_OP_RESHAPE)
      elements = elements->node->operands.items[0];
    sp_view view = sp_as_stored(g, t.values[elements->id].view, result->dtype);
    SP_PUSH(arena, &g->results, view);
    SP_PUSH(arena, &g->result_stages, (int)sp_greatest(stages[result->id], view.def->stage));
  }
  sp_forget_facts(&f->shapes, early_facts);
  sp_sweep_defs(g);
}
