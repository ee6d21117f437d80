/* Loops that swap arrays, as `old, new = new, old` does. The tree has that as small variables that say which array a
 * name stands for. Those come back to where they started after a few iterations, so the loop is unrolled that often
 * with their values put in, and the code after it has a copy for each state that it may end in. */
#include "ast/fold.h"
#include "pass/normalize.h"
#include "pass/variables.h"
#include "poly/model.h"

enum { LONGEST_PERIOD = 4, MOST_STATES = 6, MOST_SELECTORS = 16, MOST_STEPS = 20000, MOST_GROWTH = 8 };

/* The values of a loop's selectors. */
typedef struct {
    mk_node *values[MOST_SELECTORS];
} state;

typedef struct {
    int count, state_count;
    mk_node *selectors[MOST_SELECTORS];
    state states[MOST_STATES];
    mk_node *phase; /* NULL, or a variable with the index of the state in which the loop was left */
} rotation;

typedef struct {
    planner *p;
    mk_map known;     /* variable -> its constant, or NULL */
    rotation *around; /* of the innermost loop */
    int steps;
    bool has_rotated, has_failed;
} evaluator;

static void evaluate_block(evaluator *e, mk_node *block, uint32_t from);

static void learn(evaluator *e, const mk_node *variable, mk_node *value) {
    bool is_small = variable->type == &mk_bool || variable->type == &mk_int32;
    mk_map_set(&e->known, variable, is_small && value && value->op == MK_CONSTANT ? value : NULL, e->p->b->error);
}

static void forget_assigned(evaluator *e, mk_node *code) {
    mk_map changes = {0};
    mk_survey_variables(code, &changes, e->p->b->error);
    for (size_t i = 0; i < changes.capacity; i++)
        if (changes.entries[i].key && changes.entries[i].fact.number & MK_CHANGES)
            learn(e, changes.entries[i].key, NULL);
    mk_map_free(&changes);
}

static mk_map snapshot(evaluator *e) {
    mk_map copy = {0};
    for (size_t i = 0; i < e->known.capacity; i++)
        if (e->known.entries[i].key && e->known.entries[i].fact.pointer)
            mk_map_set(&copy, e->known.entries[i].key, e->known.entries[i].fact.pointer, e->p->b->error);
    return copy;
}

static void restore(evaluator *e, mk_map copy) {
    mk_map_free(&e->known);
    e->known = copy;
}

static mk_node *value_of(evaluator *e, mk_node *node) {
    return mk_poly_fold_all(e->p, mk_substitute(e->p->b, node, &e->known));
}

/* What the block learns does not outlast it. */
static mk_node *evaluated_apart(evaluator *e, mk_node *block) {
    size_t mark = e->p->out.count;
    mk_map before = snapshot(e);
    evaluate_block(e, block, 0);
    restore(e, before);
    return mk_poly_take(e->p, mark);
}

/* The index of the present state, which is added if it is new. */
static int present_state(evaluator *e, rotation *turn) {
    state now = {0};
    for (int i = 0; i < turn->count; i++)
        e->has_failed |= !(now.values[i] = mk_map_get(&e->known, turn->selectors[i]).pointer);
    for (int i = 0; i < turn->state_count && !e->has_failed; i++) {
        bool is_same = true;
        for (int k = 0; k < turn->count; k++) is_same &= now.values[k]->integer == turn->states[i].values[k]->integer;
        if (is_same) return i;
    }
    if ((e->has_failed |= turn->state_count == MOST_STATES)) return 0;
    turn->states[turn->state_count] = now;
    return turn->state_count++;
}

static void enter_state(evaluator *e, const rotation *turn, int index) {
    for (int i = 0; i < turn->count; i++) learn(e, turn->selectors[i], turn->states[index].values[i]);
}

static void note_phase(evaluator *e) {
    int index = present_state(e, e->around);
    if (e->around->phase)
        mk_poly_emit(e->p, MK_MAKE(e->p->b, MK_ASSIGN, e->around->phase, mk_poly_number(e->p, index)));
}

