/* One element of an operation, as a tree. The tree's own operators follow C's promotions and Lua's meanings; what is
 * here is where an array's differ. */
#include <math.h>

#include "fuse/operation.h"

static mk_node *number(mk_builder *b, int64_t value) {
    return mk_weak_integer(b, value);
}

static mk_node *is_nan(mk_builder *b, mk_node *x) {
    return MK_MAKE(b, MK_NE, x, x);
}

static mk_node *extreme(mk_builder *b, mk_op op, mk_node *x, mk_node *y) {
    if (!x || !y) return NULL;
    const mk_type *lane = mk_lane_type(x->type);
    if (lane == &mk_bool) return MK_MAKE(b, op == MK_MIN ? MK_BIT_AND : MK_BIT_OR, x, y);
    /* LLVM keeps short integers in narrow lanes through a choice, but not through OpenCL's `min` of ints. */
    bool is_short = lane == x->type && lane == y->type && lane->size < 4;
    if (lane->kind != MK_TYPE_FLOAT && !is_short) return MK_MAKE(b, op, x, y);
    mk_node *chosen = MK_MAKE(b, MK_SELECT, MK_MAKE(b, op == MK_MIN ? MK_LT : MK_GT, y, x), y, x);
    /* Two choices, so that neither is a branch. */
    return lane->kind == MK_TYPE_FLOAT ? MK_MAKE(b, MK_SELECT, is_nan(b, y), y, chosen) : chosen;
}

static mk_node *sign(mk_builder *b, mk_node *x) {
    mk_node *one = mk_cast(b, number(b, 1), x->type);
    mk_node *rest =
        MK_MAKE(b, MK_SELECT, MK_MAKE(b, MK_LT, x, number(b, 0)), mk_cast(b, MK_MAKE(b, MK_NEG, one), x->type), x);
    return MK_MAKE(b, MK_SELECT, MK_MAKE(b, MK_GT, x, number(b, 0)), one, rest);
}

static mk_node *has_bit(mk_builder *b, mk_node *bits, int64_t bit) {
    return MK_MAKE(b, MK_NE, MK_MAKE(b, MK_BIT_AND, bits, number(b, bit)), number(b, 0));
}

static mk_node *small_power(mk_builder *b, mk_node *x, mk_node *exponent) {
    if (x->type == &mk_float16 || (mk_is_integer(x->type) && x->type->size < 4))
        x = mk_cast(b, x, x->type == &mk_float16 ? &mk_float32 : &mk_int32);
    mk_node *one = x ? mk_cast(b, number(b, 1), x->type) : NULL, *product = NULL;
    for (int64_t bit = 1; bit <= 4; bit *= 2, x = MK_MAKE(b, MK_MUL, x, x)) {
        mk_node *factor = MK_MAKE(b, MK_SELECT, has_bit(b, exponent, bit), x, one);
        product = bit > 1 ? MK_MAKE(b, MK_MUL, product, factor) : factor;
    }
    return product;
}

/* Every element takes the same branch. A root differs from the power at minus zero and minus infinity. */
static mk_node *common_power(mk_builder *b, mk_node *given, mk_node *exponent) {
    const mk_type *type = given->type == &mk_float16 ? &mk_float32 : given->type;
    mk_node *x = mk_symbol(b, "base", type), *y = mk_symbol(b, "exponent", type), *power = mk_symbol(b, "power", type);
    mk_node *is_lowest = MK_MAKE(b, MK_EQ, x, mk_weak_real(b, -INFINITY));
    mk_node *root = MK_MAKE(b, MK_ABS, MK_MAKE(b, MK_SELECT, is_lowest, x, MK_MAKE(b, MK_SQRT, x)));
    const struct {
        double exponent;
        mk_node *value;
    } quick[] = {{2, MK_MAKE(b, MK_MUL, x, x)}, {-1, MK_MAKE(b, MK_DIV, number(b, 1), x)}, {0.5, root}};
    mk_node *choice = MK_MAKE(b, MK_ASSIGN, power, MK_MAKE(b, MK_POW, x, y));
    for (size_t i = 0; i < MK_COUNT(quick); i++)
        choice = MK_MAKE(b, MK_IF, MK_MAKE(b, MK_EQ, y, mk_weak_real(b, quick[i].exponent)),
                         MK_MAKE(b, MK_ASSIGN, power, quick[i].value), choice);
    mk_node *body = MK_MAKE(b, MK_BLOCK, MK_MAKE(b, MK_DECLARE, power), choice, MK_MAKE(b, MK_RETURN, power));
    mk_attributes signature = {.text = "common_power", .type = type};
    return MK_MAKE(b, MK_CALL, mk_function(b, MK_FUNCTION, &signature, MK_NODES(x, y), body), given, exponent);
}

