// From the loop IR to the interpreter's operations, with a place in scratch for each value.
#include "lower/backend/backend.h"

typedef struct {
  sp_arena *arena, *scratch;
  const sp_handlers *handlers;
  const sp_kernel *kernel;
  SP_ARRAY(sp_operation) operations;
  sp_operation *pending;  // For each instruction: its operation, with its operands.
  int *last_use, *storage;
  const sp_instruction **aims;  // The store that each op does itself, or NULL.
  bool *is_block, *is_fetched;  // The second is by access.
  sp_ints free_blocks[2];       // Of 32-bit and of 64-bit elements.
  int bytes;
} translator;

static int value_bytes(sp_dtype type, bool is_block) {
  return is_block ? SP_BLOCK_ELEMENTS * (int)sp_dtypes[type].size : SP_WIDEST_VECTOR_BYTES;
}

static int totals_offset(const sp_kernel *kernel) {
  return (int)round_up(kernel->code.count * (int64_t)sizeof(char *), 64);
}

static int tables_bytes(const sp_kernel *kernel) {
  return totals_offset(kernel) + kernel->totals.count * (int)sizeof(sp_running_total);
}

static int64_t scratch_bytes(const sp_kernel *kernel) {
  int64_t bytes = tables_bytes(kernel);
  for (int at = 0; at < kernel->code.count; at++) {
    if (sp_gives_value(&kernel->code.items[at]))
      bytes += value_bytes(kernel->code.items[at].type, true);
  }
  return bytes;
}

// A block's place is used again once its value is dead, so that the live ones stay in the cache.
static int place_value(translator *t, int at) {
  const sp_dtype type = t->kernel->code.items[at].type;
  sp_ints *spare = &t->free_blocks[sp_dtypes[type].size == 8];
  if (t->is_block[at] && spare->count) return spare->items[--spare->count];
  t->bytes += value_bytes(type, t->is_block[at]);
  return t->bytes - value_bytes(type, t->is_block[at]);
}

static void release_operands(translator *t, int at) {
  for (int operand = 0; operand < t->pending[at].operand_count; operand++) {
    const int value = t->pending[at].operands[operand];
    if (!t->is_block[value] || t->last_use[value] != at) continue;
    t->last_use[value] = -1;
    SP_PUSH(t->scratch, &t->free_blocks[sp_dtypes[t->kernel->code.items[value].type].size == 8],
            t->storage[value]);
  }
}

static const sp_access *access_of(const translator *t, const sp_instruction *i) {
  return &t->kernel->accesses.items[i->access];
}

static void set_address(const translator *t, sp_operation *o, const sp_access *access) {
  SP_ARRAY(sp_address_term) terms = {0};
  for (int loop = 0; loop < t->kernel->rank; loop++) {
    if (!sp_is_fixed(access->strides[loop], 0))
      SP_PUSH(t->arena, &terms, (sp_address_term){loop, access->strides[loop]});
  }
  o->terms = terms.items;
  o->term_count = terms.count;
  o->pointer = access->pointer;
  o->element_bytes = (int)sp_dtypes[access->dtype].size;
  o->offset = access->offset;
  o->stride = access->strides[t->kernel->rank - 1];
  if (t->kernel->rank > 1) o->row_stride = access->strides[t->kernel->rank - 2];
  o->may_stay_in_memory =
      access->dtype == sp_vector_type(access->dtype) && !t->kernel->may_overwrite;
}

// The store that an op may do itself: one that comes in the same block.
static const sp_instruction *store_to_aim_at(const translator *t, int at) {
  const sp_kernel *kernel = t->kernel;
  if (kernel->code.items[at].kind != SP_DO_OP || !t->is_block[at] || kernel->may_overwrite)
    return NULL;
  for (const sp_instruction *i = &kernel->code.items[at]; i <= &kernel->code.items[t->last_use[at]];
       i++) {
    if (i->kind == SP_DO_STORE && i->operands[0] == at &&
        access_of(t, i)->dtype == kernel->code.items[at].type)
      return i;
  }
  return NULL;
}

static void choose_total_handler(const translator *t, sp_operation *o) {
  const sp_instruction *i = &o->instruction;
  const sp_accumulator *total = &t->kernel->totals.items[i->total];
  const sp_combiner combiner = total->op == SP_LOOP_ADD   ? COMBINE_ADD
                               : total->op == SP_LOOP_MUL ? COMBINE_MUL
                                                          : COMBINE_MAX;
  const __typeof__(t->handlers->totals[0][0]) *set = &t->handlers->totals[combiner][total->type];
  o->ways = total->ways;
  o->run = i->kind == SP_DO_START   ? set->start
           : i->kind == SP_DO_TOTAL ? set->finish
                                    : set->accumulate;
  if (i->kind == SP_DO_ACCUMULATE && sp_is_flushed(total)) o->flush = set->flush;
}

