// The loop IR as text for a person to read.
#include <string.h>

#include "lower/loop/ir.h"

typedef struct {
  sp_text *text;
  const sp_kernel *kernel;
  const sp_kernel_labels *labels;
  int *numbers;  // Values are numbered without the gaps that other instructions leave.
} printer;

static void write_invariant(const printer *p, sp_invariant x, bool is_factor) {
  if (!x.is_size) {
    sp_writef(p->text, "%lld", (long long)x.value);
    return;
  }
  const char *label = p->labels->sizes[x.value];
  sp_writef(p->text, is_factor && strpbrk(label, "+-/%") ? "(%s)" : "%s", label);
}

static void write_access(const printer *p, int number) {
  const sp_access *access = &p->kernel->accesses.items[number];
  bool has_pointer = access->pointer != SP_NO_POINTER;
  int terms = 0;
  if (has_pointer) sp_writef(p->text, "%s[", p->labels->pointers[access->pointer]);
  for (int loop = 0; loop < p->kernel->rank; loop++) {
    if (sp_is_fixed(access->strides[loop], 0)) continue;
    sp_writef(p->text, "%si%d", terms++ ? " + " : "", loop);
    if (sp_is_fixed(access->strides[loop], 1)) continue;
    sp_write(p->text, " * ");
    write_invariant(p, access->strides[loop], true);
  }
  if (!terms || !sp_is_fixed(access->offset, 0)) {
    if (terms) sp_write(p->text, " + ");
    write_invariant(p, access->offset, false);
  }
  if (has_pointer) sp_write(p->text, "]");
}

static void write_operand(const printer *p, int value) {
  const sp_instruction *source = &p->kernel->code.items[value];
  if (source->kind == SP_DO_NUMBER) {
    sp_write_number(p->text, source->type, source->number);
  } else {
    sp_writef(p->text, "v%d", p->numbers[value]);
  }
}

static void write_call(const printer *p, const sp_instruction *i) {
  sp_writef(p->text, "%s(", sp_loop_ops[i->op].name);
  for (int operand = 0; operand < sp_operand_count(i->op); operand++) {
    if (operand) sp_write(p->text, ", ");
    write_operand(p, i->operands[operand]);
  }
  sp_write(p->text, ")");
}

static void write_gather(const printer *p, const sp_instruction *i) {
  write_access(p, i->access);
  sp_write(p->text, " at ");
  write_operand(p, i->operands[0]);
  sp_write(p->text, " of ");
  write_invariant(p, i->axis_size, false);
  sp_write(p->text, ", stride ");
  write_invariant(p, i->axis_stride, false);
}

static void write_instruction(const printer *p, const sp_instruction *i) {
  switch (i->kind) {
    case SP_DO_LOOP:
      sp_writef(p->text, "for i%d < %s:", i->loop, p->labels->extents[i->loop]);
      break;
    case SP_DO_ONCE: sp_write(p->text, "once:"); break;
    case SP_DO_INDEX:
    case SP_DO_LOAD: write_access(p, i->access); break;
    case SP_DO_GATHER: write_gather(p, i); break;
    case SP_DO_OP: write_call(p, i); break;
    case SP_DO_STORE:
      write_access(p, i->access);
      sp_write(p->text, " = ");
      write_operand(p, i->operands[0]);
      break;
    case SP_DO_PREFETCH:
      sp_write(p->text, "prefetch ");
      write_access(p, i->access);
      sp_writef(p->text, " at the next i%d", i->loop);
      break;
    case SP_DO_START:
      sp_writef(p->text, "start t%d, by %s", i->total,
                sp_loop_ops[p->kernel->totals.items[i->total].op].name);
      break;
    case SP_DO_ACCUMULATE:
      sp_writef(p->text, "t%d takes ", i->total);
      write_operand(p, i->operands[0]);
      break;
    case SP_DO_TOTAL: sp_writef(p->text, "t%d", i->total); break;
    case SP_DO_END:
    case SP_DO_NUMBER: break;
  }
}

void sp_print_kernel(sp_text *text, const sp_kernel *kernel, const sp_kernel_labels *labels) {
  printer p = {text, kernel, labels, SP_NEW(text->arena, int, kernel->code.count)};
  for (int at = 0, indent = 2, values = 0; at < kernel->code.count; at++) {
    const sp_instruction *i = &kernel->code.items[at];
    if (i->kind == SP_DO_END) indent -= 2;
    if (i->kind == SP_DO_END || i->kind == SP_DO_NUMBER) continue;
    sp_writef(text, "%*s", indent, "");
    if (sp_gives_value(i))
      sp_writef(text, "v%d: %s = ", p.numbers[at] = values++, sp_dtypes[i->type].name);
    write_instruction(&p, i);
    sp_write(text, "\n");
    if (i->kind == SP_DO_LOOP || i->kind == SP_DO_ONCE) indent += 2;
  }
}
