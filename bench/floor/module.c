/* A floor as a Lua module. The loops are here, so that Lua's cost is in none of them. */
#include <lauxlib.h>
#include <lua.h>
#include <stdlib.h>

#include "floor.h"

static int open_device(lua_State *L) {
    floor_open(luaL_checkstring(L, 1), luaL_checkstring(L, 2));
    return 0;
}

/* (count, step): the scalar grows by `step` at each launch. */
static int launch(lua_State *L) {
    lua_Integer count = luaL_checkinteger(L, 1);
    float step = (float)luaL_checknumber(L, 2);
    for (lua_Integer i = 0; i < count; i++) floor_launch(2 + (float)i * step);
    floor_wait();
    return 0;
}

static int launch_and_wait(lua_State *L) {
    for (lua_Integer count = luaL_checkinteger(L, 1); count > 0; count--) {
        floor_launch(2);
        floor_wait();
    }
    return 0;
}

static int launch_and_read(lua_State *L) {
    for (lua_Integer count = luaL_checkinteger(L, 1); count > 0; count--) {
        floor_launch(2);
        floor_first_y();
    }
    return 0;
}

static int upload(lua_State *L) {
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    floor_upload(bytes, size);
    return 0;
}

/* Into new memory, as a new string is. Takes the size of the last upload, and returns the last byte. */
static int download(lua_State *L) {
    size_t size = (size_t)luaL_checkinteger(L, 1);
    unsigned char *bytes = size ? malloc(size) : NULL;
    if (!bytes) return luaL_error(L, "cannot allocate %I bytes", (lua_Integer)size);
    floor_download(bytes, size);
    lua_pushinteger(L, bytes[size - 1]);
    free(bytes);
    return 1;
}

int luaopen_floor(lua_State *L);

int luaopen_floor(lua_State *L) {
    static const luaL_Reg functions[] = {{"open", open_device},
                                         {"launch", launch},
                                         {"launch_and_wait", launch_and_wait},
                                         {"launch_and_read", launch_and_read},
                                         {"upload", upload},
                                         {"download", download},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    lua_pushinteger(L, FLOOR_ITEMS);
    lua_setfield(L, -2, "items");
    return 1;
}
