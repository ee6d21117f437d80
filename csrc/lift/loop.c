/* Loops. An integer `for` and `ipairs` become a RANGE, or are unrolled if something inside needs the counter constant.
 */
#include <math.h>
#include <string.h>

#include "lift/lifter.h"

enum { MOST_COPIES = 4096 };

typedef struct {
    scope scope;
    target after, next, *outer_after, *outer_next;
    int outer_loop;
    struct_copy *outer_copies;
    mk_location location;
} open_loop;

static void use_targets(lifter *l, open_loop *loop) {
    loop->outer_after = l->frame->break_target;
    loop->outer_next = l->frame->continue_target;
    l->frame->break_target = &loop->after;
    l->frame->continue_target = &loop->next;
}

static void restore_targets(lifter *l, const open_loop *loop) {
    l->frame->break_target = loop->outer_after;
    l->frame->continue_target = loop->outer_next;
}

static void begin_body(lifter *l, open_loop *loop) {
    *loop = (open_loop){mk_lift_enter(l, true), .outer_loop = l->loop, .outer_copies = l->struct_copies,
                        .location = l->b->location};
    loop->after = (target){.op = MK_BREAK, .nesting = l->nesting};
    loop->next = (target){.op = MK_CONTINUE, .nesting = l->nesting};
    l->loop = l->region;
    use_targets(l, loop);
}

static mk_node *end_body(lifter *l, open_loop *loop, bool may_end_by_itself) {
    mk_lift_locate(l, l->b->location.line);
    mk_lift_drop_last_jumps(l, loop->scope.first_statement, &loop->next, 0);
    mk_node *body = mk_lift_take_block(l, loop->scope);
    restore_targets(l, loop);
    l->loop = loop->outer_loop;
    l->struct_copies = loop->outer_copies;
    l->b->location = loop->location;
    l->is_reachable = may_end_by_itself || loop->after.is_reached;
    mk_lift_exit(l, loop->scope);
    return body;
}

/* The condition of `if c then break end`, or NULL. */
static mk_node *exit_condition(const mk_node *statement) {
    bool exits = statement->op == MK_IF && !statement->children[2]->count && statement->children[1]->count == 1 &&
                 statement->children[1]->children[0]->op == MK_BREAK;
    return exits ? statement->children[0] : NULL;
}

/* An exit that opens or closes the body becomes the loop's condition. */
static void end_endless(lifter *l, open_loop *loop) {
    mk_builder *b = l->b;
    mk_node *body = end_body(l, loop, false), *none = mk_leaf(b, MK_BLOCK, 0), *made;
    if (!body) return;
    mk_node *first = body->count ? exit_condition(body->children[0]) : NULL;
    mk_node *last = body->count && !loop->next.jumps ? exit_condition(body->children[body->count - 1]) : NULL;
    if (first || last) body = mk_build(b, MK_BLOCK, NULL, body->children + (first != NULL), body->count - 1);
    if (last && !first)
        made = MK_MAKE(b, MK_DO, body, mk_lift_not(l, last));
    else
        made = MK_MAKE(b, MK_FOR, none, first ? mk_lift_not(l, first) : mk_integer(b, &mk_bool, true), none, body);
    mk_append(b, &l->statements, made);
}

mk_wide mk_lift_trip_count(mk_node *const *bounds) {
    mk_wide distance = (mk_wide)bounds[1]->integer - bounds[0]->integer, step = bounds[2]->integer;
    return !step || (distance && (distance < 0) != (step < 0)) ? 0 : distance / step + 1;
}

static void iterate(lifter *l, const lua_statement *statement, const value *counter, const value *list) {
    mk_lift_locate(l, statement->line);
    mk_lift_define(l, statement->targets[0], counter);
    for (int i = 1; i < statement->target_count; i++)
        mk_lift_define(l, statement->targets[i], i == 1 ? mk_lift_index(l, list, counter, NULL) : &mk_lift_nil);
    mk_lift_block(l, statement->body);
}

static void unroll(lifter *l, const lua_statement *statement, mk_node *const *bounds, const value *list) {
    int64_t trips = (int64_t)mk_lift_trip_count(bounds), outer_copies = l->copies;
    site *outer = l->context;
    /* A variable that has no cell yet belongs to the body, so each iteration has its own. */
    size_t cells_size = trips ? (size_t)l->frame->function->variable_count * sizeof(cell *) : 0;
    cell **outer_cells = mk_lift_allocate(l, 1, cells_size);
    if (!outer_cells) return;
    memcpy(outer_cells, l->frame->cells, cells_size);
    open_loop loop;
    scope whole = mk_lift_open_label(l, &loop.after, "done");
    use_targets(l, &loop);
    l->copies *= trips;
    for (int64_t i = 0; i < trips && l->is_reachable && !l->is_abandoned; i++) {
        scope one = mk_lift_open_label(l, &loop.next, "next");
        l->context = mk_lift_site(l, outer, statement, i + 1);
        iterate(l, statement, mk_lift_integer(l, (int64_t)(bounds[0]->integer + (mk_wide)i * bounds[2]->integer)),
                list);
        mk_lift_close_label(l, &loop.next, one);
        memcpy(l->frame->cells, outer_cells, cells_size);
    }
    l->copies = outer_copies;
    l->context = outer;
    restore_targets(l, &loop);
    mk_lift_close_label(l, &loop.after, whole);
}

