/* Lua's `math`, with its own rules for when a result is an integer. */
#include <limits.h>
#include <math.h>
#include <string.h>

#include "lift/lifter.h"

static const value *argument(lifter *l, const call *c, int index) {
    const value *v = c->arguments.items[index];
    if (mk_lift_is_number(v) && mk_is_scalar(v->node->type)) return v;
    return mk_lift_scalar(l, v, mk_lift_format(l, "call %s on", c->builtin->name));
}

static bool is_integer(const value *v) {
    return v && v->node->type == &mk_int64;
}

static values unary(lifter *l, const call *c) {
    return mk_lift_one(l, mk_lift_compute(l, c->builtin->op, VALUES(argument(l, c, 0))));
}

/* Also min and max of any number of values. */
static values chain(lifter *l, const call *c) {
    const value *result = argument(l, c, 0);
    for (int i = 1; i < c->arguments.count; i++)
        result = mk_lift_compute(l, c->builtin->op, VALUES(result, argument(l, c, i)));
    return mk_lift_one(l, result);
}

/* The first operand stays if it is NaN, so only the second needs a test. */
static values passing_nan(lifter *l, const call *c) {
    const value *first = argument(l, c, 0), *second = mk_lift_hold(l, argument(l, c, 1), "second");
    const value *result = mk_lift_compute(l, c->builtin->op, VALUES(first, second));
    if (!result || is_integer(second)) return mk_lift_one(l, result);
    mk_node *is_nan = mk_lift_compare(l, MK_NE, second, second, NULL);
    mk_node *chosen = mk_lift_select(l, is_nan, mk_lift_cast(l, second->node, result->node->type), result->node);
    return mk_lift_one(l, mk_lift_data(l, chosen, result->is_weak));
}

static const value *as_integer(lifter *l, const value *whole) {
    if (!whole) return NULL;
    bool stays_float = mk_lift_is_constant(whole) && !(whole->node->real >= -0x1p63 && whole->node->real < 0x1p63);
    return stays_float ? whole : mk_lift_data(l, mk_cast(l->b, whole->node, &mk_int64), false);
}

static values round_to_integer(lifter *l, const call *c) {
    const value *x = argument(l, c, 0);
    return mk_lift_one(l, is_integer(x) ? x : as_integer(l, mk_lift_compute(l, c->builtin->op, VALUES(x))));
}

static values float_remainder(lifter *l, const call *c) {
    const value *a = argument(l, c, 0), *b = argument(l, c, 1);
    return mk_lift_one(l, mk_lift_compute(l, is_integer(a) && is_integer(b) ? MK_REM : MK_FMOD, VALUES(a, b)));
}

static values whole_and_fraction(lifter *l, const call *c) {
    const value *x = mk_lift_hold(l, argument(l, c, 0), "x"), *zero = mk_lift_float(l, 0);
    if (is_integer(x)) return mk_lift_list(l, VALUES(x, zero));
    const value *whole = mk_lift_hold(l, mk_lift_compute(l, MK_TRUNC, VALUES(x)), "whole");
    const value *rest = mk_lift_compute(l, MK_SUB, VALUES(x, whole));
    if (!rest) return FAILED_VALUES;
    mk_node *is_whole = mk_lift_compare(l, MK_EQ, x, whole, NULL);
    mk_node *fraction = mk_lift_select(l, is_whole, mk_zero(l->b, rest->node->type), rest->node);
    return mk_lift_list(l, VALUES(as_integer(l, whole), mk_lift_data(l, fraction, rest->is_weak)));
}

static values logarithm(lifter *l, const call *c) {
    if (mk_lift_is_nil(mk_lift_nth(c->arguments, 1))) return unary(l, c);
    const value *x = argument(l, c, 0), *base = argument(l, c, 1);
    double known = !base || !mk_lift_is_constant(base) ? 0
                   : is_integer(base)                  ? (double)base->node->integer
                                                       : base->node->real;
    if (known == 2 || known == 10)
        return mk_lift_one(l, mk_lift_compute(l, known == 2 ? MK_LOG2 : MK_LOG10, VALUES(x)));
    const value *numerator = mk_lift_compute(l, MK_LOG, VALUES(x));
    return mk_lift_one(l, mk_lift_compute(l, MK_DIV, VALUES(numerator, mk_lift_compute(l, MK_LOG, VALUES(base)))));
}

static values arc_tangent(lifter *l, const call *c) {
    if (mk_lift_is_nil(mk_lift_nth(c->arguments, 1))) return unary(l, c);
    const value *y = argument(l, c, 0);
    return mk_lift_one(l, mk_lift_compute(l, MK_ATAN2, VALUES(y, argument(l, c, 1))));
}

