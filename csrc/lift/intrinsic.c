/* The functions of `mk` that kernels call. Lua counts ids from 1 with the last dimension fastest; the AST counts from 0
 * with the first fastest. */
#include <string.h>

#include "lift/lifter.h"

static const value *from_one(lifter *l, mk_op op, int dimension) {
    const value *id = mk_lift_load(l, mk_leaf(l->b, op, dimension));
    bool is_id = op == MK_GLOBAL_ID || op == MK_LOCAL_ID || op == MK_GROUP_ID || op == MK_SUB_GROUP_LOCAL_ID ||
                 op == MK_SUB_GROUP_ID;
    return is_id ? mk_lift_compute(l, MK_ADD, VALUES(id, mk_lift_integer(l, 1))) : id;
}

/* The rank is the highest dimension that the kernel asks about. */
static void ask_about(lifter *l, int dimension) {
    if (dimension > l->lifted->rank) {
        l->lifted->rank = dimension;
        l->must_repeat |= l->has_used_ids;
    }
    l->has_used_ids = true;
}

static values position(lifter *l, const call *c) {
    mk_op op = c->builtin->op;
    int64_t asked = c->wanted;
    bool names_dimension = !mk_lift_is_nil(mk_lift_nth(c->arguments, 0));
    if (names_dimension && !mk_lift_constant(l, c->arguments.items[0], "a dimension", &asked)) return FAILED_VALUES;
    if (!names_dimension && asked == ALL_RESULTS) {
        l->lifted->follows_space = true;
        asked = l->request->rank;
    }
    if (asked > MOST_DIMENSIONS || (names_dimension && asked < 1)) {
        mk_lift_refuse(l, "a space has dimensions 1 to %d, and %s asks about number %lld", MOST_DIMENSIONS,
                       c->builtin->name, (long long)asked);
        return FAILED_VALUES;
    }
    ask_about(l, (int)MK_MAX(asked, 1));
    int rank = l->lifted->rank;
    if (names_dimension) return mk_lift_one(l, from_one(l, op, rank - (int)asked));
    const value *ids[MOST_DIMENSIONS];
    for (int i = 0; i < rank; i++) ids[i] = from_one(l, op, rank - 1 - i);
    return mk_lift_list(l, (values){ids, rank});
}

static values sub_group_position(lifter *l, const call *c) {
    return mk_lift_one(l, from_one(l, c->builtin->op, 0));
}

static values barrier(lifter *l, const call *c) {
    l->effects++;
    mk_lift_emit(l, mk_leaf(l->b, c->builtin->op, 0));
    return NO_VALUES;
}

static const mk_type *type_argument(lifter *l, const call *c, int index) {
    const value *v = c->arguments.items[index];
    const mk_type *type = v->kind == VALUE_TYPE ? v->type : NULL;
    if (v->kind == VALUE_STRING && !(type = mk_parse_type(l->b->types, v->string->string, NULL, l->b->error)))
        return NULL;
    if (type && mk_is_element(type)) return type;
    mk_lift_bad_argument(l, c, index, "an element type, such as \"float32\"");
    return NULL;
}

static values new_array(lifter *l, const call *c) {
    const mk_type *type = type_argument(l, c, 0);
    for (int i = c->arguments.count - 1; type && i >= 1; i--) {
        int64_t length;
        if (!mk_lift_constant(l, c->arguments.items[i], mk_lift_format(l, "the size of %s", c->builtin->name), &length))
            return FAILED_VALUES;
        if (length < 1) return mk_lift_bad_argument(l, c, i, "a size of 1 or more");
        type = mk_array_type(l->b->types, type, (size_t)length, l->b->error);
    }
    site *at = type ? mk_lift_site(l, l->context, c->syntax, (int64_t)(intptr_t)type) : NULL;
    if (!at) return FAILED_VALUES;
    bool is_shared = !strcmp(c->builtin->name, "mk.shared");
    if (!at->array) {
        const char *name = mk_lift_identifier(l, c->name ? c->name : is_shared ? "shared_array" : "private_array");
        mk_qualifiers where = {.space = is_shared ? MK_SPACE_LOCAL : MK_SPACE_PRIVATE};
        at->array = mk_lift_register(l, mk_qualified_symbol(l->b, name, type, where),
                                     (symbol_facts){.is_declared = true, .array = at});
    }
    mk_node *declaration = MK_MAKE(l->b, MK_DECLARE, at->array);
    at->loop = l->loop;
    if (is_shared || at->is_declared_first)
        mk_append(l->b, &l->first_declarations, declaration);
    else
        mk_lift_emit(l, declaration);
    return mk_lift_one(l, mk_lift_load(l, at->array));
}

