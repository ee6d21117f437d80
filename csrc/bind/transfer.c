#include "bind/transfer.h"

#include <string.h>

#include "bind/table.h"
#include "bind/value.h"
#include "fuse/assign.h"

static int close_mapping(lua_State *L) {
    mk_mapping_close(lua_touserdata(L, 1));
    return 0;
}

/* It closes when the C function returns or raises. */
static mk_mapping *push_mapping(lua_State *L, mk_state *state) {
    mk_mapping *mapping = mk_new_object(L, state, MK_CLASS_MAPPING, sizeof *mapping, 0);
    lua_toclose(L, -1);
    return mapping;
}

const mk_type *mk_check_element_type(lua_State *L, mk_state *state, int index) {
    if (lua_isnoneornil(L, index)) return &mk_float64;
    const mk_type *type = mk_check_type(L, state, index, NULL);
    if (!mk_is_element(type)) mk_raise_format(L, "an array cannot hold elements of type %s", type->name);
    return type;
}

/* Raises for a new array that could not be filled, without leaving its memory to the collector. */
static int abandon(lua_State *L, mk_array *array) {
    mk_array_close(array);
    return mk_raise(L);
}

static int from_table(lua_State *L) {
    mk_state *state = mk_state_of(L);
    if (!lua_istable(L, 1)) return mk_raise_format(L, "mk.array takes a table, got %s", mk_describe(L, 1));
    lua_settop(L, 3);
    bool is_inferred = lua_isnil(L, 2);
    const mk_type *type = is_inferred ? NULL : mk_check_element_type(L, state, 2);
    int64_t shape[MK_MAX_RANK];
    int rank = mk_measure_table(L, 1, &type, shape);
    mk_mapping *mapping = push_mapping(L, state);
    mk_array *array = mk_push_new_array(L, state, mk_check_queue(L, state, 3), type, rank, shape);
    bool ok = mk_mapping_open(mapping, array, true, &state->error) &&
              mk_pack_table(L, state, 1, array, is_inferred, mapping->first) &&
              mk_mapping_commit(mapping, &state->error);
    return ok ? 1 : abandon(L, array);
}

/* The shape is argument 1. */
static int push_filled(lua_State *L, mk_state *state, const mk_type *type, const void *element, int device_index) {
    int64_t shape[MK_MAX_RANK];
    int rank = mk_check_shape(L, 1, shape);
    mk_array *array = mk_push_new_array(L, state, mk_check_queue(L, state, device_index), type, rank, shape);
    return mk_array_fill(array, element, &state->error) ? 1 : abandon(L, array);
}

static char *push_zero(lua_State *L, const mk_type *type) {
    return memset(lua_newuserdatauv(L, type->size, 0), 0, type->size);
}

static int empty(lua_State *L) {
    mk_state *state = mk_state_of(L);
    lua_settop(L, 3);
    const mk_type *type = mk_check_element_type(L, state, 2);
    int64_t shape[MK_MAX_RANK];
    int rank = mk_check_shape(L, 1, shape);
    mk_push_new_array(L, state, mk_check_queue(L, state, 3), type, rank, shape);
    return 1;
}

static int is_array(lua_State *L) {
    lua_pushboolean(L, mk_test_array_object(L, mk_state_of(L), 1) != NULL);
    return 1;
}

static int zeros(lua_State *L) {
    mk_state *state = mk_state_of(L);
    lua_settop(L, 3);
    const mk_type *type = mk_check_element_type(L, state, 2);
    return push_filled(L, state, type, push_zero(L, type), 3);
}

static int ones(lua_State *L) {
    mk_state *state = mk_state_of(L);
    lua_settop(L, 3);
    const mk_type *type = mk_check_element_type(L, state, 2), *lane = mk_lane_type(type);
    if (type->kind == MK_TYPE_STRUCT) return mk_raise_format(L, "a struct has no one: use mk.full");
    char *element = push_zero(L, type);
    if (lane == &mk_bool)
        lua_pushboolean(L, true);
    else
        lua_pushinteger(L, 1);
    for (size_t i = 0; i < (lane == type ? 1 : type->length); i++)
        mk_value_from_lua(L, state, -1, lane, element + i * lane->size);
    return push_filled(L, state, type, element, 3);
}

