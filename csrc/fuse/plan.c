/* Decides what goes into one kernel. A reduction joins it if it runs over the domain's reduced axes and is repeated
 * along no other; one that does not is evaluated first. Nothing here depends on which unused expressions are still
 * alive. */
#include "fuse/plan.h"

#include <string.h>

#include "fuse/operation.h"
#include "fuse/product.h"
#include "fuse/reduction.h"

#define IN_ORDER UINT32_C(0x76543210)

enum { INSIDE_REDUCTION = 1, INSIDE_KEPT = 2 };

typedef struct {
    mk_plan *plan;
    mk_fusion *fusion;
    uint64_t serial;
    int views, scalar_bytes;
    uint32_t waiting;
    bool is_overfull;
    int values[MK_MOST_OUTPUTS]; /* the step that each output stores */
    uint32_t maps[MK_MOST_OUTPUTS];
} planner;

static uint32_t with_axis(uint32_t map, int rank, int dimension, int axis) {
    int shift = 4 * (rank - 1 - dimension);
    return (map & ~(UINT32_C(15) << shift)) | (uint32_t)axis << shift;
}

static bool has_stopped(const planner *p) {
    return p->plan->needs || p->is_overfull;
}

static int add_step(planner *p, int kind, const mk_type *type) {
    mk_recipe *recipe = &p->plan->recipe;
    recipe->steps[recipe->step_count] = (mk_plan_step){.type = type, .kind = (uint8_t)kind};
    return recipe->step_count++;
}

static mk_view *add_view(planner *p, int kind, const mk_array *array, uint32_t map, int within) {
    mk_view *view = &p->plan->views[p->plan->view_count++];
    view->array = array;
    view->map = map;
    view->is_reduced = within & INSIDE_REDUCTION;
    view->step = add_step(p, kind, array->type);
    p->views++;
    return p->plan->sources[view->step].view = view;
}

static bool is_same_view(const mk_array *a, const mk_array *b) {
    bool is_same = a->storage == b->storage && a->offset == b->offset && a->rank == b->rank;
    for (int i = 0; is_same && i < a->rank; i++) is_same = a->shape[i] == b->shape[i] && a->strides[i] == b->strides[i];
    return is_same;
}

static int visit_leaf(planner *p, mk_expression *e, uint32_t map, int within) {
    mk_plan *plan = p->plan;
    if (e->kind == MK_EXPRESSION_ARRAY || e->kind == MK_EXPRESSION_POSITION) {
        for (const mk_view *view = plan->views; view < plan->views + plan->view_count && e->array.storage; view++)
            if (view->map == map && is_same_view(view->array, &e->array)) return view->step;
        return add_view(p, e->kind, &e->array, map, within)->step;
    }
    int step = add_step(p, e->kind, e->array.type);
    plan->sources[step].leaf = e;
    plan->recipe.steps[step].op = (uint8_t)e->array.rank;
    /* A function may ask for a whole array's extents and strides, and a scalar may need padding. */
    p->scalar_bytes +=
        e->array.rank ? 16 + 24 * e->array.rank : (int)(e->array.type->size + e->array.type->alignment) - 1;
    return step;
}

static uint32_t map_through(const mk_expression *axes, uint32_t map) {
    int rank = axes->operands[0]->array.rank;
    uint32_t inner = 0;
    for (int i = 0; i < rank; i++)
        inner = with_axis(inner, rank, i,
                          axes->axes[i] == MK_NO_DIMENSION ? MK_MOST_AXES
                                                           : mk_axis_of(map, axes->array.rank, axes->axes[i]));
    return inner;
}

