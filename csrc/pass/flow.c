/* Statements under known ranges: one forward walk that follows variables through branches and loops, and rewrites as
 * it goes. What it learns never depends on which claims hold, so every variant asks the same questions. */
#include "ast/fold.h"
#include "pass/guard.h"

struct mk_loop_exits {
    mk_merge breaks, continues;
    MK_LIST(struct carried {
        const mk_node *symbol;
        mk_range hypothesis;
    })
    carried;
    struct mk_loop_exits *outer;
};

enum { IS_CARRIED = MK_VARIABLE_FLAGS_END };

static void guard_statement(mk_guard *g, mk_node *statement);

static void emit(mk_guard *g, mk_node *statement) {
    mk_append(g->b, &g->out, statement);
}

static mk_node *guard_block(mk_guard *g, mk_node *block) {
    size_t first = g->out.count;
    for (uint32_t i = 0; i < block->count && !g->b->error->status; i++) guard_statement(g, block->children[i]);
    return mk_take_block(g->b, &g->out, first);
}

static bool is_followed(const mk_guard *g, const mk_node *symbol) {
    return !(symbol->traits & MK_READS_MEMORY) &&
           !(mk_map_get(&g->variables, symbol).number & (g->v.is_frugal ? MK_CHANGES : MK_ESCAPES));
}

/* The survey gathers all that a variable holds; later walks declare it in 32 bits if that fits. */
static mk_node *declare_narrow(mk_guard *g, mk_node *symbol) {
    if (!g->narrows || symbol->type != &mk_int64 || !is_followed(g, symbol)) return symbol;
    mk_proof *proof = g->v.proof;
    if (!proof->is_sealed) MK_PUSH(&proof->variables, g->b->error, 0);
    if (g->b->error->status || !mk_map_set_number(&g->serials, symbol, (int64_t)++g->declared, g->b->error))
        return NULL;
    if (proof->is_sealed && !mk_fits_int32(g, proof->variables.items[g->declared - 1])) return symbol;
    mk_node *narrow = mk_qualified_symbol(g->b, symbol->text, &mk_int32, mk_attributes_of(symbol).qualifiers);
    return mk_map_set(&g->narrowed, symbol, narrow, g->b->error) ? narrow : NULL;
}

static void set_variable(mk_guard *g, const mk_node *symbol, mk_term term) {
    if (!term || !is_followed(g, symbol)) return;
    mk_set_variable(&g->v, symbol, term);
    mk_proof *proof = g->v.proof;
    int64_t serial = proof->is_sealed ? 0 : mk_map_get(&g->serials, symbol).number;
    if (!serial) return;
    mk_range *all = &proof->variables.items[serial - 1], range = mk_range_of(&g->v, term);
    *all = *all ? mk_range_step(&g->v, MK_STEP_UNION, *all, range) : range;
}

static void guard_declare(mk_guard *g, mk_node *statement) {
    mk_node *symbol = statement->children[0], *given = statement->count == 2 ? statement->children[1] : NULL;
    mk_value value = given || mk_is_integer(symbol->type)
                         ? mk_guard_value(g, given ? given : mk_zero(g->b, symbol->type))
                         : (mk_value){0};
    mk_node *own = declare_narrow(g, symbol);
    set_variable(g, symbol, value.term ? value.term : mk_term_unknown(&g->v, symbol->type));
    if (own && given) value.node = mk_cast(g->b, value.node, own->type);
    emit(g, mk_rebuild(g->b, statement, (mk_node *[]){own, value.node}, statement->count));
}

static void guard_assign(mk_guard *g, mk_node *statement) {
    mk_node *place = statement->children[0], *narrow = mk_map_get(&g->narrowed, place).pointer;
    mk_value value = mk_guard_value(g, statement->children[1]); /* whose faults come before the store's, as in Lua */
    mk_node *target = narrow ? narrow : mk_guard_exactly(g, place);
    if (place->op == MK_SYMBOL) set_variable(g, place, value.term);
    if (target) emit(g, mk_rebuild(g->b, statement, MK_NODES(target, mk_cast(g->b, value.node, target->type))));
}

