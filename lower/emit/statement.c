// The C for one step of a kernel, and for the sizes and addresses in it.
#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "base/file.h"
#include "lower/emit/emitter.h"

void sp_line(sp_emitter *e, const char *format, ...) {
  e->indent -= *format == '}';
  sp_writef(&e->body, "%*s", 2 * e->indent, "");
  va_list arguments;
  va_start(arguments, format);
  sp_write_list(&e->body, format, arguments);
  va_end(arguments);
  e->indent += e->body.bytes[e->body.length - 1] == '{';
  sp_write(&e->body, "\n");
}

static const char *integer_text(sp_arena *arena, int64_t value) {
  if (value == INT64_MIN) return "(-__INT64_MAX__ - 1)";
  return sp_format(arena, value < 0 ? "(%lld)" : "%lld", (long long)value);
}

const char *sp_size_text(sp_emitter *e, int slot) {
  if (e->p->is_constant.items[slot]) return integer_text(e->p->arena, e->p->slots.items[slot]);
  int number = 0;
  while (number < e->step.sizes.count && e->step.sizes.items[number] != slot) number++;
  if (number == e->step.sizes.count) {
    sp_add_size(&e->step, slot);
    sp_writef(&e->head, "  const i64 s%d = s[%d];\n", number, number);
  }
  return sp_format(e->p->arena, "s%d", number);
}

const char *sp_dim_as_c(sp_emitter *e, sp_dim dim) {
  return sp_size_text(e, sp_slot_for_dim(e->p, dim));
}

const char *sp_c_type(sp_dtype dtype) {
  static const char *const types[SP_DTYPE_COUNT] = {"char",  "char",  "char",  "i32",   "i64",
                                                    "short", "short", "float", "double"};
  return types[dtype];
}

static const char *pointer_text(sp_emitter *e, const sp_access *access) {
  const void *key[] = {access->buffer, access->offset};
  const char *name = sp_map_get(&e->pointers, key, sizeof key),
             *type = sp_c_type(access->buffer->value->dtype);
  if (name) return name;
  int number = sp_add_pointer(&e->step, access->buffer, access->offset);
  name = sp_format(e->p->arena, "p%d", number);
  sp_writef(&e->head, "  %s *const %s = (%s *)p[%d];\n", type, name, type, number);
  sp_map_set(e->p->arena, &e->pointers, key, sizeof key, name);
  return name;
}

const char *sp_address_text(sp_emitter *e, const sp_access *access, const char *at) {
  sp_text text = {e->p->arena};
  sp_write(&text, access->buffer ? pointer_text(e, access) : sp_dim_as_c(e, access->offset));
  for (int loop = 0; loop < e->nest->rank; loop++) {
    bool is_last = loop == e->nest->rank - 1;
    sp_dim stride = access->strides[loop];
    if (!stride || (is_last && !at)) continue;
    sp_writef(&text, " + %s", is_last ? at : sp_format(text.arena, "i%d", loop));
    if (!sp_dim_is(stride, 1)) sp_writef(&text, " * %s", sp_dim_as_c(e, stride));
  }
  return text.bytes;
}

const char *sp_stride_text(sp_emitter *e, const sp_access *access) {
  return sp_dim_as_c(e, access->strides[e->nest->rank - 1]);
}

const char *sp_number_text(sp_emitter *e, sp_dtype type, sp_number number) {
  if (!sp_is_float(type)) return integer_text(e->p->arena, number.integer);
  if (isnan(number.real)) return "__builtin_nanf(\"\")";
  if (isinf(number.real)) return number.real < 0 ? "-__builtin_inff()" : "__builtin_inff()";
  sp_text text = {e->p->arena};
  sp_write_real(&text, number.real, type == SP_F32);
  if (type == SP_F32) sp_write(&text, "f");
  return text.bytes;
}

static bool is_among(const char *name, const char *list) {
  size_t length = strlen(name);
  for (const char *at = list; (at = strstr(at, name)); at++) {
    if (at[-1] == ' ' && at[length] == ' ') return true;
  }
  return false;
}

