// Two kinds of vector loop are better not done in vectors of 32-bit lanes. A faster loop comes
// first, with the same results, and leaves the usual one whatever it cannot do.
#include "lower/backend/c/printer.h"

// ---- Bytes

// It loads or stores contiguous bytes, or the low byte of its result follows from its operands'.
static bool fits_in_bytes(const sp_kernel *kernel, const sp_instruction *i) {
  if (i->kind == SP_DO_OP)
    return i->type == SP_I32 &&
           (i->op == SP_LOOP_ADD || i->op == SP_LOOP_SUB || i->op == SP_LOOP_AND ||
            i->op == SP_LOOP_OR || i->op == SP_LOOP_XOR || i->op == SP_LOOP_WHERE);
  if (i->kind != SP_DO_LOAD && i->kind != SP_DO_STORE) return false;
  const sp_access *access = &kernel->accesses.items[i->access];
  return (access->dtype == SP_BOOL || access->dtype == SP_U8 || access->dtype == SP_I8) &&
         sp_is_fixed(access->strides[kernel->rank - 1], 1);
}

bool sp_fits_in_bytes(const sp_kernel *kernel, int start) {
  const sp_instruction *code = kernel->code.items;
  if (code[start].kind != SP_DO_LOOP || code[start].loop != kernel->rank - 1 ||
      kernel->shares_across_rows)
    return false;
  for (int at = start + 1; code[at].kind != SP_DO_END; at++) {
    if (!fits_in_bytes(kernel, &code[at])) return false;
  }
  return true;
}

static const char *bytes_text(const sp_printer *p, int at) {
  return sp_format(p->arena, at > p->vector_loop ? "v%d" : "low_bytes(v%d)", at);
}

static void write_on_bytes(sp_printer *p, int at) {
  const sp_instruction *i = &p->kernel->code.items[at];
  sp_text text = {p->arena};
  if (i->kind == SP_DO_OP) {
    for (int operand = 0; operand < sp_operand_count(i->op); operand++)
      sp_writef(&text, "%s%s", operand ? ", " : "", bytes_text(p, i->operands[operand]));
    sp_line(p, "const vbytes v%d = %s_bytes(%s);", at, sp_loop_ops[i->op].name, text.bytes);
    return;
  }
  const sp_access *access = sp_access_of(p, i);
  const bool is_bool = access->dtype == SP_BOOL;
  sp_writef(&text, "WHOLE_BYTES(p%d, %s)", access->pointer, sp_element_text(p, access));
  if (i->kind == SP_DO_LOAD) {
    sp_line(p, "const vbytes v%d = %s(%s);", at, is_bool ? "bools_as_masks" : "", text.bytes);
  } else {
    sp_line(p, "%s = %s%s;", text.bytes, bytes_text(p, i->operands[0]), is_bool ? " & 1" : "");
  }
}

static void write_vectors_of_bytes(sp_printer *p, int end, const char *last) {
  const int loop = p->kernel->rank - 1;
  sp_line(p, "for (; i%d + 4 * LANES <= %s; i%d += 4 * LANES) {", loop, last, loop);
  for (int at = p->vector_loop + 1; at < end; at++) write_on_bytes(p, at);
  sp_line(p, "}");
}

// ---- A gather that is only stored

static bool is_contiguous(const sp_printer *p, const sp_instruction *i) {
  return sp_is_fixed(sp_access_of(p, i)->strides[p->kernel->rank - 1], 1);
}

// Positions that serve every row are often near each other, and vectors read those faster.
static bool is_plain_gather(const sp_printer *p, int load, int end) {
  const sp_instruction *i = &p->kernel->code.items[load];
  const int rank = p->kernel->rank;
  if (load + 3 != end || i[0].kind != SP_DO_LOAD || i[1].kind != SP_DO_GATHER ||
      i[2].kind != SP_DO_STORE || i[1].operands[0] != load || i[2].operands[0] != load + 1)
    return false;
  const sp_access *positions = sp_access_of(p, i);
  const sp_dtype dtype = sp_access_of(p, i + 1)->dtype;
  return positions->dtype == SP_I64 && is_contiguous(p, i) && is_contiguous(p, i + 2) &&
         (rank == 1 || !sp_is_fixed(positions->strides[rank - 2], 0)) &&
         dtype == sp_access_of(p, i + 2)->dtype && sp_dtypes[dtype].size >= 4;
}

static const char *address_text(const sp_printer *p, const sp_instruction *i) {
  const sp_access *access = sp_access_of(p, i);
  return sp_format(p->arena, "p%d + (%s) * %zu", access->pointer, sp_element_text(p, access),
                   sp_dtypes[access->dtype].size);
}

static void write_plain_gather(sp_printer *p, int load, const char *last) {
  const sp_instruction *code = p->kernel->code.items, *gather = &code[load + 1];
  const sp_access *source = sp_access_of(p, gather);
  const int loop = p->kernel->rank - 1;
  sp_line(p, "for (; i%d + LANES <= %s; i%d += LANES) {", loop, last, loop);
  for (int at = p->vector_loop + 1; at < load; at++) sp_write_prefetch(p, &code[at]);
  sp_line(p, "if (!copy_gathered(%s, %s, %s, (gathered_axis){%s, %s}, %s, %zu)) break;",
          address_text(p, gather + 1), address_text(p, gather),
          sp_invariant_text(p, source->strides[loop]), sp_invariant_text(p, gather->axis_size),
          sp_invariant_text(p, gather->axis_stride), address_text(p, gather - 1),
          sp_dtypes[source->dtype].size);
  sp_line(p, "}");
}

bool sp_write_fast_loop(sp_printer *p, int end, const char *last) {
  if (sp_fits_in_bytes(p->kernel, p->vector_loop)) {
    write_vectors_of_bytes(p, end, last);
    return true;
  }
  int first = p->vector_loop + 1;
  while (p->kernel->code.items[first].kind == SP_DO_PREFETCH) first++;
  if (!is_plain_gather(p, first, end)) return false;
  write_plain_gather(p, first, last);
  return true;
}
