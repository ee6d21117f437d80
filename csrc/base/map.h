/* Hash tables for side facts: one keyed by address, one by string. Both start zeroed and never remove a key. */
#ifndef MK_BASE_MAP_H
#define MK_BASE_MAP_H

#include "base/memory.h"

typedef union {
    void *pointer;
    const void *constant;
    int64_t number;
} mk_fact;

typedef struct {
    struct mk_map_entry {
        const void *key; /* NULL in an empty entry */
        mk_fact fact;
    } * entries;
    size_t count, capacity;
} mk_map;

/* Zero for a key that is absent. */
mk_fact mk_map_get(const mk_map *map, const void *key);
/* The key's fact, added as zero if absent, and valid until the next addition. NULL when memory ran out. */
mk_fact *mk_map_at(mk_map *map, const void *key, mk_error *error);
bool mk_map_set(mk_map *map, const void *key, const void *pointer, mk_error *error);
bool mk_map_set_number(mk_map *map, const void *key, int64_t number, mk_error *error);
void mk_map_free(mk_map *map);

/* An interned string with a fact. It keeps its address until the table is freed. */
typedef struct {
    mk_fact fact;
    size_t length;
    uint64_t hash;
    char string[];
} mk_word;

typedef struct {
    mk_word **words;
    size_t count, capacity;
    mk_arena arena;
} mk_words;

mk_word *mk_words_find(const mk_words *table, const char *bytes, size_t length);
mk_word *mk_words_intern(mk_words *table, const char *bytes, size_t length, mk_error *error);
void mk_words_free(mk_words *table);

#endif
