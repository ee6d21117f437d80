/* A storage cut into boxes that do not meet, each with a cell. At each level of the grid it is a sorted list of bands,
 * so finding one tile among many is a binary search for each dimension. */
#ifndef MK_TASK_PARTITION_H
#define MK_TASK_PARTITION_H

#include "task/box.h"

struct mk_cell;
/* The owner of the cells defines these. */
struct mk_cell *mk_cell_copy(struct mk_cell *cell, void *owner, mk_error *error);
void mk_cell_free(struct mk_cell *cell);

typedef struct {
    mk_grid grid;
    void *root; /* a list of bands, each with a list or, at the last level, a cell */
    size_t cell_count;
} mk_partition;

typedef struct {
    struct mk_cell *cell;
    mk_box box;
} mk_piece;
typedef MK_LIST(mk_piece) mk_pieces;

/* Into one box. It takes the cell, even if it fails. */
bool mk_partition_start(mk_partition *partition, const mk_grid *grid, struct mk_cell *cell, mk_error *error);
void mk_partition_free(mk_partition *partition);
/* Takes a grid that has one more pitch, and keeps a copy of the same cell for each byte. */
bool mk_partition_refine(mk_partition *partition, const mk_grid *grid, void *owner, mk_error *error);

/* Appends the cells that the box meets, each with the part of the box that it has. With an `owner` it first cuts cells
 * along the box's faces, so that they lie within it. */
bool mk_partition_find(mk_partition *partition, const mk_box *box, void *owner, mk_pieces *pieces, mk_error *error);
/* Makes fewer cells of those within the box, which must be alike. */
void mk_partition_merge(mk_partition *partition, const mk_box *box);

#endif
