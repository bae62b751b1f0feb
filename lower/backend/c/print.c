// The loop IR as C, with GCC's and Clang's vector extensions.
#include <math.h>
#include <stdarg.h>

#include "lower/backend/c/printer.h"

enum {
  // A heavier vector loop tests for the tail as it goes: that costs it little, and halves its code.
  LIGHT_LOOP = 40,
  // A loop this light would spend much of its time on its own counting, so it is unrolled.
  TINY_LOOP = 10,
  ROWS_AT_ONCE = 4,
};

void sp_line(sp_printer *p, const char *format, ...) {
  p->indent -= *format == '}';
  sp_writef(p->text, "%*s", 2 * p->indent, "");
  va_list arguments;
  va_start(arguments, format);
  sp_write_list(p->text, format, arguments);
  va_end(arguments);
  p->indent += p->text->bytes[p->text->length - 1] == '{';
  sp_write(p->text, "\n");
}

static const char *integer_text(const sp_printer *p, int64_t value) {
  if (value == INT64_MIN) return "(-__INT64_MAX__ - 1)";
  return sp_format(p->arena, value < 0 ? "(%lld)" : "%lld", (long long)value);
}

const char *sp_invariant_text(const sp_printer *p, sp_invariant x) {
  return x.is_size ? sp_format(p->arena, "s%d", (int)x.value) : integer_text(p, x.value);
}

static const char *number_text(const sp_printer *p, sp_dtype type, sp_number number) {
  if (!sp_is_float(type)) return integer_text(p, number.integer);
  if (isnan(number.real)) return "__builtin_nanf(\"\")";
  if (isinf(number.real)) return number.real < 0 ? "-__builtin_inff()" : "__builtin_inff()";
  sp_text text = {p->arena};
  sp_write_real(&text, number.real, type == SP_F32);
  if (type == SP_F32) sp_write(&text, "f");
  return text.bytes;
}

const char *sp_element_text(const sp_printer *p, const sp_access *access) {
  sp_text text = {p->arena};
  for (int loop = 0; loop < p->kernel->rank; loop++) {
    if (sp_is_fixed(access->strides[loop], 0)) continue;
    sp_write(&text, text.length ? " + " : "");
    if (p->row && loop == p->kernel->rank - 2) {
      sp_writef(&text, "(i%d + %d)", loop, p->row);
    } else {
      sp_writef(&text, "i%d", loop);
    }
    if (!sp_is_fixed(access->strides[loop], 1))
      sp_writef(&text, " * %s", sp_invariant_text(p, access->strides[loop]));
  }
  if (!text.length || !sp_is_fixed(access->offset, 0))
    sp_writef(&text, "%s%s", text.length ? " + " : "", sp_invariant_text(p, access->offset));
  return text.bytes;
}

static const char *stride_text(const sp_printer *p, const sp_access *access) {
  return sp_invariant_text(p, access->strides[p->kernel->rank - 1]);
}

// The arguments that every load and store starts with.
static const char *place_text(const sp_printer *p, const sp_instruction *i, const char *stride,
                              const char *lanes) {
  const sp_access *access = sp_access_of(p, i);
  return sp_format(p->arena, "p%d, %s, %s, %s", access->pointer, sp_element_text(p, access),
                   stride ? stride : stride_text(p, access), lanes);
}

// The vector itself, if the access is to a whole and contiguous one of f32; or else NULL.
static const char *whole_vector_text(const sp_printer *p, const sp_instruction *i,
                                     const char *lanes) {
  const sp_access *access = sp_access_of(p, i);
  if (access->dtype != SP_F32 || !sp_same_text(lanes, "LANES") ||
      !sp_is_fixed(access->strides[p->kernel->rank - 1], 1))
    return NULL;
  return sp_format(p->arena, "WHOLE_F32(p%d, %s)", access->pointer, sp_element_text(p, access));
}

static const char *value_text(const sp_printer *p, const sp_instruction *i, const char *lanes);

static const char *value_name(const sp_printer *p, int at) {
  return p->row && at > p->row_loop ? sp_format(p->arena, "v%d_%d", at, p->row)
                                    : sp_format(p->arena, "v%d", at);
}

// With several rows at once there are too many loads for the registers, so each stands where it is
// used. The compiler merges the equal ones.
static bool is_written_in_place(const sp_printer *p, int at) {
  return p->row_loop >= 0 && p->vector_loop >= 0 && at > p->vector_loop &&
         p->kernel->code.items[at].kind == SP_DO_LOAD;
}