static void guard_if(mk_guard *g, mk_node *statement) {
    mk_values *v = &g->v;
    mk_value condition = mk_guard_value(g, statement->children[0]);
    mk_node *children[3] = {condition.node};
    mk_merge after = {.mark = v->trail.count};
    bool was_unreachable = v->is_unreachable;
    for (size_t i = 1; i < 3; i++) {
        mk_undo(v, after.mark);
        v->is_unreachable = was_unreachable;
        mk_assume(v, condition.term, i == 1);
        children[i] = guard_block(g, statement->children[i]);
        mk_arrive(v, &after);
    }
    mk_resume(v, &after);
    emit(g, mk_rebuild(g->b, statement, children, 3));
}

static void find_carried(mk_guard *g, const mk_node *statement) {
    if (!(statement->traits & MK_HAS_EFFECT) || !mk_is_statement(statement)) return;
    if (statement->op != MK_ASSIGN) {
        for (uint32_t i = 0; i < statement->count; i++) find_carried(g, statement->children[i]);
        return;
    }
    const mk_node *symbol = statement->children[0];
    if (mk_is_followed(&g->v, symbol) && !(mk_map_get(&g->variables, symbol).number & IS_CARRIED) &&
        mk_mark(&g->variables, symbol, IS_CARRIED, g->b->error))
        MK_PUSH(&g->loop->carried, g->b->error, (struct carried){symbol, 0});
}

static void enter_loop(mk_guard *g, struct mk_loop_exits *exits, const mk_node *loop) {
    mk_values *v = &g->v;
    *exits = (struct mk_loop_exits){.outer = g->loop};
    g->loop = exits;
    find_carried(g, mk_body(loop));
    if (loop->op == MK_FOR) find_carried(g, loop->children[2]);
    for (size_t i = 0; i < exits->carried.count; i++) {
        struct carried *variable = &exits->carried.items[i];
        const mk_type *type = variable->symbol->type;
        mk_fact *flags = mk_map_at(&g->variables, variable->symbol, v->error);
        if (flags) flags->number &= ~IS_CARRIED;
        mk_range entry = mk_range_of(v, mk_variable_term(v, variable->symbol));
        variable->hypothesis = mk_proof_suppose(v->proof, ++v->hypotheses, entry, mk_range_of_type(v, type), v->error);
        mk_set_variable(v, variable->symbol, mk_term_within(v, type, variable->hypothesis));
    }
    exits->breaks.mark = v->trail.count;
}

/* The loop ends here if the condition is false; the walk goes on with it true. */
static void test_loop(mk_guard *g, mk_value condition) {
    mk_values *v = &g->v;
    if (condition.node && condition.node->op == MK_CONSTANT && condition.node->integer) return;
    size_t mark = v->trail.count;
    bool was_unreachable = v->is_unreachable;
    mk_assume(v, condition.term, false);
    mk_arrive(v, &g->loop->breaks);
    mk_undo(v, mark);
    v->is_unreachable = was_unreachable;
    mk_assume(v, condition.term, true);
}

static mk_node *guard_iteration(mk_guard *g, mk_node *body) {
    g->loop->continues.mark = g->v.trail.count;
    body = guard_block(g, body);
    mk_arrive(&g->v, &g->loop->continues);
    mk_resume(&g->v, &g->loop->continues);
    return body;
}

static void leave_loop(mk_guard *g) {
    mk_values *v = &g->v;
    struct mk_loop_exits *exits = g->loop;
    for (size_t i = 0; i < exits->carried.count && !v->is_unreachable; i++)
        mk_proof_carry(v->proof, exits->carried.items[i].hypothesis,
                       mk_range_of(v, mk_variable_term(v, exits->carried.items[i].symbol)));
    mk_resume(v, &exits->breaks);
    mk_free(exits->carried.items);
    g->loop = exits->outer;
}