/* Gives the reduced dimensions their axes, and the domain their extents, unless the reduction does not belong here. */
static bool admit_reduction(mk_plan *plan, const mk_expression *e, uint32_t *map) {
    const mk_array *operand = &e->operands[0]->array;
    int rank = operand->rank, new_rank = plan->rank;
    unsigned covered = 0, reduced = 0;
    bool grows = false, spans = false;
    for (int i = 0; i < rank; i++) covered |= 1U << mk_axis_of(*map, rank, i);
    for (int i = rank - 1; i >= 0; i--) {
        int axis = mk_axis_of(*map, rank, i);
        bool is_reduced = e->reduced >> i & 1;
        if (is_reduced && axis == MK_MOST_AXES) {
            unsigned spare = plan->reduced & ~covered;
            axis = spare ? __builtin_ctz(spare) : new_rank++;
            if (axis >= MK_MOST_AXES) return false;
            if (!spare) plan->extents[axis] = 1;
            *map = with_axis(*map, rank, i, axis);
            covered |= 1U << axis;
        }
        reduced |= (unsigned)is_reduced << axis;
        bool extends = is_reduced && !plan->reduced && plan->extents[axis] == 1;
        if (!extends && plan->extents[axis] != operand->shape[i]) return false;
        grows |= extends && operand->shape[i] != 1;
        spans |= is_reduced && plan->extents[axis] != 1;
    }
    if (grows && spans) return false; /* the results would be neither full nor one for each row */
    for (int axis = 0; axis < plan->rank; axis++)
        if (!(covered >> axis & 1) && plan->extents[axis] != 1) return false;
    if (plan->reduced && plan->reduced != reduced) return false;
    /* Two folds over several dimensions might want them in different orders. */
    if (e->op == MK_REDUCTION_FOLD && plan->recipe.is_ordered && reduced & (reduced - 1)) return false;
    plan->recipe.is_ordered |= e->op == MK_REDUCTION_FOLD;
    plan->rank = new_rank;
    plan->reduced = reduced;
    for (int i = 0; i < rank; i++) plan->extents[mk_axis_of(*map, rank, i)] = operand->shape[i];
    return true;
}

static int visit(planner *p, mk_expression *e, uint32_t map, int within);

static int visit_operands(planner *p, mk_expression *e, uint32_t map, int within) {
    mk_plan *plan = p->plan;
    if (e->kind == MK_EXPRESSION_AXES) return visit(p, e->operands[0], map_through(e, map), within);
    if (e->kind == MK_EXPRESSION_PRODUCT) {
        if (plan->product) {
            plan->needs = e;
            return 0;
        }
        plan->product = e;
        plan->product_map = map;
    }
    if (e->kind == MK_EXPRESSION_REDUCTION) {
        if (!admit_reduction(plan, e, &map)) {
            plan->needs = e;
            return 0;
        }
        within = INSIDE_REDUCTION;
    }
    uint16_t *operands = plan->waiting + p->waiting, stage = 0;
    if ((p->is_overfull = (p->waiting += e->count) > MK_MOST_STEPS)) return 0;
    for (uint32_t i = 0; i < e->count; i++) {
        operands[i] = (uint16_t)visit(p, e->operands[i], map, within);
        if (has_stopped(p)) return 0;
        stage = MK_MAX(stage, plan->recipe.steps[operands[i]].stage);
    }
    p->waiting -= e->count;
    if ((p->is_overfull = plan->recipe.step_count + e->count + 1 + MK_MOST_OUTPUTS > MK_MOST_STEPS)) return 0;
    for (uint32_t i = 0; e->count > MK_FEW_OPERANDS && i < e->count; i++)
        plan->recipe.steps[add_step(p, MK_PLAN_ARGUMENT, NULL)].operands[0] = operands[i];
    int index = add_step(p, e->kind, e->array.type);
    mk_plan_step *step = &plan->recipe.steps[index];
    step->operand_type = e->operand_type;
    step->function = e->function;
    step->op = e->op;
    step->count = (uint16_t)e->count;
    step->stage = stage;
    for (uint32_t i = 0; i < MK_MIN(e->count, MK_FEW_OPERANDS); i++) step->operands[i] = operands[i];
    if (e->kind != MK_EXPRESSION_REDUCTION) return index;
    step->stage++;
    plan->recipe.stages = MK_MAX(plan->recipe.stages, step->stage);
    if (e->op == MK_REDUCTION_FOLD) plan->order = plan->sources[operands[1]].view;
    p->views++; /* its partial results */
    return index;
}

/* What is needed a second time will be needed a third. If it takes more memory than it reads, it must be worth the
 * room. */
static bool is_worth_keeping(const planner *p, const mk_expression *e) {
    enum { HEAVIEST_CHEAP = 4, SHARE_OF_MEMORY = 32 };
    if (!e->last_computed || e->last_computed == p->fusion->evaluations) return false;
    int64_t count = mk_array_count(&e->array);
    return count <= e->inputs || ((e->is_costly || e->weight > HEAVIEST_CHEAP) &&
                                  (uint64_t)count <= e->queue->device->memory / SHARE_OF_MEMORY / e->array.type->size);
}

static void add_output(planner *p, mk_assignment assignment, int value, uint32_t map) {
    size_t index = p->plan->output_count++;
    p->plan->outputs[index].assignment = assignment;
    p->values[index] = value;
    p->maps[index] = map;
    if (!assignment.target) assignment.value->visit.is_kept = true;
}

