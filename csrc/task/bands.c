#include "task/bands.h"

#include <string.h>

enum { LONGEST_PAGE = 256 };

/* With copies of these bands. The list may move. */
static bool add_page(mk_bands *list, size_t index, const mk_band *bands, size_t count, mk_error *error) {
    mk_band *items = mk_reallocate(NULL, count * sizeof *items, error);
    if (!items || !MK_PUSH(list, error, (mk_page){0})) {
        mk_free(items);
        return false;
    }
    memmove(list->items + index + 1, list->items + index, (list->count - index - 1) * sizeof(mk_page));
    list->items[index] =
        (mk_page){.items = memcpy(items, bands, count * sizeof *items), .count = count, .capacity = count};
    return true;
}

mk_bands *mk_bands_new(void *inner, mk_error *error) {
    mk_bands *list = mk_allocate(sizeof *list, error);
    if (!list) return NULL;
    *list = (mk_bands){.capacity = 1};
    if ((list->items = mk_reallocate(NULL, sizeof(mk_page), error)) &&
        add_page(list, 0, &(mk_band){0, inner}, 1, error))
        return list;
    mk_bands_free(list);
    return NULL;
}

void mk_bands_free(mk_bands *list) {
    for (size_t i = 0; i < list->count; i++) mk_free(list->items[i].items);
    mk_free(list->items);
    mk_free(list);
}

mk_place mk_band_at(const mk_bands *list, int64_t position) {
    mk_page *page = list->items;
    for (size_t count = list->count; count > 1; count -= count / 2)
        page += page[count / 2].items->start <= position ? count / 2 : 0;
    mk_band *band = page->items;
    for (size_t count = page->count; count > 1; count -= count / 2)
        band += band[count / 2].start <= position ? count / 2 : 0;
    return (mk_place){page, band};
}

bool mk_bands_add(mk_bands *list, mk_band band, mk_error *error) {
    mk_place before = mk_band_at(list, band.start);
    if (before.page->count == LONGEST_PAGE) {
        size_t index = (size_t)(before.page - list->items), half = LONGEST_PAGE / 2;
        if (!add_page(list, index + 1, before.page->items + half, half, error)) return false;
        list->items[index].count = half;
        before = mk_band_at(list, band.start);
    }
    mk_page *page = before.page;
    size_t index = (size_t)(before.band - page->items) + 1;
    if (!MK_PUSH(page, error, band)) return false;
    memmove(page->items + index + 1, page->items + index, (page->count - index - 1) * sizeof band);
    page->items[index] = band;
    return true;
}

/* Returns how many it could not. */
static size_t remove_from(mk_page *page, size_t first, size_t count) {
    size_t removed = MK_MIN(count, page->count - first);
    page->count -= removed;
    memmove(page->items + first, page->items + first + removed, (page->count - first) * sizeof(mk_band));
    return count - removed;
}

void mk_bands_remove_after(mk_bands *list, mk_place place, size_t count) {
    count = remove_from(place.page, (size_t)(place.band - place.page->items) + 1, count);
    mk_page *first = place.page + 1, *kept = first;
    for (; count && count >= kept->count; kept++) {
        count -= kept->count;
        mk_free(kept->items);
    }
    if (count) remove_from(kept, 0, count);
    if (kept == first) return;
    memmove(first, kept, (size_t)(list->items + list->count - kept) * sizeof *kept);
    list->count -= (size_t)(kept - first);
}
