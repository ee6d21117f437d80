/* The compiled function's parameters, and the slots from which the runtime fills them: one traversal makes both. */
#include "base/text.h"
#include "pass/lowering.h"

static mk_node *hidden_symbol(mk_lowering *l, mk_slot slot, const mk_type *type) {
    static const char *const names[] = {[MK_SLOT_OFFSET] = "offset",
                                        [MK_SLOT_EXTENT] = "size",
                                        [MK_SLOT_STRIDE] = "stride",
                                        [MK_SLOT_LOCAL_OFFSET] = "offset",
                                        [MK_SLOT_GLOBAL_SIZE] = "global_size",
                                        [MK_SLOT_LOCAL_SIZE] = "local_size",
                                        [MK_SLOT_NUM_GROUPS] = "num_groups",
                                        [MK_SLOT_ORIGIN] = "origin",
                                        [MK_SLOT_FIRST_GROUP] = "first_group",

                                        [MK_SLOT_FAULT_RECORD] = "fault_record",
                                        [MK_SLOT_FAULT_TICKET] = "fault_ticket"};
    mk_builder *b = l->b;
    const mk_node *parameter = l->root->children[slot.argument];
    if (slot.kind == MK_SLOT_BUFFER)
        return mk_symbol(b, parameter->text,
                         mk_pointer_type(b->types, parameter->type->element, parameter->type->qualifiers, b->error));
    bool of_argument = slot.kind < MK_SLOT_GLOBAL_SIZE;
    mk_text name = {0};
    if (of_argument) mk_text_format(&name, "%s_", parameter->text);
    mk_text_add(&name, names[slot.kind]);
    if (of_argument ? (slot.kind == MK_SLOT_EXTENT || slot.kind == MK_SLOT_STRIDE) && parameter->type->length > 1
                    : slot.kind < MK_SLOT_FAULT_RECORD)
        mk_text_integer(&name, slot.dimension);
    char *text = mk_text_take(&name, b->error);
    mk_node *symbol = mk_symbol(b, text, type);
    mk_free(text);
    return symbol;
}

mk_node *mk_hidden_value(mk_lowering *l, mk_slot_kind kind, int argument, int dimension, const mk_type *type) {
    mk_slot slot = {kind, argument, dimension, type ? type->size : 0};
    int key[] = {kind, argument, dimension, (int)slot.size};
    mk_word *word = mk_words_intern(&l->hidden_by_slot, (const char *)key, sizeof key, l->b->error);
    if (!word || word->fact.pointer) return word ? word->fact.pointer : NULL;
    mk_node *symbol = hidden_symbol(l, slot, type);
    /* A view's pointer takes the view's own place in the list. */
    if (symbol && kind != MK_SLOT_BUFFER) MK_PUSH(&l->hidden, l->b->error, (mk_hidden){slot, symbol});
    return word->fact.pointer = symbol;
}

static bool add(mk_lowering *l, mk_nodes *parameters, mk_node *symbol, mk_slot slot) {
    return mk_append(l->b, parameters, symbol) && MK_PUSH(&l->result->slots, l->b->error, slot);
}

/* With barriers or atomics, other work-items write through the same pointer, which `restrict` would deny. */
static bool may_restrict(const mk_lowering *l, const mk_node *pointer, const mk_map *memory) {
    if (!l->variant.is_disjoint || pointer->type->qualifiers.is_volatile || l->root->traits & MK_HAS_VERBATIM)
        return false;
    return !(l->root->traits & (MK_COOPERATES | MK_COMMUNICATES)) ||
           !(mk_map_get(memory, pointer).number & MK_STORED_TO);
}

static void add_buffer(mk_lowering *l, mk_nodes *parameters, int argument, const mk_map *memory) {
    mk_builder *b = l->b;
    mk_node *pointer = l->root->children[argument];
    if (pointer->type->kind == MK_TYPE_VIEW) pointer = mk_hidden_value(l, MK_SLOT_BUFFER, argument, 0, NULL);
    if (!pointer) return;
    mk_node *passed = pointer;
    if (l->variant.has_offsets) {
        passed = mk_symbol(b, "buffer", pointer->type);
        mk_append(b, &l->prologue,
                  MK_MAKE(b, MK_DECLARE, pointer,
                          MK_MAKE(b, MK_ADD, passed, mk_hidden_value(l, MK_SLOT_OFFSET, argument, 0, &mk_int64))));
    }
    if (add(l, parameters, passed, (mk_slot){MK_SLOT_BUFFER, argument, 0, 0}) && may_restrict(l, pointer, memory))
        mk_map_set_number(&l->result->restricted, passed, 1, b->error);
}

bool mk_make_signature(mk_lowering *l, mk_node *body, mk_nodes *parameters) {
    mk_map memory = {0};
    if (l->variant.is_disjoint && body) mk_survey_memory(body, &memory, l->b->error);
    for (int i = 0; i + 1 < (int)l->root->count; i++) {
        mk_node *parameter = l->root->children[i];
        if (!mk_is_reference(parameter->type))
            add(l, parameters, parameter, (mk_slot){MK_SLOT_VALUE, i, 0, parameter->type->size});
        else if (parameter->type->qualifiers.space != MK_SPACE_LOCAL)
            add_buffer(l, parameters, i, &memory);
        else if (!l->request->target.passes_addresses || l->root->op != MK_KERNEL)
            add(l, parameters, parameter, (mk_slot){MK_SLOT_LOCAL, i, 0, 0});
    }
    for (size_t i = 0; i < l->hidden.count; i++) add(l, parameters, l->hidden.items[i].symbol, l->hidden.items[i].slot);
    mk_map_free(&memory);
    return !l->b->error->status;
}
