#include "task/partition.h"

#include "task/bands.h"

static void free_level(mk_partition *p, void *inner, int level) {
    if (level == p->grid.depth) {
        mk_cell_free(inner);
        p->cell_count--;
        return;
    }
    for (mk_place at = mk_band_at(inner, 0); at.band; at = mk_next_band(inner, at))
        free_level(p, at.band->inner, level + 1);
    mk_bands_free(inner);
}

/* The first band makes the list. Takes `inner`, which may be NULL. After a failure it frees the list. */
static mk_bands *add_band(mk_partition *p, mk_bands *list, int level, int64_t start, void *inner, mk_error *error) {
    if (inner &&
        (list ? mk_bands_add(list, (mk_band){start, inner}, error) : (list = mk_bands_new(inner, error)) != NULL))
        return list;
    if (inner) free_level(p, inner, level + 1);
    if (list) free_level(p, list, level);
    return NULL;
}

bool mk_partition_start(mk_partition *partition, const mk_grid *grid, struct mk_cell *cell, mk_error *error) {
    *partition = (mk_partition){*grid, cell, 1};
    for (int level = grid->depth - 1; level >= 0; level--)
        partition->root = add_band(partition, NULL, level, 0, partition->root, error);
    return partition->root;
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

static int64_t end_of(const mk_bands *list, mk_place at, int64_t extent) {
    const mk_band *next = mk_next_band(list, at).band;
    return next ? next->start : extent;
}

static void *copy_level(search *s, void *inner, int level);

/* Copies the bands from `low` to `high`, and counts them from `low`. */
static mk_bands *copy_bands(search *s, const mk_bands *original, int level, int64_t low, int64_t high) {
    mk_bands *list = NULL;
    mk_place at = mk_band_at(original, low);
    do {
        void *copy = copy_level(s, at.band->inner, level + 1);
        list = add_band(s->partition, list, level, MK_MAX(at.band->start - low, 0), copy, s->error);
        at = mk_next_band(original, at);
    } while (list && at.band && at.band->start < high);
    return list;
}

/* Makes two levels of one. The rows that lie within one of its bands are one band. */
static mk_bands *fold(search *s, const mk_bands *original, int level) {
    int64_t rows = s->partition->grid.extents[level], width = s->partition->grid.extents[level + 1], row = 0;
    mk_bands *list = NULL;
    do {
        mk_bands *columns = copy_bands(s, original, level + 1, row * width, (row + 1) * width);
        list = add_band(s->partition, list, level, row, columns, s->error);
        row = MK_MAX(row + 1, end_of(original, mk_band_at(original, row * width), rows * width) / width);
    } while (list && row < rows);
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

/* Parts the band at that position, and leaves `at` on whichever half has `wanted`. */
static bool cut(search *s, mk_bands *list, mk_place *at, int level, int64_t position, int64_t wanted) {
    void *copy = copy_level(s, at->band->inner, level + 1);
    if (!copy) return false;
    if (!mk_bands_add(list, (mk_band){position, copy}, s->error)) {
        free_level(s->partition, copy, level + 1);
        return false;
    }
    *at = mk_band_at(list, wanted);
    return true;
}

static bool find(search *s, void *inner, int level) {
    const mk_grid *grid = &s->partition->grid;
    if (level == grid->depth) return MK_PUSH(s->pieces, s->error, (mk_piece){inner, s->part});
    mk_bands *list = inner;
    int64_t low = s->box->low[level], high = s->box->high[level];
    mk_place at = mk_band_at(list, low);
    if (s->owner && at.band->start < low && !cut(s, list, &at, level, low, low)) return false;
    for (; at.band && low < high; at = mk_next_band(list, at)) {
        int64_t end = end_of(list, at, grid->extents[level]);
        if (s->owner && end > high && !cut(s, list, &at, level, high, low)) return false;
        s->part.low[level] = low;
        s->part.high[level] = low = MK_MIN(end, high);
        if (!find(s, at.band->inner, level + 1)) return false;
    }
    return true;
}

bool mk_partition_find(mk_partition *partition, const mk_box *box, void *owner, mk_pieces *pieces, mk_error *error) {
    return find(&(search){partition, box, owner, pieces, .error = error}, partition->root, 0);
}

static void merge(mk_partition *p, mk_bands *list, const mk_box *box, int level) {
    mk_place first = mk_band_at(list, box->low[level]);
    if (first.band->start < box->low[level]) first = mk_next_band(list, first);
    bool becomes_one = mk_box_is_full_from(box, &p->grid, level + 1);
    size_t dropped = 0;
    for (mk_place at = first; at.band && end_of(list, at, p->grid.extents[level]) <= box->high[level];
         at = mk_next_band(list, at)) {
        if (becomes_one && at.band != first.band) {
            free_level(p, at.band->inner, level + 1);
            dropped++;
        } else if (level + 1 < p->grid.depth) {
            merge(p, at.band->inner, box, level + 1);
        }
    }
    if (dropped) mk_bands_remove_after(list, first, dropped);
}

void mk_partition_merge(mk_partition *partition, const mk_box *box) {
    merge(partition, partition->root, box, 0);
}