static const char *operand_text(const sp_printer *p, int at, const char *lanes) {
  return is_written_in_place(p, at) ? value_text(p, &p->kernel->code.items[at], lanes)
                                    : value_name(p, at);
}

static const char *op_text(const sp_printer *p, const sp_instruction *i, const char *lanes) {
  const int count = sp_operand_count(i->op);
  sp_text text = {p->arena};
  sp_writef(&text, "%s_%s(", sp_loop_ops[i->op].name,
            sp_dtypes[p->kernel->code.items[i->operands[count - 1]].type].name);
  for (int operand = 0; operand < count; operand++)
    sp_writef(&text, "%s%s", operand ? ", " : "", operand_text(p, i->operands[operand], lanes));
  sp_write(&text, ")");
  return text.bytes;
}

static const char *value_text(const sp_printer *p, const sp_instruction *i, const char *lanes) {
  const char *type = sp_dtypes[i->type].name;
  if (i->kind == SP_DO_NUMBER)
    return sp_format(p->arena, "splat_%s(%s)", type, number_text(p, i->type, i->number));
  if (i->kind == SP_DO_OP) return op_text(p, i, lanes);
  if (i->kind == SP_DO_TOTAL)
    return sp_format(p->arena, "total_%s(call->totals_out[%d] = t%d)", type, i->total, i->total);
  const sp_access *access = sp_access_of(p, i);
  const char *stored = sp_dtypes[access->dtype].name;
  if (i->kind == SP_DO_INDEX)
    return sp_format(p->arena, "ramp(%s, %s)", sp_element_text(p, access), stride_text(p, access));
  const char *whole = i->kind == SP_DO_LOAD ? whole_vector_text(p, i, lanes) : NULL;
  if (whole) return whole;
  if (i->kind == SP_DO_LOAD)
    return sp_format(p->arena, "%s_%s(%s)",
                     sp_loads_or_splats(p->kernel, access) ? "load_or_splat" : "load", stored,
                     place_text(p, i, NULL, lanes));
  const bool each_lane = p->vector_loop >= 0 && i->operands[0] > p->vector_loop;
  return sp_format(p->arena, "%s_%s(%s, (gathered_axis){%s, %s}, v%d)",
                   each_lane ? "gather" : "take", stored, place_text(p, i, NULL, lanes),
                   sp_invariant_text(p, i->axis_size), sp_invariant_text(p, i->axis_stride),
                   i->operands[0]);
}

// Such as "add_f32".
static const char *total_name(const sp_printer *p, int total) {
  const sp_accumulator *a = &p->kernel->totals.items[total];
  return sp_format(p->arena, "%s_%s", sp_loop_ops[a->op].name, sp_dtypes[a->type].name);
}

static void write_flush(sp_printer *p, int total) {
  sp_line(p, "flush_%s(&a%d, %d, &t%d);", total_name(p, total), total,
          p->kernel->totals.items[total].ways, total);
}

static void write_store(sp_printer *p, const sp_instruction *i, const char *lanes) {
  const bool is_plain = sp_is_fixed(i->streams, 0) || p->is_unrolled;
  const char *whole = is_plain ? whole_vector_text(p, i, lanes) : NULL;
  if (whole) {
    sp_line(p, "%s = %s;", whole, operand_text(p, i->operands[0], lanes));
  } else if (is_plain) {
    sp_line(p, "store_%s(%s, %s);", sp_dtypes[sp_access_of(p, i)->dtype].name,
            place_text(p, i, NULL, lanes), operand_text(p, i->operands[0], lanes));
  } else {
    sp_line(p, "stream_f32(%s, %s);", place_text(p, i, sp_invariant_text(p, i->streams), lanes),
            operand_text(p, i->operands[0], lanes));
  }
}

// The elements of one vector may lie in several cache lines.
void sp_write_prefetch(sp_printer *p, const sp_instruction *i) {
  const sp_access *access = sp_access_of(p, i);
  const size_t size = sp_dtypes[access->dtype].size;
  const char *place = sp_format(p->arena, "p%d, (%s + %d * %s) * %zu", access->pointer,
                                sp_element_text(p, access), p->row_loop < 0 ? 1 : ROWS_AT_ONCE,
                                sp_invariant_text(p, access->strides[i->loop]), size);
  if (size <= 4 && sp_is_fixed(access->strides[p->kernel->rank - 1], 1)) {
    sp_line(p, "prefetch(%s);", place);
  } else {
    sp_line(p, "prefetch_lines(%s, %s * %zu);", place, stride_text(p, access), size);
  }
}

