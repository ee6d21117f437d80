/* Operators and functions on arrays. */
#include "bind/expression.h"

#include <string.h>

#include "bind/record.h"
#include "bind/scalar.h"
#include "bind/value.h"
#include "bind/variable.h"
#include "fuse/reduction.h"

mk_expression *mk_expression_in(mk_state *state, const mk_array_object *object) {
    if (object->pending && !mk_is_loose(object->pending)) return mk_expression_retain(object->pending);
    if (mk_outline_of(object)->storage) return mk_expression_of(mk_outline_of(object), &state->error);
    mk_fail(&state->error, "the array is closed");
    return NULL;
}

static bool is_complex_number(lua_State *L, int index) {
    if (luaL_getmetafield(L, index, "__name") == LUA_TNIL) return false;
    bool is_complex = lua_type(L, -1) == LUA_TSTRING && !strcmp(lua_tostring(L, -1), "complex number");
    lua_pop(L, 1);
    return is_complex;
}

bool mk_read_weak_operand(lua_State *L, int index, bool takes_pair, mk_operand *operand) {
    switch (lua_type(L, index)) {
    case LUA_TNUMBER:
        *operand = lua_isinteger(L, index) ? (mk_operand){.kind = MK_TYPE_SIGNED, .integer = lua_tointeger(L, index)}
                                           : (mk_operand){.kind = MK_TYPE_FLOAT, .re = lua_tonumber(L, index)};
        return true;
    case LUA_TBOOLEAN: *operand = (mk_operand){.kind = MK_TYPE_BOOL, .integer = lua_toboolean(L, index)}; return true;
    case LUA_TTABLE: break;
    default: return false;
    }
    if (lua_rawlen(L, index) != 2 || !(takes_pair || is_complex_number(L, index))) return false;
    bool are_numbers = (lua_rawgeti(L, index, 1) == LUA_TNUMBER) + (lua_rawgeti(L, index, 2) == LUA_TNUMBER) == 2;
    *operand = (mk_operand){.kind = MK_TYPE_COMPLEX, .re = lua_tonumber(L, -2), .im = lua_tonumber(L, -1)};
    lua_pop(L, 2);
    return are_numbers;
}

bool mk_prepare_operand(lua_State *L, mk_state *state, mk_call *call, mk_array_object *object) {
    bool is_temporary = mk_is_temporary(L, call, object);
    if (object->pending && mk_expression_is_overgrown(object->pending, !is_temporary)) mk_force(L, state, object);
    return is_temporary;
}

void mk_make_room(lua_State *L, mk_state *state, mk_call *call, const mk_queue *queue, uint64_t temporaries) {
    mk_pace_collector(L, state, queue->device);
    if (temporaries)
        lua_pushvalue(L, __builtin_ctzll(temporaries) + 1);
    else
        mk_push_result(L, state, call);
}

int mk_return_expression(lua_State *L, mk_state *state, mk_call *call, mk_expression *e, uint64_t temporaries) {
    if (!e) return mk_raise(L);
    mk_array_object *result = lua_touserdata(L, -1);
    if (temporaries) {
        mk_close_array_object(result);
        result->fate = mk_fate_of_result(L, state, call);
    }
    result->pending = e;
    if (!result->fate.user) mk_follow_variable(L, state, &result->fate);
    while (temporaries &= temporaries - 1) mk_retire(L, state, __builtin_ctzll(temporaries) + 1);
    return 1;
}

/* The third upvalue has each function's form for numbers. */
static int operate_on_numbers(lua_State *L, const mk_operation *operation) {
    if (operation->op == MK_SELECT || lua_getfield(L, lua_upvalueindex(3), operation->name) == LUA_TNIL)
        return mk_raise_format(L,
                               operation->op == MK_SELECT ? "%s: the mask must be an array such as x:lt(y), got %s"
                                                          : "%s: expected an array, got %s",
                               operation->name, mk_describe(L, 1));
    lua_insert(L, 1);
    lua_call(L, lua_gettop(L) - 1, 1);
    return 1;
}

/* An operand that is no array: it is weak, or else a vector or a struct of the type of the array beside it. Is
 * true for a scalar that a recording must read again. */
