/* Orders a plan's axes as its arrays lie in memory, and merges those that every view steps through evenly. A missing
 * group is given an axis of size 1, so that a kernel serves shapes that merge and shapes that do not. */
#include <assert.h>
#include <stdlib.h>

#include "fuse/plan.h"

/* Below this many points, a kernel of the usual form is worth more than one fitted to the axes of size 1. */
enum { MANY_POINTS = 1 << 16 };
/* On a CPU, a loop this short costs more to start than a long one loses by its stride. */
enum { NARROW = 16, LONG = NARROW * NARROW };
/* Given such a stride as a constant, a CPU's compiler loads whole vectors and shuffles them. */
enum { WIDEST_SHUFFLE = 4 };

/* Negative if the first axis is the faster in this view; 0 if it cannot tell. */
static int compare_in(const mk_view *view, int first, int second) {
    int64_t a = llabs(view->strides[first]), b = llabs(view->strides[second]);
    return a && b ? (a > b) - (a < b) : 0;
}

/* Without reductions the outputs decide, since scattered stores cost more than scattered loads. */
static bool is_faster(const mk_plan *plan, int first, int second) {
    int order = 0;
    for (size_t i = 0; i < plan->output_count && !plan->reduced && !order; i++)
        order = compare_in(plan->outputs[i].view, first, second);
    for (size_t i = 0; i < plan->view_count && !order; i++)
        if (plan->views[i].array->storage) order = compare_in(&plan->views[i], first, second);
    return order < 0;
}

static void insert(const mk_plan *plan, mk_dimension *group, int *count, int axis) {
    bool follows_order = plan->order && plan->reduced >> axis & 1;
    int place = (*count)++;
    for (; place; place--) {
        int other = group[place - 1].axis;
        if (!(follows_order ? compare_in(plan->order, axis, other) < 0 : is_faster(plan, axis, other))) break;
        group[place] = group[place - 1];
    }
    group[place] = (mk_dimension){axis, plan->extents[axis]};
}

static bool continues(const mk_plan *plan, mk_dimension inner, mk_dimension outer) {
    for (const mk_view *view = plan->views; view < plan->views + plan->view_count; view++)
        if (view->strides[outer.axis] != view->strides[inner.axis] * MK_MAX(inner.extent, 1)) return false;
    return true;
}

static int merge(const mk_plan *plan, mk_dimension *group, int count) {
    int merged = count > 0;
    for (int i = 1; i < count; i++) {
        if (continues(plan, group[merged - 1], group[i]))
            group[merged - 1].extent *= group[i].extent;
        else
            group[merged++] = group[i];
    }
    return merged;
}

/* A view that lies across the width is read in tiles, for which its own fastest axis must come next. */
static void bring_forward(const mk_plan *plan, mk_dimension *kept, int count) {
    for (const mk_view *view = plan->views; view < plan->views + plan->view_count; view++) {
        int best = 0;
        for (int i = 1; i < count && view->array->storage; i++)
            if (compare_in(view, kept[i].axis, kept[best].axis) < 0) best = i;
        if (!best) continue;
        mk_dimension own = kept[best];
        for (; best > 1; best--) kept[best] = kept[best - 1];
        kept[1] = own;
        return;
    }
}

/* Makes the first long axis the width, if those before it hold few points. They become the first rows. */
static int64_t turn(mk_dimension *kept, int count) {
    int64_t rows = 1;
    int axis = 0;
    while (axis < count - 1 && rows * kept[axis].extent < NARROW) rows *= kept[axis++].extent;
    mk_dimension width = kept[axis];
    if (!axis || width.extent < LONG) return 0;
    for (; axis; axis--) kept[axis] = kept[axis - 1];
    kept[0] = width;
    return rows;
}

static bool lies_across(const mk_plan *plan, const mk_view *view) {
    return !plan->reduced && view->array->storage &&
           compare_in(view, plan->dimensions[1].axis, plan->dimensions[0].axis) < 0;
}

static int place(mk_dimension *to, const mk_dimension *from, int count) {
    to[0] = (mk_dimension){MK_MOST_AXES, 1};
    for (int i = 0; i < count; i++) to[i] = from[i];
    return MK_MAX(count, 1);
}

void mk_lay_out(mk_plan *plan) {
    mk_recipe *recipe = &plan->recipe;
    mk_dimension kept[MK_MOST_AXES], reduced[MK_MOST_AXES];
    int kept_count = 0, reduced_count = 0;
    double points = 1;
    plan->interleaved_rows = 0;
    for (int axis = 0; axis < plan->rank; axis++) points *= (double)plan->extents[axis];
    for (int axis = 0; axis < plan->rank; axis++) {
        bool is_reduced = plan->reduced >> axis & 1;
        if (plan->extents[axis] == 1 && (points >= MANY_POINTS || (is_reduced && !plan->reduces_one))) continue;
        if (is_reduced)
            insert(plan, reduced, &reduced_count, axis);
        else
            insert(plan, kept, &kept_count, axis);
    }
    bool reduces_width = reduced_count && !kept_count;
    if (reduced_count && kept_count)
        reduces_width = reduced->axis < kept->axis ? !is_faster(plan, kept->axis, reduced->axis)
                                                   : is_faster(plan, reduced->axis, kept->axis);
    kept_count = merge(plan, kept, kept_count);
    reduced_count = merge(plan, reduced, reduced_count);
    bool may_turn = recipe->queue->device->target.is_cpu && points >= MANY_POINTS && !plan->order;
    if (may_turn && kept_count && reduced_count) {
        int64_t width = (reduces_width ? reduced : kept)->extent, other = (reduces_width ? kept : reduced)->extent;
        bool turns = width < NARROW && other >= LONG;
        reduces_width ^= turns;
        if (turns && reduces_width) plan->interleaved_rows = width;
    }
    if (may_turn && !plan->reduced) plan->interleaved_rows = turn(kept, kept_count);
    if (!plan->reduced && !plan->interleaved_rows && kept_count > 2) bring_forward(plan, kept, kept_count);

    recipe->reduces_width = reduces_width;
    assert(reduces_width ? reduced_count : kept_count);
    plan->dimensions[0] = reduces_width ? reduced[0] : kept[0];
    recipe->row_rank = (uint8_t)place(plan->dimensions + 1, kept + !reduces_width, kept_count - !reduces_width);
    if (plan->reduced)
        recipe->depth_rank = (uint8_t)place(plan->dimensions + 1 + recipe->row_rank, reduced + reduces_width,
                                            reduced_count - reduces_width);
    /* So few rows would make a poor tile. */
    bool has_few_rows = may_turn && plan->dimensions[1].extent < NARROW && plan->dimensions[0].extent >= LONG;
    for (const mk_view *view = plan->views; view < plan->views + plan->view_count; view++) {
        int64_t stride = view->strides[plan->dimensions[0].axis];
        if (has_few_rows && !plan->interleaved_rows && lies_across(plan, view))
            plan->interleaved_rows = plan->dimensions[1].extent;
        bool is_across = !plan->interleaved_rows && lies_across(plan, view);
        recipe->steps[view->step].access = stride == 1 ? MK_ACCESS_UNIT
                                           : !stride   ? MK_ACCESS_SAME
                                           : is_across ? MK_ACCESS_ACROSS
                                                       : MK_ACCESS_STRIDED;
        bool is_shuffled = may_turn && !is_across && stride >= -1 && stride <= WIDEST_SHUFFLE && stride != 1 &&
                           recipe->steps[view->step].kind == MK_EXPRESSION_ARRAY;
        recipe->steps[view->step].stride = (int8_t)(is_shuffled ? stride : 0);
    }
}
