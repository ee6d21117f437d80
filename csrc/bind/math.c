/* `moonkern.core.math`: the C library's functions that Lua's `math` lacks, and rounding to the narrow floats. The
 * intrinsics run on these when they are called on the host. */
#include <complex.h>
#include <math.h>

#include "bind/bind.h"

// clang-format off
#define UNARY(X) \
    X(acosh) X(asinh) X(atanh) X(cbrt) X(cosh) X(erf) X(erfc) X(exp2) X(expm1) X(log10) X(log1p) X(log2) X(rint) \
    X(round) X(sinh) X(tanh) X(tgamma) X(trunc)
#define BINARY(X) X(copysign) X(hypot)
#define COMPLEX(X) X(ccos) X(ccosh) X(cexp) X(clog) X(csin) X(csinh) X(csqrt) X(ctan) X(ctanh)
// clang-format on

static int push_real(lua_State *L, double value) {
    lua_pushnumber(L, value);
    return 1;
}

/* A complex number crosses as two numbers. */
static double complex check_complex(lua_State *L, int index) {
    union {
        double parts[2];
        double complex whole;
    } value = {{luaL_checknumber(L, index), luaL_checknumber(L, index + 1)}};
    return value.whole;
}

static int push_complex(lua_State *L, double complex value) {
    return push_real(L, creal(value)) + push_real(L, cimag(value));
}

#define DEFINE(name, result)               \
    static int call_##name(lua_State *L) { \
        return result;                     \
    }
#define DEFINE_UNARY(name) DEFINE(name, push_real(L, name(luaL_checknumber(L, 1))))
#define DEFINE_BINARY(name) DEFINE(name, push_real(L, name(luaL_checknumber(L, 1), luaL_checknumber(L, 2))))
#define DEFINE_COMPLEX(name) DEFINE(name, push_complex(L, name(check_complex(L, 1))))
UNARY(DEFINE_UNARY)
BINARY(DEFINE_BINARY)
COMPLEX(DEFINE_COMPLEX)
DEFINE(fma, push_real(L, fma(luaL_checknumber(L, 1), luaL_checknumber(L, 2), luaL_checknumber(L, 3))))
DEFINE(cpow, push_complex(L, cpow(check_complex(L, 1), check_complex(L, 3))))
DEFINE(cdiv, push_complex(L, check_complex(L, 1) / check_complex(L, 3)))

/* Plain lgamma writes a global variable, and states may run on several threads. */
static int call_lgamma(lua_State *L) {
    int sign;
    return push_real(L, lgamma_r(luaL_checknumber(L, 1), &sign));
}

static int mul_hi(lua_State *L) {
    lua_pushinteger(L, (lua_Integer)((mk_wide)luaL_checkinteger(L, 1) * luaL_checkinteger(L, 2) >> 64));
    return 1;
}

/* An integer is rounded once, not by way of a double. */
static int to_float32(lua_State *L) {
    return push_real(L, lua_isinteger(L, 1) ? (float)lua_tointeger(L, 1) : (float)luaL_checknumber(L, 1));
}

static int float16_bits(lua_State *L) {
    lua_pushinteger(L, mk_float16_bits(luaL_checknumber(L, 1)));
    return 1;
}

static int float16_value(lua_State *L) {
    return push_real(L, mk_float16_value((uint16_t)luaL_checkinteger(L, 1)));
}

void mk_open_math(lua_State *L) {
#define ENTRY(name) {#name, call_##name},
    static const luaL_Reg functions[] = {{"mul_hi", mul_hi},
                                         {"to_float32", to_float32},
                                         {"float16_bits", float16_bits},
                                         {"float16_value", float16_value},
                                         UNARY(ENTRY) BINARY(ENTRY) COMPLEX(ENTRY) ENTRY(fma) ENTRY(cpow) ENTRY(cdiv)
                                             ENTRY(lgamma){NULL, NULL}};
    mk_define_module(L, "moonkern.core.math", functions);
}
