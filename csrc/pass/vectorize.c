/* Runs neighbouring work-items in lockstep, as the lanes of vectors. A branch that differs between them runs both sides
 * under a mask, and an exit parks its lanes until the others reach its target. What is the same in all stays scalar.
 *
 * The walk assumes that nothing varies or needs a mask until it has seen so, and starts again whenever it learns more.
 */
#include "pass/vectorizer.h"

enum { VARIES = MK_VARIABLE_FLAGS_END, IS_MASKED = VARIES << 1, HEAVIEST = 6000, MOST_ROUNDS = 24 };

static void emit(mk_vectorizer *z, mk_node *statement) {
    mk_append(z->b, &z->out, statement);
}

static bool knows(const mk_vectorizer *z, const mk_node *node, int64_t flag) {
    return mk_map_get(&z->facts, node).number & flag;
}

static void learn(mk_vectorizer *z, const mk_node *node, int64_t flag) {
    if (!knows(z, node, flag)) z->has_learned = mk_mark(&z->facts, node, flag, z->b->error);
}

bool mk_is_partial(const mk_vectorizer *z, size_t depth) {
    while (depth < z->levels.count && !z->levels.items[depth].is_partial) depth++;
    return depth < z->levels.count;
}

static mk_node *no_lanes(mk_vectorizer *z) {
    return mk_zero(z->b, mk_lanes_type(z, &mk_bool));
}

static mk_node *copy_of(mk_vectorizer *z, mk_node *mask, const char *name) {
    mk_node *copy = mk_symbol(z->b, name, mk_lanes_type(z, &mk_bool));
    emit(z, MK_MAKE(z->b, MK_DECLARE, copy, mask));
    return copy;
}

static void set_active(mk_vectorizer *z, mk_node *mask) {
    emit(z, MK_MAKE(z->b, MK_ASSIGN, z->active, mask));
}

static mk_node *unless_active(mk_vectorizer *z, mk_node *exit) {
    return mk_when(z->b, MK_MAKE(z->b, MK_NOT, MK_MAKE(z->b, MK_ANY_SET, z->active)), exit);
}

static void declare(mk_vectorizer *z, mk_node *statement) {
    mk_builder *b = z->b;
    mk_node *symbol = statement->children[0], *given = statement->count == 2 ? statement->children[1] : NULL;
    mk_lanes value = given ? mk_lanes_of(z, given) : (mk_lanes){0};
    bool varies = knows(z, symbol, VARIES) || value.shape == MK_VARYING ||
                  (value.shape == MK_CONSECUTIVE && knows(z, symbol, MK_ASSIGNED));
    mk_node *own = varies ? mk_symbol(b, symbol->text, mk_lanes_type(z, symbol->type)) : symbol;
    z->gives_up |= varies && given && symbol->type->kind == MK_TYPE_ARRAY;
    if (z->gives_up) return;
    mk_map_set_number(&z->depths, symbol, (int64_t)z->levels.count + 1, b->error);
    mk_map_set_number(&z->shapes, symbol, varies ? MK_VARYING : value.shape, b->error);
    mk_map_set(&z->vectors, symbol, varies ? own : NULL, b->error);
    emit(z,
         mk_rebuild(b, statement, (mk_node *[]){own, varies ? mk_as_vector(z, value) : value.node}, statement->count));
}

static void assign(mk_vectorizer *z, mk_node *statement) {
    mk_node *place = statement->children[0], *variable = mk_variable_of(place), *own = mk_vector_place(z, place);
    size_t depth = variable ? (size_t)mk_map_get(&z->depths, variable).number : 0;
    bool needs_mask = depth && mk_is_partial(z, depth - 1);
    if (own) {
        mk_node *value = mk_as_vector(z, mk_lanes_of(z, statement->children[1]));
        emit(z, MK_MAKE(z->b, MK_ASSIGN, own, needs_mask ? mk_blend(z, z->active, value, own) : value));
    } else if (!needs_mask && mk_is_same_in_lanes(z, statement)) {
        emit(z, statement);
    } else if (depth) {
        z->gives_up |= knows(z, variable, VARIES) && mk_map_get(&z->vectors, variable).pointer;
        learn(z, variable, VARIES);
    } else {
        mk_store_lanes(z, place, statement->children[1]);
    }
}

