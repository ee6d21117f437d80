/* Opens `moonkern.core`. No driver is touched here. */
#include "bind/task.h"

/* Lua never finalises an object that is made while it closes. Each class's finaliser may run twice. */
static void finalise_late_objects(lua_State *L, const mk_state *state) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->late_objects);
    for (lua_pushnil(L); lua_next(L, 2); lua_settop(L, 3)) luaL_callmeta(L, 3, "__gc");
}

static int close_state(lua_State *L) {
    mk_state *state = lua_touserdata(L, 1);
    mk_finish_at_close(L, state);
    if (state->context) {
        finalise_late_objects(L, state);
        mk_tasks_stop(state->context);
    }
    mk_builder_release(&state->builder);
    mk_free(state->operands.items);
    mk_text_free(&state->text);
    mk_error_clear(&state->error);
    if (state->context) mk_context_release(state->context);
    state->context = NULL;
    return 0;
}

__attribute__((visibility("default"))) int luaopen_moonkern_core(lua_State *L);

int luaopen_moonkern_core(lua_State *L) {
    luaL_checkversion(L);
    lua_settop(L, 0);
    mk_state *state = lua_newuserdatauv(L, sizeof *state, 0);
    *state = (mk_state){0};
    mk_set_finaliser(L, close_state);

    mk_push_weak_table(L, "v");
    state->interned = luaL_ref(L, LUA_REGISTRYINDEX);
    mk_push_weak_table(L, "k");
    state->late_objects = luaL_ref(L, LUA_REGISTRYINDEX);

    if (lua_getglobal(L, "require") == LUA_TNIL) lua_pushboolean(L, false); /* nil would get no slot to replace */
    state->require = luaL_ref(L, LUA_REGISTRYINDEX);
    lua_settop(L, 1);

    state->context = mk_context_new(&state->error);
    if (!state->context) return luaL_error(L, "moonkern: %s", mk_error_message(&state->error));
    state->builder = (mk_builder){.types = &state->context->types, .error = &state->error};

    static void (*const parts[])(lua_State *) = {
        mk_open_types,       mk_open_devices, mk_open_arrays, mk_open_npy,      mk_open_ast,        mk_open_kernels,
        mk_open_events,      mk_open_scalars, mk_open_tasks,  mk_open_profiles, mk_open_recordings, mk_open_programs,
        mk_open_math,        mk_open_host,    mk_open_limits, mk_open_system,   mk_open_lifting,    mk_open_operations,
        mk_open_interpreter, mk_open_tuning,  mk_open_export, mk_open_products, mk_open_cublas,     mk_open_parallel,
        mk_open_console,     mk_open_plans};
    lua_newtable(L);
    for (size_t i = 0; i < MK_COUNT(parts); i++) {
        parts[i](L);
        lua_settop(L, 2);
    }
    return 1;
}