static bool read_value(lua_State *L, mk_state *state, const mk_operation *operation, int index, const mk_type *beside,
                       mk_operand *operand, char bytes[static MK_LARGEST_SCALAR]) {
    if (mk_read_weak_operand(L, index, beside->kind == MK_TYPE_COMPLEX, operand)) return false;
    if (mk_is_scalar_object(L, state, index)) {
        mk_push_scalar_value(L, state, index);
        mk_read_weak_operand(L, -1, false, operand);
        lua_pop(L, 1);
        /* A small exponent would get a kernel that takes no other. */
        if (mk_is_recording(state) && operation->op == MK_POW) operand->integer = INT8_MAX;
        return mk_is_recording(state);
    }
    *operand = (mk_operand){.kind = MK_TYPE_VOID};
    if (!lua_istable(L, index) || beside->kind < MK_TYPE_VECTOR || beside->size > MK_LARGEST_SCALAR)
        mk_raise_format(L, "%s: expected an array or a number, got %s%s", operation->name, mk_describe(L, index),
                        lua_istable(L, index) ? " (mk.array makes an array of a list, and mk.complex a complex number)"
                                              : "");
    if (!mk_value_from_lua(L, state, index, beside, bytes)) mk_raise(L);
    return false;
}

/* An operator's second upvalue: one lookup gives it both. */
typedef struct {
    mk_state *state;
    const mk_operation *operation;
} bound_operation;

static int operate(lua_State *L) {
    const bound_operation *bound = lua_touserdata(L, lua_upvalueindex(2));
    const mk_operation *operation = bound->operation;
    mk_state *state = bound->state->context ? bound->state : mk_state_of(L);
    mk_array_object *objects[MK_FEW_OPERANDS] = {0}, *last = NULL;
    int count = operation->arity;
    for (int i = 0; i < count; i++)
        if ((objects[i] = mk_test_array_object(L, state, i + 1))) last = objects[i];
    if (!last || (operation->op == MK_SELECT && !objects[0])) return operate_on_numbers(L, operation);
    if (!operation->event && lua_gettop(L) != count)
        return mk_raise_format(L, "%s takes %d operand%s, got %d", operation->name, count, count > 1 ? "s" : "",
                               lua_gettop(L));
    if (!last->pending && !last->array.storage) return mk_raise_format(L, "the array is closed");

    const mk_type *beside = mk_outline_of(last)->type;
    mk_queue *queue = mk_queue_of(last);
    mk_operand operands[MK_FEW_OPERANDS];
    char bytes[MK_FEW_OPERANDS][MK_LARGEST_SCALAR];
    uint64_t temporaries = 0, scalars = 0;
    mk_call call;
    mk_find_call(L, state, &call);
    for (int i = 0; i < count; i++)
        if (objects[i])
            temporaries |= (uint64_t)mk_prepare_operand(L, state, &call, objects[i]) << i;
        else
            scalars |= (uint64_t)read_value(L, state, operation, i + 1, beside, &operands[i], bytes[i]) << i;
    mk_make_room(L, state, &call, queue, temporaries);

    for (int i = 0; i < count; i++)
        if (objects[i] || operands[i].kind == MK_TYPE_VOID)
            operands[i].expression = objects[i] ? mk_expression_in(state, objects[i])
                                                : mk_expression_scalar(queue, beside, bytes[i], &state->error);
    mk_expression *e = state->error.status ? NULL : mk_operate(operation, operands, &state->error);
    for (int i = 0; i < count; i++) {
        mk_expression_release(operands[i].expression);
        if (e && objects[i]) mk_remember_object(state, objects[i], MK_CLASS_ARRAY);
        if (e && objects[i] && objects[i]->fate.variable && !(temporaries >> i & 1))
            mk_pass_variable(L, state, &call, objects[i]);
    }
    mk_return_expression(L, state, &call, e, temporaries);
    for (; scalars; scalars &= scalars - 1)
        mk_record_operand(L, state, e, (size_t)__builtin_ctzll(scalars), __builtin_ctzll(scalars) + 1);
    return 1;
}

static int astype(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_array_object *self = mk_check_array_object(L, state, 1);
    if (lua_isnoneornil(L, 2)) return mk_raise_format(L, "astype takes a type, such as \"float32\"");
    const mk_queue *queue = mk_queue_of(self);
    const mk_type *type = mk_check_element_type(L, state, 2);
    mk_call call;
    mk_find_call(L, state, &call);
    bool is_temporary = mk_prepare_operand(L, state, &call, self);
    mk_make_room(L, state, &call, queue, is_temporary);
    mk_expression *operand = mk_expression_in(state, self), *e = mk_expression_cast(operand, type, &state->error);
    mk_expression_release(operand);
    return mk_return_expression(L, state, &call, e, is_temporary);
}

