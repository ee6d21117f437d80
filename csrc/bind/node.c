/* The node object, and Lua values as nodes. */
#include "bind/node.h"

#include "bind/kernel.h"
#include "emit/emit.h"

mk_call mk_begin_call(lua_State *L) {
    mk_state *state = mk_state_of(L);
    state->builder.location = mk_caller(L, state);
    return (mk_call){L, state, &state->builder, state->builder.owned.count, state->operands.count};
}

int mk_end_call(mk_call *call, mk_node *node) {
    call->state->operands.count = call->operands;
    if (!call->state->error.status) mk_push_node(call->L, call->state, node);
    mk_builder_rewind(call->b, call->owned);
    return call->state->error.status ? mk_raise(call->L) : 1;
}

mk_node *mk_test_node(lua_State *L, const mk_state *state, int index) {
    mk_node **node = mk_test_object(L, state, index, MK_CLASS_NODE);
    if (node) return *node;
    const mk_kernel_object *kernel = mk_test_object(L, state, index, MK_CLASS_KERNEL);
    return kernel ? kernel->tree : NULL;
}

mk_node *mk_check_node(lua_State *L, const mk_state *state, int index) {
    mk_node *node = mk_test_node(L, state, index);
    const mk_kernel_object *kernel = node ? NULL : mk_test_object(L, state, index, MK_CLASS_KERNEL);
    if (kernel) mk_raise_format(L, kernel->kernel ? "a kernel from source text has no tree" : "the kernel is closed");
    if (!node)
        mk_raise_format(L, "expected a node, got %s%s", mk_describe(L, index),
                        index == 1 ? " (a method is called with a colon)" : "");
    return node;
}

void mk_push_node(lua_State *L, mk_state *state, mk_node *node) {
    if (mk_push_interned(L, state, node)) return;
    if (node->op != MK_KERNEL) {
        *(mk_node **)mk_new_object(L, state, MK_CLASS_NODE, sizeof(mk_node *), 0) = mk_retain(node);
    } else {
        mk_kernel_object *object = mk_new_object(L, state, MK_CLASS_KERNEL, sizeof *object, 0);
        if (!(object->kernel = mk_generated_kernel(state->context, node, &state->error))) return;
        object->tree = object->kept = mk_retain(node);
    }
    mk_intern_top(L, state, node);
}

mk_node *mk_refuse_value(mk_call *call, int index, const char *what) {
    if (!call->b->error->status) mk_fail(call->b->error, "%s, got %s", what, mk_describe(call->L, index));
    return NULL;
}

bool mk_add_operand(mk_call *call, mk_node *node) {
    return mk_append(call->b, &call->state->operands, node);
}

mk_node *const *mk_operands(const mk_call *call, size_t *count) {
    *count = call->state->operands.count - call->operands;
    return *count ? call->state->operands.items + call->operands : NULL;
}

static mk_node *to_aggregate(mk_call *call, int index, const mk_type *type) {
    lua_State *L = call->L;
    mk_nodes *parts = &call->state->operands;
    size_t first = parts->count, given = lua_rawlen(L, index), count = mk_part_count(type);
    if (!lua_checkstack(L, LUA_MINSTACK)) mk_fail_memory(call->b->error, "not enough memory");
    if (given != count && (given || !type->fields))
        mk_fail(call->b->error, "a %s has %zu parts, got a list of %zu", type->name, count, given);
    for (size_t i = 0; i < count && !call->b->error->status; i++) {
        mk_field part = mk_part(type, i);
        if (given)
            lua_pushinteger(L, (lua_Integer)i + 1);
        else
            lua_pushstring(L, part.name);
        if (lua_rawget(L, index) == LUA_TNIL && !given) mk_fail(call->b->error, "the field '%s' is missing", part.name);
        mk_add_operand(call, mk_to_node(call, lua_gettop(L), part.type));
        lua_pop(L, 1);
    }
    parts->count = first;
    return call->b->error->status ? NULL : mk_compose(call->b, type, parts->items + first, count);
}

mk_node *mk_to_node(mk_call *call, int index, const mk_type *expected) {
    lua_State *L = call->L;
    if (call->b->error->status) return NULL;
    switch (lua_type(L, index)) {
    case LUA_TNUMBER:
        return lua_isinteger(L, index) ? mk_weak_integer(call->b, lua_tointeger(L, index))
                                       : mk_weak_real(call->b, lua_tonumber(L, index));
    case LUA_TBOOLEAN: return mk_integer(call->b, &mk_bool, lua_toboolean(L, index));
    case LUA_TTABLE:
        if (expected && mk_part_count(expected)) return to_aggregate(call, index, expected);
        return mk_refuse_value(call, index, "expected a node or a number (A.constant gives a table a type)");
    default: break;
    }
    mk_node *node = mk_test_node(L, call->state, index);
    return node ? node : mk_refuse_value(call, index, "expected a node or a number");
}

mk_node *mk_to_condition(mk_call *call, int index) {
    if (!lua_isboolean(call->L, index)) return mk_to_node(call, index, NULL);
    mk_fail(call->b->error,
            "a Lua boolean is not a condition: == and ~= on nodes always give one, so write A.eq or A.ne "
            "(or A.constant(true) for a fixed condition)");
    return NULL;
}

