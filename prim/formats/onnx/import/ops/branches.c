// If. One that the shapes decide is read in place, and its other branch is never looked at.
#include "prim/formats/onnx/import/subgraph.h"

static const char *const branch_names[] = {"then_branch", "else_branch"};

// ---- Branches whose ranks differ. The rest of the graph then moves into both.

typedef enum { TAKES_THEN, TAKES_ELSE, ENDS_GRAPH } role;

// A copy of the node is known by its inputs, which further copies share.
static SpOnnx__Node *with_role(sp_onnx_reader *r, const SpOnnx__Node *node, role given) {
  SpOnnx__Node *copy = SP_COPY(r->arena, node, 1);
  copy->input = SP_COPY(r->arena, node->input, node->n_input);
  sp_map_set_for(r->arena, &r->roles_of_ifs, (const void *)copy->input,
                 SP_COPY(r->arena, &given, 1));
  return copy;
}

static bool has_role(const sp_onnx_node *node, role wanted) {
  const role *found = sp_map_get_for(&node->reader->roles_of_ifs, (const void *)node->proto->input);
  return found && *found == wanted;
}

const SpOnnx__Node *sp_onnx_split_graph(sp_onnx_reader *r, const SpOnnx__Graph *graph, size_t at) {
  SpOnnx__Node *split = with_role(r, graph->node[at], ENDS_GRAPH);
  split->n_output = graph->n_output;
  split->output = SP_NEW(r->arena, char *, graph->n_output);
  for (size_t i = 0; i < graph->n_output; i++)
    split->output[i] = (char *)sp_onnx_string(graph->output[i]->name);
  split->n_attribute = 2;
  split->attribute = SP_NEW(r->arena, SpOnnx__Attribute *, 2);
  for (int i = 0; i < 2; i++) {
    SpOnnx__Graph rest = {
        .n_node = graph->n_node - at, .n_output = graph->n_output, .output = graph->output};
    rest.node = SP_COPY(r->arena, graph->node + at, rest.n_node);
    rest.node[0] = with_role(r, graph->node[at], i ? TAKES_ELSE : TAKES_THEN);
    SpOnnx__Attribute branch = {
        .name = (char *)branch_names[i], .type = SP_ONNX_GRAPH, .g = SP_COPY(r->arena, &rest, 1)};
    split->attribute[i] = SP_COPY(r->arena, &branch, 1);
  }
  return split;
}

// ---- Outputs

typedef struct {
  const sp_onnx_node *node;
  sp_value predicate;
  sp_onnx_body bodies[2];
  int count;  // Of the bodies. One alone is inlined.
} branches;

// How an output is put together from the results.
typedef struct {
  sp_onnx_binding like;
  int shared;   // Of a sequence: the runs from outside that both branches start with.
  int singles;  // How many single elements follow, or -1 for one stack.
  bool has_flag;
} recipe;

// Gives each branch a result. Where one has none, zeros stand in, with no rows if `is_stack`.
static void add_result(branches *b, const sp_value *given, bool is_stack) {
  for (int i = 0; i < b->count; i++) {
    // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): there are at most two
    sp_value x = given[i];
    if (!x) {
      sp_value other = given[1 - i];
      sp_shape shape = sp_onnx_shape_outside(&b->bodies[1 - i], other);
      for (int axis = 0; axis < shape.rank; axis++) {
        const bool is_known = shape.dims[axis] && !(is_stack && axis == 0);
        shape.dims[axis] = is_known ? sp_dim_inside(&b->bodies[i].scope, shape.dims[axis]) : NULL;
      }
      // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): one of the two gives it
      x = sp_onnx_filler(b->bodies[i].scope.f, other->dtype, shape);
    }
    sp_add_result(x->function, x);
  }
}

static int count_shared_runs(const sp_onnx_sequence *a, const sp_onnx_sequence *b) {
  int count = 0;
  while (count < a->count && count < b->count && a->items[count]->captured_from &&
         a->items[count]->captured_from == b->items[count]->captured_from)
    count++;
  return count;
}

static bool are_single(const sp_onnx_sequence *sequence, int first) {
  for (int i = first; i < sequence->count; i++) {
    if (sequence->items[i]->kind != SP_RUN_ONE) return false;
  }
  return true;
}

static bool add_sequences(branches *b, const sp_onnx_binding *given, recipe *how) {
  static const sp_onnx_sequence none = {0};
  const sp_onnx_sequence *x = given[0].sequence ? given[0].sequence : &none;
  const sp_onnx_sequence *y = given[1].sequence ? given[1].sequence : &none;
  how->shared = count_shared_runs(x, y);
  if (!sp_onnx_can_read(x, how->shared) || !sp_onnx_can_read(y, how->shared)) return false;
  if (x->count == y->count && are_single(x, how->shared) && are_single(y, how->shared)) {
    how->singles = x->count - how->shared;
    for (int i = how->shared; i < x->count; i++)
      add_result(b, (sp_value[]){x->items[i]->data, y->items[i]->data}, false);
  } else {
    how->singles = -1;
    add_result(b,
               (sp_value[]){sp_onnx_stack_runs(x, how->shared), sp_onnx_stack_runs(y, how->shared)},
               true);
  }
  return true;
}

