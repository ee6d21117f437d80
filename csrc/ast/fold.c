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

mk_node *mk_fold(mk_builder *b, mk_node *node) {
    if (!node || mk_ops[node->op].rule == MK_RULE_OWN || mk_ops[node->op].rule >= MK_RULE_ID) return node;
    for (uint32_t i = 0; i < node->count; i++)
        if (node->children[i]->op != MK_CONSTANT) return node;
    const mk_node *x = node->children[0], *y = node->children[node->count > 1], *z = node->children[node->count - 1];
    const mk_type *type = x->type;
    if (type->kind != MK_TYPE_FLOAT) {
        if (node->traits & MK_MAY_FAULT) return node;
        return mk_integer(b, node->type,
                          (int64_t)(uint64_t)fold_integers(node->op, mk_constant_value(x), mk_constant_value(y), type));
    }
    /* These two round in the middle, so only float64 can be computed in double. */
    if (type != &mk_float64 && (node->op == MK_FLOOR_DIV || node->op == MK_FMA)) return node;
    return mk_real(b, node->type, mk_real_operation(node->op, x->real, y->real, z->real));
}

void mk_constant_bytes(const mk_node *node, void *out) {
    const mk_type *type = node->type;
    for (uint32_t i = 0; i < node->count; i++)
        mk_constant_bytes(node->children[i], (char *)out + mk_part(type, i).offset);
    if (type == &mk_float32)
        memcpy(out, &(float){(float)node->real}, type->size);
    else if (type == &mk_float16)
        memcpy(out, &(uint16_t){mk_float16_bits(node->real)}, type->size);
    else if (node->op == MK_CONSTANT)
        memcpy(out, &node->integer, type->size); /* little-endian, or a double's bits */
}
