/* Built-ins by name: the operations of ops.h, and those that are composed of them. */
#include <string.h>

#include "ast/draft.h"

static mk_node *reduce_lanes(mk_builder *b, mk_op op, mk_node *vector) {
    if (!vector || vector->type->kind != MK_TYPE_VECTOR) return vector;
    mk_node *result = mk_extract(b, vector, 0);
    for (size_t i = 1; i < vector->type->length; i++) result = MK_MAKE(b, op, result, mk_extract(b, vector, i));
    return result;
}

static mk_node *any(mk_builder *b, mk_node *const *x) {
    return reduce_lanes(b, MK_OR, mk_condition(b, x[0]));
}

static mk_node *all(mk_builder *b, mk_node *const *x) {
    return reduce_lanes(b, MK_AND, mk_condition(b, x[0]));
}

static mk_node *dot(mk_builder *b, mk_node *const *x) {
    if (x[0]->type != x[1]->type || x[0]->type->kind != MK_TYPE_VECTOR)
        return reduce_lanes(b, MK_ADD, MK_MAKE(b, MK_MUL, x[0], x[1]));
    mk_node *sum = NULL;
    for (size_t i = 0; i < x[0]->type->length; i++) {
        mk_node *product = MK_MAKE(b, MK_MUL, mk_extract(b, x[0], i), mk_extract(b, x[1], i));
        sum = i ? MK_MAKE(b, MK_ADD, sum, product) : product;
    }
    return sum;
}

static mk_node *length(mk_builder *b, mk_node *const *x) {
    return MK_MAKE(b, MK_SQRT, dot(b, (mk_node *[]){x[0], x[0]}));
}

static mk_node *normalize(mk_builder *b, mk_node *const *x) {
    return MK_MAKE(b, MK_DIV, x[0], length(b, x));
}

static mk_node *cross(mk_builder *b, mk_node *const *x) {
    if (x[0]->type->length != 3 || x[1]->type->length != 3) {
        mk_fail(b->error, "cross: expected vectors of 3 lanes, got a %s and a %s", x[0]->type->name, x[1]->type->name);
        return NULL;
    }
    mk_node *first = MK_MAKE(b, MK_MUL, mk_member(b, x[0], "yzx"), mk_member(b, x[1], "zxy"));
    return MK_MAKE(b, MK_SUB, first, MK_MAKE(b, MK_MUL, mk_member(b, x[0], "zxy"), mk_member(b, x[1], "yzx")));
}

static mk_node *clamp(mk_builder *b, mk_node *const *x) {
    return MK_MAKE(b, MK_MIN, MK_MAKE(b, MK_MAX, x[0], x[1]), x[2]);
}

static mk_node *mix(mk_builder *b, mk_node *const *x) {
    return MK_MAKE(b, MK_ADD, x[0], MK_MAKE(b, MK_MUL, MK_MAKE(b, MK_SUB, x[1], x[0]), x[2]));
}

static mk_node *absolute(mk_builder *b, mk_node *const *x) {
    return MK_MAKE(b, MK_ABS, x[0]);
}

static mk_node *argument(mk_builder *b, mk_node *const *x) {
    return MK_MAKE(b, MK_ATAN2, mk_member(b, x[0], "im"), mk_member(b, x[0], "re"));
}

static mk_node *complex_number(mk_builder *b, mk_node *const *x) {
    mk_node *parts = MK_MAKE(b, MK_HYPOT, x[0], x[1]); /* only to learn the type in which they meet */
    return parts ? mk_compose(b, parts->type == &mk_float64 ? &mk_complex128 : &mk_complex64, x, 2) : NULL;
}

