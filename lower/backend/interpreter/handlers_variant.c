// The handlers for one vector extension. They call the same vector functions as compiled kernels
// do, in the same order, and so give the same bits. The build compiles this once for each
// extension.
#include "lower/backend/interpreter/machine.h"
#include "lower/runtime/vector/all.h"
#include "lower/runtime/worker.h"

#define HANDLER(name) static const sp_operation *name(const sp_operation *o, sp_machine *m)

INLINE i64 value_of(sp_invariant x, const sp_machine *m) {
  return x.is_size ? m->call->sizes[x.value] : x.value;
}

INLINE i64 element_at(const sp_operation *o, const sp_machine *m) {
  i64 at = value_of(o->offset, m);
  for (int i = 0; i < o->term_count; i++)
    at += m->at[o->terms[i].loop] * value_of(o->terms[i].stride, m);
  return at;
}

INLINE char *own_storage(const sp_operation *o, sp_machine *m) {
  return m->values[o->result] = m->call->scratch + o->storage;
}

// Values may lie in a tensor's own memory, so they are read and written with no alignment.
#define VECTOR_ACCESS(type)                                                         \
  INLINE v##type read_##type(const char *p) { return load_##type(p, 0, 1, LANES); } \
  INLINE void write_##type(char *p, v##type x) { store_##type(p, 0, 1, LANES, x); }
VECTOR_ACCESS(f32)
VECTOR_ACCESS(f64)
VECTOR_ACCESS(i32)
VECTOR_ACCESS(i64)

// Declares a cursor over an operand, and reads its next vector.
#define OPERAND(number, type)                             \
  const char *x##number = m->values[o->operands[number]]; \
  const i64 step##number = o->advances[number] * (i64)sizeof(v##type)
