// einsum: diagonals first, then the operands two at a time, each pair as one matmul.
#include <string.h>

#include "prim/rules/build.h"

// A label is a letter, or one of the axes that "..." stands for. Those come first and line up at
// their end, so that ascending labels are the order of an implicit output.
enum { FIRST_LETTER = SP_MAX_RANK, LETTERS = 26, LABELS = FIRST_LETTER + 2 * LETTERS };

typedef struct {
  int count;
  int labels[SP_MAX_RANK];
} subscripts;

typedef struct {
  sp_value value;
  subscripts axes;
} term;

typedef struct {
  const sp_call *call;
  const char *next;   // In the equation.
  int ellipsis_rank;  // The most axes that "..." stands for in an operand.
  int users[LABELS];  // How many terms that are still to come, and the output, hold each label.
} contraction;

static int position_of(const subscripts *s, int label) {
  for (int i = 0; i < s->count; i++) {
    if (s->labels[i] == label) return i;
  }
  return -1;
}

static void append(const contraction *c, subscripts *s, int label) {
  if (s->count == SP_MAX_RANK)
    sp_fail(c->call->function->context, SP_ERROR_LIMIT, "a term is past the limit of rank %d",
            SP_MAX_RANK);
  s->labels[s->count++] = label;
}

static void append_all(const contraction *c, subscripts *s, const subscripts *more) {
  for (int i = 0; i < more->count; i++) append(c, s, more->labels[i]);
}

static void count_users(contraction *c, const subscripts *s, int change) {
  for (int i = 0; i < s->count; i++) c->users[s->labels[i]] += change;
}

// ---- The equation

static bool accept(contraction *c, const char *text) {
  c->next += strspn(c->next, " ");
  bool found = strncmp(c->next, text, strlen(text)) == 0;
  c->next += found ? strlen(text) : 0;
  return found;
}

static int label_of(char letter) {
  if (letter >= 'A' && letter <= 'Z') return FIRST_LETTER + letter - 'A';
  return letter >= 'a' && letter <= 'z' ? FIRST_LETTER + LETTERS + letter - 'a' : -1;
}

static int letter_of(int label) {
  int index = label - FIRST_LETTER;
  return index < LETTERS ? 'A' + index : 'a' + index - LETTERS;
}

// Gives the place of "..." among the letters, or -1.
static int parse_letters(contraction *c, subscripts *letters) {
  for (int ellipsis = -1;;) {
    if (accept(c, "...")) {
      if (ellipsis >= 0) sp_reject(c->call, "a term of the equation has \"...\" twice");
      ellipsis = letters->count;
    } else if (label_of(*c->next) >= 0) {
      append(c, letters, label_of(*c->next++));
    } else if (*c->next && *c->next != ',' && strncmp(c->next, "->", 2) != 0) {
      sp_reject(c->call, "the equation has something other than a letter at \"%s\"", c->next);
    } else {
      return ellipsis;
    }
  }
}

static subscripts with_ellipsis(const contraction *c, const subscripts *letters, int at, int rank) {
  subscripts s = {0};
  for (int i = 0; i <= letters->count; i++) {
    for (int j = 0; i == at && j < rank; j++) append(c, &s, FIRST_LETTER - rank + j);
    if (i < letters->count) append(c, &s, letters->labels[i]);
  }
  return s;
}

static term parse_operand(contraction *c, int index) {
  sp_value x = c->call->operands.items[index];
  subscripts letters = {0};
  int ellipsis = parse_letters(c, &letters), rest = x->rank - letters.count;
  if (accept(c, ",") != (index + 1 < c->call->operands.count))
    sp_reject(c->call, "the equation must have a term for each of the %d operands",
              c->call->operands.count);
  if (rest < 0 || (rest > 0 && ellipsis < 0))
    sp_reject(c->call, "operand %d has rank %d, but its term has %d letters", index, x->rank,
              letters.count);
  if (rest > c->ellipsis_rank) c->ellipsis_rank = rest;
  return (term){x, with_ellipsis(c, &letters, ellipsis, rest)};
}

