/* A loop that the host runs round by round. The data decide how much work its rounds have, so the host keeps an account
 * of the time that they save. When it is overdrawn, one work-item takes a stint of rounds, longer each time, and then
 * the host tries again. */
#include "pass/normalize.h"
#include "poly/generate.h"

enum { FIRST_STINT = 16, STINT_GROWTH = 4 };

typedef struct {
    region *r;
    mk_node *loop;
    mk_node *overdraft, *stint;  /* the host's variables */
    mk_node *finished, *resumed; /* labels */
} account;

static void update(planner *p, mk_node *variable, mk_op op, mk_node *value) {
    mk_poly_emit(p, MK_MAKE(p->b, MK_ASSIGN, variable, MK_MAKE(p->b, op, variable, value)));
}

void mk_poly_credit(planner *p, mk_node *time) {
    update(p, p->saved, MK_ADD, time);
}

/* With another body, and if it is counted, another counter and start. */
static mk_node *like(mk_builder *b, mk_node *old, mk_node *counter, mk_node *first, mk_node *body) {
    mk_node *const *parts = old->children;
    return old->op == MK_RANGE ? mk_rebuild(b, old, MK_NODES(counter, first, parts[2], parts[3], body))
                               : mk_rebuild(b, old, MK_NODES(parts[0], parts[1], parts[2], body));
}

/* The loop from this round on, for one stint. The host can tell where a counted one runs out without waiting. */
static mk_node *stint_of(const account *a) {
    planner *p = a->r->p;
    mk_builder *b = p->b;
    mk_node *now = a->loop->op == MK_RANGE ? a->loop->children[0] : NULL;
    mk_node *counter = now ? mk_symbol(b, now->text, now->type) : NULL, *paused = mk_symbol(b, "paused", &mk_void);
    size_t mark = p->out.count;
    mk_node *left = mk_poly_variable(p, "left", a->stint);
    size_t body = p->out.count;
    mk_poly_emit(p, mk_when(b, mk_poly_compute(p, MK_EQ, left, mk_poly_number(p, 0)), MK_MAKE(b, MK_LEAVE, paused)));
    update(p, left, MK_SUB, mk_poly_number(p, 1));
    mk_poly_emit(p, mk_poly_copy(p, mk_body(a->loop), now, counter));
    mk_poly_emit(p, like(b, a->loop, counter, now, mk_poly_take(p, body)));
    if (!now || mk_poly_escapes(mk_body(a->loop))) mk_poly_emit(p, MK_MAKE(b, MK_LEAVE, a->finished));
    return MK_MAKE(b, MK_LABELED, paused, mk_poly_take(p, mark));
}

/* Whether the counter is still far from wrapping after a stint. */
static mk_node *can_skip(const account *a) {
    mk_builder *b = a->r->b;
    mk_node *counter = a->loop->children[0];
    mk_node *distance =
        MK_MAKE(b, MK_MUL, mk_cast(b, a->stint, &mk_float64), mk_cast(b, a->loop->children[3], &mk_float64));
    mk_node *next = MK_MAKE(b, MK_ADD, mk_cast(b, counter, &mk_float64), distance);
    return MK_MAKE(b, MK_AND, MK_MAKE(b, MK_GE, next, mk_weak_real(b, (double)mk_integer_min(counter->type) / 2)),
                   MK_MAKE(b, MK_LE, next, mk_weak_real(b, (double)mk_integer_max(counter->type) / 2)));
}

