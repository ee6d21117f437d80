/* The C form of a kernel: a function that runs one group, and one that runs a range of them for the device's
 * threads or shares them all among OpenMP's. */
#include "base/text.h"
#include "pass/lowering.h"

static mk_node *group_function(mk_lowering *l, mk_nodes *parameters, mk_node *body, mk_node *const groups[3]) {
    mk_builder *b = l->b;
    size_t count = parameters->count;
    for (int i = 0; i < mk_rank(l); i++) mk_append(b, parameters, groups[i]);
    mk_text name = {0};
    mk_text_format(&name, "%s_group", l->root->text);
    mk_attributes attributes = {.text = mk_text_take(&name, b->error),
                                .integer = MK_FUNCTION_LOWERED | MK_FUNCTION_OUTLINED};
    mk_node *function = mk_function(b, MK_FUNCTION, &attributes, parameters->items, parameters->count, body);
    mk_free((char *)attributes.text);
    parameters->count = count;
    return function;
}

mk_node *mk_loop_over_groups(mk_lowering *l, const mk_attributes *attributes, mk_nodes *parameters, mk_node *body,
                             mk_node *const groups[3]) {
    static const char *const names[] = {"groups0", "groups1", "groups2"};
    mk_builder *b = l->b;
    mk_nodes statements = {0}, call = {0};
    mk_append(b, &call, group_function(l, parameters, body, groups));
    for (size_t i = 0; i < parameters->count; i++) mk_append(b, &call, parameters->items[i]);

    mk_node *group = mk_symbol(b, "group", &mk_int64), *one = mk_weak_integer(b, 1), *rest = group, *total = NULL,
            *items = NULL;
    for (int i = 0; i < mk_rank(l); i++) {
        mk_node *size = mk_hidden_value(l, MK_SLOT_GLOBAL_SIZE, 0, i, &mk_int64),
                *local = mk_hidden_value(l, MK_SLOT_LOCAL_SIZE, 0, i, &mk_int32);
        mk_node *count = mk_symbol(b, names[i], &mk_int64);
        mk_append(b, &statements,
                  MK_MAKE(b, MK_DECLARE, count,
                          mk_exact(b, MK_QUOT, mk_exact(b, MK_SUB, mk_exact(b, MK_ADD, size, local), one), local)));
        mk_append(b, &call, i + 1 < l->variant.rank ? mk_exact(b, MK_REM, rest, count) : rest);
        rest = mk_exact(b, MK_QUOT, rest, count);
        total = i ? mk_exact(b, MK_MUL, total, count) : count;
        items = i ? mk_exact(b, MK_MUL, items, size) : size;
    }
    int64_t cost = mk_item_cost(l->root);
    bool loops = cost == MK_UNKNOWN_COST;
    mk_node *is_small =
        loops ? MK_MAKE(b, MK_EQ, total, one) : MK_MAKE(b, MK_LE, items, mk_weak_integer(b, MK_UNKNOWN_COST / cost));
    mk_node *run = mk_build(b, MK_CALL, NULL, call.items, call.count), *zero = mk_weak_integer(b, 0);
    mk_attributes own = *attributes;
    /* A kernel's own directives and calls of OpenMP count on OpenMP's threads. */
    l->result->takes_range =
        l->request->purpose == MK_LOWER_LAUNCH && !(l->root->traits & (MK_HAS_PRAGMA | MK_HAS_VERBATIM));
    if (l->result->takes_range) {
        mk_node *first = mk_symbol(b, "first", &mk_int64), *end = mk_symbol(b, "end", &mk_int64);
        mk_node *limit = mk_symbol(b, "limit", &mk_int64);
        mk_append(b, parameters, first);
        mk_append(b, parameters, end);
        mk_append(
            b, &statements,
            MK_MAKE(b, MK_DECLARE, limit,
                    MK_MAKE(b, MK_SELECT, MK_MAKE(b, MK_AND, MK_MAKE(b, MK_EQ, end, zero), is_small), total, end)));
        mk_append(b, &statements, mk_counting_loop(b, group, first, limit, run, 0));
        mk_append(b, &statements, MK_MAKE(b, MK_RETURN, mk_exact(b, MK_SUB, total, limit)));
        own.type = &mk_int64;
    } else {
        mk_node *loop = mk_counting_loop(b, group, zero, total, run, 0);
        /* Work-items that loop may differ widely in cost. */
        mk_attributes directive = {.text = loops ? "parallel for schedule(dynamic)" : "parallel for"};
        mk_append(b, &statements, MK_MAKE(b, MK_IF, is_small, loop, mk_build(b, MK_PRAGMA, &directive, &loop, 1)));
    }
    mk_node *function =
        mk_function(b, MK_FUNCTION, &own, parameters->items, parameters->count, mk_take_block(b, &statements, 0));
    mk_free(statements.items);
    mk_free(call.items);
    return function;
}

typedef struct {
    mk_lowering *l;
    mk_node *ids[3];
} spanning;

static mk_node *replace_id(void *data, mk_node *node) {
    spanning *s = data;
    if (node->op == MK_GLOBAL_SIZE) return mk_hidden_value(s->l, MK_SLOT_GLOBAL_SIZE, 0, (int)node->integer, &mk_int64);
    return node->op == MK_GLOBAL_ID ? s->ids[node->integer] : NULL;
}

mk_node *mk_loop_over_space(mk_lowering *l, mk_node *region) {
    static const char *const names[] = {"id0", "id1", "id2"};
    static const char *const directives[] = {"parallel for", "parallel for collapse(2)", "parallel for collapse(3)"};
    mk_builder *b = l->b;
    spanning s = {.l = l};
    mk_node *sizes[3] = {0};
    for (int i = 0; i < mk_rank(l); i++) {
        s.ids[i] = mk_symbol(b, names[i], &mk_int64);
        sizes[i] = mk_hidden_value(l, MK_SLOT_GLOBAL_SIZE, 0, i, &mk_int64);
    }
    mk_node *nest = mk_rewrite(b, region, &(mk_rewriter){.before = replace_id, .data = &s, .traits = MK_USES_IDS});
    for (int i = 0; i < mk_rank(l); i++) nest = mk_counting_loop(b, s.ids[i], mk_weak_integer(b, 0), sizes[i], nest, 0);
    return MK_MAKE(b, MK_BLOCK,
                   mk_build(b, MK_PRAGMA, &(mk_attributes){.text = directives[l->variant.rank - 1]}, &nest, 1));
}
