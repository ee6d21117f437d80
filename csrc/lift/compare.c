/* Comparisons. As in Lua, an integer and a float compare by their exact values, and values of different kinds differ.
 */
#include <math.h>

#include "lift/lifter.h"

static mk_op mirrored(mk_op op) {
    static const mk_op mirrors[] = {MK_GT, MK_GE, MK_LT, MK_LE, MK_EQ};
    return mirrors[op - MK_LT];
}

/* Rounding the integer keeps its order with the float, unless they come out equal. Then the float is a whole number,
 * and fits an integer unless it is 2^63. */
static mk_node *exact_comparison(lifter *l, mk_op op, const mk_type *type) {
    mk_builder *b = l->b;
    mk_node **function = &l->comparisons[op - MK_LT][type == &mk_float64];
    if (*function) return *function;
    mk_node *integer = mk_symbol(b, "integer", &mk_int64), *real = mk_symbol(b, "real", type);
    mk_node *rounded = mk_cast(b, integer, type), *limit = mk_real(b, type, 0x1p63);
    mk_node *as_integers = MK_MAKE(b, op, integer, mk_cast(b, real, &mk_int64));
    mk_node *tie = op == MK_LT || op == MK_LE ? MK_MAKE(b, MK_OR, MK_MAKE(b, MK_GE, real, limit), as_integers)
                                              : MK_MAKE(b, MK_AND, MK_MAKE(b, MK_LT, real, limit), as_integers);
    mk_node *result = MK_MAKE(b, MK_SELECT, MK_MAKE(b, MK_EQ, rounded, real), tie, MK_MAKE(b, op, rounded, real));
    mk_attributes signature = {.type = &mk_bool,
                               .text = mk_lift_format(l, "integer_%s_%s", mk_ops[op].name, type->name)};
    return *function = mk_function(b, MK_FUNCTION, &signature, MK_NODES(integer, real), MK_MAKE(b, MK_RETURN, result));
}

static bool converts_exactly(const mk_node *integer, const mk_type *type) {
    int digits = type == &mk_float64 ? 53 : 24;
    if (integer->op == MK_CONSTANT)
        return integer->integer >= -((int64_t)1 << digits) && integer->integer <= (int64_t)1 << digits;
    const mk_type *narrow = integer->op == MK_CAST ? integer->children[0]->type : &mk_int64;
    return mk_is_integer(narrow) && 8 * (int)narrow->size <= digits;
}

static mk_node *integer_with_float(lifter *l, mk_op op, mk_node *integer, mk_node *real) {
    mk_builder *b = l->b;
    if (real->op == MK_CONSTANT) {
        double bound = op == MK_LT || op == MK_GE ? ceil(real->real) : floor(real->real);
        if (bound >= -0x1p63 && bound < 0x1p63 && (op != MK_EQ || bound == real->real))
            return MK_MAKE(b, op, integer, mk_real(b, &mk_int64, bound));
        mk_lift_discard(l, mk_lift_data(l, integer, false));
        return MK_MAKE(b, op, mk_zero(b, real->type), real); /* every integer gives the answer that 0 does */
    }
    if (real->type == &mk_float16 && !(real = mk_cast(b, real, &mk_float32))) return NULL;
    if (converts_exactly(integer, real->type)) return MK_MAKE(b, op, mk_lift_cast(l, integer, real->type), real);
    return MK_MAKE(b, MK_CALL, exact_comparison(l, op, real->type), integer, real);
}

static const value *before_rounding(lifter *l, const value *v, const value *other) {
    mk_node *real = other->node->type->kind == MK_TYPE_FLOAT ? mk_lift_unrounded(v->node) : NULL;
    return real ? mk_lift_data(l, real, false) : v;
}

static mk_node *compare_numbers(lifter *l, mk_op op, const value *given_left, const value *given_right) {
    const value *left = before_rounding(l, given_left, given_right),
                *right = before_rounding(l, given_right, given_left);
    if (!left || !right) return NULL;
    mk_node *a = left->node, *b = right->node;
    if (a->type == &mk_int64 && b->type->kind == MK_TYPE_FLOAT) return integer_with_float(l, op, a, b);
    if (b->type == &mk_int64 && a->type->kind == MK_TYPE_FLOAT)
        return b->op == MK_CONSTANT && a->type != &mk_float16 && converts_exactly(b, a->type)
                   ? MK_MAKE(l->b, op, a, mk_cast(l->b, b, a->type))
                   : integer_with_float(l, mirrored(op), b, a);
    number_form form = mk_lift_form(left);
    if (!mk_lift_meet(l, &form, right) || form.type->kind == MK_TYPE_VECTOR)
        return mk_lift_refuse(l, "vectors cannot be compared: compare their lanes");
    return MK_MAKE(l->b, op, mk_lift_cast(l, a, form.type), mk_lift_cast(l, b, form.type));
}

