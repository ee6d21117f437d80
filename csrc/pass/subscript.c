/* Subscripts: each is proved in range or checked, and a view's become one offset from a pointer. */
#include "pass/guard.h"

static mk_range extent_range(mk_guard *g, int argument, int dimension) {
    return mk_input_range(g, MK_SLOT_EXTENT, argument, dimension, 0, INT64_MAX);
}

/* Made only when it is needed, so that a proved subscript costs no parameter. */
static mk_node *extent_node(mk_guard *g, int argument, int dimension, bool is_narrow) {
    return mk_hidden_value(g->l, MK_SLOT_EXTENT, argument, dimension, is_narrow ? &mk_int32 : &mk_int64);
}

/* The argument that a symbol still names, or -1. */
static int argument_of(const mk_guard *g, const mk_node *symbol) {
    if (!g->is_kernel || mk_map_get(&g->variables, symbol).number & MK_CHANGES) return -1;
    return (int)mk_map_get(&g->l->arguments, symbol).number - 1;
}

static mk_node *minus(mk_builder *b, mk_node *value, int64_t amount) {
    if (!value || !amount) return value;
    if (value->op == MK_CONSTANT)
        return mk_integer(b, value->type, (int64_t)((uint64_t)value->integer - (uint64_t)amount));
    if ((value->op == MK_ADD || value->op == MK_SUB) && value->integer && value->children[1]->op == MK_CONSTANT &&
        value->children[1]->integer == (int16_t)value->children[1]->integer) {
        int64_t rest = (value->op == MK_ADD ? 1 : -1) * value->children[1]->integer - amount;
        return rest ? mk_exact(b, rest > 0 ? MK_ADD : MK_SUB, value->children[0],
                               mk_weak_integer(b, rest > 0 ? rest : -rest))
                    : value->children[0];
    }
    return mk_exact(b, amount > 0 ? MK_SUB : MK_ADD, value, mk_weak_integer(b, amount > 0 ? amount : -amount));
}

/* What bounds a subscript: an argument's dimension, or a fixed length. */
typedef struct {
    const mk_node *array;
    int argument, dimension;
    bool has_dimensions;
    int64_t length;
} bound;

/* Returns the subscript counted from 0. */
static mk_node *check_subscript(mk_guard *g, const mk_node *node, bound by) {
    mk_builder *b = g->b;
    mk_values *v = &g->v;
    mk_value index = mk_guard_value(g, node->children[1]);
    int origin = (int)node->integer;
    if (!g->checks || !by.array || !index.node || (g->is_in_range && !by.length) ||
        (by.array->op == MK_SYMBOL && by.array->integer == MK_SYMBOL_UNCHECKED))
        return minus(b, index.node, origin);

    mk_range extent = by.length ? mk_range_of_value(v, by.length) : extent_range(g, by.argument, by.dimension);
    mk_range first = mk_range_of_value(v, origin),
             last = origin == 1 ? extent : mk_range_step(v, MK_STEP_SUB, extent, mk_range_of_value(v, 1 - origin));
    bool is_narrow = by.length || mk_fits_int32(g, extent);
    if (!mk_holds_between(g, mk_range_of(v, index.term), first, last)) {
        mk_node *size =
            by.length ? mk_integer(b, &mk_int32, by.length) : extent_node(g, by.argument, by.dimension, is_narrow);
        const mk_type *width = is_narrow && index.node->type->size <= 4 ? &mk_uint32 : &mk_uint64;
        index.node = mk_guard_hold(g, index.node, "at");
        mk_site site = {MK_SITE_SUBSCRIPT, mk_location_of(node), by.array->text,
                        by.has_dimensions ? by.dimension + 1 : 0, origin};
        mk_emit_check(g, MK_MAKE(b, MK_GE, minus(b, mk_cast(b, index.node, width), origin), mk_cast(b, size, width)),
                      site, index.node, size);
    }
    mk_narrow_term(v, index.term,
                   mk_range_step(v, MK_STEP_INTERSECT, mk_range_step(v, MK_STEP_AT_LEAST, first, 0),
                                 mk_range_step(v, MK_STEP_AT_MOST, last, 0)));
    return minus(b, index.node, origin);
}