static values convert_angle(lifter *l, const call *c) {
    const value *factor = mk_lift_float(l, !strcmp(c->builtin->name, "math.deg") ? 180 / M_PI : M_PI / 180);
    return mk_lift_one(l, mk_lift_compute(l, MK_MUL, VALUES(argument(l, c, 0), factor)));
}

static values integer_or_nil(lifter *l, const value *v, const void *unused) {
    (void)unused;
    if (!mk_lift_is_number(v) || !mk_is_scalar(v->node->type)) return mk_lift_one(l, &mk_lift_nil);
    if (is_integer(v)) return mk_lift_one(l, v);
    mk_node *real = mk_lift_hold_node(l, v->node, "real"), *is_whole = mk_lift_is_whole(l, real);
    const value *integer = mk_lift_data(l, mk_cast(l->b, real, &mk_int64), false);
    if (is_whole && is_whole->op == MK_CONSTANT) return mk_lift_one(l, is_whole->integer ? integer : &mk_lift_nil);
    branch arms = mk_lift_then(l, is_whole);
    mk_lift_else(l, &arms, VALUES(integer));
    return mk_lift_end(l, &arms, VALUES(&mk_lift_nil), NULL);
}

static values number_type(lifter *l, const value *v, const void *unused) {
    (void)unused;
    mk_lift_discard(l, v);
    if (!mk_lift_is_number(v) || !mk_is_scalar(v->node->type)) return mk_lift_one(l, &mk_lift_nil);
    const char *name = is_integer(v) ? "integer" : "float";
    return mk_lift_one(l, mk_lift_string(l, name, strlen(name)));
}

static values to_integer(lifter *l, const call *c) {
    return mk_lift_distribute(l, mk_lift_options(c->arguments.items), integer_or_nil, NULL);
}

static values type_of(lifter *l, const call *c) {
    return mk_lift_distribute(l, mk_lift_options(c->arguments.items), number_type, NULL);
}

static values unsigned_less(lifter *l, const call *c) {
    mk_node *operands[2];
    for (int i = 0; i < 2; i++)
        operands[i] = mk_cast(l->b, mk_lift_to_integer(l, c->arguments.items[i], "call math.ult on"), &mk_uint64);
    return mk_lift_one(l, mk_lift_data(l, mk_build(l->b, MK_LT, NULL, operands, 2), false));
}

const builtin mk_lift_math_library[] = {{"math.abs", unary, 1, 1, MK_ABS},
                                        {"math.sqrt", unary, 1, 1, MK_SQRT},
                                        {"math.exp", unary, 1, 1, MK_EXP},
                                        {"math.sin", unary, 1, 1, MK_SIN},
                                        {"math.cos", unary, 1, 1, MK_COS},
                                        {"math.tan", unary, 1, 1, MK_TAN},
                                        {"math.asin", unary, 1, 1, MK_ASIN},
                                        {"math.acos", unary, 1, 1, MK_ACOS},
                                        {"math.atan", arc_tangent, 1, 2, MK_ATAN},
                                        {"math.log", logarithm, 1, 2, MK_LOG},
                                        {"math.min", chain, 1, INT_MAX, MK_MIN},
                                        {"math.max", chain, 1, INT_MAX, MK_MAX},
                                        {"mk.minimum", passing_nan, 2, 2, MK_MIN},
                                        {"mk.maximum", passing_nan, 2, 2, MK_MAX},
                                        {"math.floor", round_to_integer, 1, 1, MK_FLOOR},
                                        {"math.ceil", round_to_integer, 1, 1, MK_CEIL},
                                        {"math.fmod", float_remainder, 2, 2, 0},
                                        {"math.modf", whole_and_fraction, 1, 1, 0},
                                        {"math.deg", convert_angle, 1, 1, 0},
                                        {"math.rad", convert_angle, 1, 1, 0},
                                        {"math.tointeger", to_integer, 1, 1, 0},
                                        {"math.type", type_of, 1, 1, 0},
                                        {"math.ult", unsigned_less, 2, 2, 0},
                                        /* Lua has these when it is built for compatibility with 5.3. */
                                        {"math.atan2", arc_tangent, 1, 2, MK_ATAN},
                                        {"math.pow", chain, 2, 2, MK_POW},
                                        {"math.sinh", unary, 1, 1, MK_SINH},
                                        {"math.cosh", unary, 1, 1, MK_COSH},
                                        {"math.tanh", unary, 1, 1, MK_TANH},
                                        {"math.log10", unary, 1, 1, MK_LOG10},
                                        {0}};
