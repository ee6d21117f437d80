/* libmoonkern_cblas.so: Netlib's CBLAS on the default device. One Lua state serves all threads, a call at a time. */
#include <lauxlib.h>
#include <lua.h>
#include <math.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "embed.h"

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

/* Runs of bytes in the caller's memory. With a negative step the first lies last. */
typedef struct {
    char *first;
    lua_Integer count, length, step;
} runs;

static char *check_pointer(lua_State *L) {
    char *pointer = lua_touserdata(L, 1);
    if (!pointer) luaL_error(L, "an array is a null pointer");
    assert(pointer);
    return pointer;
}

static runs check_runs(lua_State *L) {
    runs all = {check_pointer(L), luaL_checkinteger(L, 2), luaL_checkinteger(L, 3), luaL_checkinteger(L, 4)};
    if (all.step < 0) all.first -= (all.count - 1) * all.step;
    return all;
}

/* (pointer, size) */
static int read_bytes(lua_State *L) {
    lua_pushlstring(L, check_pointer(L), (size_t)luaL_checkinteger(L, 2));
    return 1;
}

/* (pointer, bytes) */
static int write_bytes(lua_State *L) {
    size_t size;
    const char *bytes = luaL_checklstring(L, 2, &size);
    memcpy(check_pointer(L), bytes, size);
    return 0;
}

typedef struct {
    runs all;
    bool is_upload;
    lua_Integer part; /* 1 or -1 brings back only a square's upper or lower triangle */
} crossing;

static void move(lua_State *L, mk_state *state, const crossing *c, lua_Integer offset, lua_Integer size, char *bytes) {
    mk_storage *storage = mk_check_array(L, state, 1)->storage;
    if (c->is_upload ? !mk_storage_write(storage, (size_t)offset, (size_t)size, bytes, &state->error)
                     : !mk_storage_read(storage, (size_t)offset, (size_t)size, bytes, &state->error))
        mk_raise(L);
}

/* Runs with gaps pass through a buffer that the cache holds: fresh pages for all would cost more than the transfer. */
static void cross(lua_State *L, mk_state *state, void *data) {
    enum { BUFFER_BYTES = 1 << 20 };
    const crossing *c = data;
    runs all = c->all;
    if (!c->part && (all.count == 1 || all.step == all.length)) {
        move(L, state, c, 0, all.count * all.length, all.first);
        return;
    }
    lua_Integer most = MK_MIN(all.count, BUFFER_BYTES / all.length + 1), element = all.length / all.count;
    char *buffer = lua_newuserdatauv(L, (size_t)(most * all.length), 0);
    for (lua_Integer first = 0; first < all.count; first += most) {
        lua_Integer count = MK_MIN(most, all.count - first);
        if (!c->is_upload) move(L, state, c, first * all.length, count * all.length, buffer);
        for (lua_Integer i = first; i < first + count; i++) {
            lua_Integer from = c->part > 0 ? i * element : 0, to = c->part < 0 ? (i + 1) * element : all.length;
            char *theirs = all.first + i * all.step + from, *ours = buffer + (i - first) * all.length + from;
            memcpy(c->is_upload ? ours : theirs, c->is_upload ? theirs : ours, (size_t)(to - from));
        }
        if (c->is_upload) move(L, state, c, first * all.length, count * all.length, buffer);
    }
}

/* (pointer, count, length, step, array, part): the array is a new one, with the runs end to end. It is filled from them
 * if there is no part, and else they are from it. */
static int copy_runs(lua_State *L) {
    crossing c = {check_runs(L), lua_isnoneornil(L, 6), luaL_optinteger(L, 6, 0)};
    return mk_call_for_host(L, cross, &c, 5, 0) == LUA_OK ? 0 : lua_error(L);
}

/* (pointer, count, length, step, type, size, is_written): a matrix over the runs themselves. Nothing if they are
 * misaligned, or overlap each other or an array that is written. */
static int borrow_runs(lua_State *L) {
    runs all = check_runs(L);
    lua_Integer size = luaL_checkinteger(L, 6);
    moonkern_view view = {all.first, .type = luaL_checkstring(L, 5), .rank = 2, .shape = {all.count, all.length / size},
                          .strides = {all.step, size}};
    if (all.count > 1 && !all.step) return 0;
    return moonkern_wrap(L, &view, lua_toboolean(L, 7) ? MOONKERN_READ | MOONKERN_WRITE : MOONKERN_READ, NULL, NULL) ==
           LUA_OK;
}

/* (arrays...): ends the loans. An array that lies within another shares its storage, and so its loan. */
static int give_back(lua_State *L) {
    for (int i = lua_gettop(L); i >= 1; i--) {
        mk_array_object *object = lua_touserdata(L, i);
        bool is_shared = false;
        for (int other = 1; other < i; other++)
            is_shared |= ((mk_array_object *)lua_touserdata(L, other))->array.storage == object->array.storage;
        if (is_shared)
            mk_close_array_object(object);
        else if (moonkern_unwrap(L, i) != LUA_OK)
            return lua_error(L);
    }
    return 0;
}

/* Gives the function that serves every call. */
static int open_state(lua_State *L) {
    luaL_requiref(L, "moonkern", luaopen_moonkern, false);
    mk_require_embedded(L, "moonkern.blas.serve");
    static const luaL_Reg functions[] = {{"read", read_bytes},    {"write", write_bytes},   {"copy", copy_runs},
                                         {"borrow", borrow_runs}, {"give_back", give_back}, {NULL, NULL}};
    lua_newtable(L);
    luaL_setfuncs(L, functions, 0);
    lua_call(L, 1, 1);
    return 1;
}

/* CBLAS has no way to return a failure, and a result that was never computed must not pass for one. */
static _Noreturn void stop(const char *routine, const char *reason) {
    fprintf(stderr, "moonkern: %s failed: %s\n", routine, reason);
    abort();
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static lua_State *shared; /* between calls, its stack holds only the serving function */

/* Takes the lock, and starts a call. */
static lua_State *begin(const char *routine, const char *letter) {
    pthread_mutex_lock(&lock);
    if (!shared) {
        shared = luaL_newstate();
        if (!shared || !lua_checkstack(shared, 2 * LUA_MINSTACK)) stop(routine, "out of memory");
        lua_pushcfunction(shared, open_state);
        if (lua_pcall(shared, 0, 1, 0)) stop(routine, lua_tostring(shared, -1));
    }
    lua_pushvalue(shared, 1);
    lua_pushstring(shared, routine);
    lua_pushstring(shared, letter);
    return shared;
}

static void push_complex(lua_State *L, double re, double im) {
    if (im == 0) {
        lua_pushnumber(L, re);
        return;
    }
    lua_createtable(L, 2, 0);
    lua_pushnumber(L, re);
    lua_rawseti(L, -2, 1);
    lua_pushnumber(L, im);
    lua_rawseti(L, -2, 2);
}

typedef struct {
    double re, im;
} outcome;

/* Makes the call, and frees the lock before the program's own handler can run. */
static outcome finish(lua_State *L, const char *symbol) {
    if (lua_pcall(L, lua_gettop(L) - 2, 3, 0)) stop(symbol, lua_tostring(L, -1));
    int wrong = (int)lua_tointeger(L, 2);
    outcome result = {lua_tonumber(L, 3), lua_tonumber(L, 4)};
    lua_settop(L, 1);
    if (wrong) RowMajorStrg = 0;
    pthread_mutex_unlock(&lock);
    if (wrong) cblas_xerbla(wrong, symbol, "");
    return result;
}

#include "library_wrappers.h"
