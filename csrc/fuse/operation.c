#include "fuse/operation.h"

#include <inttypes.h>
#include <string.h>

/* What an operation takes, what it computes in, and what it gives. */
enum {
    NO_BOOL = 1 << 0,
    BOOL_AS_INT8 = 1 << 1,
    INTEGERS_ONLY = 1 << 2,
    REALS_ONLY = 1 << 3,
    IN_FLOATS = 1 << 4, /* the smallest that hold the integers */
    GIVES_BOOL = 1 << 5,
    GIVES_REAL = 1 << 6,
    COMPARES = 1 << 7,
    REAL_MATH = REALS_ONLY | IN_FLOATS,
    ON_BITS = INTEGERS_ONLY | BOOL_AS_INT8,
    DIVIDES = REALS_ONLY | BOOL_AS_INT8,
    EQUATES = COMPARES | GIVES_BOOL,
    ORDERS = EQUATES | REALS_ONLY | BOOL_AS_INT8,
};

// clang-format off
const mk_operation mk_operations[] = {
    {"+", "__add", MK_ADD, 2, 0}, {"-", "__sub", MK_SUB, 2, NO_BOOL}, {"*", "__mul", MK_MUL, 2, 0},
    {"/", "__div", MK_DIV, 2, 0}, {"//", "__idiv", MK_FLOOR_DIV, 2, DIVIDES}, {"%", "__mod", MK_MOD, 2, DIVIDES},
    {"^", "__pow", MK_POW, 2, BOOL_AS_INT8}, {"-", "__unm", MK_NEG, 1, NO_BOOL},
    {"&", "__band", MK_BIT_AND, 2, INTEGERS_ONLY}, {"|", "__bor", MK_BIT_OR, 2, INTEGERS_ONLY},
    {"~", "__bxor", MK_BIT_XOR, 2, INTEGERS_ONLY}, {"~", "__bnot", MK_BIT_NOT, 1, INTEGERS_ONLY},
    {"<<", "__shl", MK_SHL, 2, ON_BITS}, {">>", "__shr", MK_SHR, 2, ON_BITS},
    {"popcount", NULL, MK_POPCOUNT, 1, ON_BITS}, {"clz", NULL, MK_CLZ, 1, ON_BITS},
    {"lt", NULL, MK_LT, 2, ORDERS}, {"le", NULL, MK_LE, 2, ORDERS}, {"gt", NULL, MK_GT, 2, ORDERS},
    {"ge", NULL, MK_GE, 2, ORDERS}, {"eq", NULL, MK_EQ, 2, EQUATES}, {"ne", NULL, MK_NE, 2, EQUATES},
    {"where", NULL, MK_SELECT, 3, 0}, {"abs", NULL, MK_ABS, 1, GIVES_REAL},
    {"sign", NULL, MK_ELEMENT_SIGN, 1, REALS_ONLY | NO_BOOL}, {"minimum", NULL, MK_MIN, 2, REALS_ONLY},
    {"maximum", NULL, MK_MAX, 2, REALS_ONLY}, {"clamp", NULL, MK_ELEMENT_CLAMP, 3, REALS_ONLY},
    {"floor", NULL, MK_FLOOR, 1, REALS_ONLY}, {"ceil", NULL, MK_CEIL, 1, REALS_ONLY},
    {"trunc", NULL, MK_TRUNC, 1, REALS_ONLY}, {"round", NULL, MK_ROUND, 1, REALS_ONLY},
    {"rint", NULL, MK_RINT, 1, REAL_MATH}, {"fmod", NULL, MK_FMOD, 2, DIVIDES},
    {"isnan", NULL, MK_ISNAN, 1, GIVES_BOOL}, {"isinf", NULL, MK_ISINF, 1, GIVES_BOOL},
    {"isfinite", NULL, MK_ISFINITE, 1, GIVES_BOOL},
    {"real", NULL, MK_ELEMENT_REAL, 1, GIVES_REAL}, {"imag", NULL, MK_ELEMENT_IMAG, 1, GIVES_REAL},
    {"conj", NULL, MK_CONJ, 1, BOOL_AS_INT8}, {"arg", NULL, MK_ELEMENT_ARG, 1, IN_FLOATS | GIVES_REAL},
    {"complex", NULL, MK_ELEMENT_COMPLEX, 2, REAL_MATH},
    {"sqrt", NULL, MK_SQRT, 1, IN_FLOATS}, {"exp", NULL, MK_EXP, 1, IN_FLOATS}, {"log", NULL, MK_LOG, 1, IN_FLOATS},
    {"sin", NULL, MK_SIN, 1, IN_FLOATS}, {"cos", NULL, MK_COS, 1, IN_FLOATS}, {"tan", NULL, MK_TAN, 1, IN_FLOATS},
    {"sinh", NULL, MK_SINH, 1, IN_FLOATS}, {"cosh", NULL, MK_COSH, 1, IN_FLOATS}, {"tanh", NULL, MK_TANH, 1, IN_FLOATS},
    {"rsqrt", NULL, MK_RSQRT, 1, REAL_MATH}, {"cbrt", NULL, MK_CBRT, 1, REAL_MATH}, {"exp2", NULL, MK_EXP2, 1, REAL_MATH},
    {"expm1", NULL, MK_EXPM1, 1, REAL_MATH}, {"log2", NULL, MK_LOG2, 1, REAL_MATH}, {"log10", NULL, MK_LOG10, 1, REAL_MATH},
    {"log1p", NULL, MK_LOG1P, 1, REAL_MATH}, {"asin", NULL, MK_ASIN, 1, REAL_MATH}, {"acos", NULL, MK_ACOS, 1, REAL_MATH},
    {"atan", NULL, MK_ATAN, 1, REAL_MATH}, {"asinh", NULL, MK_ASINH, 1, REAL_MATH}, {"acosh", NULL, MK_ACOSH, 1, REAL_MATH},
    {"atanh", NULL, MK_ATANH, 1, REAL_MATH}, {"erf", NULL, MK_ERF, 1, REAL_MATH}, {"erfc", NULL, MK_ERFC, 1, REAL_MATH},
    {"tgamma", NULL, MK_TGAMMA, 1, REAL_MATH}, {"lgamma", NULL, MK_LGAMMA, 1, REAL_MATH},
    {"atan2", NULL, MK_ATAN2, 2, REAL_MATH}, {"hypot", NULL, MK_HYPOT, 2, REAL_MATH},
    {"copysign", NULL, MK_COPYSIGN, 2, REAL_MATH}, {"fma", NULL, MK_FMA, 3, REAL_MATH},
    {0},
};
// clang-format on

