/* One loop of the host's, from model to code. If the subscripts are in range, the host runs the parallel form where
 * that is expected to be faster, or on a CPU the new order in one work-item. Otherwise it runs the loop as it was
 * written, with checks. */
#include <stdlib.h>

#include "poly/generate.h"
#include "poly/schedule.h"

enum {
    MOST_OPERATIONS = 1500000,
    WORK_CREDIT = 2,        /* estimates are of work at its fastest */
    FREE_ELEMENTS = 1 << 24 /* a temporary array may have so many, beyond twice those of the region's own */
};

static const char too_complex[] = "it is too complex to analyse";

static void free_kept(void *object, int kind) {
    switch (kind) {
    case KEPT_SET: isl_set_free(object); break;
    case KEPT_MAP: isl_map_free(object); break;
    case KEPT_AFF: isl_aff_free(object); break;
    case KEPT_PW_AFF: isl_pw_aff_free(object); break;
    default: isl_id_free(object);
    }
}

void *mk_poly_keep(region *r, void *object, int kind) {
    if (!object || MK_PUSH(&r->kept, r->b->error, (struct kept){object, kind})) return object;
    r->has_failed = true;
    free_kept(object, kind);
    return NULL;
}

bool mk_poly_has_failed(region *r) {
    return r->has_failed |= r->b->error->status || isl_ctx_last_error(r->p->isl) != isl_error_none;
}

void mk_poly_begin_stage(region *r) {
    mk_watch_allow(&r->p->watch, MOST_OPERATIONS);
}

static void free_region(region *r) {
    for (size_t i = 0; i < r->kept.count; i++) free_kept(r->kept.items[i].object, r->kept.items[i].kind);
    for (size_t i = 0; i < r->statements.count; i++) {
        mk_free(r->statements.items[i]->accesses.items);
        mk_free(r->statements.items[i]->reductions.items);
        mk_free(r->statements.items[i]->inner_loops.items);
    }
    void *lists[] = {r->kept.items,   r->arrays.items,     r->statements.items, r->parameters.items,
                     r->checks.items, r->conditions.items, r->prologue.items};
    mk_map *maps[] = {&r->written, &r->inner, &r->counters, &r->arrays_by_symbol};
    for (size_t i = 0; i < MK_COUNT(lists); i++) mk_free(lists[i]);
    for (size_t i = 0; i < MK_COUNT(maps); i++) mk_map_free(maps[i]);
}

static int by_position(const void *left, const void *right) {
    const statement *a = *(statement *const *)left, *b = *(statement *const *)right;
    return a->position != b->position ? a->position - b->position : a->index - b->index;
}

static nest analyse(region *r) {
    mk_poly_model(r, r->root, 0);
    mk_poly_align_accesses(r);
    for (size_t i = 0; i < r->statements.count; i++) mk_poly_find_reductions(r, r->statements.items[i]);
    mk_poly_align_accesses(r);
    if (!mk_poly_has_failed(r)) mk_poly_rename(r);
    statements all = {mk_poly_allocate(r->p, r->statements.count, sizeof *all.items), 0};
    for (size_t i = 0; i < r->statements.count && all.items; i++)
        if ((r->statements.items[i]->current = r->statements.items[i]->domain))
            all.items[all.count++] = r->statements.items[i];
    if (all.items) qsort(all.items, (size_t)all.count, sizeof *all.items, by_position);
    return (nest){.statements = all, .dependences = r->dependences};
}

static bool has_loops(const step *kernel) {
    for (const step *s = kernel->body; s; s = s->next)
        if (s->kind == STEP_LOOP || s->statements.items[0]->code->traits & MK_HAS_LOOP) return true;
    return false;
}

static bool has_host_loop(const step *first) {
    return first && (first->kind == STEP_LOOP || has_host_loop(first->next));
}

static bool may_be_slower(const region *r, const step *first) {
    for (const step *s = first; s; s = s->next)
        if (s->kind == STEP_LOOP || s->mapping == MAPS_ON_HOST || s->mapping == MAPS_SERIALLY ||
            (!r->p->options->is_cpu && (s->mapping == MAPS_POINTS || s->carried) && has_loops(s)))
            return true;
    for (size_t i = 0; i < r->arrays.count; i++)
        if (r->arrays.items[i]->original) return true;
    return false;
}

static bool opens_statement(const step *first) {
    for (const step *s = first; s; s = s->next)
        if (s->kind == STEP_LOOP ? opens_statement(s->body) : s->mapping == MAPS_ON_HOST) return true;
    return false;
}

/* NULL, or a loop of the host's whose rounds have work that the data decide. The region's loop is then opened as it was
 * written, since only in that form can one work-item take it over. */
static const step *uncertain_loop(const step *first) {
    while (first && !(first->kind == STEP_LOOP && opens_statement(first->body))) first = first->next;
    return first;
}

static void credit_work(region *r, mk_node *spent) {
    mk_node *earned = MK_MAKE(r->b, MK_MUL, r->work, mk_weak_real(r->b, WORK_CREDIT));
    if (spent) earned = MK_MAKE(r->b, MK_SUB, earned, spent);
    mk_poly_credit(r->p, r->lua_time ? MK_MAKE(r->b, MK_MIN, earned, r->lua_time) : earned);
}