/* The only call left is a fault's report, and only the first fault is kept. */
static void report_first(mk_vectorizer *z, mk_node *call) {
    mk_builder *b = z->b;
    mk_nodes children = {0};
    for (uint32_t i = 0; i < call->count; i++) {
        mk_node *child = call->children[i]; /* the call widens it again, and one wide lane would halve them all */
        mk_lanes value = i ? mk_lanes_of(z, child->op == MK_CAST && child->type == &mk_int64 &&
                                                    mk_is_integer(child->children[0]->type)
                                                ? child->children[0]
                                                : child)
                           : (mk_lanes){child, MK_SAME};
        mk_append(b, &children,
                  value.shape == MK_SAME ? value.node
                                         : mk_first_active(z, mk_hold_lanes(z, mk_as_vector(z, value), "lanes")));
    }
    if (!z->gives_up && children.count == call->count) emit(z, mk_rebuild(b, call, children.items, children.count));
    mk_free(children.items);
}

/* These are true if every lane may have left. */
static bool vectorize_statement(mk_vectorizer *z, mk_node *statement);

static bool vectorize_statements(mk_vectorizer *z, const mk_node *block) {
    mk_builder *b = z->b;
    size_t first = z->out.count;
    mk_node *label = NULL;
    bool may_empty = false;
    for (uint32_t i = 0; i < block->count && !z->gives_up; i++) {
        if (!vectorize_statement(z, block->children[i])) continue;
        may_empty = true;
        if (i + 1 < block->count)
            emit(z, unless_active(z, MK_MAKE(b, MK_LEAVE, label = label ? label : mk_symbol(b, "all_idle", &mk_void))));
    }
    if (label) emit(z, MK_MAKE(b, MK_LABELED, label, mk_take_block(b, &z->out, first)));
    return may_empty;
}

/* Cheap arithmetic is not worth a test of whether any lane needs it. */
static bool is_harmless(const mk_node *block) {
    enum { HEAVIEST_UNTESTED = 40 };
    return block->weight <= HEAVIEST_UNTESTED &&
           !(block->traits & (MK_READS_MEMORY | MK_MAY_FAULT | MK_HAS_LOOP | MK_CALLS_LIBM | MK_HAS_CALL));
}

static bool vectorize_side(mk_vectorizer *z, mk_node *mask, const mk_node *block) {
    mk_builder *b = z->b;
    set_active(z, mask);
    size_t first = z->out.count;
    bool may_empty = vectorize_statements(z, block);
    mk_node *side = mk_take_block(b, &z->out, first);
    if (block->count) emit(z, is_harmless(block) ? side : mk_when(b, MK_MAKE(b, MK_ANY_SET, z->active), side));
    return may_empty;
}

static bool vectorize_if(mk_vectorizer *z, mk_node *statement) {
    mk_builder *b = z->b;
    mk_lanes test = mk_lanes_of(z, statement->children[0]);
    bool may_empty = false;
    if (test.shape == MK_SAME) {
        mk_node *children[3] = {test.node};
        for (size_t i = 1, first = z->out.count; i < 3; i++) {
            may_empty |= vectorize_statements(z, statement->children[i]);
            children[i] = mk_take_block(b, &z->out, first);
        }
        emit(z, mk_build(b, MK_IF, NULL, children, 3));
        return may_empty;
    }
    mk_node *taken = copy_of(z, test.node, "taken"), *before = copy_of(z, z->active, "before");
    if (!MK_PUSH(&z->levels, b->error, (struct mk_level){.is_partial = true})) return false;
    may_empty = vectorize_side(z, MK_MAKE(b, MK_BIT_AND, before, taken), statement->children[1]);
    mk_node *after_first = copy_of(z, z->active, "after");
    may_empty |=
        vectorize_side(z, MK_MAKE(b, MK_BIT_AND, before, MK_MAKE(b, MK_BIT_NOT, taken)), statement->children[2]);
    z->levels.count--;
    set_active(z, may_empty ? MK_MAKE(b, MK_BIT_OR, z->active, after_first) : before);
    return may_empty;
}

