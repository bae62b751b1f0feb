#include "prim/passes/passes.h"

bool *sp_find_ancestors(sp_arena *arena, const sp_function *f, int result_count) {
  bool *is_ancestor = SP_NEW(arena, bool, f->value_count);
  for (int i = 0; i < result_count; i++) is_ancestor[f->results.items[i]->id] = true;
  sp_nodes nodes = sp_live_nodes(f);
  for (int i = nodes.count - 1; i >= 0; i--) {
    const sp_node *node = nodes.items[i];
    if (!sp_marks_any(is_ancestor, node->results)) continue;
    sp_mark_all(is_ancestor, node->results);
    sp_mark_all(is_ancestor, node->operands);
  }
  return is_ancestor;
}

bool sp_makes_values(const sp_node *node) {
  return !node->is_dropped && node->results.count && node->results.items[0]->node == node;
}

bool sp_marks_any(const bool *marks, sp_values values) {
  for (int i = 0; i < values.count; i++) {
    if (marks[values.items[i]->id]) return true;
  }
  return false;
}

void sp_mark_all(bool *marks, sp_values values) {
  for (int i = 0; i < values.count; i++) marks[values.items[i]->id] = true;
}
