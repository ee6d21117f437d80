/* libmoonkern_cblas.so: Netlib's CBLAS. One Lua state serves all threads, a call at a time. */
#include <fenv.h>
#include <lauxlib.h>
#include <lua.h>
#include <math.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "embed.h"
#include "memory.h"

#define EXPORTED __attribute__((visibility("default")))

/* Netlib's handlers renumber the parameters while the first is set. Ours are numbered as the caller sees them. */
EXPORTED int RowMajorStrg, CBLAS_CallFromC;

EXPORTED void cblas_xerbla(int position, const char *routine, const char *format, ...);
EXPORTED float cblas_scabs1(const float *z);
EXPORTED double cblas_dcabs1(const double *z);

void cblas_xerbla(int position, const char *routine, const char *format, ...) {
    va_list values;
    va_start(values, format);
    if (position) fprintf(stderr, "moonkern: parameter %d of %s is wrong\n", position, routine);
    vfprintf(stderr, format, values);
    va_end(values);
}

float cblas_scabs1(const float *z) {
    return fabsf(z[0]) + fabsf(z[1]);
}
double cblas_dcabs1(const double *z) {
    return fabs(z[0]) + fabs(z[1]);
}

typedef struct {
    double re, im;
} number;

/* The parameters of each kind, in their order. */
typedef struct {
    const char *symbol, *routine, *letter;
    const char *kinds; /* 'i', 's' or 'p' for each parameter */
    int integer_count, scalar_count;
    int key[10]; /* the symbol's number, and then the flags, sizes and steps */
    number scalars[2];
    const void *pointers[MK_CBLAS_POINTERS];
} call;

enum { PREPARE = 1, PLANS, PLAN };            /* on the stack, which between calls has only the first two */
enum { ON_POINTERS = 1, STAGING, ON_STAGED }; /* in a `moonkern.served_plan` */

static int open_state(lua_State *L) {
    luaL_requiref(L, "moonkern", luaopen_moonkern, false);
    mk_require_embedded(L, "moonkern.blas.serve");
    mk_push_program_memory(L);
    const char *device = getenv("MOONKERN_DEVICE");
    lua_pushboolean(L, device && *device);
    lua_call(L, 2, PLANS);
    return PLANS;
}

/* CBLAS has no way to return a failure, and a result that was never computed must not pass for one. */
static _Noreturn void stop(const char *routine, const char *reason) {
    fprintf(stderr, "moonkern: %s failed: %s\n", routine, reason);
    abort();
}

static void push_scalar(lua_State *L, number value) {
    if (value.im == 0) {
        lua_pushnumber(L, value.re);
        return;
    }
    lua_createtable(L, 2, 0);
    lua_pushnumber(L, value.re);
    lua_rawseti(L, -2, 1);
    lua_pushnumber(L, value.im);
    lua_rawseti(L, -2, 2);
}

static void call_lua(lua_State *L, const call *c, int arguments, int results) {
    if (lua_pcall(L, arguments, results, 0)) stop(c->symbol, lua_tostring(L, -1));
}

static int push_parameters(lua_State *L, const call *c) {
    int integers = 0, scalars = 0, pointers = 0;
    for (const char *kind = c->kinds; *kind; kind++) {
        if (*kind == 'i') lua_pushinteger(L, c->key[++integers]);
        if (*kind == 's') push_scalar(L, c->scalars[scalars++]);
        if (*kind == 'p') lua_pushlightuserdata(L, (void *)c->pointers[pointers++]);
    }
    return integers + scalars + pointers;
}

static void push_key(lua_State *L, const call *c) {
    lua_pushlstring(L, (const char *)c->key, (size_t)(1 + c->integer_count) * sizeof *c->key);
}

static void push_plan(lua_State *L, const call *c) {
    push_key(L, c);
    if (lua_rawget(L, PLANS) != LUA_TNIL) return;
    lua_copy(L, PREPARE, PLAN);
    push_key(L, c);
    lua_pushstring(L, c->routine);
    lua_pushstring(L, c->letter);
    call_lua(L, c, 3 + push_parameters(L, c), 1);
}

/* Leaves the position of a wrong parameter, and the parts of the result. */
static void run_plan(lua_State *L, const call *c) {
    lua_rawgeti(L, PLAN, STAGING);
    const mk_cblas_staging *staging = lua_touserdata(L, -1);
    bool may_lack_arrays = c->scalar_count && c->scalars[0].re == 0 && c->scalars[0].im == 0; /* alpha is 0 */
    if (staging && !may_lack_arrays && mk_stage(staging, c->pointers)) {
        lua_rawgeti(L, PLAN, ON_STAGED);
        for (int k = 0; k < c->scalar_count; k++) push_scalar(L, c->scalars[k]);
        call_lua(L, c, c->scalar_count, 3);
        mk_unstage(staging, c->pointers);
    } else {
        lua_rawgeti(L, PLAN, ON_POINTERS);
        call_lua(L, c, push_parameters(L, c), 3);
    }
}

/* Frees the lock before the program's own handler can run. */
static number serve(const call *c) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static lua_State *L;
    fenv_t callers;
    /* Vector code works out both sides of a choice, and the one that it drops may overflow. */
    bool has_traps = fegetexcept() && !feholdexcept(&callers);
    pthread_mutex_lock(&lock);
    if (!L) {
        L = luaL_newstate();
        if (!L || !lua_checkstack(L, 2 * LUA_MINSTACK)) stop(c->symbol, "out of memory");
        lua_pushcfunction(L, open_state);
        call_lua(L, c, 0, PLANS);
    }
    push_plan(L, c);
    run_plan(L, c);
    int wrong = (int)lua_tointeger(L, -3);
    number result = {lua_tonumber(L, -2), lua_tonumber(L, -1)};
    lua_settop(L, PLANS);
    if (wrong) RowMajorStrg = 0;
    pthread_mutex_unlock(&lock);
    if (has_traps) fesetenv(&callers);
    if (wrong) cblas_xerbla(wrong, c->symbol, "");
    return result;
}

#include "library_wrappers.h"
