// The steps that call a core of lower/runtime/cores.h, with their sizes in the order that it reads
// them.
#include "lower/host/cpu.h"
#include "lower/lower.h"

#define CORE_NUMBER(p, name) sp_function_number(p, (sp_plan_function){#name, NULL, name})

typedef struct {
  sp_step_builder s;
  sp_planner *p;
  const sp_node *node;
  int count;
  sp_value values[3];  // One for each pointer.
} call;

static void add_constant(call *c, int64_t value) { sp_add_size(&c->s, sp_slot_of(c->p, value)); }
static void add_dim(call *c, sp_dim dim) { sp_add_size(&c->s, sp_slot_for_dim(c->p, dim)); }
static const sp_view *view_of(const call *c, sp_value value) {
  return sp_plan_of(&c->p->lowering, value)->view;
}
static int times(sp_planner *p, int a, int b) { return sp_slot_op(p, PLAN_MUL, a, b); }

static int core_type(sp_dtype dtype) {
  static const int types[SP_DTYPE_COUNT] = {CORE_ONE_BYTE,  CORE_ONE_BYTE, CORE_ONE_BYTE,
                                            CORE_I32,       CORE_I64,      CORE_TWO_BYTES,
                                            CORE_TWO_BYTES, CORE_F32,      CORE_F64};
  return types[dtype];
}

static void point_at(call *c, sp_value value) {
  sp_shape shape = sp_shape_of(value);
  sp_plan_size_limit(c->p, shape.dims, shape.rank, 1);
  sp_add_pointer(&c->s, view_of(c, value)->region->buffer, view_of(c, value)->offset);
  if (c->count < SP_COUNT(c->values)) c->values[c->count++] = value;
}

static void point_at_all(call *c, bool results_too) {
  for (int i = 0; i < c->node->operands.count; i++) {
    if (sp_core_reads(c->node, i)) point_at(c, c->node->operands.items[i]);
  }
  for (int i = 0; results_too && i < c->node->results.count; i++)
    point_at(c, c->node->results.items[i]);
}

static void add_shape(call *c, sp_shape shape) {
  add_constant(c, shape.rank);
  for (int axis = 0; axis < shape.rank; axis++) add_dim(c, shape.dims[axis]);
}

// A shape with the strides of each pointer.
typedef struct {
  sp_shape shape;
  int pointers;
  sp_dim strides[3][SP_MAX_RANK];
} layout;

static layout layout_of(const call *c, sp_value x, sp_shape shape) {
  layout l = {shape, 1};
  for (int axis = 0; axis < shape.rank; axis++) l.strides[0][axis] = view_of(c, x)->strides[axis];
  return l;
}

static bool continues_last_axis(const layout *merged, const layout *l, int axis) {
  bool continues = true;
  for (int i = 0; continues && i < l->pointers; i++) {
    continues = merged->strides[i][merged->shape.rank - 1] ==
                sp_dim_mul(l->strides[i][axis], l->shape.dims[axis]);
  }
  return continues;
}

// Axes are merged where the strides allow, for a long last one. At least one remains.
static void add_layout(call *c, const layout *l) {
  layout merged = {0};
  sp_append_dim(&merged.shape, sp_size_of(c->p->f, 1));
  for (int axis = 0; axis < l->shape.rank; axis++) {
    sp_dim size = l->shape.dims[axis], *last = &merged.shape.dims[merged.shape.rank - 1];
    if (sp_dim_is(size, 1)) continue;
    if (sp_dim_is(*last, 1) || continues_last_axis(&merged, l, axis)) {
      *last = sp_dim_mul(*last, size);
    } else {
      sp_append_dim(&merged.shape, size);
    }
    for (int i = 0; i < l->pointers; i++)
      merged.strides[i][merged.shape.rank - 1] = l->strides[i][axis];
  }
  add_shape(c, merged.shape);
  for (int i = 0; i < l->pointers; i++) {
    for (int axis = 0; axis < merged.shape.rank; axis++) add_dim(c, merged.strides[i][axis]);
  }
}