static void write_start(sp_printer *p, const sp_instruction *i) {
  sp_line(p, "accumulator_%s a%d;", sp_dtypes[i->type].name, i->total);
  sp_line(p, "clear_%s(&a%d);", total_name(p, i->total), i->total);
  sp_line(p, "sp_total t%d = call->totals_in[%d];", i->total, i->total);
  if (sp_is_flushed(&p->kernel->totals.items[i->total])) sp_line(p, "i64 terms%d = 0;", i->total);
}

static void write_body(sp_printer *p, int first, int end, const char *lanes);

// Four vectors a turn bring a reduction's accumulators back to their places. A loop that streams
// waits for memory, and would gain nothing.
static void write_unrolled_vectors(sp_printer *p, int at, int end, const char *last) {
  const int loop = p->kernel->rank - 1;
  sp_text unless = {p->arena};
  sp_write(&unless, "");
  for (const sp_instruction *i = &p->kernel->code.items[at]; i < &p->kernel->code.items[end]; i++) {
    if (!sp_is_fixed(i->streams, 0))
      sp_writef(&unless, "!%s && ", sp_invariant_text(p, i->streams));
  }
  sp_line(p, "while (%si%d + 4 * LANES <= %s) {", unless.bytes, loop, last);
  p->is_unrolled = true;
  for (int turn = 0; turn < 4; turn++) {
    sp_line(p, "{");
    write_body(p, at + 1, end, "LANES");
    sp_line(p, "i%d += LANES;", loop);
    sp_line(p, "}");
  }
  p->is_unrolled = false;
  sp_line(p, "}");
}

static void write_whole_vectors(sp_printer *p, int at, int end, const char *last) {
  const int loop = p->kernel->rank - 1;
  sp_line(p, "for (; i%d + LANES <= %s; i%d += LANES) {", loop, last, loop);
  write_body(p, at + 1, end, "LANES");
  sp_line(p, "}");
}

static void write_vectors(sp_printer *p, int at, int end, const char *first, const char *last) {
  const int loop = p->kernel->rank - 1, cost = sp_code_cost(p->kernel, at + 1, end);
  const bool shares = p->kernel->shares_across_rows;
  const bool is_light = shares ? p->row_loop >= 0 : cost <= LIGHT_LOOP;
  p->vector_loop = at;
  sp_line(p, "i64 i%d = %s;", loop, first);
  const bool has_fast_loop = sp_write_fast_loop(p, end, last);
  if (cost <= TINY_LOOP && !shares && !has_fast_loop) write_unrolled_vectors(p, at, end, last);
  if (is_light || !p->kernel->has_tail) write_whole_vectors(p, at, end, last);
  if (p->kernel->has_tail) {
    if (is_light) {
      sp_line(p, "if (i%d < %s) {", loop, last);
      sp_line(p, "const i64 n = (%s - i%d) & (LANES - 1);", last, loop);
    } else {
      sp_line(p, "for (; i%d < %s; i%d += LANES) {", loop, last, loop);
      sp_line(p, "const i64 n __attribute__((unused)) = least(LANES, %s - i%d);", last, loop);
    }
    write_body(p, at + 1, end, "n");
    sp_line(p, "}");
  }
  p->vector_loop = -1;
}

static bool is_flushed_sum(const sp_printer *p, const sp_instruction *i) {
  return i->kind == SP_DO_ACCUMULATE && sp_is_flushed(&p->kernel->totals.items[i->total]);
}

static void write_vector_loop(sp_printer *p, int at, int end) {
  const sp_instruction *code = p->kernel->code.items;
  const int bound = code[at].bound;
  bool has_sums = false;
  for (int i = at; i < end; i++) has_sums |= is_flushed_sum(p, &code[i]);
  if (!has_sums) {
    sp_line(p, "{");
    write_vectors(p, at, end, sp_format(p->arena, "first%d", bound),
                  sp_format(p->arena, "last%d", bound));
    sp_line(p, "}");
    return;
  }
  sp_line(p, "for (i64 chunk = first%d; chunk < last%d; chunk += TERMS_PER_FLUSH) {", bound, bound);
  sp_line(p, "const i64 stop = least(chunk + TERMS_PER_FLUSH, last%d);", bound);
  write_vectors(p, at, end, "chunk", "stop");
  for (int i = at; i < end; i++) {
    if (!is_flushed_sum(p, &code[i])) continue;
    sp_line(p, "if ((terms%d += stop - chunk) >= TERMS_PER_FLUSH) {", code[i].total);
    write_flush(p, code[i].total);
    sp_line(p, "terms%d = 0;", code[i].total);
    sp_line(p, "}");
  }
  sp_line(p, "}");
}

