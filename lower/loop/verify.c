#include "lower/loop/ir.h"

typedef struct {
  sp_context *context;
  const sp_kernel *kernel;
  bool *is_in_scope;
  sp_ints open;  // The LOOP and ONCE instructions that have not ended.
  int at, depth;
} verifier;

static void require(const verifier *v, bool holds, const char *what) {
  if (holds) return;
  sp_fail(v->context, SP_ERROR_UNSUPPORTED,
          "instruction %d of a kernel %s; this is a fault in symprim", v->at, what);
}

static sp_dtype operand_type(const verifier *v, const sp_instruction *i, int operand) {
  int value = i->operands[operand];
  require(v, value >= 0 && value < v->at && v->is_in_scope[value], "uses a value out of scope");
  return v->kernel->code.items[value].type;
}

static void verify_op(const verifier *v, const sp_instruction *i) {
  int count = sp_operand_count(i->op);
  sp_dtype type = operand_type(v, i, count - 1);
  require(v, sp_loop_ops[i->op].types & 1 << type, "applies an op to a type that it lacks");
  require(v, i->type == sp_result_type(i->op, type), "has the wrong type");
  for (int operand = 0; operand < count; operand++) {
    bool is_mask = operand == 0 && sp_loop_ops[i->op].form == SP_FORM_SELECTION;
    require(v, operand_type(v, i, operand) == (is_mask ? SP_I32 : type), "mixes types");
  }
}

static void verify_access(const verifier *v, const sp_instruction *i, sp_dtype type) {
  require(v, i->access >= 0 && i->access < v->kernel->accesses.count, "has no access");
  const sp_access *access = &v->kernel->accesses.items[i->access];
  require(v, (access->pointer == SP_NO_POINTER) == (i->kind == SP_DO_INDEX), "lacks a pointer");
  require(v, sp_vector_type(access->dtype) == type, "does not have its memory's type");
  for (int loop = v->depth; loop < v->kernel->rank; loop++)
    require(v, sp_is_fixed(access->strides[loop], 0), "uses an index outside its loop");
}

static void verify_total(const verifier *v, const sp_instruction *i, sp_dtype type) {
  require(v, i->total >= 0 && i->total < v->kernel->totals.count, "has no total");
  require(v, v->kernel->totals.items[i->total].type == type, "does not have its total's type");
  require(v, (v->depth == v->kernel->rank) == (i->kind == SP_DO_ACCUMULATE),
          "is in the wrong loop");
}

static void end_scope(verifier *v) {
  require(v, v->open.count > 0, "ends no loop");
  int start = v->open.items[--v->open.count];
  v->depth -= v->kernel->code.items[start].kind == SP_DO_LOOP;
  for (int value = start; value < v->at; value++) v->is_in_scope[value] = false;
}

void sp_verify_kernel(sp_arena *arena, const sp_kernel *kernel) {
  verifier v = {arena->context, kernel, SP_NEW(arena, bool, kernel->code.count)};
  for (; v.at < kernel->code.count; v.at++) {
    const sp_instruction *i = &kernel->code.items[v.at];
    switch (i->kind) {
      case SP_DO_LOOP:
        require(&v, i->loop == v.depth && v.depth < kernel->rank, "opens a loop out of order");
        v.depth++;
        SP_PUSH(arena, &v.open, v.at);
        break;
      case SP_DO_ONCE: SP_PUSH(arena, &v.open, v.at); break;
      case SP_DO_END: end_scope(&v); break;
      case SP_DO_NUMBER:
        require(&v, sp_vector_type(i->type) == i->type, "has no vector type");
        break;
      case SP_DO_GATHER:
        require(&v, operand_type(&v, i, 0) == SP_I64, "needs positions of i64");
        verify_access(&v, i, i->type);
        break;
      case SP_DO_INDEX:
      case SP_DO_LOAD:
      case SP_DO_PREFETCH: verify_access(&v, i, i->type); break;
      case SP_DO_OP: verify_op(&v, i); break;
      case SP_DO_STORE: verify_access(&v, i, operand_type(&v, i, 0)); break;
      case SP_DO_ACCUMULATE: verify_total(&v, i, operand_type(&v, i, 0)); break;
      case SP_DO_START:
      case SP_DO_TOTAL: verify_total(&v, i, i->type); break;
    }
    v.is_in_scope[v.at] = sp_gives_value(i);
  }
  require(&v, v.open.count == 0, "leaves a loop open");
}