static void choose_handler(const translator *t, sp_operation *o) {
  const sp_handlers *h = t->handlers;
  const sp_instruction *i = &o->instruction;
  switch (i->kind) {
    case SP_DO_LOOP: o->run = i->loop == t->kernel->rank - 1 ? h->vector_loop : h->loop; return;
    case SP_DO_ONCE: o->run = h->once; return;
    case SP_DO_NUMBER: o->run = h->number[i->type]; return;
    case SP_DO_OP:
      if (!o->run)
        o->run =
            h->ops[i->op][t->kernel->code.items[i->operands[sp_operand_count(i->op) - 1]].type];
      return;
    case SP_DO_START:
    case SP_DO_ACCUMULATE:
    case SP_DO_TOTAL: choose_total_handler(t, o); return;
    case SP_DO_INDEX: o->run = h->index; break;
    case SP_DO_LOAD: o->run = h->load[access_of(t, i)->dtype]; break;
    case SP_DO_GATHER:
      o->run = (o->advances[0] ? h->gather : h->take)[access_of(t, i)->dtype];
      break;
    case SP_DO_STORE:
      o->run = sp_is_fixed(i->streams, 0) ? h->store[access_of(t, i)->dtype] : h->stream;
      break;
    case SP_DO_END:
    case SP_DO_PREFETCH: return;
  }
  set_address(t, o, access_of(t, i));
  if (i->kind == SP_DO_STORE) o->may_stay_in_memory &= t->aims[i->operands[0]] != NULL;
}

// The first load of something that moves with the outermost loop fetches the next row of it, or the
// next block if there is only one row.
static void plan_fetch(translator *t, sp_operation *o) {
  const sp_access *access = access_of(t, &o->instruction);
  if (t->is_fetched[o->instruction.access] || sp_is_fixed(access->strides[0], 0)) return;
  t->is_fetched[o->instruction.access] = true;
  o->fetch_ahead = t->kernel->rank > 1 ? o->row_stride : sp_fixed(SP_BLOCK_ELEMENTS);
}

static void add_operation(translator *t, int at) {
  const sp_instruction *i = &t->kernel->code.items[at], *store = store_to_aim_at(t, at);
  sp_operation o = t->pending[at];
  if (o.result != at) return;
  for (int operand = 0; operand < o.operand_count; operand++)
    o.advances[operand] = t->is_block[o.operands[operand]];
  if (sp_gives_value(i)) o.storage = t->storage[at] = place_value(t, at);
  choose_handler(t, &o);
  if (i->kind == SP_DO_LOAD && t->is_block[at]) plan_fetch(t, &o);
  if (store) {
    sp_operation aim = {
        .run = t->handlers->aim, .result = at, .storage = o.storage, .instruction = *i};
    aim.instruction.streams = store->streams;
    set_address(t, &aim, access_of(t, store));
    SP_PUSH(t->scratch, &t->operations, aim);
    o.storage = -1;
    t->aims[at] = store;
  }
  if (o.run) SP_PUSH(t->scratch, &t->operations, o);
  release_operands(t, at);
}

static bool only_places(const translator *t, const sp_operation *o) {
  return (o->instruction.kind == SP_DO_LOAD || o->run == t->handlers->aim) &&
         o->may_stay_in_memory && sp_is_fixed(o->stride, 1);
}

static const sp_shortcut *find_shortcut(const translator *t, const sp_operation *loop) {
  SP_ARRAY(sp_operation) placings = {0}, others = {0};
  for (const sp_operation *o = loop + 1; o <= loop + loop->length; o++) {
    const sp_instruction *i = &o->instruction;
    const sp_instruction *aimed = i->kind == SP_DO_STORE ? t->aims[i->operands[0]] : NULL;
    if (only_places(t, o)) {
      SP_PUSH(t->scratch, &placings, *o);
    } else if (!aimed || aimed->access != i->access || !o->may_stay_in_memory ||
               !sp_is_fixed(o->stride, 1)) {
      SP_PUSH(t->scratch, &others, *o);
    }
  }
  const sp_shortcut shortcut = {SP_COPY(t->arena, placings.items, placings.count),
                                SP_COPY(t->arena, others.items, others.count), placings.count,
                                others.count};
  return SP_COPY(t->arena, &shortcut, 1);
}

static bool holds_only_a_vector_loop(const translator *t, const sp_operation *loop) {
  return loop->run == t->handlers->loop && loop->length && loop[1].shortcut &&
         loop[1].length == loop->length - 1 && !loop->has_sums;
}