static void write_shared_rows(sp_printer *p, int at, int end) {
  const int loop = p->kernel->rank - 2, bound = p->kernel->code.items[at].bound;
  sp_line(p, "i64 i%d = first%d;", loop, bound);
  sp_line(p, "for (; i%d + %d <= last%d; i%d += %d) {", loop, ROWS_AT_ONCE, bound, loop,
          ROWS_AT_ONCE);
  p->row_loop = at;
  write_body(p, at + 1, end, "1");
  p->row_loop = -1;
  sp_line(p, "}");
  sp_line(p, "for (; i%d < last%d; i%d++) {", loop, bound, loop);
}

// Returns where it ends.
static int write_loop(sp_printer *p, int at) {
  const sp_instruction *i = &p->kernel->code.items[at];
  const int end = sp_matching_end(p->kernel, at);
  if (i->kind == SP_DO_LOOP && i->loop == p->kernel->rank - 1) {
    write_vector_loop(p, at, end);
    return end;
  }
  if (i->kind == SP_DO_ONCE) {
    sp_line(p, "if (first%d < last%d) {", i->bound, i->bound);
  } else if (p->kernel->shares_across_rows && i->loop == p->kernel->rank - 2) {
    write_shared_rows(p, at, end);
  } else {
    sp_line(p, "for (i64 i%d = first%d; i%d < last%d; i%d++) {", i->loop, i->bound, i->loop,
            i->bound, i->loop);
  }
  write_body(p, at + 1, end, "1");
  sp_line(p, "}");
  return end;
}

static void write_instructions(sp_printer *p, int first, int end, const char *lanes) {
  for (int at = first; at < end; at++) {
    const sp_instruction *i = &p->kernel->code.items[at];
    switch (i->kind) {
      case SP_DO_LOOP:
      case SP_DO_ONCE: at = write_loop(p, at); break;
      case SP_DO_STORE: write_store(p, i, lanes); break;
      case SP_DO_PREFETCH: sp_write_prefetch(p, i); break;
      case SP_DO_START: write_start(p, i); break;
      case SP_DO_ACCUMULATE:
        sp_line(p, "accumulate_%s(&a%d, %d, %s, v%d);", total_name(p, i->total), i->total,
                p->kernel->totals.items[i->total].ways, lanes, i->operands[0]);
        break;
      case SP_DO_TOTAL: write_flush(p, i->total); break;
      case SP_DO_END:
      case SP_DO_NUMBER:
      case SP_DO_INDEX:
      case SP_DO_LOAD:
      case SP_DO_GATHER:
      case SP_DO_OP: break;
    }
    if (sp_gives_value(i) && !is_written_in_place(p, at))
      sp_line(p, "const v%s %s __attribute__((unused)) = %s;", sp_dtypes[i->type].name,
              value_name(p, at), value_text(p, i, lanes));
  }
}

// A sum down a column is a load, an op and a store, at the same place for every row.
static bool starts_a_column_sum(const sp_printer *p, int at, int end) {
  const sp_instruction *i = &p->kernel->code.items[at];
  return at + 3 <= end && i[0].kind == SP_DO_LOAD && i[1].kind == SP_DO_OP &&
         i[1].operands[1] == at && i[2].kind == SP_DO_STORE && i[0].access == i[2].access &&
         sp_is_fixed(sp_access_of(p, i)->strides[p->kernel->rank - 2], 0);
}

// It stays in a register from the first of the rows to the last.
static void write_column_sum(sp_printer *p, int at, const char *lanes) {
  const sp_instruction *op = &p->kernel->code.items[at + 1];
  const char *type = sp_dtypes[op->type].name;
  sp_line(p, "v%s v%d = %s;", type, at + 1, value_text(p, op - 1, lanes));
  for (p->row = 0; p->row < ROWS_AT_ONCE; p->row++)
    sp_line(p, "v%d = %s_%s(%s, v%d);", at + 1, sp_loop_ops[op->op].name, type,
            operand_text(p, op->operands[0], lanes), at + 1);
  p->row = 0;
  write_store(p, op + 1, lanes);
}