static const char *counter_name(const lua_statement *statement) {
    const char *name = statement->targets[0]->name;
    return name && *name != '_' ? name : "i";
}

static void counted(lifter *l, const lua_statement *statement, mk_node *const *bounds, const value *list) {
    site *at = mk_lift_site(l, l->context, statement, 0);
    bool has_bounds = at && bounds[0] && bounds[1] && bounds[2];
    bool is_known = has_bounds && bounds[0]->op == MK_CONSTANT && bounds[1]->op == MK_CONSTANT &&
                    bounds[2]->op == MK_CONSTANT && bounds[2]->integer;
    mk_wide trips = is_known ? mk_lift_trip_count(bounds) : 0;
    if (is_known && (!trips || (at->unrolls && trips * l->copies <= MOST_COPIES))) {
        unroll(l, statement, bounds, list);
        return;
    }
    symbol_facts facts = {.loop = at, .bounds = {bounds[0], bounds[1], bounds[2]}, .is_declared = true};
    mk_node *counter = has_bounds ? mk_lift_symbol(l, counter_name(statement), &mk_int64, facts) : NULL;
    open_loop loop;
    begin_body(l, &loop);
    iterate(l, statement, mk_lift_data(l, counter, false), list);
    mk_node *body = end_body(l, &loop, true);
    mk_lift_emit(l, MK_MAKE_WITH(l->b, MK_RANGE, MK_LOOP_INCLUSIVE, counter, bounds[0], bounds[1], bounds[2], body));
}

static mk_node *is_positive(lifter *l, const value *step) {
    return mk_lift_compare(l, MK_GT, step, mk_lift_integer(l, 0), NULL);
}

/* Lua rounds a float limit towards the first value, and takes NaN for the least integer. */
static mk_node *integer_limit(lifter *l, const value *limit, const value *step) {
    if (limit->node->type == &mk_int64) return limit->node;
    if (!(limit = mk_lift_hold(l, limit, "limit"))) return NULL;
    const value *below = mk_lift_compute(l, MK_FLOOR, VALUES(limit)),
                *above = mk_lift_compute(l, MK_CEIL, VALUES(limit));
    if (!below || !above) return NULL;
    mk_node *rounded = mk_cast(l->b, mk_lift_select(l, is_positive(l, step), below->node, above->node), &mk_int64);
    return mk_lift_select(l, mk_lift_compare(l, MK_EQ, limit, limit, NULL), rounded,
                          mk_integer(l->b, &mk_int64, INT64_MIN));
}

static mk_node *by_direction(lifter *l, const value *step, mk_op upward, const value *left, const value *right) {
    mk_node *up = mk_lift_compare(l, upward, left, right, NULL), *down = mk_lift_compare(l, upward, right, left, NULL);
    return mk_lift_select(l, is_positive(l, step), up, down);
}

/* Lua adds the step again and again. It starts unless the limit is passed and goes on while it is not, which differ
 * only for NaN. */
