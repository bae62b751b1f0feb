// Equalities are solved exactly, by Euclid's algorithm on columns. Inequalities go by
// Fourier-Motzkin elimination, and each is rounded to its tightest integer form.
#include "symshape/linear.h"

#include <stdlib.h>
#include <string.h>

typedef enum { OPEN, INFEASIBLE, GAVE_UP } outcome;

static void copy_row(const sp_system *system, sp_row *to, const sp_row *from) {
  memmove(to, from, offsetof(sp_row, cells) + (size_t)system->width * sizeof(int64_t));
}

void sp_add_row(sp_system *system, const sp_row *row) {
  if (system->count < SP_MAX_ROWS) copy_row(system, &system->rows[system->count++], row);
}

static void remove_row(sp_system *system, int index) {
  copy_row(system, &system->rows[index], &system->rows[--system->count]);
}

// out = p * a + q * b
static bool mix(int width, sp_row *out, int64_t p, const sp_row *a, int64_t q, const sp_row *b) {
  for (int v = 0; v < width; v++) {
    int64_t x, y;
    if (!sp_try_multiply(p, a->cells[v], &x) || !sp_try_multiply(q, b->cells[v], &y) ||
        !sp_try_add(x, y, &out->cells[v])) {
      return false;
    }
  }
  return true;
}

// g * x + k >= 0 is x + k // g >= 0; g * x + k == 0 needs g to divide k.
static outcome tighten(sp_system *system) {
  for (int i = system->count - 1; i >= 0; i--) {
    sp_row *row = &system->rows[i];
    int64_t common = 0, constant = row->cells[0];
    for (int v = 1; v < system->width && common != 1; v++) {
      if (row->cells[v]) common = sp_gcd(row->cells[v], common);
    }
    if (common == 0) {
      if (row->is_equality ? constant != 0 : constant < 0) return INFEASIBLE;
      remove_row(system, i);
    } else if (common > 1) {
      if (row->is_equality && constant % common != 0) return INFEASIBLE;
      for (int v = 0; v < system->width; v++)
        row->cells[v] = sp_floor_quotient(row->cells[v], common);
    }
  }
  return OPEN;
}

static int smallest_variable(const sp_system *system, const sp_row *row) {
  int best = 0;
  for (int v = 1; v < system->width; v++) {
    if (row->cells[v] && (!best || llabs(row->cells[v]) < llabs(row->cells[best]))) best = v;
  }
  return best;
}

// A change of variables that leaves the equality's other coefficients smaller than the pivot's.
static outcome reduce_columns(sp_system *system, const sp_row *equality, int pivot) {
  for (int v = 1; v < system->width; v++) {
    int64_t times = v == pivot ? 0 : equality->cells[v] / equality->cells[pivot], change;
    for (int i = 0; i < system->count && times; i++) {
      int64_t *cells = system->rows[i].cells;
      if (!sp_try_multiply(-times, cells[pivot], &change) ||
          !sp_try_add(cells[v], change, &cells[v])) {
        return GAVE_UP;
      }
    }
  }
  return OPEN;
}

static outcome use_equality(sp_system *system, int index) {
  sp_row equality;
  copy_row(system, &equality, &system->rows[index]);
  int pivot = smallest_variable(system, &equality);
  if (llabs(equality.cells[pivot]) != 1) return reduce_columns(system, &equality, pivot);
  remove_row(system, index);
  for (int i = system->count - 1; i >= 0; i--) {
    sp_row *row = &system->rows[i];
    int64_t times = -row->cells[pivot] * equality.cells[pivot];
    if (times && !mix(system->width, row, 1, row, times, &equality)) remove_row(system, i);
  }
  return OPEN;
}

static bool is_parallel(int width, const sp_row *a, const sp_row *b, int sign) {
  for (int v = 1; v < width; v++) {
    if (a->cells[v] != sign * b->cells[v]) return false;
  }
  return true;
}

// Keeps the tighter of two parallel inequalities, and finds opposite ones that meet or cross.
static outcome compare_rows(sp_system *system) {
  for (int i = 0; i < system->count; i++) {
    sp_row *a = &system->rows[i];
    for (int j = system->count - 1; j > i; j--) {
      const sp_row *b = &system->rows[j];
      if (is_parallel(system->width, a, b, 1)) {
        a->cells[0] = sp_least(a->cells[0], b->cells[0]);
        remove_row(system, j);
      }
    }
    for (int j = 0; j < i; j++) {
      const sp_row *b = &system->rows[j];
      if (a->cells[0] > -b->cells[0] || !is_parallel(system->width, a, b, -1)) continue;
      if (a->cells[0] < -b->cells[0]) return INFEASIBLE;
      a->is_equality = true;
    }
  }
  return OPEN;
}

// The variable that adds the fewest rows. Elimination loses nothing if all its lower bounds, or all
// its upper ones, have coefficient 1, so those go first.
static int cheapest_variable(const sp_system *system) {
  int best = 0, best_cost = 0;
  for (int v = 1; v < system->width; v++) {
    int bounds[2] = {0};
    bool coarse[2] = {false};
    for (int i = 0; i < system->count; i++) {
      int64_t cell = system->rows[i].cells[v];
      bounds[cell < 0] += cell != 0;
      coarse[cell < 0] |= llabs(cell) > 1;
    }
    int cost = bounds[0] * bounds[1] - bounds[0] - bounds[1] + (coarse[0] && coarse[1] ? 1000 : 0);
    if (bounds[0] + bounds[1] > 0 && (!best || cost < best_cost)) {
      best = v;
      best_cost = cost;
    }
  }
  return best;
}

static void eliminate(sp_system *system, int v) {
  int count = system->count;
  for (int i = 0; i < count; i++) {
    const sp_row *lower = &system->rows[i];
    for (int j = 0; j < count && lower->cells[v] > 0; j++) {
      const sp_row *upper = &system->rows[j];
      sp_row row;
      row.is_equality = false;
      if (upper->cells[v] < 0 &&
          mix(system->width, &row, -upper->cells[v], lower, lower->cells[v], upper)) {
        sp_add_row(system, &row);
      }
    }
  }
  for (int i = count - 1; i >= 0; i--) {
    if (system->rows[i].cells[v]) remove_row(system, i);
  }
}

static int find_equality(const sp_system *system) {
  for (int i = 0; i < system->count; i++) {
    if (system->rows[i].is_equality) return i;
  }
  return -1;
}

static outcome step(sp_system *system) {
  if (tighten(system) == INFEASIBLE) return INFEASIBLE;
  if (system->count == 0) return GAVE_UP;
  if (find_equality(system) < 0 && compare_rows(system) == INFEASIBLE) return INFEASIBLE;
  int equality = find_equality(system);
  if (equality >= 0) return use_equality(system, equality);
  eliminate(system, cheapest_variable(system));
  return OPEN;
}

bool sp_is_infeasible(sp_system *system, int64_t *budget) {
  outcome result = OPEN;
  while (result == OPEN && *budget > 0) {
    *budget -= (int64_t)(system->count + 1) * (system->count + system->width);
    result = step(system);
  }
  return result == INFEASIBLE;
}
