#include "prim/formats/onnx/import/sequence.h"

sp_onnx_sequence *sp_onnx_first_runs(sp_arena *arena, const sp_onnx_sequence *sequence, int count) {
  sp_onnx_sequence *first = SP_NEW(arena, sp_onnx_sequence, 1);
  for (int i = 0; i < count; i++) SP_PUSH(arena, first, sequence->items[i]);
  return first;
}

void sp_onnx_add_run(sp_arena *arena, sp_onnx_sequence *sequence, sp_onnx_run run) {
  SP_PUSH(arena, sequence, SP_COPY(arena, &run, 1));
}

bool sp_onnx_can_read(const sp_onnx_sequence *sequence, int first) {
  for (int i = first; i < sequence->count; i++) {
    if (sequence->items[i]->kind != SP_RUN_EARLIER) continue;
    *sequence->items[i]->is_missed = true;
    return false;
  }
  return true;
}

sp_dim sp_onnx_run_length(const sp_onnx_run *run) {
  if (run->kind == SP_RUN_ONE) return sp_size_of(run->data->function, 1);
  return sp_size(run->kind == SP_RUN_JOINED ? run->sizes : run->data, 0);
}

static sp_value stack_run(const sp_onnx_run *run) {
  if (run->kind == SP_RUN_ONE) return sp_unsqueeze(run->data, 0);
  if (run->kind == SP_RUN_STACKED) return run->data;
  sp_dim count = sp_onnx_run_length(run);
  sp_dim size =
      run->step ? run->step : sp_dim_div(sp_size(run->data, run->axis), sp_dim_max(count, 1));
  sp_value misfits = sp_sum(sp_cast(sp_not(sp_equal(run->sizes, size)), SP_I64), SP_AXIS(0), false);
  sp_check(misfits->function, sp_dim_eq(sp_size_from(misfits), 0),
           "the elements of the sequence must have one shape");
  sp_shape shape = sp_with_dim(sp_shape_of(run->data), run->axis, size);
  return sp_move_axis(sp_reshape(run->data, sp_insert_dim(shape, run->axis, count)), run->axis, 0);
}

sp_value sp_onnx_stack_runs(const sp_onnx_sequence *sequence, int first) {
  if (first == sequence->count) return NULL;
  sp_values stacks = {0};
  for (int i = first; i < sequence->count; i++) {
    sp_value stack = stack_run(sequence->items[i]);
    SP_PUSH(&stack->function->arena, &stacks, stack);
  }
  return sp_concat(stacks.items, stacks.count, 0);
}