static const mk_type *real_part(const mk_type *type) {
    return type->kind == MK_TYPE_COMPLEX ? type->element : type;
}

static const mk_type *complex_of(const mk_type *real) {
    return real->kind == MK_TYPE_FLOAT && real->size < 8 ? &mk_complex64 : &mk_complex128;
}

static const mk_type *float_holding(const mk_type *type) {
    if (type->kind >= MK_TYPE_FLOAT) return type;
    return type->size == 1 ? &mk_float16 : type->size == 2 ? &mk_float32 : &mk_float64;
}

static const mk_type *promote(const mk_type *a, const mk_type *b) {
    if (a == b) return a;
    if (a->kind > b->kind) return promote(b, a);
    if (b->kind >= MK_TYPE_VECTOR) return b->kind == MK_TYPE_VECTOR && mk_is_scalar(a) ? b : NULL;
    if (a == &mk_bool) return b;
    if (b->kind == MK_TYPE_COMPLEX) return complex_of(promote(real_part(a), b->element));
    if (b->kind == MK_TYPE_FLOAT) a = float_holding(a);
    if (a->kind == b->kind) return a->size > b->size ? a : b;
    if (a->size > b->size) return a;
    return b->size < 8 ? mk_integer_type(2 * b->size, true) : &mk_float64;
}

static const mk_type *meet_weak(const mk_type *type, mk_type_kind weak) {
    if (type->kind == MK_TYPE_STRUCT) return NULL;
    if (weak == MK_TYPE_COMPLEX) return type->kind == MK_TYPE_VECTOR ? NULL : complex_of(real_part(type));
    if (weak == MK_TYPE_FLOAT) return type->kind < MK_TYPE_FLOAT ? &mk_float64 : type;
    return weak == MK_TYPE_SIGNED && type == &mk_bool ? &mk_int64 : type;
}

const mk_type *mk_common_type(const mk_operand *operands, size_t count) {
    const mk_type *type = NULL;
    mk_type_kind weak = MK_TYPE_VOID;
    for (size_t i = 0; i < count; i++) {
        const mk_expression *e = operands[i].expression;
        if (!e)
            weak = MK_MAX(weak, operands[i].kind);
        else if (!(type = type ? promote(type, e->array.type) : e->array.type))
            return NULL;
    }
    return weak ? meet_weak(type ? type : &mk_bool, weak) : type;
}

static void store_real(const mk_type *type, const mk_operand *value, double real, char *out) {
    if (type == &mk_float64)
        memcpy(out, &real, sizeof real);
    else if (type == &mk_float32) /* a long integer would round twice on its way through a double */
        memcpy(out, &(float){value->kind == MK_TYPE_SIGNED ? (float)value->integer : (float)real}, sizeof(float));
    else
        memcpy(out, &(uint16_t){mk_float16_bits(real)}, sizeof(uint16_t));
}

