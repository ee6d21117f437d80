/* A sorted list of bands, each of which lasts until the next one starts. It is kept in pages, so that adding to a long
 * list moves little. Any change makes its places stale. */
#ifndef MK_TASK_BANDS_H
#define MK_TASK_BANDS_H

#include "base/memory.h"

typedef struct {
    int64_t start;
    void *inner;
} mk_band;

typedef MK_LIST(mk_band) mk_page; /* never empty */
typedef MK_LIST(mk_page) mk_bands;

typedef struct {
    mk_page *page;
    mk_band *band; /* NULL past the last */
} mk_place;

/* Of one band, which starts at 0. */
mk_bands *mk_bands_new(void *inner, mk_error *error);
void mk_bands_free(mk_bands *list);
/* The band that has this position. */
mk_place mk_band_at(const mk_bands *list, int64_t position);
/* No band starts there yet. */
bool mk_bands_add(mk_bands *list, mk_band band, mk_error *error);
void mk_bands_remove_after(mk_bands *list, mk_place place, size_t count);

static inline mk_place mk_next_band(const mk_bands *list, mk_place place) {
    if (++place.band < place.page->items + place.page->count) return place;
    place.band = ++place.page < list->items + list->count ? place.page->items : NULL;
    return place;
}

#endif