/* A negative exponent truncates the quotient, which leaves only the powers of 1 and -1. */
static mk_node *integer_power(mk_builder *b, mk_node *x, mk_node *y) {
    const mk_type *type = mk_integer_type(MK_MAX(x->type->size, 4), x->type->kind == MK_TYPE_SIGNED);
    mk_node *base = mk_symbol(b, "base", type), *exponent = mk_symbol(b, "exponent", type),
            *power = mk_symbol(b, "power", type);
    mk_node *zero = number(b, 0), *one = number(b, 1), *nothing = mk_leaf(b, MK_BLOCK, 0);
    mk_node *vanishes =
        MK_MAKE(b, MK_AND, MK_MAKE(b, MK_LT, exponent, zero), MK_MAKE(b, MK_NE, MK_MAKE(b, MK_ABS, base), one));
    mk_node *step = MK_MAKE(
        b, MK_BLOCK, mk_when(b, has_bit(b, exponent, 1), MK_MAKE(b, MK_ASSIGN, power, MK_MAKE(b, MK_MUL, power, base))),
        MK_MAKE(b, MK_ASSIGN, base, MK_MAKE(b, MK_MUL, base, base)),
        MK_MAKE(b, MK_ASSIGN, exponent, MK_MAKE(b, MK_SHR, exponent, one)));
    mk_node *body =
        MK_MAKE(b, MK_BLOCK, MK_MAKE(b, MK_DECLARE, power, MK_MAKE(b, MK_SELECT, vanishes, zero, one)),
                MK_MAKE_WITH(b, MK_FOR, MK_LOOP_COUNTED, nothing, MK_MAKE(b, MK_NE, exponent, zero), nothing, step),
                MK_MAKE(b, MK_RETURN, power));
    mk_attributes signature = {.text = "integer_power", .type = type};
    return MK_MAKE(b, MK_CALL, mk_function(b, MK_FUNCTION, &signature, MK_NODES(base, exponent), body), x, y);
}

/* Promotion would bring in copies of a narrow integer's sign. */
static mk_node *own_bits(mk_builder *b, mk_node *x) {
    return mk_is_integer(x->type) ? mk_cast(b, x, mk_integer_type(x->type->size, false)) : x;
}

static mk_node *classify(mk_builder *b, mk_op op, mk_node *x) {
    if (x->type->kind < MK_TYPE_FLOAT) return mk_integer(b, &mk_bool, op == MK_ISFINITE);
    if (x->type->kind != MK_TYPE_COMPLEX) return MK_MAKE(b, op, x);
    return MK_MAKE(b, op == MK_ISFINITE ? MK_AND : MK_OR, MK_MAKE(b, op, mk_extract(b, x, 0)),
                   MK_MAKE(b, op, mk_extract(b, x, 1)));
}

static mk_node *complex_part(mk_builder *b, mk_node *x, size_t part) {
    if (x->type->kind == MK_TYPE_COMPLEX) return mk_extract(b, x, part);
    return part ? mk_zero(b, x->type) : x;
}