static void evaluate(evaluator *e, mk_node *node) {
    planner *p = e->p;
    mk_node *parts[5];
    e->has_failed |= ++e->steps > MOST_STEPS || (node->op == MK_CONTINUE && e->around);
    if (node->op == MK_BREAK && e->around) note_phase(e);
    if (node->op == MK_BLOCK) {
        evaluate_block(e, node, 0);
    } else if ((node->op == MK_DECLARE || node->op == MK_ASSIGN) && node->children[0]->op == MK_SYMBOL) {
        parts[0] = node->children[0];
        parts[1] = node->count == 2               ? value_of(e, node->children[1])
                   : mk_is_scalar(parts[0]->type) ? mk_zero(p->b, parts[0]->type)
                                                  : NULL;
        learn(e, parts[0], parts[1]);
        mk_poly_emit(p, mk_rebuild(p->b, node, parts, node->count));
    } else if (node->op == MK_IF && (parts[0] = value_of(e, node->children[0])) && parts[0]->op == MK_CONSTANT) {
        evaluate_block(e, node->children[parts[0]->integer ? 1 : 2], 0);
    } else if (node->op == MK_IF || node->op == MK_LABELED || mk_is_loop(node)) {
        rotation *around = e->around;
        if (mk_is_loop(node)) {
            e->around = NULL;
            forget_assigned(e, node);
        }
        for (uint32_t i = 0; i < node->count; i++)
            parts[i] = node->children[i]->op == MK_BLOCK ? evaluated_apart(e, node->children[i])
                                                         : value_of(e, node->children[i]);
        e->around = around;
        forget_assigned(e, node);
        mk_poly_emit(p, mk_rebuild(p->b, node, parts, node->count));
    } else {
        mk_poly_emit(p, value_of(e, node));
    }
}

static bool is_read_in_loop(const mk_node *code, const mk_node *variable) {
    if (mk_is_loop(code)) return mk_poly_mentions(code, variable);
    for (uint32_t i = 0; i < code->count && code->traits & MK_HAS_LOOP; i++)
        if (is_read_in_loop(code->children[i], variable)) return true;
    return false;
}

/* The variables that are known before the loop, change in it, and steer loops inside it. */
static rotation selectors_of(evaluator *e, mk_node *repeated) {
    rotation turn = {0};
    mk_map changes = {0};
    mk_survey_variables(repeated, &changes, e->p->b->error);
    for (size_t i = 0; i < changes.capacity; i++) {
        mk_node *variable = (mk_node *)changes.entries[i].key;
        if (variable && mk_map_get(&e->known, variable).pointer && is_read_in_loop(mk_body(repeated), variable) &&
            turn.count++ < MOST_SELECTORS)
            turn.selectors[turn.count - 1] = variable;
    }
    mk_map_free(&changes);
    return turn.count <= MOST_SELECTORS ? turn : (rotation){0};
}

static void drop_unknown_selectors(evaluator *e, rotation *turn) {
    int count = 0;
    for (int i = 0; i < turn->count; i++)
        if (mk_map_get(&e->known, turn->selectors[i]).pointer) turn->selectors[count++] = turn->selectors[i];
    turn->count = count;
}

/* Emits the iterations of one period from this one on, and returns the period, or 0. */
static int emit_period(evaluator *e, mk_node *repeated, int done) {
    planner *p = e->p;
    mk_node *counter = repeated->op == MK_RANGE ? repeated->children[0] : NULL;
    mk_node *now = counter ? mk_poly_compute(p, MK_ADD, counter, mk_poly_number(p, done)) : NULL;
    mk_node *body = mk_poly_copy(p, mk_body(repeated), counter, now);
    if (body) evaluate_block(e, body, 0);
    if (counter) note_phase(e);
    if (!body || present_state(e, e->around) == 0 || e->has_failed) return e->has_failed ? 0 : done + 1;
    size_t mark = p->out.count;
    int period = done + 1 < LONGEST_PERIOD ? emit_period(e, repeated, done + 1) : 0;
    if (counter) mk_poly_only_if(p, mark, mk_poly_compute(p, MK_LT, now, repeated->children[2]));
    return period;
}

