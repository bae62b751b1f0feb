// Hash tables in an arena. A zeroed table is empty.
#pragma once

#include "base/arena.h"

uint64_t sp_hash(const void *bytes, size_t size, uint64_t seed);
void sp_hash128(const void *bytes, size_t size, uint64_t digest[2]);

typedef struct {
  struct sp_entry *entries;
  size_t count, capacity;
} sp_table;

// For interning: the caller hashes, and says whether an item matches its key.
void *sp_table_find(const sp_table *table, uint64_t hash,
                    bool (*matches)(const void *item, const void *key), const void *key);
void sp_table_add(sp_arena *arena, sp_table *table, uint64_t hash, void *item);

// A table from bytes, which it copies, to pointers. A missing key gives NULL.
void *sp_map_get(const sp_table *table, const void *key, size_t size);
void sp_map_set(sp_arena *arena, sp_table *table, const void *key, size_t size, const void *value);

void *sp_map_get_name(const sp_table *table, const char *name);
void sp_map_set_name(sp_arena *arena, sp_table *table, const char *name, const void *value);

// The same, keyed by a pointer's identity.
void *sp_map_get_for(const sp_table *table, const void *pointer);
void sp_map_set_for(sp_arena *arena, sp_table *table, const void *pointer, const void *value);
