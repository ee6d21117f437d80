/* The Lua module `cblas`, with which tests and benchmarks call any CBLAS library on buffers in the host's memory. */
#include <dlfcn.h>
#include <lauxlib.h>
#include <lua.h>
#include <string.h>

#define BUFFER "cblas.buffer"

typedef void (*any_function)(void);

static any_function target(lua_State *L) {
    void *address = lua_touserdata(L, lua_upvalueindex(1));
    any_function function;
    memcpy(&function, &address, sizeof function);
    return function;
}

static int integer_at(lua_State *L, int index) {
    return (int)luaL_checkinteger(L, index);
}
static double number_at(lua_State *L, int index) {
    return luaL_checknumber(L, index);
}
static void *pointer_at(lua_State *L, int index) {
    return luaL_checkudata(L, index, BUFFER);
}

static double part_at(lua_State *L, int index, int part) {
    if (!lua_istable(L, index)) return part == 1 ? number_at(L, index) : 0;
    lua_geti(L, index, part);
    double value = lua_tonumber(L, -1);
    lua_pop(L, 1);
    return value;
}

#define COMPLEX_AT(real, index) ((const real[]){(real)part_at(L, index, 1), (real)part_at(L, index, 2)})

static int push_complex(lua_State *L, double re, double im) {
    lua_createtable(L, 2, 0);
    lua_pushnumber(L, re);
    lua_seti(L, -2, 1);
    lua_pushnumber(L, im);
    lua_seti(L, -2, 2);
    return 1;
}

#include "peer_wrappers.h"

/* (path): the library's functions, by their names less "cblas_". */
static int open_library(lua_State *L) {
    void *library = dlopen(luaL_checkstring(L, 1), RTLD_NOW | RTLD_LOCAL);
    if (!library) return luaL_error(L, "%s", dlerror());
    lua_newtable(L);
    for (const luaL_Reg *wrapper = wrappers; wrapper->name; wrapper++) {
        void *address = dlsym(library, lua_pushfstring(L, "cblas_%s", wrapper->name));
        if (!address) return luaL_error(L, "%s", dlerror());
        lua_pop(L, 1);
        lua_pushlightuserdata(L, address);
        lua_pushcclosure(L, wrapper->func, 1);
        lua_setfield(L, -2, wrapper->name);
    }
    return 1;
}

/* (string): a buffer that holds its bytes. */
static int new_buffer(lua_State *L) {
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    memcpy(lua_newuserdatauv(L, size, 0), bytes, size);
    luaL_setmetatable(L, BUFFER);
    return 1;
}

static int buffer_bytes(lua_State *L) {
    lua_pushlstring(L, pointer_at(L, 1), lua_rawlen(L, 1));
    return 1;
}

int luaopen_cblas(lua_State *L);

int luaopen_cblas(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"open", open_library}, {"buffer", new_buffer}, {"bytes", buffer_bytes}, {NULL, NULL}};
    luaL_newmetatable(L, BUFFER);
    luaL_newlib(L, functions);
    return 1;
}
