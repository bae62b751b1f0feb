// The vocabulary of the rules that import Paddle's ops. A rule runs as one statement, so any
// failure is reported with its op. An input or attribute that it does not read refuses the op.
//
// Inputs and attributes are both read by name, since Paddle has turned several of the one into the
// other between versions. A result is afterwards cast to the width that the file declares for it.
#pragma once

#include "prim/formats/import/gaps.h"
#include "prim/formats/import/known.h"
#include "prim/formats/paddle/program.h"

typedef struct {
  sp_function *main;
  sp_arena *arena;
  sp_paddle_program program;
  sp_table rules;
  sp_gaps gaps;
  int skipped;               // Ops that were refused, or that depend on one that was.
  bool has_stopped;          // The rest is only searched for what is lacking.
  SP_ARRAY(sp_arg) results;  // By place, with their names.
} sp_paddle_reader;

typedef struct {
  sp_function *f;  // The main function, or a body.
  sp_paddle_reader *reader;
  const sp_paddle_op *op;
  const struct sp_paddle_rule *rule;
  SP_ARRAY(sp_arg) args;  // The inputs and then the attributes.
  bool *is_read;
  sp_arg *results;
} sp_paddle_node;

typedef struct sp_paddle_rule {
  const char *name;
  // The names of the inputs in order and, after a "|", what cannot change the results.
  const char *inputs;
  // See formula.c. If there is a function too, this only tells it which op it serves.
  const char *formula;
  sp_value (*function)(
      const sp_paddle_node *node);  // Gives the first result, or NULL if it set it.
} sp_paddle_rule;

// Each file of rules ends with SP_PADDLE_FAMILY(its_name, its_array), and is listed in import.c.
typedef struct {
  const sp_paddle_rule *rules;
  int count;
} sp_paddle_family;

#define SP_PADDLE_FAMILY(name, rules) \
  const sp_paddle_family sp_paddle_##name##_rules = {rules, SP_COUNT(rules)}

// ---- import.c

void sp_paddle_read_block(sp_paddle_reader *r, sp_function *f, const sp_paddle_block *block);
// Ends the rule of an op whose blocks depend on something that was refused.
_Noreturn void sp_paddle_give_up(const sp_paddle_node *node);

// ---- formula.c

sp_values sp_paddle_formula(const sp_paddle_node *node, const char *formula);

// ---- ops/sources.c

// A constant from a list of numbers.
sp_value sp_paddle_listed(const sp_paddle_node *node, const sp_arg *list, sp_dtype dtype,
                          sp_shape shape);

// ---- node.c

// For an invalid op, and for a valid one that symprim cannot import.
#define sp_paddle_reject(node, ...) sp_fail((node)->f->context, SP_ERROR_INVALID, __VA_ARGS__)
#define sp_paddle_refuse(node, ...) sp_fail((node)->f->context, SP_ERROR_UNSUPPORTED, __VA_ARGS__)

sp_paddle_node sp_paddle_start_node(sp_paddle_reader *r, sp_function *f, const sp_paddle_op *op,
                                    const sp_paddle_rule *rule);
void sp_paddle_require_all_read(const sp_paddle_node *node);

const sp_arg *sp_paddle_find(const sp_paddle_node *node, const char *name);  // NULL if unknown.
bool sp_paddle_has(const sp_paddle_node *node, const char *name);  // And it is not left out.
sp_value sp_paddle_tensor(const sp_paddle_node *node, const char *name);
sp_value sp_paddle_optional(const sp_paddle_node *node, const char *name);  // NULL if left out.
sp_value sp_paddle_ranked(const sp_paddle_node *node, const char *name, int least, int most);
// In f32 if it is f16 or bf16, for a rule of several steps. NULL if it is left out.
sp_value sp_paddle_wide(const sp_paddle_node *node, const char *name);
sp_values sp_paddle_tensors(const sp_paddle_node *node, const char *name);  // At least one.
// A number, or a tensor of one element, as a 0-D tensor of that type.
sp_value sp_paddle_scalar(const sp_paddle_node *node, const char *name, sp_dtype dtype);

// Sizes are expressions where they are known, and otherwise symbols bound at run time. What is left
// out gives an empty list.
sp_dims sp_paddle_sizes(const sp_paddle_node *node, const char *name);
sp_dims sp_paddle_counted_sizes(const sp_paddle_node *node, const char *name, int count);
sp_dim sp_paddle_size(const sp_paddle_node *node, const char *name);
sp_shape sp_paddle_shape(const sp_paddle_node *node, const char *name);
// These refuse what is not known before the program runs.
int64_t sp_paddle_int(const sp_paddle_node *node, const char *name);
double sp_paddle_real(const sp_paddle_node *node, const char *name);
bool sp_paddle_flag(const sp_paddle_node *node, const char *name);  // False if there is none.
int sp_paddle_axis(const sp_paddle_node *node, const char *name, int rank);
// Counted from the front. A 0-D tensor accepts 0 and -1, which are no axis.
sp_ints sp_paddle_axis_list(const sp_paddle_node *node, const char *name, int rank);
sp_axes sp_paddle_axes(const sp_paddle_node *node, const char *name, int rank);

const char *sp_paddle_text(const sp_paddle_node *node, const char *name);
// The index of the attribute's text in `choices`, which end with NULL.
int sp_paddle_choice(const sp_paddle_node *node, const char *name, const char *const *choices);
#define SP_PADDLE_CHOICE(node, name, ...) \
  sp_paddle_choice(node, name, (const char *const[]){__VA_ARGS__, NULL})

// An image with its channels on axis 1, whatever its "data_format", and a result in that format.
sp_value sp_paddle_image(const sp_paddle_node *node, const char *name, int least_rank, int most);
sp_value sp_paddle_formatted(const sp_paddle_node *node, sp_value image);

const sp_paddle_type *sp_paddle_result_type(const sp_paddle_node *node, int index);
sp_dtype sp_paddle_dtype(const sp_paddle_node *node);  // Of the first result.
bool sp_paddle_wants(const sp_paddle_node *node, int index);
void sp_paddle_set(const sp_paddle_node *node, int index, sp_value value);  // If there is one.
// These two return NULL, to end a rule with. The second makes the first result a list.
sp_value sp_paddle_set_all(const sp_paddle_node *node, sp_values values);
sp_value sp_paddle_set_list(const sp_paddle_node *node, sp_values values);

static inline sp_value sp_paddle_flat(sp_value x) {
  return sp_reshape(x, SP_SHAPE(x->function, sp_numel(x)));
}
static inline sp_arg sp_paddle_list(const sp_paddle_node *node, sp_dims dims) {
  return sp_dims_arg(node->f, dims.items, dims.count);
}
