/* What the Lua modules that call other BLAS libraries share. Each one's `open` gives a table of CBLAS's functions, by
 * their names less "cblas_", with `buffer(string)`, `bytes(buffer)` and `wait()`. */
#ifndef MK_CBLAS_PEER_H
#define MK_CBLAS_PEER_H

#include <lauxlib.h>
#include <lua.h>

static int integer_at(lua_State *L, int index) {
    return (int)luaL_checkinteger(L, index);
}
static double number_at(lua_State *L, int index) {
    return luaL_checknumber(L, index);
}

static double part_at(lua_State *L, int index, int part) {
    if (!lua_istable(L, index)) return part == 1 ? number_at(L, index) : 0;
    lua_geti(L, index, part);
    double value = lua_tonumber(L, -1);
    lua_pop(L, 1);
    return value;
}

#define PARTS_AT(real, index) (real) part_at(L, index, 1), (real)part_at(L, index, 2)

static int push_complex(lua_State *L, double re, double im) {
    lua_createtable(L, 2, 0);
    lua_pushnumber(L, re);
    lua_seti(L, -2, 1);
    lua_pushnumber(L, im);
    lua_seti(L, -2, 2);
    return 1;
}

typedef struct {
    void *memory; /* as its library knows it */
    size_t size;
} buffer;

/* Each module defines these. The first gives an empty buffer its memory. */
static void upload(lua_State *L, buffer *own, const char *bytes);
static void download(lua_State *L, const buffer *own, void *bytes);
static void release(void *memory);
static int wait_for_work(lua_State *L);

static void *pointer_at(lua_State *L, int index) {
    return ((buffer *)luaL_checkudata(L, index, BUFFER_CLASS))->memory;
}

static int new_buffer(lua_State *L) {
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    buffer *own = lua_newuserdatauv(L, sizeof *own, 0);
    *own = (buffer){NULL, size};
    luaL_setmetatable(L, BUFFER_CLASS);
    upload(L, own, bytes);
    return 1;
}

static int buffer_bytes(lua_State *L) {
    const buffer *own = luaL_checkudata(L, 1, BUFFER_CLASS);
    luaL_Buffer bytes;
    download(L, own, luaL_buffinitsize(L, &bytes, own->size));
    luaL_pushresultsize(&bytes, own->size);
    return 1;
}

static int close_buffer(lua_State *L) {
    buffer *own = luaL_checkudata(L, 1, BUFFER_CLASS);
    if (own->memory) release(own->memory);
    *own = (buffer){0};
    return 0;
}

/* Pushes what `open` returns, but for the routines. */
static void push_library(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"buffer", new_buffer}, {"bytes", buffer_bytes}, {"wait", wait_for_work}, {NULL, NULL}};
    luaL_newlib(L, functions);
}

static int push_module(lua_State *L, lua_CFunction open) {
    static const luaL_Reg metamethods[] = {{"__gc", close_buffer}, {"__close", close_buffer}, {NULL, NULL}};
    luaL_newmetatable(L, BUFFER_CLASS);
    luaL_setfuncs(L, metamethods, 0);
    lua_newtable(L);
    lua_pushcfunction(L, open);
    lua_setfield(L, -2, "open");
    return 1;
}

#endif
