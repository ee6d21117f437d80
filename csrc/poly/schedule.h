/* Finding a new order for a region's statements. */
#ifndef MK_POLY_SCHEDULE_H
#define MK_POLY_SCHEDULE_H

#include "poly/model.h"

typedef struct outer_loop {
    const dimension *dimension;
    const struct outer_loop *outer;
} outer_loop;

/* Statements inside the loops chosen so far, with the dependences that those do not settle. */
typedef struct {
    statements statements;
    dependences dependences;
    const outer_loop *outer;
    bool is_skewed;
} nest;

/* nest.c */
nest mk_poly_part(region *r, nest whole, statements part);
nest mk_poly_inside(region *r, nest n, const dimension *d);
/* The strongly connected parts, in an order in which they can run. Returns how many. */
int mk_poly_components(region *r, nest n, statements **parts);
int mk_poly_shared_depth(statements s);
dimension *mk_poly_new_dimension(region *r, const char *name);
/* Fills in what the dimension carries. False if it has one value throughout, so it needs no loop. */
bool mk_poly_examine(region *r, nest n, dimension *d);
/* The source's loop at that depth, examined; NULL if it needs no loop. */
dimension *mk_poly_source_dimension(region *r, nest n, int depth);
/* Sets the cost of stepping along one of the dimensions while the rest stay. */
void mk_poly_weigh(nest n, dimension *const *all, int count, int which);
/* Whether the nest is one statement whose loops carry only reductions into fixed places. */
bool mk_poly_only_accumulates(nest n);

/* skew.c: isl's scheduler. */
/* A dimension that is parallel, or that leaves the rest as parallel as can be; or NULL. */
dimension *mk_poly_wavefront(region *r, nest n, bool may_reorder);
/* Dimensions along which no dependence goes backwards, so that they can be tiled. Returns how many. */
int mk_poly_band(region *r, nest n, dimension **members);

/* product.c: NULL unless the kernel's one statement is like a matrix product. */
struct product *mk_poly_find_product(region *r, nest inside, dimension *const *parallel, int count);

/* item.c: the order inside one work-item. */
step *mk_poly_new_step(region *r, step fields);
step *mk_poly_schedule_item(region *r, nest n);
/* A bit for each of the source's shared loops that is parallel and has more than one value. */
unsigned mk_poly_parallel_loops(region *r, nest n);
bool mk_poly_is_short(region *r, nest n);
bool mk_poly_same_loops(statements a, statements b, unsigned loops);
statements mk_poly_join(region *r, statements first, statements second);

/* overlay.c: makes the first kernel do the work of the second too, if it can. */
bool mk_poly_overlay(region *r, nest n, step *first, const step *second);

/* schedule.c */
step *mk_poly_schedule(region *r, nest n);
/* Whether any kernel among the steps has, or may have, more than one work-item. */
bool mk_poly_has_parallel_step(const step *first);

#endif
