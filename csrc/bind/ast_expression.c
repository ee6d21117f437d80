/* The builders of expressions in `mk.ast`. */
#include <string.h>

#include "bind/node.h"

static int new_symbol(lua_State *L) {
    mk_qualifiers qualifiers;
    const char *name = mk_check_text(L, 1, "a symbol's name");
    const mk_type *type = mk_check_type(L, mk_state_of(L), 2, &qualifiers);
    if (type == &mk_void) return mk_raise_format(L, "the symbol '%s' cannot be void", name);
    mk_call call = mk_begin_call(L);
    return mk_end_call(&call, mk_qualified_symbol(call.b, name, type, qualifiers));
}

static int new_label(lua_State *L) {
    const char *name = mk_check_text(L, 1, "a label's name");
    mk_call call = mk_begin_call(L);
    return mk_end_call(&call, mk_symbol(call.b, name, &mk_void));
}

static int new_constant(lua_State *L) {
    const mk_type *type = lua_isnoneornil(L, 2) ? NULL : mk_check_type(L, mk_state_of(L), 2, NULL);
    mk_call call = mk_begin_call(L);
    mk_node *value = mk_to_node(&call, 1, type);
    return mk_end_call(&call, type ? mk_convert(call.b, value, type) : value);
}

static int new_table(lua_State *L) {
    const char *name = mk_check_text(L, 1, "a table's name");
    mk_state *state = mk_state_of(L);
    const mk_type *element = mk_check_type(L, state, 2, NULL);
    if (!lua_istable(L, 3))
        return mk_raise_format(L, "table '%s' takes a list of values, got %s", name, mk_describe(L, 3));
    mk_call call = mk_begin_call(L);
    mk_node *values = mk_to_node(&call, 3, mk_array_type(call.b->types, element, lua_rawlen(L, 3), &state->error));
    return mk_end_call(&call, mk_build(call.b, MK_TABLE, &(mk_attributes){.text = name}, &values, 1));
}

static int convert_with(lua_State *L, mk_node *(*convert)(mk_builder *, mk_node *, const mk_type *)) {
    const mk_type *type = mk_check_type(L, mk_state_of(L), 2, NULL);
    mk_call call = mk_begin_call(L);
    return mk_end_call(&call, convert(call.b, mk_to_node(&call, 1, type), type));
}

static int cast(lua_State *L) {
    return convert_with(L, mk_cast);
}

static int bitcast(lua_State *L) {
    return convert_with(L, mk_bitcast);
}

/* Vectors among a vector's parts give all their lanes, and a single scalar fills every lane. */
static int compose(lua_State *L) {
    const mk_type *type = mk_check_type(L, mk_state_of(L), 1, NULL);
    mk_call call = mk_begin_call(L);
    int last = lua_gettop(L);
    for (int i = 2; i <= last; i++) {
        mk_node *part =
            mk_to_node(&call, i, (size_t)i - 2 < mk_part_count(type) ? mk_part(type, (size_t)i - 2).type : NULL);
        if (part && type->kind == MK_TYPE_VECTOR && last == 2)
            return mk_end_call(&call, mk_convert(call.b, part, type));
        bool spreads = part && type->kind == MK_TYPE_VECTOR && part->type->kind == MK_TYPE_VECTOR &&
                       !(part->traits & MK_HAS_EFFECT);
        for (size_t lane = 0; lane < (spreads ? part->type->length : 1); lane++)
            mk_add_operand(&call, spreads ? mk_extract(call.b, part, lane) : part);
    }
    size_t count;
    mk_node *const *parts = mk_operands(&call, &count);
    return mk_end_call(&call, mk_compose(call.b, type, parts, count));
}

/* A table takes the type of a node beside it. */
static const mk_type *type_beside(const mk_call *call, int index, int first, int count) {
    for (int i = first; i < first + count && lua_istable(call->L, index); i++) {
        const mk_node *node = mk_test_node(call->L, call->state, i);
        if (node) return node->type;
    }
    return NULL;
}

int mk_apply_builtin(lua_State *L, size_t builtin, int first, int count) {
    mk_call call = mk_begin_call(L);
    bool takes_conditions = builtin >= MK_NOT - MK_NEG && builtin <= MK_OR - MK_NEG;
    for (int i = first; i < first + count; i++)
        mk_add_operand(&call, takes_conditions ? mk_to_condition(&call, i)
                                               : mk_to_node(&call, i, type_beside(&call, i, first, count)));
    size_t added;
    mk_node *const *operands = mk_operands(&call, &added);
    return mk_end_call(&call, call.b->error->status ? NULL : mk_call_builtin_at(call.b, builtin, operands, added));
}

static int apply_own_builtin(lua_State *L) {
    return mk_apply_builtin(L, (size_t)lua_tointeger(L, lua_upvalueindex(2)), 1, lua_gettop(L));
}

int mk_call_function(lua_State *L) {
    if (lua_type(L, 1) == LUA_TSTRING) {
        const char *name = mk_check_text(L, 1, "a function's name");
        for (size_t i = 0; mk_builtin_name(i); i++)
            if (!strcmp(mk_builtin_name(i), name)) return mk_apply_builtin(L, i, 2, lua_gettop(L) - 1);
        return mk_raise_format(L, "there is no built-in function '%.100s'", name);
    }
    mk_node *function = mk_check_node(L, mk_state_of(L), 1);
    mk_call call = mk_begin_call(L);
    mk_add_operand(&call, function);
    for (int i = 2, last = lua_gettop(L); i <= last; i++)
        mk_add_operand(&call,
                       mk_to_node(&call, i, (uint32_t)i <= function->count ? function->children[i - 2]->type : NULL));
    size_t count;
    mk_node *const *children = mk_operands(&call, &count);
    return mk_end_call(&call, mk_build(call.b, MK_CALL, NULL, children, count));
}