static values cast(lifter *l, const call *c) {
    const mk_type *type = type_argument(l, c, 1);
    if (type && type->kind == MK_TYPE_STRUCT)
        return mk_lift_one(l, mk_lift_data(l, mk_lift_convert(l, c->arguments.items[0], type), false));
    const value *v = mk_lift_narrow(l, c->arguments.items[0], mk_lift_is_number, "cast");
    if (!type || !v) return FAILED_VALUES;
    if (mk_lift_is_table(v)) return mk_lift_one(l, mk_lift_data(l, mk_lift_convert(l, v, type), false));
    if (v->kind != VALUE_DATA) return mk_lift_bad_argument(l, c, 0, "a number or a boolean");
    return mk_lift_one(l, mk_lift_load(l, mk_lift_cast(l, v->node, type)));
}

/* What has an effect is done at once, so no expression holds one. */
static values perform(lifter *l, const call *c, mk_node *operation, const mk_type *type, bool is_weak) {
    l->effects++;
    mk_node *result = mk_cast(l->b, mk_lift_hold_node(l, operation, c->name ? c->name : "result"), type);
    return mk_lift_one(l, is_weak ? mk_lift_data(l, result, true) : mk_lift_load(l, result));
}

static values atomic_on_option(lifter *l, const value *row, const void *data) {
    const call *c = data;
    if (row->kind != VALUE_PLACE || row->is_copy) return mk_lift_bad_argument(l, c, 0, "an array or a row of one");
    mk_node *operands[3] = {mk_lift_element(l, row->node, c->arguments.items[1])};
    if (!operands[0]) return FAILED_VALUES;
    const mk_type *type = operands[0]->type;
    if (!mk_is_scalar(type)) return mk_lift_bad_argument(l, c, 0, "a row of integers or floats");
    for (int i = 2; i < c->arguments.count; i++) operands[i - 1] = mk_lift_convert(l, c->arguments.items[i], type);
    return perform(l, c, mk_build(l->b, c->builtin->op, NULL, operands, (size_t)c->arguments.count - 1), type, false);
}

static values atomic(lifter *l, const call *c) {
    const value *row = mk_lift_narrow(l, c->arguments.items[0], mk_lift_is_container, "index");
    return row ? mk_lift_distribute(l, mk_lift_options(&row), atomic_on_option, c) : FAILED_VALUES;
}

static values exchange(lifter *l, const call *c) {
    const char *use = mk_lift_format(l, "call %s on", c->builtin->name);
    const value *v = c->arguments.items[0];
    if (!mk_lift_is_boolean(v) || c->arguments.count == 1) v = mk_lift_scalar(l, v, use);
    if (!v) return FAILED_VALUES;
    mk_node *operands[] = {v->node, c->arguments.count > 1 ? mk_lift_to_integer(l, c->arguments.items[1], use) : NULL};
    if (c->builtin->op == MK_SHUFFLE)
        operands[1] = mk_lift_fold(l, MK_MAKE(l->b, MK_SUB, operands[1], mk_integer(l->b, &mk_int64, 1)));
    mk_node *operation = mk_build(l->b, c->builtin->op, NULL, operands, (size_t)c->arguments.count);
    return perform(l, c, operation, v->node->type, v->is_weak);
}

