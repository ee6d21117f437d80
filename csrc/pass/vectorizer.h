/* Shared by the parts of the vectoriser: scalarize.c, vectorize.c (control flow, as masks) and lanes.c (expressions).
 */
#ifndef MK_PASS_VECTORIZER_H
#define MK_PASS_VECTORIZER_H

#include "pass/lowering.h"

/* A value across the lanes. A bool that varies is a mask of int32. */
typedef struct {
    mk_node *node;
    enum {
        MK_SAME,        /* a scalar */
        MK_CONSECUTIVE, /* a scalar: lane 0's, and each lane has one more */
        MK_VARYING,     /* a vector */
    } shape;
} mk_lanes;

typedef struct {
    mk_builder *b;
    mk_map facts;   /* kept from round to round: the variables that vary, and the exits' targets that are masked */
    mk_map shapes;  /* variable -> its shape in this round */
    mk_map vectors; /* variable -> the vector that stands for it */
    mk_map depths;  /* variable -> the levels around its declaration */
    mk_nodes out;
    MK_LIST(struct mk_level {
        const mk_node *target; /* a loop or a label; NULL for a branch */
        bool is_partial;       /* some lanes may be waiting at its end */
        mk_node *waiting;
    })
    levels;
    mk_node *active;      /* the mask of lanes that run; some lane always does */
    size_t farthest_exit; /* the outermost level that a masked exit has gone to */
    size_t lanes;
    bool has_float64; /* the target has */
    bool is_for_gcc;
    bool is_wide; /* some lanes have 64 bits */
    bool has_halves;
    bool divides;        /* integers, by what is not a constant */
    bool bends_integers; /* some have been clamped, wrapped or chosen */
    bool has_edges;      /* and have then served as subscripts */
    bool has_learned, gives_up;
} mk_vectorizer;

/* Whether some lanes may be idle here, and come back before `depth` levels have ended. */
bool mk_is_partial(const mk_vectorizer *z, size_t depth);
/* A conditional whose sides touch memory, as a branch. */
mk_lanes mk_branch_to_value(mk_vectorizer *z, mk_node *condition, mk_node *then, mk_node *otherwise);

mk_node *mk_scalarize(mk_builder *b, mk_node *statement);

const mk_type *mk_lanes_type(mk_vectorizer *z, const mk_type *scalar);
bool mk_is_same_in_lanes(const mk_vectorizer *z, const mk_node *node);
mk_lanes mk_lanes_of(mk_vectorizer *z, mk_node *node);
mk_node *mk_as_vector(mk_vectorizer *z, mk_lanes value);
mk_node *mk_blend(mk_vectorizer *z, mk_node *mask, mk_node *then, mk_node *otherwise);
mk_node *mk_first_active(mk_vectorizer *z, mk_node *vector);
mk_node *mk_hold_lanes(mk_vectorizer *z, mk_node *value, const char *name);
/* The vector that a variable or an element of a private array has become, or NULL for any other place. */
mk_node *mk_vector_place(mk_vectorizer *z, mk_node *place);
void mk_store_lanes(mk_vectorizer *z, mk_node *place, mk_node *value);

#endif
