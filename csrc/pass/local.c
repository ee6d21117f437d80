/* Local memory belongs to the group, so it is declared at the top of the kernel. Where the target passes addresses, a
 * launch has one block of it: that holds each local argument, and on CUDA the kernel's own arrays when they exceed what
 * may be static. */
#include "pass/lowering.h"

enum { LARGEST_STATIC_ON_CUDA = 48 * 1024 };

typedef struct {
    mk_lowering *l;
    mk_nodes variables, out;
    mk_node *block;
} placing;

static mk_node *take_declarations(placing *p, mk_node *statement) {
    if (!(statement->traits & MK_DECLARES_LOCAL_MEMORY)) return statement;
    size_t first = p->out.count;
    for (uint32_t i = 0; i < statement->count; i++) {
        mk_node *child = statement->children[i];
        if (child->op == MK_DECLARE && child->children[0]->space == MK_SPACE_LOCAL)
            mk_append(p->l->b, &p->variables, child->children[0]);
        else
            mk_append(p->l->b, &p->out, take_declarations(p, child));
    }
    size_t count = p->out.count - first;
    p->out.count = first;
    return p->l->b->error->status ? NULL : mk_rebuild(p->l->b, statement, count ? p->out.items + first : NULL, count);
}

static void point_into_block(placing *p, mk_node *pointer, mk_node *offset) {
    mk_builder *b = p->l->b;
    if (!p->block) {
        p->block =
            mk_qualified_symbol(b, "local_memory", mk_array_type(b->types, &mk_uint8, MK_CPU_LOCAL_MEMORY, b->error),
                                (mk_qualifiers){.space = MK_SPACE_LOCAL});
        mk_append(b, &p->l->prologue, MK_MAKE_WITH(b, MK_DECLARE, MK_DECLARES_LAUNCH_BLOCK, p->block));
    }
    mk_node *start = MK_MAKE(b, MK_ADDRESS, MK_MAKE(b, MK_INDEX, p->block, offset));
    if (pointer) mk_append(b, &p->l->prologue, MK_MAKE(b, MK_DECLARE, pointer, mk_cast(b, start, pointer->type)));
}

static mk_node *move_into_block(placing *p, mk_node *body) {
    mk_builder *b = p->l->b;
    mk_map replacements = {0};
    size_t offset = 0;
    for (size_t i = 0; i < p->variables.count; i++) {
        mk_node *variable = p->variables.items[i];
        mk_node *pointer =
            mk_symbol(b, variable->text,
                      mk_pointer_type(b->types, variable->type, mk_attributes_of(variable).qualifiers, b->error));
        offset = mk_round_up(offset, variable->type->alignment);
        point_into_block(p, pointer, mk_weak_integer(b, (int64_t)offset));
        mk_map_set(&replacements, variable, MK_MAKE(b, MK_INDEX, pointer, mk_weak_integer(b, 0)), b->error);
        offset += variable->type->size;
    }
    p->l->result->reserved_local_memory = offset;
    body = mk_substitute(b, body, &replacements);
    mk_map_free(&replacements);
    return body;
}

mk_node *mk_place_local_memory(mk_lowering *l, mk_node *body) {
    if (!body || !((body->traits | l->root->traits) & MK_USES_LOCAL_MEMORY)) return body;
    mk_builder *b = l->b;
    const mk_target *target = &l->request->target;
    placing p = {.l = l};
    body = take_declarations(&p, body);
    size_t *total = &l->result->local_memory;
    for (size_t i = 0; i < p.variables.count; i++)
        *total = mk_round_up(*total, p.variables.items[i]->type->alignment) + p.variables.items[i]->type->size;
    if (target->dialect == MK_DIALECT_CUDA && *total > LARGEST_STATIC_ON_CUDA) body = move_into_block(&p, body);
    for (size_t i = 0; i < p.variables.count && !l->result->reserved_local_memory; i++)
        mk_append(b, &l->prologue, MK_MAKE(b, MK_DECLARE, p.variables.items[i]));
    for (uint32_t i = 0; i + 1 < l->root->count && target->passes_addresses && l->root->op == MK_KERNEL; i++)
        if (l->root->children[i]->type->qualifiers.space == MK_SPACE_LOCAL)
            point_into_block(&p, l->root->children[i], mk_hidden_value(l, MK_SLOT_LOCAL_OFFSET, (int)i, 0, &mk_int32));
    mk_free(p.variables.items);
    mk_free(p.out.items);
    return body;
}

static mk_node *relax(void *data, mk_node *node, mk_node *const *children) {
    mk_builder *b = data;
    mk_qualifiers place;
    if (mk_ops[node->op].rule != MK_RULE_ATOMIC || !mk_is_place(children[0], &place) || place.space != MK_SPACE_LOCAL)
        return mk_rebuild(b, node, children, node->count);
    mk_node *old = mk_symbol(b, "old", node->type),
            *store = MK_MAKE(b, MK_ASSIGN, children[0], mk_atomic_result(b, node->op, old, children + 1));
    return MK_MAKE(b, MK_SEQUENCE, MK_MAKE(b, MK_BLOCK, MK_MAKE(b, MK_DECLARE, old, children[0]), store), old);
}

mk_node *mk_relax_local_atomics(mk_lowering *l, mk_node *body) {
    if (!body || !(body->traits & MK_USES_LOCAL_MEMORY) || body->traits & MK_HAS_PRAGMA) return body;
    return mk_rewrite(l->b, body, &(mk_rewriter){.after = relax, .data = l->b, .traits = MK_COMMUNICATES});
}