static void write_body(sp_printer *p, int first, int end, const char *lanes) {
  if (p->row_loop < 0) {
    write_instructions(p, first, end, lanes);
    return;
  }
  for (int at = first, next; at < end; at = next) {
    if (starts_a_column_sum(p, at, end)) {
      write_column_sum(p, at, lanes);
      next = at + 3;
      continue;
    }
    const bool is_loop = p->kernel->code.items[at].kind == SP_DO_LOOP;
    next = is_loop ? sp_matching_end(p->kernel, at) + 1 : at + 1;
    for (int row = 0; row < (is_loop ? 1 : ROWS_AT_ONCE); row++) {
      p->row = row;
      write_instructions(p, at, next, lanes);
    }
    p->row = 0;
  }
}

// Arguments are copied first, since any store might otherwise be taken to change them.
static void write_arguments(sp_printer *p) {
  const sp_kernel *kernel = p->kernel;
  sp_table bounds = {0};
  for (int i = 0; i < kernel->pointer_count; i++)
    sp_line(p, "char *const p%d = call->pointers[%d];", i, i);
  for (int i = 0; i < kernel->size_count; i++) sp_line(p, "const i64 s%d = call->sizes[%d];", i, i);
  for (const sp_instruction *i = kernel->code.items; i < kernel->code.items + kernel->code.count;
       i++) {
    if ((i->kind != SP_DO_LOOP && i->kind != SP_DO_ONCE) ||
        sp_map_get(&bounds, &i->bound, sizeof i->bound))
      continue;
    sp_map_set(p->arena, &bounds, &i->bound, sizeof i->bound, i);
    sp_line(p, "const i64 first%d = call->first[%d], last%d = call->last[%d];", i->bound, i->bound,
            i->bound, i->bound);
  }
}

void sp_write_kernel(sp_text *text, const sp_kernel *kernel, int number, const char *linkage) {
  sp_printer p = {text, text->arena, kernel, .vector_loop = -1, .row_loop = -1};
  sp_line(&p, "\n%svoid kernel_%d(const sp_kernel_call *call) {", linkage, number);
  write_arguments(&p);
  write_body(&p, 0, kernel->code.count, "1");
  for (const sp_instruction *i = kernel->code.items; i < kernel->code.items + kernel->code.count;
       i++) {
    if (i->kind != SP_DO_STORE || sp_is_fixed(i->streams, 0)) continue;
    sp_line(&p, "if (%s) finish_streams();", sp_invariant_text(&p, i->streams));
    break;
  }
  sp_line(&p, "}");
}

// Parsing a file that a kernel does not need costs about as much as compiling the kernel.
static void include_for(sp_c_source *source, const sp_kernel *kernel, const sp_instruction *i) {
  const bool has_memory = i->kind == SP_DO_LOAD || i->kind == SP_DO_STORE;
  const sp_dtype stored = has_memory ? kernel->accesses.items[i->access].dtype : SP_F32;
  if (sp_gives_value(i) && sp_dtypes[i->type].size == 8) sp_include(source, "vector/wide_memory.h");
  if (sp_dtypes[stored].size < 4) sp_include(source, "vector/narrow.h");
  if (sp_fits_in_bytes(kernel, (int)(i - kernel->code.items))) sp_include(source, "vector/bytes.h");
  if (i->kind == SP_DO_GATHER) sp_include(source, "vector/gather.h");
  if (i->kind == SP_DO_START)
    sp_include(source, sp_dtypes[i->type].size == 8 ? "vector/wide_totals.h" : "vector/totals.h");
  if (i->kind != SP_DO_OP) return;
  const sp_dtype type = kernel->code.items[i->operands[sp_operand_count(i->op) - 1]].type;
  const char *file =
      sp_dtypes[type].size == 8 ? sp_loop_ops[i->op].wide_file : sp_loop_ops[i->op].file;
  sp_include(source, sp_format(source->text.arena, "vector/%s.h", file));
}

void sp_include_for_kernels(sp_c_source *source, const sp_kernel *const *kernels, int count) {
  sp_include(source, "kernel.h");
  sp_include(source, "vector/memory.h");
  for (int i = 0; i < count; i++) {
    for (int at = 0; at < kernels[i]->code.count; at++)
      include_for(source, kernels[i], &kernels[i]->code.items[at]);
  }
}
