// A contraction may give far more elements than it reads, as attention's scores do. That value, and
// what is computed from it element by element, is *wide*. Its last axis is the *keys*, and the
// others are its rows. The row reductions and contractions that read a wide value are its *exits*.
//
// If nothing else reads it, it need never be whole: exits are gathered into chains, and each chain
// gets its own copy of the wide values that it needs, for one tile of rows at a time. An exit that
// cannot run with the earlier ones, as in a backward pass, starts a new chain, which so computes
// those values again.
#pragma once

#include "lower/prepare/prepare.h"

// Wide values that meet belong to one family.
typedef struct sp_family {
  struct sp_family *parent;
  bool escapes, is_worthwhile;
  struct sp_forming_chain *latest;
} sp_family;

typedef struct {
  sp_family *family;  // Of a wide def, or of an exit.
  int wide_operand;   // Of an exit; or -1.
  struct sp_forming_chain *chain;
  sp_view *operands;               // Of an exit: those that it gets once every chain is made.
  int axis_of_loop[SP_MAX_LOOPS];  // Of an exit: the chain's axis for each of its loops, or -1.
  const struct sp_forming_chain *needs;  // The latest chain that it was found to depend on.
} sp_chain_facts;

typedef struct sp_forming_chain {
  sp_defs exits;
  const sp_domain *domain;  // The rows and then the keys.
  sp_table wide;            // Each wide def's index over that domain, once an exit has reached it.
  sp_chain *made;
  const sp_domain *inner_domain;  // With the chain's symbols.
  sp_table copies, originals;
} sp_forming_chain;

typedef struct {
  sp_graph *g;
  sp_defs defs;
  sp_chain_facts *facts;
  SP_ARRAY(sp_forming_chain *) chains;
  sp_forming_chain *current;
  sp_table visible[2], seen;
} sp_chainer;

static inline sp_chain_facts *sp_facts_of(const sp_chainer *c, const sp_def *def) {
  return &c->facts[def->id];
}

static inline bool sp_is_wide(const sp_chainer *c, const sp_def *def) {
  return sp_facts_of(c, def)->family && sp_facts_of(c, def)->wide_operand < 0;
}

static inline sp_family *sp_root_family(sp_family *f) {
  while (f->parent) f = f->parent;
  return f;
}

// wide.c
void sp_find_wide_values(sp_chainer *c);

// assign.c
void sp_assign_exits(sp_chainer *c);
// Sets `needs` for each def below `end` that depends on the chain, and clears it for the others.
void sp_mark_dependents(const sp_chainer *c, const sp_forming_chain *chain, int end);
const void *sp_view_key(const sp_chainer *c, sp_view view, size_t *size);
// An exit's wide operand, over a domain with the chain's axes.
sp_view sp_wide_operand(const sp_chainer *c, const sp_def *exit, const sp_domain *domain);

// copy.c. Over the current chain's own symbols the copies become its members. Over its real extents
// they do not.
sp_view sp_copy_for_chain(sp_chainer *c, sp_view x);

// masks.c: gives the current chain its visible keys, if the others can change no exit.
void sp_find_visible_keys(sp_chainer *c);