/* Whether two values are the same, where that is known now: 1 or 0, and otherwise -1. */
static int identity(lifter *l, const value *a, const value *b) {
    if (a->kind != b->kind) return 0;
    switch (a->kind) {
    case VALUE_NIL: return 1;
    case VALUE_STRING: return a->string == b->string;
    case VALUE_TYPE: return a->type == b->type;
    case VALUE_BUILTIN: return a->builtin == b->builtin;
    case VALUE_CLOSURE: return a->site == b->site;
    case VALUE_TABLE: return a->table == b->table ? 1 : a->table->is_frozen || b->table->is_frozen ? -1 : 0;
    case VALUE_DATA: return mk_lift_is_boolean(a) || mk_lift_is_boolean(b) ? 0 : -1;
    case VALUE_PLACE: return a->node == b->node && !a->node->count ? 1 : -1;
    default: break;
    }
    if (a->parts.count || b->parts.count) return -1;
    if (a->input == b->input) return 1;
    if (!a->input->found.identity || !b->input->found.identity) return -1;
    l->lifted->inputs.items[a->input->index]->is_distinct = true;
    l->lifted->inputs.items[b->input->index]->is_distinct = true;
    l->lifted->has_distinct_inputs = true;
    return 0;
}

static mk_node *equal(lifter *l, const value *left, const value *right, const void *syntax);

static mk_node *equal_choice(lifter *l, const value *choice, const value *other, const void *syntax) {
    other = mk_lift_hold(l, other, NULL);
    mk_node *result = equal(l, choice->parts.items[0], other, syntax);
    for (int i = 1; i < choice->parts.count; i++)
        result =
            mk_lift_select(l, choice->parts.items[i]->when, equal(l, choice->parts.items[i], other, syntax), result);
    return result;
}

static mk_node *equal(lifter *l, const value *left, const value *right, const void *syntax) {
    if (!left || !right) return NULL;
    mk_lift_note_test(l, left);
    mk_lift_note_test(l, right);
    if (left->kind == VALUE_CHOICE) return equal_choice(l, left, right, syntax);
    if (right->kind == VALUE_CHOICE) return equal_choice(l, right, left, syntax);
    if (mk_lift_is_number(left) && mk_lift_is_number(right))
        return mk_lift_fold(l, compare_numbers(l, MK_EQ, left, right));
    if (mk_lift_is_boolean(left) && mk_lift_is_boolean(right)) {
        if (!mk_lift_is_constant(right)) return mk_lift_fold(l, MK_MAKE(l->b, MK_EQ, left->node, right->node));
        return right->node->integer ? left->node : mk_lift_not(l, left->node);
    }
    int same = identity(l, left, right);
    const value *result;
    if (same != 1 && mk_lift_is_table(left) && mk_lift_is_table(right) &&
        mk_lift_overload(l, "__eq", VALUES(left, right), syntax, &result))
        return mk_lift_truth(l, result);
    if (same < 0)
        return mk_lift_refuse(l,
                              "a kernel cannot tell whether %s and %s are the same one: compare their indices or "
                              "their contents",
                              mk_lift_describe(l, left), mk_lift_describe(l, right));
    if (!left->when) mk_lift_discard(l, left);
    if (!right->when) mk_lift_discard(l, right);
    return mk_integer(l->b, &mk_bool, same);
}

mk_node *mk_lift_compare(lifter *l, mk_op op, const value *left, const value *right, const void *syntax) {
    if (op == MK_EQ || !left || !right) return equal(l, left, right, syntax);
    if (mk_lift_is_table(left) || mk_lift_is_table(right)) {
        bool is_mirrored = op == MK_GT || op == MK_GE;
        const value *result, *operands[] = {is_mirrored ? right : left, is_mirrored ? left : right};
        if (mk_lift_overload(l, op == MK_LT || op == MK_GT ? "__lt" : "__le", (values){operands, 2}, syntax, &result))
            return mk_lift_truth(l, result);
    }
    left = mk_lift_scalar(l, left, "compare");
    right = mk_lift_scalar(l, right, "compare");
    return left && right ? mk_lift_fold(l, compare_numbers(l, op, left, right)) : NULL;
}

mk_node *mk_lift_is_between(lifter *l, const value *position, int64_t first, const value *last) {
    mk_node *is_after_start = mk_lift_compare(l, MK_GE, position, mk_lift_integer(l, first), NULL);
    return mk_lift_and(l, is_after_start, mk_lift_compare(l, MK_LE, position, last, NULL));
}
