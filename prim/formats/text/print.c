#include <string.h>

#include "prim/formats/text/text.h"

enum { LONGEST_REMARK = 12 };  // In parts of a dim.

static void mark_named_uses(const sp_node *node, bool *is_named) {
  for (int i = 0; i < node->op->operand_count; i++) {
    for (int j = 0; j < sp_item_count(&node->args[i]); j++) {
      const sp_arg *item = sp_item(&node->args[i], j);
      if (item->kind != SP_ARG_VALUE) continue;
      if (item->as.value->name || !sp_operand_as_literal(node, i, item->as.value))
        is_named[item->as.value->id] = true;
    }
  }
  for (int i = 0; i < node->carriers.count; i++) is_named[node->carriers.items[i].value->id] = true;
}

static void assign_names(sp_printer *p, sp_values values) {
  sp_arena *arena = p->text.arena;
  sp_table taken = {0};
  for (int i = 0; i < values.count; i++) {
    sp_value value = values.items[i];
    if (!value->name || sp_map_get_name(&taken, value->name)) continue;
    sp_map_set_name(arena, &taken, value->name, value);
    p->names[value->id] = value->name;
  }
  for (int i = 0, next = 0; i < values.count; i++) {
    const char **name = &p->names[values.items[i]->id];
    while (!*name) {
      *name = sp_format(arena, "%d", next++);
      if (sp_map_get_name(&taken, *name)) *name = NULL;
    }
  }
}

static sp_printer name_values(sp_arena *arena, const sp_function *f) {
  sp_printer p = {{arena}, f, SP_NEW(arena, const char *, f->value_count)};
  sp_nodes nodes = sp_live_nodes(f);
  bool *is_named = SP_NEW(arena, bool, f->value_count);
  for (int i = 0; i < f->results.count; i++) is_named[f->results.items[i]->id] = true;
  for (int i = 0; i < nodes.count; i++) mark_named_uses(nodes.items[i], is_named);
  sp_values values = {0};
  for (int i = 0; i < f->parameters.count; i++) SP_PUSH(arena, &values, f->parameters.items[i]);
  for (int i = 0; i < nodes.count; i++) {
    for (int j = 0; j < nodes.items[i]->results.count; j++) {
      sp_value result = nodes.items[i]->results.items[j];
      if (is_named[result->id]) SP_PUSH(arena, &values, result);
    }
  }
  assign_names(&p, values);
  return p;
}

// `taken` holds the last suffix that was tried after each name.
static const char *take_name(sp_arena *arena, sp_table *taken, const char *wanted) {
  const char *name = wanted;
  int *suffix = sp_map_get_name(taken, wanted);
  while (suffix && sp_map_get_name(taken, name))
    name = sp_format(arena, "%s_%d", wanted, ++*suffix);
  sp_map_set_name(arena, taken, name, SP_COPY(arena, &(int){1}, 1));
  return name;
}

sp_printer sp_start_printer(sp_arena *arena, const sp_function *f) {
  sp_printer p = name_values(arena, f);
  sp_nodes nodes = f->body_count ? sp_nodes_with_bodies(arena, f) : (sp_nodes){0};
  sp_table taken = {0};
  take_name(arena, &taken, f->name);
  for (int i = 0; i < nodes.count; i++) {
    sp_bodies bodies = sp_bodies_of(nodes.items[i]);
    for (const sp_function **body = bodies.items; body < bodies.items + bodies.count; body++) {
      if (sp_map_get_for(&p.body_names, *body)) continue;
      sp_map_set_for(arena, &p.body_names, *body, take_name(arena, &taken, (*body)->name));
      SP_PUSH(arena, &p.bodies, *body);
    }
  }
  return p;
}

sp_printer sp_start_body_printer(const sp_printer *outer, const sp_function *body) {
  sp_printer p = name_values(outer->text.arena, body);
  p.body_names = outer->body_names;
  return p;
}

static void print_function_name(sp_text *text, const char *name) {
  (sp_is_word(name) ? sp_write : sp_write_quoted)(text, name);
}

static void print_name(sp_text *text, const char *name) {
  if (sp_is_word(name) || (*name && !name[strspn(name, "0123456789")])) {
    sp_write(text, name);
  } else {
    sp_write_quoted(text, name);
  }
}

static void print_value(sp_printer *p, sp_value value) {
  sp_write(&p->text, p->names[value->id] ? "%" : "_");
  if (p->names[value->id]) print_name(&p->text, p->names[value->id]);
}

static void print_typed_value(sp_printer *p, sp_value value) {
  print_value(p, value);
  sp_writef(&p->text, ": %s[", sp_dtypes[value->dtype].name);
  for (int i = 0; i < value->rank; i++) {
    if (i) sp_write(&p->text, ", ");
    sp_write_dim(&p->text, value->dims[i]);
  }
  sp_write(&p->text, "]");
}

