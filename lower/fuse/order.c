#include "lower/fuse/order.h"

bool sp_is_among(const sp_groups *groups, const sp_group *group) {
  for (int i = groups->count - 1; i >= 0; i--) {
    if (groups->items[i] == group) return true;
  }
  return false;
}

void sp_link_groups(sp_ordering *o, sp_group *later, sp_group *earlier) {
  SP_PUSH(o->arena, &later->needs, earlier);
  SP_PUSH(o->arena, &earlier->needed_by, later);
}

static bool search_later(const sp_groups *wanted, const sp_group *group, int visit, int *budget) {
  for (int i = 0; i < group->needed_by.count; i++) {
    sp_group *later = group->needed_by.items[i];
    if (later->mark == visit) continue;
    later->mark = visit;
    if (--*budget < 0 || sp_is_among(wanted, later) || search_later(wanted, later, visit, budget))
      return true;
  }
  return false;
}

bool sp_blocks(sp_ordering *o, const sp_group *group, sp_groups wanted, int budget) {
  return search_later(&wanted, group, ++o->visit, &budget);
}

// A group may have come to need a later one, which then moves ahead of it.
sp_groups sp_sort_groups(sp_ordering *o, sp_groups all) {
  sp_groups sorted = {0}, stack = {0};
  const int opened = ++o->visit, done = ++o->visit;
  for (int i = 0; i < all.count; i++) {
    SP_PUSH(o->arena, &stack, all.items[i]);
    while (stack.count) {
      sp_group *group = stack.items[stack.count - 1];
      if (group->mark == opened && group->jobs.count) SP_PUSH(o->arena, &sorted, group);
      if (group->mark >= opened) {
        group->mark = done;
        stack.count--;
        continue;
      }
      group->mark = opened;
      for (int j = group->needs.count - 1; j >= 0; j--) {
        if (group->needs.items[j]->mark < opened) SP_PUSH(o->arena, &stack, group->needs.items[j]);
      }
    }
  }
  return sorted;
}