// A dim of 1 may stand against a larger one, and then has a stride of 0.
static sp_dim broadcast_stride(const call *c, sp_value value, int axis) {
  return sp_dim_select(sp_dim_eq(sp_size(value, axis), 1), sp_size_of(c->p->f, 0),
                       view_of(c, value)->strides[axis]);
}

static void plan_matmul(call *c) {
  sp_planner *p = c->p;
  sp_value result = c->node->results.items[0];
  int rank = result->rank;
  sp_shape batch = sp_shape_of(result);
  batch.rank -= 2;
  sp_dim depth = sp_size(c->values[0], -1);
  // Vector operations: each does 8 multiply-adds, and two run at once.
  int elements = sp_slot_product(p, batch.dims, rank),
      work = sp_slot_ceiling(p, times(p, elements, sp_slot_for_dim(p, depth)), sp_slot_of(p, 8));
  int tasks =
      sp_slot_op(p, PLAN_MIN, PLAN_WORKERS_SLOT,
                 sp_slot_op(p, PLAN_FIRST,
                            sp_slot_ceiling(p, sp_slot_op(p, PLAN_ADD, work, sp_slot_of(p, 1)),
                                            sp_slot_of(p, 2 * (int64_t)PLAN_LEAST_WORK)),
                            PLAN_WORKERS_SLOT));
  sp_add_size(&c->s, tasks);
  add_constant(c, core_type(result->dtype));
  add_dim(c, sp_size(result, -2));
  add_dim(c, sp_size(result, -1));
  add_dim(c, depth);
  sp_add_size(&c->s, sp_slot_product(p, batch.dims, batch.rank));
  for (int i = 0; i < 6; i++) add_dim(c, view_of(c, c->values[i / 2])->strides[rank - 2 + i % 2]);
  add_shape(c, batch);
  for (int i = 0; i < 3; i++) {
    for (int axis = 0; axis < batch.rank; axis++)
      add_dim(c, broadcast_stride(c, c->values[i], axis));
  }
  int function =
      result->dtype == SP_F32 ? sp_function_number(p, (sp_plan_function){"sp_core_matmul_f32", NULL,
                                                                         sp_this_cpu()->matmul_f32})
      : result->dtype == SP_F64
          ? sp_function_number(
                p, (sp_plan_function){"sp_core_matmul_f64", NULL, sp_this_cpu()->matmul_f64})
          : CORE_NUMBER(p, sp_core_integer_matmul);
  sp_end_step(&c->s, function, tasks, work, sp_slot_of(p, MATMUL_SCRATCH));
}

typedef struct {
  int function;
  bool flag;
  int axis;  // -1 for none.
  sp_dim length, extras[LINE_STRIDES - LINE_EXTRAS];
  sp_shape others;  // The shape that the lines fill.
  int scratch_per_element;
} line_work;

// A pointer's tensor may have no axis in the line's place, or two.
static void add_lines(call *c, const line_work *w) {
  add_constant(c, core_type(c->node->dtype));
  add_constant(c, w->flag);
  add_dim(c, w->length);
  sp_add_size(&c->s, sp_slot_product(c->p, w->others.dims, w->others.rank));
  for (int i = 0; i < SP_COUNT(w->extras); i++) add_dim(c, w->extras[i]);
  for (int i = 0; i < 3; i++)
    add_dim(c, i < c->count && w->axis >= 0 && c->values[i]->rank > w->others.rank
                   ? view_of(c, c->values[i])->strides[w->axis]
                   : NULL);
  layout others = {w->others, c->count};
  for (int i = 0; i < c->count; i++) {
    const sp_dim *strides = view_of(c, c->values[i])->strides;
    int line_axes = c->values[i]->rank - w->others.rank;
    for (int axis = 0; axis < w->others.rank; axis++)
      others.strides[i][axis] = strides[axis + (axis >= w->axis ? line_axes : 0)];
  }
  add_layout(c, &others);
}

