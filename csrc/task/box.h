/* A view as a box. A storage is seen as rows within planes, with pitches taken from the views that tasks use, so
 * that the tiles of a matrix or a volume are boxes which do not meet. */
#ifndef MK_TASK_BOX_H
#define MK_TASK_BOX_H

#include "runtime/array.h"

enum { MK_MOST_LEVELS = 4 };

typedef struct {
    int depth;
    int64_t pitches[MK_MOST_LEVELS], extents[MK_MOST_LEVELS]; /* in bytes, the widest first; the last pitch is 1 */
} mk_grid;

typedef struct {
    int64_t low[MK_MOST_LEVELS], high[MK_MOST_LEVELS]; /* `high` is past the end */
} mk_box;

/* `view` may be NULL. */
void mk_choose_grid(mk_grid *grid, size_t size, const mk_array *view);
/* Adds one of the view's pitches that fits among the grid's own. Is false if there is none. */
bool mk_refine_grid(mk_grid *grid, const mk_array *view);
/* The least box around the view, or without one around the region, which is not empty. Is true if it holds no more. */
bool mk_box_around(mk_box *box, const mk_grid *grid, const mk_region *region, const mk_array *view);
int64_t mk_box_volume(const mk_box *box, const mk_grid *grid);
/* Whether it spans all of this level and the narrower ones. */
bool mk_box_is_full_from(const mk_box *box, const mk_grid *grid, int level);

#endif
