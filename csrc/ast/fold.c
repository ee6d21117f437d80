/* The meaning of each scalar operator, computed on the host. */
#include "ast/fold.h"

#include <math.h>
#include <string.h>

static uint64_t shift_left(uint64_t bits, mk_wide count, int width) {
    if (count <= -width || count >= width) return 0;
    return count >= 0 ? bits << (int)count : bits >> (int)-count;
}

static bool compare(mk_op op, bool less, bool equal, bool greater) {
    switch (op) {
    case MK_LT: return less;
    case MK_LE: return less || equal;
    case MK_GT: return greater;
    case MK_GE: return greater || equal;
    case MK_EQ: return equal;
    default: return !equal;
    }
}

static mk_wide fold_integers(mk_op op, mk_wide x, mk_wide y, const mk_type *type) {
    __extension__ typedef unsigned __int128 unsigned_wide;
    int width = 8 * (int)type->size;
    uint64_t bits = (uint64_t)x & UINT64_MAX >> (64 - width);
    switch (op) {
    case MK_NEG: return -x;
    case MK_ADD: return x + y;
    case MK_SUB: return x - y;
    case MK_MUL: return (mk_wide)((unsigned_wide)x * (unsigned_wide)y);
    case MK_MUL_HI: return (mk_wide)((unsigned_wide)x * (unsigned_wide)y >> width);
    case MK_QUOT: return x / y;
    case MK_REM: return x % y;
    case MK_FLOOR_DIV: return x / y - (x % y != 0 && (x < 0) != (y < 0));
    case MK_MOD: return x % y + (x % y != 0 && (x < 0) != (y < 0) ? y : 0);
    case MK_BIT_NOT: return ~x;
    case MK_AND:
    case MK_BIT_AND: return x & y;
    case MK_OR:
    case MK_BIT_OR: return x | y;
    case MK_BIT_XOR: return x ^ y;
    case MK_SHL: return shift_left(bits, y, width);
    case MK_SHR: return shift_left(bits, -y, width);
    case MK_SAR: return x >> (int)MK_MAX(0, MK_MIN(y, width - 1));
    case MK_NOT: return !x;
    case MK_ABS: return x < 0 ? -x : x;
    case MK_MIN: return MK_MIN(x, y);
    case MK_MAX: return MK_MAX(x, y);
    case MK_POPCOUNT: return __builtin_popcountll(bits);
    case MK_CLZ: return bits ? __builtin_clzll(bits) - (64 - width) : width;
    default: return compare(op, x<y, x == y, x> y);
    }
}

static double (*const unary_functions[MK_OP_COUNT])(double) = {
    [MK_ABS] = fabs,    [MK_FLOOR] = floor, [MK_CEIL] = ceil,   [MK_TRUNC] = trunc, [MK_ROUND] = round,
    [MK_RINT] = rint,   [MK_SQRT] = sqrt,   [MK_EXP] = exp,     [MK_LOG] = log,     [MK_SIN] = sin,
    [MK_COS] = cos,     [MK_TAN] = tan,     [MK_SINH] = sinh,   [MK_COSH] = cosh,   [MK_TANH] = tanh,
    [MK_ASIN] = asin,   [MK_ACOS] = acos,   [MK_ATAN] = atan,   [MK_ASINH] = asinh, [MK_ACOSH] = acosh,
    [MK_ATANH] = atanh, [MK_EXP2] = exp2,   [MK_EXPM1] = expm1, [MK_LOG2] = log2,   [MK_LOG10] = log10,
    [MK_LOG1P] = log1p, [MK_CBRT] = cbrt,   [MK_ERF] = erf,     [MK_ERFC] = erfc,   [MK_TGAMMA] = tgamma};

static double (*const binary_functions[MK_OP_COUNT])(double, double) = {
    [MK_FMIN] = fmin,   [MK_FMAX] = fmax,   [MK_COPYSIGN] = copysign, [MK_POW] = pow,
    [MK_ATAN2] = atan2, [MK_HYPOT] = hypot, [MK_FMOD] = fmod,         [MK_REMAINDER] = remainder};

