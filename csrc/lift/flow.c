/* Conditional code and jumps, and the regions that they divide the code into. */
#include <limits.h>

#include "lift/lifter.h"

scope mk_lift_enter(lifter *l, bool is_conditional) {
    scope entered = {l->region, l->shallowest_jump, l->statements.count};
    l->nesting++;
    l->shallowest_jump = INT_MAX;
    if (is_conditional) l->region = ++l->region_count;
    return entered;
}

/* What follows is in the same region as what came before, unless something in between may have jumped past it. */
void mk_lift_exit(lifter *l, scope entered) {
    bool was_left = l->shallowest_jump < l->nesting--;
    l->region = was_left ? ++l->region_count : entered.region;
    l->shallowest_jump = was_left ? MK_MIN(l->shallowest_jump, entered.shallowest_jump) : entered.shallowest_jump;
}

mk_node *mk_lift_take_block(lifter *l, scope entered) {
    mk_lift_locate(l, l->b->location.line);
    return mk_take_block(l->b, &l->statements, entered.first_statement);
}

static void emit_children(lifter *l, const mk_node *block) {
    if (block) mk_append_children(l->b, &l->statements, block);
}

/* Enough to see that `best` is no nil in `not best or x > best`. */
struct assumption {
    const mk_node *test;
    bool truth;
    int loop; /* in a loop further in, a later assignment may come first */
    assumption *earlier;
};

static void assume(lifter *l, const mk_node *test, bool truth) {
    if (!test) return;
    if (test->op == MK_NOT) assume(l, test->children[0], !truth);
    for (int i = 0; i < 2 && test->op == (truth ? MK_AND : MK_OR); i++) assume(l, test->children[i], truth);
    assumption *made = test->op == MK_SYMBOL ? mk_lift_allocate(l, 1, sizeof *made) : NULL;
    if (!made) return;
    *made = (assumption){test, truth, l->loop, l->assumptions};
    l->assumptions = made;
}

void mk_lift_forget(lifter *l, const mk_node *variable) {
    for (assumption *a = l->assumptions; a; a = a->earlier)
        if (a->test == variable) a->test = NULL;
}

bool mk_lift_is_sure(const lifter *l, const mk_node *test, bool truth) {
    if (test->op == MK_CONSTANT) return test->integer == truth;
    if (test->op == MK_NOT) return mk_lift_is_sure(l, test->children[0], !truth);
    for (const assumption *a = l->assumptions; a && a->loop == l->loop; a = a->earlier)
        if (a->test == test) return a->truth == truth;
    return false;
}

branch mk_lift_then(lifter *l, mk_node *condition) {
    assumption *outer = l->assumptions;
    assume(l, condition, true);
    return (branch){mk_lift_enter(l, true),
                    condition,
                    .location = l->b->location,
                    .was_reachable = l->is_reachable,
                    .first_table = l->table_count + 1,
                    .aliases = l->aliases,
                    .assumptions = outer};
}

void mk_lift_else(lifter *l, branch *started, values results) {
    started->then = mk_lift_take_block(l, started->scope);
    started->results = mk_lift_list(l, results);
    started->then_completes = l->is_reachable;
    l->is_reachable = started->was_reachable;
    l->assumptions = started->assumptions;
    assume(l, started->condition, false);
    l->region = ++l->region_count;
}

static mk_node *if_else(lifter *l, mk_node *condition, mk_node *then, mk_node *otherwise) {
    if (!condition || !then || !otherwise) return NULL;
    if (then->count || !otherwise->count) return MK_MAKE(l->b, MK_IF, condition, then, otherwise);
    return MK_MAKE(l->b, MK_IF, mk_lift_not(l, condition), otherwise, then);
}

static mk_node *with_copies(lifter *l, mk_node *block, values storage, values results) {
    size_t first = l->statements.count;
    emit_children(l, block);
    for (int i = 0; i < storage.count; i++) mk_lift_copy(l, storage.items[i], mk_lift_nth(results, i), false);
    return mk_take_block(l->b, &l->statements, first);
}

static const value *select_data(lifter *l, mk_node *condition, const value *then, const value *otherwise) {
    if (!then || !otherwise || then->kind != VALUE_DATA || otherwise->kind != VALUE_DATA) return NULL;
    number_form form = mk_lift_form(then);
    if (!mk_lift_meet(l, &form, otherwise)) return NULL;
    mk_node *first = mk_lift_cast(l, then->node, form.type), *second = mk_lift_cast(l, otherwise->node, form.type);
    return mk_lift_data(l, mk_lift_select(l, condition, first, second), form.is_weak);
}