mk_expression *mk_operand_as(const mk_operand *operand, const mk_type *type, mk_queue *queue, mk_error *error) {
    if (operand->expression) return mk_expression_retain(operand->expression);
    union {
        char bytes[16];
        uint8_t byte;
        uint16_t half;
        uint32_t word;
        int64_t whole;
    } scalar = {0};
    int64_t integer = operand->integer;
    type = mk_lane_type(type);
    if (type->kind >= MK_TYPE_FLOAT) {
        store_real(real_part(type), operand, operand->kind <= MK_TYPE_SIGNED ? (double)integer : operand->re,
                   scalar.bytes);
        if (operand->kind == MK_TYPE_COMPLEX)
            store_real(type->element, operand, operand->im, scalar.bytes + type->element->size);
    } else if (operand->kind >= MK_TYPE_FLOAT) {
        mk_fail(error, "a float cannot meet %s lanes: use astype", type->name);
        return NULL;
    } else if (type->size < 8 && (integer < mk_integer_min(type) || integer > mk_integer_max(type))) {
        mk_fail(error, "%" PRId64 " is not a value of the array's type, %s: use astype for a wider one", integer,
                type->name);
        return NULL;
    } else if (type->size == 1) {
        scalar.byte = (uint8_t)integer;
    } else if (type->size == 2) {
        scalar.half = (uint16_t)integer;
    } else if (type->size == 4) {
        scalar.word = (uint32_t)integer;
    } else {
        scalar.whole = integer;
    }
    return mk_expression_scalar(queue, type, &scalar, error);
}

static const char *describe(const mk_operand *operand) {
    static const char *const weak[] = {[MK_TYPE_BOOL] = "a boolean",
                                       [MK_TYPE_SIGNED] = "an integer",
                                       [MK_TYPE_FLOAT] = "a float",
                                       [MK_TYPE_COMPLEX] = "a complex number"};
    return operand->expression ? operand->expression->array.type->name : weak[operand->kind];
}

MK_COLD static mk_expression *refuse(const mk_operation *operation, const mk_operand *operands, const char *wanted,
                                     mk_error *error) {
    mk_text text = {0};
    for (int i = 0; i < operation->arity; i++) mk_text_format(&text, "%s%s", i ? " and " : "", describe(&operands[i]));
    mk_fail(error, "%s: expected %s, got %s", operation->name, wanted, mk_text_string(&text));
    mk_text_free(&text);
    return NULL;
}

static const char *unmet_demand(const mk_operation *operation, const mk_type *type) {
    if (!type) return "types that meet";
    const mk_type *lane = mk_lane_type(type);
    if (type->kind == MK_TYPE_STRUCT) return operation->op == MK_SELECT ? NULL : "numbers";
    if (operation->rule & INTEGERS_ONLY && lane->kind >= MK_TYPE_FLOAT) return "integers or bools";
    if (operation->rule & REALS_ONLY && lane->kind == MK_TYPE_COMPLEX) return "real numbers";
    return operation->rule & NO_BOOL && lane == &mk_bool ? "numbers (bools have ~, or use astype)" : NULL;
}

static const mk_type *computed_in(const mk_operation *operation, const mk_type *type) {
    if (type->kind > MK_TYPE_FLOAT) return type;
    if (operation->op == MK_DIV && type->kind < MK_TYPE_FLOAT) return &mk_float64;
    if (operation->op == MK_ELEMENT_COMPLEX) return complex_of(float_holding(type))->element;
    if (operation->rule & IN_FLOATS) return float_holding(type);
    return operation->rule & BOOL_AS_INT8 && type == &mk_bool ? &mk_int8 : type;
}

/* For the types that NumPy lacks, the tree's own rules decide. */
static const mk_type *type_in_kernels(mk_expression *e, mk_error *error) {
    mk_builder b = {.types = &e->queue->context->types, .error = error};
    mk_node *operands[MK_FEW_OPERANDS];
    for (uint32_t i = 0; i < e->count; i++) operands[i] = mk_symbol(&b, "element", e->operands[i]->array.type);
    const mk_node *value = error->status ? NULL
                                         : mk_element(&b, e->op, e->op == MK_CAST ? e->array.type : NULL,
                                                      e->operand_type, operands, e->count);
    const mk_type *type = value ? value->type : NULL;
    mk_builder_release(&b);
    return type;
}

static mk_expression *checked_in_kernels(mk_expression *e, mk_error *error) {
    if (!e || (e->array.type = type_in_kernels(e, error))) return e;
    mk_expression_release(e);
    return NULL;
}

