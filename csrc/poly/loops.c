/* Steps as code. isl's AST generator makes each loop, with its guards and strides. */
#include <isl/ast_build.h>
#include <isl/union_map.h>

#include "poly/generate.h"

enum { TOTALS_BYTES = 128, MOST_TOTALS = 32, FEWEST_INTEGER_TOTALS = 16, HEAVIEST_UNROLLED = 400 };

typedef struct {
    region *r;
    const step *step;
    mk_node *counter, *body;
} looping;

static void emit_body_at(const looping *l, mk_node *body, mk_node *value) {
    mk_poly_emit(l->r->p, MK_MAKE(l->r->b, MK_DECLARE, l->counter, value));
    if (body) mk_append_children(l->r->b, &l->r->p->out, body);
}

/* Each iteration has a lane of its own, from 0. */
static void emit_lanes(const looping *l, stretch part, mk_node *lane, mk_node *count) {
    planner *p = l->r->p;
    size_t mark = p->out.count;
    emit_body_at(l, part.body, mk_poly_compute(p, MK_ADD, part.first, lane));
    mk_poly_repeat(p, mark, lane, count,
                   part.flags | MK_LOOP_INDEPENDENT | (l->step->dimension->is_strided ? 0 : MK_LOOP_IN_LANES));
}

typedef struct {
    mk_builder *b;
    mk_node *total;
} totalling;

/* Compilers make vector code of a choice more readily than of a store under a condition. */
static mk_node *always_storing(void *data, mk_node *node) {
    const totalling *t = data;
    const mk_node *then = node->op == MK_IF && !node->children[2]->count ? node->children[1] : NULL;
    if (!then || then->count != 1 || then->children[0]->op != MK_ASSIGN || then->children[0]->children[0] != t->total)
        return NULL;
    return MK_MAKE(t->b, MK_ASSIGN, t->total,
                   MK_MAKE(t->b, MK_SELECT, node->children[0], then->children[0]->children[1], t->total));
}

/* Runs whole batches with a total for each lane, and returns where the rest starts. */
static mk_node *emit_batches(const looping *l, stretch part, mk_node *count) {
    mk_node *body = part.body, *first = part.first;
    planner *p = l->r->p;
    mk_builder *b = p->b;
    const statement *s = l->step->statements.items[0];
    size_t widest = 1;
    for (size_t i = 0; i < s->reductions.count; i++) widest = MK_MAX(widest, s->reductions.items[i]->place->type->size);
    size_t lanes = MK_MIN(MOST_TOTALS, TOTALS_BYTES / widest / (s->reductions.count > 1 ? 2 : 1));
    /* gcc 12 loses terms of signed totals that are fewer than a vector's 32-bit lanes. */
    for (size_t i = 0; i < s->reductions.count; i++)
        if (mk_is_integer(s->reductions.items[i]->place->type)) lanes = MK_MAX(lanes, FEWEST_INTEGER_TOTALS);
    mk_node *width = mk_poly_number(p, (int64_t)lanes), *batch = mk_symbol(b, "batch", &mk_int64),
            *lane = mk_symbol(b, "lane", &mk_int64);
    mk_node *batches = mk_poly_variable(p, "batches", mk_poly_compute(p, MK_QUOT, count, width));
    mk_nodes starts = {0}, ends = {0};
    size_t all = p->out.count;
    for (size_t i = 0; i < s->reductions.count; i++) {
        const reduction *target = s->reductions.items[i];
        mk_node *own = MK_MAKE(
            b, MK_INDEX, mk_poly_fixed_array(p, "totals", target->place->type, (int64_t)lanes, MK_SPACE_PRIVATE), lane);
        mk_append(b, &starts, MK_MAKE(b, MK_ASSIGN, own, mk_poly_identity(p, target)));
        mk_append(b, &ends, mk_poly_combine(p, target, target->total, own));
        body = mk_rewrite(b, body, &(mk_rewriter){.before = always_storing, .data = &(totalling){b, target->total}});
        body = mk_poly_replace(p, body, target->total, own);
    }
    size_t mark = p->out.count;
    mk_poly_emit(p, mk_take_block(b, &starts, 0));
    mk_poly_repeat(p, mark, lane, width, 0);
    mark = p->out.count;
    part.first = mk_poly_compute(p, MK_ADD, first, mk_poly_compute(p, MK_MUL, batch, width));
    part.body = body;
    emit_lanes(l, part, lane, width);
    mk_poly_repeat(p, mark, batch, batches, 0);
    mark = p->out.count;
    mk_poly_emit(p, mk_take_block(b, &ends, 0));
    mk_poly_repeat(p, mark, lane, width, 0);
    mk_poly_only_if(p, all, mk_poly_compute(p, MK_GT, batches, mk_poly_number(p, 0)));
    mk_free(starts.items);
    mk_free(ends.items);
    return mk_poly_compute(p, MK_ADD, first, mk_poly_compute(p, MK_MUL, batches, width));
}