#define NEXT(number, type) read_##type((x##number += step##number) - step##number)
#define EACH_VECTOR(type, to, ...)                                                \
  for (char *y = to, *end = y + m->count * (i64)sizeof(v##type) / LANES; y < end; \
       y += sizeof(v##type))                                                      \
  write_##type(y, __VA_ARGS__)

// ---- Loops

INLINE void fetch_some(sp_fetches *f) {
  enum { FETCHED_BYTES = 512 };
  if (f->head == f->tail) return;
  const unsigned at = f->head % SP_FETCH_QUEUE;
  UNROLLED_FOR (i64 line = 0; line < FETCHED_BYTES; line += 64) prefetch(f->next[at], line);
  f->next[at] = moved(f->next[at], FETCHED_BYTES);
  f->head += (f->bytes[at] -= FETCHED_BYTES) <= 0;
}

enum { WORTH_QUEUING = 128 };

INLINE void queue_fetch(const sp_operation *o, sp_machine *m) {
  sp_fetches *f = &m->fetches;
  if (m->count < WORTH_QUEUING || sp_is_fixed(o->fetch_ahead, 0) || value_of(o->stride, m) != 1)
    return;
  f->head += f->tail - f->head == SP_FETCH_QUEUE;
  const unsigned at = f->tail++ % SP_FETCH_QUEUE;
  f->next[at] = moved(m->call->pointers[o->pointer],
                      (element_at(o, m) + value_of(o->fetch_ahead, m)) * o->element_bytes);
  f->bytes[at] = m->count * o->element_bytes;
}

INLINE void run_operations(const sp_operation *next, int count, sp_machine *m) {
  for (const sp_operation *end = next + count; next < end;) {
    fetch_some(&m->fetches);
    next = next->run(next, m);
  }
}

INLINE void run_body(const sp_operation *o, sp_machine *m) { run_operations(o + 1, o->length, m); }

// Returns whether the shortcut can be taken.
INLINE int place_values(const sp_shortcut *s, sp_machine *m) {
  if (m->count % LANES) return 0;
  for (int i = s->placing_count - 1; i >= 0; i--) {  // Stores come last, and may stream.
    const sp_operation *o = &s->placings[i];
    if (value_of(o->instruction.streams, m)) return 0;
    m->values[o->result] = m->call->pointers[o->pointer] + element_at(o, m) * o->element_bytes;
  }
  return 1;
}

INLINE void run_block(const sp_operation *loop, sp_machine *m) {
  const sp_shortcut *s = loop->shortcut;
  if (!place_values(s, m)) {
    run_body(loop, m);
    return;
  }
  for (int i = 0; m->count >= WORTH_QUEUING && i < s->placing_count; i++)
    queue_fetch(&s->placings[i], m);
  run_operations(s->others, s->other_count, m);
}

HANDLER(run_loop) {
  const int loop = o->instruction.loop;
  const i64 last = m->call->last[o->instruction.bound];
  for (i64 i = m->call->first[o->instruction.bound]; i < last; i++) {
    m->at[loop] = i;
    run_body(o, m);
  }
  return o + 1 + o->length;
}

// A loop that holds only a vector loop without sums. For a short row, finding its places would cost
// as much as its arithmetic, so they move on from the row before.
HANDLER(run_rows) {
  const sp_instruction *down = &o[0].instruction, *along = &o[1].instruction;
  const sp_shortcut *s = o[1].shortcut;
  const i64 last = m->call->last[down->bound];
  m->at[down->loop] = m->call->first[down->bound];
  m->at[along->loop] = m->call->first[along->bound];
  m->count = m->call->last[along->bound] - m->at[along->loop];
  const int is_short =
      m->count > 0 && m->count < WORTH_QUEUING && m->at[down->loop] < last && place_values(s, m);
  for (; is_short && m->at[down->loop] < last; m->at[down->loop]++) {
    run_operations(s->others, s->other_count, m);
    for (const sp_operation *p = s->placings; p < s->placings + s->placing_count; p++)
      m->values[p->result] =
          moved(m->values[p->result], value_of(p->row_stride, m) * p->element_bytes);
  }
  m->count = 1;
  return is_short ? o + 1 + o->length : run_loop(o, m);
}

HANDLER(run_once) {
  if (m->call->first[o->instruction.bound] < m->call->last[o->instruction.bound]) run_body(o, m);
  return o + 1 + o->length;
}

static void flush_sums(const sp_operation *o, sp_machine *m, i64 terms) {
  for (const sp_operation *inner = o + 1; inner <= o + o->length; inner++) {
    if (!inner->flush) continue;
    sp_running_total *total = &m->totals[inner->instruction.total];
    if ((total->terms += terms) < TERMS_PER_FLUSH) continue;
    inner->flush(inner, m);
    total->terms = 0;
  }
}

HANDLER(run_vector_loop) {
  const int loop = o->instruction.loop;
  const i64 last = m->call->last[o->instruction.bound];
  for (i64 chunk = m->call->first[o->instruction.bound]; chunk < last; chunk += TERMS_PER_FLUSH) {
    const i64 stop = least(chunk + TERMS_PER_FLUSH, last);
    for (i64 i = chunk; i < stop; i += SP_BLOCK_ELEMENTS) {
      m->at[loop] = i;
      m->count = least(SP_BLOCK_ELEMENTS, stop - i);
      run_block(o, m);
    }
    if (o->has_sums) flush_sums(o, m, stop - chunk);
  }
  m->count = 1;
  return o + 1 + o->length;
}

static void interpret(const sp_kernel_call *call) {
  const sp_interpreted_kernel *kernel = call->code;
  sp_machine m;
  m.call = call;
  m.values = (char **)call->scratch;
  m.totals = (sp_running_total *)(call->scratch + kernel->totals_offset);
  m.count = 1;
  m.fetches.head = m.fetches.tail = 0;
  for (const sp_operation *o = kernel->operations, *end = o + kernel->count; o < end;)
    o = o->run(o, &m);
  finish_streams();
}

// ---- Memory

#define NUMBER(type, field)                                                     \
  HANDLER(number_##type) {                                                      \
    write_##type(own_storage(o, m), splat_##type(o->instruction.number.field)); \
    return o + 1;                                                               \
  }
NUMBER(f32, real)
NUMBER(f64, real)
NUMBER(i32, integer)
NUMBER(i64, integer)

HANDLER(run_index) {
  const i64 stride = value_of(o->stride, m);
  const vi64 step = splat_i64((i64)((u64)stride * LANES));
  vi64 next = sub_i64(ramp(element_at(o, m), stride), step);
  EACH_VECTOR(i64, own_storage(o, m), next = add_i64(next, step));
  return o + 1;
}

// Runs `statement` for each vector, with `at` and `n` as a kernel's load or store has them. The
// usual strides get loops of their own.
#define EACH_PLACE(statement)                                  \
  const i64 count = m->count, stride = value_of(o->stride, m); \
  char *const base = m->call->pointers[o->pointer];            \
  i64 at = element_at(o, m), done = 0;                         \
  WHOLE_VECTORS(1, statement)                                  \
  for (; done < count; done += LANES, at += LANES * stride) {  \
    const i64 n = least(LANES, count - done), apart = stride;  \
    statement;                                                 \
  }
#define WHOLE_VECTORS(wanted, statement)                                                     \
  for (; stride == (wanted) && done + LANES <= count; done += LANES, at += LANES * stride) { \
    const i64 n = LANES, apart = wanted;                                                     \
    statement;                                                                               \
  }
#define AT_DONE(type, p) ((p) + done / LANES * (i64)sizeof(v##type))

// A contiguous block of whole vectors is used where it lies.
INLINE int stays_in_memory(const sp_operation *o, sp_machine *m) {
  if (!o->may_stay_in_memory || m->count % LANES || value_of(o->stride, m) != 1) return 0;
  m->values[o->result] = m->call->pointers[o->pointer] + element_at(o, m) * o->element_bytes;
  return 1;
}

// Comes before an op whose value is stored, so that the op can write it there itself.
HANDLER(run_aim) {
  if (value_of(o->instruction.streams, m) || !stays_in_memory(o, m)) own_storage(o, m);
  return o + 1;
}

#define LOADS(name, type)                                                         \
  HANDLER(run_load_##name) {                                                      \
    if (o->may_stay_in_memory) queue_fetch(o, m);                                 \
    if (stays_in_memory(o, m)) return o + 1;                                      \
    char *const to = own_storage(o, m);                                           \
    EACH_PLACE(write_##type(AT_DONE(type, to), load_##name(base, at, apart, n))); \
    return o + 1;                                                                 \
  }                                                                               \
  GATHERING(take, name, type)                                                     \
  GATHERING(gather, name, type)
#define GATHERING(how, name, type)                                                              \
  HANDLER(run_##how##_##name) {                                                                 \
    const gathered_axis axis = {value_of(o->instruction.axis_size, m),                          \
                                value_of(o->instruction.axis_stride, m)};                       \
    char *const to = own_storage(o, m);                                                         \
    OPERAND(0, i64);                                                                            \
    EACH_PLACE(                                                                                 \
        write_##type(AT_DONE(type, to), how##_##name(base, at, apart, n, axis, NEXT(0, i64)))); \
    return o + 1;                                                                               \
  }
#define STORES(name, type)                                                      \
  HANDLER(run_store_##name) {                                                   \
    OPERAND(0, type);                                                           \
    if (o->may_stay_in_memory &&                                                \
        x0 == m->call->pointers[o->pointer] + element_at(o, m) * step0 / LANES) \
      return o + 1;                                                             \
    EACH_PLACE(store_##name(base, at, apart, n, NEXT(0, type)));                \
    return o + 1;                                                               \
  }

// X(name, CONSTANT, the type that kernels hold it in)
#define STORED_TYPES(X) \
  X(bool, SP_BOOL, i32) \
  X(i8, SP_I8, i32)     \
  X(u8, SP_U8, i32)     \
  X(i16, SP_I16, i32)   \
  X(u16, SP_U16, i32)   \
  X(i32, SP_I32, i32)   \
  X(u32, SP_U32, i64)   \
  X(i64, SP_I64, i64)   \
  X(u64, SP_U64, i64)   \
  X(f16, SP_F16, f32) X(bf16, SP_BF16, f32) X(f32, SP_F32, f32) X(f64, SP_F64, f64)
#define LOADED_TYPES(X) STORED_TYPES(X) X(i4, SP_I4, i32) X(u4, SP_U4, i32)

#undef bool  // Here it is only ever part of a name.
#define DEFINE_LOADS(name, constant, type) LOADS(name, type)
#define DEFINE_STORES(name, constant, type) STORES(name, type)
LOADED_TYPES(DEFINE_LOADS)
STORED_TYPES(DEFINE_STORES)

HANDLER(run_stream) {
  const i64 streams = value_of(o->instruction.streams, m);
  if (!streams) return run_store_f32(o, m);
  OPERAND(0, f32);
  EACH_PLACE(((void)apart, stream_f32(base, at, 1, n, NEXT(0, f32))));
  return o + 1;
}

// ---- Arithmetic

// An op that has been aimed has no storage of its own.
INLINE char *destination(const sp_operation *o, sp_machine *m) {
  return o->storage < 0 ? m->values[o->result] : own_storage(o, m);
}

// The cheapest ops take several vectors a turn. An operand that does not advance is first repeated
// that often, so that all are read alike.
enum { TURN = 4, TURN_BYTES = TURN * sizeof(vf32) };

typedef struct {
  const char *at;
  i64 step;
} cursor;

INLINE cursor open_operand(const sp_operation *o, const sp_machine *m, int number, i64 bytes) {
  return (cursor){m->values[o->operands[number]], o->advances[number] * bytes};
}

INLINE void repeat_unless_it_advances(cursor *x, vf32 repeated[TURN]) {
  if (x->step) return;
  const vf32 same = read_f32(x->at);
  UNROLLED_FOR (int i = 0; i < TURN; i++) repeated[i] = same;
  x->at = (const char *)repeated;
}

#define READ(number, type) read_##type(x[number].at + i * (i64)sizeof(v##type))

// `first` is the type of the first of `arity` operands, and `type` that of the others.
#define OP_HANDLER(handler, cost, arity, first, type, result, value)                              \
  HANDLER(handler) {                                                                              \
    const i64 sizes[] = {sizeof(v##first), sizeof(v##type)};                                      \
    cursor x[arity];                                                                              \
    UNROLLED_FOR (int k = 0; k < (arity); k++) x[k] = open_operand(o, m, k, sizes[k > 0]);        \
    char *y = destination(o, m), *const end = y + m->count * (i64)sizeof(v##result) / LANES;      \
    vf32 repeated[arity][TURN];                                                                   \
    if ((cost) == 1 && sizeof(v##type) + sizeof(v##result) == 2 * sizeof(vf32) &&                 \
        end - y > TURN_BYTES) {                                                                   \
      UNROLLED_FOR (int k = 0; k < (arity); k++) repeat_unless_it_advances(&x[k], repeated[k]);   \
      for (; end - y >= TURN_BYTES; y += TURN_BYTES) {                                            \
        UNROLLED_FOR (i64 i = 0; i < TURN; i++) write_##result(y + i * (i64)sizeof(vf32), value); \
        UNROLLED_FOR (int k = 0; k < (arity); k++) x[k].at += TURN * x[k].step;                   \
      }                                                                                           \
    }                                                                                             \
    for (const i64 i = 0; y < end; y += sizeof(v##result)) {                                      \
      write_##result(y, value);                                                                   \
      UNROLLED_FOR (int k = 0; k < (arity); k++) x[k].at += x[k].step;                            \
    }                                                                                             \
    return o + 1;                                                                                 \
  }
#define CONVERSION(name, cost, type, result) \
  OP_HANDLER(run_##name##_##type, cost, 1, type, type, result, name##_##type(READ(0, type)))
#define OF_TWO(name, cost, type, result)                       \
  OP_HANDLER(run_##name##_##type, cost, 2, type, type, result, \
             name##_##type(READ(0, type), READ(1, type)))
#define OF_THREE(name, cost, type, first)                     \
  OP_HANDLER(run_##name##_##type, cost, 3, first, type, type, \
             name##_##type(READ(0, first), READ(1, type), READ(2, type)))

#define DEFINE_UNARY(cost, name, type, dtype) CONVERSION(name, cost, type, type)
#define DEFINE_BINARY(cost, name, type, dtype) OF_TWO(name, cost, type, type)
#define DEFINE_TERNARY(cost, name, type, dtype) OF_THREE(name, cost, type, type)
#define DEFINE_COMPARISON(cost, name, type, dtype) OF_TWO(name, cost, type, i32)
#define DEFINE_SELECTION(cost, name, type, dtype) OF_THREE(name, cost, type, i32)
#define DEFINE_TO_F32(cost, name, type, dtype) CONVERSION(name, cost, type, f32)
#define DEFINE_TO_F64(cost, name, type, dtype) CONVERSION(name, cost, type, f64)
#define DEFINE_TO_I32(cost, name, type, dtype) CONVERSION(name, cost, type, i32)
#define DEFINE_TO_I64(cost, name, type, dtype) CONVERSION(name, cost, type, i64)

INLINE vf32 sub_from_f32(vf32 x, vf32 y) { return y - x; }

#define EACH_OUTER(f, inner) f(inner, add) f(inner, sub) f(inner, mul) f(inner, sub_from)
#define DEFINE_PAIR(inner, outer)                             \
  OP_HANDLER(run_##inner##_then_##outer, 1, 3, f32, f32, f32, \
             outer##_f32(inner##_f32(READ(0, f32), READ(1, f32)), READ(2, f32)))
EACH_OUTER(DEFINE_PAIR, add)
EACH_OUTER(DEFINE_PAIR, sub)
EACH_OUTER(DEFINE_PAIR, mul)

#define FOR_F32(f, constant, name) f(constant, name, f32, SP_F32)
#define FOR_F64(f, constant, name) f(constant, name, f64, SP_F64)
#define FOR_I32(f, constant, name) f(constant, name, i32, SP_I32)
#define FOR_I64(f, constant, name) f(constant, name, i64, SP_I64)
#define FOR_FLOATS(f, constant, name) FOR_F32(f, constant, name) FOR_F64(f, constant, name)
#define FOR_INTEGERS(f, constant, name) FOR_I32(f, constant, name) FOR_I64(f, constant, name)
#define FOR_NUMBERS(f, constant, name) FOR_FLOATS(f, constant, name) FOR_INTEGERS(f, constant, name)

#define DEFINE_OP(constant, name, form, types, cost, ...) FOR_##types(DEFINE_##form, cost, name)
SP_LOOP_OPS(DEFINE_OP)

// ---- Reductions

#define ACCUMULATE_BY(op, type, ways)                                                \
  do {                                                                               \
    i64 done = 0;                                                                    \
    for (; sizeof(v##type) == sizeof(vf32) && done + (i64)TURN * LANES <= count;     \
         done += (i64)TURN * LANES) {                                                \
      UNROLLED_FOR (int i = 0; i < TURN; i++)                                        \
        accumulate_##op##_##type(&s, ways, LANES, NEXT(0, type));                    \
    }                                                                                \
    for (; done < count; done += LANES)                                              \
      accumulate_##op##_##type(&s, ways, least(LANES, count - done), NEXT(0, type)); \
  } while (0)

#define TOTALS(constant, op, type, dtype)                                                         \
  HANDLER(run_start_##op##_##type) {                                                              \
    sp_running_total *t = &m->totals[o->instruction.total];                                       \
    clear_##op##_##type((accumulator_##type *)t);                                                 \
    t->total = m->call->totals_in[o->instruction.total];                                          \
    t->terms = 0;                                                                                 \
    return o + 1;                                                                                 \
  }                                                                                               \
  HANDLER(run_accumulate_##op##_##type) {                                                         \
    accumulator_##type *kept = (accumulator_##type *)&m->totals[o->instruction.total], s = *kept; \
    const i64 count = m->count;                                                                   \
    OPERAND(0, type);                                                                             \
    if (o->ways == 1) ACCUMULATE_BY(op, type, 1);                                                 \
    if (o->ways == 2) ACCUMULATE_BY(op, type, 2);                                                 \
    if (o->ways == 4) ACCUMULATE_BY(op, type, 4);                                                 \
    *kept = s;                                                                                    \
    return o + 1;                                                                                 \
  }                                                                                               \
  HANDLER(run_flush_##op##_##type) {                                                              \
    sp_running_total *t = &m->totals[o->instruction.total];                                       \
    flush_##op##_##type((accumulator_##type *)t, o->ways, &t->total);                             \
    return o + 1;                                                                                 \
  }                                                                                               \
  HANDLER(run_finish_##op##_##type) {                                                             \
    run_flush_##op##_##type(o, m);                                                                \
    const sp_total total = m->call->totals_out[o->instruction.total] =                            \
        m->totals[o->instruction.total].total;                                                    \
    write_##type(own_storage(o, m), total_##type(total));                                         \
    return o + 1;                                                                                 \
  }

#define EACH_TOTAL(f)              \
  FOR_NUMBERS(f, COMBINE_ADD, add) \
  FOR_NUMBERS(f, COMBINE_MAX, maximum) FOR_F64(f, COMBINE_MUL, mul) FOR_I64(f, COMBINE_MUL, mul)
EACH_TOTAL(TOTALS)

// ---- The table

#define LIST_LOADS(name, constant, type)                                \
  .load[constant] = run_load_##name, .take[constant] = run_take_##name, \
  .gather[constant] = run_gather_##name,
#define LIST_STORES(name, constant, type) .store[constant] = run_store_##name,
#define LIST_NUMBER(constant, name, type, dtype) .number[dtype] = number_##type,
#define LIST_OF_TYPE(constant, name, type, dtype) \
  .ops[SP_LOOP_##constant][dtype] = run_##name##_##type,
#define LIST_OP(constant, name, form, types, ...) FOR_##types(LIST_OF_TYPE, constant, name)
#define LIST_PAIR(inner, outer) run_##inner##_then_##outer,
#define LIST_TOTALS(constant, op, type, dtype)                                       \
  .totals[constant][dtype] = {run_start_##op##_##type, run_accumulate_##op##_##type, \
                              run_flush_##op##_##type, run_finish_##op##_##type},

// clang-format off
const sp_handlers SP_OF_VARIANT(sp_handlers) = {
    .interpret = interpret, .loop = run_loop, .rows = run_rows, .vector_loop = run_vector_loop,
    .once = run_once, .index = run_index, .aim = run_aim, .stream = run_stream,
    .pairs = {{EACH_OUTER(LIST_PAIR, add)}, {EACH_OUTER(LIST_PAIR, sub)}, {EACH_OUTER(LIST_PAIR, mul)}},
    FOR_NUMBERS(LIST_NUMBER, , )
    LOADED_TYPES(LIST_LOADS)
    STORED_TYPES(LIST_STORES)
    SP_LOOP_OPS(LIST_OP)
    EACH_TOTAL(LIST_TOTALS)
};
// clang-format on