static void guard_loop(mk_guard *g, mk_node *loop) {
    struct mk_loop_exits exits;
    bool is_for = loop->op == MK_FOR;
    int literal_depth = g->literal_depth;
    mk_node *children[4] = {is_for ? guard_block(g, loop->children[0]) : NULL};
    enter_loop(g, &exits, loop);
    g->literal_depth = 0;
    if (!is_for) children[0] = guard_iteration(g, loop->children[0]);
    mk_value condition = mk_guard_enclosed(g, loop->children[1]);
    children[1] = condition.node;
    test_loop(g, condition);
    if (is_for) children[3] = guard_iteration(g, loop->children[3]);
    g->literal_depth = literal_depth;
    if (is_for) children[2] = guard_block(g, loop->children[2]);
    leave_loop(g);
    emit(g, mk_rebuild(g->b, loop, children, loop->count));
}

/* A RANGE's header, guarded. */
typedef struct {
    mk_node *counter, *first, *limit, *step;
    bool is_inclusive, rises, falls; /* neither: the step's sign is tested */
} counting;

/* The steps after the first, worked out as Lua does: in unsigned arithmetic, where no distance overflows. */
static mk_node *further_steps(mk_builder *b, const counting *c, bool rises) {
    const mk_type *bits = mk_integer_type(c->counter->type->size, false);
    mk_node *first = mk_cast(b, c->first, bits), *limit = mk_cast(b, c->limit, bits), *step = mk_cast(b, c->step, bits);
    mk_node *distance = rises ? MK_MAKE(b, MK_SUB, limit, first) : MK_MAKE(b, MK_SUB, first, limit);
    if (!c->is_inclusive) distance = MK_MAKE(b, MK_SUB, distance, mk_weak_integer(b, 1));
    if (!rises) step = mk_fold(b, MK_MAKE(b, MK_NEG, step));
    int64_t constant = step && step->op == MK_CONSTANT ? step->integer : 0;
    return constant == 1 ? distance : MK_MAKE_WITH(b, MK_QUOT, constant != 0, distance, step);
}

static mk_node *by_direction(mk_builder *b, const counting *c, mk_node *rising, mk_node *falling) {
    if (c->rises || c->falls) return c->rises ? rising : falling;
    return MK_MAKE(b, MK_SELECT, MK_MAKE(b, MK_GT, c->step, mk_weak_integer(b, 0)), rising, falling);
}

/* Whether the counter, or another value, has not passed the limit. */
static mk_node *in_bounds(mk_builder *b, const counting *c, mk_node *value) {
    return by_direction(b, c, MK_MAKE(b, c->is_inclusive ? MK_LE : MK_LT, value, c->limit),
                        MK_MAKE(b, c->is_inclusive ? MK_GE : MK_GT, value, c->limit));
}

static void emit_counting(mk_guard *g, const counting *c, bool cannot_overflow, int64_t flags, mk_node *body) {
    mk_builder *b = g->b;
    if (b->error->status) return;
    bool subtracts =
        cannot_overflow && c->step->op == MK_CONSTANT && c->step->integer < 0 && c->step->integer > INT32_MIN;
    mk_node *next = subtracts ? mk_exact(b, MK_SUB, c->counter, mk_weak_integer(b, -c->step->integer))
                              : MK_MAKE_WITH(b, MK_ADD, cannot_overflow, c->counter, c->step);
    mk_node *advance = MK_MAKE(b, MK_ASSIGN, c->counter, next),
            *goes_on = in_bounds(b, c, cannot_overflow ? c->counter : c->first);
    if (!cannot_overflow) {
        mk_node *more = mk_symbol(b, "more", &mk_bool),
                *left = mk_symbol(b, "steps_left", mk_integer_type(c->counter->type->size, false));
        emit(g, MK_MAKE(b, MK_DECLARE, more, goes_on));
        emit(g,
             MK_MAKE(b, MK_DECLARE, left, by_direction(b, c, further_steps(b, c, true), further_steps(b, c, false))));
        mk_node *count_down = MK_MAKE(b, MK_ASSIGN, left, MK_MAKE(b, MK_SUB, left, mk_weak_integer(b, 1)));
        advance = MK_MAKE(b, MK_BLOCK, MK_MAKE(b, MK_ASSIGN, more, MK_MAKE(b, MK_NE, left, mk_weak_integer(b, 0))),
                          count_down, advance);
        goes_on = more;
    }
    emit(g, MK_MAKE_WITH(b, MK_FOR, (flags & ~MK_LOOP_INCLUSIVE) | MK_LOOP_COUNTED,
                         MK_MAKE(b, MK_DECLARE, c->counter, c->first), goes_on, advance, body));
}

