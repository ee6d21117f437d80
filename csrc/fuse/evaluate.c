#include "fuse/evaluate.h"

#include <stdlib.h>

#include "fuse/launch.h"
#include "fuse/product.h"
#include "fuse/readers.h"

typedef struct {
    mk_fusion *fusion;
    const mk_audience *audience;
    mk_error *error;
} evaluation;

static bool run(const evaluation *v, const mk_assignment *assignments, size_t count);

/* Whether each element is read only by the work-item that then overwrites it. A row's value is read by all of the
 * row's, and those that write full values may run later. */
static bool is_in_place(const mk_plan *plan, const mk_expression *leaf, const mk_view *target) {
    const mk_plan_step *steps = plan->recipe.steps;
    if (leaf->kind != MK_EXPRESSION_ARRAY || plan->is_tangled || leaf->array.offset != target->array->offset)
        return false;
    if (!steps[target->step].is_full && plan->recipe.last_loop == plan->recipe.stages) return false;
    const mk_view *view = plan->sources[leaf->visit.step].view;
    for (int axis = 0; axis < plan->rank; axis++)
        if (plan->extents[axis] != 1 && view->strides[axis] != target->strides[axis]) return false;
    return true;
}

/* Marks the plan's leaves that the write cannot harm. Is true if it would harm one while the kernel still needs it. */
static bool mark_spared(const mk_plan *plan, const mk_output *output) {
    bool has_hazard = false;
    for (size_t i = 0; i < plan->node_count; i++) {
        mk_expression *leaf = plan->nodes[i].node;
        if (leaf->array.storage != output->array.storage) continue;
        bool is_safe = is_in_place(plan, leaf, output->view);
        leaf->visit.is_spared = is_safe && !leaf->visit.is_shared;
        has_hazard |= !is_safe && mk_views_collide(&leaf->array, &output->array);
    }
    return has_hazard;
}

static bool shares_storage(const mk_plan *plan, const mk_output *output) {
    for (const mk_output *other = plan->outputs; other < plan->outputs + plan->output_count; other++)
        if (other != output && other->array.storage == output->array.storage) return true;
    return false;
}

typedef enum { FAILED, READY, PLAN_AGAIN } progress;

/* Sets a bit in `detours` for each output that must go to a new storage. */
static progress protect_readers(const evaluation *v, mk_plan *plan, unsigned *detours) {
    uint64_t serial = v->fusion->visits;
    bool knows_shared = false;
    for (size_t i = 0; i < plan->output_count; i++) {
        const mk_output *output = &plan->outputs[i];
        const mk_array *target = output->assignment.target;
        if (!target || !target->storage->readers) continue;
        if (!knows_shared) mk_find_shared(plan);
        knows_shared = true;
        /* A small result is cheaper to copy than what it was computed from. */
        if (mark_spared(plan, output) && !mk_is_most_of_storage(target) && !mk_is_leaf(output->assignment.value))
            return run(v, &(mk_assignment){NULL, output->assignment.value}, 1) ? PLAN_AGAIN : FAILED;
        bool takes_detour = false;
        const mk_expression *first_reader = target->storage->readers;
        size_t references = target->storage->references;
        if (!mk_spare_view(target, serial, shares_storage(plan, output) ? NULL : &takes_detour, v->error))
            return FAILED;
        if (first_reader != target->storage->readers || references != target->storage->references) return PLAN_AGAIN;
        *detours |= (unsigned)takes_detour << i;
    }
    return READY;
}

static bool allocate(const evaluation *v, mk_output *output, mk_queue *queue) {
    const mk_array *target = output->assignment.target;
    size_t size = target ? target->storage->size : 0;
    if (!target && !mk_shape_size(output->array.type, output->array.rank, output->array.shape, &size, v->error))
        return false;
    return (output->array.storage = mk_storage_new(queue, v->audience ? 0 : size, v->error));
}

static bool execute(const evaluation *v, mk_plan *plan, unsigned detours) {
    struct {
        mk_assignment assignment;
        mk_array array;
    } made[MK_MOST_OUTPUTS];
    size_t count = 0;
    bool ok = true, is_empty = true;
    if (!plan->product) mk_lay_out(plan);
    for (size_t i = 0; i < plan->output_count && ok; i++) {
        mk_output *output = &plan->outputs[i];
        is_empty &= !mk_array_count(&output->array);
        if ((output->assignment.target && !(detours >> i & 1)) || !(ok = allocate(v, output, plan->recipe.queue)))
            continue;
        made[count].assignment = output->assignment;
        made[count++].array = output->array;
    }
    if (ok && !is_empty)
        ok = v->audience     ? v->audience->show(v->audience->data, plan, v->error)
             : plan->product ? mk_launch_product(v->fusion, plan, v->error)
                             : mk_launch_plan(v->fusion, plan, v->error);
    for (size_t i = 0; i < plan->node_count && ok; i++) plan->nodes[i].node->last_computed = v->fusion->evaluations;
    /* A kept node lets go of its operands, which may be kept nodes too. */
    for (size_t i = 0; i < count; i++) mk_expression_retain(made[i].assignment.value);
    for (size_t i = 0; i < count; i++)
        if (ok && !made[i].assignment.target)
            mk_expression_settle(made[i].assignment.value, &made[i].array);
        else if (!made[i].assignment.target)
            mk_storage_release(made[i].array.storage);
    for (size_t i = 0; i < count; i++) {
        const mk_array *target = made[i].assignment.target;
        if (target) {
            ok = ok && mk_take_detour(target, made[i].array.storage, v->error);
            mk_storage_release(made[i].array.storage);
        }
        mk_expression_release(made[i].assignment.value);
    }
    return ok;
}

