#include "task/partition.h"

#include <string.h>

typedef struct {
    int64_t start;
    void *inner;
} band;

typedef MK_LIST(band) bands;

static void free_level(mk_partition *p, void *inner, int level) {
    if (level == p->grid.depth) {
        mk_cell_free(inner);
        p->cell_count--;
        return;
    }
    bands *list = inner;
    for (size_t i = 0; i < list->count; i++) free_level(p, list->items[i].inner, level + 1);
    mk_free(list->items);
    mk_free(list);
}

static bands *new_list(size_t capacity, mk_error *error) {
    bands *list = mk_allocate(sizeof *list, error);
    if (list && (list->items = mk_reallocate(NULL, capacity * sizeof(band), error))) {
        list->capacity = capacity;
        return list;
    }
    mk_free(list);
    return NULL;
}

bool mk_partition_start(mk_partition *partition, const mk_grid *grid, struct mk_cell *cell, mk_error *error) {
    *partition = (mk_partition){*grid, NULL, 1};
    void *inner = cell;
    for (int level = grid->depth - 1; level >= 0; level--) {
        bands *list = new_list(1, error);
        if (!list) {
            free_level(partition, inner, level + 1);
            return false;
        }
        list->items[list->count++] = (band){0, inner};
        inner = list;
    }
    partition->root = inner;
    return true;
}

void mk_partition_free(mk_partition *partition) {
    if (partition->root) free_level(partition, partition->root, 0);
    partition->root = NULL;
}

typedef struct {
    mk_partition *partition;
    const mk_box *box;
    void *owner;
    mk_pieces *pieces;
    mk_error *error;
    mk_box part;
    bool folds; /* the original lacks `new_level` */
    int new_level;
} search;

static size_t band_at(const bands *list, int64_t position) {
    size_t low = 0;
    for (size_t count = list->count; count > 1; count -= count / 2)
        low += list->items[low + count / 2].start <= position ? count / 2 : 0;
    return low;
}

static int64_t end_of(const bands *list, size_t i, int64_t extent) {
    return i + 1 < list->count ? list->items[i + 1].start : extent;
}

/* Takes `inner`, which may be NULL. After a failure it frees the list. */
static bands *add_band(search *s, bands *list, int level, int64_t start, void *inner) {
    if (inner && MK_PUSH(list, s->error, (band){start, inner})) return list;
    if (inner) free_level(s->partition, inner, level + 1);
    free_level(s->partition, list, level);
    return NULL;
}

static void *copy_level(search *s, void *inner, int level);

/* Copies the bands from `low` to `high`, and counts them from `low`. */
static bands *copy_bands(search *s, const bands *original, int level, int64_t low, int64_t high) {
    size_t first = band_at(original, low), end = band_at(original, high - 1) + 1;
    bands *list = new_list(end - first, s->error);
    for (const band *own = original->items + first; list && own < original->items + end; own++)
        list = add_band(s, list, level, MK_MAX(own->start - low, 0), copy_level(s, own->inner, level + 1));
    return list;
}

/* Makes two levels of one. The rows that lie within one of its bands are one band. */
static bands *fold(search *s, const bands *original, int level) {
    int64_t rows = s->partition->grid.extents[level], width = s->partition->grid.extents[level + 1];
    bands *list = new_list(1, s->error);
    for (int64_t row = 0; list && row < rows;) {
        list = add_band(s, list, level, row, copy_bands(s, original, level + 1, row * width, (row + 1) * width));
        row = MK_MAX(row + 1, end_of(original, band_at(original, row * width), rows * width) / width);
    }
    return list;
}

static void *copy_level(search *s, void *inner, int level) {
    const mk_grid *grid = &s->partition->grid;
    if (level == grid->depth) {
        struct mk_cell *cell = mk_cell_copy(inner, s->owner, s->error);
        s->partition->cell_count += cell != NULL;
        return cell;
    }
    return s->folds && level == s->new_level ? fold(s, inner, level) : copy_bands(s, inner, level, 0, INT64_MAX);
}

bool mk_partition_refine(mk_partition *partition, const mk_grid *grid, void *owner, mk_error *error) {
    mk_partition finer = {*grid, NULL, 0};
    search s = {&finer, .owner = owner, .error = error, .folds = true};
    while (grid->pitches[s.new_level] == partition->grid.pitches[s.new_level]) s.new_level++;
    if (!(finer.root = copy_level(&s, partition->root, 0))) return false;
    mk_partition_free(partition);
    *partition = finer;
    return true;
}

static bool cut(search *s, bands *list, size_t i, int level, int64_t position) {
    if (!MK_PUSH(list, s->error, (band){0})) return false;
    void *copy = copy_level(s, list->items[i].inner, level + 1);
    if (!copy) {
        list->count--;
        return false;
    }
    memmove(list->items + i + 2, list->items + i + 1, (list->count - i - 2) * sizeof(band));
    list->items[i + 1] = (band){position, copy};
    return true;
}

static bool find(search *s, void *inner, int level) {
    const mk_grid *grid = &s->partition->grid;
    if (level == grid->depth) return MK_PUSH(s->pieces, s->error, (mk_piece){inner, s->part});
    bands *list = inner;
    int64_t low = s->box->low[level], high = s->box->high[level];
    size_t i = band_at(list, low);
    if (s->owner && list->items[i].start < low && !cut(s, list, i++, level, low)) return false;
    for (; low < high; i++) {
        int64_t end = end_of(list, i, grid->extents[level]);
        if (s->owner && end > high && !cut(s, list, i, level, high)) return false;
        s->part.low[level] = low;
        s->part.high[level] = low = MK_MIN(end, high);
        if (!find(s, list->items[i].inner, level + 1)) return false;
    }
    return true;
}

bool mk_partition_find(mk_partition *partition, const mk_box *box, void *owner, mk_pieces *pieces, mk_error *error) {
    return find(&(search){partition, box, owner, pieces, .error = error}, partition->root, 0);
}

static void merge(mk_partition *p, bands *list, const mk_box *box, int level) {
    size_t first = band_at(list, box->low[level]);
    first += list->items[first].start < box->low[level];
    size_t end = first;
    while (end < list->count && end_of(list, end, p->grid.extents[level]) <= box->high[level]) end++;
    if (end > first + 1 && mk_box_is_full_from(box, &p->grid, level + 1)) {
        for (size_t i = first + 1; i < end; i++) free_level(p, list->items[i].inner, level + 1);
        memmove(list->items + first + 1, list->items + end, (list->count - end) * sizeof(band));
        list->count -= end - first - 1;
        end = first + 1;
    }
    for (size_t i = first; i < end && level + 1 < p->grid.depth; i++) merge(p, list->items[i].inner, box, level + 1);
}

void mk_partition_merge(mk_partition *partition, const mk_box *box) {
    merge(partition, partition->root, box, 0);
}
