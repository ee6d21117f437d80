/* Making and freeing nodes. mk_build copies the children into a draft, has it checked, and freezes it. */
#include <string.h>
#include <xxhash.h>

#include "ast/draft.h"

const mk_op_info mk_ops[MK_OP_COUNT] = {
#define X(ID, name, rule, arity, traits) {name, MK_RULE_##rule, arity, traits},
    MK_OPS(X)
#undef X
};

mk_node *mk_retain(mk_node *node) {
    if (node) node->references++;
    return node;
}

void mk_release(mk_node *node) {
    if (!node || --node->references) return;
    for (node->next_dead = NULL; node;) {
        mk_node *next = node->next_dead;
        for (uint32_t i = 0; i < node->count; i++) {
            mk_node *child = node->children[i];
            if (--child->references) continue;
            child->next_dead = next;
            next = child;
        }
        mk_free(node);
        node = next;
    }
}

void mk_builder_rewind(mk_builder *b, size_t mark) {
    while (b->owned.count > mark) mk_release(b->owned.items[--b->owned.count]);
}

void mk_builder_release(mk_builder *b) {
    mk_builder_rewind(b, 0);
    mk_free(b->owned.items);
    b->owned = (mk_nodes){0};
}

const char *mk_intern_file(mk_builder *b, const char *file) {
    const mk_word *word = mk_words_intern(&b->types->files, file, strlen(file), b->error);
    return word ? word->string : NULL;
}

mk_node *mk_fail_at(mk_builder *b, const mk_node *node, const char *format, ...) {
    if (b->error->status) return NULL;
    va_list arguments;
    va_start(arguments, format);
    mk_vfail(b->error, MK_FAILED, format, arguments);
    va_end(arguments);
    if (node->file) mk_error_prefix(b->error, "%s:%d: ", node->file, node->line);
    return NULL;
}

bool mk_refuse(mk_builder *b, const mk_draft *draft, const char *format, ...) {
    if (b->error->status) return false;
    va_list arguments;
    va_start(arguments, format);
    mk_vfail(b->error, MK_FAILED, format, arguments);
    va_end(arguments);
    return mk_error_prefix(b->error, "%s: ", mk_ops[draft->op].name);
}