// Also notes which file of lower/runtime/ has it.
const char *sp_helper(sp_emitter *e, const char *name, sp_dtype dtype) {
  size_t size = sp_dtypes[dtype].size;
  if (size < 4 || strncmp(name, "narrow", 6) == 0) e->p->uses |= SP_USES_NARROW;
  if (size == 8 || sp_ends_with(name, "64")) e->p->uses |= SP_USES_WIDE;
  if (is_among(name, " exp expm1 log log1p tanh erf "))
    e->p->uses |= size == 8 ? SP_USES_LANEWISE : SP_USES_FUNCTIONS;
  if (is_among(name, " sin cos ")) e->p->uses |= SP_USES_SINE;
  if (is_among(name, " sin cos pow atan2 mod floor_div ") ||
      (size == 8 && is_among(name, " floor round sqrt ")))
    e->p->uses |= SP_USES_LANEWISE;
  return sp_format(e->p->arena, "%s_%s", name, sp_dtypes[dtype].name);
}

// A step outside the last loop has the same value in every lane.
static const char *load_text(sp_emitter *e, const sp_step *step, const char *lanes) {
  const char *address = sp_address_text(e, step->access, "j"),
             *stride = sp_stride_text(e, step->access);
  return sp_format(e->p->arena, "%s(%s, %s, %s)",
                   sp_helper(e, "load", step->access->buffer->value->dtype), address, stride,
                   lanes);
}

static const char *gather_text(sp_emitter *e, const sp_step *step, const char *lanes) {
  sp_arena *arena = e->p->arena;
  const sp_step *index = step->operands[0];
  sp_dtype dtype = step->access->buffer->value->dtype;
  const char *load = sp_helper(e, "load", dtype), *address = sp_address_text(e, step->access, "j"),
             *stride = sp_stride_text(e, step->access);
  const char *size = sp_dim_as_c(e, step->formula->size),
             *axis_stride = sp_dim_as_c(e, step->formula->stride);
  if (index->frequency != SP_PER_ELEMENT && step->access->strides[e->nest->rank - 1]) {
    return sp_format(arena, "%s(%s + wrapped(v%d.low[0], %s) * %s, %s, %s)", load, address,
                     index->id, size, axis_stride, stride, lanes);
  }
  bool varies = step->frequency == SP_PER_ELEMENT;
  if (varies && sp_dtypes[dtype].size == 4 && sp_same_text(lanes, "LANES")) {
    return sp_format(arena, "(v%s)gather_words(%s, %s, v%d, %s, %s)", sp_dtypes[dtype].name,
                     address, stride, index->id, axis_stride, size);
  }
  return sp_format(arena, "%s(gather((%s[LANES]){0}, %s, %s, v%d, %s, %s, %s, %zu), %d, LANES)",
                   load, sp_c_type(dtype), address, stride, index->id, axis_stride, size,
                   varies ? lanes : "1", sp_dtypes[dtype].size, varies);
}

static const char *op_text(sp_emitter *e, const sp_step *step) {
  sp_text text = {e->p->arena};
  sp_writef(&text, "%s(",
            sp_helper(e, step->formula->op, step->operands[step->operands[2] ? 1 : 0]->type));
  for (int i = 0; i < 3 && step->operands[i]; i++)
    sp_writef(&text, "%sv%d", i ? ", " : "", step->operands[i]->id);
  sp_write(&text, ")");
  return text.bytes;
}

static const char *size_text(sp_emitter *e, sp_dim size) {
  int slot = sp_slot_for_dim(e->p, size);
  sp_plan_check(e->p, sp_slot_op(e->p, PLAN_EQUAL, slot, slot), NULL, "a size overflows 64 bits",
                (sp_ints){0});
  return sp_size_text(e, slot);
}

static const char *value_text(sp_emitter *e, const sp_step *step, const char *lanes) {
  sp_arena *arena = e->p->arena;
  const char *splat = sp_helper(e, "splat", step->type);
  if (step->sink)
    return sp_format(arena, "%s((%s)total%d)", splat, sp_c_type(step->type), step->sink->number);
  switch (step->formula->kind) {
    case SP_FORMULA_LOAD: return load_text(e, step, lanes);
    case SP_FORMULA_GATHER: return gather_text(e, step, lanes);
    case SP_FORMULA_NUMBER:
      return sp_format(arena, "%s(%s)", splat,
                       sp_number_text(e, step->type, step->formula->number));
    case SP_FORMULA_SIZE:
      return sp_format(arena, "%s(%s)", splat, size_text(e, step->formula->size));
    case SP_FORMULA_INDEX: {
      const char *first = sp_address_text(e, step->access, "j");
      return sp_format(arena, "ramp(%s, %s)", first, sp_stride_text(e, step->access));
    }
    default: return op_text(e, step);
  }
}

void sp_emit_step(sp_emitter *e, const sp_step *step, const char *lanes) {
  sp_line(e, "const v%s v%d = %s;", sp_dtypes[step->type].name, step->id,
          value_text(e, step, lanes));
}
