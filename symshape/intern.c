#include <string.h>

#include "symshape/polynomial.h"

void sp_shapes_init(sp_shapes *shapes, sp_context *context) {
  *shapes = (sp_shapes){context,       .arena = {context}, .scratch = {context},
                        .fact_set = 1, .lessons = 1,       .epoch = 1};
}

void sp_shapes_destroy(sp_shapes *shapes) {
  sp_arena_free(&shapes->arena);
  sp_arena_free(&shapes->scratch);
  sp_release(shapes->context, shapes->problem);
}

static bool same_expression(const void *item, const void *key) {
  sp_dim a = item, b = key;
  return a->kind == b->kind && a->constant == b->constant && a->count == b->count &&
         (!a->count || memcmp(a->terms, b->terms, (size_t)a->count * sizeof(sp_term)) == 0);
}

static void measure(struct sp_expr *dim) {
  int64_t size = dim->kind != SP_DIM_ADD || dim->constant != 0;
  for (int i = 0; i < dim->count; i++) {
    sp_dim operand = sp_operand(dim, i);
    size += operand->size;
    dim->depth = (int)sp_greatest(dim->depth, operand->depth + 1);
    dim->from_data |= operand->from_data;
  }
  if (dim->count > SP_MAX_DIM_TERMS || dim->depth > SP_MAX_DIM_DEPTH || size > SP_MAX_DIM_SIZE) {
    sp_fail(dim->shapes->context, SP_ERROR_LIMIT,
            "a dim expression is past the limit of %d terms, %d levels or %d parts",
            SP_MAX_DIM_TERMS, SP_MAX_DIM_DEPTH, SP_MAX_DIM_SIZE);
  }
  dim->size = (int)size;
}

sp_dim sp_intern(sp_shapes *shapes, sp_dim_kind kind, int64_t constant, const sp_term *terms,
                 int count) {
  struct sp_expr key = {shapes, kind, .count = count, .constant = constant, .terms = terms};
  uint64_t hash = sp_hash(terms, (size_t)count * sizeof *terms, (uint64_t)constant * 32 + kind);
  struct sp_expr *dim = sp_table_find(&shapes->interned, hash, same_expression, &key);
  if (dim) return dim;
  measure(&key);
  key.id = shapes->count++;
  key.terms = SP_COPY(&shapes->arena, terms, count);
  dim = SP_COPY(&shapes->arena, &key, 1);
  sp_table_add(&shapes->arena, &shapes->interned, hash, dim);
  return dim;
}

sp_dim sp_intern_pair(sp_dim_kind kind, sp_dim a, sp_dim b) {
  return sp_intern(a->shapes, kind, 0, (sp_term[]){{0, a}, {0, b}}, 2);
}

sp_dim sp_const(sp_shapes *shapes, int64_t value) {
  if (value == INT64_MIN) sp_fail_overflow(shapes->context);
  bool is_small = value >= -1 && value <= 2;
  if (is_small && shapes->small[value + 1]) return shapes->small[value + 1];
  sp_dim dim = sp_intern(shapes, SP_DIM_CONSTANT, value, NULL, 0);
  if (is_small) shapes->small[value + 1] = dim;
  return dim;
}

sp_memo *sp_memo_of(sp_dim dim) {
  sp_memo *memo = &((struct sp_expr *)dim)->memo;
  if (memo->epoch != dim->shapes->epoch) *memo = (sp_memo){.epoch = dim->shapes->epoch};
  return memo;
}

const void *sp_within_limits(const void *(*work)(sp_dim), sp_dim dim) {
  sp_shapes *shapes = dim->shapes;
  const sp_arena_mark mark = sp_arena_save(&shapes->scratch);
  sp_guard guard;
  if (SP_FAILED(shapes->context, &guard)) {
    sp_arena_rewind(&shapes->scratch, mark);
    if (shapes->context->raised.status != SP_ERROR_LIMIT) sp_fail_again(shapes->context);
    return NULL;
  }
  SP_RETURN(shapes->context, work(dim));
}

