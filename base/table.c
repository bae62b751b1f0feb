#include "base/table.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

struct sp_entry {
  uint64_t hash;
  void *item;
};

uint64_t sp_hash(const void *bytes, size_t size, uint64_t seed) {
  return XXH3_64bits_withSeed(size ? bytes : "", size, seed);
}

void sp_hash128(const void *bytes, size_t size, uint64_t digest[2]) {
  XXH128_hash_t hash = XXH3_128bits(size ? bytes : "", size);
  digest[0] = hash.high64;
  digest[1] = hash.low64;
}

void *sp_table_find(const sp_table *table, uint64_t hash,
                    bool (*matches)(const void *item, const void *key), const void *key) {
  if (!table->count) return NULL;
  size_t mask = table->capacity - 1;
  for (size_t at = hash & mask; table->entries[at].item; at = (at + 1) & mask) {
    struct sp_entry entry = table->entries[at];
    if (entry.hash == hash && matches(entry.item, key)) return entry.item;
  }
  return NULL;
}

static void insert(sp_table *table, struct sp_entry entry) {
  size_t mask = table->capacity - 1, at = entry.hash & mask;
  while (table->entries[at].item) at = (at + 1) & mask;
  table->entries[at] = entry;
  table->count++;
}

void sp_table_add(sp_arena *arena, sp_table *table, uint64_t hash, void *item) {
  if (2 * table->count >= table->capacity) {
    sp_table larger = {.capacity = table->capacity ? 2 * table->capacity : 32};
    larger.entries = SP_NEW(arena, struct sp_entry, larger.capacity);
    for (size_t i = 0; i < table->capacity; i++) {
      if (table->entries[i].item) insert(&larger, table->entries[i]);
    }
    *table = larger;
  }
  insert(table, (struct sp_entry){hash, item});
}

typedef struct {
  const void *key;
  size_t size;
  const void *value;
} pair;

static bool same_key(const void *item, const void *key) {
  const pair *a = item, *b = key;
  return a->size == b->size && (!a->size || memcmp(a->key, b->key, a->size) == 0);
}

void *sp_map_get(const sp_table *table, const void *key, size_t size) {
  const pair *found = sp_table_find(table, sp_hash(key, size, 0), same_key, &(pair){key, size});
  return found ? (void *)found->value : NULL;
}

void sp_map_set(sp_arena *arena, sp_table *table, const void *key, size_t size, const void *value) {
  uint64_t hash = sp_hash(key, size, 0);
  pair *found = sp_table_find(table, hash, same_key, &(pair){key, size});
  if (!found) {
    found = SP_NEW(arena, pair, 1);
    *found = (pair){sp_arena_copy(arena, key, size, 1), size};
    sp_table_add(arena, table, hash, found);
  }
  found->value = value;
}

void *sp_map_get_name(const sp_table *table, const char *name) {
  return sp_map_get(table, name, strlen(name));
}

void sp_map_set_name(sp_arena *arena, sp_table *table, const char *name, const void *value) {
  sp_map_set(arena, table, name, strlen(name), value);
}

void *sp_map_get_for(const sp_table *table, const void *pointer) {
  return sp_map_get(table, &pointer, sizeof pointer);
}

void sp_map_set_for(sp_arena *arena, sp_table *table, const void *pointer, const void *value) {
  sp_map_set(arena, table, &pointer, sizeof pointer, value);
}