/* With bounds that can be read again, or as `while true`; or NULL. */
static mk_node *in_plain_form(evaluator *e, mk_node *node) {
    planner *p = e->p;
    mk_node *const *parts = node->children, *nothing = mk_leaf(p->b, MK_BLOCK, 0);
    if (node->op != MK_RANGE)
        return node->op == MK_FOR && parts[0]->count
                   ? NULL
                   : mk_open_loop(p->b, node, nothing, parts[1], node->op == MK_FOR ? parts[2] : nothing,
                                  mk_body(node));
    if (parts[0]->type != &mk_int64 || !(node->integer & MK_LOOP_INCLUSIVE) || parts[3]->op != MK_CONSTANT ||
        parts[3]->integer != 1)
        return NULL;
    mk_node *first = mk_poly_variable(p, "first", value_of(e, parts[1]));
    mk_node *last = mk_poly_variable(p, "last", value_of(e, parts[2]));
    return mk_rebuild(p->b, node, MK_NODES(parts[0], first, last, parts[3], parts[4]));
}

/* Returns the index of the state that the loop ends in, or NULL. */
static mk_node *emit_rotation(evaluator *e, rotation *turn, mk_node *repeated) {
    planner *p = e->p;
    if (!(repeated = in_plain_form(e, repeated))) return NULL;
    mk_node *const *parts = repeated->children, *zero = mk_poly_number(p, 0);
    bool is_counted = repeated->op == MK_RANGE, runs_out = is_counted && !mk_poly_escapes(mk_body(repeated));
    turn->phase = runs_out ? NULL : mk_poly_variable(p, "phase", zero);
    present_state(e, turn);
    forget_assigned(e, repeated);
    enter_state(e, turn, 0);
    size_t mark = p->out.count;
    int period = emit_period(e, repeated, 0);
    mk_node *body = mk_poly_take(p, mark), *by = mk_poly_number(p, period);
    if (period < 2) return NULL;
    repeated = is_counted ? mk_rebuild(p->b, repeated, MK_NODES(parts[0], parts[1], parts[2], by, body))
                          : mk_rebuild(p->b, repeated, MK_NODES(parts[0], parts[1], parts[2], body));
    mk_poly_emit(p, repeated);
    if (!repeated) return NULL;
    mk_poly_note_swaps(p, repeated, period);
    forget_assigned(e, repeated);
    if (!runs_out) return turn->phase;
    mk_node *trips = mk_poly_compute(p, MK_ADD, mk_poly_compute(p, MK_SUB, parts[2], parts[1]), mk_poly_number(p, 1));
    return mk_poly_variable(p, "phase",
                            MK_MAKE(p->b, MK_SELECT, mk_poly_compute(p, MK_LT, parts[2], parts[1]), zero,
                                    mk_poly_compute(p, MK_MOD, trips, by)));
}

/* What follows the loop, for this state and those after it. */
static void emit_endings(evaluator *e, const rotation *turn, mk_node *phase, mk_node *rest, int index) {
    planner *p = e->p;
    enter_state(e, turn, index);
    mk_node *copy = mk_poly_copy(p, rest, NULL, NULL), *own = copy ? evaluated_apart(e, copy) : NULL;
    size_t mark = p->out.count;
    if (index + 1 < turn->state_count) {
        emit_endings(e, turn, phase, rest, index + 1);
        own = MK_MAKE(p->b, MK_IF, mk_poly_compute(p, MK_EQ, phase, mk_poly_number(p, index)), own,
                      mk_poly_take(p, mark));
    }
    mk_poly_emit(p, own);
}