static void float_loop(lifter *l, const lua_statement *statement, const value *first, const value *limit,
                       const value *step) {
    mk_builder *b = l->b;
    number_form form = mk_lift_form(first);
    mk_lift_meet(l, &form, step);
    if (limit->node->type == &mk_int64) limit = mk_lift_data(l, mk_lift_cast(l, limit->node, form.type), form.is_weak);
    mk_node *counter = mk_lift_symbol(l, counter_name(statement), form.type, (symbol_facts){0});
    mk_lift_emit(l, MK_MAKE(b, MK_ASSIGN, counter, mk_lift_cast(l, first->node, form.type)));
    const value *current = mk_lift_data(l, counter, form.is_weak);
    limit = mk_lift_hold(l, limit, "limit");
    if (!current || !limit) return;
    mk_lift_assert(l, mk_lift_not(l, mk_lift_compare(l, MK_EQ, step, mk_lift_integer(l, 0), NULL)),
                   "'for' step is zero");

    mk_node *condition = by_direction(l, step, MK_LE, current, limit);
    mk_node *advance =
        MK_MAKE(b, MK_ASSIGN, counter, MK_MAKE(b, MK_ADD, counter, mk_lift_cast(l, step->node, form.type)));
    bool is_ordered = mk_lift_is_constant(limit) && !isnan(limit->node->real) && mk_lift_is_constant(first) &&
                      (first->node->type == &mk_int64 || !isnan(first->node->real));
    if (!is_ordered) {
        mk_node *going = mk_lift_symbol(l, "going", &mk_bool, (symbol_facts){.is_mutable = true});
        mk_lift_emit(l, MK_MAKE(b, MK_ASSIGN, going, mk_lift_not(l, by_direction(l, step, MK_LT, limit, current))));
        advance = MK_MAKE(b, MK_BLOCK, advance, MK_MAKE(b, MK_ASSIGN, going, condition));
        condition = going;
    }
    open_loop loop;
    begin_body(l, &loop);
    iterate(l, statement, current, NULL);
    mk_node *body = end_body(l, &loop, true);
    mk_lift_emit(l, MK_MAKE(b, MK_FOR, mk_leaf(b, MK_BLOCK, 0), condition, advance, body));
}

static void numeric_for(lifter *l, const lua_statement *statement, values operands) {
    const value *first = mk_lift_scalar(l, mk_lift_nth(operands, 0), "start a 'for' loop at");
    const value *limit = mk_lift_scalar(l, mk_lift_nth(operands, 1), "end a 'for' loop at");
    const value *step = mk_lift_scalar(l, mk_lift_nth(operands, 2), "step a 'for' loop by");
    bool is_float = first && step && (first->node->type != &mk_int64 || step->node->type != &mk_int64);
    if (limit && (is_float || limit->node->type != &mk_int64)) step = mk_lift_hold(l, step, "step");
    if (!first || !limit || !step)
        counted(l, statement, (mk_node *[3]){NULL}, NULL);
    else if (is_float)
        float_loop(l, statement, first, limit, step);
    else
        counted(l, statement, (mk_node *[]){first->node, integer_limit(l, limit, step), step->node}, NULL);
}

static bool is_not_nil(const value *v) {
    return !mk_lift_is_nil(v);
}

static void iterator_for(lifter *l, const lua_statement *statement, values operands) {
    const value *iterator = mk_lift_hold(l, mk_lift_nth(operands, 0), NULL);
    const value *state = mk_lift_hold(l, mk_lift_nth(operands, 1), NULL);
    if (iterator && iterator->kind == VALUE_BUILTIN && iterator->builtin == &mk_lift_ipairs_iterator) {
        const value *length = mk_lift_count(l, state);
        mk_node *one = mk_integer(l->b, &mk_int64, 1);
        counted(l, statement, (mk_node *[]){one, mk_lift_to_integer(l, length, "count to"), one}, state);
        return;
    }
    cell control = {.name = "control", .site = mk_lift_site(l, l->context, statement, 0)};
    mk_lift_assign(l, &control, mk_lift_nth(operands, 2));
    open_loop loop;
    begin_body(l, &loop);
    values results = mk_lift_call(l, iterator,
                                  (call){.arguments = VALUES(state, mk_lift_read(l, &control)),
                                         .wanted = statement->target_count,
                                         .syntax = statement});
    const value *key = mk_lift_hold(l, mk_lift_nth(results, 0), NULL);
    branch finished = mk_lift_then(l, mk_lift_compare(l, MK_EQ, key, &mk_lift_nil, NULL));
    mk_lift_jump(l, &loop.after);
    mk_lift_else(l, &finished, NO_VALUES);
    mk_lift_end(l, &finished, NO_VALUES, NULL);
    if (!key || is_not_nil(key)) {
        key = mk_lift_narrow(l, key, is_not_nil, NULL);
        for (int i = 0; i < statement->target_count; i++)
            mk_lift_define(l, statement->targets[i], i ? mk_lift_nth(results, i) : key);
        mk_lift_assign(l, &control, key);
        mk_lift_block(l, statement->body);
    }
    end_endless(l, &loop);
}

void mk_lift_loop(lifter *l, const lua_statement *statement) {
    values operands = mk_lift_evaluate_list(l, statement->operands, statement->count, ALL_RESULTS);
    mk_lift_locate(l, statement->line);
    if (!l->is_reachable) return;
    if (statement->kind == STATEMENT_FOR) {
        numeric_for(l, statement, operands);
    } else if (statement->kind == STATEMENT_FOR_IN) {
        iterator_for(l, statement, operands);
    } else {
        open_loop loop;
        begin_body(l, &loop);
        mk_lift_block(l, statement->body);
        end_endless(l, &loop);
    }
}