static mk_node *compute(mk_builder *b, int op, mk_node **operands, size_t count) {
    mk_node *x = operands[0], *y = operands[count > 1];
    const mk_type *lane = mk_lane_type(x->type);
    bool is_exact = lane->kind < MK_TYPE_FLOAT;
    switch (op) {
    case MK_CAST: return x;
    case MK_ADD: return MK_MAKE(b, lane == &mk_bool ? MK_BIT_OR : MK_ADD, x, y);
    case MK_MUL: return MK_MAKE(b, lane == &mk_bool ? MK_BIT_AND : MK_MUL, x, y);
    case MK_FMOD: return is_exact ? MK_MAKE_WITH(b, MK_REM, MK_DIVISION_UNCHECKED, x, y) : MK_MAKE(b, MK_FMOD, x, y);
    case MK_FLOOR_DIV:
    case MK_MOD: return MK_MAKE_WITH(b, (mk_op)op, is_exact ? MK_DIVISION_UNCHECKED : 0, x, y);
    case MK_POW: return mk_is_integer(x->type) ? integer_power(b, x, y) : MK_MAKE(b, MK_POW, x, y);
    case MK_ELEMENT_SMALL_POWER: return small_power(b, x, y);
    case MK_ELEMENT_COMMON_POWER: return common_power(b, x, y);
    case MK_SELECT: /* gcc would branch to choose between bools */
        if (y->type != &mk_bool) return mk_build(b, MK_SELECT, NULL, operands, count);
        for (size_t i = 0; i < count; i++) operands[i] = mk_cast(b, operands[i], &mk_int32);
        y = MK_MAKE(b, MK_BIT_AND, operands[0], MK_MAKE(b, MK_BIT_XOR, operands[1], operands[2]));
        return MK_MAKE(b, MK_BIT_XOR, y, operands[2]);
    case MK_SHL:
    case MK_SHR: /* the tree would take a uint64's upper half for negative counts */
        return MK_MAKE(b, (mk_op)op, own_bits(b, x),
                       mk_lane_type(y->type) == &mk_uint64 ? MK_MAKE(b, MK_MIN, y, number(b, 64)) : y);
    case MK_POPCOUNT: return MK_MAKE(b, MK_POPCOUNT, own_bits(b, x));
    case MK_CLZ: {
        mk_node *zeros = MK_MAKE(b, MK_CLZ, own_bits(b, x));
        return x->type->size < 4 && lane == x->type ? MK_MAKE(b, MK_SUB, zeros, number(b, 32 - 8 * (int64_t)lane->size))
                                                    : zeros;
    }
    case MK_MIN:
    case MK_MAX: return extreme(b, (mk_op)op, x, y);
    case MK_ELEMENT_CLAMP: return extreme(b, MK_MIN, mk_cast(b, extreme(b, MK_MAX, x, y), x->type), operands[2]);
    case MK_ELEMENT_SIGN: return sign(b, x);
    case MK_ABS: return lane == &mk_bool ? x : MK_MAKE(b, MK_ABS, x);
    case MK_FLOOR:
    case MK_CEIL:
    case MK_TRUNC:
    case MK_ROUND: return is_exact ? x : MK_MAKE(b, (mk_op)op, x);
    case MK_ISNAN:
    case MK_ISINF:
    case MK_ISFINITE: return classify(b, (mk_op)op, x);
    case MK_ELEMENT_REAL:
    case MK_ELEMENT_IMAG: return complex_part(b, x, op == MK_ELEMENT_IMAG);
    case MK_ELEMENT_ARG: return MK_MAKE(b, MK_ATAN2, complex_part(b, x, 1), complex_part(b, x, 0));
    case MK_ELEMENT_COMPLEX: return mk_call_builtin(b, "complex", operands, 2);
    default: return mk_build(b, (mk_op)op, NULL, operands, count);
    }
}

static mk_node *convert(mk_builder *b, int op, mk_node *x, size_t position, const mk_type *type) {
    if (!x || !type) return x;
    if (op == MK_SELECT && !position) return mk_cast(b, x, &mk_bool);
    if (op == MK_ELEMENT_SMALL_POWER && position) return x;
    bool scales =
        type->kind == MK_TYPE_COMPLEX && mk_is_scalar(x->type) && (op == MK_MUL || (op == MK_DIV && position));
    return type->kind == MK_TYPE_VECTOR ? mk_convert(b, x, type) : mk_cast(b, x, scales ? type->element : type);
}

mk_node *mk_element(mk_builder *b, int op, const mk_type *type, const mk_type *operand_type, mk_node **operands,
                    size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!(operands[i] = convert(b, op, operands[i], i, operand_type))) return NULL;
    mk_node *value = count ? compute(b, op, operands, count) : NULL;
    return type ? mk_cast(b, value, type) : value;
}
