/* Array expressions: a graph of reference-counted nodes that is computed when its values are needed. A node that has
 * been computed becomes a leaf, in place, so all that refer to it share the result.
 *
 * Constructors borrow their operands and return a new reference, or NULL with the error set. They pass NULL through. */
#ifndef MK_FUSE_EXPRESSION_H
#define MK_FUSE_EXPRESSION_H

#include "runtime/array.h"

typedef enum {
    MK_EXPRESSION_ARRAY,    /* the elements of `array`; it is among its storage's readers */
    MK_EXPRESSION_WHOLE,    /* the same, but handed to a function that subscripts it by itself */
    MK_EXPRESSION_SCALAR,   /* bytes; rank 0 */
    MK_EXPRESSION_POSITION, /* an int64: where `array`'s offset and strides would put each element */
    MK_EXPRESSION_AXES,     /* the operand, with dimensions reordered, and ones of size 1 added or dropped */
    MK_EXPRESSION_OPERATION,
    MK_EXPRESSION_CALL,      /* of `function` */
    MK_EXPRESSION_PRODUCT,   /* of two matrices: see product.h */
    MK_EXPRESSION_REDUCTION, /* see reduction.c for the operands after the first */
} mk_expression_kind;

enum { MK_LARGEST_SCALAR = 128, MK_FEW_OPERANDS = 3, MK_NO_DIMENSION = -1 };
/* A WHOLE leaf's `op`. Its strides decide a product's kernel, and so its rounding, so a copy must have the same. */
enum { MK_KEEPS_STRIDES = 1 };

typedef struct mk_expression {
    size_t references;
    mk_queue *queue;
    uint8_t kind, op;         /* op: an mk_element_op or an mk_reduction_op */
    bool is_costly;           /* something in it takes longer to compute than to read */
    bool has_call;            /* to a user's function, somewhere in it */
    uint8_t nesting, along;   /* how deep its reductions lie in each other, or more; the outermost one's dimensions */
    uint8_t reduced;          /* a bit for each dimension that a reduction runs over */
    int8_t axes[MK_MAX_RANK]; /* of AXES: where each of the operand's dimensions goes */
    uint32_t count;
    uint32_t weight, arrays; /* upper bounds on the operations and the storages below it */
    int64_t inputs;          /* the elements that its leaves hold, or more */
    uint64_t last_computed;  /* the evaluation that last worked it out without keeping it */
    uint64_t listed_at;      /* the evaluations before it became a waiting reduction */
    struct mk_visit {        /* one traversal's notes */
        uint64_t serial;
        uint32_t map, uses;
        int step;
        bool is_shared, is_kept, is_spared;
    } visit;
    const mk_type *operand_type; /* what the operands are converted to; NULL if they stay as they are */
    mk_node *function;
    struct mk_expression **operands, *few[MK_FEW_OPERANDS];
    struct mk_expression *next, **link;           /* among readers, waiting reductions or unused nodes */
    struct mk_expression *next_made, **made_link; /* among all nodes, unused ones too */
    mk_array array;                               /* every node has a type and a shape */
} mk_expression;

/* What a context keeps for its expressions. */
typedef struct mk_fusion {
    mk_expression *unused, *made;
    size_t unused_count;
    uint64_t visits, evaluations;
    mk_expression *waiting, **waiting_end; /* those that hold far more than they give, the oldest first */
    struct mk_plan *plan;
    mk_words kernels;                 /* launch.c: a recipe's bytes -> its compiled kernel */
    mk_word *recent[32];              /* by the number of steps, to save hashing */
    struct mk_multiplier *multiplier; /* whoever makes a product sets it */
    bool has_spared_readers;          /* of all that is being written just now */
} mk_fusion;

static inline mk_expression *mk_expression_retain(mk_expression *e) {
    e->references++;
    return e;
}
void mk_expression_free(mk_expression *e);
/* Takes NULL. */
static inline void mk_expression_release(mk_expression *e) {
    if (e && !--e->references) mk_expression_free(e);
}

static inline bool mk_is_leaf(const mk_expression *e) {
    return e->kind <= MK_EXPRESSION_POSITION;
}
/* A scalar needs no shape, so its bytes lie there. */
static inline void *mk_scalar_bytes(mk_expression *e) {
    return (char *)&e->array + offsetof(mk_array, shape);
}

/* The array's elements as they are now. */
mk_expression *mk_expression_of(const mk_array *array, mk_error *error);
mk_expression *mk_expression_whole(const mk_array *array, mk_error *error);
/* Of MK_LARGEST_SCALAR bytes at most. */
mk_expression *mk_expression_scalar(mk_queue *queue, const mk_type *type, const void *bytes, mk_error *error);
/* `layout` needs no storage and no type. */
mk_expression *mk_expression_position(mk_queue *queue, const mk_array *layout, mk_error *error);
/* `axes` has, for each of the operand's dimensions, one of `rank`, or MK_NO_DIMENSION to drop one of size 1. */
mk_expression *mk_expression_axes(mk_expression *operand, int rank, const int8_t *axes, mk_error *error);
/* A node over operands that broadcast together, with their common shape. `name` is for the message if they do not. */
mk_expression *mk_expression_over(mk_expression_kind kind, const char *name, const mk_type *type,
                                  mk_expression *const *operands, size_t count, mk_error *error);
/* Of a FUNCTION, with an operand for each parameter. */
mk_expression *mk_expression_call(mk_node *function, mk_expression *const *operands, size_t count, mk_error *error);

/* For a REDUCTION, once it is complete. */
void mk_expression_note_reduction(mk_expression *e);
/* Lists a reduction or a product as waiting, if it is far smaller than what it reads. Returns it. */
mk_expression *mk_expression_watch_if_small(mk_expression *e);
/* Takes the oldest one that several evaluations have not needed off its list, or returns NULL. It is likely part
 * of a history, and keeps alive all that it reads. */
mk_expression *mk_take_idle_reduction(mk_fusion *fusion, uint64_t now);

/* Makes the node a leaf on a view, and takes over the caller's reference to its storage. */
void mk_expression_settle(mk_expression *e, const mk_array *array);
/* For such a leaf that no other node has: it stops being a reader, and from now on stands for the view itself. */
void mk_expression_loosen(mk_expression *e);
static inline bool mk_is_loose(const mk_expression *e) {
    return e->kind == MK_EXPRESSION_ARRAY && !e->link;
}
/* Whether the node is too large to be built on. One that a variable holds may be the state of a loop, so it is let grow
 * less, which makes each kernel span whole steps. */
bool mk_expression_is_overgrown(mk_expression *e, bool is_named);
/* A copy of the graph, for a trial run. It shares only leaves. */
mk_expression *mk_expression_clone(mk_expression *e, mk_error *error);

#endif