static int visit(planner *p, mk_expression *e, uint32_t map, int within) {
    mk_plan *plan = p->plan;
    map &= (uint32_t)((UINT64_C(1) << 4 * e->array.rank) - 1);
    bool is_again = e->visit.serial == p->serial;
    if (is_again && (e->visit.map == map || e->kind == MK_EXPRESSION_WHOLE)) {
        e->visit.uses++;
        return e->visit.step;
    }
    p->is_overfull |= plan->recipe.step_count + MK_MOST_OUTPUTS >= MK_MOST_STEPS ||
                      plan->node_count + 1024 >= MK_MOST_STEPS || plan->view_count + MK_MOST_OUTPUTS >= MK_MOST_VIEWS;
    if (has_stopped(p)) return 0;
    if (is_again && !mk_is_leaf(e) && e->weight > 1) { /* or nested ones could multiply */
        plan->needs = e;
        return 0;
    }
    plan->is_tangled |= is_again;
    int views = p->views, scalar_bytes = p->scalar_bytes;
    bool keeps = !mk_is_leaf(e) && !is_again && !(within & INSIDE_KEPT) && is_worth_keeping(p, e);
    int step =
        mk_is_leaf(e) ? visit_leaf(p, e, map, within) : visit_operands(p, e, map, within | (keeps ? INSIDE_KEPT : 0));
    e->visit = (struct mk_visit){
        .serial = p->serial, .map = map, .uses = 1, .step = step, .is_kept = is_again && e->visit.is_kept};
    if (has_stopped(p)) return 0;
    plan->nodes[plan->node_count].node = e;
    plan->nodes[plan->node_count].views = p->views - views;
    plan->nodes[plan->node_count++].scalar_bytes = p->scalar_bytes - scalar_bytes;
    if (keeps && plan->output_count >= MK_MOST_OUTPUTS / 2)
        plan->needs = e;
    else if (keeps)
        add_output(p, (mk_assignment){NULL, e}, step, map);
    return step;
}

static const mk_array *shape_of(const mk_assignment *assignment) {
    return assignment->target ? assignment->target : &assignment->value->array;
}

/* The domain starts as the largest result's shape, which the others must broadcast to. */
static bool start_domain(mk_plan *plan, const mk_assignment *assignments, size_t count) {
    const mk_array *largest = shape_of(assignments);
    for (size_t i = 1; i < count; i++)
        if (mk_array_count(shape_of(&assignments[i])) > mk_array_count(largest)) largest = shape_of(&assignments[i]);
    plan->rank = largest->rank;
    plan->extents[MK_MOST_AXES] = 1;
    for (int i = 0; i < plan->rank; i++) plan->extents[i] = largest->shape[plan->rank - 1 - i];
    for (size_t i = 0; i < count; i++)
        while (plan->rank < assignments[i].value->array.rank) plan->extents[plan->rank++] = 1;
    for (size_t i = 0; i < count && count > 1; i++) {
        const mk_array *own = shape_of(&assignments[i]);
        if (own->rank > plan->rank) return false;
        for (int d = 0; d < own->rank; d++)
            if (own->shape[d] != 1 && own->shape[d] != plan->extents[own->rank - 1 - d]) return false;
    }
    return true;
}

/* A dimension of size 1 is repeated along a longer axis. Along one of size 1 it keeps its stride, so that the layout
 * comes out as it would for any other size. */
static void spread(const mk_plan *plan, mk_view *view) {
    const mk_array *array = view->array;
    for (int axis = 0; axis < plan->rank; axis++) view->strides[axis] = 0;
    for (int i = 0; i < array->rank; i++) {
        int axis = mk_axis_of(view->map, array->rank, i);
        bool is_idle = array->shape[i] == 1 && plan->reduced >> axis & 1 && !(view->is_reduced && plan->reduces_one);
        if (array->shape[i] == plan->extents[axis] && !is_idle) view->strides[axis] = array->strides[i];
    }
    view->strides[MK_MOST_AXES] = 0;
}

static bool varies_in_reduction(const mk_plan *plan, const mk_view *view) {
    for (unsigned rest = plan->reduced; rest; rest &= rest - 1)
        if (view->strides[__builtin_ctz(rest)]) return true;
    return !plan->reduced;
}

/* Whether an output has an element for each point of the domain, or for each row. */
static bool fits(const mk_plan *plan, const mk_view *view, bool is_full) {
    for (int axis = 0; axis < plan->rank; axis++)
        if (plan->extents[axis] != 1 && !view->strides[axis] && (is_full || !(plan->reduced >> axis & 1))) return false;
    return true;
}