static void end_lines(call *c, const line_work *w) {
  sp_planner *p = c->p;
  int lines = sp_slot_product(p, w->others.dims, w->others.rank),
      length = sp_slot_for_dim(p, w->length);
  sp_end_step(&c->s, w->function, sp_slot_ceiling(p, lines, sp_slot_of(p, LINES_PER_TASK)),
              times(p, lines, times(p, length, sp_slot_of(p, 4))),
              times(p, length, sp_slot_of(p, w->scratch_per_element)));
}

// How far along the axis a value is read: all the way, unless its one use is a slice, as in topk.
// A later stage's slice may end at a size that is not known yet.
static sp_dim read_length(const sp_lowering *l, sp_value value, int axis) {
  const sp_value_plan *plan = sp_plan_of(l, value);
  const sp_node *user = plan->last_user;
  bool is_sliced = plan->uses == 1 && user && sp_is_op(user, "slice") &&
                   sp_plan_of(l, user->results.items[0])->stage == plan->stage;
  for (int i = 0; is_sliced && i < sp_attr(user, "axes")->count; i++) {
    sp_dim end = sp_attr(user, "ends")->as.items[i].as.dim;
    if (end && sp_attr(user, "axes")->as.items[i].as.integer == axis) return end;
  }
  return sp_size(value, axis);
}

static void plan_lines(call *c) {
  sp_planner *p = c->p;
  const sp_node *node = c->node;
  sp_value x = c->values[0];
  line_work w = {.axis = (int)sp_int_attr(node, "axis")};
  w.length = sp_size(x, w.axis);
  w.others = sp_remove_dim(sp_shape_of(x), w.axis);
  if (sp_is_op(node, "linear_scan")) {
    w.function = CORE_NUMBER(p, sp_core_linear_scan);
    w.flag = sp_flag_attr(node, "reverse");
  } else if (sp_is_op(node, "argsort")) {
    w.function = CORE_NUMBER(p, sp_core_argsort);
    w.flag = sp_flag_attr(node, "descending");
    w.extras[0] = read_length(&p->lowering, node->results.items[0], w.axis);
    w.scratch_per_element = 32;
  } else if (sp_is_op(node, "put_along_axis")) {
    w.function = CORE_NUMBER(p, sp_core_put_along_axis);
    w.flag = sp_attr_is(node, "reduce", "add");
    w.extras[0] = sp_size_of(p->f, core_type(x->dtype));
    w.extras[1] = sp_size(node->results.items[0], w.axis);
  } else if (sp_is_op(node, "fold")) {
    w = (line_work){
        CORE_NUMBER(p, sp_core_fold),
        false,
        w.axis,
        w.length,
        {sp_size(x, w.axis + 1), view_of(c, x)->strides[w.axis + 1], sp_size_attr(node, "step"),
         sp_size_attr(node, "dilation"), sp_size_attr(node, "length")},
        sp_remove_dim(w.others, w.axis)};
  } else {
    w.function = sp_is_op(node, "cummax") ? CORE_NUMBER(p, sp_core_cummax)
                                          : CORE_NUMBER(p, sp_core_reduce_argmax);
  }
  add_lines(c, &w);
  end_lines(c, &w);
}

static void plan_reduce_as(call *c) {
  sp_value x = c->values[0];
  line_work w = {CORE_NUMBER(c->p, sp_core_reduce_as), .axis = -1,
                 .others = sp_shape_of(c->values[1])};
  sp_shape summed = sp_shape_of(x);
  for (int axis = 0; axis < x->rank; axis++) {
    summed.dims[axis] =
        sp_dim_select(sp_dim_eq(w.others.dims[axis], 1), summed.dims[axis], sp_size_of(c->p->f, 1));
  }
  w.length = sp_dim_product(&c->p->f->shapes, summed.dims, summed.rank);
  add_lines(c, &w);
  layout line = layout_of(c, x, summed);
  add_layout(c, &line);
  end_lines(c, &w);
}