static uint64_t mix(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

static mk_node *freeze(mk_builder *b, const mk_draft *draft) {
    const mk_attributes *attributes = &draft->attributes;
    size_t text_size = attributes->text ? strlen(attributes->text) + 1 : 0;
    uint64_t weight = 1, hash = mix(mix(draft->op, (uintptr_t)attributes->type), (uint64_t)attributes->integer);
    if (text_size) hash = mix(hash, XXH3_64bits(attributes->text, text_size));
    uint32_t traits = draft->traits, depth = 0;
    for (size_t i = 0; i < draft->count; i++) {
        const mk_node *child = draft->children[i];
        weight += child->op == MK_FUNCTION || child->op == MK_KERNEL || child->op == MK_TABLE ? 1 : child->weight;
        if (child->op != MK_KERNEL) traits |= child->traits;
        depth = MK_MAX(depth, child->depth);
        hash = mix(hash, child->hash);
    }
    if (depth >= MK_MAX_DEPTH) {
        mk_fail(b->error, "a tree may be %d nodes deep at most: hold part of it in a variable, or use a loop",
                MK_MAX_DEPTH);
        return NULL;
    }
    if (draft->op == MK_FUNCTION)
        traits &= ~(uint32_t)(MK_HAS_EXIT | (traits & MK_HAS_OUTER_EFFECT ? 0 : MK_HAS_EFFECT));

    mk_node *node = mk_reallocate(NULL, sizeof *node + draft->count * sizeof(mk_node *) + text_size, b->error);
    if (!node || !MK_PUSH(&b->owned, b->error, node)) {
        mk_free(node);
        return NULL;
    }
    *node = (mk_node){.references = 1,
                      .type = attributes->type,
                      .integer = attributes->integer,
                      .file = b->location.file,
                      .line = b->location.line,
                      .count = (uint32_t)draft->count,
                      .traits = traits,
                      .weight = (uint32_t)MK_MIN(weight, UINT32_MAX),
                      .hash = (uint32_t)hash,
                      .depth = (uint16_t)(depth + 1),
                      .op = (uint8_t)draft->op,
                      .space = attributes->qualifiers.space,
                      .is_const = attributes->qualifiers.is_const,
                      .is_volatile = attributes->qualifiers.is_volatile,
                      .weak = attributes->weak};
    for (size_t i = 0; i < draft->count; i++) node->children[i] = mk_retain(draft->children[i]);
    if (text_size) node->text = memcpy(node->children + draft->count, attributes->text, text_size);
    return node;
}

static bool check(mk_builder *b, mk_draft *draft) {
    const mk_op_info *info = &mk_ops[draft->op];
    if (info->arity >= 0 && draft->count != (size_t)info->arity)
        return mk_refuse(b, draft, "expected %d operand%s, got %zu", info->arity, info->arity == 1 ? "" : "s",
                         draft->count);
    if (draft->traits & MK_HAS_EFFECT && draft->op != MK_ASSIGN && draft->op != MK_SEQUENCE)
        draft->traits |= MK_HAS_OUTER_EFFECT;
    if (info->rule == MK_RULE_STATEMENT) return mk_check_statement(b, draft);
    bool names_kernel = draft->op == MK_FOREIGN && draft->attributes.integer == MK_FOREIGN_KERNEL;
    for (size_t i = draft->op == MK_CALL || draft->op == MK_SEQUENCE || names_kernel; i < draft->count; i++)
        if (!mk_has_value(draft->children[i]))
            return mk_refuse(b, draft, "operand %zu is a %s, which has no value", i + 1,
                             mk_ops[draft->children[i]->op].name);
    if (info->rule == MK_RULE_OWN || info->rule >= MK_RULE_ID) return mk_check_expression(b, draft);
    return mk_check_operator(b, draft);
}

mk_node *mk_build(mk_builder *b, mk_op op, const mk_attributes *attributes, mk_node *const *children, size_t count) {
    if (b->error->status) return NULL;
    if (count > MK_MAX_NODES) {
        mk_fail(b->error, "a kernel may hold %d nodes at most", MK_MAX_NODES);
        return NULL;
    }
    mk_node *few[8];
    mk_draft draft = {.op = op, .children = few, .count = count, .traits = mk_ops[op].traits};
    if (attributes) draft.attributes = *attributes;
    if (count > MK_COUNT(few)) draft.children = mk_reallocate(NULL, count * sizeof(mk_node *), b->error);
    bool complete = draft.children;
    for (size_t i = 0; i < count && complete; i++) complete = (draft.children[i] = children[i]);
    mk_node *node = NULL;
    if (complete && check(b, &draft) && !b->error->status) node = draft.result ? draft.result : freeze(b, &draft);
    if (draft.children != few) mk_free(draft.children);
    return node;
}

mk_attributes mk_attributes_of(const mk_node *node) {
    return (mk_attributes){.type = node->type,
                           .integer = node->integer,
                           .text = node->text,
                           .qualifiers = {node->space, node->is_const, node->is_volatile},
                           .weak = node->weak};
}

mk_node *mk_rebuild(mk_builder *b, mk_node *node, mk_node *const *children, size_t count) {
    if (count == node->count && (!count || !memcmp(children, node->children, count * sizeof(mk_node *)))) return node;
    mk_attributes attributes = mk_attributes_of(node);
    mk_location outer = b->location;
    b->location = mk_location_of(node);
    mk_node *rebuilt = mk_build(b, node->op, &attributes, children, count);
    b->location = outer;
    return rebuilt;
}

mk_node *mk_leaf(mk_builder *b, mk_op op, int64_t integer) {
    return mk_build(b, op, &(mk_attributes){.integer = integer}, NULL, 0);
}

mk_node *mk_qualified_symbol(mk_builder *b, const char *name, const mk_type *type, mk_qualifiers qualifiers) {
    return mk_build(b, MK_SYMBOL, &(mk_attributes){.type = type, .text = name, .qualifiers = qualifiers}, NULL, 0);
}

mk_node *mk_symbol(mk_builder *b, const char *name, const mk_type *type) {
    return mk_qualified_symbol(b, name, type, (mk_qualifiers){0});
}

bool mk_append(mk_builder *b, mk_nodes *list, mk_node *node) {
    return node && MK_PUSH(list, b->error, node);
}

bool mk_append_children(mk_builder *b, mk_nodes *list, const mk_node *node) {
    for (uint32_t i = 0; node && i < node->count; i++) mk_append(b, list, node->children[i]);
    return node && !b->error->status;
}

mk_node *mk_take_block(mk_builder *b, mk_nodes *list, size_t first) {
    size_t count = list->count - first;
    list->count = first;
    return mk_build(b, MK_BLOCK, NULL, count ? list->items + first : NULL, count);
}
