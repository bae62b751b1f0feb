// Stable sorting, of only the places that are wanted. Coarse 32-bit keys, counted in vectors, find
// the few elements that can land there; those alone are sorted exactly.
#pragma once

#include "lower/runtime/routines/lines.h"
#include "lower/runtime/vector/memory.h"

enum { MOST_BY_RANK = 128, MOST_BY_INSERTION = 32, CLOSE_ENOUGH = 8 };

typedef struct {
  u64 key;
  i64 position;
} sort_item;

// An unsigned key in sorting order: NaN is the largest, and the two zeros are equal.
INLINE u64 exact_key(i32 type, sp_total x) {
  const u64 sign = (u64)1 << 63;
  if (!is_real(type)) return (u64)x.integer ^ sign;
  const u64 bits = x.real == 0 ? 0 : (u64)x.integer;
  return __builtin_isnan(x.real) ? ~(u64)0 : bits ^ (sign | -(bits >> 63));
}

// One line, and the room to sort it in.
typedef struct {
  i32 type, flip;  // `flip` is all ones for a descending order.
  const char *at;
  i64 stride, length;
  i32 *coarse;  // Signed keys in the same order, with the greatest key after the last.
  i32 *chosen_keys;
  sort_item *items, *spare;
} sorter;

INLINE int has_exact_coarse_keys(const sorter *s) { return type_bytes(s->type) == 4; }

INLINE u64 key_at(const sorter *s, i64 i) {
  if (has_exact_coarse_keys(s)) return (u32)s->coarse[i] ^ 0x80000000;
  return exact_key(s->type, get(s->type, s->at, i * s->stride)) ^ (u64)(i64)s->flip;
}

// Of 64-bit keys, keeps the highest bits in which any differ.
static void find_wide_keys(const sorter *s) {
  u64 varying = 0, first = key_at(s, 0);
  for (i64 i = 1; i < s->length; i++) varying |= key_at(s, i) ^ first;
  const int shift = varying >> 32 ? 32 - __builtin_clzll(varying) : 0;
  for (i64 i = 0; i < s->length; i++)
    s->coarse[i] = (i32)((u32)(key_at(s, i) >> shift) ^ 0x80000000);
}

static void find_coarse_keys(const sorter *s) {
  if (!has_exact_coarse_keys(s)) find_wide_keys(s);
  for (i64 i = 0; has_exact_coarse_keys(s) && i < s->length; i += LANES) {
    vf32 x = load_f32(s->at, i * s->stride, s->stride, least(LANES, s->length - i));
    vi32 key = (vi32)x;
    if (s->type == TYPE_F32) {
      key = (vi32)abs_f32(x);
      key = where_i32(equal_f32(x, x), where_i32(x < 0, -key, key), splat_i32(__INT32_MAX__));
    }
    store_i32(s->coarse, i, 1, LANES, key ^ s->flip);
  }
  store_i32(s->coarse, s->length, 1, LANES, splat_i32(__INT32_MAX__));
}

INLINE i64 count_below(const i32 *keys, i64 length, i32 bound) {
  vi32 counts = {0};
  for (i64 i = 0; i < length; i += LANES) counts -= load_i32(keys, i, 1, LANES) < bound;
  ACROSS(add_i32, counts);
  return counts[0];
}

// A bound on keys, and how many keys lie below it.
typedef struct {
  i64 key, below;
} key_bound;

static void find_extremes(const sorter *s, key_bound *low, key_bound *high) {
  vi32 lowest = splat_i32(s->coarse[0]), highest = lowest;
  for (i64 i = 0; i < s->length; i += LANES) {
    vi32 keys = load_i32(s->coarse, i, 1, LANES);
    lowest = minimum_i32(lowest, keys);
    highest = i + LANES <= s->length
                  ? maximum_i32(highest, keys)
                  : where_i32(first_lanes(s->length - i), maximum_i32(highest, keys), highest);
  }
  ACROSS(minimum_i32, lowest);
  ACROSS(maximum_i32, highest);
  *low = (key_bound){lowest[0], 0};
  *high = (key_bound){(i64)highest[0] + 1, s->length};
}

// Narrows [low, high) around the key at `place`. Guesses by interpolation take turns with halving,
// which bounds the worst case.
static void close_in(const sorter *s, i64 place, key_bound *low, key_bound *high) {
  for (int turn = 0; high->below - low->below > CLOSE_ENOUGH && high->key - low->key > 1; turn++) {
    float target = (float)(place - low->below) + (turn % 2 ? -2.0f : 3.0f);
    float share = turn % 3 == 2 ? 0.5f : target / (float)(high->below - low->below);
    i64 key = low->key + (i64)(share * (float)(high->key - low->key));
    key = least(greatest(key, low->key + 1), high->key - 1);
    key_bound middle = {key, count_below(s->coarse, s->length, (i32)key)};
    *(middle.below <= place ? low : high) = middle;
  }
}