static bool has_totals_in_any_order(const step *s) {
    const statement *own = s->statements.items[0];
    for (size_t i = 0; i < own->reductions.count; i++)
        if (!own->reductions.items[i]->total || own->reductions.items[i]->is_ordered) return false;
    return s->statements.count == 1 && own->reductions.count;
}

static bool has_totals(const step *s) {
    const statement *own = s->statements.items[0];
    return own->reductions.count && own->reductions.items[0]->total;
}

/* Never negative, which a loop in lanes relies on. */
static mk_node *steps_in(planner *p, mk_node *first, mk_node *last) {
    mk_node *count = mk_poly_compute(p, MK_ADD, mk_poly_compute(p, MK_SUB, last, first), mk_poly_number(p, 1));
    return mk_poly_compute(p, MK_MAX, count, mk_poly_number(p, 0));
}

static void emit_stretch(const looping *l, stretch part, mk_node *by) {
    planner *p = l->r->p;
    bool is_dense = by && by->op == MK_CONSTANT && by->integer == 1;
    if (l->step->is_vector && is_dense && (!has_totals(l->step) || has_totals_in_any_order(l->step))) {
        part.first = mk_poly_hold(p, "first", part.first);
        part.last = mk_poly_hold(p, "last", part.last);
        if (!has_totals(l->step)) {
            emit_lanes(l, part, mk_symbol(p->b, "lane", &mk_int64), steps_in(p, part.first, part.last));
            return;
        }
        part.first = emit_batches(l, part, steps_in(p, part.first, part.last));
    }
    /* A GPU's work-item waits for each load unless it has several under way. */
    bool unrolls = !p->options->is_cpu && part.body && !(part.body->traits & (MK_HAS_LOOP | MK_RUNS_ON_HOST)) &&
                   part.body->weight < HEAVIEST_UNROLLED;
    mk_poly_emit(p, MK_MAKE_WITH(p->b, MK_RANGE, part.flags | MK_LOOP_INCLUSIVE | (unrolls ? GPU_UNROLLED : 0),
                                 l->counter, part.first, part.last, by, part.body));
}

/* The two edges share their code. */
static void emit_around_interior(const looping *l, stretch whole) {
    planner *p = l->r->p;
    mk_builder *b = p->b;
    mk_node *one = mk_poly_number(p, 1), *side = mk_symbol(b, "side", &mk_int64);
    size_t start = p->out.count;
    stretch held = {mk_poly_hold(p, "first", whole.first), NULL, whole.body, 0};
    held.last =
        mk_poly_hold(p, "last", mk_poly_compute(p, MK_MAX, whole.last, mk_poly_compute(p, MK_SUB, held.first, one)));
    stretch inner = mk_poly_interior(l->r, l->counter, held, l->step->is_vector);
    if (!inner.first) {
        p->out.count = start;
        emit_stretch(l, (stretch){whole.first, whole.last, inner.body, inner.flags}, one);
        return;
    }
    size_t both = p->out.count;
    mk_node *is_before = mk_poly_variable(p, "is_before", mk_poly_compute(p, MK_LT, side, one));
    held.first = MK_MAKE(b, MK_SELECT, is_before, held.first, mk_poly_compute(p, MK_ADD, inner.last, one));
    held.last = MK_MAKE(b, MK_SELECT, is_before, mk_poly_compute(p, MK_SUB, inner.first, one), held.last);
    emit_stretch(l, held, one);
    size_t middle = p->out.count;
    emit_stretch(l, inner, one);
    mk_poly_only_if(p, middle, is_before);
    mk_poly_repeat(p, both, side, mk_poly_number(p, 2), 0);
}

static bool is_innermost(const step *around) {
    for (const step *s = around->body; s; s = s->next)
        if (s->kind != STEP_STATEMENT) return false;
    return true;
}