sp_dim sp_find_symbol(const sp_shapes *shapes, const char *name) {
  sp_dim found = sp_map_get_name(&shapes->names, name);
  return found && found->symbol->is_named ? found : sp_map_get_name(&shapes->aliases, name);
}

static void set_name(sp_dim symbol, const char *name) {
  sp_shapes *shapes = symbol->shapes;
  const char *copy = sp_arena_string(&shapes->arena, name);
  while (!copy || (!name && sp_map_get_name(&shapes->names, copy))) {
    copy = sp_format(&shapes->arena, "s%d", shapes->fresh_names++);
  }
  sp_map_set_name(&shapes->arena, &shapes->names, copy, symbol);
  symbol->symbol->name = copy;
  symbol->symbol->is_named = name != NULL;
}

// A made-up name gives way to the user's.
void sp_rename_symbol(sp_dim symbol, const char *name) {
  sp_dim holder = name ? sp_map_get_name(&symbol->shapes->names, name) : NULL;
  if (holder && holder != symbol && sp_same_text(holder->symbol->name, name))
    set_name(holder, NULL);
  set_name(symbol, name);
}

sp_dim sp_new_symbol(sp_shapes *shapes, const char *name, bool from_data, int64_t least) {
  struct sp_expr *dim = SP_NEW(&shapes->arena, struct sp_expr, 1);
  *dim =
      (struct sp_expr){shapes, SP_DIM_SYMBOL, shapes->count++, .size = 1, .from_data = from_data};
  dim->symbol = SP_NEW(&shapes->arena, sp_symbol, 1);
  dim->symbol->index = shapes->symbols.count;
  dim->symbol->from_data = from_data;
  dim->symbol->declared = dim->symbol->range = (sp_range){least, INT64_MAX};
  SP_PUSH(&shapes->arena, &shapes->symbols, dim);
  sp_rename_symbol(dim, name);
  return dim;
}

void sp_forget_visits(sp_shapes *shapes) { shapes->visit++; }

void sp_collect_symbols(sp_arena *arena, sp_dim dim, sp_dims *symbols) {
  if (dim->visit == dim->shapes->visit) return;
  ((struct sp_expr *)dim)->visit = dim->shapes->visit;
  if (dim->symbol) SP_PUSH(arena, symbols, dim);
  for (int i = 0; i < dim->count; i++) sp_collect_symbols(arena, sp_operand(dim, i), symbols);
}

sp_dims sp_symbols_in(sp_arena *arena, sp_dim dim) {
  sp_dims symbols = {0};
  sp_forget_visits(dim->shapes);
  sp_collect_symbols(arena, dim, &symbols);
  return symbols;
}

bool sp_mentions(sp_dim dim, sp_dim symbol) {
  for (int i = 0; i < dim->count && dim->id > symbol->id; i++) {
    if (sp_mentions(sp_operand(dim, i), symbol)) return true;
  }
  return dim == symbol;
}

bool sp_has_related_symbol(sp_dim dim) {
  for (int i = 0; i < dim->count; i++) {
    if (sp_has_related_symbol(sp_operand(dim, i))) return true;
  }
  return dim->symbol && dim->symbol->facts.count;
}

static int order(int64_t a, int64_t b) { return (a > b) - (a < b); }

// Products print first and constants last.
static int rank_of(sp_dim dim) {
  return dim->kind == SP_DIM_MUL ? 0 : sp_is_constant(dim) ? SP_DIM_OR + 1 : (int)dim->kind;
}

int sp_compare_dims(sp_dim a, sp_dim b) {
  if (a == b) return 0;
  if (a->kind != b->kind) return order(rank_of(a), rank_of(b));
  if (a->symbol) return order(a->id, b->id);
  if (a->count != b->count) return order(b->count, a->count);
  for (int i = 0; i < a->count; i++) {
    sp_term x = a->terms[i], y = b->terms[i];
    if (x.monomial != y.monomial) return sp_compare_dims(x.monomial, y.monomial);
    if (x.coefficient != y.coefficient) return order(x.coefficient, y.coefficient);
  }
  return order(a->constant, b->constant);
}
