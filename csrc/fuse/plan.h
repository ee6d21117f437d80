/* One kernel's worth of expressions. All that it computes is laid over one domain, and all its reductions run over the
 * same axes of that. A value is *full* if it varies along those; otherwise there is one for each row, and it can serve
 * the next stage of a chain, as a row's maximum serves softmax.
 *
 * plan.c lists the steps, and layout.c then reduces the axes to three groups: the *width*, which is the one that lies
 * closest in memory and may be kept or reduced; the other kept ones, or *rows*; and the other reduced ones, or *depth*.
 */
#ifndef MK_FUSE_PLAN_H
#define MK_FUSE_PLAN_H

#include "fuse/expression.h"

enum { MK_MOST_AXES = 15, MK_MOST_STEPS = 4096, MK_MOST_VIEWS = 1024, MK_MOST_OUTPUTS = 16 };

/* Beside the kinds of expressions. ARGUMENT steps hold a long list of operands, just before the step that takes it. */
enum { MK_PLAN_STORE = MK_EXPRESSION_REDUCTION + 1, MK_PLAN_ARGUMENT };

/* How a view's elements lie along the width. ACROSS is STRIDED with neighbouring rows closer together. */
typedef enum { MK_ACCESS_SAME, MK_ACCESS_UNIT, MK_ACCESS_STRIDED, MK_ACCESS_ACROSS } mk_access;

/* Its bytes are part of a key, so it has no padding. */
typedef struct {
    const mk_type *type, *operand_type;
    mk_node *function;
    uint16_t operands[MK_FEW_OPERANDS], count;
    uint16_t stage; /* the reductions that must finish, one after another, before its value is known */
    uint8_t kind, op, access, is_full, unused;
    int8_t stride; /* along the width, if the kernel has it as a constant; else 0 */
} mk_plan_step;

/* All that a kernel's code depends on. Only the steps in use are part of the key. */
typedef struct {
    mk_queue *queue;
    uint16_t step_count, stages;
    uint16_t last_loop; /* over the full values, where those are stored: `stages`, or the last reduction's own */
    uint8_t row_rank, depth_rank;
    uint8_t reduces_width, is_ordered, is_wide, unused[5];
    mk_plan_step steps[MK_MOST_STEPS];
} mk_recipe;

static inline int mk_step_operand(const mk_plan_step *step, int index) {
    return step->count <= MK_FEW_OPERANDS ? step->operands[index] : step[index - step->count].operands[0];
}

static inline bool mk_step_is_view(const mk_plan_step *step) {
    return step->kind == MK_EXPRESSION_ARRAY || step->kind == MK_EXPRESSION_POSITION || step->kind == MK_PLAN_STORE;
}

/* An array, or positions, over the domain. */
typedef struct {
    const mk_array *array;
    uint32_t map; /* four bits for each dimension, the last lowest: its axis, or MK_MOST_AXES for none */
    int step;
    bool is_reduced; /* it was first met inside a reduction */
    int64_t strides[MK_MOST_AXES + 1];
} mk_view;

static inline int mk_axis_of(uint32_t map, int rank, int dimension) {
    return (int)(map >> 4 * (rank - 1 - dimension) & 15);
}

/* With no target, the value is kept: it becomes a leaf on an array of its own. */
typedef struct {
    const mk_array *target;
    mk_expression *value;
} mk_assignment;

typedef struct {
    mk_assignment assignment;
    mk_array array; /* what the kernel writes; a kept value's has no storage yet */
    mk_view *view;
} mk_output;

typedef struct {
    int axis;
    int64_t extent;
} mk_dimension;

typedef struct mk_plan {
    /* If either is set, there is no plan yet. */
    mk_expression *needs; /* to be evaluated first */
    bool must_divide;     /* the assignments do not go together */

    int rank;
    unsigned reduced;
    int64_t
        interleaved_rows; /* on a CPU: so many lie closer together than the width's points, and are too few for it */
    bool reduces_one;     /* every reduced axis has size 1 */
    int64_t extents[MK_MOST_AXES + 1];
    mk_dimension dimensions[MK_MOST_AXES + 3]; /* the width, the rows and the depth, each fastest first */
    const mk_view *order;                      /* the positions that a fold must follow */
    mk_expression *product;                    /* one at most; then there is no reduction, and no layout */
    uint32_t product_map;
    const struct mk_product_method *method;
    size_t view_count, output_count, node_count;
    bool is_tangled; /* some node was met under two maps, so the counts of uses say nothing */
    mk_output outputs[MK_MOST_OUTPUTS];
    mk_recipe recipe;
    union {
        mk_expression *leaf;
        mk_view *view;
    } sources[MK_MOST_STEPS];
    struct {
        mk_expression *node;
        int views, scalar_bytes;     /* that it added to the parameters */
    } nodes[MK_MOST_STEPS];          /* operands first */
    uint16_t waiting[MK_MOST_STEPS]; /* operands whose step is not made yet */
    mk_view views[MK_MOST_VIEWS];
} mk_plan;

/* For MK_MOST_OUTPUTS assignments at most, on one queue, whose values broadcast to their targets. */
void mk_make_plan(mk_plan *plan, mk_fusion *fusion, const mk_assignment *assignments, size_t count);
/* Sets `is_shared` in each node that anything outside the plan can still reach afterwards. */
void mk_find_shared(mk_plan *plan);
/* layout.c */
void mk_lay_out(mk_plan *plan);

#endif
