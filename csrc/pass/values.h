/* What is known of each integer and condition at one point of a walk over a normalised body.
 *
 * A term is one evaluation of an expression. Terms that must be equal share a number, so what a guard shows of one
 * holds for all. Variables and facts live in cells, whose changes go on a trail that branches and loops undo. */
#ifndef MK_PASS_VALUES_H
#define MK_PASS_VALUES_H

#include "pass/proof.h"

/* 0 for a value of which nothing is tracked. */
typedef int32_t mk_term;

typedef struct {
    mk_op op; /* SYMBOL for a value of unknown make */
    const mk_type *type;
    mk_term left, right;
    int32_t fact;   /* its number: the cell of the range that guards have shown */
    mk_range range; /* when it was evaluated */
    mk_range exact; /* likewise, before wrapping */
    uint32_t clock;
} mk_term_info;

typedef struct {
    int32_t cell, content;
    mk_range range;   /* at a merge, a variable's range over the arrivals */
    bool keeps_entry; /* some arrival left the variable as it was at the mark */
} mk_change;

/* Starts zeroed but for the first two. */
typedef struct {
    mk_proof *proof;
    mk_error *error;
    MK_LIST(mk_term_info) terms;
    MK_LIST(struct mk_cell {
        int32_t content;              /* a variable's term, or a fact's range */
        const mk_type *variable_type; /* NULL for a fact */
        uint32_t stamp;
    })
    cells;
    MK_LIST(mk_change) trail;
    mk_words numbers;
    mk_map variables; /* symbol -> cell */
    uint32_t clock, stamp;
    int32_t hypotheses;
    bool is_unreachable;
    bool is_frugal; /* keeps no facts and no changing variables, so that a huge body takes linear time */
} mk_values;

void mk_values_free(mk_values *v);

mk_range mk_range_of_value(mk_values *v, mk_wide value);
mk_range mk_range_of_type(mk_values *v, const mk_type *type);
mk_range mk_range_step(mk_values *v, mk_step_op op, mk_range a, mk_range b);
/* As known now. */
mk_range mk_range_of(mk_values *v, mk_term term);
/* Of an operation's result, before it wraps. */
mk_range mk_exact_range_of(const mk_values *v, mk_term term);

/* Each gives 0 for a type that is neither an integer nor bool. */
mk_term mk_term_unknown(mk_values *v, const mk_type *type);
mk_term mk_term_within(mk_values *v, const mk_type *type, mk_range range);
/* The same term for the same `key`, which is anything that tells it from others: a constant's value, an id's kind. */
mk_term mk_term_named(mk_values *v, const mk_type *type, int64_t kind, int64_t key, mk_range range);
mk_term mk_term_operation(mk_values *v, mk_op op, const mk_type *type, mk_term left, mk_term right);

bool mk_is_followed(const mk_values *v, const mk_node *symbol);
mk_term mk_variable_term(mk_values *v, const mk_node *symbol);
void mk_set_variable(mk_values *v, const mk_node *symbol, mk_term term);
/* Records that the term lies in the range, from here on. */
void mk_narrow_term(mk_values *v, mk_term term, mk_range range);
void mk_assume(mk_values *v, mk_term condition, bool truth);
void mk_undo(mk_values *v, size_t mark);

/* Where paths meet. Start it as {.mark = v->trail.count}. */
typedef struct {
    size_t mark;
    MK_LIST(mk_change) changes;
    int arrivals;
} mk_merge;

/* The current path arrives, and what follows it is unreachable. */
void mk_arrive(mk_values *v, mk_merge *merge);
/* Goes on with what holds on every path that arrived, and frees the merge. */
void mk_resume(mk_values *v, mk_merge *merge);

#endif