/* (shape, device): each element's position, row by row, from 0. */
static int positions(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_array layout = {0};
    size_t size;
    layout.rank = mk_check_shape(L, 1, layout.shape);
    mk_queue *queue = mk_check_queue(L, state, 2);
    if (!mk_shape_size(&mk_uint8, layout.rank, layout.shape, &size, &state->error)) return mk_raise(L);
    mk_array_pack_strides(&layout);
    mk_call call;
    mk_find_call(L, state, &call);
    mk_make_room(L, state, &call, queue, 0);
    return mk_return_expression(L, state, &call, mk_expression_position(queue, &layout, &state->error), 0);
}

static int refuse_comparison(lua_State *L) {
    mk_state_of(L);
    return mk_raise_format(L,
                           "Lua forces < and <= to a boolean, so arrays compare by name: write x:lt(y), le, gt or ge");
}

bool mk_uses_up_arguments(lua_CFunction function) {
    return function == operate || function == mk_array_assign_method || function == mk_reduce_function ||
           function == mk_map_function || function == mk_fold_function || function == mk_fuse_function ||
           function == mk_matmul_function;
}

enum { STATE = 1, MODULE, METATABLE, METHODS, ON_NUMBERS, OPERATIONS, OPERATORS };

/* Pops a function. */
static void define_function_and_method(lua_State *L, const char *name) {
    lua_pushvalue(L, -1);
    lua_setfield(L, METHODS, name);
    lua_setfield(L, MODULE, name);
}

static void define_operations(lua_State *L) {
    for (const mk_operation *operation = mk_operations; operation->name; operation++) {
        lua_pushvalue(L, STATE);
        *(bound_operation *)lua_newuserdatauv(L, sizeof(bound_operation), 0) =
            (bound_operation){lua_touserdata(L, STATE), operation};
        lua_pushvalue(L, ON_NUMBERS);
        lua_pushcclosure(L, operate, 3);
        lua_pushvalue(L, -1);
        if (operation->event) {
            lua_setfield(L, METATABLE, operation->event);
            lua_setfield(L, OPERATORS, operation->event);
            continue;
        }
        lua_setfield(L, OPERATIONS, operation->name);
        define_function_and_method(L, operation->name);
    }
    for (int op = 0; op < MK_REDUCTION_FOLD; op++) {
        lua_pushvalue(L, STATE);
        lua_pushinteger(L, op);
        lua_pushcclosure(L, mk_reduce_function, 2);
        define_function_and_method(L, mk_reduction_names[op]);
    }
}

static void define_in(lua_State *L, int table, const luaL_Reg *functions) {
    lua_pushvalue(L, table);
    mk_define_functions(L, functions);
    lua_pop(L, 1);
}

void mk_open_operations(lua_State *L) {
    static const luaL_Reg metamethods[] = {{"__lt", refuse_comparison}, {"__le", refuse_comparison}, {NULL, NULL}};
    static const luaL_Reg functions[] = {
        {"map", mk_map_function}, {"reduce", mk_fold_function}, {"fuse", mk_fuse_function}, {NULL, NULL}};
    mk_state *state = lua_touserdata(L, STATE);
    mk_open_temporaries(L);
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->classes[MK_CLASS_ARRAY].reference);
    mk_push_methods(L, state, MK_CLASS_ARRAY);
    lua_newtable(L);
    lua_newtable(L);
    lua_newtable(L);
    define_operations(L);
    define_in(L, METATABLE, metamethods);
    define_in(L, MODULE, functions);
    define_in(L, METHODS, (const luaL_Reg[]){{"astype", astype}, {NULL, NULL}});
    define_in(L, METHODS, mk_evaluation_methods);

    mk_define_module(L, "moonkern.core.expression", (const luaL_Reg[]){{"positions", positions}, {NULL, NULL}});
    lua_pushvalue(L, ON_NUMBERS);
    lua_setfield(L, -2, "on_numbers");
    lua_pushvalue(L, OPERATIONS);
    lua_setfield(L, -2, "operations");
    lua_pushvalue(L, OPERATORS);
    lua_setfield(L, -2, "operators");
}
