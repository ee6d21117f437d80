#include "base/map.h"

#include <string.h>
#include <xxhash.h>

enum { FIRST_CAPACITY = 32 };

static struct mk_map_entry *entry_for(const mk_map *map, const void *key) {
    /* Addresses in one 4 KB page stay near each other, so walking a large tree in the order it was built hits the
     * cache. */
    uintptr_t address = (uintptr_t)key;
    size_t slot = (size_t)((address >> 12) * UINT64_C(0x9e3779b97f4a7c15) >> 32) + (address >> 5 & 127);
    for (size_t stride = address >> 3 | 1;; slot += stride) {
        struct mk_map_entry *entry = &map->entries[slot & (map->capacity - 1)];
        if (entry->key == key || !entry->key) return entry;
    }
}

mk_fact mk_map_get(const mk_map *map, const void *key) {
    return map->count ? entry_for(map, key)->fact : (mk_fact){.number = 0};
}

static bool grow_map(mk_map *map, mk_error *error) {
    mk_map grown = {.count = map->count, .capacity = map->capacity ? map->capacity * 4 : FIRST_CAPACITY};
    grown.entries = mk_allocate(grown.capacity * sizeof *grown.entries, error);
    if (!grown.entries) return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->entries[i].key) *entry_for(&grown, map->entries[i].key) = map->entries[i];
    mk_free(map->entries);
    *map = grown;
    return true;
}

mk_fact *mk_map_at(mk_map *map, const void *key, mk_error *error) {
    if (map->count * 2 >= map->capacity && !grow_map(map, error)) return NULL;
    struct mk_map_entry *entry = entry_for(map, key);
    if (!entry->key) {
        entry->key = key;
        map->count++;
    }
    return &entry->fact;
}

bool mk_map_set(mk_map *map, const void *key, const void *pointer, mk_error *error) {
    mk_fact *fact = mk_map_at(map, key, error);
    if (fact) fact->constant = pointer;
    return fact;
}

bool mk_map_set_number(mk_map *map, const void *key, int64_t number, mk_error *error) {
    mk_fact *fact = mk_map_at(map, key, error);
    if (fact) fact->number = number;
    return fact;
}

void mk_map_free(mk_map *map) {
    mk_free(map->entries);
    *map = (mk_map){0};
}

static mk_word **word_slot(mk_word **words, size_t capacity, const char *bytes, size_t length, uint64_t hash) {
    for (size_t slot = hash;; slot++) {
        mk_word **word = &words[slot & (capacity - 1)];
        if (!*word || ((*word)->hash == hash && (*word)->length == length && !memcmp((*word)->string, bytes, length)))
            return word;
    }
}

mk_word *mk_words_find(const mk_words *table, const char *bytes, size_t length) {
    if (!table->count) return NULL;
    return *word_slot(table->words, table->capacity, bytes, length, XXH3_64bits(bytes, length));
}

static bool grow_words(mk_words *table, mk_error *error) {
    size_t capacity = table->capacity ? table->capacity * 2 : FIRST_CAPACITY;
    mk_word **words = mk_allocate(capacity * sizeof(mk_word *), error);
    if (!words) return false;
    for (size_t i = 0; i < table->capacity; i++) {
        mk_word *word = table->words[i];
        if (word) *word_slot(words, capacity, word->string, word->length, word->hash) = word;
    }
    mk_free(table->words);
    table->words = words;
    table->capacity = capacity;
    return true;
}

mk_word *mk_words_intern(mk_words *table, const char *bytes, size_t length, mk_error *error) {
    if (table->count * 2 >= table->capacity && !grow_words(table, error)) return NULL;
    uint64_t hash = XXH3_64bits(bytes, length);
    mk_word **slot = word_slot(table->words, table->capacity, bytes, length, hash);
    if (*slot) return *slot;
    mk_word *word = mk_arena_allocate(&table->arena, sizeof *word + length + 1, error);
    if (!word) return NULL;
    word->length = length;
    word->hash = hash;
    memcpy(word->string, bytes, length);
    table->count++;
    return *slot = word;
}

void mk_words_free(mk_words *table) {
    mk_free(table->words);
    mk_arena_free(&table->arena);
    *table = (mk_words){0};
}