double mk_real_operation(mk_op op, double x, double y, double z) {
    if (unary_functions[op]) return unary_functions[op](x);
    if (binary_functions[op]) return binary_functions[op](x, y);
    switch (op) {
    case MK_NEG: return -x;
    case MK_ADD: return x + y;
    case MK_SUB: return x - y;
    case MK_MUL: return x * y;
    case MK_DIV: return x / y;
    case MK_FLOOR_DIV: return floor(x / y);
    case MK_MOD: z = fmod(x, y); return (z > 0 ? y < 0 : z < 0 && y > 0) ? z + y : z;
    case MK_MIN: return y < x ? y : x;
    case MK_MAX: return x < y ? y : x;
    case MK_FMA: return fma(x, y, z);
    case MK_RSQRT: return 1 / sqrt(x);
    case MK_LGAMMA: return lgamma_r(x, &(int){0});
    case MK_ISNAN: return isnan(x) != 0;
    case MK_ISINF: return isinf(x) != 0;
    case MK_ISFINITE: return isfinite(x) != 0;
    case MK_SIGNBIT: return signbit(x) != 0;
    default: return compare(op, x<y, x == y, x> y);
    }
}

mk_scalar mk_scalar_operation(const mk_node *node, const mk_scalar operands[3]) {
    const mk_type *type = node->children[0]->type;
    if (type->kind != MK_TYPE_FLOAT) {
        mk_wide whole = fold_integers(node->op, mk_scalar_widen(operands[0], type),
                                      mk_scalar_widen(operands[1], node->children[node->count > 1]->type), type);
        return mk_scalar_cast((mk_scalar){.integer = (int64_t)(uint64_t)whole}, &mk_int64, node->type);
    }
    double x = operands[0].real, y = operands[1].real, z = operands[2].real;
    /* These two round in the middle. */
    double real = node->op == MK_FLOOR_DIV ? floor(mk_scalar_cast((mk_scalar){.real = x / y}, &mk_float64, type).real)
                  : node->op == MK_FMA && type != &mk_float64 ? fmaf((float)x, (float)y, (float)z)
                                                              : mk_real_operation(node->op, x, y, z);
    return mk_scalar_cast((mk_scalar){.real = real}, &mk_float64, node->type);
}

mk_node *mk_fold(mk_builder *b, mk_node *node) {
    if (!node || mk_ops[node->op].rule == MK_RULE_OWN || mk_ops[node->op].rule >= MK_RULE_ID) return node;
    mk_scalar operands[3] = {0};
    for (uint32_t i = 0; i < node->count; i++) {
        if (node->children[i]->op != MK_CONSTANT) return node;
        operands[i].integer = node->children[i]->integer;
    }
    const mk_type *type = node->children[0]->type;
    if (type->kind != MK_TYPE_FLOAT && node->traits & MK_MAY_FAULT) return node;
    /* A device may round the middle of these in another way. */
    if (type->kind == MK_TYPE_FLOAT && type != &mk_float64 && (node->op == MK_FLOOR_DIV || node->op == MK_FMA))
        return node;
    mk_attributes value = {.type = node->type, .integer = mk_scalar_operation(node, operands).integer};
    return mk_build(b, MK_CONSTANT, &value, NULL, 0);
}

void mk_scalar_store(mk_scalar scalar, const mk_type *type, void *out) {
    if (type == &mk_float32)
        memcpy(out, &(float){(float)scalar.real}, sizeof(float));
    else if (type == &mk_float16)
        memcpy(out, &(uint16_t){mk_float16_bits(scalar.real)}, sizeof(uint16_t));
    else
        memcpy(out, &scalar, type->size); /* little-endian, or a double's bits */
}

mk_scalar mk_scalar_load(const void *bytes, const mk_type *type) {
    union {
        mk_scalar whole;
        float single;
        uint16_t half;
    } value = {0};
    memcpy(&value, bytes, type->size);
    if (type == &mk_float32) return (mk_scalar){.real = value.single};
    if (type == &mk_float16) return (mk_scalar){.real = mk_float16_value(value.half)};
    return mk_scalar_cast(value.whole, type, type);
}

void mk_constant_bytes(const mk_node *node, void *out) {
    for (uint32_t i = 0; i < node->count; i++)
        mk_constant_bytes(node->children[i], (char *)out + mk_part(node->type, i).offset);
    if (node->op == MK_CONSTANT) mk_scalar_store((mk_scalar){.integer = node->integer}, node->type, out);
}