static void end_single_task(call *c, int function) {
  sp_end_step(&c->s, function, sp_slot_of(c->p, 1), sp_slot_of(c->p, 0), sp_slot_of(c->p, 0));
}

static int expect_answer(call *c) {
  c->s.step.answer = sp_new_slot(c->p);
  sp_new_slot(c->p);
  return c->s.step.answer;
}

static void plan_range_check(call *c) {
  sp_value x = c->values[0];
  add_constant(c, core_type(x->dtype));
  add_dim(c, sp_numel(x));
  for (int i = 1; i <= 2; i++) add_dim(c, c->node->args[i].as.dim);
  layout indices = layout_of(c, x, sp_shape_of(x));
  add_layout(c, &indices);
  expect_answer(c);
  end_single_task(c, CORE_NUMBER(c->p, sp_core_check_range));
}

static void plan_nonzero(call *c, bool counts) {
  add_dim(c, sp_numel(c->values[0]));
  add_shape(c, sp_shape_of(c->values[0]));
  if (counts) sp_set_symbol_slot(c->p, c->node->results.items[0]->dims[0], expect_answer(c));
  end_single_task(
      c, counts ? CORE_NUMBER(c->p, sp_core_count_nonzero) : CORE_NUMBER(c->p, sp_core_nonzero));
}

// Its sizes are the dims of its operands and results.
static void plan_opaque(call *c) {
  const sp_values *lists[] = {&c->node->operands, &c->node->results};
  for (int i = 0; i < 2; i++) {
    for (int j = 0; j < lists[i]->count; j++) add_shape(c, sp_shape_of(lists[i]->items[j]));
  }
  SP_PUSH(c->p->arena, &c->p->opaque_calls, c->node);
  end_single_task(c, ~(c->p->opaque_calls.count - 1));
}

void sp_plan_core(sp_planner *p, const sp_job *job) {
  const sp_node *node = job->node;
  sp_value first = (node->operands.count ? &node->operands : &node->results)->items[0];
  call c = {sp_begin_step(p), p, node, .values = {first, first, first}};
  point_at_all(&c, job->computes);
  if (node->op == &sp_bind_statement) {
    add_constant(&c, core_type(c.values[0]->dtype));
    sp_set_symbol_slot(p, node->args[1].as.dim, expect_answer(&c));
    end_single_task(&c, CORE_NUMBER(p, sp_core_read_size));
  } else if (sp_is_op(node, "nonzero")) {
    plan_nonzero(&c, !job->computes);
  } else if (sp_is_opaque(node->op)) {
    plan_opaque(&c);
  } else if (node->op == &sp_check_range_statement) {
    plan_range_check(&c);
  } else {
    (sp_is_op(node, "matmul")      ? plan_matmul
     : sp_is_op(node, "reduce_as") ? plan_reduce_as
                                   : plan_lines)(&c);
  }
}

// With one block the kernel has written the result itself, and there are no tasks.
void sp_plan_combine(sp_planner *p, const sp_sink *sink, sp_allocation *partials, int groups,
                     int blocks, int width) {
  call c = {sp_begin_step(p), p};
  sp_add_allocation_pointer(&c.s, partials, sp_slot_of(p, 0));
  sp_add_pointer(&c.s, sink->access->buffer, sink->access->offset);
  add_constant(&c, core_type(sink->value->type));
  add_constant(&c, sp_is_maximum(sink));
  sp_add_size(&c.s, blocks);
  sp_add_size(&c.s, width);
  int tasks = times(p, groups, sp_slot_ceiling(p, width, sp_slot_of(p, COLUMNS_PER_TASK)));
  sp_end_step(&c.s, CORE_NUMBER(p, sp_core_combine_blocks),
              times(p, tasks, sp_slot_op(p, PLAN_LESS, sp_slot_of(p, 1), blocks)),
              times(p, times(p, groups, blocks), width), sp_slot_of(p, 0));
}