/* `from` is where a counted loop starts again, or NULL. */
static mk_node *body_of(const account *a, mk_node *from) {
    planner *p = a->r->p;
    mk_builder *b = p->b;
    mk_node *round = mk_real(b, &mk_float64, -mk_poly_round_time(a->r));
    size_t mark = p->out.count;
    mk_poly_run_serially(p, stint_of(a), mk_integer(b, &mk_bool, true), NULL);
    if (from) {
        mk_node *distance = MK_MAKE(b, MK_MUL, a->stint, mk_cast(b, a->loop->children[3], &mk_int64));
        mk_node *next = MK_MAKE(b, MK_ADD, mk_cast(b, a->loop->children[0], &mk_int64), distance);
        mk_poly_emit(p, MK_MAKE(b, MK_ASSIGN, from, mk_cast(b, next, from->type)));
    }
    update(p, a->stint, MK_MUL, mk_poly_number(p, STINT_GROWTH));
    mk_poly_credit(p, round);
    mk_poly_emit(p, MK_MAKE(b, MK_ASSIGN, a->overdraft, MK_MAKE(b, MK_SUB, p->saved, mk_poly_moving_time(a->r))));
    if (from) mk_poly_emit(p, MK_MAKE(b, MK_LEAVE, a->resumed));
    mk_node *is_due = MK_MAKE(b, MK_LT, p->saved, a->overdraft);
    mk_poly_only_if(p, mark, from ? MK_MAKE(b, MK_AND, is_due, can_skip(a)) : is_due);
    mk_poly_credit(p, round);
    mk_poly_emit(p, mk_poly_hosted(p, mk_body(a->loop)));
    return mk_poly_take(p, mark);
}

static void emit_rounds(const account *a) {
    planner *p = a->r->p;
    mk_builder *b = p->b;
    if (a->loop->op != MK_RANGE) {
        mk_poly_emit(p, like(b, a->loop, NULL, NULL, body_of(a, NULL)));
        return;
    }
    mk_node *counter = a->loop->children[0], *nothing = mk_leaf(b, MK_BLOCK, 0);
    mk_node *from = mk_poly_variable(p, "from", mk_cast(b, a->loop->children[1], counter->type));
    mk_node *rounds = MK_MAKE(b, MK_BLOCK, like(b, a->loop, counter, from, body_of(a, from)), mk_leaf(b, MK_BREAK, 0));
    mk_poly_emit(p, MK_MAKE(b, MK_FOR, nothing, mk_integer(b, &mk_bool, true), nothing,
                            MK_MAKE(b, MK_BLOCK, MK_MAKE(b, MK_LABELED, a->resumed, rounds))));
}

void mk_poly_open_loop(region *r, mk_node *node) {
    planner *p = r->p;
    mk_builder *b = r->b;
    mk_node *const *parts = node->children, *nothing = mk_leaf(b, MK_BLOCK, 0), *outer = p->saved;
    size_t mark = p->out.count;
    if (node->op == MK_FOR && parts[0]->count) {
        mk_append_children(b, &p->out, parts[0]);
        mk_poly_emit(p, mk_rebuild(b, node, MK_NODES(nothing, parts[1], parts[2], parts[3])));
        mk_poly_emit(p, mk_poly_hosted(p, mk_poly_take(p, mark)));
        return;
    }
    node = node->op == MK_RANGE
               ? mk_poly_with_known_bounds(p, node)
               : mk_open_loop(b, node, nothing, parts[1], node->op == MK_FOR ? parts[2] : nothing, mk_body(node));
    if (!outer) p->saved = mk_poly_variable(p, "saved", mk_real(b, &mk_float64, 0));
    mk_node *allowance = MK_MAKE(b, MK_ADD, mk_poly_moving_time(r), mk_weak_real(b, SHORT_TIME));
    account a = {r, node, .finished = mk_symbol(b, "finished", &mk_void), mk_symbol(b, "resumed", &mk_void)};
    a.overdraft = mk_poly_variable(p, "overdraft", MK_MAKE(b, MK_SUB, p->saved, allowance));
    a.stint = mk_poly_variable(p, "stint", mk_poly_number(p, FIRST_STINT));
    if (node && !b->error->status) emit_rounds(&a);
    mk_poly_emit(p, MK_MAKE(b, MK_LABELED, a.finished, mk_poly_take(p, mark)));
    p->saved = outer;
}
