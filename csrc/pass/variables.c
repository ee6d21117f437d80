#include "pass/variables.h"

mk_node *mk_variable_of(mk_node *place) {
    for (; place->op == MK_INDEX || place->op == MK_FIELD || place->op == MK_SWIZZLE; place = place->children[0])
        if (mk_is_reference(place->children[0]->type)) return NULL;
    return place->op == MK_SYMBOL ? place : NULL;
}

bool mk_mark(mk_map *facts, const mk_node *node, int64_t flags, mk_error *error) {
    mk_fact *fact = node ? mk_map_at(facts, node, error) : NULL;
    if (fact) fact->number |= flags;
    return fact;
}

bool mk_survey_variables(mk_node *root, mk_map *facts, mk_error *error) {
    mk_nodes pending = {0};
    mk_map seen = {0};
    for (mk_node *node = root; node && !error->status; node = pending.count ? pending.items[--pending.count] : NULL) {
        if (node->op == MK_ASSIGN || node->op == MK_ADDRESS)
            mk_mark(facts, mk_variable_of(node->children[0]), node->op == MK_ASSIGN ? MK_ASSIGNED : MK_ESCAPES, error);
        for (uint32_t i = 0; i < node->count; i++) {
            mk_node *child = node->children[i];
            if (node->op == MK_VERBATIM || node->op == MK_PRAGMA)
                mk_mark(facts, mk_variable_of(child), MK_ESCAPES, error);
            if (!(child->traits & (MK_HAS_EFFECT | MK_TAKES_ADDRESS | MK_HAS_CALL)) && child->op != MK_FUNCTION)
                continue;
            mk_fact *visits =
                !mk_is_statement(child) || child->op == MK_FUNCTION ? mk_map_at(&seen, child, error) : NULL;
            if (!visits || !visits->number++) MK_PUSH(&pending, error, child);
        }
    }
    mk_free(pending.items);
    mk_map_free(&seen);
    return !error->status;
}

enum { ANY_USE = MK_LOADED_FROM | MK_STORED_TO };

/* `use` is what happens to the place that `node` names, or to the memory behind it if it is a reference. */
static void survey_use(const mk_node *node, int64_t use, mk_map *facts, mk_error *error) {
    if (node->op == MK_FUNCTION || node->op == MK_TABLE) return;
    if (node->op == MK_SYMBOL && mk_is_reference(node->type))
        mk_mark(facts, node, node->type->qualifiers.is_const ? use & MK_LOADED_FROM : use, error);
    for (uint32_t i = 0; i < node->count; i++) {
        const mk_node *child = node->children[i];
        int64_t own = mk_is_reference(child->type) || node->op == MK_VERBATIM ? ANY_USE : MK_LOADED_FROM;
        if (i == 0 && (node->op == MK_INDEX || node->op == MK_FIELD || node->op == MK_SWIZZLE))
            own = use;
        else if (i == 0 && node->op == MK_CAST && mk_is_reference(node->type))
            own = use;
        else if (i == 0 && node->op == MK_ASSIGN && child->op != MK_SYMBOL)
            own = MK_STORED_TO;
        else if (i == 0 && (node->op == MK_ADDRESS || mk_ops[node->op].rule == MK_RULE_ATOMIC))
            own = ANY_USE;
        else if (node->op == MK_EXTENT)
            own = 0;
        survey_use(child, own, facts, error);
    }
}

bool mk_survey_memory(mk_node *body, mk_map *facts, mk_error *error) {
    survey_use(body, 0, facts, error);
    return !error->status;
}
