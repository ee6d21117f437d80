/* The stages that make serial loops parallel, and what they share.
 *
 * host.c walks the function and hands each loop that the host meets to region.c. model.c describes the region as
 * statements with integer sets of iterations and maps to the elements that they touch; whatever is not affine is
 * swallowed by a larger statement. rename.c removes dependences that only come from reusing memory, and schedule.c
 * orders the statements in a tree of steps. kernels.c, reduce.c and product.c make its kernels, with loops.c.
 *
 * isl passes NULL through, and a region is checked for its errors once, at the end. Functions here take no reference
 * to an isl argument unless they say so; what lives as long as the region is given to it with KEEP. */
#ifndef MK_POLY_MODEL_H
#define MK_POLY_MODEL_H

#include <isl/aff.h>
#include <isl/id.h>
#include <isl/local_space.h>
#include <isl/map.h>
#include <isl/set.h>
#include <isl/space.h>
#include <isl/val.h>

#include "ast/host.h"
#include "ast/walk.h"
#include "base/text.h"
#include "poly/poly.h"
#include "poly/watch.h"

enum {
    MOST_LOOPS = 12,     /* around one statement */
    MOST_SUBSCRIPTS = 9, /* a struct's field counts as one */
    MOST_STATEMENTS = 96,
    MOST_TILED = 4,
    MOST_STRIDES = 3, /* in a subscript such as (i * n + j) * m + k */
    PARAMETER_BITS = 36,
};

typedef struct statement statement;
typedef struct step step;

/* A counted loop with affine bounds. Its dimension rises by 1: it is the counter, its negative, the steps taken,
 * or its distance from an outer counter. */
typedef struct {
    mk_node *node;
    int depth;
    int bits;            /* of the counter's magnitude */
    mk_node *origin;     /* NULL, or an outer counter from which the dimension counts */
    isl_pw_aff *counter; /* over the dimensions up to its own */
} loop;

/* An array, or a variable with one element for each iteration of the loops around it. */
typedef struct {
    mk_node *symbol;
    mk_node *original; /* the array that this is a private copy of */
    bool is_variable, is_cell, is_irregular;
    int depth;
    const loop *loops[MOST_LOOPS];
    int stride_count;
    mk_node *strides[MOST_STRIDES]; /* of a flat array that holds rows, the last first */
    /* Set by storage.c: */
    const step *home;   /* where it is declared, if it stays a variable */
    const loop *window; /* NULL, or the loop for a block of whose iterations it is a private array there */
    int rank;           /* of its temporary array, if it has one */
    mk_node *temporary, *extents[MK_MAX_RANK], *firsts[MOST_LOOPS];
} array;

typedef struct {
    mk_node *place;
    mk_op op;
    bool is_ordered;
    bool may_widen; /* an extreme that is ordered only because a store may wrap, which an int64 total would show */
    mk_node *total; /* what stands for the place in the code being made */
} reduction;

typedef struct {
    array *array;
    mk_node *place;
    isl_map *map;
    isl_set *subscripts; /* the values that they take */
    int stride_count;
    bool is_write;
    bool is_atomic; /* an addition, whose order does not matter */
    bool is_row;    /* only its subscripts are checked */
    bool is_affine;
    bool is_sure;   /* it happens in every iteration that the map has */
    bool is_direct; /* affine, and in no loop of the statement's own */
    int rank;
    int8_t slopes[MOST_SUBSCRIPTS][MOST_LOOPS];
    reduction *reduction;
} access;

/* A loop inside a statement, for estimates. */
typedef struct {
    isl_set *entries, *iterations; /* as far as they are affine */
    int unknown_loops;             /* around its body */
    uint32_t weight;               /* of that body, without its loops */
    bool is_outermost_plain;       /* of the counted loops that run to their end */
    bool is_sure;                  /* all those iterations happen */
} inner_loop;

struct statement {
    int index;    /* in the region */
    int position; /* in the source */
    int depth;
    const loop *loops[MOST_LOOPS];
    mk_node *code;
    isl_set *domain;
    isl_set *current;           /* the iterations that the code being made runs, in terms of the loops around it */
    mk_node *fixed[MOST_LOOPS]; /* for each dimension NULL, or its only value in those */
    MK_LIST(access) accesses;
    MK_LIST(reduction *) reductions;
    MK_LIST(inner_loop) inner_loops;
};

typedef struct {
    statement **items;
    int count;
} statements;

typedef struct {
    statement *source, *sink;
    const access *from, *to; /* NULL: the map is every pair of one statement's iterations */
    isl_map *map;
} dependence;

typedef struct {
    dependence *items;
    int count;
} dependences;

