/* One thread runs a whole group: each region becomes loops over the group's work-items, and barriers vanish.
 *
 * A variable that outlives its region is kept in one of three ways. If it is the same for all and no region changes it,
 * the group has one. If it is cheap and never changes, each region works it out again. Otherwise each item has a slot.
 */
#include "pass/lowering.h"
#include "pass/regions.h"
#include "pass/uniform.h"

enum {
    CROSSES = 1 << 12,
    CHANGES_IN_REGION = 1 << 13,
    BELONGS_TO_GROUP = 1 << 14,
    IS_RECOMPUTED = 1 << 15,
    HEAVIEST_RECOMPUTED = 32,
    ROOM_FOR_SLOTS = 1 << 20, /* bytes of a thread's stack */
};

typedef struct {
    mk_lowering *l;
    mk_builder *b;
    mk_map facts;
    const mk_map *varying;
    mk_map homes;        /* variable -> the region that declares it */
    mk_map declarations; /* recomputed variable -> its DECLARE */
    mk_map slots;        /* variable -> its array */
    mk_map recomputed;   /* recomputed variable -> the last region that has it */
    mk_nodes out, with_slots;
    mk_node *groups[3], *sizes[3], *counts[3], *firsts[3], *items[3];
    mk_node *item; /* the index of a slot, or NULL outside regions */
} looping;

static int64_t facts_of(const looping *s, const mk_node *symbol) {
    return mk_map_get(&s->facts, symbol).number;
}

static bool all_symbols_are(const looping *s, const mk_node *node, int64_t flags) {
    if (node->op == MK_SYMBOL) return !mk_map_get(&s->homes, node).pointer || facts_of(s, node) & flags;
    for (uint32_t i = node->op == MK_CALL; i < node->count; i++)
        if (!all_symbols_are(s, node->children[i], flags)) return false;
    return true;
}

static bool reads_no_changing_variable(const looping *s, const mk_node *node) {
    if (node->op == MK_SYMBOL) return !(mk_map_get(s->varying, node).number & MK_CHANGES);
    for (uint32_t i = node->op == MK_CALL; i < node->count; i++)
        if (!reads_no_changing_variable(s, node->children[i])) return false;
    return true;
}

static void find_crossings(looping *s, mk_node *node, const mk_node *region) {
    if (mk_is_region(node)) {
        region = node;
        for (uint32_t i = 0; i < mk_body(node)->count; i++)
            if (mk_body(node)->children[i]->op == MK_DECLARE)
                mk_map_set(&s->homes, mk_body(node)->children[i]->children[0], region, s->b->error);
    }
    const mk_node *home = node->op == MK_SYMBOL ? mk_map_get(&s->homes, node).pointer : NULL;
    if (home && (home != region || mk_map_get(s->varying, node).number & MK_ESCAPES))
        mk_mark(&s->facts, node, CROSSES, s->b->error);
    if (region && node->op == MK_ASSIGN)
        mk_mark(&s->facts, mk_variable_of(node->children[0]), CHANGES_IN_REGION, s->b->error);
    for (uint32_t i = node->op == MK_CALL; i < node->count && node->op != MK_TABLE; i++)
        find_crossings(s, node->children[i], region);
}

static void classify(looping *s, mk_node *declaration) {
    mk_node *symbol = declaration->children[0];
    const mk_node *value = declaration->count == 2 ? declaration->children[1] : symbol;
    bool is_cheap = !(declaration->traits & (MK_READS_MEMORY | MK_HAS_EFFECT | MK_MAY_FAULT)) &&
                    symbol->type->kind != MK_TYPE_ARRAY;
    if (is_cheap && !mk_varies(s->varying, symbol) && !(facts_of(s, symbol) & CHANGES_IN_REGION) &&
        (value == symbol || all_symbols_are(s, value, BELONGS_TO_GROUP))) {
        mk_mark(&s->facts, symbol, BELONGS_TO_GROUP, s->b->error);
    } else if (is_cheap && value != symbol && mk_varies(s->varying, symbol) && value->weight <= HEAVIEST_RECOMPUTED &&
               !(value->traits & (MK_CALLS_LIBM | MK_HAS_CALL)) && reads_no_changing_variable(s, declaration) &&
               all_symbols_are(s, value, BELONGS_TO_GROUP | IS_RECOMPUTED)) {
        mk_mark(&s->facts, symbol, IS_RECOMPUTED, s->b->error);
        mk_map_set(&s->declarations, symbol, declaration, s->b->error);
    } else if (facts_of(s, symbol) & CROSSES) {
        mk_append(s->b, &s->with_slots, symbol);
    }
}