/* OpenMP must know which way a loop counts. Where the step's sign is unknown, the loop counts its iterations instead,
 * and the counter becomes an expression. */
static void count_iterations(mk_guard *g, counting *c, const mk_node *symbol) {
    mk_builder *b = g->b;
    if (b->error->status) return;
    const mk_type *type = c->counter->type, *bits = mk_integer_type(type->size, false);
    mk_node *zero = mk_zero(b, bits), *one = mk_integer(b, bits, 1), *iteration = mk_symbol(b, "iteration", bits);
    mk_node *further = by_direction(b, c, further_steps(b, c, true), further_steps(b, c, false));
    mk_node *count = MK_MAKE(b, MK_SELECT, in_bounds(b, c, c->first), MK_MAKE(b, MK_ADD, further, one), zero);
    mk_node *distance = MK_MAKE(b, MK_MUL, iteration, mk_cast(b, c->step, bits));
    mk_map_set(&g->narrowed, symbol, mk_cast(b, MK_MAKE(b, MK_ADD, mk_cast(b, c->first, bits), distance), type),
               b->error);
    *c = (counting){iteration, zero, count, one, .rises = true};
}

/* gcc refuses an OpenMP loop whose test the counter's type decides, such as an unsigned `i < 0`. */
static void hide_unreachable_limit(mk_guard *g, counting *c) {
    if (g->b->error->status || c->limit->op != MK_CONSTANT) return;
    const mk_type *type = c->limit->type;
    if (mk_constant_value(c->limit) != (c->rises ? mk_integer_min(type) : mk_integer_max(type))) return;
    mk_node *limit = mk_symbol(g->b, "limit", type);
    emit(g, MK_MAKE(g->b, MK_DECLARE, limit, c->limit));
    c->limit = limit;
}

/* Nothing may stand between collapsed loops, so what the inner one's header needs goes in front of the outer. */
static mk_node *hoist_header(mk_guard *g, mk_node *body, const mk_node *counter) {
    if (!body || body->count < 2) return body;
    mk_node *header = mk_build(g->b, MK_BLOCK, NULL, body->children, body->count - 1);
    mk_nodes nodes = {0};
    bool is_invariant = header && mk_list_nodes(header, MK_PARENTS_FIRST, &nodes, g->b->error);
    for (size_t i = 0; i < nodes.count; i++) is_invariant &= nodes.items[i] != counter;
    mk_free(nodes.items);
    if (!is_invariant || !mk_append_children(g->b, &g->out, header)) return body;
    return MK_MAKE(g->b, MK_BLOCK, body->children[body->count - 1]);
}

/* The counter's values when the step has the given sign. */
static mk_range counted_range(mk_values *v, mk_range first, mk_range limit, mk_range step, int sign,
                              bool is_inclusive) {
    mk_range last = is_inclusive ? limit : mk_range_step(v, MK_STEP_SUB, limit, mk_range_of_value(v, sign));
    mk_step_op onward = sign > 0 ? MK_STEP_AT_LEAST : MK_STEP_AT_MOST,
               backward = sign > 0 ? MK_STEP_AT_MOST : MK_STEP_AT_LEAST;
    mk_range steps = mk_range_step(v, MK_STEP_INTERSECT, step, mk_range_step(v, onward, mk_range_of_value(v, sign), 0));
    if (!steps) return 0;
    mk_range values =
        mk_range_step(v, MK_STEP_INTERSECT, mk_range_step(v, onward, first, 0), mk_range_step(v, backward, last, 0));
    mk_interval known = mk_proof_at(v->proof, step)->bounds;
    if (known.low == sign && known.high == sign) return values;
    return mk_proof_step(v->proof, MK_STEP_STRIDE, values, first, steps, v->error);
}