static bool is_done(const mk_assignment *assignment) {
    return assignment->target ? !mk_array_count(assignment->target) : assignment->value->kind == MK_EXPRESSION_ARRAY;
}

static bool go_together(const mk_assignment *a, const mk_assignment *b) {
    return a->value->queue == b->value->queue && !(a->target && b->target && mk_views_collide(a->target, b->target));
}

static bool have_one_shape(const mk_assignment *a, const mk_assignment *b) {
    const mk_array *first = a->target ? a->target : &a->value->array,
                   *second = b->target ? b->target : &b->value->array;
    bool is_same = first->rank == second->rank;
    for (int i = 0; is_same && i < first->rank; i++) is_same = first->shape[i] == second->shape[i];
    return is_same;
}

/* Parts them by shape if they have several, and else in half. Their targets do not collide, so the order is free. */
static bool divide(const evaluation *v, mk_assignment *list, size_t count) {
    size_t like = 1;
    if (count == 1) return mk_fail(v->error, "the expression reads too many arrays and numbers for one kernel");
    for (size_t i = 1; i < count; i++) {
        if (!have_one_shape(list, &list[i])) continue;
        mk_assignment own = list[i];
        list[i] = list[like];
        list[like++] = own;
    }
    if (like == count) like /= 2;
    return run(v, list, like) && run(v, list + like, count - like);
}

static bool run(const evaluation *v, const mk_assignment *assignments, size_t given) {
    mk_plan *plan = v->fusion->plan;
    for (progress state = PLAN_AGAIN; state == PLAN_AGAIN;) {
        mk_assignment list[MK_MOST_OUTPUTS / 2];
        size_t count = 0;
        for (size_t i = 0; i < given; i++)
            if (!is_done(&assignments[i])) list[count++] = assignments[i];
        if (!count) return true;
        mk_make_plan(plan, v->fusion, list, count);
        if (plan->must_divide) return divide(v, list, count);
        if (plan->product && !plan->needs && !mk_find_product_method(v->fusion, plan, v->error)) return false;
        unsigned detours = 0;
        if (plan->needs)
            state = run(v, &(mk_assignment){NULL, plan->needs}, 1) ? PLAN_AGAIN : FAILED;
        else if ((state = protect_readers(v, plan, &detours)) == READY)
            return execute(v, plan, detours);
    }
    return false;
}

static bool start(evaluation *v, const mk_expression *e, mk_error *error) {
    *v = (evaluation){.fusion = e->queue->context->fusion, .error = error};
    v->fusion->evaluations++;
    return v->fusion->plan || (v->fusion->plan = mk_reallocate(NULL, sizeof(mk_plan), error));
}

bool mk_evaluate_together(const mk_assignment *assignments, size_t count, mk_error *error) {
    evaluation v;
    bool ok = !count || start(&v, assignments->value, error);
    for (size_t first = 0, end = 1; ok && first < count; first = end++) {
        for (bool joins = true; joins && end < count && end - first < MK_MOST_OUTPUTS / 2; end += joins)
            for (size_t i = first; i < end; i++) joins &= go_together(&assignments[i], &assignments[end]);
        ok = run(&v, assignments + first, end - first);
    }
    return ok;
}

bool mk_evaluate(mk_expression *e, mk_error *error) {
    return e && mk_evaluate_together(&(mk_assignment){NULL, e}, 1, error);
}

bool mk_evaluate_idle_reductions(mk_fusion *fusion, mk_error *error) {
    if (!fusion) return true;
    uint64_t evaluations = fusion->evaluations;
    bool ok = true;
    for (mk_expression *e; ok && (e = mk_take_idle_reduction(fusion, evaluations));) {
        ok = mk_evaluate(e, error);
        mk_expression_release(e);
    }
    return ok;
}

static bool is_pending(const mk_expression *e) {
    return e->references && e->kind > MK_EXPRESSION_SCALAR;
}

bool mk_has_pending_expressions(const mk_fusion *fusion) {
    const mk_expression *e = fusion ? fusion->made : NULL;
    while (e && !is_pending(e)) e = e->next_made;
    return e;
}

static int lighter_first(const void *a, const void *b) {
    uint32_t first = (*(mk_expression *const *)a)->weight, second = (*(mk_expression *const *)b)->weight;
    return (first > second) - (first < second);
}

bool mk_evaluate_all(mk_fusion *fusion, mk_error *error) {
    if (!fusion) return true;
    MK_LIST(mk_expression *) held = {0};
    for (mk_expression *e = fusion->made; e; e = e->next_made) e->visit.uses = 0;
    for (const mk_expression *e = fusion->made; e; e = e->next_made)
        for (uint32_t i = 0; e->references && i < e->count; i++) e->operands[i]->visit.uses++;
    for (mk_expression *e = fusion->made; e; e = e->next_made)
        if (is_pending(e) && e->references > e->visit.uses && MK_PUSH(&held, error, e)) mk_expression_retain(e);
    if (held.count) qsort((void *)held.items, held.count, sizeof(mk_expression *), lighter_first);
    for (size_t i = 0; i < held.count; i++) {
        if (!error->status) mk_evaluate(held.items[i], error);
        mk_expression_release(held.items[i]);
    }
    mk_free((void *)held.items);
    for (mk_expression *e = fusion->made; e && !error->status; e = e->next_made)
        if (e->references && e->kind == MK_EXPRESSION_ARRAY) mk_expression_loosen(e);
    return !error->status;
}

bool mk_rehearse(mk_expression *e, const mk_audience *audience, mk_error *error) {
    evaluation v;
    mk_expression *copy = start(&v, e, error) ? mk_expression_clone(e, error) : NULL;
    v.audience = audience;
    bool ok = copy && run(&v, &(mk_assignment){NULL, copy}, 1);
    mk_expression_release(copy);
    return ok;
}