static bool add_statements(mk_call *call, int index, int depth, size_t *entries) {
    lua_State *L = call->L;
    if (!lua_istable(L, index)) {
        mk_node *node = mk_test_node(L, call->state, index);
        return mk_add_operand(call,
                              node ? node : mk_refuse_value(call, index, "expected a statement or a list of them"));
    }
    if (depth > MK_MAX_NESTING)
        return mk_fail(call->b->error, "lists of statements may nest %d deep at most", MK_MAX_NESTING);
    if (!lua_checkstack(L, LUA_MINSTACK)) return mk_fail_memory(call->b->error, "not enough memory");
    /* Counting the keys finds a nil in the middle, after which Lua's length may drop statements. */
    lua_Integer count = 0;
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) count++;
    if ((*entries += (size_t)count) > MK_MAX_NODES)
        return mk_fail(call->b->error, "a kernel may hold %d nodes at most", MK_MAX_NODES);
    for (lua_Integer i = 1; i <= count; i++) {
        if (lua_rawgeti(L, index, i) == LUA_TNIL)
            return mk_fail(call->b->error, "statement %lld of the list is nil", (long long)i);
        if (!add_statements(call, lua_gettop(L), depth + 1, entries)) return false;
        lua_pop(L, 1);
    }
    return true;
}

mk_node *mk_to_block(mk_call *call, int index) {
    mk_node *node = mk_test_node(call->L, call->state, index);
    if (node && node->op == MK_BLOCK) return node;
    size_t first = call->state->operands.count, entries = 0;
    if (!call->b->error->status && !lua_isnoneornil(call->L, index)) add_statements(call, index, 0, &entries);
    return mk_take_block(call->b, &call->state->operands, first);
}

static int release_node(lua_State *L) {
    mk_node **node = lua_touserdata(L, 1);
    mk_release(*node);
    *node = NULL;
    return 0;
}

int mk_node_tostring(lua_State *L) {
    mk_state *state = mk_state_of(L);
    size_t mark = state->builder.owned.count;
    mk_print_tree(&state->builder, mk_check_node(L, state, 1), &state->text);
    mk_builder_rewind(&state->builder, mark);
    return mk_push_text(L, state);
}

/* A struct's own fields come before the methods, which stay within reach as functions of `mk.ast`. */
static int index_node(lua_State *L) {
    mk_node *node = mk_check_node(L, mk_state_of(L), 1);
    const char *name = lua_type(L, 2) == LUA_TSTRING ? lua_tostring(L, 2) : NULL;
    if (name && mk_find_field(node->type->kind == MK_TYPE_POINTER ? node->type->element : node->type, name) < 0 &&
        lua_getfield(L, lua_upvalueindex(2), name) != LUA_TNIL)
        return 1;
    mk_call call = mk_begin_call(L);
    return mk_end_call(&call, name ? mk_member(call.b, node, name)
                                   : MK_MAKE(call.b, MK_INDEX, node, mk_to_node(&call, 2, NULL)));
}

static int length_of_node(lua_State *L) {
    mk_call call = mk_begin_call(L);
    return mk_end_call(&call, MK_MAKE(call.b, MK_EXTENT, mk_to_node(&call, 1, NULL)));
}

static int refuse_store(lua_State *L) {
    return mk_raise_format(L, "a node cannot be changed: to store in a kernel, write A.assign(place, value)");
}

static int refuse_order(lua_State *L) {
    return mk_raise_format(
        L, "Lua makes <, <=, > and >= give a boolean, so they cannot compare nodes: write A.lt, A.le, A.gt or A.ge");
}

// clang-format off
#define OPERATORS(X) \
    X(add, ADD) X(sub, SUB) X(mul, MUL) X(div, DIV) X(idiv, FLOOR_DIV) X(mod, MOD) X(pow, POW) X(unm, NEG) \
    X(band, BIT_AND) X(bor, BIT_OR) X(bxor, BIT_XOR) X(shl, SHL) X(shr, SHR) X(bnot, BIT_NOT)
#define X(event, ID) static int event##_nodes(lua_State *L) { return mk_apply_builtin(L, MK_##ID - MK_NEG, 1, mk_ops[MK_##ID].arity); }
OPERATORS(X)
#undef X

static const luaL_Reg metamethods[] = {
#define X(event, ID) {"__" #event, event##_nodes},
    OPERATORS(X)
#undef X
    {"__index", index_node}, {"__newindex", refuse_store}, {"__len", length_of_node}, {"__call", mk_call_function},
    {"__lt", refuse_order}, {"__le", refuse_order}, {"__tostring", mk_node_tostring}, {"__gc", release_node},
    {NULL, NULL},
};
// clang-format on

void mk_inherit_ast(lua_State *L, mk_class class) {
    const mk_state *state = lua_touserdata(L, 1);
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->classes[class].reference);
    if (lua_getfield(L, -1, "__index") == LUA_TFUNCTION) lua_getupvalue(L, -1, 2);
    lua_createtable(L, 0, 1);
    lua_getfield(L, 2, "ast");
    lua_setfield(L, -2, "__index");
    lua_setmetatable(L, -2);
}

void mk_open_ast(lua_State *L) {
    mk_define_class(L, MK_CLASS_NODE, "moonkern.node", metamethods, NULL);
    lua_newtable(L);
    mk_open_expressions(L);
    mk_open_statements(L);
    mk_open_host_code(L);
    mk_open_inspection(L);
    lua_setfield(L, 2, "ast");
    mk_inherit_ast(L, MK_CLASS_NODE);
}