static void add_stores(planner *p) {
    mk_plan *plan = p->plan;
    for (size_t i = 0; i < plan->output_count; i++) {
        mk_output *output = &plan->outputs[i];
        output->array = *shape_of(&output->assignment);
        if (!output->assignment.target) {
            output->array.offset = 0;
            mk_array_pack_strides(&output->array);
        }
        output->view = add_view(p, MK_PLAN_STORE, &output->array, p->maps[i], 0);
        mk_plan_step *store = &plan->recipe.steps[output->view->step];
        store->count = 1;
        store->operands[0] = (uint16_t)p->values[i];
        store->stage = plan->recipe.steps[p->values[i]].stage;
    }
}

static void find_full_steps(mk_plan *plan) {
    mk_recipe *recipe = &plan->recipe;
    plan->reduces_one = true;
    for (unsigned rest = plan->reduced; rest; rest &= rest - 1)
        plan->reduces_one &= plan->extents[__builtin_ctz(rest)] == 1;
    for (mk_view *view = plan->views; view < plan->views + plan->view_count; view++) {
        spread(plan, view);
        recipe->steps[view->step].is_full = varies_in_reduction(plan, view);
    }
    recipe->last_loop = recipe->stages ? recipe->stages - 1 : 0;
    for (mk_plan_step *step = recipe->steps; step < recipe->steps + recipe->step_count; step++) {
        for (int i = 0; i < step->count && step->kind != MK_EXPRESSION_REDUCTION; i++)
            step->is_full |= recipe->steps[mk_step_operand(step, i)].is_full;
        if (step->kind == MK_PLAN_STORE && step->is_full) recipe->last_loop = MK_MAX(recipe->last_loop, step->stage);
    }
}

static bool is_wide(const mk_plan *plan) {
    enum { LARGEST_NARROW = INT32_MAX - (1 << 21) }; /* a loop's counter may pass its end by a batch */
    int64_t points = 1, rows = 1;
    for (int axis = 0; axis < plan->rank; axis++) {
        int64_t *product = plan->reduced >> axis & 1 ? &points : &rows;
        *product *= MK_MAX(plan->extents[axis], 1);
    }
    bool is_wide = points > LARGEST_NARROW / 2 || rows > LARGEST_NARROW / 2;
    for (const mk_view *view = plan->views; view < plan->views + plan->view_count; view++) {
        const mk_array *array = view->array;
        if (array->storage && array->storage->size <= LARGEST_NARROW) continue;
        mk_wide reach = plan->recipe.steps[view->step].kind == MK_EXPRESSION_POSITION ? array->offset : 0;
        for (int i = 0; i < array->rank; i++)
            reach += (mk_wide)array->shape[i] * MK_MAX(array->strides[i], -array->strides[i]);
        is_wide |= reach > LARGEST_NARROW;
    }
    return is_wide;
}

/* Names the largest part that fits by itself, if the whole does not. */
static void limit_parameters(planner *p, const mk_expression *root) {
    enum { NUMBERS = 20, MOST_BYTES = 2048 }; /* more arrays than that would not stay in registers */
    mk_plan *plan = p->plan;
    const mk_device *device = plan->recipe.queue->device;
    int number = plan->recipe.is_wide ? 8 : 4,
        view = (device->target.passes_addresses ? 8 : 16) + (plan->rank + 1) * number;
    int room = (int)MK_MIN(device->parameter_bytes, MOST_BYTES) - (NUMBERS + plan->rank) * number, best = -1;
    if (!p->is_overfull && p->views * view + p->scalar_bytes <= room) return;
    plan->must_divide = !root;
    for (size_t i = 0; i < plan->node_count && root; i++) {
        int bytes = (plan->nodes[i].views + 1) * view + plan->nodes[i].scalar_bytes, merit = bytes <= room ? bytes : 0;
        if (mk_is_leaf(plan->nodes[i].node) || plan->nodes[i].node == root || merit <= best) continue;
        plan->needs = plan->nodes[i].node;
        best = merit;
    }
    plan->must_divide |= p->is_overfull && !plan->needs;
}

/* Users come after their operands. */
void mk_find_shared(mk_plan *plan) {
    for (size_t i = plan->node_count; i-- > 0;) {
        mk_expression *e = plan->nodes[i].node;
        e->visit.is_shared |= plan->is_tangled || e->references > e->visit.uses;
        for (uint32_t k = 0; k < e->count && e->visit.is_shared && !e->visit.is_kept; k++)
            e->operands[k]->visit.is_shared = true;
    }
}