static bool add_output(branches *b, int index, recipe *how) {
  const sp_onnx_binding given[] = {b->bodies[0].outputs[index],
                                   b->bodies[b->count - 1].outputs[index]};
  how->like = given[given[0].is_empty];
  if (how->like.is_empty) return true;
  if (!given[0].is_empty && !given[1].is_empty && !given[0].value != !given[1].value)
    sp_onnx_reject(b->node, "output %d is a tensor in one branch, but a sequence in the other",
                   index);
  sp_value flags[2];
  for (int i = 0; i < 2; i++) {
    how->has_flag |= given[i].is_empty || given[i].is_present;
    flags[i] = given[i].is_present ? given[i].is_present
                                   : sp_constant(b->bodies[i % b->count].scope.f, SP_BOOL,
                                                 sp_bool_arg(!given[i].is_empty));
  }
  if (how->has_flag) add_result(b, flags, false);
  if (how->like.sequence) return add_sequences(b, given, how);
  add_result(b, (sp_value[]){given[0].value, given[1].value}, false);
  return true;
}

static sp_onnx_binding take_output(sp_arena *arena, const recipe *how, const sp_value **next) {
  if (how->like.is_empty) return how->like;
  sp_onnx_binding output = {.is_present = how->has_flag ? *(*next)++ : NULL};
  if (!how->like.sequence) {
    output.value = *(*next)++;
    return output;
  }
  sp_onnx_sequence *sequence = sp_onnx_first_runs(arena, NULL, 0);
  for (int i = 0; i < how->shared; i++)
    SP_PUSH(arena, sequence, how->like.sequence->items[i]->captured_from);
  for (int i = 0; i < how->singles; i++)
    sp_onnx_add_run(arena, sequence, (sp_onnx_run){SP_RUN_ONE, *(*next)++});
  if (how->singles < 0) sp_onnx_add_run(arena, sequence, (sp_onnx_run){SP_RUN_STACKED, *(*next)++});
  output.sequence = sequence;
  return output;
}

static void apply(branches *b) {
  const sp_onnx_node *node = b->node;
  recipe *recipes = SP_NEW(node->reader->arena, recipe, node->outputs.count);
  for (int i = 0; i < node->outputs.count; i++) {
    if (add_output(b, i, &recipes[i])) continue;
    sp_onnx_skip(node);
    return;
  }
  sp_function *first = b->bodies[0].scope.f;
  if (!first->results.count) {  // Its checks still count.
    add_result(b, (sp_value[]){sp_constant(first, SP_BOOL, SP_ARG(0)), NULL}, false);
  }
  const sp_values operands = b->bodies[0].captures->tensors;
  const sp_value *next =
      b->count == 1 ? sp_inline(node->f, first, operands).items
                    : sp_apply_cond(b->predicate, operands, first, b->bodies[1].scope.f).items;
  for (int i = 0; i < node->outputs.count; i++)
    sp_onnx_set_binding(node, i, take_output(node->reader->arena, &recipes[i], &next));
}

// ---- Choosing

// The other branch cannot run on these shapes, and so a run that would take it fails.
static void keep_only(branches *b, int kept, const char *why) {
  sp_onnx_require(
      b->predicate, kept == 0,
      sp_format(&b->node->f->arena, "%s cannot be taken, since %s", branch_names[1 - kept], why));
  const sp_onnx_body dropped = b->bodies[1 - kept];
  b->bodies[0] = b->bodies[kept];
  sp_discard_body(dropped.scope.f);
  b->count = 1;
}

// The first output whose rank differs, or -1.
static int find_uneven_output(const branches *b) {
  for (int i = 0; i < b->node->outputs.count; i++) {
    sp_value x = b->bodies[0].outputs[i].value, y = b->bodies[1].outputs[i].value;
    if (x && y && x->rank != y->rank) return i;
  }
  return -1;
}

static bool has_declared_ranks(const sp_onnx_body *body, const SpOnnx__Graph *graph) {
  for (size_t i = 0; i < graph->n_output; i++) {
    const SpOnnx__Type *type = graph->output[i]->type;
    const SpOnnx__Shape *shape = type && type->tensor_type ? type->tensor_type->shape : NULL;
    if (shape && body->outputs[i].value && (int)shape->n_dim != body->outputs[i].value->rank)
      return false;
  }
  return true;
}