// Adds the instructions from `at` to the END of their loop, or of the kernel. Returns where that
// is.
static int add_body(translator *t, int at, bool is_block) {
  for (; at < t->kernel->code.count && t->kernel->code.items[at].kind != SP_DO_END; at++) {
    const sp_instruction *i = &t->kernel->code.items[at];
    const int first = t->operations.count;
    t->is_block[at] = is_block;
    add_operation(t, at);
    if (i->kind != SP_DO_LOOP && i->kind != SP_DO_ONCE) continue;
    at = add_body(t, at + 1, i->kind == SP_DO_LOOP && i->loop == t->kernel->rank - 1);
    sp_operation *loop = &t->operations.items[first];
    loop->length = t->operations.count - first - 1;
    for (int inner = 1; inner <= loop->length; inner++) loop->has_sums |= loop[inner].flush != NULL;
    if (loop->run == t->handlers->vector_loop) loop->shortcut = find_shortcut(t, loop);
    if (holds_only_a_vector_loop(t, loop)) loop->run = t->handlers->rows;
  }
  return at;
}

// Its place among the ops that pair up, or -1.
static int pair_number(const sp_instruction *i) {
  if (i->kind != SP_DO_OP || i->type != SP_F32) return -1;
  return i->op == SP_LOOP_ADD ? 0 : i->op == SP_LOOP_SUB ? 1 : i->op == SP_LOOP_MUL ? 2 : -1;
}

// An op takes in one that only it uses, in the same loop. That one's operation then has no result.
static void pair_up(translator *t, int at, int loop_start, const int *uses) {
  const sp_instruction *code = t->kernel->code.items, *outer = &code[at];
  for (int side = 0; side < 2 && pair_number(outer) >= 0 && !t->kernel->may_overwrite; side++) {
    const int inner = outer->operands[side];
    if (inner < loop_start || uses[inner] > 1 || pair_number(&code[inner]) < 0 ||
        t->pending[inner].run)
      continue;
    const int how = side && outer->op == SP_LOOP_SUB ? SP_PAIR_OUTERS - 1 : pair_number(outer);
    t->pending[at] = (sp_operation){
        .run = t->handlers->pairs[pair_number(&code[inner])][how],
        .result = at,
        .operands = {code[inner].operands[0], code[inner].operands[1], outer->operands[!side]},
        .operand_count = 3,
        .instruction = *outer};
    t->pending[inner] = (sp_operation){.result = -1};
    return;
  }
}

static void find_operands(translator *t) {
  const sp_instruction *code = t->kernel->code.items;
  const int count = t->kernel->code.count;
  int *uses = SP_NEW(t->scratch, int, count);
  for (int at = 0; at < count; at++) {
    sp_operation *o = &t->pending[at];
    *o = (sp_operation){
        .result = at, .operand_count = sp_value_operand_count(&code[at]), .instruction = code[at]};
    for (int i = 0; i < o->operand_count; i++) uses[o->operands[i] = code[at].operands[i]]++;
  }
  for (int at = 0, loop_start = 0; at < count; at++) {
    if (code[at].kind <= SP_DO_END) loop_start = at;
    pair_up(t, at, loop_start, uses);
  }
  for (int at = 0; at < count; at++) {
    for (int i = 0; i < t->pending[at].operand_count; i++)
      t->last_use[t->pending[at].operands[i]] = at;
  }
}

static const sp_interpreted_kernel *translate(sp_arena *scratch, const sp_kernel *kernel,
                                              const sp_loaded_code *code) {
  const int count = kernel->code.count;
  translator t = {.arena = code->arena,
                  .scratch = scratch,
                  .handlers = sp_prebuilt_for(code->extension)->handlers,
                  .kernel = kernel,
                  .pending = SP_NEW(scratch, sp_operation, count),
                  .is_fetched = SP_NEW(scratch, bool, kernel->accesses.count),
                  .last_use = SP_NEW(scratch, int, count),
                  .storage = SP_NEW(scratch, int, count),
                  .is_block = SP_NEW(scratch, bool, count),
                  .aims = SP_NEW(scratch, const sp_instruction *, count),
                  .bytes = tables_bytes(kernel)};
  find_operands(&t);
  add_body(&t, 0, false);
  const sp_interpreted_kernel translated = {
      SP_COPY(code->arena, t.operations.items, t.operations.count), t.operations.count,
      totals_offset(kernel)};
  return SP_COPY(code->arena, &translated, 1);
}

static void load(sp_arena *scratch, const sp_kernel *const *kernels, int count,
                 sp_loaded_code *code, sp_plan_kernel *loaded) {
  for (int i = 0; i < count; i++)
    loaded[i] = (sp_plan_kernel){sp_prebuilt_for(code->extension)->handlers->interpret,
                                 translate(scratch, kernels[i], code)};
}

const sp_back_end sp_interpreter_back_end = {.scratch_bytes = scratch_bytes, .load = load};