static void print_argument(sp_printer *p, const sp_node *node, int param, const sp_arg *arg) {
  sp_value value = arg->kind == SP_ARG_DIM ? sp_node_size_value(node, arg->as.dim) : NULL;
  sp_param_kind kind = node->op->params.items[param].kind;
  if (arg->kind == SP_ARG_FUNCTION) {
    sp_write(&p->text, "@");
    print_function_name(&p->text, sp_map_get_for(&p->body_names, arg->as.function));
  } else if (arg->kind == SP_ARG_LIST) {
    const bool is_spread = node->op->params.items[param].is_spread;
    if (!is_spread) sp_write(&p->text, "[");
    for (int i = 0; i < arg->count; i++) {
      if (i) sp_write(&p->text, ", ");
      print_argument(p, node, param, &arg->as.items[i]);
    }
    if (!is_spread) sp_write(&p->text, "]");
  } else if (arg->kind == SP_ARG_VALUE && !p->names[arg->as.value->id]) {
    sp_write_literal(&p->text, sp_operand_as_literal(node, param, arg->as.value),
                     arg->as.value->dtype != SP_F64);
  } else if (arg->kind == SP_ARG_VALUE ||
             (value && kind >= SP_PARAM_SIZE && kind <= SP_PARAM_BOUNDS)) {
    print_value(p, value ? value : arg->as.value);
  } else {
    bool is_rounded = sp_is_primitive(node->op) && node->results.items[0]->dtype != SP_F64;
    bool is_exact_float = arg->kind == SP_ARG_REAL && (float)arg->as.real == arg->as.real;
    sp_write_literal(
        &p->text, arg,
        is_rounded || (is_exact_float && kind <= SP_PARAM_BITS && node->dtype == SP_F32));
  }
}

static bool is_left_out(const sp_node *node, int index) {
  const sp_param *param = &node->op->params.items[index];
  const sp_arg *arg = &node->args[index];
  if (param->is_spread) return arg->count == 0;
  if (index >= node->op->operand_count) {
    return arg->kind == SP_ARG_NONE || (param->kind == SP_PARAM_FLAG && param->has_default &&
                                        !arg->as.integer && !param->fallback.as.integer);
  }
  for (int i = index;
       i < node->op->operand_count && node->op->params.items[i].kind != SP_PARAM_GRADIENT; i++) {
    if (node->args[i].kind != SP_ARG_NONE) return false;
  }
  return param->kind != SP_PARAM_GRADIENT;
}

static void print_call(sp_printer *p, const sp_node *node) {
  sp_writef(&p->text, "%s(", sp_op_label(node->op));
  for (int i = 0, written = 0; i < node->op->params.count; i++) {
    if (is_left_out(node, i)) continue;
    if (written++) sp_write(&p->text, ", ");
    if (i >= node->op->operand_count) sp_writef(&p->text, "%s=", node->op->params.items[i].name);
    print_argument(p, node, i, &node->args[i]);
  }
  sp_write(&p->text, ")");
}

static void print_check(sp_printer *p, const sp_node *node) {
  sp_text *text = &p->text;
  sp_write(text, "check ");
  print_argument(p, node, 0, &node->args[0]);
  if (node->op == &sp_check_range_statement) {
    sp_writef(text, " in range(%s, %s)", sp_dim_string(text->arena, node->args[1].as.dim),
              sp_dim_string(text->arena, node->args[2].as.dim));
  }
  sp_write(text, ", op=");
  sp_write_quoted(text, node->origin.op ? node->origin.op : "check");
  sp_writef(text, ", line=%d", node->origin.line);
  if (node->args[1].kind != SP_ARG_TEXT) return;
  sp_write(text, ", note=");
  sp_write_quoted(text, node->args[1].as.text);
}

static void print_weight(sp_printer *p, const sp_node *node) {
  sp_write(&p->text, "weight ");
  print_typed_value(p, node->results.items[0]);
  sp_write(&p->text, " from ");
  const char *file = p->weights_file ? p->weights_file : node->blob->file;
  sp_write_quoted(&p->text, file ? file : "not saved");
  sp_writef(&p->text, ", offset=%lld",
            (long long)(p->weights_file ? p->weights_size : node->blob->offset));
  if (!node->args[0].as.integer && sp_is_float(node->results.items[0]->dtype))
    sp_write(&p->text, ", trainable=false");
  p->weights_size += (int64_t)node->blob->size;
}

void sp_print_node(sp_printer *p, const sp_node *node) {
  if (node->op == &sp_weight_statement) {
    print_weight(p, node);
  } else if (node->op == &sp_assume_statement) {
    sp_writef(&p->text, "assume %s", sp_dim_string(p->text.arena, node->args[0].as.dim));
  } else if (node->op == &sp_bind_statement) {
    sp_writef(&p->text, "bind %s from ", sp_dim_string(p->text.arena, node->args[1].as.dim));
    print_value(p, node->operands.items[0]);
  } else {
    (node->results.count ? print_call : print_check)(p, node);
  }
}

