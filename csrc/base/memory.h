/* Host memory: the one allocator, growable lists and arenas. */
#ifndef MK_BASE_MEMORY_H
#define MK_BASE_MEMORY_H

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define MK_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MK_MIN(a, b) ((a) < (b) ? (a) : (b))
#define MK_MAX(a, b) ((a) > (b) ? (a) : (b))

static inline size_t mk_round_up(size_t value, size_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

static inline int64_t mk_divide_up(int64_t value, int64_t by) {
    assert(by > 0);
    return value <= by ? value > 0 : (value + by - 1) / by;
}

/* The least power of two that is no smaller. */
static inline int64_t mk_power_of_two_above(int64_t value) {
    return value <= 1 ? 1 : (int64_t)1 << (64 - __builtin_clzll((uint64_t)value - 1));
}

/* Zeroed memory, or NULL with the error set. */
void *mk_allocate(size_t size, mk_error *error);
/* As realloc: new bytes are not zeroed, and the block survives a failure. */
void *mk_reallocate(void *block, size_t size, mk_error *error);
char *mk_duplicate(const char *string, mk_error *error);
void mk_free(void *block);

/* A growable array that starts zeroed. Free `items` when done. */
#define MK_LIST(type)           \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

/* Appends, and is false when memory ran out. The value must not touch the list as it is computed. */
#define MK_PUSH(list, error, ...)                                                                 \
    (((list)->count < (list)->capacity ||                                                         \
      mk_list_grow(&(list)->items, &(list)->capacity, sizeof(__typeof__(*(list)->items)), error)) \
         ? ((list)->items[(list)->count++] = (__VA_ARGS__), true)                                 \
         : false)

bool mk_list_grow(void *items_address, size_t *capacity, size_t item_size, mk_error *error);

/* Many small blocks that are freed together. Starts zeroed. */
typedef struct {
    struct mk_arena_chunk *chunk;
    size_t used, capacity;
} mk_arena;

void *mk_arena_allocate(mk_arena *arena, size_t size, mk_error *error); /* zeroed */
char *mk_arena_string(mk_arena *arena, const char *bytes, size_t length, mk_error *error);
void mk_arena_free(mk_arena *arena);

#endif
