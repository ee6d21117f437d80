#include "bind/value.h"

#include <math.h>
#include <string.h>

#include "bind/scalar.h"

/* Describing a value makes a string, so the error is set only after any finaliser has run. */
static bool refuse(lua_State *L, mk_state *state, int index, const mk_type *type, const char *remark) {
    const char *came = mk_describe(L, index);
    mk_fail(&state->error, "expected %s, got %s%s", type->name, came, remark);
    lua_pop(L, 1);
    return false;
}

static bool integer_from_lua(lua_State *L, mk_state *state, int index, const mk_type *type, void *out) {
    int is_integer;
    mk_wide value = lua_tointegerx(L, index, &is_integer);
    if (!is_integer) {
        double real = lua_tonumber(L, index);
        if (real != floor(real) || isinf(real)) return refuse(L, state, index, type, "");
        value = (mk_wide)fmax(-0x1p64, fmin(real, 0x1p64));
    } else if (value < 0 && type == &mk_uint64 && lua_isinteger(L, index)) {
        value = (uint64_t)value;
    }
    if (value < mk_integer_min(type) || value > mk_integer_max(type))
        return refuse(L, state, index, type, ", which is out of range");
    switch (type->size) {
    case 1: memcpy(out, &(uint8_t){(uint8_t)value}, 1); break;
    case 2: memcpy(out, &(uint16_t){(uint16_t)value}, 2); break;
    case 4: memcpy(out, &(uint32_t){(uint32_t)value}, 4); break;
    default: memcpy(out, &(uint64_t){(uint64_t)value}, 8);
    }
    return true;
}

static void float_from_lua(lua_State *L, int index, const mk_type *type, void *out) {
    double value = lua_tonumber(L, index);
    if (type->size == sizeof(double))
        memcpy(out, &value, sizeof value);
    else if (type->size == sizeof(float))
        memcpy(out, &(float){mk_to_float32(L, index, value)}, sizeof(float));
    else
        memcpy(out, &(uint16_t){mk_float16_bits(value)}, sizeof(uint16_t));
}

static bool parts_from_lua(lua_State *L, mk_state *state, int index, const mk_type *type, char *out) {
    size_t count = mk_part_count(type), length = lua_rawlen(L, index);
    bool by_name = type->fields && !length;
    if (!by_name && length != count)
        return mk_fail(&state->error, "expected %s, got a list of %zu values instead of %zu", type->name, length,
                       count);
    if (!lua_checkstack(L, 4)) return mk_fail_memory(&state->error, "not enough memory");
    size_t found = 0;
    /* Walking the table finds a misspelt field, and makes no string for a name. */
    for (lua_pushnil(L); by_name ? lua_next(L, index) : found < count; found++) {
        int position = (int)found;
        if (!by_name) {
            lua_rawgeti(L, index, position + 1);
        } else if (lua_type(L, -2) != LUA_TSTRING || (position = mk_find_field(type, lua_tostring(L, -2))) < 0) {
            const char *key =
                lua_type(L, -2) == LUA_TSTRING ? lua_pushfstring(L, "'%s'", lua_tostring(L, -2)) : mk_describe(L, -2);
            mk_fail(&state->error, "expected %s, which has no field %s", type->name, key);
            lua_pop(L, 3);
            return false;
        }
        mk_field part = mk_part(type, (size_t)position);
        if (!mk_value_from_lua(L, state, -1, part.type, out + part.offset)) {
            lua_pop(L, 2);
            return part.name ? mk_error_prefix(&state->error, "field '%s': ", part.name)
                             : mk_error_prefix(&state->error, "value %d of %s: ", position + 1, type->name);
        }
        lua_pop(L, 1);
    }
    if (!by_name) lua_pop(L, 1);
    for (size_t i = 0; found < count; i++) {
        lua_pushstring(L, type->fields[i].name);
        bool is_missing = lua_rawget(L, index) == LUA_TNIL;
        lua_pop(L, 1);
        if (is_missing || i + 1 == count)
            return mk_fail(&state->error, "expected %s, but field '%s' is missing", type->name, type->fields[i].name);
    }
    return true;
}