/* One loop of the new order. */
typedef struct {
    const loop *source;     /* NULL if it is no single loop of the user's */
    isl_aff **functions;    /* by the statement's index */
    const dependence *link; /* one that it carries, or NULL if it is parallel */
    const char *name;
    bool is_turned;                      /* it runs against its source */
    bool reduces;                        /* it carries only reductions that may be reordered */
    int cost;                            /* of running along it: 0 to 8 for each access */
    bool is_strided, is_dense, has_gaps; /* for some access of the deepest statements */
} dimension;

typedef enum {
    MAPS_SERIALLY,  /* one work-item */
    MAPS_POINTS,    /* the parallel dimensions are shared out */
    MAPS_REDUCTION, /* and those of the reductions too */
    MAPS_ITEMS,     /* as on a GPU, a CPU has one work-item for each point */
    MAPS_TILES,     /* the dimensions are not parallel but can be tiled, and tiles run as a wavefront */
    MAPS_PIECES,    /* the outermost loop is not parallel, but what it carries can be merged */
    MAPS_ON_HOST,   /* one statement, whose own loops are regions */
} mapping;

struct step {
    enum { STEP_STATEMENT, STEP_LOOP, STEP_KERNEL } kind;
    statements statements;
    step *body, *next;
    /* A loop: */
    dimension *dimension;
    bool is_vector;
    bool accumulates; /* it and the loops inside it update fixed places, which are held in variables */
    /* A kernel: */
    mapping mapping;
    int parallel_count;
    dimension *parallel[MOST_LOOPS];
    step *untiled;           /* NULL, or the same for when there are too few tiles */
    struct carried *carried; /* from piece to piece */
    struct product *product; /* if tiles of two parallel dimensions can share their operands */
};

typedef struct {
    const mk_node *loop;
    const char *text;
    enum note_kind {
        NOTE_FATE,
        NOTE_REASON, /* why the model does not have it: shown only if it has no fate */
        NOTE_REWRITE,
    } kind;
} note;

typedef struct {
    mk_builder *b;
    const mk_poly_options *options;
    const char *name;
    isl_ctx *isl;
    mk_watch watch;
    mk_arena arena;
    mk_nodes out;   /* a stack of the blocks being made */
    mk_map facts;   /* from variables.h, for the whole function */
    mk_map cells;   /* the arrays that stand for a variable */
    mk_map checked; /* the arrays whose subscripts the kernel being made must check */
    mk_node *saved; /* inside a loop of rounds.c, the host's account of nanoseconds */
    int kernel_count, parallel_count;
    MK_LIST(note) notes;
} planner;

typedef struct {
    mk_node *node;
    isl_id *id;
} parameter;

typedef struct {
    mk_node *place, *variable;
} stand_in;

typedef struct {
    planner *p;
    mk_builder *b;
    mk_node *source, *root; /* the loop as it was written, and as it is modelled */
    mk_map written, inner;  /* what it stores to; the variables that it declares */
    mk_map counters;        /* symbol -> loop, while the walk is inside */
    mk_map arrays_by_symbol;
    MK_LIST(array *) arrays;
    MK_LIST(statement *) statements;
    MK_LIST(parameter) parameters;
    MK_LIST(access) checks;   /* subscripts that belong to no statement */
    mk_nodes conditions;      /* that must hold for the parallel form to run */
    mk_node *work, *lua_time; /* the host's estimates; the second is a least one, or NULL */
    mk_nodes prologue;        /* the host's work before it */
    dependences dependences;
    MK_LIST(struct kept {
        void *object;
        int kind;
    })
    kept;
    isl_set *context; /* what is known where code is being made */
    struct sharing {  /* the loops of a reduction that several work-items share */
        const step *in_blocks, *in_turns;
        mk_node *block, *blocks, *lane, *lanes;
    } shared;
    const stand_in *stand_ins; /* for places of the source, in the code being made */
    int stand_in_count;
    int solves;      /* by isl's scheduler */
    bool is_hurried; /* a first attempt ran out of operations, so the loops keep their order and their memory */
    bool has_failed;
} region;

/* region.c */
enum { KEPT_SET, KEPT_MAP, KEPT_AFF, KEPT_PW_AFF, KEPT_ID };
/* Returns the object, or frees it and returns NULL. */
void *mk_poly_keep(region *r, void *object, int kind);
#define KEEP(r, object)                            \
    mk_poly_keep(r, object,                        \
                 _Generic(object, isl_set *        \
                          : KEPT_SET, isl_map *    \
                          : KEPT_MAP, isl_aff *    \
                          : KEPT_AFF, isl_pw_aff * \
                          : KEPT_PW_AFF, isl_id *  \
                          : KEPT_ID))
