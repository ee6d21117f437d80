/* Types in Lua: a name, or the object that mk.struct returns. */
#include <string.h>

#include "bind/bind.h"

const mk_type *mk_check_type(lua_State *L, mk_state *state, int index, mk_qualifiers *variable) {
    const mk_type **object = mk_test_object(L, state, index, MK_CLASS_TYPE);
    if (variable) *variable = (mk_qualifiers){0};
    if (object) return *object;
    const mk_type *type =
        mk_parse_type(&state->context->types, mk_check_text(L, index, "a type"), variable, &state->error);
    if (!type) mk_raise(L);
    return type;
}

void mk_push_type(lua_State *L, mk_state *state, const mk_type *type) {
    if (type->kind != MK_TYPE_STRUCT) {
        lua_pushstring(L, type->name);
    } else if (!mk_push_interned(L, state, type)) {
        *(const mk_type **)mk_new_object(L, state, MK_CLASS_TYPE, sizeof(mk_type *), 0) = type;
        mk_intern_top(L, state, type);
    }
}

static int new_struct(lua_State *L) {
    mk_state *state = mk_state_of(L);
    if (!lua_istable(L, 1))
        return mk_raise_format(L, "mk.struct takes a list of {name, type} pairs, got %s", mk_describe(L, 1));
    lua_settop(L, 1);
    const char *tag = lua_getfield(L, 1, "name") == LUA_TNIL ? NULL : mk_check_text(L, 2, "a struct's name");
    size_t count = MK_MIN(lua_rawlen(L, 1), MK_MAX_FIELDS + 1);
    mk_field *fields = lua_newuserdatauv(L, count * sizeof *fields, 0);
    luaL_checkstack(L, 3 * (int)count + LUA_MINSTACK,
                    NULL); /* the names stay on the stack, where they cannot be collected */
    for (size_t i = 0; i < count; i++) {
        if (lua_rawgeti(L, 1, (lua_Integer)i + 1) != LUA_TTABLE)
            return mk_raise_format(L, "field %zu must be a {name, type} pair, got %s", i + 1, mk_describe(L, -1));
        lua_rawgeti(L, -1, 1);
        lua_rawgeti(L, -2, 2);
        fields[i] = (mk_field){mk_check_text(L, -2, "a field's name"), mk_check_type(L, state, -1, NULL), 0};
    }
    const mk_type *type = mk_struct_type(&state->context->types, tag, fields, count, &state->error);
    if (!type) return mk_raise(L);
    mk_push_type(L, state, type);
    return 1;
}

static int size_of(lua_State *L) {
    lua_pushinteger(L, (lua_Integer)mk_check_type(L, mk_state_of(L), 1, NULL)->size);
    return 1;
}

static int type_tostring(lua_State *L) {
    lua_pushstring(L, mk_check_type(L, mk_state_of(L), 1, NULL)->name);
    return 1;
}

/* Lets a struct be part of a longer type: "const " .. particle .. "*". */
static int type_concat(lua_State *L) {
    luaL_tolstring(L, 1, NULL);
    luaL_tolstring(L, 2, NULL);
    lua_concat(L, 2);
    return 1;
}

static int type_fields(lua_State *L) {
    mk_state *state = mk_state_of(L);
    const mk_type *type = *(const mk_type **)mk_check_object(L, state, 1, MK_CLASS_TYPE);
    lua_createtable(L, (int)type->length, 0);
    for (size_t i = 0; i < type->length; i++) {
        lua_createtable(L, 2, 1);
        lua_pushstring(L, type->fields[i].name);
        lua_rawseti(L, -2, 1);
        mk_push_type(L, state, type->fields[i].type);
        lua_rawseti(L, -2, 2);
        lua_pushinteger(L, (lua_Integer)type->fields[i].offset);
        lua_setfield(L, -2, "offset");
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 1;
}

void mk_open_types(lua_State *L) {
    static const luaL_Reg metamethods[] = {{"__tostring", type_tostring}, {"__concat", type_concat}, {NULL, NULL}};
    static const luaL_Reg methods[] = {{"fields", type_fields}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"struct", new_struct}, {"sizeof", size_of}, {NULL, NULL}};
    mk_define_class(L, MK_CLASS_TYPE, "moonkern.struct", metamethods, methods);
    mk_define_functions(L, functions);
}
