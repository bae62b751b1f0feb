// What `symprim ops` says about an op.
#include <string.h>

#include "prim/formats/text/text.h"
#include "prim/passes/passes.h"

bool sp_op_is_primitive(sp_context *context, const char *op) {
  if (!context) return false;
  SP_PUBLIC(context, false);
  SP_RETURN(context, sp_is_primitive(sp_find_op(context, op)));
}

typedef struct {
  const char *name;
  sp_function *example, *gradient, *decomposed;
  char *text;
} description;

static void write_example(sp_text *text, description *d, const sp_op *op) {
  sp_context *context = text->arena->context;
  const sp_op *base = op->forward ? op->forward : op;
  if (!base->spec.example) return;
  d->example = sp_parse_example(context, base->spec.example);
  if (op->forward) {
    d->gradient = sp_grad_function(d->example, 0, NULL);
    sp_values *results = &d->gradient->results;
    *results = (sp_values){results->items + d->gradient->primal_results,
                           results->count - d->gradient->primal_results};
  }
  d->decomposed = sp_decompose_function(op->forward ? d->gradient : d->example,
                                        &(sp_decompose_options){.symbolic = true});
  sp_printer printer = sp_start_printer(text->arena, d->decomposed);
  sp_print_function(&printer);
  sp_writef(text, "\n# %s%s\n%s", op->forward ? "The gradient of " : "",
            strstr(base->spec.example, "| ") + 2, printer.text.bytes);
}

static void describe(sp_arena *arena, void *data) {
  description *d = data;
  const sp_op *op = sp_find_op(arena->context, d->name);
  sp_text text = {arena};
  sp_write_signature(&text, op);
  sp_writef(&text, "\n%s\n", op->spec.meaning);
  write_example(&text, d, op);
  d->text = sp_text_export(&text);
}

char *sp_op_describe(sp_context *context, const char *op) {
  description d = {op};
  sp_public_work(context, describe, &d);
  sp_function_free(d.example);
  sp_function_free(d.gradient);
  sp_function_free(d.decomposed);
  return d.text;
}

static void build_example(sp_arena *arena, void *data) {
  description *d = data;
  const sp_op *op = sp_find_op(arena->context, d->name);
  int order = 0;
  for (; op->forward; op = op->forward) order++;
  if (!op->spec.example)
    sp_fail(arena->context, SP_ERROR_UNSUPPORTED, "the op %s has no example", sp_op_label(op));
  d->example = sp_parse_example(arena->context, op->spec.example);
  for (; order; order--) {
    sp_function *gradient = sp_grad_function(d->example, 0, NULL);
    sp_function_free(d->example);
    d->example = gradient;
  }
}

sp_function *sp_op_example(sp_context *context, const char *op) {
  description d = {op};
  if (sp_public_work(context, build_example, &d) == SP_OK) return d.example;
  sp_function_free(d.example);
  return NULL;
}