#define COPY(object)                      \
    _Generic(object, isl_set *            \
             : isl_set_copy, isl_map *    \
             : isl_map_copy, isl_aff *    \
             : isl_aff_copy, isl_pw_aff * \
             : isl_pw_aff_copy, isl_id *  \
             : isl_id_copy)(object)
bool mk_poly_has_failed(region *r);
/* Forgets isl's last error, and allows it as much work as one stage may take. */
void mk_poly_begin_stage(region *r);
/* Emits the host's code for a loop. */
void mk_poly_region(planner *p, mk_node *root);

static inline void *mk_poly_allocate(planner *p, size_t count, size_t size) {
    return mk_arena_allocate(&p->arena, MK_MAX(count, 1) * size, p->b->error);
}

/* These take their argument, and are false after an error. */
static inline bool mk_poly_no_points(isl_set *set) {
    bool is_empty = isl_set_is_empty(set) == isl_bool_true;
    isl_set_free(set);
    return is_empty;
}
static inline bool mk_poly_no_pairs(isl_map *map) {
    return mk_poly_no_points(isl_map_wrap(map));
}

/* code.c: small pieces of tree. */
void mk_poly_emit(planner *p, mk_node *code);
mk_node *mk_poly_take(planner *p, size_t mark);
mk_node *mk_poly_number(planner *p, int64_t value);
/* Declares a variable. `hold` does so unless the value is a constant or a variable already. */
mk_node *mk_poly_variable(planner *p, const char *name, mk_node *value);
mk_node *mk_poly_hold(planner *p, const char *name, mk_node *value);
/* Integer arithmetic and logic, folded. */
mk_node *mk_poly_compute(planner *p, mk_op op, mk_node *left, mk_node *right);
/* The node, or what it comes to if its operands or its condition are constant. */
mk_node *mk_poly_folded(planner *p, mk_node *node);
mk_node *mk_poly_fold_all(planner *p, mk_node *root);
mk_node *mk_poly_divide_up(planner *p, mk_node *value, mk_node *by);
/* Put what was emitted since the mark under a condition, or in a loop from 0 to just before the limit. */
void mk_poly_only_if(planner *p, size_t mark, mk_node *condition);
void mk_poly_repeat(planner *p, size_t mark, mk_node *counter, mk_node *limit, int64_t flags);
mk_node *mk_poly_replace(planner *p, mk_node *root, const mk_node *old, mk_node *replacement);
/* With variables and labels of its own, and one replacement unless `old` is NULL. */
mk_node *mk_poly_copy(planner *p, mk_node *code, const mk_node *old, mk_node *replacement);
bool mk_poly_mentions(const mk_node *root, const mk_node *symbol);
/* Its operations outside any loop. */
uint32_t mk_poly_own_weight(const mk_node *node);
/* Whether control may jump out of the statement. */
bool mk_poly_escapes(const mk_node *code);
/* Launches the body as a kernel, whose parameters are the variables and arrays that it takes from the host. */
void mk_poly_launch(planner *p, mk_node *body, const mk_node_space *space, int64_t flags);
mk_node *mk_poly_flagged(planner *p, const mk_node *launch, int64_t flag);
/* Declares an array that starts undefined. */
mk_node *mk_poly_fixed_array(planner *p, const char *name, const mk_type *element, int64_t length,
                             mk_address_space space);
mk_node *mk_poly_temporary(planner *p, const char *name, const mk_type *element, mk_node *const *extents, int rank);

/* prepare.c: the body, with small local values written out where they are used. */
mk_node *mk_poly_prepare(planner *p, mk_node *body);

/* rotate.c and unroll.c */
mk_node *mk_poly_unroll_swaps(planner *p, mk_node *body);
mk_node *mk_poly_unroll_inside(planner *p, mk_node *root);

/* host.c */
void mk_poly_host_block(planner *p, mk_node *block);
/* The same as a tree. */
mk_node *mk_poly_hosted(planner *p, mk_node *block);
/* A counted loop reads its bounds once, so the host can. */
mk_node *mk_poly_with_known_bounds(planner *p, mk_node *range);
/* Runs the control flow of a statement that is no loop on the host. */
void mk_poly_open(planner *p, mk_node *code);
/* Runs a statement in order in one work-item, with checks. Under the two conditions, which may be NULL, a GPU leaves it
 * to the host's processor, and the host waits for its faults. */
void mk_poly_run_serially(planner *p, mk_node *code, mk_node *prefers_host, mk_node *waits);