mk_node *mk_atomic_result(mk_builder *b, mk_op op, mk_node *old, mk_node *const *operands) {
    static const mk_op plain[] = {MK_ADD, MK_SUB, MK_MIN, MK_MAX, MK_BIT_AND, MK_BIT_OR, MK_BIT_XOR};
    if (op == MK_ATOMIC_EXCHANGE || !old) return operands[0];
    if (op != MK_ATOMIC_COMPARE_EXCHANGE) return MK_MAKE(b, plain[op - MK_ATOMIC_ADD], old, operands[0]);
    const mk_type *bits = mk_integer_type(old->type->size, false);
    return MK_MAKE(b, MK_SELECT, MK_MAKE(b, MK_EQ, mk_bitcast(b, old, bits), mk_bitcast(b, operands[0], bits)),
                   operands[1], old);
}

static const struct {
    const char *name;
    size_t arity;
    mk_node *(*make)(mk_builder *b, mk_node *const *operands);
} composed[] = {{"any", 1, any},
                {"all", 1, all},
                {"dot", 2, dot},
                {"length", 1, length},
                {"normalize", 1, normalize},
                {"cross", 2, cross},
                {"clamp", 3, clamp},
                {"mix", 3, mix},
                {"fabs", 1, absolute},
                {"arg", 1, argument},
                {"complex", 2, complex_number}};

enum { FIRST_OPERATION = MK_NEG, OPERATIONS = MK_BLOCK - MK_NEG };

const char *mk_builtin_name(size_t index) {
    if (index < OPERATIONS) return mk_ops[FIRST_OPERATION + index].name;
    return index - OPERATIONS < MK_COUNT(composed) ? composed[index - OPERATIONS].name : NULL;
}

static mk_node *call_operation(mk_builder *b, mk_op op, mk_node *const *arguments, size_t count) {
    if (mk_is_id(op)) {
        if (count == 1 && mk_is_integer_constant(arguments[0])) return mk_leaf(b, op, arguments[0]->integer);
        mk_fail(b->error, "%s: expected a constant dimension: 0, 1 or 2", mk_ops[op].name);
        return NULL;
    }
    if (count <= 2 || (op != MK_AND && op != MK_OR && op != MK_MIN && op != MK_MAX))
        return mk_build(b, op, NULL, arguments, count);
    mk_node *result = arguments[0];
    for (size_t i = 1; i < count; i++) result = MK_MAKE(b, op, result, arguments[i]);
    return result;
}

/* A composed built-in may name an operand many times, but its effects must happen once. */
static mk_node *call_composed(mk_builder *b, size_t index, mk_node *const *arguments) {
    mk_node *operands[3] = {0}, *declarations[3];
    size_t arity = composed[index].arity, declared = 0;
    uint32_t traits = 0;
    for (size_t i = 0; i < arity; i++) traits |= arguments[i]->traits;
    for (size_t i = 0; i < arity; i++) {
        operands[i] = arguments[i];
        if (!(traits & MK_HAS_EFFECT) || operands[i]->op == MK_CONSTANT) continue;
        if (!(operands[i] = mk_symbol(b, "operand", arguments[i]->type))) return NULL;
        declarations[declared++] = MK_MAKE(b, MK_DECLARE, operands[i], arguments[i]);
    }
    mk_node *value = composed[index].make(b, operands);
    return declared ? MK_MAKE(b, MK_SEQUENCE, mk_build(b, MK_BLOCK, NULL, declarations, declared), value) : value;
}

mk_node *mk_call_builtin_at(mk_builder *b, size_t index, mk_node *const *arguments, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!arguments[i]) return NULL;
    if (index < OPERATIONS) return call_operation(b, (mk_op)(FIRST_OPERATION + index), arguments, count);
    index -= OPERATIONS;
    if (count == composed[index].arity) return call_composed(b, index, arguments);
    mk_fail(b->error, "%s: expected %zu operands, got %zu", composed[index].name, composed[index].arity, count);
    return NULL;
}

mk_node *mk_call_builtin(mk_builder *b, const char *name, mk_node *const *arguments, size_t count) {
    for (size_t i = 0; mk_builtin_name(i); i++)
        if (!strcmp(mk_builtin_name(i), name)) return mk_call_builtin_at(b, i, arguments, count);
    mk_fail(b->error, "there is no built-in function '%.100s'", name);
    return NULL;
}