mk_lanes mk_branch_to_value(mk_vectorizer *z, mk_node *condition, mk_node *then, mk_node *otherwise) {
    mk_builder *b = z->b;
    mk_node *result = mk_symbol(b, "chosen", then->type), *declaration = MK_MAKE(b, MK_DECLARE, result);
    mk_node *branch =
        MK_MAKE(b, MK_IF, condition, MK_MAKE(b, MK_ASSIGN, result, then), MK_MAKE(b, MK_ASSIGN, result, otherwise));
    if (!branch || !declaration || !mk_mark(&z->facts, result, VARIES, b->error)) return (mk_lanes){0};
    declare(z, declaration);
    vectorize_if(z, branch);
    return (mk_lanes){mk_map_get(&z->vectors, result).pointer, MK_VARYING};
}

static bool vectorize_exit(mk_vectorizer *z, mk_node *exit) {
    size_t depth = z->levels.count - 1;
    for (const mk_node *target; !(target = z->levels.items[depth].target) ||
                                (exit->op == MK_LEAVE ? target != exit->children[0] : target->op != MK_FOR);)
        depth--;
    const struct mk_level *level = &z->levels.items[depth];
    if (mk_is_partial(z, depth)) learn(z, level->target, IS_MASKED);
    if (!level->is_partial) {
        emit(z, exit);
        return false;
    }
    z->farthest_exit = MK_MIN(z->farthest_exit, depth);
    emit(z, MK_MAKE(z->b, MK_ASSIGN, level->waiting, MK_MAKE(z->b, MK_BIT_OR, level->waiting, z->active)));
    set_active(z, no_lanes(z));
    return true;
}

/* A loop, which has been opened, or a labeled block. */
static bool vectorize_target(mk_vectorizer *z, mk_node *statement) {
    mk_builder *b = z->b;
    bool is_loop = statement->op == MK_FOR;
    struct mk_level level = {.target = is_loop ? statement : statement->children[0]};
    level.is_partial = knows(z, level.target, IS_MASKED);
    if (level.is_partial) level.waiting = copy_of(z, no_lanes(z), "waiting");
    size_t outer_exit = z->farthest_exit, depth = z->levels.count;
    if (!MK_PUSH(&z->levels, b->error, level)) return false;
    z->farthest_exit = SIZE_MAX;
    if (is_loop) vectorize_statements(z, statement->children[0]);
    size_t first = z->out.count;
    if (vectorize_statements(z, mk_body(statement)) && is_loop) emit(z, unless_active(z, mk_leaf(b, MK_BREAK, 0)));
    mk_node *body = mk_take_block(b, &z->out, first), *nothing = mk_leaf(b, MK_BLOCK, 0);
    emit(z, is_loop ? MK_MAKE(b, MK_FOR, nothing, statement->children[1], nothing, body)
                    : MK_MAKE(b, MK_LABELED, statement->children[0], body));
    z->levels.count--;
    if (level.is_partial) set_active(z, MK_MAKE(b, MK_BIT_OR, z->active, level.waiting));
    bool may_empty = z->farthest_exit < depth;
    z->farthest_exit = MK_MIN(z->farthest_exit, outer_exit);
    return may_empty;
}

static bool vectorize_statement(mk_vectorizer *z, mk_node *statement) {
    if (z->b->error->status) return false;
    switch (statement->op) {
    case MK_BLOCK: return vectorize_statements(z, statement);
    case MK_IF: return vectorize_if(z, statement);
    case MK_FOR:
    case MK_LABELED: return vectorize_target(z, statement);
    case MK_BREAK:
    case MK_LEAVE: return vectorize_exit(z, statement);
    case MK_DECLARE: declare(z, statement); break;
    case MK_ASSIGN: assign(z, statement); break;
    case MK_CALL: report_first(z, statement); break;
    case MK_COMMENT: break;
    default: z->gives_up = true;
    }
    return false;
}

static mk_node *open_loop(void *data, mk_node *node, mk_node *const *children) {
    mk_builder *b = data;
    mk_node *nothing = mk_leaf(b, MK_BLOCK, 0);
    if (!mk_is_loop(node)) return mk_rebuild(b, node, children, node->count);
    if (node->op == MK_DO) return mk_open_loop(b, node, nothing, children[1], nothing, children[0]);
    mk_node *opened = mk_open_loop(b, node, nothing, children[1], children[2], children[3]);
    return opened ? MK_MAKE(b, MK_FOR, children[0], opened->children[1], nothing, mk_body(opened)) : NULL;
}