/* affine.c. `where` gives the space. A failure to convert is NULL with no error. */
isl_pw_aff *mk_poly_affine(region *r, mk_node *node, isl_set *where, int *bits);
/* The part of `where` in which the condition holds. */
isl_set *mk_poly_condition(region *r, mk_node *node, isl_set *where);
/* A flat subscript as several, the last first. Returns how many, or 0. */
int mk_poly_unflatten(region *r, mk_node *node, isl_set *where, isl_pw_aff **parts, mk_node **strides);
bool mk_poly_is_invariant(region *r, const mk_node *node);
/* A value that the host knows, or NULL. */
isl_pw_aff *mk_poly_parameter(region *r, mk_node *node, isl_set *where);

/* model.c and access.c */
/* Adds the statements of a tree, with positions that follow the given one. */
void mk_poly_model(region *r, mk_node *root, int position);
statement *mk_poly_add_statement(region *r, const statement *like, mk_node *code, isl_set *domain);
/* The iterations of an affine loop inside `where`, or NULL. Its counter is known until mk_poly_leave_loop. */
isl_set *mk_poly_enter_loop(region *r, mk_node *node, isl_set *where);
void mk_poly_leave_loop(region *r, const mk_node *node);
/* Whether part of a statement may change with one of its dimensions. */
bool mk_poly_depends_on(const region *r, const statement *s, const mk_node *code, int depth);
array *mk_poly_array(region *r, mk_node *symbol);
void mk_poly_find_accesses(region *r, statement *s);
/* If evaluating the node can fail only by subscripts that are affine, leaves them to the host's check. */
bool mk_poly_check_ahead(region *r, mk_node *node, isl_set *where);
/* NULL if they are not linear. */
isl_pw_multi_aff *mk_poly_linear_subscripts(const access *a);
void mk_poly_align_accesses(region *r);
/* Whether the subscripts that kernels do not check are in range. */
mk_node *mk_poly_in_bounds(region *r);
static inline bool mk_poly_is_proved(const access *a) {
    return a->array->is_variable || (a->is_affine && a->is_sure);
}

/* reduction.c */
/* What an assignment accumulates into, under a condition or not; or NULL. */
mk_node *mk_poly_reduced_place(const mk_node *code);
/* The operation by which an assignment accumulates, if it may do so in any order; or else CONSTANT. */
mk_op mk_poly_free_accumulation(const planner *p, const mk_node *assignment);
bool mk_poly_uses_own_variables(const region *r, const statement *s, const mk_node *node);
void mk_poly_find_reductions(region *r, statement *s);
/* The code with atomic additions for those into places that the data chooses, where a GPU may make them in any order.
 */
mk_node *mk_poly_with_atomics(region *r, const statement *s);
static inline const mk_type *mk_poly_total_type(const reduction *kind) {
    return kind->may_widen ? &mk_int64 : kind->place->type;
}
mk_node *mk_poly_identity(planner *p, const reduction *kind);
/* The statement that adds a value to a total, or does what else the reduction does. */
mk_node *mk_poly_combine(planner *p, const reduction *kind, mk_node *total, mk_node *value);

/* dependence.c */
void mk_poly_find_dependences(region *r);
int mk_poly_common_depth(const statement *a, const statement *b);
/* The pairs of the dependence that agree in their first `depth` dimensions. */
isl_map *mk_poly_within(const dependence *d, int depth);
/* The pairs that the loop at `depth` carries. */
isl_map *mk_poly_carried(const dependence *d, int depth);
static inline bool mk_poly_is_reduction(const dependence *d) {
    return d->from && d->source == d->sink && d->from->reduction && d->from->reduction == d->to->reduction;
}
static inline bool mk_poly_may_reorder(const dependence *d) {
    return mk_poly_is_reduction(d) && !d->from->reduction->is_ordered;
}

/* nest.c: the values of a dimension in the current iterations, and whether a set is a box with no gaps. */
isl_set *mk_poly_values(const statements *s, const dimension *d);
bool mk_poly_is_box(isl_set *set);
/* Whether it is convex, with no strides. */
bool mk_poly_is_plain(isl_set *set);

/* rename.c */
void mk_poly_rename(region *r);

/* explain.c */
void mk_poly_note(planner *p, const mk_node *node, const char *format, ...) MK_FORMATS(3);
void mk_poly_note_swaps(planner *p, const mk_node *node, int period);
void mk_poly_give_reason(planner *p, const mk_node *node, const char *reason);
void mk_poly_note_steps(region *r, const step *first);
void mk_poly_explain(planner *p, mk_node *body, mk_text *out);

/* stored.c: a tree as bytes, and back. */
bool mk_poly_write_tree(mk_node *root, mk_text *out, mk_error *error);
mk_node *mk_poly_read_tree(mk_builder *b, const char *bytes, size_t size);

#endif