static void emit_range(const looping *l, mk_node *first, mk_node *last, mk_node *by, mk_node *body) {
    region *r = l->r;
    planner *p = r->p;
    if (!first || !last || !by) return;
    bool is_dense = by->integer == 1;
    if (l->step == r->shared.in_blocks) {
        first = mk_poly_hold(p, "first", first);
        mk_node *all = steps_in(p, first, last);
        mk_node *size = mk_poly_divide_up(p, all, mk_poly_compute(p, MK_MUL, r->shared.blocks, by));
        size = mk_poly_variable(p, "share", mk_poly_compute(p, MK_MUL, size, by));
        first = mk_poly_variable(p, "start",
                                 mk_poly_compute(p, MK_ADD, first, mk_poly_compute(p, MK_MUL, r->shared.block, size)));
        last = mk_poly_compute(
            p, MK_MIN, last, mk_poly_compute(p, MK_SUB, mk_poly_compute(p, MK_ADD, first, size), mk_poly_number(p, 1)));
    }
    if (l->step == r->shared.in_turns) {
        first = mk_poly_compute(p, MK_ADD, first, mk_poly_compute(p, MK_MUL, r->shared.lane, by));
        by = mk_poly_compute(p, MK_MUL, r->shared.lanes, by);
    }
    stretch whole = {first, last, body, 0};
    if (is_dense && p->options->is_cpu && body && is_innermost(l->step))
        emit_around_interior(l, whole);
    else
        emit_stretch(l, whole, by);
}

/* Takes the node. `counter` is that of the loop around it, if there is one. */
static void emit_node(const looping *l, isl_ast_node *node, mk_node *counter) {
    region *r = l->r;
    planner *p = r->p;
    size_t mark = p->out.count;
    enum isl_ast_node_type type = isl_ast_node_get_type(node);
    if (type == isl_ast_node_block) {
        isl_ast_node_list *children = isl_ast_node_block_get_children(node);
        for (int i = 0; i < isl_ast_node_list_size(children); i++)
            emit_node(l, isl_ast_node_list_get_at(children, i), counter);
        isl_ast_node_list_free(children);
    } else if (type == isl_ast_node_if) {
        mk_node *test = mk_poly_expression(r, isl_ast_node_if_get_cond(node));
        emit_node(l, isl_ast_node_if_get_then_node(node), counter);
        mk_node *then = mk_poly_take(p, mark);
        if (isl_ast_node_if_has_else_node(node) == isl_bool_true)
            emit_node(l, isl_ast_node_if_get_else_node(node), counter);
        mk_poly_emit(p, MK_MAKE(r->b, MK_IF, test, then, mk_poly_take(p, mark)));
    } else if (type == isl_ast_node_for) {
        isl_ast_expr *test = isl_ast_node_for_get_cond(node);
        mk_node *last = mk_poly_expression(r, isl_ast_expr_op_get_arg(test, 1));
        last =
            mk_poly_compute(p, MK_SUB, last, mk_poly_number(p, isl_ast_expr_op_get_type(test) == isl_ast_expr_op_lt));
        isl_ast_expr_free(test);
        emit_node(l, isl_ast_node_for_get_body(node), l->counter);
        mk_node *body = mk_poly_take(p, mark), *first = mk_poly_expression(r, isl_ast_node_for_get_init(node));
        emit_range(l, first, last, mk_poly_expression(r, isl_ast_node_for_get_inc(node)), body);
    } else if (type == isl_ast_node_user) {
        isl_ast_expr *call = isl_ast_node_user_get_expr(node);
        mk_node *value = mk_poly_expression(r, isl_ast_expr_op_get_arg(call, 1));
        isl_ast_expr_free(call);
        if (counter) {
            if (l->body) mk_append_children(r->b, &p->out, l->body);
        } else {
            emit_range(l, value, value, mk_poly_number(p, 1), l->body);
        }
    }
    isl_ast_node_free(node);
}

/* Takes the values. */
static isl_ast_node *loop_over(region *r, isl_set *values, mk_node *counter) {
    isl_ctx *isl = r->p->isl;
    isl_ast_build *build = isl_ast_build_from_context(COPY(r->context));
    build = isl_ast_build_set_iterators(build, isl_id_list_from_id(isl_id_alloc(isl, "counter", counter)));
    build = isl_ast_build_set_options(build, isl_union_map_read_from_str(isl, "{ [i] -> atomic[x] }"));
    isl_map *schedule = isl_map_set_tuple_name(isl_set_identity(values), isl_dim_in, "S");
    isl_ast_node *node = isl_ast_build_node_from_schedule_map(build, isl_union_map_from_map(schedule));
    isl_ast_build_free(build);
    return node;
}