/* Whether each point of the domain has a sum of its own. */
static bool is_over_product(const mk_plan *plan) {
    const mk_array *product = &plan->product->array;
    unsigned covered = 0;
    for (int i = 0; i < product->rank; i++)
        if (product->shape[i] != 1) covered |= 1U << mk_axis_of(plan->product_map, product->rank, i);
    for (int axis = 0; axis < plan->rank; axis++)
        if (plan->extents[axis] != 1 && !(covered >> axis & 1)) return false;
    return !plan->reduced;
}

/* A product's kernels make no checks, and write their last step out many times. */
static bool is_epilogue(const planner *p) {
    enum { MOST_BYTES = 576, MOST_COSTLY = 4, HEAVIEST_CALL = 256 };
    const mk_plan *plan = p->plan;
    const mk_recipe *recipe = &plan->recipe;
    size_t views = plan->view_count + plan->output_count + 1, bytes = views * 8 * (2 + (size_t)plan->rank), wholes = 0,
           costly = 0;
    for (const mk_plan_step *step = recipe->steps; step < recipe->steps + recipe->step_count; step++) {
        const mk_node *function = step->function;
        if (step->kind == MK_PLAN_ARGUMENT) continue;
        if (step->type->kind > MK_TYPE_COMPLEX) return false;
        if (function && (function->traits & MK_MAY_FAULT || function->weight > HEAVIEST_CALL)) return false;
        bytes += step->kind == MK_EXPRESSION_SCALAR ? MK_MAX(step->type->size, 8) : 0;
        wholes += step->kind == MK_EXPRESSION_WHOLE;
        costly += step->kind == MK_EXPRESSION_OPERATION && mk_is_costly_operation(step->op);
    }
    return wholes == 2 && costly <= MOST_COSTLY && bytes <= MOST_BYTES && views <= MK_MOST_EPILOGUE_VIEWS &&
           recipe->step_count + plan->output_count < MK_MOST_EPILOGUE_STEPS;
}

/* The product is computed first unless the rest can be its epilogue. One that may be needed again is kept. */
static void admit_product(planner *p) {
    mk_plan *plan = p->plan;
    mk_expression *product = plan->product;
    if (p->is_overfull || plan->output_count == MK_MOST_OUTPUTS || !is_over_product(plan) || !is_epilogue(p)) {
        plan->needs = product;
    } else if (!product->visit.is_kept) {
        mk_find_shared(plan);
        if (product->visit.is_shared)
            add_output(p, (mk_assignment){NULL, product}, product->visit.step, plan->product_map);
    }
}

void mk_make_plan(mk_plan *plan, mk_fusion *fusion, const mk_assignment *assignments, size_t count) {
    planner p = {.plan = plan, .fusion = fusion, .serial = ++fusion->visits};
    plan->needs = plan->product = NULL;
    plan->order = NULL;
    plan->reduced = 0;
    plan->is_tangled = false;
    plan->view_count = plan->output_count = plan->node_count = 0;
    memset(&plan->recipe, 0, offsetof(mk_recipe, steps));
    plan->recipe.queue = assignments->value->queue;
    if ((plan->must_divide = !start_domain(plan, assignments, count))) return;
    for (const mk_assignment *own = assignments; own < assignments + count && !has_stopped(&p); own++) {
        int step = visit(&p, own->value, IN_ORDER, 0);
        if (!has_stopped(&p) && (own->target || !own->value->visit.is_kept)) add_output(&p, *own, step, IN_ORDER);
    }
    if (plan->product && !plan->needs) admit_product(&p);
    /* A reduction or a product may be refused only for the company that it is in. */
    if (plan->needs) {
        for (size_t i = 0; i < count; i++) plan->must_divide |= count > 1 && plan->needs == assignments[i].value;
        return;
    }
    if (!p.is_overfull) {
        add_stores(&p);
        find_full_steps(plan);
        plan->recipe.is_wide = is_wide(plan);
    }
    if (!plan->product) limit_parameters(&p, count == 1 ? assignments->value : NULL);
    for (size_t i = 0; i < plan->output_count && !plan->needs && !plan->must_divide; i++) {
        const mk_output *output = &plan->outputs[i];
        if (fits(plan, output->view, plan->recipe.steps[output->view->step].is_full)) continue;
        plan->must_divide = count > 1 && output->assignment.target;
        plan->needs = output->assignment.value;
    }
}
