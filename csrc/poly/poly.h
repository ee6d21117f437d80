/* Serial loops to a host function that launches parallel kernels. model.h describes the stages. */
#ifndef MK_POLY_POLY_H
#define MK_POLY_POLY_H

#include "ast/node.h"

/* All that a plan depends on beside the function. */
typedef struct {
    mk_dialect_id dialect;
    int cores;
    int tile; /* scales the tiles: 1 is small, 2 usual and 3 large */
    bool is_cpu;
    bool may_reorder;  /* sums and products of floats */
    bool may_delegate; /* large matrix products */
    bool may_overlap;  /* the arrays, so the loops stay in order */
} mk_poly_options;

/* A launch that is delegated stands for `c = c + scale * a * b`. Its arguments are the scale, and then for each of a, b
 * and c: an array and the subscripts, from 0, of the matrix's first element; its rows and the subscripts of the first
 * element of the second; and likewise for its columns. */

typedef struct {
    mk_node *function; /* a host function, retained */
    char *explanation;
    bool was_stored;
} mk_poly_plan;

/* `serial` is a KERNEL or a FUNCTION. The plan has its parameters and then, if it has a result, an array of one element
 * for that. `twins` is NULL, or gives for each parameter the one that stands for all that are the very same array.
 * Plans are kept in the disk cache. Free the plan after a failure too. */
bool mk_parallelize(mk_poly_plan *plan, mk_node *serial, const int *twins, const mk_poly_options *options,
                    mk_types *types, mk_error *error);
void mk_poly_plan_free(mk_poly_plan *plan);
/* A host function of the first `count` of a plan's parameters, which returns the one scalar that it leaves in the rest.
 */
mk_node *mk_poly_returning(mk_builder *b, mk_node *function, size_t count);

#endif
