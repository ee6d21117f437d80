#include "base/memory.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

void *mk_reallocate(void *block, size_t size, mk_error *error) {
    void *result = block ? realloc(block, MK_MAX(size, 1)) : malloc(MK_MAX(size, 1));
    if (!result && !error->status) error->status = MK_OUT_OF_MEMORY;
    return result;
}

void *mk_allocate(size_t size, mk_error *error) {
    void *block = mk_reallocate(NULL, size, error);
    return block ? memset(block, 0, size) : NULL;
}

char *mk_duplicate(const char *string, mk_error *error) {
    size_t size = strlen(string) + 1;
    char *copy = mk_reallocate(NULL, size, error);
    return copy ? memcpy(copy, string, size) : NULL;
}

void mk_free(void *block) {
    free(block);
}

bool mk_list_grow(void *items_address, size_t *capacity, size_t item_size, mk_error *error) {
    void *items;
    memcpy(&items, items_address, sizeof items);
    size_t wanted = *capacity ? *capacity * 2 : 16;
    items = mk_reallocate(items, wanted * item_size, error);
    if (!items) return false;
    memcpy(items_address, &items, sizeof items);
    *capacity = wanted;
    return true;
}

struct mk_arena_chunk {
    struct mk_arena_chunk *previous;
    alignas(max_align_t) char bytes[];
};

enum { FIRST_CHUNK = 960, LARGEST_CHUNK = 1 << 18 };

void *mk_arena_allocate(mk_arena *arena, size_t size, mk_error *error) {
    size = mk_round_up(MK_MAX(size, 1), alignof(max_align_t));
    if (size > arena->capacity - arena->used) {
        size_t capacity = MK_MAX(size, MK_MIN(arena->capacity * 2 + FIRST_CHUNK, LARGEST_CHUNK));
        struct mk_arena_chunk *chunk = mk_reallocate(NULL, sizeof *chunk + capacity, error);
        if (!chunk) return NULL;
        chunk->previous = arena->chunk;
        *arena = (mk_arena){chunk, 0, capacity};
    }
    void *block = arena->chunk->bytes + arena->used;
    arena->used += size;
    return memset(block, 0, size);
}

char *mk_arena_string(mk_arena *arena, const char *bytes, size_t length, mk_error *error) {
    char *copy = mk_arena_allocate(arena, length + 1, error);
    return copy ? memcpy(copy, bytes, length) : NULL;
}

void mk_arena_free(mk_arena *arena) {
    while (arena->chunk) {
        struct mk_arena_chunk *previous = arena->chunk->previous;
        mk_free(arena->chunk);
        arena->chunk = previous;
    }
    *arena = (mk_arena){0};
}