static bool holds_integers(const mk_operand *operand) {
    return operand->expression ? operand->expression->array.type->kind < MK_TYPE_FLOAT : operand->kind < MK_TYPE_FLOAT;
}

/* Integers compare by value, so a Lua integer gets a type with room beyond the other operand's. */
static const mk_type *comparand_type(mk_operand *value, const mk_type *other) {
    if (other->size >= 4) return other == &mk_uint64 ? other : &mk_int64;
    value->integer = MK_MAX(INT32_MIN, MK_MIN(value->integer, INT32_MAX));
    return &mk_int32;
}

mk_expression *mk_operate(const mk_operation *operation, const mk_operand *given, mk_error *error) {
    enum { LARGEST_SMALL_POWER = 7 };
    size_t count = operation->arity, first = operation->op == MK_SELECT;
    const mk_type *type = mk_common_type(given + first, count - first);
    const char *demand = unmet_demand(operation, type);
    if (first && (!given->expression || !holds_integers(given))) {
        mk_fail(error, "where: the mask must be an array of bools, such as x:lt(y), got %s", describe(given));
        return NULL;
    }
    if (demand) return refuse(operation, given, demand, error);
    bool reads_bits = type == &mk_uint64;
    type = computed_in(operation, type);

    int op = operation->op;
    bool by_value = operation->rule & COMPARES && holds_integers(&given[0]) && holds_integers(&given[1]) &&
                    type->kind != MK_TYPE_BOOL;
    if (op == MK_POW && !given[1].expression && given[1].kind == MK_TYPE_SIGNED) {
        if (given[1].integer < 0 && mk_is_integer(type))
            return refuse(operation, given, "floats with a negative exponent (use astype, or a float exponent)", error);
        if (given[1].integer >= 0 && given[1].integer <= LARGEST_SMALL_POWER) op = MK_ELEMENT_SMALL_POWER;
    }
    if (op == MK_POW && !given[1].expression && type->kind == MK_TYPE_FLOAT) op = MK_ELEMENT_COMMON_POWER;
    mk_queue *queue = NULL;
    for (size_t i = 0; !queue; i++) queue = given[i].expression ? given[i].expression->queue : NULL;
    mk_expression *operands[MK_FEW_OPERANDS] = {0};
    for (size_t i = 0; i < count; i++) {
        if ((operands[i] = given[i].expression)) continue;
        mk_operand value = given[i];
        if (reads_bits && value.kind == MK_TYPE_SIGNED && type->kind == MK_TYPE_FLOAT)
            value = (mk_operand){.kind = MK_TYPE_FLOAT, .re = (double)(uint64_t)value.integer};
        const mk_type *own = op == MK_ELEMENT_SMALL_POWER ? &mk_int32 : by_value ? comparand_type(&value, type) : type;
        /* A complex number times a real one scales each part, which keeps infinities. */
        if (value.kind < MK_TYPE_COMPLEX && (op == MK_MUL || (op == MK_DIV && i))) own = real_part(own);
        operands[i] = mk_operand_as(&value, own, queue, error);
    }
    const mk_type *result = operation->rule & GIVES_BOOL   ? &mk_bool
                            : operation->rule & GIVES_REAL ? real_part(type)
                            : op == MK_ELEMENT_COMPLEX     ? complex_of(type)
                                                           : type;
    if (error->status) mk_error_prefix(error, "%s: ", operation->name);
    mk_expression *e = mk_expression_over(MK_EXPRESSION_OPERATION, operation->name, result, operands, count, error);
    for (size_t i = 0; i < count; i++)
        if (!given[i].expression) mk_expression_release(operands[i]);
    if (!e) return NULL;
    e->op = (uint8_t)op;
    e->is_costly |= mk_is_costly_operation(op);
    e->operand_type = by_value ? NULL : type;
    return type->kind == MK_TYPE_VECTOR ? checked_in_kernels(e, error) : e;
}

mk_expression *mk_expression_cast(mk_expression *operand, const mk_type *type, mk_error *error) {
    if (operand && operand->array.type->kind == MK_TYPE_COMPLEX && mk_is_scalar(type)) {
        mk_fail(error, "astype: %s has no imaginary part: take the array's real, imag or abs", type->name);
        return NULL;
    }
    mk_expression *e = mk_expression_over(MK_EXPRESSION_OPERATION, "astype", type, &operand, 1, error);
    if (!e) return NULL;
    e->op = MK_CAST;
    return mk_is_scalar(operand->array.type) && type->kind <= MK_TYPE_COMPLEX ? e : checked_in_kernels(e, error);
}