static void choose_by_declared_ranks(branches *b, const SpOnnx__Graph *graph, int uneven) {
  const sp_onnx_node *node = b->node;
  const bool fits[] = {has_declared_ranks(&b->bodies[0], graph),
                       has_declared_ranks(&b->bodies[1], graph)};
  if (has_role(node, ENDS_GRAPH) && fits[0] != fits[1]) {
    keep_only(b, fits[1], "the graph's outputs would not have the ranks that it declares");
    return;
  }
  sp_dim condition = sp_condition_of(b->predicate);
  sp_onnx_refuse(node, "'%s' would have rank %d or %d, and a rank must be known before the run; %s",
                 node->proto->output[uneven], b->bodies[0].outputs[uneven].value->rank,
                 b->bodies[1].outputs[uneven].value->rank,
                 condition ? sp_format(&node->f->arena,
                                       "the shapes do not decide whether %s, so export the model "
                                       "with that dim fixed, or with a reshape in place of squeeze",
                                       sp_dim_string(&node->f->arena, condition))
                           : "the choice depends on data");
}

// Returns why the branch is invalid for these shapes, or NULL. It may never be taken.
static const sp_error *try_branch(sp_onnx_body *body, const SpOnnx__Graph *graph, bool *is_whole) {
  sp_onnx_reader *r = body->captures->node->reader;
  sp_context *context = r->f->context;
  const sp_onnx_nesting outer = r->nesting;
  sp_guard guard;
  if (SP_FAILED(context, &guard)) {
    if (context->raised.status != SP_ERROR_INVALID) sp_fail_again(context);
    r->f = body->scope.outer;
    r->nesting = outer;
    return SP_COPY(r->arena, &context->raised, 1);
  }
  *is_whole &= sp_onnx_read_body(body, graph, NULL, NULL);
  sp_leave(context);
  return NULL;
}

static void read_both(branches *b, const sp_onnx_captures *captures, const SpOnnx__Graph **graphs) {
  const sp_onnx_node *node = b->node;
  sp_dim condition = sp_condition_of(b->predicate);
  const sp_error *faults[2];
  bool is_whole = true;
  for (int i = 0; i < 2; i++) {
    b->bodies[i] = sp_onnx_open_body(captures, branch_names[i], (sp_slots){0},
                                     condition && i ? sp_dim_not(condition) : condition);
    faults[i] = try_branch(&b->bodies[i], graphs[i], &is_whole);
  }
  if (faults[0] && faults[1]) {
    node->f->context->raised = *faults[0];
    sp_fail_again(node->f->context);
  }
  const int uneven = is_whole && !faults[0] && !faults[1] ? find_uneven_output(b) : -1;
  if (!is_whole || (uneven >= 0 && node->splits_graph)) {
    if (is_whole) *node->splits_graph = true;
    sp_onnx_skip(node);
    return;
  }
  if (faults[0] || faults[1]) keep_only(b, faults[0] != NULL, faults[!faults[0]]->message);
  if (uneven >= 0) choose_by_declared_ranks(b, graphs[0], uneven);
  apply(b);
}

static sp_truth decide(const sp_onnx_node *node, sp_value predicate) {
  if (has_role(node, TAKES_THEN)) return SP_PROVED;
  if (has_role(node, TAKES_ELSE)) return SP_REFUTED;
  sp_dim condition = sp_condition_of(predicate);
  return condition ? sp_prove(condition) : SP_UNKNOWN;
}

static void branch(const sp_onnx_node *node) {
  branches b = {node, sp_onnx_condition(node, sp_onnx_input(node, 0)), .count = 2};
  const SpOnnx__Graph *graphs[2];
  for (int i = 0; i < 2; i++) {
    graphs[i] = sp_onnx_graph(node, branch_names[i]);
    if ((int)graphs[i]->n_output != node->outputs.count)
      sp_onnx_reject(node, "%s must have %d outputs", branch_names[i], node->outputs.count);
  }
  const sp_onnx_captures captures = sp_onnx_find_captures(node);
  const sp_truth truth = decide(node, b.predicate);
  if (truth == SP_UNKNOWN) {
    read_both(&b, &captures, graphs);
    for (int i = 0; i < b.count; i++) sp_discard_body(b.bodies[i].scope.f);
    return;
  }
  const sp_onnx_binding *outputs = sp_onnx_read_in_place(&captures, graphs[truth == SP_REFUTED]);
  for (int i = 0; i < node->outputs.count; i++) {
    sp_onnx_set_binding(node, i, outputs[i]);
    if (sp_onnx_is_blocked(outputs[i])) sp_onnx_skip(node);
  }
}

static const sp_onnx_op ops[] = {{"If", .list_rule = branch}};
SP_ONNX_FAMILY(branches, ops);