// Lists the elements whose keys are in [low, high), in order of position.
static i64 choose_items(const sorter *s, i64 low, i64 high) {
  i64 count = 0;
  for (i64 i = 0; i < s->length; i += LANES) {
    vi32 keys = load_i32(s->coarse, i, 1, LANES);
    vi32 is_inside = (keys >= (i32)low) & (keys <= (i32)(high - 1));
    if (i + LANES > s->length) is_inside &= first_lanes(s->length - i);
    for (u32 bits = lane_bits(is_inside); bits; bits &= bits - 1) {
      i64 position = i + __builtin_ctz(bits);
      s->chosen_keys[count] = s->coarse[position];
      s->items[count++] = (sort_item){key_at(s, position), position};
    }
  }
  store_i32(s->chosen_keys, count, 1, LANES, splat_i32(__INT32_MAX__));
  return count;
}

// An item's place is the count of those that come before it.
static const sort_item *sort_by_rank(const sorter *s, i64 count) {
  for (i64 first = 0; first < count; first += LANES) {
    vi32 keys = load_i32(s->chosen_keys, first, 1, LANES), numbers = lane_numbers() + (i32)first;
    vi32 places = {0};
    for (i32 other = 0; other < count; other++) {
      vi32 key = splat_i32(s->chosen_keys[other]);
      places -= (key < keys) | ((key == keys) & (other < numbers));
    }
    for (i64 i = 0; i < least(LANES, count - first); i++) s->spare[places[i]] = s->items[first + i];
  }
  return s->spare;
}

static const sort_item *sort_by_insertion(sort_item *items, i64 count) {
  for (i64 i = 1; i < count; i++) {
    sort_item moving = items[i];
    i64 at = i;
    for (; at > 0 && items[at - 1].key > moving.key; at--) items[at] = items[at - 1];
    items[at] = moving;
  }
  return items;
}

// By bytes from the lowest up, leaving out those that all keys share.
static const sort_item *sort_by_radix(sort_item *from, sort_item *to, i64 count) {
  u64 varying = 0;
  for (i64 i = 1; i < count; i++) varying |= from[i].key ^ from[0].key;
  for (int shift = 0; shift < 64; shift += 8) {
    if (!(varying >> shift & 255)) continue;
    i64 places[257] = {0};
    for (i64 i = 0; i < count; i++) places[(from[i].key >> shift & 255) + 1]++;
    for (int byte = 1; byte < 256; byte++) places[byte] += places[byte - 1];
    for (i64 i = 0; i < count; i++) to[places[from[i].key >> shift & 255]++] = from[i];
    sort_item *sorted = to;
    to = from;
    from = sorted;
  }
  return from;
}

static const sort_item *sort_items(const sorter *s, i64 count) {
  if (count <= MOST_BY_RANK && has_exact_coarse_keys(s)) return sort_by_rank(s, count);
  if (count <= MOST_BY_INSERTION) return sort_by_insertion(s->items, count);
  return sort_by_radix(s->items, s->spare, count);
}

static void sort_line(const sorter *s, i64 from, i64 to, i64 *order, i64 stride) {
  key_bound low = {-__INT32_MAX__ - 1, 0}, high = {(i64)__INT32_MAX__ + 1, s->length};
  find_coarse_keys(s);
  if (to - from < s->length / 2 && s->length <= __INT32_MAX__) {
    find_extremes(s, &low, &high);
    key_bound before_end = low;
    close_in(s, to - 1, &before_end, &high);
    if (before_end.below <= from) {
      low = before_end;
    } else if (from > CLOSE_ENOUGH) {
      close_in(s, from, &low, &before_end);
    }
  }
  const sort_item *sorted = sort_items(s, choose_items(s, low.key, high.key));
  for (i64 i = from; i < to; i++) order[(i - from) * stride] = sorted[i - low.below].position;
}

static void sort_share(const sp_worker *w, const void *job, int share, int shares) {
  const line_set *set = job;
  const sp_sort_launch *record = set->record;
  sorter s = {.type = record->lines.type,
              .flip = -record->is_descending,
              .stride = set->along[OF_KEYS],
              .length = set->length,
              .items = (sort_item *)w->scratch};
  s.spare = s.items + s.length;
  s.coarse = (i32 *)(s.spare + s.length);
  s.chosen_keys = s.coarse + s.length + MOST_LANES;
  for (line_group g = share_of_lines(set, share, shares); take_lines(set, 1, &g);) {
    s.at = g.at[OF_KEYS];
    sort_line(&s, w->slots[record->from], w->slots[record->to], (i64 *)g.at[OF_ORDER],
              set->along[OF_ORDER]);
  }
}

static void run_sort(const sp_worker *w, const void *data) {
  const sp_sort_launch *record = data;
  line_set set;
  read_lines(w, &record->lines, type_bytes(record->lines.type), 8, &set);
  if (w->slots[record->from] < w->slots[record->to]) share_lines(w, &set, 4, sort_share);
}