static int full(lua_State *L) {
    mk_state *state = mk_state_of(L);
    lua_settop(L, 4);
    const mk_type *type = lua_isboolean(L, 2) && lua_isnil(L, 3) ? &mk_bool : mk_check_element_type(L, state, 3);
    char *element = push_zero(L, type);
    if (!mk_value_from_lua(L, state, 2, type, element)) return mk_raise(L);
    return push_filled(L, state, type, element, 4);
}

static bool holds_bool(const mk_type *type) {
    for (size_t i = 0; i < (type->fields ? type->length : 0); i++)
        if (holds_bool(type->fields[i].type)) return true;
    return type == &mk_bool || (type->element && holds_bool(type->element));
}

/* Kernels count on a bool being 0 or 1. */
static bool has_valid_bools(const mk_type *type, const unsigned char *bytes) {
    for (size_t i = 0; i < mk_part_count(type); i++)
        if (!has_valid_bools(mk_part(type, i).type, bytes + mk_part(type, i).offset)) return false;
    return type != &mk_bool || *bytes <= 1;
}

static int from_bytes(lua_State *L) {
    mk_state *state = mk_state_of(L);
    if (lua_type(L, 1) != LUA_TSTRING)
        return mk_raise_format(L, "mk.frombytes takes a string, got %s", mk_describe(L, 1));
    lua_settop(L, 4);
    size_t length, size;
    const char *bytes = lua_tolstring(L, 1, &length);
    const mk_type *type = mk_check_element_type(L, state, 3);
    int64_t shape[MK_MAX_RANK] = {(int64_t)(length / type->size)};
    int rank = lua_isnil(L, 2) ? 1 : mk_check_shape(L, 2, shape);
    if (!mk_shape_size(type, rank, shape, &size, &state->error)) return mk_raise(L);
    if (size != length) {
        mk_text_shape(&state->text, rank, shape);
        return mk_raise_format(L, "%s elements of %s take %zu bytes, but the string has %zu",
                               mk_text_string(&state->text), type->name, size, length);
    }
    for (size_t at = holds_bool(type) ? 0 : size; at < size; at += type->size)
        if (!has_valid_bools(type, (const unsigned char *)bytes + at))
            return mk_raise_format(L, "element %zu has a bool that is neither 0 nor 1", at / type->size + 1);
    mk_array *array = mk_push_new_array(L, state, mk_check_queue(L, state, 4), type, rank, shape);
    return mk_array_write(array, bytes, &state->error) ? 1 : abandon(L, array);
}

static const mk_mapping *push_contents(lua_State *L, mk_state *state) {
    mk_mapping *mapping = push_mapping(L, state);
    if (!mk_mapping_open(mapping, mk_check_array(L, state, 1), false, &state->error)) mk_raise(L);
    return mapping;
}

int mk_array_totable(lua_State *L) {
    mk_state *state = mk_state_of(L);
    const mk_array *array = mk_check_array(L, state, 1);
    mk_push_table(L, array, push_contents(L, state));
    return 1;
}

int mk_array_tobytes(lua_State *L) {
    mk_state *state = mk_state_of(L);
    const mk_array *array = mk_check_array(L, state, 1);
    size_t size = (size_t)mk_array_count(array) * array->type->size;
    if (mk_array_is_contiguous(array)) {
        lua_pushlstring(L, push_contents(L, state)->first, size);
        return 1;
    }
    luaL_Buffer buffer;
    char *packed = luaL_buffinitsize(L, &buffer, size);
    if (!mk_array_read(mk_check_array(L, state, 1), packed, &state->error)) return mk_raise(L);
    luaL_pushresultsize(&buffer, size);
    return 1;
}

void mk_open_transfers(lua_State *L) {
    static const luaL_Reg metamethods[] = {{"__close", close_mapping}, {"__gc", close_mapping}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"array", from_table},  {"zeros", zeros}, {"ones", ones},
                                         {"full", full},         {"empty", empty}, {"frombytes", from_bytes},
                                         {"is_array", is_array}, {NULL, NULL}};
    mk_define_class(L, MK_CLASS_MAPPING, "moonkern.mapping", metamethods, NULL);
    mk_define_functions(L, functions);
}