static values match(lifter *l, const call *c) {
    int64_t bits;
    if (!mk_lift_constant(l, c->arguments.items[1], "the number of bits", &bits)) return FAILED_VALUES;
    mk_node *word = mk_lift_to_integer(l, c->arguments.items[0], "call mk.sub_group_match on");
    return perform(l, c, MK_MAKE(l->b, MK_MATCH, word, mk_weak_integer(l->b, bits)), &mk_uint32, false);
}

static values vector(lifter *l, const call *c) {
    const mk_type *type = type_argument(l, c, 0);
    if (!type) return FAILED_VALUES;
    if (type->kind != MK_TYPE_VECTOR) return mk_lift_bad_argument(l, c, 0, "a vector type, such as \"float32x4\"");
    mk_node *lanes[MK_MAX_LANES];
    size_t count = 0;
    for (int i = 1; i < c->arguments.count; i++) {
        const value *part = c->arguments.items[i];
        bool is_vector = part->kind == VALUE_DATA && part->node->type->kind == MK_TYPE_VECTOR;
        if (is_vector && !(part = mk_lift_hold(l, part, "lanes"))) return FAILED_VALUES;
        for (size_t k = 0; k < (is_vector ? part->node->type->length : 1); k++, count++) {
            const value *lane = is_vector ? mk_lift_load(l, mk_extract(l->b, part->node, k)) : part;
            if (count < MK_MAX_LANES) lanes[count] = mk_lift_convert(l, lane, type->element);
        }
    }
    if (count != 1 && count != type->length) {
        mk_lift_refuse(l, "a %s takes %zu lanes or one, got %zu", type->name, type->length, count);
        return FAILED_VALUES;
    }
    mk_node *made = count == 1 ? mk_cast(l->b, lanes[0], type) : mk_compose(l->b, type, lanes, count);
    return mk_lift_one(l, mk_lift_load(l, made));
}

static values dot(lifter *l, const call *c) {
    const value *products = mk_lift_hold(l, mk_lift_compute(l, MK_MUL, c->arguments), "products");
    if (!products) return FAILED_VALUES;
    if (products->node->type->kind != MK_TYPE_VECTOR) return mk_lift_bad_argument(l, c, 0, "a vector");
    mk_node *sum = mk_extract(l->b, products->node, 0);
    for (size_t i = 1; i < products->node->type->length; i++)
        sum = MK_MAKE(l->b, MK_ADD, sum, mk_extract(l->b, products->node, i));
    return mk_lift_one(l, mk_lift_load(l, mk_cast(l->b, sum, products->node->type->element)));
}

static values complex_number(lifter *l, const call *c) {
    const value *parts[] = {c->arguments.items[0],
                            c->arguments.count > 1 ? c->arguments.items[1] : mk_lift_integer(l, 0)};
    number_form form = {&mk_complex128, true};
    for (int i = 0; i < 2; i++)
        if (!(parts[i] = mk_lift_scalar(l, parts[i], "call mk.complex on")) || !mk_lift_meet(l, &form, parts[i]))
            return FAILED_VALUES;
    mk_node *nodes[] = {mk_lift_cast(l, parts[0]->node, form.type->element), NULL};
    nodes[1] = mk_lift_cast(l, parts[1]->node, form.type->element);
    return mk_lift_one(l, mk_lift_data(l, mk_compose(l->b, form.type, nodes, 2), form.is_weak));
}

static values clamp(lifter *l, const call *c) {
    const value *raised = mk_lift_compute(l, MK_MAX, (values){c->arguments.items, 2});
    return mk_lift_one(l, mk_lift_compute(l, MK_MIN, VALUES(raised, c->arguments.items[2])));
}

static values operation(lifter *l, const call *c) {
    return mk_lift_one(l, mk_lift_compute(l, c->builtin->op, c->arguments));
}

