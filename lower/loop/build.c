// Building kernels, and asking simple things of them.
#include <string.h>

#include "lower/loop/ir.h"

int sp_add_access(sp_arena *arena, sp_kernel *kernel, const sp_access *access) {
  for (int i = 0; i < kernel->accesses.count; i++) {
    if (memcmp(&kernel->accesses.items[i], access, sizeof *access) == 0) return i;
  }
  SP_PUSH(arena, &kernel->accesses, *access);
  return kernel->accesses.count - 1;
}

int sp_add_instruction(sp_arena *arena, sp_kernel *kernel, sp_instruction instruction) {
  SP_PUSH(arena, &kernel->code, instruction);
  return kernel->code.count - 1;
}

int sp_value_operand_count(const sp_instruction *instruction) {
  sp_instruction_kind kind = instruction->kind;
  if (kind == SP_DO_OP) return sp_operand_count(instruction->op);
  return kind == SP_DO_GATHER || kind == SP_DO_STORE || kind == SP_DO_ACCUMULATE;
}

bool sp_gives_value(const sp_instruction *instruction) {
  sp_instruction_kind kind = instruction->kind;
  return kind == SP_DO_NUMBER || kind == SP_DO_INDEX || kind == SP_DO_LOAD ||
         kind == SP_DO_GATHER || kind == SP_DO_OP || kind == SP_DO_TOTAL;
}

int sp_matching_end(const sp_kernel *kernel, int loop_instruction) {
  int at = loop_instruction;
  for (int depth = 1; depth;) {
    sp_instruction_kind kind = kernel->code.items[++at].kind;
    depth += (kind == SP_DO_LOOP || kind == SP_DO_ONCE) - (kind == SP_DO_END);
  }
  return at;
}

#define HASH_ARRAY(array, seed) \
  sp_hash((array).items, (size_t)(array).count * sizeof *(array).items, seed)

void sp_hash_kernel(const sp_kernel *kernel, uint64_t digest[2]) {
  for (uint64_t i = 0; i < 2; i++) {
    uint64_t head[] = {i, (uint64_t)kernel->rank, kernel->has_tail, kernel->may_overwrite,
                       kernel->shares_across_rows};
    uint64_t hash = HASH_ARRAY(kernel->code, sp_hash(head, sizeof head, 0));
    digest[i] = HASH_ARRAY(kernel->totals, HASH_ARRAY(kernel->accesses, hash));
  }
}

int sp_code_cost(const sp_kernel *kernel, int first, int end) {
  enum { SCATTERED_COST = 12 };
  int cost = 0;
  for (const sp_instruction *i = kernel->code.items + first; i < kernel->code.items + end; i++) {
    if (i->kind == SP_DO_OP) {
      cost += sp_loop_ops[i->op].cost * (int)sp_dtypes[i->type].size / 4;
    } else if (i->kind == SP_DO_LOAD || i->kind == SP_DO_STORE) {
      const sp_access *access = &kernel->accesses.items[i->access];
      const sp_invariant stride = access->strides[kernel->rank - 1];
      const bool is_near = stride.is_size ? sp_loads_or_splats(kernel, access) : stride.value <= 2;
      cost += is_near ? 2 : SCATTERED_COST;
    } else {
      cost += i->kind == SP_DO_GATHER ? SCATTERED_COST : i->kind != SP_DO_PREFETCH;
    }
  }
  return cost;
}
