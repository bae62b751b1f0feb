// A program in Paddle's IR, as its file has it.
#pragma once

#include "prim/formats/paddle/paddle.h"

enum { SP_PADDLE_FIRST_VERSION = 1, SP_PADDLE_LAST_VERSION = 4 };
enum { SP_PADDLE_MAX_BYTES = 32 << 20, SP_PADDLE_MAX_NESTING = 16 };

typedef enum {
  SP_PADDLE_NOTHING,
  SP_PADDLE_TENSOR,
  SP_PADDLE_LIST,   // A fixed count of tensors.
  SP_PADDLE_ARRAY,  // Tensors that are appended while the program runs.
} sp_paddle_kind;

typedef struct {
  sp_paddle_kind kind;
  sp_tensor tensor;   // With no data, and -1 for a dynamic dim.
  int count;          // Of a list's tensors.
  const char *lacks;  // What symprim lacks to have this type, or NULL.
} sp_paddle_type;

typedef struct sp_paddle_value {
  sp_paddle_type type;
  const struct sp_paddle_block *home;
  // The value itself or, for the result of an op that works in place, the one that it changed.
  struct sp_paddle_value *storage;
  bool is_used, is_weight, stops_gradient;

  // What the storage holds at this point of the import: a tensor, a list of them, or none.
  sp_arg held;
  bool is_ready;                     // False if it depends on something that was refused.
  struct sp_paddle_growth *in_loop;  // Of an array, inside a loop that appends to it.
} sp_paddle_value;

typedef SP_ARRAY(sp_paddle_value *) sp_paddle_values;

typedef struct {
  const char *name;   // Without "pd_op.", and without the "_" of an op that works in place.
  const char *layer;  // The path of the layer that made it, or NULL.
  const char *lacks;  // An attribute's type, if symprim lacks it.
  int number;         // From 1, in the file's order.
  SP_ARRAY(sp_arg) attributes;
  sp_paddle_values inputs, results;  // An input that is left out is NULL.
  SP_ARRAY(struct sp_paddle_block *) blocks;
} sp_paddle_op;

typedef struct sp_paddle_block {
  sp_paddle_values arguments;
  SP_ARRAY(sp_paddle_op *) ops;
  bool is_open;  // It is being decoded, and so its values may be used.
} sp_paddle_block;

typedef struct {
  const char *name;
  sp_paddle_value *value;
  bool is_trainable;
} sp_paddle_weight;

typedef struct {
  sp_paddle_block *block;
  SP_ARRAY(sp_paddle_weight) weights;
  bool has_gradients;  // False if it was saved with every op's gradient stopped.
} sp_paddle_program;

// decode.c
sp_paddle_program sp_paddle_decode(sp_arena *arena, sp_bytes json);

// weights.c: gives each weight its value, from the .pdiparams beside `path`.
void sp_paddle_read_weights(sp_function *f, sp_arena *arena, sp_paddle_program *program,
                            const char *path);