#define FIXED(name, translate, arity, OP) \
    { "mk." #name, translate, arity, arity, MK_##OP }
#define UNARY(name, OP) FIXED(name, operation, 1, OP)

// clang-format off
const builtin mk_lift_intrinsics[] = {
    {"mk.global_id", position, 0, 1, MK_GLOBAL_ID}, {"mk.global_size", position, 0, 1, MK_GLOBAL_SIZE},
    {"mk.local_id", position, 0, 1, MK_LOCAL_ID}, {"mk.local_size", position, 0, 1, MK_LOCAL_SIZE},
    {"mk.group_id", position, 0, 1, MK_GROUP_ID}, {"mk.num_groups", position, 0, 1, MK_NUM_GROUPS},
    {"mk.shared", new_array, 2, 1 + MK_MAX_RANK, 0}, {"mk.private", new_array, 2, 1 + MK_MAX_RANK, 0},
    {"mk.vector", vector, 2, 1 + MK_MAX_LANES, 0}, {"mk.complex", complex_number, 1, 2, 0},
    FIXED(barrier, barrier, 0, BARRIER), FIXED(cast, cast, 2, CAST), FIXED(dot, dot, 2, MUL), FIXED(clamp, clamp, 3, MIN),
    FIXED(atomic_add, atomic, 3, ATOMIC_ADD), FIXED(atomic_sub, atomic, 3, ATOMIC_SUB),
    FIXED(atomic_min, atomic, 3, ATOMIC_MIN), FIXED(atomic_max, atomic, 3, ATOMIC_MAX),
    FIXED(atomic_and, atomic, 3, ATOMIC_AND), FIXED(atomic_or, atomic, 3, ATOMIC_OR),
    FIXED(atomic_xor, atomic, 3, ATOMIC_XOR), FIXED(atomic_exchange, atomic, 3, ATOMIC_EXCHANGE),
    FIXED(atomic_compare_exchange, atomic, 4, ATOMIC_COMPARE_EXCHANGE),
    FIXED(sub_group_local_id, sub_group_position, 0, SUB_GROUP_LOCAL_ID),
    FIXED(sub_group_size, sub_group_position, 0, SUB_GROUP_SIZE),
    FIXED(sub_group_id, sub_group_position, 0, SUB_GROUP_ID),
    FIXED(num_sub_groups, sub_group_position, 0, NUM_SUB_GROUPS),
    FIXED(sub_group_shuffle, exchange, 2, SHUFFLE), FIXED(sub_group_shuffle_xor, exchange, 2, SHUFFLE_XOR),
    FIXED(sub_group_shuffle_up, exchange, 2, SHUFFLE_UP), FIXED(sub_group_shuffle_down, exchange, 2, SHUFFLE_DOWN),
    FIXED(sub_group_reduce_add, exchange, 1, REDUCE_ADD), FIXED(sub_group_reduce_min, exchange, 1, REDUCE_MIN),
    FIXED(sub_group_reduce_max, exchange, 1, REDUCE_MAX), FIXED(sub_group_match, match, 2, MATCH),
    FIXED(hypot, operation, 2, HYPOT), FIXED(copysign, operation, 2, COPYSIGN), FIXED(fma, operation, 3, FMA),
    FIXED(mul_hi, operation, 2, MUL_HI),
    UNARY(abs, ABS), UNARY(conj, CONJ), UNARY(sqrt, SQRT), UNARY(rsqrt, RSQRT), UNARY(cbrt, CBRT),
    UNARY(exp, EXP), UNARY(exp2, EXP2), UNARY(expm1, EXPM1),
    UNARY(log, LOG), UNARY(log2, LOG2), UNARY(log10, LOG10), UNARY(log1p, LOG1P),
    UNARY(sin, SIN), UNARY(cos, COS), UNARY(tan, TAN), UNARY(sinh, SINH), UNARY(cosh, COSH), UNARY(tanh, TANH),
    UNARY(asinh, ASINH), UNARY(acosh, ACOSH), UNARY(atanh, ATANH),
    UNARY(erf, ERF), UNARY(erfc, ERFC), UNARY(tgamma, TGAMMA), UNARY(lgamma, LGAMMA),
    UNARY(trunc, TRUNC), UNARY(round, ROUND), UNARY(rint, RINT),
    UNARY(isnan, ISNAN), UNARY(isinf, ISINF), UNARY(isfinite, ISFINITE), UNARY(popcount, POPCOUNT), UNARY(clz, CLZ),
    {0}};
// clang-format on
