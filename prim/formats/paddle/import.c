// Reading a program, op by op. A refusal does not end the walk: what depends on it is skipped, but
// still looked at, so that one message can list everything that is lacking.
#include <string.h>

#include "prim/formats/paddle/rules.h"
#include "prim/formats/text/text.h"

#define FAMILIES(X) \
  X(structure)      \
  X(sources)        \
  X(elementwise)    \
  X(reductions)     \
  X(products)       \
  X(movement)       \
  X(slicing)        \
  X(indexing) X(conv) X(pool) X(resize) X(norms) X(losses) X(arrays) X(control) X(recurrent)
#define DECLARE(name) extern const sp_paddle_family sp_paddle_##name##_rules;
#define LIST(name) &sp_paddle_##name##_rules,
FAMILIES(DECLARE)
static const sp_paddle_family *const families[] = {FAMILIES(LIST)};

typedef struct {
  sp_paddle_reader *r;
  const sp_paddle_op *op;
  const sp_paddle_rule *rule;
  sp_arg *results;
} step;

// ---- Results

// Most results stop gradients only because all their inputs do, which says nothing of the program.
static bool cuts_gradient(const sp_paddle_node *node, const sp_paddle_value *result, sp_value y) {
  const sp_paddle_op *op = node->op;
  if (!result->stops_gradient || !sp_is_float(y->dtype) || !node->reader->program.has_gradients ||
      op->blocks.count || strstr(op->name, "array") || sp_ends_with(op->name, "_like") ||
      sp_is_op(y->node, "stop_gradient"))
    return false;
  for (int i = 0; i < op->inputs.count; i++) {
    if (op->inputs.items[i] && !op->inputs.items[i]->stops_gradient) return true;
  }
  return false;
}

static sp_value finish_tensor(const sp_paddle_node *node, int index, sp_value y) {
  const sp_paddle_value *result = node->op->results.items[index];
  sp_dtype declared = result->type.tensor.dtype;

  if (sp_is_float(declared) ? sp_is_float(y->dtype)
                            : sp_is_integer(declared) && sp_is_integer(y->dtype))
    y = sp_cast_sizes(y, declared);
  return cuts_gradient(node, result, y) ? sp_stop_gradient(y) : y;
}

static void finish_result(const sp_paddle_node *node, int index) {
  const sp_paddle_value *result = node->op->results.items[index];
  sp_arg *held = &node->results[index];
  if (!result->is_used || result->type.kind == SP_PADDLE_NOTHING) return;
  if (result->storage->is_weight) sp_paddle_refuse(node, "a change in place to a weight");
  if (held->kind == SP_ARG_NONE) sp_paddle_refuse(node, "a use of its result %d", index);
  if ((held->kind == SP_ARG_VALUE) != (result->type.kind == SP_PADDLE_TENSOR) ||
      (result->type.kind == SP_PADDLE_LIST && held->count != result->type.count))
    sp_paddle_reject(node, "its result %d is not of the type that the file declares", index);
  for (int i = 0; result->type.kind == SP_PADDLE_ARRAY && i < held->count; i++) {
    if (!held->as.items[i].as.value->rank)
      sp_paddle_reject(node, "its result %d is no array", index);
  }
  if (held->kind == SP_ARG_VALUE) *held = SP_ARG(finish_tensor(node, index, held->as.value));
}

// ---- Ops

static void run_rule(sp_function *f, void *data) {
  step *s = data;
  sp_paddle_node node = sp_paddle_start_node(s->r, f, s->op, s->rule);
  if (s->rule->function) {
    sp_value first = s->rule->function(&node);
    if (first) sp_paddle_set(&node, 0, first);
  } else {
    sp_paddle_set_all(&node, sp_paddle_formula(&node, s->rule->formula));
  }
  sp_paddle_require_all_read(&node);
  for (int i = 0; i < s->op->results.count; i++) finish_result(&node, i);
  s->results = node.results;
}

// What checks and dumps call the op, such as "conv2d '/Sequential/Conv2D/'".
static sp_origin origin_of(sp_function *f, const sp_paddle_op *op) {
  const char *label = op->layer ? sp_format(&f->arena, "%s '%s'", op->name, op->layer) : NULL;
  return (sp_origin){
      label && sp_is_source_label(label) ? label : sp_arena_string(&f->arena, op->name),
      op->number};
}

static const char *place_of(sp_paddle_reader *r, const sp_paddle_op *op) {
  if (!op->layer) return sp_format(r->arena, "op %d", op->number);
  return sp_format(r->arena, "op %d in '%s'", op->number, op->layer);
}

static void note_gap(sp_paddle_reader *r, const sp_paddle_op *op, const char *cause) {
  sp_note_gap(r->arena, &r->gaps, cause, place_of(r, op), op->number);
}