static void classify_all(looping *s, mk_node *statement) {
    for (uint32_t i = 0; mk_is_region(statement) && i < mk_body(statement)->count; i++)
        if (mk_body(statement)->children[i]->op == MK_DECLARE) classify(s, mk_body(statement)->children[i]);
    for (uint32_t i = 0; i < statement->count && mk_is_statement(statement) && !mk_is_region(statement); i++)
        classify_all(s, statement->children[i]);
}

static void make_slots(looping *s) {
    mk_builder *b = s->b;
    size_t bytes = 0;
    for (size_t i = 0; i < s->with_slots.count; i++) bytes += s->with_slots.items[i]->type->size;
    if (!bytes) return;
    int64_t largest = s->l->result->largest_group =
        MK_MAX(1, MK_MIN(MK_CPU_LARGEST_GROUP, ROOM_FOR_SLOTS / (int64_t)bytes));
    for (size_t i = 0; i < s->with_slots.count; i++) {
        const mk_node *symbol = s->with_slots.items[i];
        const mk_type *type = mk_slots_type(b->types, symbol->type, (size_t)largest, b->error);
        mk_node *slots = type ? mk_symbol(b, symbol->text, type) : NULL;
        mk_append(b, &s->l->prologue, MK_MAKE_WITH(b, MK_DECLARE, mk_is_listing(s->l) ? 0 : MK_DECLARES_UNSET, slots));
        mk_map_set(&s->slots, symbol, slots, b->error);
    }
}

static mk_node *replace_id(looping *s, const mk_node *id, const mk_type *type) {
    mk_builder *b = s->b;
    int dimension = (int)id->integer;
    switch (id->op) {
    case MK_GLOBAL_ID: return mk_exact(b, MK_ADD, mk_cast(b, s->firsts[dimension], type), s->items[dimension]);
    case MK_LOCAL_ID: return s->items[dimension];
    case MK_LOCAL_SIZE: return s->sizes[dimension];
    case MK_GROUP_ID: return mk_cast(b, s->groups[dimension], type);
    default:
        return mk_hidden_value(s->l, id->op == MK_GLOBAL_SIZE ? MK_SLOT_GLOBAL_SIZE : MK_SLOT_NUM_GROUPS, 0, dimension,
                               type);
    }
}

static mk_node *replace(void *data, mk_node *node) {
    looping *s = data;
    if (node->op == MK_FUNCTION || node->op == MK_TABLE) return node;
    if (mk_ops[node->op].rule == MK_RULE_ID) return replace_id(s, node, node->type);
    if (node->op == MK_CAST && node->integer && mk_ops[node->children[0]->op].rule == MK_RULE_ID)
        return replace_id(s, node->children[0], node->type);
    mk_node *slots = node->op == MK_SYMBOL ? mk_map_get(&s->slots, node).pointer : NULL;
    return slots ? MK_MAKE(s->b, MK_INDEX, slots, s->item ? s->item : mk_weak_integer(s->b, 0)) : NULL;
}

static mk_node *replace_all(looping *s, mk_node *node) {
    return mk_rewrite(s->b, node, &(mk_rewriter){.before = replace, .data = s});
}

static void recompute_for(looping *s, const mk_node *node, const mk_node *region) {
    mk_node *declaration = node->op == MK_SYMBOL ? mk_map_get(&s->declarations, node).pointer : NULL;
    if (declaration && mk_map_get(&s->recomputed, node).constant != region &&
        mk_map_set(&s->recomputed, node, region, s->b->error)) {
        recompute_for(s, declaration->children[1], region);
        mk_append(s->b, &s->out, declaration);
    }
    for (uint32_t i = node->op == MK_CALL; i < node->count && node->op != MK_TABLE; i++)
        recompute_for(s, node->children[i], region);
}

