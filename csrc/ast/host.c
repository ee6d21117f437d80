/* Checks of the statements that only a host function has. */
#include "ast/host.h"

#include "ast/draft.h"

/* The array itself: a launch needs its extents, which a conversion would hide. */
static mk_node *array_argument(mk_builder *b, mk_node *argument, const mk_type *type) {
    const mk_type *given = argument->type;
    bool is_whole = given->kind == MK_TYPE_VIEW || (given->kind == MK_TYPE_POINTER && argument->op == MK_SYMBOL);
    size_t rank = given->kind == MK_TYPE_VIEW ? given->length : 1;
    if (is_whole && given->element == type->element && given->qualifiers.is_const <= type->qualifiers.is_const &&
        (type->kind == MK_TYPE_POINTER || rank == type->length))
        return argument;
    mk_fail(b->error, "expected an array or a row that serves as a %s, got a %s%s", type->name, given->name,
            given->kind == MK_TYPE_POINTER && !is_whole ? " that is computed" : "");
    return NULL;
}

bool mk_check_launch(mk_builder *b, mk_draft *draft) {
    size_t rank = draft->attributes.integer & MK_LAUNCH_RANK_MASK, first = 1 + MK_LAUNCH_PARTS * rank;
    if (!rank || draft->count < first || draft->children[0]->op != MK_KERNEL)
        return mk_refuse(b, draft, "expected a kernel and a space");
    const mk_node *kernel = draft->children[0];
    if (draft->count - first != kernel->count - 1)
        return mk_refuse(b, draft, "kernel '%s' takes %u arguments after the space, got %zu", kernel->text,
                         kernel->count - 1, draft->count - first);
    for (size_t i = 1; i < first; i++)
        if (!(draft->children[i] = mk_convert(b, draft->children[i], &mk_int64)))
            return mk_error_prefix(b->error, "launch: kernel '%s': the space: ", kernel->text);
    for (size_t i = first; i < draft->count; i++) {
        const mk_node *parameter = kernel->children[i - first];
        const mk_type *type = parameter->type->qualifiers.space == MK_SPACE_LOCAL ? &mk_int64 : parameter->type;
        if (!(draft->children[i] = (mk_is_reference(type) ? array_argument : mk_convert)(b, draft->children[i], type)))
            return mk_error_prefix(b->error, "launch: kernel '%s': parameter '%s': ", kernel->text, parameter->text);
    }
    return true;
}

bool mk_check_temporary(mk_builder *b, mk_draft *draft) {
    const mk_node *symbol = draft->count ? draft->children[0] : NULL;
    if (!symbol || symbol->op != MK_SYMBOL || symbol->type->kind != MK_TYPE_VIEW)
        return mk_refuse(b, draft, "expected a symbol of a type such as float32[][]");
    const mk_node *last = draft->children[draft->count - 1];
    size_t rank = symbol->type->length;
    bool has_table = last->op == MK_TABLE && last->type->element == symbol->type->element;
    if (draft->count != 1 + rank + has_table)
        return mk_refuse(b, draft, "'%s' takes %zu extent%s, got %zu", symbol->text, rank, rank == 1 ? "" : "s",
                         draft->count - 1 - has_table);
    double count = 1;
    for (size_t i = 1; i <= rank; i++) {
        const mk_node *extent = draft->children[i] = mk_convert(b, draft->children[i], &mk_int64);
        if (!extent) return mk_error_prefix(b->error, "temporary '%s': ", symbol->text);
        count *= extent->op == MK_CONSTANT ? (double)extent->integer : 0;
    }
    return !has_table || count == (double)last->type->length ||
           mk_refuse(b, draft, "'%s' needs constant extents that hold its table's %zu elements", symbol->text,
                     last->type->length);
}

mk_node *mk_launch_node(mk_builder *b, mk_node *kernel, const mk_node_space *space, mk_node *const *arguments,
                        size_t count) {
    mk_nodes children = {0};
    mk_node *zero = mk_weak_integer(b, 0);
    bool is_complete = mk_append(b, &children, kernel);
    for (int i = 0; i < space->rank; i++) is_complete &= mk_append(b, &children, space->global_size[i]);
    for (int i = 0; i < space->rank; i++) mk_append(b, &children, space->local_size[i] ? space->local_size[i] : zero);
    for (int i = 0; i < space->rank; i++) mk_append(b, &children, space->offset[i] ? space->offset[i] : zero);
    for (size_t i = 0; i < count; i++) is_complete &= mk_append(b, &children, arguments[i]);
    mk_attributes attributes = {.integer = space->rank | (space->round ? MK_LAUNCH_ROUNDS : 0)};
    mk_node *launch = is_complete ? mk_build(b, MK_LAUNCH, &attributes, children.items, children.count) : NULL;
    mk_free(children.items);
    return launch;
}
