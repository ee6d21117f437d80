/* A statement like that of a matrix product: it accumulates into one place along one loop, and each value that it reads
 * serves a whole row or a whole column of two parallel loops. */
#ifndef MK_POLY_PRODUCT_H
#define MK_POLY_PRODUCT_H

#include "poly/generate.h"

enum { ROWS, COLUMNS, DEPTH, AXES, MOST_OPERANDS = 4 };

typedef struct {
    mk_node *node;
    int axis; /* ROWS or COLUMNS: the one that it may vary along */
    bool lies_along_depth;
} operand;

typedef struct product {
    statement *statement;
    const dimension *axes[AXES];
    int operand_count;
    operand operands[MOST_OPERANDS];
    bool is_delegated; /* when it is large */
} product;

/* product.c */
/* Part of the statement where the axes have these values. */
mk_node *mk_poly_product_part(region *r, const product *x, mk_node *code, mk_node *const values[AXES]);
/* tiles.c. `spans` are those of the axes. */
void mk_poly_emit_tiles(region *r, const step *kernel, const grid *g, const interval spans[AXES]);

#endif