bool sp_came_from_composite(const sp_node *node) {
  return node->origin.op && !node->blob && node->results.count &&
         !sp_is_known_as(node->op, node->origin.op);
}

bool sp_is_source_label(const char *text) {
  size_t length = strlen(text), op_length = strcspn(text, " ");
  if (op_length == length) return sp_is_dotted_name(text);
  return sp_is_printable(text) && op_length && text[op_length + 1] == '\'' &&
         text[length - 1] == '\'' && !strstr(text, ", line ");
}

// A comment opens each run of lines from one composite, and another ends it.
static void print_source(sp_printer *p, const sp_node *node, sp_origin *current) {
  if (node->blob || node->op == &sp_assume_statement || node->op == &sp_bind_statement) return;
  sp_origin origin = node->origin;
  bool is_same = current->op && origin.line == current->line &&
                 origin.is_from_comment == current->is_from_comment &&
                 sp_same_text(origin.op, current->op);
  if (is_same || !node->results.count) return;
  if (sp_came_from_composite(node) && sp_is_source_label(origin.op)) {
    sp_writef(&p->text, "  # %s, line %d\n", origin.op, origin.line);
    *current = origin;
  } else if (current->op) {
    sp_write(&p->text, "  # as written\n");
    *current = (sp_origin){0};
  }
}

// A `bind` that nothing needs is not printed, and so a remark must not name its symbol.
static bool is_bound(const sp_printer *p, sp_dim dim) {
  for (int i = 0; dim->from_data && i < dim->count; i++) {
    if (!is_bound(p, sp_operand(dim, i))) return false;
  }
  return !dim->symbol || !dim->from_data || sp_map_get_for(&p->bound, dim);
}

static void print_remark(sp_printer *p, const sp_node *node) {
  sp_value result = node->results.count == 1 ? node->results.items[0] : NULL;
  if (node->remark) sp_writef(&p->text, "  # %s", node->remark);
  if (!result || !result->contents || result->dtype == SP_BOOL || result->rank > 1 ||
      !node->operands.count)
    return;
  bool is_size = sp_dim_is(sp_numel(result), 1) && !sp_is_op(node, "shape") &&
                 result->contents[0]->size <= LONGEST_REMARK && is_bound(p, result->contents[0]);
  if (is_size) sp_writef(&p->text, "  # %s", sp_dim_string(p->text.arena, result->contents[0]));
}

static void print_statement(sp_printer *p, const sp_node *node, sp_origin *current) {
  if (sp_is_op(node, "constant") && !p->names[node->results.items[0]->id]) return;
  for (int i = node->first_symbol; i < node->end_symbol; i++)
    sp_map_set_for(p->text.arena, &p->bound, p->function->shapes.symbols.items[i], node);
  print_source(p, node, current);
  sp_write(&p->text, "  ");
  for (int i = 0; i < node->results.count && !node->blob; i++) {
    print_typed_value(p, node->results.items[i]);
    sp_write(&p->text, i + 1 < node->results.count ? ", " : " = ");
  }
  sp_print_node(p, node);
  print_remark(p, node);
  bool is_call = node->results.count && !node->blob;
  if (is_call && node->origin.shows_line && !current->op)
    sp_writef(&p->text, "  # line %d", node->origin.line);
  sp_write(&p->text, "\n");
}

static void print_one_function(sp_printer *p, const char *name) {
  const sp_function *f = p->function;
  sp_write(&p->text, "func ");
  print_function_name(&p->text, name);
  sp_write(&p->text, "(");
  for (int i = 0; i < f->parameters.count; i++) {
    if (i) sp_write(&p->text, ", ");
    print_typed_value(p, f->parameters.items[i]);
  }
  sp_write(&p->text, ") {\n");
  sp_nodes nodes = sp_live_nodes(f);
  sp_origin current = {0};
  for (int i = 0; i < nodes.count; i++) print_statement(p, nodes.items[i], &current);
  sp_write(&p->text, "  return");
  for (int i = 0; i < f->results.count; i++) {
    sp_write(&p->text, i ? ", " : " ");
    print_value(p, f->results.items[i]);
  }
  sp_write(&p->text, "\n}\n");
}

void sp_print_function(sp_printer *p) {
  for (int i = 0; i < p->bodies.count; i++) {
    sp_printer body = sp_start_body_printer(p, p->bodies.items[i]);
    print_one_function(&body, sp_map_get_for(&p->body_names, p->bodies.items[i]));
    sp_writef(&p->text, "%s\n", body.text.bytes);
  }
  print_one_function(p, p->function->name);
}

void sp_print_file(sp_printer *p) {
  sp_writef(&p->text, "version %d\n",
            p->bodies.count ? SP_FORMAT_VERSION : SP_FIRST_FORMAT_VERSION);
  sp_print_function(p);
}