// Here, `users` counts each time that a label is written.
static subscripts parse_output(contraction *c) {
  subscripts letters = {0};
  if (!accept(c, "->")) {
    for (int label = FIRST_LETTER; label < LABELS; label++) {
      if (c->users[label] == 1) append(c, &letters, label);
    }
    return with_ellipsis(c, &letters, 0, c->ellipsis_rank);
  }
  int ellipsis = parse_letters(c, &letters);
  if (*c->next) sp_reject(c->call, "the equation goes on after its output, at \"%s\"", c->next);
  for (int i = 0; i < letters.count; i++) {
    int label = letters.labels[i];
    if (!c->users[label])
      sp_reject(c->call, "the output's '%c' is in no operand", letter_of(label));
    if (position_of(&letters, label) != i)
      sp_reject(c->call, "the output has '%c' twice", letter_of(label));
  }
  return with_ellipsis(c, &letters, ellipsis, c->ellipsis_rank);
}

// ---- Terms

static sp_value diagonal(sp_value x, int kept, int dropped) {
  sp_function *f = x->function;
  sp_check(f, sp_dim_eq(sp_size(x, kept), sp_size(x, dropped)),
           "a letter that an operand repeats must have one size");
  sp_shape shape = sp_shape_of(x);
  sp_value at = sp_expand(sp_iota(f, shape.dims[kept], kept, x->rank),
                          sp_with_dim(shape, dropped, sp_size_of(f, 1)));
  return sp_reshape(sp_take(x, at, dropped), sp_remove_dim(shape, dropped));
}

static term without_repeats(contraction *c, term t) {
  term result = {t.value};
  for (int i = 0; i < t.axes.count; i++) {
    int label = t.axes.labels[i], first = position_of(&result.axes, label);
    if (first < 0) {
      append(c, &result.axes, label);
    } else {
      result.value = diagonal(result.value, first, result.axes.count);
      c->users[label]--;
    }
  }
  return result;
}

// Sums over the labels that neither the partner nor anything later holds.
static term without_unused(const contraction *c, term t, const subscripts *partner) {
  term result = {0};
  sp_axes unused = 0;
  for (int i = 0; i < t.axes.count; i++) {
    int label = t.axes.labels[i];
    if (c->users[label] || position_of(partner, label) >= 0) {
      append(c, &result.axes, label);
    } else {
      unused |= SP_AXIS(i);
    }
  }
  result.value = sp_sum(t.value, unused, false);
  return result;
}

static sp_value in_order(const term *t, const subscripts *order) {
  int perm[SP_MAX_RANK] = {0};
  for (int i = 0; i < order->count; i++) perm[i] = position_of(&t->axes, order->labels[i]);
  return sp_transpose(t->value, perm);
}

static sp_shape sizes_of(const term *t, const subscripts *labels) {
  sp_shape shape = {0};
  for (int i = 0; i < labels->count; i++)
    sp_append_dim(&shape, sp_size(t->value, position_of(&t->axes, labels->labels[i])));
  return shape;
}

// ---- A pair of terms

typedef struct {
  subscripts batch, summed;  // In both terms.
  subscripts free[2];        // In one.
  sp_shape summed_sizes;
} roles;

static roles find_roles(const contraction *c, const term *pair) {
  roles r = {0};
  for (int side = 0; side < 2; side++) {
    for (int i = 0; i < pair[side].axes.count; i++) {
      int label = pair[side].axes.labels[i];
      if (position_of(&pair[!side].axes, label) < 0) {
        append(c, &r.free[side], label);
      } else if (side == 0) {
        append(c, c->users[label] ? &r.batch : &r.summed, label);
      }
    }
  }
  r.summed_sizes = sp_broadcast_shapes(c->call->function, sizes_of(&pair[0], &r.summed),
                                       sizes_of(&pair[1], &r.summed));
  return r;
}

