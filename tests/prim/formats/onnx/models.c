#include "tests/prim/formats/onnx/models.h"

#include <string.h>

#include "prim/formats/text/text.h"

static sp_arena *arena(void) { return context()->arena; }

static void *new_message(const ProtobufCMessageDescriptor *type) {
  void *message = sp_arena_take(arena(), 1, type->sizeof_message);
  protobuf_c_message_init(type, message);
  return message;
}

static void *grown(const void *items, size_t count, size_t size) {
  void *larger = sp_arena_take(arena(), count + 1, size);
  return count ? memcpy(larger, items, count * size) : larger;
}

#define NEW(type) new_message(&sp_onnx__##type##__descriptor)
#define APPEND(message, field, item)                                                            \
  do {                                                                                          \
    (message)->field = grown((message)->field, (message)->n_##field, sizeof *(message)->field); \
    (message)->field[(message)->n_##field++] = item;                                            \
  } while (0)
#define SET(message, field, number) ((message)->has_##field = true, (message)->field = (number))

static char *parse_name(sp_lexer *lexer) {
  const char *name = sp_lex_name(lexer, "a name");
  return (char *)(sp_same_text(name, "_") ? "" : name);
}

static SpOnnx__TensorType *parse_type(sp_lexer *lexer, sp_dtype dtype) {
  SpOnnx__TensorType *type = NEW(tensor_type);
  SET(type, elem_type, sp_onnx_type_code(dtype));
  type->shape = NEW(shape);
  sp_lex_expect(lexer, "[");
  while (sp_lex_more(lexer, (int)type->shape->n_dim, "]")) {
    SpOnnx__Dim *dim = NEW(dim);
    if (lexer->token.kind == SP_TOKEN_INTEGER) {
      SET(dim, dim_value, sp_lex_integer(lexer, false));
    } else if (!sp_lex_accept(lexer, "?")) {
      dim->dim_param = parse_name(lexer);
    }
    APPEND(type->shape, dim, dim);
  }
  return type;
}

static void append_elements(sp_text *bytes, const sp_arg *literal, sp_dtype dtype) {
  if (literal->kind == SP_ARG_LIST) {
    for (int i = 0; i < literal->count; i++) append_elements(bytes, &literal->as.items[i], dtype);
    return;
  }
  sp_number element = {0};
  sp_store(&(sp_tensor){dtype, .data = &element}, 0, sp_scalar_number(literal, dtype));
  sp_write_bytes(bytes, &element, sp_dtypes[dtype].size);
}

static SpOnnx__Tensor *parse_tensor(sp_lexer *lexer, const SpOnnx__TensorType *type,
                                    sp_dtype dtype) {
  SpOnnx__Tensor *tensor = NEW(tensor);
  SET(tensor, data_type, type->elem_type);
  for (size_t i = 0; i < type->shape->n_dim; i++)
    APPEND(tensor, dims, type->shape->dim[i]->dim_value);
  sp_arg literal = sp_parse_literal(lexer);
  sp_text bytes = {arena()};
  append_elements(&bytes, &literal, dtype);
  SET(tensor, raw_data, ((ProtobufCBinaryData){bytes.length, (uint8_t *)bytes.bytes}));
  return tensor;
}

static void parse_input(sp_lexer *lexer, SpOnnx__Graph *graph) {
  char *name = parse_name(lexer);
  sp_dtype dtype;
  sp_lex_expect(lexer, ":");
  if (!sp_accept_dtype(lexer, &dtype)) sp_lex_unexpected(lexer, "a type");
  SpOnnx__TensorType *type = parse_type(lexer, dtype);
  if (sp_lex_accept(lexer, "=")) {
    SpOnnx__Tensor *tensor = parse_tensor(lexer, type, dtype);
    tensor->name = name;
    APPEND(graph, initializer, tensor);
    return;
  }
  SpOnnx__ValueInfo *input = NEW(value_info);
  input->name = name;
  input->type = NEW(type);
  input->type->tensor_type = type;
  APPEND(graph, input, input);
}

static void set_literal(SpOnnx__Attribute *attribute, sp_arg literal) {
  bool is_list = literal.kind == SP_ARG_LIST;
  sp_arg_kind kind = sp_item_count(&literal) ? sp_item(&literal, 0)->kind : SP_ARG_INT;
  int type = kind == SP_ARG_REAL   ? SP_ONNX_FLOAT
             : kind == SP_ARG_TEXT ? SP_ONNX_STRING
                                   : SP_ONNX_INT;
  SET(attribute, type, is_list ? type + SP_ONNX_FLOATS - SP_ONNX_FLOAT : type);
  if (literal.kind == SP_ARG_REAL) SET(attribute, f, (float)literal.as.real);
  if (literal.kind == SP_ARG_INT) SET(attribute, i, literal.as.integer);
  if (literal.kind == SP_ARG_TEXT) attribute->s = (char *)literal.as.text;
  for (int i = 0; is_list && i < literal.count; i++) {
    const sp_arg *item = &literal.as.items[i];
    if (kind == SP_ARG_REAL) APPEND(attribute, floats, (float)sp_scalar_number(item, SP_F32).real);
    if (kind == SP_ARG_INT) APPEND(attribute, ints, item->as.integer);
    if (kind == SP_ARG_TEXT) APPEND(attribute, strings, (char *)item->as.text);
  }
}

static void parse_statements(sp_lexer *lexer, SpOnnx__Graph *graph);

static SpOnnx__Graph *parse_subgraph(sp_lexer *lexer) {
  SpOnnx__Graph *graph = NEW(graph);
  sp_lex_expect(lexer, "(");
  while (sp_lex_more(lexer, (int)(graph->n_input + graph->n_initializer), ")")) {
    if (sp_token_is(sp_lex_peek(lexer), ":")) {
      parse_input(lexer, graph);
      continue;
    }
    SpOnnx__ValueInfo *input = NEW(value_info);
    input->name = parse_name(lexer);
    APPEND(graph, input, input);
  }
  parse_statements(lexer, graph);
  sp_lex_expect(lexer, "}");
  return graph;
}

static SpOnnx__Attribute *parse_attribute(sp_lexer *lexer, char *name) {
  SpOnnx__Attribute *attribute = NEW(attribute);
  attribute->name = name;
  sp_dtype dtype;
  if (sp_lex_accept(lexer, "ref")) {
    sp_lex_expect(lexer, "(");
    attribute->ref_attr_name = parse_name(lexer);
    sp_lex_expect(lexer, ")");
  } else if (sp_lex_accept(lexer, "{")) {
    SET(attribute, type, SP_ONNX_GRAPH);
    attribute->g = parse_subgraph(lexer);
  } else if (sp_accept_dtype(lexer, &dtype)) {
    SET(attribute, type, SP_ONNX_TENSOR);
    attribute->t = parse_tensor(lexer, parse_type(lexer, dtype), dtype);
  } else {
    set_literal(attribute, sp_parse_literal(lexer));
  }
  return attribute;
}

static SpOnnx__Node *parse_node(sp_lexer *lexer, size_t index) {
  SpOnnx__Node *node = NEW(node);
  node->name = sp_format(arena(), "n%zu", index);
  while (sp_lex_more(lexer, (int)node->n_output, "=")) APPEND(node, output, parse_name(lexer));
  node->op_type = parse_name(lexer);
  char *colons = strstr(node->op_type, "::");
  if (colons) {
    node->domain = sp_arena_text(arena(), node->op_type, (size_t)(colons - node->op_type));
    node->op_type = colons + 2;
  }
  sp_lex_expect(lexer, "(");
  while (sp_lex_more(lexer, (int)(node->n_input + node->n_attribute), ")")) {
    char *name = parse_name(lexer);
    if (sp_lex_accept(lexer, "=")) {
      APPEND(node, attribute, parse_attribute(lexer, name));
    } else {
      APPEND(node, input, name);
    }
  }
  return node;
}

static sp_lexer lex(const char *text) {
  char *lines = sp_arena_string(arena(), text);
  for (char *c = lines; (c = strchr(c, ';'));) *c = '\n';
  return sp_lex(arena(), lines, strlen(lines));
}

static bool has_more(sp_lexer *lexer) {
  sp_lex_accept(lexer, ",");
  return lexer->token.kind != SP_TOKEN_END && !sp_token_is(lexer->token, "}");
}

static void parse_statements(sp_lexer *lexer, SpOnnx__Graph *graph) {
  for (; !sp_lex_accept(lexer, "return"); sp_skip_lines(lexer)) {
    SpOnnx__Node *node = parse_node(lexer, graph->n_node);
    APPEND(graph, node, node);
  }
  while (has_more(lexer)) {
    SpOnnx__ValueInfo *output = NEW(value_info);
    output->name = parse_name(lexer);
    sp_dtype dtype;
    if (sp_lex_accept(lexer, ":") && sp_accept_dtype(lexer, &dtype)) {
      output->type = NEW(type);
      output->type->tensor_type = parse_type(lexer, dtype);
    }
    APPEND(graph, output, output);
  }
}

static SpOnnx__Graph *parse_graph(const char *inputs, const char *body) {
  sp_guard guard;
  if (SP_FAILED(context(), &guard)) {
    cr_assert_fail("%s | %s: %s", inputs, body, context()->raised.message);
    return NULL;
  }
  SpOnnx__Graph *graph = NEW(graph);
  graph->name = "main";
  for (sp_lexer lexer = lex(inputs); has_more(&lexer);) parse_input(&lexer, graph);
  sp_lexer statements = lex(body);
  parse_statements(&statements, graph);
  sp_leave(context());
  return graph;
}

SpOnnx__Model *onnx_model(int opset, const char *inputs, const char *body) {
  SpOnnx__Model *model = NEW(model);
  SpOnnx__Opset *standard = NEW(opset);
  SET(model, ir_version, 10);
  SET(standard, version, opset);
  APPEND(model, opset_import, standard);
  model->graph = parse_graph(inputs, body);
  return model;
}

SpOnnx__Function *add_onnx_function(SpOnnx__Model *model, const char *name, const char *inputs,
                                    const char *body) {
  SpOnnx__Function *function = NEW(function);
  const SpOnnx__Graph *graph = parse_graph("", body);
  function->name = (char *)name;
  function->domain = "local";
  function->node = graph->node;
  function->n_node = graph->n_node;
  for (sp_lexer lexer = lex(inputs); has_more(&lexer);) APPEND(function, input, parse_name(&lexer));
  for (size_t i = 0; i < graph->n_output; i++) APPEND(function, output, graph->output[i]->name);
  APPEND(function, opset_import, model->opset_import[0]);
  APPEND(model, functions, function);
  return function;
}

const char *save_onnx(const SpOnnx__Model *model) {
  uint8_t *bytes = SP_NEW(arena(), uint8_t, sp_onnx__model__get_packed_size(model) + 1);
  return write_scratch_file("model.onnx", bytes, sp_onnx__model__pack(model, bytes));
}

sp_function *try_import(const SpOnnx__Model *model) {
  sp_function *function = sp_function_load(context(), save_onnx(model));
  return function ? keep(function) : NULL;
}

sp_function *import(const SpOnnx__Model *model) {
  return keep(sp_function_load(context(), save_onnx(model)));
}

const char *result_types(const sp_function *function) {
  sp_text text = {arena()};
  for (int i = 0; i < function->results.count; i++) {
    sp_type type = sp_type_of(function->results.items[i]);
    sp_writef(&text, "%s%s", i ? "; " : "", sp_type_string(arena(), &type));
  }
  return sp_text_string(&text);
}

static void expect_case(const onnx_case *c) {
  const char *label = text_of("opset %d: %s | %s", c->opset, c->parameters, c->body);
  const sp_function *function = try_import(onnx_model(c->opset, c->parameters, c->body));
  if (!c->inputs && c->results) {
    cr_expect_null(function, "%s: it was not refused", label);
    expect_words(take_error(), c->results + strlen("error:"), label);
    return;
  }
  cr_expect_not_null(function, "%s: %s", label, take_error());
  if (!function) return;
  const char *types = result_types(function);
  if (c->types) cr_expect_str_eq(types, c->types, "%s: gives %s", label, types);
  if (c->inputs) expect_run(function, SP_BACKEND_REFERENCE, c->inputs, c->results, label);
}

void expect_onnx_cases(const onnx_case *cases, int count) {
  for (int i = 0; i < count; i++) expect_case(&cases[i]);
}