/* Checks the subscripts of a row or element of a view, first dimension first, and returns how many there are. */
static int check_view(mk_guard *g, const mk_node *node, const mk_node *view, int argument, mk_node **subscripts) {
    if (node->op != MK_INDEX) return 0;
    int dimension = check_view(g, node->children[0], view, argument, subscripts);
    subscripts[dimension] = check_subscript(g, node, (bound){view, argument, dimension, view->type->length > 1, 0});
    return dimension + 1;
}

static int view_argument(mk_guard *g, const mk_node *view) {
    int argument = argument_of(g, view);
    if (argument < 0)
        mk_fail_at(g->b, view, "'%s' must be a parameter of the kernel for its size to be known", view->text);
    return argument;
}

static mk_node *lower_view(mk_guard *g, mk_node *node) {
    mk_builder *b = g->b;
    const mk_node *view = mk_place_root(node);
    int argument = view_argument(g, view);
    if (argument < 0) return NULL;
    mk_node *subscripts[MK_MAX_RANK], *offset = NULL;
    int rank = check_view(g, node, view, argument, subscripts);
    const mk_type *width =
        mk_fits_int32(g, mk_input_range(g, MK_SLOT_REACH, argument, 0, 0, INT64_MAX)) ? &mk_int32 : &mk_int64;
    bool is_dense = mk_holds(g, mk_input_range(g, MK_SLOT_STRIDE, argument, rank - 1, INT64_MIN, INT64_MAX), 1, 1);
    for (int i = 0; i < rank; i++) {
        mk_node *part = mk_cast(b, subscripts[i], width);
        if (!part || (part->op == MK_CONSTANT && !part->integer)) continue;
        mk_node *stride = i < rank - 1 || !is_dense ? mk_hidden_value(g->l, MK_SLOT_STRIDE, argument, i, width) : NULL;
        if (stride) part = part->op == MK_CONSTANT && part->integer == 1 ? stride : mk_exact(b, MK_MUL, part, stride);
        offset = offset ? mk_exact(b, MK_ADD, offset, part) : part;
    }
    return MK_MAKE(b, MK_INDEX, mk_hidden_value(g->l, MK_SLOT_BUFFER, argument, 0, NULL),
                   offset ? offset : mk_zero(b, width));
}

mk_node *mk_guard_subscript(mk_guard *g, mk_node *node, bool is_accessed) {
    mk_node *base = node->children[0];
    if (base->type->kind == MK_TYPE_VIEW) return lower_view(g, node);
    bound by = {0};
    if (is_accessed && base->type->kind == MK_TYPE_ARRAY) {
        by = (bound){.array = mk_place_root(base), .length = (int64_t)base->type->length};
        for (const mk_node *outer = base; outer->op == MK_INDEX && outer->children[0]->type->kind == MK_TYPE_ARRAY;
             outer = outer->children[0])
            by.dimension++;
        by.has_dimensions = by.dimension || node->type->kind == MK_TYPE_ARRAY;
    } else if (is_accessed) {
        const mk_node *pointer = mk_unqualified(base);
        by.argument = argument_of(g, pointer);
        by.array = by.argument < 0 ? NULL : pointer;
    }
    base = mk_guard_exactly(g, base);
    mk_node *subscript = check_subscript(g, node, by);
    return base == node->children[0] && subscript == node->children[1] && !node->integer
               ? node
               : MK_MAKE(g->b, MK_INDEX, base, subscript);
}

mk_value mk_guard_extent(mk_guard *g, mk_node *node) {
    mk_node *array = node->children[0], *subscripts[MK_MAX_RANK];
    const mk_node *view = mk_place_root(array);
    int argument = view_argument(g, view);
    if (argument < 0) return (mk_value){0};
    int dimension = check_view(g, array, view, argument, subscripts) + (int)node->integer;
    mk_range range = extent_range(g, argument, dimension);
    return (mk_value){extent_node(g, argument, dimension, mk_fits_int32(g, range)),
                      mk_term_named(&g->v, &mk_int64, MK_EXTENT, (int64_t)argument * MK_MAX_RANK + dimension, range)};
}
