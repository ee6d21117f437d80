#include "task/box.h"

#include <stdlib.h>

/* The widest stride that is narrower than `span` and divides it, or 1. */
static int64_t next_pitch(const mk_array *view, int64_t span) {
    int64_t pitch = 1;
    for (int i = 0; view && i < view->rank; i++) {
        int64_t stride = llabs(view->strides[i]), bytes = stride * (int64_t)view->type->size;
        if (stride > 1 && bytes < span && span % bytes == 0) pitch = MK_MAX(pitch, bytes);
    }
    return pitch;
}

void mk_choose_grid(mk_grid *grid, size_t size, const mk_array *view) {
    int64_t span = (int64_t)size;
    grid->depth = 0;
    do {
        int64_t pitch = grid->depth == MK_MOST_LEVELS - 1 ? 1 : next_pitch(view, span);
        grid->extents[grid->depth] = span / pitch;
        span = grid->pitches[grid->depth++] = pitch;
    } while (span > 1);
}

bool mk_refine_grid(mk_grid *grid, const mk_array *view) {
    for (int level = 0; level < grid->depth && grid->depth < MK_MOST_LEVELS; level++) {
        int64_t narrower = grid->pitches[level], span = narrower * grid->extents[level], pitch = next_pitch(view, span);
        if (pitch <= narrower || pitch % narrower) continue;
        for (int i = grid->depth++; i > level; i--) {
            grid->pitches[i] = grid->pitches[i - 1];
            grid->extents[i] = grid->extents[i - 1];
        }
        grid->pitches[level] = pitch;
        grid->extents[level] = span / pitch;
        grid->extents[level + 1] = pitch / narrower;
        return true;
    }
    return false;
}

/* Adds `times` that many bytes, digit by digit, with no carries. */
static void add_bytes(int64_t *digits, const mk_grid *grid, int64_t bytes, int64_t times) {
    int last = grid->depth - 1;
    for (int level = 0; level < last; level++) {
        int64_t pitch = grid->pitches[level];
        if (bytes < pitch) continue;
        int64_t digit = bytes == pitch ? 1 : bytes / pitch;
        digits[level] += digit * times;
        bytes -= digit * pitch;
    }
    digits[last] += bytes * times;
}

bool mk_box_around(mk_box *box, const mk_grid *grid, const mk_region *region, const mk_array *view) {
    int64_t *low = box->low, *high = box->high, bytes = (int64_t)(view ? view->type->size : region->size);
    *box = (mk_box){0};
    add_bytes(low, grid, (int64_t)region->offset, 1);
    high[grid->depth - 1] = bytes - 1;
    for (int i = 0; view && i < view->rank; i++) {
        add_bytes(high, grid, llabs(view->strides[i]) * (int64_t)view->type->size, view->shape[i] - 1);
        bytes *= view->shape[i];
    }
    for (int level = grid->depth - 1; level >= 0; level--) {
        int64_t extent = grid->extents[level], last = low[level] + high[level];
        if (last >= extent && level) {
            high[level - 1] += last / extent;
            low[level] = 0;
        }
        high[level] = MK_MIN(last + 1, extent);
    }
    return mk_box_volume(box, grid) == bytes;
}

int64_t mk_box_volume(const mk_box *box, const mk_grid *grid) {
    int64_t volume = 1;
    for (int level = 0; level < grid->depth; level++) volume *= box->high[level] - box->low[level];
    return volume;
}

bool mk_box_is_full_from(const mk_box *box, const mk_grid *grid, int level) {
    for (; level < grid->depth; level++)
        if (box->low[level] || box->high[level] != grid->extents[level]) return false;
    return true;
}