static void guard_range(mk_guard *g, mk_node *loop) {
    mk_builder *b = g->b;
    mk_values *v = &g->v;
    mk_node *symbol = loop->children[0];
    mk_value values[3];
    mk_range ranges[3];
    bool is_narrow = symbol->type == &mk_int64;
    int literal_depth = g->literal_depth;
    for (size_t i = 0; i < 3; i++) {
        values[i] = mk_guard_value(g, loop->children[i + 1]);
        ranges[i] = mk_range_of(v, values[i].term);
        if (!values[i].node) return;
        is_narrow = is_narrow && mk_fits_int32(g, ranges[i]);
    }
    counting c = {.is_inclusive = loop->integer & MK_LOOP_INCLUSIVE,
                  .rises = mk_holds(g, ranges[2], 1, mk_integer_max(symbol->type))};
    c.falls = mk_holds(g, ranges[2], mk_integer_min(symbol->type), -1);
    if (g->checks && !c.rises && !c.falls)
        mk_emit_plain_check(g, MK_MAKE(b, MK_EQ, values[2].node, mk_weak_integer(b, 0)), loop, "'for' step is zero");

    mk_range up = counted_range(v, ranges[0], ranges[1], ranges[2], 1, c.is_inclusive),
             down = counted_range(v, ranges[0], ranges[1], ranges[2], -1, c.is_inclusive);
    mk_range counts = up && down ? mk_range_step(v, MK_STEP_UNION, up, down) : up | down,
             next = mk_range_step(v, MK_STEP_ADD, counts, ranges[2]);
    /* NVIDIA's compilers may start the counter a step early, and ptxas then unrolls as if that could not wrap. */
    if (g->l->request->target.uses_ptxas && symbol->type == &mk_int64)
        next = mk_range_step(v, MK_STEP_UNION, next, mk_range_step(v, MK_STEP_SUB, ranges[0], ranges[2]));
    is_narrow = is_narrow && mk_fits_int32(g, next);
    bool cannot_overflow = mk_cannot_overflow(g, next, symbol->type) || is_narrow;
    c.counter = is_narrow ? mk_symbol(b, symbol->text, &mk_int32) : symbol;
    if (is_narrow && !mk_map_set(&g->narrowed, symbol, c.counter, b->error)) return;
    const mk_type *type = is_narrow ? &mk_int32 : symbol->type;
    c.first = mk_cast(b, values[0].node, type);
    c.limit = mk_cast(b, values[1].node, type);
    bool counts_iterations = literal_depth && !c.rises && !c.falls;
    if (!cannot_overflow || counts_iterations) {
        c.first = mk_guard_hold(g, c.first, "first");
        c.limit = mk_guard_hold(g, c.limit, "limit");
    }
    c.step = mk_cast(b, values[2].node, type);
    if (counts_iterations) count_iterations(g, &c, symbol);
    if (literal_depth) hide_unreachable_limit(g, &c);

    struct mk_loop_exits exits;
    enter_loop(g, &exits, loop);
    test_loop(g, (mk_value){0});
    mk_set_variable(v, symbol, mk_term_within(v, symbol->type, counts));
    bool collapses = literal_depth > 1 && mk_holds_only_range(loop);
    g->literal_depth = collapses ? literal_depth - 1 : 0;
    bool was_in_range = g->is_in_range;
    g->is_in_range |= loop->integer & MK_LOOP_IN_RANGE;
    mk_node *body = guard_iteration(g, mk_body(loop));
    g->is_in_range = was_in_range;
    g->literal_depth = literal_depth;
    leave_loop(g);
    if (collapses) body = hoist_header(g, body, c.counter);
    emit_counting(g, &c, cannot_overflow, loop->integer, body);
}

static void guard_labeled(mk_guard *g, mk_node *statement) {
    mk_merge end = {.mark = g->v.trail.count};
    if (!mk_map_set(&g->labels, statement->children[0], &end, g->b->error)) return;
    mk_node *body = guard_block(g, statement->children[1]);
    mk_arrive(&g->v, &end);
    mk_resume(&g->v, &end);
    emit(g, mk_rebuild(g->b, statement, MK_NODES(statement->children[0], body)));
}