static void emit_statements(looping *s, const mk_node *statements) {
    for (uint32_t i = 0; i < statements->count; i++) {
        mk_node *statement = statements->children[i],
                *declared = statement->op == MK_DECLARE ? statement->children[0] : NULL;
        if (declared && mk_map_get(&s->slots, declared).pointer)
            mk_initialize(s->b, &s->out, declared, statement->count == 2 ? statement->children[1] : NULL);
        else if (!declared || !(facts_of(s, declared) & (BELONGS_TO_GROUP | IS_RECOMPUTED)))
            mk_append(s->b, &s->out, statement);
    }
}

static mk_node *loop_over_row(looping *s, mk_node *statement) {
    mk_builder *b = s->b;
    mk_node *item = s->items[0], *count = s->counts[0];
    enum { MOST_CHECKS = 16 }; /* each puts the accesses after it under a mask, which takes long to compile */
    bool is_worth_it = statement && (!(statement->traits & MK_HAS_CALL) || s->l->result->sites.count <= MOST_CHECKS);
    bool is_safe = !(s->l->root->traits & (MK_COMMUNICATES | MK_HAS_VERBATIM | MK_HAS_PRAGMA | MK_TAKES_ADDRESS));
    /* A kernel that names its own independent loops has its vectors there. */
    if (is_worth_it && is_safe && !mk_is_listing(s->l) && !(s->l->root->traits & MK_HAS_INDEPENDENT_LOOP))
        return mk_loop_in_lanes(b, &s->l->request->target, item, count, statement, 0);
    return mk_counting_loop(b, item, mk_weak_integer(b, 0), count, statement, 0);
}

static void emit_region(looping *s, mk_node *label, const mk_node *statements) {
    mk_builder *b = s->b;
    for (uint32_t i = 0; i < statements->count; i++)
        if (statements->children[i]->op == MK_DECLARE &&
            facts_of(s, statements->children[i]->children[0]) & BELONGS_TO_GROUP)
            mk_append(b, &s->out, replace_all(s, statements->children[i]));
    size_t first = s->out.count;
    emit_statements(s, statements);
    mk_node *own = mk_take_block(b, &s->out, first);
    if (!own || !own->count) return;
    recompute_for(s, own, own);
    mk_append_children(b, &s->out, own);
    int rank = s->l->variant.rank;
    s->item = s->items[rank - 1];
    for (int i = rank - 2; i >= 0; i--)
        s->item = mk_exact(b, MK_ADD, mk_exact(b, MK_MUL, s->item, s->sizes[i]), s->items[i]);
    mk_node *body = replace_all(s, mk_take_block(b, &s->out, first));
    s->item = NULL;
    body = loop_over_row(s, MK_MAKE(b, MK_LABELED, label, body));
    for (int i = 1; i < rank; i++)
        body = mk_counting_loop(b, s->items[i], mk_weak_integer(b, 0), s->counts[i], body, 0);
    mk_append_children(b, &s->out, body && body->op != MK_BLOCK ? MK_MAKE(b, MK_BLOCK, body) : body);
}

static mk_node *lower_block(looping *s, const mk_node *block);

/* A loop's step may change variables that the group has once, and others that each item has. */
static mk_node *cut_step(looping *s, const mk_node *step) {
    mk_builder *b = s->b;
    size_t first = s->out.count;
    for (uint32_t i = 0; i < step->count; i++) {
        mk_node *change = step->children[i];
        if (!(facts_of(s, mk_variable_of(change->children[0])) & BELONGS_TO_GROUP))
            change =
                MK_MAKE_WITH(b, MK_LABELED, MK_IS_REGION, mk_symbol(b, "done", &mk_void), MK_MAKE(b, MK_BLOCK, change));
        mk_append(b, &s->out, change);
    }
    return mk_take_block(b, &s->out, first);
}

