/* The Lua module `cblas`, with which tests and benchmarks call any CBLAS library on buffers in the host's memory. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define BUFFER_CLASS "cblas.buffer"
#include "peer.h"

typedef void (*any_function)(void);

static any_function target(lua_State *L) {
    void *address = lua_touserdata(L, lua_upvalueindex(1));
    any_function function;
    memcpy(&function, &address, sizeof function);
    return function;
}

static void upload(lua_State *L, buffer *own, const char *bytes) {
    enum { CACHE_LINE = 64 };
    if (posix_memalign(&own->memory, CACHE_LINE, own->size + 1) != 0) luaL_error(L, "not enough memory");
    memcpy(own->memory, bytes, own->size);
}

static void download(lua_State *L, const buffer *own, void *bytes) {
    (void)L;
    memcpy(bytes, own->memory, own->size);
}

static void release(void *memory) {
    free(memory);
}

static int wait_for_work(lua_State *L) {
    (void)L;
    return 0;
}

#include "cblas_wrappers.h"

/* (path) */
static int open_library(lua_State *L) {
    void *library = dlopen(luaL_checkstring(L, 1), RTLD_NOW | RTLD_LOCAL);
    if (!library) return luaL_error(L, "%s", dlerror());
    push_library(L);
    for (const luaL_Reg *wrapper = wrappers; wrapper->name; wrapper++) {
        void *address = dlsym(library, symbols[wrapper - wrappers]);
        if (!address) return luaL_error(L, "%s", dlerror());
        lua_pushlightuserdata(L, address);
        lua_pushcclosure(L, wrapper->func, 1);
        lua_setfield(L, -2, wrapper->name);
    }
    return 1;
}

int luaopen_cblas(lua_State *L);

int luaopen_cblas(lua_State *L) {
    return push_module(L, open_library);
}