static void guard_assert(mk_guard *g, mk_node *statement) {
    if (!g->checks) return;
    mk_value condition = mk_guard_value(g, statement->children[0]);
    mk_emit_plain_check(g, MK_MAKE(g->b, MK_NOT, condition.node), statement, statement->text);
    mk_assume(&g->v, condition.term, true);
}

/* Whether the threads of a team meet inside: then none may leave early. */
static bool synchronizes_team(const mk_node *statement) {
    static const char *const directives[] = {"for", "barrier", "single", "sections"};
    for (size_t i = 0; i < MK_COUNT(directives) && statement->op == MK_PRAGMA; i++)
        if (mk_is_directive(statement, directives[i])) return true;
    for (uint32_t i = 0; i < statement->count && statement->traits & MK_HAS_PRAGMA && mk_is_statement(statement); i++)
        if (synchronizes_team(statement->children[i])) return true;
    return false;
}

static void guard_pragma(mk_guard *g, mk_node *statement) {
    bool checks = g->checks, binds = mk_binds_to_statement(statement);
    size_t first = g->operands.count, mark = g->v.trail.count;
    for (uint32_t i = 0; i + 1 < statement->count; i++)
        mk_append(g->b, &g->operands, mk_guard_exactly(g, statement->children[i]));
    g->literal_depth = mk_bound_depth(statement);
    g->checks = g->wants_checks && !synchronizes_team(mk_body(statement));
    mk_node *body = guard_block(g, mk_body(statement));
    g->literal_depth = 0;
    g->checks = checks;
    /* A thread that faults goes on after the block, so its checks show nothing there. */
    mk_undo(&g->v, mark);
    g->v.is_unreachable = false;
    if (binds && mk_append_children(g->b, &g->out, body) && body->count) body = g->out.items[--g->out.count];
    mk_append(g->b, &g->operands, body);
    g->operands.count = first;
    if (!g->b->error->status) emit(g, mk_rebuild(g->b, statement, g->operands.items + first, statement->count));
}

static void guard_statement(mk_guard *g, mk_node *statement) {
    g->b->location = mk_location_of(statement);
    switch (statement->op) {
    case MK_BLOCK: emit(g, guard_block(g, statement)); return;
    case MK_DECLARE: guard_declare(g, statement); return;
    case MK_ASSIGN: guard_assign(g, statement); return;
    case MK_IF: guard_if(g, statement); return;
    case MK_FOR:
    case MK_DO: guard_loop(g, statement); return;
    case MK_RANGE: guard_range(g, statement); return;
    case MK_LABELED: guard_labeled(g, statement); return;
    case MK_ASSERT: guard_assert(g, statement); return;
    case MK_PRAGMA: guard_pragma(g, statement); return;
    case MK_BREAK: mk_arrive(&g->v, &g->loop->breaks); break;
    case MK_CONTINUE: mk_arrive(&g->v, &g->loop->continues); break;
    case MK_LEAVE: mk_arrive(&g->v, mk_map_get(&g->labels, statement->children[0]).pointer); break;
    default:
        statement = mk_is_statement(statement) ? mk_guard_operands(g, statement) : mk_guard_value(g, statement).node;
        /* Of an unused value only the checks are left, and those inside a conditional count as its effect. */
        if (statement && !mk_is_statement(statement) && !(statement->traits & MK_HAS_EFFECT)) return;
    }
    g->v.is_unreachable |= statement && statement->op == MK_RETURN;
    emit(g, statement);
}

/* Threads share the variables that an OpenMP block assigns. */
static void mark_shared(mk_guard *g, const mk_node *statement, bool is_inside) {
    if (!mk_is_statement(statement) || (!is_inside && !(statement->traits & MK_HAS_PRAGMA))) return;
    if (is_inside && statement->op == MK_ASSIGN)
        mk_mark(&g->variables, mk_variable_of(statement->children[0]), MK_ESCAPES, g->b->error);
    for (uint32_t i = 0; i < statement->count; i++)
        mark_shared(g, statement->children[i], is_inside || statement->op == MK_PRAGMA);
}