static bool other_from_lua(lua_State *L, mk_state *state, int index, const mk_type *type, void *out) {
    if (!mk_is_scalar_object(L, state, index)) return refuse(L, state, index, type, "");
    lua_pushvalue(L, index);
    mk_unwrap_scalar(L, state, -1, false);
    bool ok = mk_value_from_lua(L, state, lua_gettop(L), type, out);
    lua_pop(L, 1);
    return ok;
}

bool mk_value_from_lua(lua_State *L, mk_state *state, int index, const mk_type *type, void *out) {
    int given = lua_type(L, index);
    if (given == LUA_TNUMBER && type->kind == MK_TYPE_FLOAT) {
        float_from_lua(L, index, type, out);
    } else if (given == LUA_TNUMBER && mk_is_integer(type)) {
        return integer_from_lua(L, state, index, type, out);
    } else if (given == LUA_TBOOLEAN && type->kind == MK_TYPE_BOOL) {
        *(char *)out = (char)lua_toboolean(L, index);
    } else if (given == LUA_TNUMBER && type->kind == MK_TYPE_COMPLEX) {
        float_from_lua(L, index, type->element, memset(out, 0, type->size));
    } else if (given == LUA_TTABLE && mk_part_count(type)) {
        return parts_from_lua(L, state, lua_absindex(L, index), type, memset(out, 0, type->size));
    } else {
        return other_from_lua(L, state, index, type, out);
    }
    return true;
}

#define PUSH(push, c_type)                   \
    do {                                     \
        c_type value;                        \
        memcpy(&value, bytes, sizeof value); \
        push(L, value);                      \
    } while (0)

static void push_half(lua_State *L, uint16_t bits) {
    lua_pushnumber(L, mk_float16_value(bits));
}

static void push_parts(lua_State *L, const mk_type *type, const char *bytes) {
    int count = (int)mk_part_count(type);
    bool by_name = type->kind == MK_TYPE_STRUCT;
    luaL_checkstack(L, 3, NULL);
    lua_createtable(L, by_name ? 0 : count, by_name ? count : 0);
    for (int i = 0; i < count; i++) {
        mk_field part = mk_part(type, (size_t)i);
        mk_push_value(L, part.type, bytes + part.offset);
        if (by_name)
            lua_setfield(L, -2, part.name);
        else
            lua_rawseti(L, -2, i + 1);
    }
}

#define SCALAR(kind, size) ((size_t)(kind) << 4 | (size))

void mk_push_value(lua_State *L, const mk_type *type, const void *bytes) {
    switch (mk_is_scalar(type) ? SCALAR(type->kind, type->size) : 0) {
    case SCALAR(MK_TYPE_BOOL, 1): PUSH(lua_pushboolean, uint8_t); break;
    case SCALAR(MK_TYPE_SIGNED, 1): PUSH(lua_pushinteger, int8_t); break;
    case SCALAR(MK_TYPE_SIGNED, 2): PUSH(lua_pushinteger, int16_t); break;
    case SCALAR(MK_TYPE_SIGNED, 4): PUSH(lua_pushinteger, int32_t); break;
    case SCALAR(MK_TYPE_UNSIGNED, 1): PUSH(lua_pushinteger, uint8_t); break;
    case SCALAR(MK_TYPE_UNSIGNED, 2): PUSH(lua_pushinteger, uint16_t); break;
    case SCALAR(MK_TYPE_UNSIGNED, 4): PUSH(lua_pushinteger, uint32_t); break;
    case SCALAR(MK_TYPE_SIGNED, 8):
    case SCALAR(MK_TYPE_UNSIGNED, 8): PUSH(lua_pushinteger, int64_t); break;
    case SCALAR(MK_TYPE_FLOAT, 2): PUSH(push_half, uint16_t); break;
    case SCALAR(MK_TYPE_FLOAT, 4): PUSH(lua_pushnumber, float); break;
    case SCALAR(MK_TYPE_FLOAT, 8): PUSH(lua_pushnumber, double); break;
    default: push_parts(L, type, bytes);
    }
}
