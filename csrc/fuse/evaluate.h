/* Computes expressions: plans a kernel, first evaluates what that leaves out, protects whoever reads its targets, and
 * runs it. */
#ifndef MK_FUSE_EVALUATE_H
#define MK_FUSE_EVALUATE_H

#include "fuse/plan.h"

/* Makes the node a leaf on an array. */
bool mk_evaluate(mk_expression *e, mk_error *error);
/* As if every value were computed first. Each is on its target's device, converts to its type and broadcasts to its
 * shape. A value that only the caller refers to, once for each assignment, may be spoilt by success. */
bool mk_evaluate_together(const mk_assignment *assignments, size_t count, mk_error *error);

/* See mk_take_idle_reduction. `fusion` may be NULL. */
bool mk_evaluate_idle_reductions(mk_fusion *fusion, mk_error *error);

/* Of the expressions that are held from outside. The second leaves them loose. `fusion` may be NULL. */
bool mk_has_pending_expressions(const mk_fusion *fusion);
bool mk_evaluate_all(mk_fusion *fusion, mk_error *error);

/* Shows each plan that evaluating the node would run, laid out, and changes nothing. */
typedef struct {
    bool (*show)(void *data, const mk_plan *plan, mk_error *error);
    void *data;
} mk_audience;
bool mk_rehearse(mk_expression *e, const mk_audience *audience, mk_error *error);

/* explain.c. A line for each kernel; and their source, for a typical device of the dialect unless the node's own has
 * it. */
bool mk_explain(mk_expression *e, mk_text *out, mk_error *error);
bool mk_expression_source(mk_expression *e, const mk_target *target, mk_text *out, mk_error *error);

#endif
