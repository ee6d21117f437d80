/* Work-item ids where the driver runs each work-item. Its grid is whole groups from 0, so the kernel itself masks what
 * hangs over the global size, and adds the offset and the position of this piece of the grid. */
#include "pass/lowering.h"

mk_node *mk_id_beyond_rank(mk_lowering *l, const mk_node *id) {
    if (id->op > MK_LOCAL_SIZE || id->integer < l->variant.rank) return NULL;
    return mk_integer(l->b, id->type, id->op == MK_GLOBAL_SIZE || id->op == MK_LOCAL_SIZE || id->op == MK_NUM_GROUPS);
}

mk_node *mk_shifted_group(mk_lowering *l, int dimension, mk_node *group) {
    return l->variant.is_shifted
               ? mk_exact(l->b, MK_ADD, group, mk_hidden_value(l, MK_SLOT_FIRST_GROUP, 0, dimension, &mk_int64))
               : group;
}

/* From 0, whatever the offset. */
static mk_node *position(mk_lowering *l, int dimension) {
    mk_builder *b = l->b;
    if (!l->variant.is_shifted) return mk_leaf(b, MK_GLOBAL_ID, dimension);
    mk_node *group = mk_shifted_group(l, dimension, mk_leaf(b, MK_GROUP_ID, dimension));
    return mk_exact(b, MK_ADD, mk_exact(b, MK_MUL, group, mk_leaf(b, MK_LOCAL_SIZE, dimension)),
                    mk_leaf(b, MK_LOCAL_ID, dimension));
}

static mk_node *replace_id(void *data, mk_node *node) {
    mk_lowering *l = data;
    int dimension = (int)node->integer;
    if (node->op == MK_GLOBAL_SIZE) return mk_hidden_value(l, MK_SLOT_GLOBAL_SIZE, 0, dimension, &mk_int64);
    if (!l->variant.is_shifted) return NULL;
    switch (node->op) {
    case MK_GLOBAL_ID:
        return mk_exact(l->b, MK_ADD, position(l, dimension),
                        mk_hidden_value(l, MK_SLOT_ORIGIN, 0, dimension, &mk_int64));
    case MK_GROUP_ID: return mk_shifted_group(l, dimension, node);
    case MK_NUM_GROUPS: return mk_hidden_value(l, MK_SLOT_NUM_GROUPS, 0, dimension, &mk_int64);
    default: return NULL;
    }
}

mk_node *mk_lower_ids(mk_lowering *l, mk_node *body) {
    mk_builder *b = l->b;
    if (!l->variant.is_masked && !l->variant.is_shifted) return body;
    mk_node *is_outside = NULL;
    for (int i = 0; i < l->variant.rank && l->variant.is_masked; i++) {
        mk_node *beyond = MK_MAKE(b, MK_GE, position(l, i), mk_hidden_value(l, MK_SLOT_GLOBAL_SIZE, 0, i, &mk_int64));
        is_outside = i ? MK_MAKE(b, MK_OR, is_outside, beyond) : beyond;
    }
    if (is_outside) mk_append(b, &l->prologue, mk_when(b, is_outside, mk_leaf(b, MK_RETURN, 0)));
    return mk_rewrite(b, body, &(mk_rewriter){.before = replace_id, .data = l, .traits = MK_USES_IDS});
}
