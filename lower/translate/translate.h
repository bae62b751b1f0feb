// From a function of primitives to the index graph.
#pragma once

#include "lower/translate/axes.h"

typedef struct {
  sp_graph *g;
  sp_grouped *values;  // By id.
} sp_translator;

// translate.c. `f` is from sp_decompose_to_run.
void sp_translate_function(sp_graph *g, sp_arena *arena, sp_function *f);
// An operand with each of `axes` as one loop. Later users share the copy, if that takes one.
sp_grouped sp_operand_with(sp_translator *t, const sp_node *node, int operand, sp_axes axes);
sp_domain sp_dims_of(const sp_graph *g, sp_value value);
// A value whose elements are all of `def`, in order.
sp_grouped sp_in_memory(sp_graph *g, sp_def def, sp_value value);
sp_view sp_stored_operand(sp_translator *t, sp_value value);  // Contiguous.
// Adds `call`, and an output of it for each of the node's results.
void sp_add_call(sp_translator *t, const sp_node *node, sp_def call);

// control.c
void sp_translate_control(sp_translator *t, const sp_node *node);

// Each of the rest gives the value of a node's one result.

// elements.c
sp_grouped sp_translate_source(sp_translator *t, const sp_node *node);
sp_grouped sp_translate_elementwise(sp_translator *t, const sp_node *node);
sp_view sp_scalar_view(sp_graph *g, const sp_arg *literal, sp_dtype dtype);
// The elements of a value of that type as they lie in memory: bytes, for a packed one.
sp_view sp_as_stored(sp_graph *g, sp_view view, sp_dtype dtype);

// movement.c
sp_grouped sp_translate_view(sp_translator *t, const sp_node *node);
sp_grouped sp_translate_assembly(sp_translator *t, const sp_node *node);

// reductions.c
sp_grouped sp_translate_reduction(sp_translator *t, const sp_node *node);
sp_grouped sp_translate_contraction(sp_translator *t, const sp_node *node);
// Values of a type that kernels compute in, in the same order; and the way back.
sp_view sp_to_ordered(sp_graph *g, sp_view x);
sp_view sp_from_ordered(sp_graph *g, sp_view x, sp_dtype dtype);

// indexing.c
sp_grouped sp_translate_indexing(sp_translator *t, const sp_node *node);
sp_grouped sp_translate_line(sp_translator *t, const sp_node *node);
