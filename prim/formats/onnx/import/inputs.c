// A graph's inputs as parameters, and their dim_params as symbols or expressions.
#include <string.h>

#include "prim/formats/onnx/import/reader.h"

typedef SP_ARRAY(const SpOnnx__ValueInfo *) input_list;

static const char *missing_for(sp_onnx_reader *r, const SpOnnx__ValueInfo *input) {
  const SpOnnx__TensorType *type = input->type ? input->type->tensor_type : NULL;
  if (!type) return "a sequence, a map or another type that is no tensor";
  const char *cause = sp_onnx_missing_type(r, type->elem_type);
  return cause || type->shape ? cause : "a tensor of unknown rank";
}

static sp_dim symbol_named(sp_shapes *shapes, const char *name) {
  sp_dim symbol = sp_find_symbol(shapes, name);
  return symbol ? symbol : sp_new_symbol(shapes, name, false, 0);
}

static _Noreturn void give_up(const sp_dim_parser *parser) {
  sp_fail(parser->shapes->context, SP_ERROR_INVALID, "not an expression of the inputs' symbols");
}

static sp_dim resolve(sp_dim_parser *parser, const char *name, sp_token at) {
  sp_dim symbol = name ? sp_find_symbol(parser->shapes, name) : NULL;
  if (!symbol) give_up(parser);
  return symbol;
}

static void require(sp_dim_parser *parser, sp_dim condition) {
  if (!sp_holds(condition)) give_up(parser);
}

// Optimum names a decoder's mask "past_sequence_length + 1", after the one step that it traced,
// though the model takes any count of new tokens.
static bool adds_one_step(sp_dim dim) { return sp_dim_sub(dim, 1)->symbol != NULL; }

// NULL unless the text is an expression of symbols that exist. "batch-size" is one name.
static sp_dim try_expression(sp_shapes *shapes, const char *text, bool trusts_steps) {
  if (strpbrk(text, "#\"") || (strchr(text, '-') && !strchr(text, ' '))) return NULL;
  sp_guard guard;
  if (SP_FAILED(shapes->context, &guard)) {
    if (shapes->context->raised.status == SP_ERROR_MEMORY) sp_fail_again(shapes->context);
    return NULL;
  }
  sp_dim dim = sp_parse_whole_dim(&(sp_dim_parser){NULL, shapes, resolve, require}, text);
  bool is_size = !sp_is_condition(dim) && !sp_is_constant(dim) && !sp_holds(sp_dim_lt(dim, 0));
  SP_RETURN(shapes->context, is_size && (trusts_steps || !adds_one_step(dim)) ? dim : NULL);
}

// Exporters have several words for an unknown dim, which ties it to no other.
static bool is_unknown(const char *text) {
  static const char *const words[] = {"", "?", "*", "-1", "None"};
  for (int i = 0; i < SP_COUNT(words); i++) {
    if (sp_same_text(text, words[i])) return true;
  }
  return false;
}

static sp_dim read_dim(sp_onnx_reader *r, const SpOnnx__Dim *dim) {
  sp_shapes *shapes = &r->f->shapes;
  const char *text = sp_onnx_string(dim->dim_param);
  if (dim->has_dim_value && dim->dim_value >= 0) return sp_const(shapes, dim->dim_value);
  if (is_unknown(text)) return sp_new_symbol(shapes, NULL, false, 0);
  bool is_own = sp_same_text(r->model->producer_name, SP_ONNX_PRODUCER);
  sp_dim expression = sp_is_word(text) ? NULL : try_expression(shapes, text, is_own);
  return expression ? expression : symbol_named(shapes, text);
}

static void declare_symbols(sp_shapes *shapes, const SpOnnx__Shape *shape) {
  for (size_t i = 0; i < shape->n_dim; i++) {
    const char *text = sp_onnx_string(shape->dim[i]->dim_param);
    if (!shape->dim[i]->has_dim_value && !is_unknown(text) && sp_is_word(text))
      symbol_named(shapes, text);
  }
}

typedef struct {
  sp_onnx_reader *r;
  const SpOnnx__ValueInfo *input;
} parameter_job;

static void add_parameter(sp_function *f, void *data) {
  const parameter_job *job = data;
  const SpOnnx__TensorType *given = job->input->type->tensor_type;
  sp_type type = {0};
  sp_onnx_find_dtype(given->elem_type, &type.dtype);
  for (size_t i = 0; i < given->shape->n_dim; i++)
    sp_append_dim(&type.shape, read_dim(job->r, given->shape->dim[i]));
  sp_add_parameter(f, job->input->name, &type);
}

// Older models list their initializers among the inputs too.
static input_list true_inputs(sp_onnx_reader *r) {
  const SpOnnx__Graph *graph = r->model->graph;
  sp_table initializers = {0};
  for (size_t i = 0; i < graph->n_initializer; i++)
    sp_map_set_name(r->arena, &initializers, sp_onnx_string(graph->initializer[i]->name), graph);
  input_list inputs = {0};
  for (size_t i = 0; i < graph->n_input; i++) {
    const SpOnnx__ValueInfo *input = graph->input[i];
    if (!*sp_onnx_string(input->name))
      sp_fail(r->f->context, SP_ERROR_INVALID, "input %zu has no name", i);
    if (!sp_map_get_name(&initializers, input->name)) SP_PUSH(r->arena, &inputs, input);
  }
  return inputs;
}

void sp_onnx_read_inputs(sp_onnx_reader *r, sp_onnx_scope *scope) {
  sp_function *f = r->f;
  input_list inputs = true_inputs(r);
  for (int i = 0; i < inputs.count; i++) {
    if (!missing_for(r, inputs.items[i]))
      declare_symbols(&f->shapes, inputs.items[i]->type->tensor_type->shape);
  }
  for (int i = 0; i < inputs.count; i++) {
    const SpOnnx__ValueInfo *input = inputs.items[i];
    const char *cause = missing_for(r, input);
    const char *place = sp_format(&f->arena, "input '%s'", input->name);
    sp_onnx_binding binding = {0};
    r->visit++;
    if (cause) {
      sp_onnx_note_gap(r, cause, place);
    } else {
      sp_build_statement(f, (sp_origin){place}, add_parameter, &(parameter_job){r, input});
      binding.value = f->parameters.items[f->parameters.count - 1];
    }
    sp_onnx_bind(r, scope, input->name, binding);
  }
}
