#include "bind/bind.h"

#include <string.h>

int mk_push_text(lua_State *L, mk_state *state) {
    if (state->text.failed) mk_fail_memory(&state->error, "not enough memory");
    if (state->error.status) return mk_raise(L);
    size_t length = state->text.length;
    state->text.length = 0; /* a failed push must leave nothing for the next writer */
    lua_pushlstring(L, state->text.data, length);
    mk_text_free(&state->text);
    return 1;
}

void mk_push_integers(lua_State *L, const int64_t *items, int count) {
    lua_createtable(L, count, 0);
    for (int i = 0; i < count; i++) {
        lua_pushinteger(L, items[i]);
        lua_rawseti(L, -2, i + 1);
    }
}

/* Pops the field's value. */
static void set_only_metafield(lua_State *L, const char *key) {
    lua_createtable(L, 0, 1);
    lua_insert(L, -2);
    lua_setfield(L, -2, key);
    lua_setmetatable(L, -2);
}

void mk_push_weak_table(lua_State *L, const char *mode) {
    lua_newtable(L);
    lua_pushstring(L, mode);
    set_only_metafield(L, "__mode");
}

void mk_set_finaliser(lua_State *L, lua_CFunction finaliser) {
    lua_pushcfunction(L, finaliser);
    set_only_metafield(L, "__gc");
}

void mk_require(lua_State *L, const mk_state *state, const char *name) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->require);
    lua_pushstring(L, name);
    lua_call(L, 1, 1);
}

void mk_define_functions(lua_State *L, const luaL_Reg *functions) {
    lua_pushvalue(L, 1);
    luaL_setfuncs(L, functions, 1);
}

void mk_define_module(lua_State *L, const char *name, const luaL_Reg *functions) {
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    lua_newtable(L);
    mk_define_functions(L, functions);
    lua_pushvalue(L, -1);
    lua_setfield(L, -3, name);
    lua_remove(L, -2);
}

void mk_define_class(lua_State *L, mk_class class, const char *name, const luaL_Reg *metamethods,
                     const luaL_Reg *methods) {
    mk_state *state = lua_touserdata(L, 1);
    lua_newtable(L);
    lua_pushstring(L, name);
    lua_setfield(L, -2, "__name");
    lua_pushstring(L, name);
    lua_setfield(L, -2, "__metatable");
    lua_newtable(L);
    if (methods) mk_define_functions(L, methods);
    lua_pushvalue(L, -1);
    lua_setfield(L, -3, "__index");
    lua_pushvalue(L, -1);
    lua_setfield(L, -3, "methods");
    lua_pushvalue(L, 1);
    lua_insert(L, -2);
    luaL_setfuncs(L, metamethods ? metamethods : (const luaL_Reg[]){{NULL, NULL}}, 2);
    state->classes[class].metatable = lua_topointer(L, -1);
    state->classes[class].reference = luaL_ref(L, LUA_REGISTRYINDEX);
}

void mk_push_methods(lua_State *L, const mk_state *state, mk_class class) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->classes[class].reference);
    lua_getfield(L, -1, "methods");
    lua_remove(L, -2);
}

static MK_COLD void note_late_object(lua_State *L, const mk_state *state) {
    luaL_checkstack(L, 3, NULL);
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->late_objects);
    lua_pushvalue(L, -2);
    lua_pushboolean(L, true);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

void *mk_new_object(lua_State *L, mk_state *state, mk_class class, size_t size, int user_values) {
    void *object = memset(lua_newuserdatauv(L, size, user_values), 0, size);
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->classes[class].reference);
    lua_setmetatable(L, -2);
    if (lua_gc(L, LUA_GCISRUNNING) != 1) note_late_object(L, state);
    if (state->host_task_count && class != MK_CLASS_HERALD && class != MK_CLASS_TASK) mk_renew_herald(L, state);
    return object;
}

bool mk_has_class(lua_State *L, const mk_state *state, int index, mk_class class) {
    if (!lua_getmetatable(L, index)) return false;
    bool matches = lua_topointer(L, -1) == state->classes[class].metatable;
    lua_pop(L, 1);
    return matches;
}

void *mk_refuse_object(lua_State *L, const mk_state *state, int index, mk_class class) {
    const char *came = mk_describe(L, index);
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->classes[class].reference);
    lua_getfield(L, -1, "__name");
    mk_raise_format(L, "expected a %s, got %s%s", lua_tostring(L, -1), came,
                    index == 1 ? " (a method is called with a colon)" : "");
    return NULL;
}

bool mk_push_interned(lua_State *L, const mk_state *state, const void *object) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->interned);
    bool found = lua_rawgetp(L, -1, object) != LUA_TNIL;
    if (found)
        lua_remove(L, -2);
    else
        lua_pop(L, 2);
    return found;
}

void mk_intern_top(lua_State *L, const mk_state *state, const void *object) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->interned);
    lua_pushvalue(L, -2);
    lua_rawsetp(L, -2, object);
    lua_pop(L, 1);
}

void mk_forget_interned(lua_State *L, const mk_state *state, const void *object, int index) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->interned);
    lua_rawgetp(L, -1, object);
    if (lua_rawequal(L, -1, index)) {
        lua_pushnil(L);
        lua_rawsetp(L, -3, object);
    }
    lua_pop(L, 2);
}

const char *mk_check_text(lua_State *L, int index, const char *what) {
    if (lua_type(L, index) != LUA_TSTRING)
        mk_raise_format(L, "%s must be a string, got %s", what, mk_describe(L, index));
    size_t length;
    const char *text = lua_tolstring(L, index, &length);
    if (strlen(text) != length) mk_raise_format(L, "%s holds a NUL byte", what);
    return text;
}

void mk_check_options(lua_State *L, int index, const char *what, const char *const *keys) {
    if (lua_isnoneornil(L, index)) return;
    index = lua_absindex(L, index);
    if (!lua_istable(L, index)) mk_raise_format(L, "%s must be a table, got %s", what, mk_describe(L, index));
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        const char *key = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : "";
        size_t i = 0;
        while (keys[i] && strcmp(keys[i], key) != 0) i++;
        if (keys[i]) continue;
        const char *came = *key ? lua_pushfstring(L, "'%s'", key) : mk_describe(L, -2);
        mk_text *known = &mk_state_of(L)->text;
        for (i = 0; keys[i]; i++) mk_text_format(known, "%s%s", i ? ", " : "", keys[i]);
        mk_raise_format(L, "%s has the unknown key %s (expected %s)", what, came, mk_text_string(known));
    }
}

bool mk_check_flag(lua_State *L, int index, const char *key, bool otherwise) {
    if (lua_isnoneornil(L, index)) return otherwise;
    int type = lua_getfield(L, index, key);
    if (type != LUA_TNIL && type != LUA_TBOOLEAN)
        mk_raise_format(L, "the option '%s' must be true or false, got %s", key, mk_describe(L, -1));
    bool flag = type == LUA_TNIL ? otherwise : lua_toboolean(L, -1);
    lua_pop(L, 1);
    return flag;
}