static void emit_shared(looping *s, mk_node *statement) {
    mk_builder *b = s->b;
    mk_node *children[4], *step = statement->op == MK_FOR ? statement->children[2] : NULL;
    b->location = mk_location_of(statement);
    if (step && !all_symbols_are(s, step, BELONGS_TO_GROUP)) {
        step = cut_step(s, step);
        if (!(statement =
                  mk_open_loop(b, statement, statement->children[0], statement->children[1], step, mk_body(statement))))
            return;
    }
    for (uint32_t i = 0; i < statement->count; i++)
        children[i] = statement->children[i]->op == MK_BLOCK ? lower_block(s, statement->children[i])
                                                             : replace_all(s, statement->children[i]);
    mk_append(b, &s->out, mk_rebuild(b, statement, children, statement->count));
}

static mk_node *lower_block(looping *s, const mk_node *block) {
    size_t first = s->out.count;
    for (uint32_t i = 0; i < block->count && !s->b->error->status; i++) {
        mk_node *statement = block->children[i];
        if (mk_is_region(statement))
            emit_region(s, statement->children[0], mk_body(statement));
        else if (statement->op == MK_BLOCK)
            mk_append(s->b, &s->out, lower_block(s, statement));
        else if (statement->op != MK_BARRIER)
            emit_shared(s, statement);
    }
    return mk_take_block(s->b, &s->out, first);
}

static mk_node *declare(looping *s, const char *const names[3], int dimension, mk_node *value) {
    mk_node *symbol = value ? mk_symbol(s->b, names[dimension], value->type) : NULL;
    return mk_append(s->b, &s->l->prologue, MK_MAKE(s->b, MK_DECLARE, symbol, value)) ? symbol : NULL;
}

static void describe_group(looping *s, int dimension, mk_node *group) {
    static const char *const items[] = {"item0", "item1", "item2"}, *const firsts[] = {"first0", "first1", "first2"},
                             *const counts[] = {"count0", "count1", "count2"};
    mk_builder *b = s->b;
    mk_lowering *l = s->l;
    mk_node *size = s->counts[dimension] = s->sizes[dimension] =
        mk_hidden_value(l, MK_SLOT_LOCAL_SIZE, 0, dimension, &mk_int32);
    s->groups[dimension] = mk_shifted_group(l, dimension, group);
    s->items[dimension] = mk_symbol(b, items[dimension], &mk_int32);
    mk_node *start = mk_exact(b, MK_MUL, s->groups[dimension], size);
    s->firsts[dimension] = declare(
        s, firsts, dimension,
        l->variant.is_shifted ? mk_exact(b, MK_ADD, start, mk_hidden_value(l, MK_SLOT_ORIGIN, 0, dimension, &mk_int64))
                              : start);
    if (!l->variant.is_masked) return;
    mk_node *left = mk_exact(b, MK_SUB, mk_hidden_value(l, MK_SLOT_GLOBAL_SIZE, 0, dimension, &mk_int64),
                             l->variant.is_shifted ? start : s->firsts[dimension]);
    s->counts[dimension] = declare(s, counts, dimension, mk_cast(b, MK_MAKE(b, MK_MIN, size, left), &mk_int32));
}

mk_node *mk_loop_over_items(mk_lowering *l, mk_node *body, const mk_map *varying, mk_node *const groups[3]) {
    if (!body) return NULL;
    looping s = {.l = l, .b = l->b, .varying = varying};
    for (int i = 0; i < mk_rank(l); i++) describe_group(&s, i, groups[i]);
    if (varying) {
        find_crossings(&s, body, NULL);
        classify_all(&s, body);
        make_slots(&s);
    }
    body = lower_block(&s, body);
    mk_map *maps[] = {&s.facts, &s.homes, &s.declarations, &s.slots, &s.recomputed};
    for (size_t i = 0; i < MK_COUNT(maps); i++) mk_map_free(maps[i]);
    mk_free(s.out.items);
    mk_free(s.with_slots.items);
    return body;
}
