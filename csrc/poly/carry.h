/* Loops that are not parallel, but carry only state that can be worked out piece by piece and then merged. carry.c
 * finds that state, and pieces.c makes the kernel. */
#ifndef MK_POLY_CARRY_H
#define MK_POLY_CARRY_H

#include "poly/generate.h"
#include "poly/schedule.h"

enum { MOST_CARRIERS = 16 };

typedef struct {
    enum {
        CARRIES_TOTAL,
        CARRIES_RUNNING_TOTAL, /* one that is read on the way */
        CARRIES_CHAIN,         /* the same, where each iteration finds it in the element that the one before wrote */
        CARRIES_KEY,           /* what a contest compares with */
        CARRIES_PRIZE,         /* anything else that its winner sets */
        CARRIES_BINS,          /* a whole array of totals */
    } kind;
    const statement *owner;
    const array *array;
    reduction how; /* the place, and for totals the operation */
    mk_node *kept; /* an array with its value for each piece */
} carrier;

struct carried {
    int count;
    carrier items[MOST_CARRIERS];
    mk_node *contest, *comparison; /* `if x > best then best, at = x, i end`, or NULL */
    int old_side;                  /* of the comparison */
    mk_node **sums;                /* by a statement's index, its part in running totals; NULL if there are none */
};

/* NULL unless all that the dimension carries is of those kinds. */
struct carried *mk_poly_find_carried(region *r, nest n, const dimension *d);

#endif