/* Each jump looks at all that has been learned since the start of the statement that it leaves. */
static uint64_t count_jumps(const mk_node *statement) {
    uint64_t jumps = statement->op == MK_BREAK || statement->op == MK_CONTINUE || statement->op == MK_LEAVE;
    for (uint32_t i = 0; i < statement->count && statement->traits & MK_HAS_EXIT; i++)
        jumps += count_jumps(statement->children[i]);
    return jumps;
}

static mk_node *guard_routine(mk_guard *g, const mk_node *routine, mk_node *body) {
    enum { HEAVIEST_FOLLOWED = 200000, MOST_WORK_AT_JUMPS = 20000000 };
    g->v.is_frugal = body->weight > HEAVIEST_FOLLOWED || body->weight * count_jumps(body) > MOST_WORK_AT_JUMPS;
    mk_survey_variables(body, &g->variables, g->b->error);
    mark_shared(g, body, false);
    for (uint32_t i = 0; i + 1 < routine->count; i++) {
        const mk_type *type = routine->children[i]->type;
        if (!mk_is_integer(type)) continue;
        /* To a reader, a helper's integers are as likely to be indices as a kernel's. */
        mk_range range = g->is_kernel || mk_is_listing(g->l)
                             ? mk_input_range(g, MK_SLOT_VALUE, (int)i, 0, mk_integer_min(type), mk_integer_max(type))
                             : mk_range_of_type(&g->v, type);
        set_variable(g, routine->children[i], mk_term_within(&g->v, type, range));
    }
    body = guard_block(g, body);
    for (size_t i = 0; g->narrows && i < g->v.proof->variables.count; i++)
        mk_fits_int32(g, g->v.proof->variables.items[i]);
    mk_values_free(&g->v);
    mk_map *maps[] = {&g->variables, &g->narrowed, &g->serials, &g->labels};
    for (size_t i = 0; i < MK_COUNT(maps); i++) mk_map_free(maps[i]);
    mk_free(g->out.items);
    mk_free(g->operands.items);
    return body;
}

mk_node *mk_guard_function(mk_guard *g, mk_node *function) {
    mk_node *guarded = mk_map_get(g->functions, function).pointer;
    if (guarded) return guarded;
    mk_proof proof = {.is_sealed = true}; /* a function serves every caller, so it makes no claims */
    mk_guard inner = {.l = g->l, .b = g->b, .v = {.proof = &proof, .error = g->b->error}, .functions = g->functions};
    mk_location location = g->b->location;
    mk_node *body = guard_routine(&inner, function, mk_body(function));
    mk_proof_free(&proof);
    mk_attributes attributes = mk_attributes_of(function);
    guarded = mk_function(g->b, MK_FUNCTION, &attributes, function->children, function->count - 1, body);
    g->b->location = location;
    return mk_map_set(g->functions, function, guarded, g->b->error) ? guarded : NULL;
}

mk_node *mk_guard_body(mk_lowering *l, mk_node *body) {
    if (!body) return NULL;
    mk_proof own = {0};
    mk_map functions = {0};
    bool checks = l->request->purpose != MK_LOWER_LISTING && l->root->op == MK_KERNEL &&
                  !(l->root->integer & MK_KERNEL_UNCHECKED);
    mk_guard g = {.l = l,
                  .b = l->b,
                  .v = {.proof = l->request->proof ? l->request->proof : &own, .error = l->b->error},
                  .functions = &functions,
                  .is_kernel = true,
                  .checks = checks,
                  .wants_checks = checks,
                  .narrows = !mk_is_listing(l)};
    body = guard_routine(&g, l->root, body);
    mk_map_free(&functions);
    mk_proof_free(&own);
    return body;
}

mk_node *mk_counting_loop(mk_builder *b, mk_node *counter, mk_node *first, mk_node *limit, mk_node *body,
                          int64_t flags) {
    mk_node *advance = MK_MAKE(b, MK_ASSIGN, counter, mk_exact(b, MK_ADD, counter, mk_weak_integer(b, 1)));
    return MK_MAKE_WITH(b, MK_FOR, flags | MK_LOOP_COUNTED, MK_MAKE(b, MK_DECLARE, counter, first),
                        MK_MAKE(b, MK_LT, counter, limit), advance, body);
}