/* How many options are tables from before the branch, or -1 if any is something else than that, nil or false. */
static int earlier_tables(const value *v, const branch *started) {
    if (!v) return -1;
    values options = mk_lift_options(&v);
    int count = 0;
    for (int i = 0; i < options.count; i++) {
        const value *option = options.items[i];
        if (mk_lift_is_nil(option) || (mk_lift_is_boolean(option) && mk_lift_is_constant(option))) continue;
        if (option->kind != VALUE_TABLE || option->table->is_frozen || option->table->serial >= started->first_table)
            return -1;
        count++;
    }
    return count;
}

/* Those need no copy, so they can still be changed through the result. */
static const value *select_tables(lifter *l, branch *started, const value *then, const value *otherwise) {
    int in_then = earlier_tables(then, started), in_otherwise = earlier_tables(otherwise, started);
    if (in_then < 0 || in_otherwise < 0 || in_then + in_otherwise == 0) return NULL;
    values first = mk_lift_options(&then), second = mk_lift_options(&otherwise);
    int count = first.count + second.count;
    const value **options = count <= MOST_OPTIONS ? mk_lift_allocate(l, (size_t)count, sizeof *options) : NULL;
    if (!options) return NULL;
    mk_node *holds = started->condition = mk_lift_hold_node(l, started->condition, "picks");
    for (int i = 0; i < count; i++) {
        bool is_first = i < first.count;
        value option = *(is_first ? first.items[i] : second.items[i - first.count]);
        mk_node *arm = is_first ? holds : mk_lift_not(l, holds);
        option.when = (is_first ? first : second).count > 1 ? mk_lift_and(l, arm, option.when) : arm;
        if (!option.when || !(options[i] = mk_lift_value(l, option))) return NULL;
    }
    return mk_lift_value(l, (value){VALUE_CHOICE, .parts = {options, count}});
}

static void emit_branch(lifter *l, const branch *started, mk_node *otherwise) {
    mk_append(l->b, &l->statements, if_else(l, started->condition, started->then, otherwise));
}

static values merge_results(lifter *l, branch *started, values results, mk_node *otherwise, const void *syntax) {
    int count = MK_MAX(results.count, started->results.count);
    const value **merged = mk_lift_allocate(l, (size_t)count, sizeof *merged);
    if (!merged) return FAILED_VALUES;
    bool is_shared = !syntax || l->aliases != started->aliases;
    for (int i = 0; i < count; i++) {
        const value *first = mk_lift_nth(started->results, i), *second = mk_lift_nth(results, i);
        is_shared |= mk_lift_freeze(l, first, started->first_table);
        is_shared |= mk_lift_freeze(l, second, started->first_table);
        if ((merged[i] = mk_lift_widen(l, NULL, first, NULL, 0)))
            merged[i] = mk_lift_widen(l, merged[i], second, NULL, 0);
    }
    started->then = with_copies(l, started->then, (values){merged, count}, started->results);
    emit_branch(l, started, with_copies(l, otherwise, (values){merged, count}, results));
    for (int i = 0; i < count && !is_shared; i++)
        merged[i] = mk_lift_thaw(l, merged[i], mk_lift_site(l, l->context, syntax, i));
    return (values){merged, count};
}

values mk_lift_end(lifter *l, branch *started, values results, const void *syntax) {
    mk_node *otherwise = mk_lift_take_block(l, started->scope);
    bool both_complete = l->is_reachable && started->then_completes;
    results = l->is_reachable ? mk_lift_list(l, results) : started->results;
    l->is_reachable |= started->then_completes;
    l->assumptions = started->assumptions;
    l->b->location = started->location;
    mk_lift_exit(l, started->scope);
    if (!started->then || !otherwise || !started->was_reachable) return FAILED_VALUES;
    if (both_complete && (results.count < 0 || started->results.count < 0)) return FAILED_VALUES;
    const value *chosen = NULL;
    if (both_complete && results.count == 1 && started->results.count == 1) {
        const value *first = started->results.items[0], *second = results.items[0];
        if (!started->then->count && !otherwise->count && (chosen = select_data(l, started->condition, first, second)))
            return mk_lift_one(l, chosen);
        chosen = select_tables(l, started, first, second);
    }
    if (!chosen && both_complete && (results.count || started->results.count))
        return merge_results(l, started, results, otherwise, syntax);
    emit_branch(l, started, otherwise);
    return chosen ? mk_lift_one(l, chosen) : results;
}

values mk_lift_distribute(lifter *l, values options, values (*action)(lifter *, const value *, const void *),
                          const void *data) {
    if (options.count < 1) return FAILED_VALUES;
    if (options.count == 1) return action(l, options.items[0], data);
    branch first = mk_lift_then(l, options.items[0]->when);
    mk_lift_else(l, &first, action(l, options.items[0], data));
    values rest = mk_lift_distribute(l, (values){options.items + 1, options.count - 1}, action, data);
    return mk_lift_end(l, &first, rest, NULL);
}

