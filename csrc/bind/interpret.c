/* `moonkern.core.interpret`: the reference interpreter's access to arrays, and a launch's own rules for spaces. */
#include "bind/array.h"
#include "bind/kernel.h"
#include "bind/value.h"

/* The storage's identity, the element type, the first element's address, the shape and the strides, all in bytes.
 * Nothing for a value that is not an array. */
static int array_layout(lua_State *L) {
    mk_state *state = mk_state_of(L);
    if (!mk_test_array(L, state, 1)) return 0;
    mk_array array = *mk_check_array(L, state, 1);
    lua_pushlightuserdata(L, array.storage);
    mk_push_type(L, state, array.type);
    lua_pushinteger(L, array.offset * (int64_t)array.type->size);
    mk_push_integers(L, array.shape, array.rank);
    for (int i = 0; i < array.rank; i++) array.strides[i] *= (int64_t)array.type->size;
    mk_push_integers(L, array.strides, array.rank);
    return 5;
}

/* Reads (array, address, scalar type) as one element of the array's storage. */
static mk_array check_scalar(lua_State *L, mk_state *state) {
    const mk_type *type = mk_check_type(L, state, 3, NULL);
    size_t address = (size_t)luaL_checkinteger(L, 2);
    mk_storage *storage = mk_check_array(L, state, 1)->storage;
    luaL_argcheck(L, mk_is_scalar(type), 3, "not a scalar type");
    luaL_argcheck(L, address < storage->size && storage->size - address >= type->size, 2, "outside the storage");
    return (mk_array){.storage = storage, .type = type, .offset = (int64_t)(address / type->size)};
}

static int peek(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_array scalar = check_scalar(L, state);
    uint64_t bytes;
    if (!mk_array_get(&scalar, scalar.offset, &bytes, &state->error)) return mk_raise(L);
    mk_push_value(L, scalar.type, &bytes);
    return 1;
}

static int poke(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_array scalar = check_scalar(L, state);
    uint64_t bytes;
    bool ok = mk_value_from_lua(L, state, 4, scalar.type, &bytes) &&
              mk_array_set(&scalar, scalar.offset, &bytes, &state->error);
    return ok ? 0 : mk_raise(L);
}

/* Exchanges the subscript and length metamethods of all arrays with those in a table, so a second call undoes it. */
static int swap_metamethods(lua_State *L) {
    static const char *const events[] = {"__index", "__newindex", "__len"};
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_settop(L, 1);
    lua_rawgeti(L, LUA_REGISTRYINDEX, mk_state_of(L)->classes[MK_CLASS_ARRAY].reference);
    for (size_t i = 0; i < MK_COUNT(events); i++) {
        lua_getfield(L, 2, events[i]);
        lua_getfield(L, 1, events[i]);
        lua_setfield(L, 2, events[i]);
        lua_setfield(L, 1, events[i]);
    }
    return 0;
}

static void set_dimensions(lua_State *L, const char *key, const int64_t *sizes, int rank) {
    int64_t reversed[3];
    for (int i = 0; i < rank; i++) reversed[i] = sizes[rank - 1 - i];
    mk_push_integers(L, reversed, rank);
    lua_setfield(L, -2, key);
}

/* For a kernel that may or may not cooperate: only a space that would then be refused is masked. */
static bool needs_mask(const mk_space *space) {
    bool hangs_over = false;
    for (int i = 0; i < space->rank; i++)
        hangs_over |= space->local_size[i] && space->global_size[i] % space->local_size[i];
    return hangs_over && !space->round;
}

/* (space, kernel's name, whether its work-items cooperate or nil): the space that the default device would run. */
static int resolve_space(lua_State *L) {
    enum { WARP = 32, INTERPRETED_COST = 1 << 16 }; /* a slow work-item keeps the groups small */
    mk_state *state = mk_state_of(L);
    const char *name = luaL_checkstring(L, 2);
    mk_space space;
    mk_check_space(L, 1, name, true, &space);
    const mk_device *device = mk_default_queue(L, state)->device;
    mk_group_rules rules = {.may_mask = lua_isnoneornil(L, 3) ? needs_mask(&space) : !lua_toboolean(L, 3),
                            .item_cost = INTERPRETED_COST,
                            .largest_group = device->largest_group};
    if (mk_space_is_empty(&space)) return 0;
    if (!mk_space_resolve(&space, device, &rules, &state->error)) {
        mk_error_prefix(&state->error, "kernel '%s': ", name);
        return mk_raise(L);
    }
    int64_t groups[3], group_size = 1;
    for (int i = 0; i < space.rank; i++) {
        groups[i] = (space.global_size[i] - 1) / space.local_size[i] + 1;
        group_size *= space.local_size[i];
    }
    lua_createtable(L, 0, 6);
    set_dimensions(L, "global_size", space.global_size, space.rank);
    set_dimensions(L, "local_size", space.local_size, space.rank);
    set_dimensions(L, "offset", space.offset, space.rank);
    set_dimensions(L, "num_groups", groups, space.rank);
    lua_pushinteger(L, group_size);
    lua_setfield(L, -2, "group_size");
    lua_pushinteger(L, device->target.has_warps ? WARP : group_size);
    lua_setfield(L, -2, "lanes");
    return 1;
}

void mk_open_interpreter(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"array_layout", array_layout},   {"peek", peek}, {"poke", poke}, {"swap_metamethods", swap_metamethods},
        {"resolve_space", resolve_space}, {NULL, NULL}};
    mk_define_module(L, "moonkern.core.interpret", functions);
}