/* A tile's edge cuts each statement elsewhere, and a vector loop should hold no guards. */
static bool has_uneven_statements(region *r, const step *s) {
    if (!s->is_vector || !s->body || !s->body->next || !is_innermost(s)) return false;
    for (size_t i = 0; i < r->arrays.count; i++)
        if (r->arrays.items[i]->home == s) return false;
    for (int i = 1; i < s->statements.count; i++)
        if (isl_set_plain_is_equal(s->statements.items[i]->current, s->statements.items[0]->current) == isl_bool_false)
            return true;
    return false;
}

void mk_poly_emit_loop(region *r, const step *s) {
    planner *p = r->p;
    if (has_uneven_statements(r, s)) {
        for (const step *inner = s->body; inner; inner = inner->next) {
            step alone = *inner;
            alone.next = NULL;
            mk_poly_emit_loop(
                r, &(step){STEP_LOOP, alone.statements, &alone, .dimension = s->dimension, .is_vector = true});
        }
        return;
    }
    looping l = {r, s, mk_symbol(r->b, s->dimension->name, &mk_int64), NULL};
    isl_set *values = KEEP(r, isl_set_gist_params(mk_poly_values(&s->statements, s->dimension), COPY(r->context)));
    if (mk_poly_has_failed(r) || mk_poly_no_points(isl_set_intersect_params(COPY(values), COPY(r->context)))) return;
    scope entered = mk_poly_enter(r, s->statements);
    size_t mark = p->out.count;
    mk_poly_confine(r, s->statements, s->dimension, l.counter, l.counter);
    mk_poly_assume_within(r, l.counter, COPY(values), true);
    mk_poly_declare_variables(r, s);
    mk_poly_emit_steps(r, s->body);
    l.body = mk_poly_take(p, mark);
    mk_poly_leave(r, entered);
    if (!mk_poly_has_failed(r)) emit_node(&l, loop_over(r, COPY(values), l.counter), NULL);
}

mk_node *mk_poly_at_first_point(region *r, const statement *s, mk_node *code) {
    mk_node *point[MOST_LOOPS] = {0};
    mk_poly_first_point(r, s, code, point);
    return mk_poly_instance(r, s, code, point);
}

mk_node *mk_poly_place_of(region *r, const statement *s, const reduction *target) {
    return mk_poly_at_first_point(r, s, target->place);
}

static void emit_accumulation(region *r, const step *s) {
    planner *p = r->p;
    const statement *own = s->statements.items[0];
    mk_nodes stores = {0};
    size_t mark = p->out.count;
    for (size_t i = 0; i < own->reductions.count; i++) {
        reduction *target = own->reductions.items[i];
        mk_node *place = mk_poly_place_of(r, own, target);
        target->total = mk_poly_variable(p, "total", place);
        mk_append(r->b, &stores, MK_MAKE(r->b, MK_ASSIGN, place, target->total));
    }
    mk_poly_emit_loop(r, s);
    for (size_t i = 0; i < stores.count; i++) mk_poly_emit(p, stores.items[i]);
    for (size_t i = 0; i < own->reductions.count; i++) own->reductions.items[i]->total = NULL;
    mk_poly_only_if(p, mark, mk_poly_any(r, COPY(own->current)));
    mk_free(stores.items);
}

void mk_poly_emit_step(region *r, const step *s) {
    planner *p = r->p;
    const statement *own = s->statements.items[0];
    size_t mark = p->out.count;
    r->b->location = mk_location_of(own->code);
    if (s->kind == STEP_LOOP) {
        (s->accumulates ? emit_accumulation : mk_poly_emit_loop)(r, s);
    } else if (s->kind == STEP_KERNEL && s->mapping != MAPS_ON_HOST) {
        mk_poly_emit_kernel(r, s);
    } else {
        mk_node *code = own->code, *total = own->reductions.count ? own->reductions.items[0]->total : NULL;
        if (total && total->type != own->reductions.items[0]->place->type)
            code = MK_MAKE(r->b, MK_ASSIGN, total, code->children[1]->children[0]);
        if (code) code = mk_poly_at_first_point(r, own, code);
        if (s->kind == STEP_KERNEL) mk_map_free(&p->checked);
        if (code && s->kind == STEP_KERNEL && mk_is_loop(code))
            mk_poly_open_loop(r, code);
        else if (code)
            (s->kind == STEP_KERNEL ? mk_poly_open : mk_poly_emit)(p, code);
        mk_poly_only_if(p, mark, mk_poly_any(r, COPY(own->current)));
    }
}

void mk_poly_emit_steps(region *r, const step *first) {
    for (const step *s = first; s && !mk_poly_has_failed(r); s = s->next) mk_poly_emit_step(r, s);
}