// After one refusal, any later error may be only its consequence.
static void note_failure(const step *s, sp_origin origin) {
  sp_paddle_reader *r = s->r;
  sp_context *context = r->arena->context;
  const sp_error *error = &context->raised;
  if (error->status == SP_ERROR_UNSUPPORTED) {
    size_t prefix = strnlen(origin.op, sizeof error->message / 2) + strlen(": ");
    note_gap(r, s->op, sp_format(r->arena, "%s: %s", s->op->name, error->message + prefix));
  } else if (!r->gaps.count || error->status == SP_ERROR_MEMORY ||
             error->status == SP_ERROR_CANCELLED) {
    sp_prefix_error(context, sp_format(r->arena, "op %d", s->op->number));
    sp_fail_again(context);
  }
}

static void apply(step *s, sp_function *f) {
  sp_origin origin = origin_of(f, s->op);
  sp_guard guard;
  if (SP_FAILED(f->context, &guard)) {
    note_failure(s, origin);
    return;
  }
  sp_build_statement(f, origin, run_rule, s);
  sp_leave(f->context);
}

// It is no refusal of its own, and so is not reported once there is one.
void sp_paddle_give_up(const sp_paddle_node *node) {
  sp_paddle_reject(node, "it depends on what was refused");
}

// Notes what symprim lacks for the op itself.
static bool is_supported(const step *s) {
  const sp_paddle_op *op = s->op;
  const char *cause = op->lacks;
  for (int i = 0; i < op->results.count; i++) {
    const sp_paddle_value *result = op->results.items[i];
    if (result->type.lacks && (result->is_used || !i)) cause = result->type.lacks;
  }
  if (!s->rule) note_gap(s->r, op, sp_format(s->r->arena, "the op %s", op->name));
  if (cause) note_gap(s->r, op, cause);
  return s->rule && !cause;
}

// With no function, it only looks for what is lacking.
static void read_op(sp_paddle_reader *r, sp_function *f, const sp_paddle_op *op) {
  step s = {r, op, sp_map_get_name(&r->rules, op->name)};
  bool can_run = is_supported(&s) && f && !r->has_stopped;
  for (int i = 0; i < op->inputs.count; i++)
    can_run &= !op->inputs.items[i] || op->inputs.items[i]->storage->is_ready;
  if (can_run) apply(&s, f);
  // A failure may have left the values around a block in its body.
  r->has_stopped |= can_run && !s.results && op->blocks.count;
  r->skipped += !s.results;
  for (int i = 0; !can_run && i < op->blocks.count; i++)
    sp_paddle_read_block(r, NULL, op->blocks.items[i]);
  for (int i = 0; i < op->results.count; i++) {
    sp_paddle_value *storage = op->results.items[i]->storage;
    storage->is_ready = s.results != NULL;
    if (s.results) storage->held = s.results[i];
  }
}

void sp_paddle_read_block(sp_paddle_reader *r, sp_function *f, const sp_paddle_block *block) {
  for (int i = 0; i < block->ops.count; i++) read_op(r, f, block->ops.items[i]);
}

// ---- The program

typedef struct {
  sp_paddle_reader reader;
  const char *path;
} job;

static void add_results(const sp_paddle_reader *r) {
  sp_function *f = r->main;
  if (!r->results.count) sp_fail(f->context, SP_ERROR_INVALID, "the program fetches no results");
  for (int i = 0; i < r->results.count; i++) {
    const sp_arg *result = &r->results.items[i];
    if (!result->name) sp_fail(f->context, SP_ERROR_INVALID, "no op fetches result %d", i);
    sp_add_named_result(f, result->as.value, result->name);
  }
}

static void read_program(sp_function *f, sp_arena *scratch, void *data) {
  job *j = data;
  sp_paddle_reader *r = &j->reader;
  r->main = f;
  for (int i = 0; i < SP_COUNT(families); i++) {
    for (int k = 0; k < families[i]->count; k++)
      sp_map_set_name(r->arena, &r->rules, families[i]->rules[k].name, &families[i]->rules[k]);
  }
  if (r->program.block->arguments.count)
    sp_fail(f->context, SP_ERROR_UNSUPPORTED, "not supported: inputs that no `data` op declares");
  sp_paddle_read_weights(f, r->arena, &r->program, j->path);
  sp_paddle_read_block(r, f, r->program.block);
  sp_report_gaps(r->arena, &r->gaps);
  add_results(r);
}

sp_function *sp_read_paddle(sp_arena *scratch, sp_bytes json, const char *path) {
  job j = {{.arena = scratch, .program = sp_paddle_decode(scratch, json)}, path};
  return sp_fill_function(scratch->context, "main", read_program, &j);
}