values mk_lift_each_position(lifter *l, const value *position, int64_t first, int count,
                             values (*action)(lifter *, const value *, const void *), const void *data) {
    const value *options[MOST_OPTIONS];
    for (int i = 0; i < count; i++) {
        mk_node *constant = mk_integer(l->b, &mk_int64, first + i),
                *when = MK_MAKE(l->b, MK_EQ, position->node, constant);
        if (!when || !(options[i] = mk_lift_value(l, (value){VALUE_DATA, .node = constant, .when = when})))
            return FAILED_VALUES;
    }
    return mk_lift_distribute(l, (values){options, count}, action, data);
}

scope mk_lift_open_label(lifter *l, target *end, const char *name) {
    scope entered = mk_lift_enter(l, false);
    *end = (target){.op = MK_LEAVE, .name = name, .region = l->region, .nesting = l->nesting};
    return entered;
}

void mk_lift_jump(lifter *l, target *to) {
    if (!l->is_reachable) return;
    to->is_reached = true;
    /* A jump that is sure to be taken needs no code: what it skips is never written. */
    if (to->region != l->region) {
        if (to->op == MK_LEAVE && !to->label) to->label = mk_symbol(l->b, to->name, &mk_void);
        mk_lift_emit(l, mk_build(l->b, to->op, NULL, &to->label, to->op == MK_LEAVE));
        to->jumps++;
        l->shallowest_jump = MK_MIN(l->shallowest_jump, to->nesting);
    }
    l->is_reachable = false;
}

static bool is_jump_to(const mk_node *statement, const target *end) {
    return statement->op == end->op && (end->op != MK_LEAVE || statement->children[0] == end->label);
}

static bool ends_in_jump(const mk_node *block, const target *end) {
    if (!block->count) return false;
    const mk_node *last = block->children[block->count - 1];
    if (last->op == MK_IF) return ends_in_jump(last->children[1], end) && ends_in_jump(last->children[2], end);
    return is_jump_to(last, end);
}

/* Arms that only pick a function's result become one expression. */
static mk_node *if_or_select(lifter *l, mk_node *condition, mk_node *then, mk_node *otherwise) {
    if (!then || !otherwise || then->count != 1 || otherwise->count != 1) return if_else(l, condition, then, otherwise);
    const mk_node *first = then->children[0], *second = otherwise->children[0];
    bool picks = first->op == MK_ASSIGN && second->op == MK_ASSIGN && first->children[0] == second->children[0] &&
                 first->children[0]->op == MK_SYMBOL && !mk_lift_facts(l, first->children[0])->is_mutable &&
                 !((first->children[1]->traits | second->children[1]->traits) & MK_HAS_EFFECT);
    if (!picks) return if_else(l, condition, then, otherwise);
    mk_node *chosen = mk_lift_select(l, condition, first->children[1], second->children[1]);
    return MK_MAKE(l->b, MK_ASSIGN, first->children[0], chosen);
}

void mk_lift_drop_last_jumps(lifter *l, size_t first, target *end, int moves) {
    for (size_t i = first; end->jumps && i < l->statements.count; i++) {
        mk_node *statement = l->statements.items[i];
        bool is_last = i + 1 == l->statements.count;
        if (is_last && is_jump_to(statement, end)) {
            l->statements.count--;
            end->jumps--;
        }
        if (statement->op != MK_IF || !(statement->traits & MK_HAS_EXIT)) continue;
        /* If one arm leaves, what follows belongs in the other. */
        int staying = ends_in_jump(statement->children[1], end) ? 2 : ends_in_jump(statement->children[2], end);
        if (!is_last && (!staying || !moves)) continue;
        mk_node *rest = mk_take_block(l->b, &l->statements, i + 1), *arms[3];
        l->statements.count = i;
        for (int arm = 1; arm <= 2; arm++) {
            emit_children(l, statement->children[arm]);
            if (arm == staying) emit_children(l, rest);
            mk_lift_drop_last_jumps(l, i, end, moves - !is_last);
            arms[arm] = mk_take_block(l->b, &l->statements, i);
        }
        mk_location outer = l->b->location;
        l->b->location = mk_location_of(statement);
        mk_append(l->b, &l->statements, if_or_select(l, statement->children[0], arms[1], arms[2]));
        l->b->location = outer;
    }
}

void mk_lift_close_label(lifter *l, target *end, scope entered) {
    enum { MOST_ADDED_NESTING = 8 };
    mk_lift_locate(l, l->b->location.line);
    mk_lift_drop_last_jumps(l, entered.first_statement, end, end->op == MK_LEAVE ? MOST_ADDED_NESTING : 0);
    if (end->jumps && end->op == MK_LEAVE) {
        mk_node *labeled = MK_MAKE(l->b, MK_LABELED, end->label, mk_lift_take_block(l, entered));
        mk_append(l->b, &l->statements, labeled);
    }
    l->is_reachable |= end->is_reached;
    mk_lift_exit(l, entered);
}
