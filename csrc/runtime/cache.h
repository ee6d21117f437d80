/* The disk cache: bytes under a 128-bit key, shared by every process. It never fails; it only misses. */
#ifndef MK_RUNTIME_CACHE_H
#define MK_RUNTIME_CACHE_H

#include <limits.h>

#include "base/text.h"

typedef struct {
    uint64_t high, low;
} mk_cache_key;

/* Of the strings in order, with their boundaries. */
mk_cache_key mk_cache_key_of(const char *const *parts, size_t count);
/* Fills an empty text, only with all that was stored. */
bool mk_cache_read(mk_cache_key key, mk_text *contents);
/* Makes the key's folder, and tells whether writing is worth trying. */
bool mk_cache_prepare(mk_cache_key key);
void mk_cache_write(mk_cache_key key, const char *bytes, size_t size);

typedef struct {
    char folder[PATH_MAX]; /* empty if the cache is off */
    uint64_t count, bytes;
} mk_cache_contents;

/* Counts the entries, and with `clears` removes them. Other files in the folder are left. This alone can fail. */
bool mk_cache_survey(bool clears, mk_cache_contents *found, mk_error *error);

#endif
