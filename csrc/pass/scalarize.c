/* Splits the vectors, complex numbers and structs that a work-item holds into scalars, which can then be lanes. Each
 * such value becomes a COMPOSE of its parts, unless it lies in memory. */
#include "ast/parts.h"
#include "pass/vectorizer.h"

typedef struct {
    mk_builder *b;
    mk_map parts; /* variable -> a COMPOSE of the variables that stand for it */
    mk_nodes stack, statements;
} splitting;

static bool has_parts(const mk_type *type) {
    return type->kind >= MK_TYPE_COMPLEX && type->kind <= MK_TYPE_STRUCT;
}

static bool can_split(const mk_type *type) {
    for (size_t i = 0; has_parts(type) && i < type->length; i++)
        if (!can_split(mk_part(type, i).type)) return false;
    return mk_is_element(type);
}

static mk_node *compose_since(splitting *s, const mk_type *type, size_t first) {
    size_t count = s->stack.count - first;
    s->stack.count = first;
    return s->b->error->status ? NULL : mk_compose(s->b, type, s->stack.items + first, count);
}

/* Declares new variables for each scalar of a value. */
static mk_node *declare_parts(splitting *s, const char *name, mk_node *value) {
    if (!value) return NULL;
    if (!has_parts(value->type)) {
        mk_node *variable = mk_symbol(s->b, name, value->type);
        return mk_append(s->b, &s->statements, MK_MAKE(s->b, MK_DECLARE, variable, value)) ? variable : NULL;
    }
    size_t first = s->stack.count;
    for (size_t i = 0; i < value->type->length; i++)
        mk_append(s->b, &s->stack, declare_parts(s, name, mk_part_of(s->b, value, i)));
    return compose_since(s, value->type, first);
}

static void assign_parts(splitting *s, mk_node *place, mk_node *value) {
    if (!place || !value) return;
    if (!has_parts(place->type)) mk_append(s->b, &s->statements, MK_MAKE(s->b, MK_ASSIGN, place, value));
    for (size_t i = 0; i < mk_part_count(place->type); i++)
        assign_parts(s, mk_part_of(s->b, place, i), mk_part_of(s->b, value, i));
}

static mk_node *choose(splitting *s, mk_node *condition, mk_node *then, mk_node *otherwise) {
    mk_builder *b = s->b;
    if (!then || !has_parts(then->type)) return MK_MAKE(b, MK_SELECT, condition, then, otherwise);
    size_t first = s->stack.count;
    for (size_t i = 0; i < then->type->length; i++)
        mk_append(b, &s->stack,
                  choose(s, mk_part_of(b, condition, i), mk_part_of(b, then, i), mk_part_of(b, otherwise, i)));
    return compose_since(s, then->type, first);
}

static mk_node *multiply_complex(mk_builder *b, mk_node *x, mk_node *y) {
    mk_node *parts[2];
    for (size_t i = 0; i < 2; i++)
        parts[i] = MK_MAKE(b, i ? MK_ADD : MK_SUB, MK_MAKE(b, MK_MUL, mk_part_of(b, x, 0), mk_part_of(b, y, i)),
                           MK_MAKE(b, MK_MUL, mk_part_of(b, x, 1), mk_part_of(b, y, !i)));
    return mk_compose(b, x->type, parts, 2);
}

static mk_node *split_value(splitting *s, mk_node *node, mk_node *const *operands) {
    mk_builder *b = s->b;
    if (node->op == MK_SELECT) return choose(s, operands[0], operands[1], operands[2]);
    if (node->op == MK_MUL && node->type->kind == MK_TYPE_COMPLEX && operands[0]->type == operands[1]->type)
        return multiply_complex(b, operands[0], operands[1]);
    if (!mk_works_part_by_part(node)) return mk_rebuild(b, node, operands, node->count);
    return mk_by_parts(b, node, operands);
}

/* The variables that stand for one stay in its scope. */
static mk_node *split_block(splitting *s, const mk_node *block, mk_node *const *children) {
    for (uint32_t i = 0; i < block->count; i++)
        if (block->children[i]->op == MK_DECLARE && children[i]->op == MK_BLOCK)
            mk_append_children(s->b, &s->statements, children[i]);
        else
            mk_append(s->b, &s->statements, children[i]);
    return mk_take_block(s->b, &s->statements, 0);
}

static mk_node *split(void *data, mk_node *node, mk_node *const *children) {
    splitting *s = data;
    mk_builder *b = s->b;
    if (node->op == MK_SYMBOL) return mk_map_get(&s->parts, node).pointer ? mk_map_get(&s->parts, node).pointer : node;
    if (node->op == MK_BLOCK) return split_block(s, node, children);
    const mk_type *type = node->op == MK_DECLARE || node->op == MK_ASSIGN ? node->children[0]->type : node->type;
    if ((node->op == MK_FIELD || (node->op == MK_SWIZZLE && !has_parts(type))) && children[0]->op == MK_COMPOSE &&
        can_split(type))
        return mk_part_of(b, children[0], (size_t)node->integer);
    if (node->op == MK_ABS && children[0]->type->kind == MK_TYPE_COMPLEX)
        return MK_MAKE(b, MK_HYPOT, mk_part_of(b, children[0], 0), mk_part_of(b, children[0], 1));
    if (!has_parts(type) || !can_split(type)) return mk_rebuild(b, node, children, node->count);
    if (node->op == MK_DECLARE)
        mk_map_set(&s->parts, node->children[0],
                   declare_parts(s, children[0]->text, node->count == 2 ? children[1] : mk_zero(b, type)), b->error);
    else if (node->op == MK_ASSIGN)
        assign_parts(s, children[0], declare_parts(s, "part", children[1]));
    else
        return split_value(s, node, children);
    return mk_take_block(b, &s->statements, 0);
}

static mk_node *skip_closed(void *data, mk_node *node) {
    (void)data;
    return node->op == MK_TABLE || node->op == MK_FUNCTION ? node : NULL;
}

mk_node *mk_scalarize(mk_builder *b, mk_node *statement) {
    splitting s = {.b = b};
    statement = mk_rewrite(b, statement, &(mk_rewriter){.before = skip_closed, .after = split, .data = &s});
    mk_map_free(&s.parts);
    mk_free(s.stack.items);
    mk_free(s.statements.items);
    return statement;
}