// The left term as [batch..., free, summed], and the right one as [batch..., summed, free].
static sp_value as_matrices(const contraction *c, const term *t, const roles *r, int side) {
  const subscripts *rows = side ? &r->summed : &r->free[0];
  subscripts order = r->batch;
  append_all(c, &order, rows);
  append_all(c, &order, side ? &r->free[1] : &r->summed);
  sp_shape spread = sizes_of(t, &order);
  for (int i = 0; i < r->summed.count; i++)
    spread.dims[position_of(&order, r->summed.labels[i])] = r->summed_sizes.dims[i];
  sp_value x = sp_expand(in_order(t, &order), spread);
  int first_column = r->batch.count + rows->count;
  sp_shape shape = sizes_of(t, &r->batch);
  sp_shapes *shapes = &x->function->shapes;
  sp_append_dim(&shape, sp_dim_product(shapes, spread.dims + r->batch.count, rows->count));
  sp_append_dim(&shape, sp_dim_product(shapes, spread.dims + first_column, x->rank - first_column));
  return sp_reshape(x, shape);
}

static term contract(const contraction *c, term left, term right) {
  left = without_unused(c, left, &right.axes);
  term pair[] = {left, without_unused(c, right, &left.axes)};
  roles r = find_roles(c, pair);
  sp_value x = as_matrices(c, &pair[0], &r, 0), y = as_matrices(c, &pair[1], &r, 1);
  term product = {r.summed.count ? sp_matmul(x, y) : sp_mul(x, y), r.batch};
  sp_shape shape = {0};
  sp_append_dims(&shape, product.value, 0, r.batch.count);
  for (int side = 0; side < 2; side++) {
    sp_shape sizes = sizes_of(&pair[side], &r.free[side]);
    for (int i = 0; i < sizes.rank; i++) sp_append_dim(&shape, sizes.dims[i]);
    append_all(c, &product.axes, &r.free[side]);
  }
  product.value = sp_reshape(product.value, shape);
  return product;
}

static bool shares_a_label(const term *a, const term *b) {
  for (int i = 0; i < a->axes.count; i++) {
    if (position_of(&b->axes, a->axes.labels[i]) >= 0) return true;
  }
  return false;
}

// Brings to the front the first term that meets the product so far, which avoids outer products.
static void choose_next(const term *product, term *rest, int count) {
  for (int i = 0; i < count; i++) {
    if (!shares_a_label(product, &rest[i])) continue;
    term chosen = rest[i];
    rest[i] = rest[0];
    rest[0] = chosen;
    return;
  }
}

static sp_value einsum(const sp_call *call) {
  contraction c = {call, sp_attr(call, "equation")->as.text};
  int count = call->operands.count;
  term *terms = SP_NEW(&call->function->arena, term, count);
  for (int i = 0; i < count; i++) {
    terms[i] = parse_operand(&c, i);
    count_users(&c, &terms[i].axes, 1);
  }
  subscripts output = parse_output(&c);
  count_users(&c, &output, 1);
  for (int i = 0; i < count; i++) terms[i] = without_repeats(&c, terms[i]);
  term product = terms[0];
  count_users(&c, &product.axes, -1);
  for (int i = 1; i < count; i++) {
    choose_next(&product, &terms[i], count - i);
    count_users(&c, &terms[i].axes, -1);
    product = contract(&c, product, terms[i]);
  }
  product = without_unused(&c, product, &output);
  return in_order(&product, &output);
}

static const sp_op_spec ops[] = {
    {"einsum", "xs: number[], *, equation: text",
     "Sums of products, written as in NumPy: \"...\" stands for the other axes, dims of 1 "
     "broadcast, and without \"->\" the output has the letters that appear once, in order.",
     "%x: f32[b, n, k], %y: f32[b, m, k] | einsum([%x, %y], equation=\"bik,bjk->bij\")", einsum},
};
SP_OP_FAMILY(einsum, ops);
