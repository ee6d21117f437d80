/* Arithmetic on scalars and numbers gives a scalar that follows its operands. */
#include "bind/scalar.h"

#include "bind/record.h"

enum { CELL = -1, HEAVIEST = 200 };

/* Its user values are the cell's number, or the two operands. */
typedef struct {
    int operation, weight;
} scalar;

static const struct {
    const char *event;
    int operation;
} operators[] = {{"__add", LUA_OPADD}, {"__sub", LUA_OPSUB}, {"__mul", LUA_OPMUL},
                 {"__div", LUA_OPDIV}, {"__pow", LUA_OPPOW}, {"__unm", LUA_OPUNM}};

void mk_push_scalar_value(lua_State *L, const mk_state *state, int index) {
    const scalar *own = lua_touserdata(L, index);
    index = lua_absindex(L, index);
    luaL_checkstack(L, 4, NULL);
    for (int i = 1; i <= (own->operation == CELL || own->operation == LUA_OPUNM ? 1 : 2); i++) {
        if (lua_getiuservalue(L, index, i) == LUA_TNUMBER) continue;
        mk_push_scalar_value(L, state, -1);
        lua_remove(L, -2);
    }
    if (own->operation != CELL) lua_arith(L, own->operation);
}

bool mk_unwrap_scalar(lua_State *L, mk_state *state, int index, bool is_renewed) {
    if (!mk_is_scalar_object(L, state, index)) return false;
    if (mk_is_recording(state) && !is_renewed) {
        mk_fail(&state->error, "a recording cannot read this scalar again: pass its :get() to keep its present number");
        mk_raise_from(L, state);
    }
    index = lua_absindex(L, index);
    mk_push_scalar_value(L, state, index);
    lua_replace(L, index);
    return true;
}

static void check_number(lua_State *L, int index) {
    if (lua_type(L, index) != LUA_TNUMBER) mk_raise_format(L, "a scalar holds a number, got %s", mk_describe(L, index));
}

static int new_scalar(lua_State *L) {
    check_number(L, 1);
    *(scalar *)mk_new_object(L, mk_state_of(L), MK_CLASS_SCALAR, sizeof(scalar), 1) = (scalar){CELL, 1};
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, 1);
    return 1;
}

static int get(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_check_object(L, state, 1, MK_CLASS_SCALAR);
    mk_push_scalar_value(L, state, 1);
    return 1;
}

static int set(lua_State *L) {
    const scalar *own = mk_check_object(L, mk_state_of(L), 1, MK_CLASS_SCALAR);
    if (own->operation != CELL) return mk_raise_format(L, "this scalar is computed from others: set those");
    check_number(L, 2);
    lua_settop(L, 2);
    lua_setiuservalue(L, 1, 1);
    return 1;
}

static int scalar_tostring(lua_State *L) {
    get(L);
    lua_pushfstring(L, "scalar(%s)", luaL_tolstring(L, -1, NULL));
    return 1;
}

/* Its second upvalue is its place among the operators. */
static int operate(lua_State *L) {
    mk_state *state = mk_state_of(L);
    size_t which = (size_t)lua_tointeger(L, lua_upvalueindex(2));
    lua_settop(L, 2);
    if (mk_test_array_object(L, state, 2)) {
        luaL_getmetafield(L, 2, operators[which].event);
        lua_insert(L, 1);
        lua_call(L, 2, 1);
        return 1;
    }
    int weight = 1;
    for (int i = 1; i <= (operators[which].operation == LUA_OPUNM ? 1 : 2); i++) {
        const scalar *operand = mk_test_object(L, state, i, MK_CLASS_SCALAR);
        if (!operand && lua_type(L, i) != LUA_TNUMBER)
            return mk_raise_format(L, "a scalar meets numbers, scalars and arrays, not %s", mk_describe(L, i));
        weight += operand ? operand->weight : 0;
    }
    if (weight > HEAVIEST)
        return mk_raise_format(L, "a scalar's formula may have %d parts at most: to update one, use :set()", HEAVIEST);
    *(scalar *)mk_new_object(L, state, MK_CLASS_SCALAR, sizeof(scalar), 2) =
        (scalar){operators[which].operation, weight};
    lua_insert(L, 1);
    lua_setiuservalue(L, 1, 2);
    lua_setiuservalue(L, 1, 1);
    return 1;
}

void mk_open_scalars(lua_State *L) {
    static const luaL_Reg metamethods[] = {{"__tostring", scalar_tostring}, {NULL, NULL}};
    static const luaL_Reg methods[] = {{"get", get}, {"set", set}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"scalar", new_scalar}, {NULL, NULL}};
    const mk_state *state = lua_touserdata(L, 1);
    mk_define_class(L, MK_CLASS_SCALAR, "moonkern.scalar", metamethods, methods);
    mk_define_functions(L, functions);
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->classes[MK_CLASS_SCALAR].reference);
    for (size_t i = 0; i < MK_COUNT(operators); i++) {
        lua_pushvalue(L, 1);
        lua_pushinteger(L, (lua_Integer)i);
        lua_pushcclosure(L, operate, 2);
        lua_setfield(L, -2, operators[i].event);
    }
}