/* NULL, with no error, if vectors would gain nothing, or the statement holds what has no vector form. */
static mk_node *vectorize(mk_builder *b, const mk_target *target, mk_node *item, mk_node *statement, int64_t flags,
                          size_t *lanes) {
    if (statement->weight > HEAVIEST || !(statement = mk_scalarize(b, statement)) || statement->weight > HEAVIEST)
        return NULL;
    statement = mk_rewrite(b, statement, &(mk_rewriter){.after = open_loop, .data = b, .traits = MK_HAS_LOOP});
    if (!statement) return NULL;
    mk_vectorizer z = {.b = b, .lanes = MK_MOST_LANES, .has_float64 = target->has_float64, .has_learned = true};
    z.is_for_gcc = target->dialect == MK_DIALECT_C;
    mk_survey_variables(statement, &z.facts, b->error);
    mk_map_set_number(&z.shapes, item, MK_CONSECUTIVE, b->error);
    for (int round = 0; z.has_learned && !z.gives_up && round < MOST_ROUNDS; round++) {
        z.has_learned = false;
        z.out.count = 0;
        z.active = copy_of(&z, mk_weak_integer(b, -1), "active");
        vectorize_statement(&z, statement);
        /* gcc keeps a vector that is wider than a register in memory, and compares it lane by lane. */
        if (!z.is_wide || z.lanes < MK_MOST_LANES || !z.is_for_gcc) continue;
        z.lanes /= 2;
        z.has_learned = true;
    }
    /* Compilers vectorise straight-line code on plain subscripts by themselves, but not float16 or division. */
    bool is_worth_it = (flags & MK_LOOP_IN_LANES && !z.is_for_gcc) || z.has_edges || z.has_halves ||
                       (flags & MK_LOOP_INDEPENDENT && z.divides) ||
                       (statement && statement->traits & (MK_HAS_LOOP | MK_CALLS_LIBM));
    mk_node *result = z.has_learned || z.gives_up || !is_worth_it ? NULL : mk_take_block(b, &z.out, 0);
    mk_map *maps[] = {&z.facts, &z.shapes, &z.vectors, &z.depths};
    for (size_t i = 0; i < MK_COUNT(maps); i++) mk_map_free(maps[i]);
    *lanes = z.lanes;
    mk_free(z.out.items);
    mk_free(z.levels.items);
    return result;
}

mk_node *mk_loop_in_lanes(mk_builder *b, const mk_target *target, mk_node *item, mk_node *count, mk_node *statement,
                          int64_t flags) {
    size_t lanes = 0;
    mk_node *zero = mk_weak_integer(b, 0), *in_lanes = vectorize(b, target, item, statement, flags, &lanes);
    if (!in_lanes && flags & MK_LOOP_IN_PARTS && target->dialect != MK_DIALECT_C)
        statement = mk_scalarize(b, statement);
    if (!in_lanes) return mk_counting_loop(b, item, zero, count, statement, flags);
    mk_node *whole = MK_MAKE(b, MK_BIT_AND, count, mk_weak_integer(b, -(int64_t)lanes));
    mk_node *advance = MK_MAKE(b, MK_ASSIGN, item, mk_exact(b, MK_ADD, item, mk_weak_integer(b, (int64_t)lanes)));
    return MK_MAKE(
        b, MK_BLOCK,
        MK_MAKE(b, MK_FOR, MK_MAKE(b, MK_DECLARE, item, zero), MK_MAKE(b, MK_LT, item, whole), advance, in_lanes),
        mk_counting_loop(b, item, whole, count, statement, 0));
}

/* A fault leaves the loop, which lanes cannot. */
static mk_node *vectorize_loop(void *data, mk_node *loop) {
    const mk_lowering *l = data;
    if (loop->op != MK_FOR || !(loop->integer & MK_LOOP_INDEPENDENT)) return NULL;
    if (loop->traits & (MK_HAS_CALL | MK_HAS_FAULT)) return loop;
    mk_node *const *test = loop->children[1]->children;
    return mk_loop_in_lanes(l->b, &l->request->target, test[0], test[1], mk_body(loop), loop->integer);
}

mk_node *mk_vectorize_loops(mk_lowering *l, mk_node *body) {
    if (mk_is_listing(l)) return body;
    return mk_rewrite(l->b, body,
                      &(mk_rewriter){.before = vectorize_loop, .data = l, .traits = MK_HAS_INDEPENDENT_LOOP});
}
