/* From a region's steps to code. Each loop that is made becomes a parameter of the statements' current iterations, so
 * isl is only ever asked for one loop, one condition or one value at a time. */
#ifndef MK_POLY_GENERATE_H
#define MK_POLY_GENERATE_H

#include <isl/ast.h>

#include "poly/model.h"

/* Variables or constants. The count is 0 if there is nothing. */
typedef struct {
    mk_node *first, *count;
} interval;

/* What to go back to when a loop is finished. */
typedef struct {
    statements statements;
    isl_set *context;
    statement *saved;
} scope;

/* bounds.c. These take their set, and know what the region's context does. */
mk_node *mk_poly_expression(region *r, isl_ast_expr *expression);
/* Whether the set has any point. */
mk_node *mk_poly_any(region *r, isl_set *set);
/* From the least to the greatest value in one dimension. */
interval mk_poly_interval(region *r, isl_set *set, int position, const char *name);

/* At least its number of points, as a float64. */
mk_node *mk_poly_volume(region *r, isl_set *set);
/* These take nothing. */
/* Fills in the missing coordinates of the first current iteration, as far as part of the statement needs them. */
void mk_poly_first_point(region *r, const statement *s, const mk_node *code, mk_node **coordinates);
/* The value of a source loop's own dimension. */
mk_node *mk_poly_along(region *r, const dimension *d, mk_node *value);

/* A variable, a constant, or a sum of them. */
isl_pw_aff *mk_poly_known(region *r, mk_node *symbol, isl_set *where);
scope mk_poly_enter(region *r, statements s);
void mk_poly_leave(region *r, scope entered);
/* Keeps the iterations in which the dimension lies between two variables, which may be one. */
void mk_poly_confine(region *r, statements s, const dimension *d, mk_node *first, mk_node *last);
/* Adds to the context that the variable is one of these values, or between two of them. Takes the set. */
void mk_poly_assume_within(region *r, mk_node *symbol, isl_set *values, bool is_exact);

/* storage.c */
/* Decides where each variable lives. Returns the elements of the largest temporary array as a float64, or NULL. */
mk_node *mk_poly_place_variables(region *r, const step *first);
void mk_poly_make_temporaries(region *r);
void mk_poly_declare_variables(region *r, const step *home);
/* Tells the variables that are arrays for a block of this dimension where its source loop starts. If there are any, a
 * block may have WINDOW iterations at most. */
bool mk_poly_place_windows(region *r, const step *kernel, const dimension *d, mk_node *least);
enum { WINDOW = 1024 };
/* Part of a statement at the given point, with totals in place of what they stand for. */
mk_node *mk_poly_instance(region *r, const statement *s, mk_node *code, mk_node *const *point);

/* Consecutive iterations of a loop. */
typedef struct {
    mk_node *first, *last, *body;
    int64_t flags;
} stretch;

/* interior.c. The whole's ends are variables or constants, and its last is at least its first less 1. A result with no
 * ends stands for the whole. */
stretch mk_poly_interior(region *r, mk_node *counter, stretch whole, bool is_vector);

/* loops.c */
enum { GPU_UNROLLED = 8 };
void mk_poly_emit_steps(region *r, const step *first);
void mk_poly_emit_step(region *r, const step *s);
/* An accumulating loop, into totals that are set already. */
void mk_poly_emit_loop(region *r, const step *s);
mk_node *mk_poly_at_first_point(region *r, const statement *s, mk_node *code);
/* The reduction's place in the statement's current iterations. */
mk_node *mk_poly_place_of(region *r, const statement *s, const reduction *target);

/* kernels.c, reduce.c, pieces.c and product.c: a kernel and its launch. */
typedef struct {
    int count;
    const dimension *dimensions[MOST_LOOPS]; /* the one that best follows memory comes first */
    isl_set *values[MOST_LOOPS];
    interval intervals[MOST_LOOPS];
    mk_node *points;
} grid;

/* Fixes the grid's dimensions from `from` to before `to` at the point with this number. */
void mk_poly_take_point(region *r, const step *kernel, const grid *g, int from, int to, mk_node *number);
/* Confines one of them to the block with this index. */
void mk_poly_take_block(region *r, const step *kernel, const grid *g, int which, mk_node *index, mk_node *size);
void mk_poly_emit_pieces(region *r, const step *kernel, const grid *g);
/* A float64. */
mk_node *mk_poly_useful_pieces(region *r, const step *kernel);
void mk_poly_emit_kernel(region *r, const step *kernel);
void mk_poly_emit_reduction(region *r, const step *kernel, const grid *g);
/* Emits the product's own kernel, and returns the condition under which the general one must run instead. */
mk_node *mk_poly_emit_product(region *r, const step *kernel, const grid *g);

/* rounds.c */
void mk_poly_open_loop(region *r, mk_node *node);
/* Adds to the account, which must be open. */
void mk_poly_credit(planner *p, mk_node *time);

/* estimate.c: float64 nanoseconds, for the host to compare. */
enum { SHORT_TIME = 300000 };                   /* below which a second form is not worth compiling */
mk_node *mk_poly_work(region *r, statements s); /* on one core of a CPU */
/* The array's elements times a factor. */
mk_node *mk_poly_size(region *r, const array *a, double factor);
/* The size of the arrays that it is given. */
mk_node *mk_poly_elements(region *r, bool in_bytes);
double mk_poly_launch_time(const region *r);
/* What the host spends on a round of a loop that it opens. */
double mk_poly_round_time(const region *r);
/* To take the arrays to the host's processor and back. */
mk_node *mk_poly_moving_time(region *r);
mk_node *mk_poly_parallel_time(region *r, const step *first);
/* The part of that which is spent on launches. */
mk_node *mk_poly_launching_time(region *r, const step *first);
/* In plain Lua, without the loops whose work is a guess; or NULL if there are none. */
mk_node *mk_poly_least_lua_time(region *r, statements s);
/* Of the whole region in one work-item, where it is faster; and whether that is the host's processor. */
mk_node *mk_poly_serial_time(region *r, statements s, mk_node **prefers_host);

#endif
