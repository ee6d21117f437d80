/* A Lua interpreter that holds the core, with the wrappers of faults.c and driver.c in front of what the core calls.
 *
 *     host SCRIPT [arguments...]      host -e TEXT
 */
#include <lauxlib.h>
#include <lualib.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "faults.h"
#include "runtime/program.h"

int luaopen_moonkern_core(lua_State *L);
static lua_State *new_state(void);

static lua_Alloc usual_allocator;

static void *allocate(void *data, void *block, size_t old_size, size_t size) {
    bool grows = size > (block ? old_size : 0);
    return grows && faults_strike(FAULT_LUA) ? NULL : usual_allocator(data, block, old_size, size);
}

/* host.failing(kind, first, last, fn): how many calls there were, and then as pcall(fn) with one result. */
static int call_failing(lua_State *L) {
    static const char *const kinds[] = {"none", "memory", "lua", "driver", "disk", "kill", NULL};
    lua_settop(L, 4);
    faults_arm((fault_kind)luaL_checkoption(L, 1, NULL, kinds), luaL_checkinteger(L, 2), luaL_checkinteger(L, 3));
    int status = lua_pcall(L, 0, 1, 0);
    lua_pushinteger(L, faults_disarm());
    lua_pushboolean(L, status == LUA_OK);
    lua_rotate(L, -3, 2);
    return 3;
}

/* host.noted(): the calls that came from new stacks, when `first` was last 0. */
static int list_noted(lua_State *L) {
    size_t count;
    const long *calls = faults_noted(&count);
    lua_newtable(L);
    for (size_t i = 0; i < count; i++) {
        lua_pushinteger(L, calls[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 1;
}

/* host.live(): the product's blocks of memory, and its OpenCL objects, as text. It first empties the memory cache. */
static int count_live(lua_State *L) {
    for (size_t i = 0; mk_device_at(i); i++) mk_forget_programs(mk_device_at(i));
    lua_pushfstring(L, "%d blocks and %d OpenCL objects", (int)live_blocks, (int)live_driver_objects);
    return 1;
}

/* host.isolated(text): runs it in a new state, and closes that. Returns whether it ran, and its result or error. */
static int run_isolated(lua_State *L) {
    const char *text = luaL_checkstring(L, 1);
    lua_State *own = new_state();
    lua_pushboolean(L, luaL_loadstring(own, text) == LUA_OK && lua_pcall(own, 0, 1, 0) == LUA_OK);
    lua_pushstring(L, lua_tostring(own, -1));
    lua_close(own);
    return 2;
}

/* host.alarm(seconds): SIGALRM ends the process then, unless this is called again. */
static int set_alarm(lua_State *L) {
    alarm((unsigned)luaL_checkinteger(L, 1));
    return 0;
}

/* host.enter(folder) */
static int enter_folder(lua_State *L) {
    return luaL_fileresult(L, chdir(luaL_checkstring(L, 1)) == 0, NULL);
}

static int open_host(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"failing", call_failing}, {"noted", list_noted},   {"live", count_live}, {"isolated", run_isolated},
        {"alarm", set_alarm},      {"enter", enter_folder}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}

static lua_State *new_state(void) {
    lua_State *L = luaL_newstate();
    if (!L) abort();
    usual_allocator = lua_getallocf(L, NULL);
    lua_setallocf(L, allocate, NULL);
    luaL_openlibs(L);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    luaL_setfuncs(L, (const luaL_Reg[]){{"moonkern.core", luaopen_moonkern_core}, {"host", open_host}, {NULL, NULL}},
                  0);
    lua_pop(L, 1);
    return L;
}

static int add_traceback(lua_State *L) {
    luaL_traceback(L, L, luaL_tolstring(L, 1, NULL), 1);
    return 1;
}

int main(int count, char **words) {
    if (count < 2) return EXIT_FAILURE;
    hides_float64 = getenv("MOONKERN_HIDE_FLOAT64");
    lua_State *L = new_state();
    lua_gc(L, LUA_GCGEN, 0, 0); /* as in lua5.4; isolated states are incremental */
    lua_newtable(L);
    for (int i = 0; i < count; i++) {
        lua_pushstring(L, words[i]);
        lua_rawseti(L, -2, i - 1);
    }
    lua_setglobal(L, "arg");
    lua_pushcfunction(L, add_traceback);
    int status = count > 2 && !strcmp(words[1], "-e") ? luaL_loadstring(L, words[2]) : luaL_loadfile(L, words[1]);
    if (status == LUA_OK) status = lua_pcall(L, 0, 0, 1);
    if (status != LUA_OK) fprintf(stderr, "%s\n", lua_tostring(L, -1));
    lua_close(L);
    return status == LUA_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
