// The passes that rewrite the index graph before fusion, one to a file. lower/pipeline.c orders
// them.
#pragma once

#include "lower/graph/graph.h"

// A scatter of sorted values keeps the largest or the smallest, and needs no sort.
void sp_drop_sorts_of_scatters(sp_graph *g);
// A sort or a fold of which only a part is read computes only that part.
void sp_crop(sp_graph *g);
// A sum of a contraction becomes part of its depth.
void sp_absorb_sums(sp_graph *g);
// A fold becomes convolutions where it is of a contraction, and otherwise pieces or a scatter.
void sp_lower_folds(sp_graph *g);
// Padded tensors that are added up share one buffer.
void sp_merge_padded_sums(sp_graph *g);
// An integer contraction of centred bytes becomes one of the bytes themselves.
void sp_multiply_bytes(sp_graph *g, bool has_vnni);
// What depends on constants alone moves to `setup`, a graph with no inputs that runs once.
void sp_hoist_constants(sp_graph *g, sp_graph *setup);
// A contraction takes in the widening and scaling of its weight.
void sp_keep_weights_narrow(sp_graph *g);
// A contraction that a register tile would not serve becomes a product and a sum.
void sp_lower_thin_contractions(sp_graph *g);
// Orders each def's axes, and gives each contraction its rows and columns.
void sp_choose_layouts(sp_graph *g);
// Finds large values that pass only between contractions and row reductions, and forms chains.
void sp_form_chains(sp_graph *g);
// Finds the convolutions for Winograd's method, and the bytes that dot products cannot read.
void sp_choose_methods(sp_graph *g, bool allows_winograd, bool has_vnni);

// ---- Shared by those passes

// The operands of the contraction that `view` reorders, over the view's loops and then the depth.
// False unless it is such a view, and the contraction's only one.
bool sp_expose_contraction(const sp_graph *g, sp_view view, sp_view operands[2]);
// Whether the view is of a constant, with no size left to the run, so that it can be packed once.
bool sp_is_fixed_constant(sp_view view);