static int choose(lua_State *L) {
    mk_call call = mk_begin_call(L);
    mk_node *condition = mk_to_condition(&call, 1), *first = mk_to_node(&call, 2, type_beside(&call, 2, 2, 2));
    return mk_end_call(&call,
                       MK_MAKE(call.b, MK_SELECT, condition, first, mk_to_node(&call, 3, type_beside(&call, 3, 2, 2))));
}

static int address(lua_State *L) {
    mk_call call = mk_begin_call(L);
    return mk_end_call(&call, MK_MAKE(call.b, MK_ADDRESS, mk_to_node(&call, 1, NULL)));
}

static int extent(lua_State *L) {
    if (!lua_isinteger(L, 2))
        return mk_raise_format(L, "extent: the dimension must be an integer, got %s", mk_describe(L, 2));
    mk_call call = mk_begin_call(L);
    return mk_end_call(&call, MK_MAKE_WITH(call.b, MK_EXTENT, lua_tointeger(L, 2), mk_to_node(&call, 1, NULL)));
}

static int member(lua_State *L) {
    const char *name = mk_check_text(L, 2, "a field's name");
    mk_call call = mk_begin_call(L);
    return mk_end_call(&call, mk_member(call.b, mk_to_node(&call, 1, NULL), name));
}

static int size_of(lua_State *L) {
    mk_state *state = mk_state_of(L);
    const mk_node *node = mk_test_node(L, state, 1);
    const mk_type *type = node ? node->type : mk_check_type(L, state, 1, NULL);
    if (!type->size) return mk_raise_format(L, "sizeof: a %s has no size", type->name);
    mk_call call = mk_begin_call(L);
    return mk_end_call(&call, mk_weak_integer(call.b, (int64_t)type->size));
}

static int comma(lua_State *L) {
    mk_call call = mk_begin_call(L);
    mk_node *statements = mk_to_block(&call, 1);
    return mk_end_call(&call, MK_MAKE(call.b, MK_SEQUENCE, statements, mk_to_node(&call, 2, NULL)));
}

/* Pushes the three dialects' texts as one, and returns the type. */
static const mk_type *push_verbatim_text(lua_State *L) {
    static const char *const keys[] = {"opencl", "cuda", "c", "text", "type", NULL};
    bool is_table = lua_istable(L, 1);
    if (is_table) mk_check_options(L, 1, "a verbatim node's table", keys);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    const mk_type *type =
        is_table && lua_getfield(L, 1, "type") != LUA_TNIL ? mk_check_type(L, mk_state_of(L), -1, NULL) : &mk_void;
    for (int dialect = 0; dialect < MK_DIALECT_COUNT; dialect++) {
        if (!is_table)
            lua_pushvalue(L, 1);
        else if (lua_getfield(L, 1, keys[dialect]) == LUA_TNIL &&
                 (lua_pop(L, 1), lua_getfield(L, 1, "text")) == LUA_TNIL)
            lua_pop(L, 1), lua_pushliteral(L, "");
        if (strchr(mk_check_text(L, -1, "verbatim text"), MK_DIALECT_SEPARATOR))
            mk_raise_format(L, "verbatim text holds a control character");
        lua_pushfstring(L, "%c", MK_DIALECT_SEPARATOR);
    }
    lua_concat(L, 2 * MK_DIALECT_COUNT);
    return type;
}

static int verbatim(lua_State *L) {
    int last = lua_gettop(L);
    mk_attributes attributes = {.type = push_verbatim_text(L)};
    attributes.text = lua_tostring(L, -1);
    if (attributes.type != &mk_void && !mk_is_element(attributes.type) && attributes.type->kind != MK_TYPE_POINTER)
        return mk_raise_format(L, "a verbatim node cannot be a %s", attributes.type->name);
    mk_call call = mk_begin_call(L);
    for (int i = 2; i <= last; i++) mk_add_operand(&call, mk_to_node(&call, i, NULL));
    size_t count;
    mk_node *const *operands = mk_operands(&call, &count);
    return mk_end_call(&call, mk_build(call.b, MK_VERBATIM, &attributes, operands, count));
}

void mk_open_expressions(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"symbol", new_symbol}, {"label", new_label}, {"constant", new_constant}, {"table", new_table},
        {"cast", cast},         {"bitcast", bitcast}, {"compose", compose},       {"call", mk_call_function},
        {"select", choose},     {"address", address}, {"extent", extent},         {"field", member},
        {"sizeof", size_of},    {"comma", comma},     {"verbatim", verbatim},     {NULL, NULL}};
    mk_define_functions(L, functions);
    for (size_t i = 0; mk_builtin_name(i); i++) {
        lua_pushvalue(L, 1);
        lua_pushinteger(L, (lua_Integer)i);
        lua_pushcclosure(L, apply_own_builtin, 2);
        lua_setfield(L, -2, mk_builtin_name(i));
    }
}
