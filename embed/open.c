/* luaopen_moonkern. The library's Lua runs with globals, libraries and modules of its own. So it needs none of the
 * host's, and scripts reach only a copy of its face: not `debug`, nor the functions that exempt its kernels from the
 * limits. */
#include <dlfcn.h>
#include <lualib.h>

#include "bind/embedded.h"
#include "embed.h"

int luaopen_moonkern_core(lua_State *L);
/* The CBLAS library leaves it out. */
__attribute__((weak)) int luaopen_moonkern_codecs(lua_State *L);

enum { STATE = 1, MODULES, GLOBALS }; /* places on the stack, while it opens */
static const char require_key, face_key;

/* Its upvalues are the modules and the globals. */
static int require(lua_State *L) {
    const char *name = luaL_checkstring(L, 1);
    if (lua_getfield(L, lua_upvalueindex(1), name) != LUA_TNIL) return 1;
    const char *stem = luaL_gsub(L, name, ".", "/");
    const mk_embedded_file *file = mk_find_embedded(mk_embedded_files, lua_pushfstring(L, "lua/%s.lua", stem));
    if (!file) file = mk_find_embedded(mk_embedded_files, lua_pushfstring(L, "lua/%s/init.lua", stem));
    if (!file) return luaL_error(L, "the library has no module %s", name);
    const char *chunk_name = lua_pushfstring(L, "%c%s", MK_EMBEDDED_MARK, file->path);
    if (luaL_loadbufferx(L, (const char *)file->text, file->size, chunk_name, "t") != LUA_OK) return lua_error(L);
    lua_pushvalue(L, lua_upvalueindex(2));
    lua_setupvalue(L, -2, 1);
    lua_pushvalue(L, 1);
    lua_pushvalue(L, -3);
    lua_call(L, 2, 1);
    if (lua_isnil(L, -1)) lua_pushboolean(L, true);
    lua_pushvalue(L, -1);
    lua_setfield(L, lua_upvalueindex(1), name);
    return 1;
}

void mk_require_embedded(lua_State *L, const char *name) {
    lua_rawgetp(L, LUA_REGISTRYINDEX, &require_key);
    lua_pushstring(L, name);
    lua_call(L, 1, 1);
}

/* luaopen_base fills whichever table the registry has as the globals. */
static void open_base(lua_State *L) {
    lua_pushglobaltable(L);
    lua_pushvalue(L, GLOBALS);
    lua_rawseti(L, LUA_REGISTRYINDEX, LUA_RIDX_GLOBALS);
    lua_pushcfunction(L, luaopen_base);
    int status = lua_pcall(L, 0, 1, 0);
    lua_insert(L, -2);
    lua_rawseti(L, LUA_REGISTRYINDEX, LUA_RIDX_GLOBALS);
    if (status != LUA_OK) lua_error(L);
    lua_pop(L, 1);
}

static const luaL_Reg libraries[] = {{"string", luaopen_string}, {"table", luaopen_table},
                                     {"math", luaopen_math},     {"coroutine", luaopen_coroutine},
                                     {"utf8", luaopen_utf8},     {"debug", luaopen_debug}};

/* Strings have one metatable, which opening their library replaces. */
static void open_libraries(lua_State *L) {
    lua_pushliteral(L, "");
    bool had_metatable = lua_getmetatable(L, -1);
    for (size_t i = 0; i < MK_COUNT(libraries); i++) {
        lua_pushcfunction(L, libraries[i].func);
        lua_call(L, 0, 1);
        lua_setfield(L, GLOBALS, libraries[i].name);
    }
    if (had_metatable) {
        lua_setmetatable(L, -2);
    } else {
        lua_pushcfunction(L, luaopen_string);
        lua_call(L, 0, 0);
    }
    lua_pop(L, 1);
}

/* What is the host's business stays the host's: its `print` and its globals. */
static void look_through_to_host(lua_State *L) {
    static const char *const names[] = {"print", "dofile", "loadfile"};
    for (size_t i = 0; i < MK_COUNT(names); i++) {
        lua_pushnil(L);
        lua_setfield(L, GLOBALS, names[i]);
    }
    lua_pushglobaltable(L);
    lua_setfield(L, GLOBALS, LUA_GNAME);
    lua_createtable(L, 0, 1);
    lua_pushglobaltable(L);
    lua_setfield(L, -2, "__index");
    lua_setmetatable(L, GLOBALS);
    lua_createtable(L, 0, 1);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    lua_setfield(L, -2, "loaded");
    lua_setfield(L, GLOBALS, "package");
}

/* The core registers its parts among the loaded modules, and learns there which functions are Lua's own. So meanwhile
 * the registry has a table that shows the host's modules, and the library's where the host has none. */
static void open_core(lua_State *L) {
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    int loaded = lua_gettop(L);
    for (size_t i = 0; i <= MK_COUNT(libraries); i++) {
        const char *name = i ? libraries[i - 1].name : LUA_GNAME;
        lua_getfield(L, loaded, name);
        if (lua_isnil(L, -1)) (i ? (void)lua_getfield(L, GLOBALS, name) : lua_pushvalue(L, GLOBALS));
        lua_setfield(L, MODULES, name);
        lua_settop(L, loaded);
    }
    lua_pushvalue(L, MODULES);
    lua_setfield(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    lua_pushcfunction(L, luaopen_moonkern_core);
    int status = lua_pcall(L, 0, 1, 0);
    lua_insert(L, loaded);
    lua_setfield(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    if (status != LUA_OK) lua_error(L);
    lua_getfield(L, -1, "wait");
    lua_getupvalue(L, -1, 1);
    lua_replace(L, STATE);
    lua_pop(L, 1);
    lua_setfield(L, MODULES, "moonkern.core");
}

static void install_require(lua_State *L, mk_state *state) {
    lua_pushvalue(L, MODULES);
    lua_pushvalue(L, GLOBALS);
    lua_pushcclosure(L, require, 2);
    lua_pushvalue(L, -1);
    lua_setfield(L, GLOBALS, "require");
    lua_pushvalue(L, -1);
    lua_rawseti(L, LUA_REGISTRYINDEX, state->require);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &require_key);
}

/* Threads, devices and compiled programs outlast every state, so a plug-in that holds this code must stay loaded. */
static void pin_own_code(void) {
    Dl_info own;
    if (dladdr(&face_key, &own) && !dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE))
        dlerror(); /* it is in the program itself */
}

int luaopen_moonkern(lua_State *L) {
    luaL_checkversion(L);
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, &face_key) != LUA_TNIL) return 1;
    pin_own_code();
    lua_settop(L, 0);
    lua_pushnil(L);
    lua_newtable(L);
    lua_newtable(L);
    /* It is made before the core's state, and so is finalised after it. */
    mk_lender *lender = mk_push_lender(L);
    luaL_ref(L, LUA_REGISTRYINDEX);
    open_base(L);
    open_libraries(L);
    open_core(L);
    look_through_to_host(L);

    mk_state *state = lua_touserdata(L, STATE);
    state->embedded_files = mk_embedded_files;
    state->lender = lender;
    state->take_back = mk_take_tensors_back;
    install_require(L, state);
    if (luaopen_moonkern_codecs) {
        luaopen_moonkern_codecs(L);
        lua_setfield(L, MODULES, "moonkern.codecs");
    }
    mk_require_embedded(L, "moonkern.face");
    lua_pushvalue(L, STATE);
    mk_accept_host_calls(L);
    lua_pushvalue(L, -1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &face_key);
    return 1;
}