/* Whether it has emitted the loop at that position, and all that follows it. */
static bool rotates(evaluator *e, mk_node *block, uint32_t position) {
    planner *p = e->p;
    rotation turn = selectors_of(e, block->children[position]), *around = e->around;
    mk_node *phase = NULL;
    for (int tried = turn.count + 1; turn.count && turn.count < tried && !phase;) {
        size_t mark = p->out.count;
        mk_map before = snapshot(e);
        tried = turn.count;
        turn.state_count = 0;
        e->around = &turn;
        phase = emit_rotation(e, &turn, block->children[position]);
        e->around = around;
        if (phase) {
            mk_map_free(&before);
            break;
        }
        drop_unknown_selectors(e, &turn);
        restore(e, before);
        p->out.count = mark;
        e->has_failed = false;
    }
    if (!phase) return false;
    e->has_rotated = true;
    mk_node *rest = mk_build(p->b, MK_BLOCK, NULL, block->children + position + 1, block->count - position - 1);
    bool is_steered = false;
    for (int i = 0; i < turn.count && rest; i++) is_steered |= mk_poly_mentions(rest, turn.selectors[i]);
    if (!is_steered) {
        evaluate_block(e, block, position + 1);
        return true;
    }
    emit_endings(e, &turn, phase, rest, 0);
    forget_assigned(e, block);
    return true;
}

static void evaluate_block(evaluator *e, mk_node *block, uint32_t from) {
    for (uint32_t i = from; i < block->count && !e->has_failed && !e->p->b->error->status; i++) {
        if (mk_is_loop(block->children[i]) && rotates(e, block, i)) return;
        evaluate(e, block->children[i]);
    }
}

static bool sets_variable(const mk_node *node) {
    return (node->op == MK_DECLARE || node->op == MK_ASSIGN) && node->children[0]->op == MK_SYMBOL &&
           mk_is_scalar(node->children[0]->type);
}

static bool is_idle(const mk_node *setting) {
    return setting->count == 1 || !(setting->children[1]->traits & (MK_HAS_EFFECT | MK_MAY_FAULT));
}

typedef struct {
    planner *p;
    mk_map needed;
} tidier;

/* Drops the variables that nothing reads any more, and declares the rest where they get their first real value. */
static mk_node *tidy(void *data, mk_node *node, mk_node *const *children) {
    tidier *t = data;
    planner *p = t->p;
    if (node->op != MK_BLOCK) return mk_rebuild(p->b, node, children, node->count);
    size_t mark = p->out.count;
    for (uint32_t i = 0; i < node->count; i++) {
        mk_node *child = children[i], *variable = sets_variable(child) ? child->children[0] : NULL;
        if (variable && !mk_map_get(&t->needed, variable).number) continue;
        size_t latest = p->out.count;
        while (variable && latest > mark && !mk_poly_mentions(p->out.items[latest - 1], variable)) latest--;
        mk_node **before = variable && latest > mark ? &p->out.items[latest - 1] : NULL;
        if (before && (*before)->op == MK_DECLARE && (*before)->children[0] == variable && is_idle(*before) &&
            !mk_poly_mentions(child->children[1], variable)) {
            child = mk_rebuild(p->b, *before, child->children, 2);
            for (p->out.count--; before < p->out.items + p->out.count; before++) before[0] = before[1];
        }
        mk_poly_emit(p, child);
    }
    return mk_poly_take(p, mark);
}

mk_node *mk_poly_unroll_swaps(planner *p, mk_node *body) {
    evaluator e = {.p = p};
    size_t notes = p->notes.count;
    mk_node *unrolled = body ? evaluated_apart(&e, body) : NULL;
    mk_map_free(&e.known);
    /* Swapping loops in a row multiply the copies, and each has to be planned. */
    if (!unrolled || !e.has_rotated || e.has_failed || unrolled->weight / MOST_GROWTH > body->weight) {
        p->notes.count = notes;
        return unrolled ? body : NULL;
    }
    tidier t = {.p = p};
    mk_nodes nodes = {0};
    mk_list_nodes(unrolled, MK_PARENTS_FIRST, &nodes, p->b->error);
    for (size_t i = 0; i < nodes.count; i++)
        for (uint32_t k = sets_variable(nodes.items[i]) && is_idle(nodes.items[i]); k < nodes.items[i]->count; k++)
            mk_map_set_number(&t.needed, nodes.items[i]->children[k], true, p->b->error);
    unrolled = mk_rewrite(p->b, unrolled, &(mk_rewriter){.after = tidy, .data = &t});
    mk_free(nodes.items);
    mk_map_free(&t.needed);
    return unrolled;
}