/* Emits the steps under the condition that they are worth running, and leaves the label after them. */
static void emit_form(region *r, const step *first, mk_node *serial_time, mk_node *done) {
    planner *p = r->p;
    mk_builder *b = r->b;
    mk_node *largest = mk_poly_place_variables(r, first), *is_worth_it = mk_integer(b, &mk_bool, true);
    if (largest) {
        mk_node *room = MK_MAKE(b, MK_MUL, mk_poly_elements(r, false), mk_weak_real(b, 2));
        is_worth_it = MK_MAKE(b, MK_LE, largest, MK_MAKE(b, MK_ADD, room, mk_weak_real(b, FREE_ELEMENTS)));
    }
    if (serial_time && may_be_slower(r, first)) {
        mk_node *bar = MK_MAKE(b, MK_MAX, serial_time, mk_weak_real(b, SHORT_TIME));
        is_worth_it = mk_poly_compute(p, MK_AND, is_worth_it, MK_MAKE(b, MK_LE, mk_poly_parallel_time(r, first), bar));
    }
    /* The host never learns how much the kernels did, so their launches must not rest on a guess. */
    if (r->lua_time && has_host_loop(first) && !uncertain_loop(first)) {
        mk_node *bar = MK_MAKE(b, MK_MAX, r->lua_time, mk_weak_real(b, SHORT_TIME));
        is_worth_it = mk_poly_compute(p, MK_AND, is_worth_it, MK_MAKE(b, MK_LE, mk_poly_launching_time(r, first), bar));
    }
    size_t mark = p->out.count;
    if (p->saved && !opens_statement(first)) credit_work(r, serial_time ? mk_poly_parallel_time(r, first) : NULL);
    if (uncertain_loop(first)) {
        mk_poly_open_loop(r, r->source);
    } else {
        mk_poly_make_temporaries(r);
        mk_poly_emit_steps(r, first);
    }
    mk_poly_emit(p, MK_MAKE(b, MK_LEAVE, done));
    mk_poly_only_if(p, mark, is_worth_it);
}

static bool emit_region(region *r) {
    planner *p = r->p;
    mk_builder *b = r->b;
    nest whole = analyse(r);
    if (mk_poly_has_failed(r) || !whole.statements.count) return false;
    mk_poly_begin_stage(r);
    const step *first = mk_poly_schedule(r, whole);
    if (mk_poly_has_failed(r)) return false;
    mk_poly_begin_stage(r);
    mk_node *in_bounds = mk_poly_in_bounds(r), *is_safe = mk_integer(b, &mk_bool, true), *prefers_host = NULL;
    size_t all = p->out.count;
    for (size_t i = 0; i < r->prologue.count; i++) mk_poly_emit(p, r->prologue.items[i]);
    for (size_t i = 0; i < r->conditions.count; i++)
        is_safe = mk_poly_compute(p, MK_AND, is_safe, r->conditions.items[i]);
    is_safe = mk_poly_variable(p, "is_safe", mk_poly_compute(p, MK_AND, is_safe, in_bounds));
    mk_node *serial_time = mk_poly_serial_time(r, whole.statements, &prefers_host),
            *done = mk_symbol(b, "done", &mk_void);
    r->lua_time = mk_poly_least_lua_time(r, whole.statements);
    size_t mark = p->out.count;
    int before = p->parallel_count;
    if (mk_poly_has_parallel_step(first)) emit_form(r, first, serial_time, done);
    if (p->options->is_cpu && !r->is_hurried && p->parallel_count > before && has_host_loop(first)) {
        step *alone = mk_poly_schedule_item(r, whole);
        if (alone) emit_form(r, &(step){STEP_KERNEL, whole.statements, alone, .mapping = MAPS_SERIALLY}, NULL, done);
    }
    mk_poly_only_if(p, mark, is_safe);
    if (p->parallel_count == before) p->out.count = mark;
    if (mk_poly_has_failed(r)) return false;
    const step *opened = uncertain_loop(first);
    mk_poly_note_steps(r, opened ? &(step){STEP_LOOP, opened->statements, .dimension = opened->dimension} : first);
    b->location = mk_location_of(r->root);
    if (p->saved && !opens_statement(first)) credit_work(r, NULL);
    mk_poly_run_serially(p, r->source, prefers_host, MK_MAKE(b, MK_NOT, is_safe));
    mk_poly_emit(p, MK_MAKE(b, MK_LABELED, done, mk_poly_take(p, all)));
    return true;
}

/* Returns NULL if it has emitted the region, or else why not. */
static const char *attempt(planner *p, mk_node *root, bool is_hurried) {
    size_t mark = p->out.count, notes = p->notes.count;
    int parallel_count = p->parallel_count;
    region r = {p, p->b, root, p->options->is_cpu && !is_hurried ? mk_poly_unroll_inside(p, root) : root,
                .is_hurried = is_hurried};
    mk_poly_begin_stage(&r);
    r.context = KEEP(&r, isl_set_universe(isl_space_params_alloc(p->isl, 0)));
    bool is_done = r.root && emit_region(&r);
    if (!is_done) {
        p->out.count = mark;
        p->notes.count = notes;
        p->parallel_count = parallel_count;
        mk_map_free(&p->checked);
    }
    mk_poly_begin_stage(&r);
    free_region(&r);
    return is_done ? NULL : r.has_failed ? too_complex : "it does nothing";
}

void mk_poly_region(planner *p, mk_node *root) {
    if (isl_ctx_last_error(p->isl) != isl_error_none) return; /* in a region around this one, which starts over */
    const char *reason = p->options->may_overlap          ? "arrays overlap"
                         : root->traits & MK_COMMUNICATES ? "it prints, or has atomic operations"
                                                          : attempt(p, root, false);
    if (reason == too_complex) reason = attempt(p, root, true);
    if (!reason) return;
    mk_poly_give_reason(p, root, reason);
    mk_poly_run_serially(p, root, mk_integer(p->b, &mk_bool, true), NULL);
}
