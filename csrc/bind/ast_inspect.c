/* Looking into trees and transforming them. What calls back into Lua is built on these, in moonkern/ast.lua. */
#include "ast/walk.h"
#include "bind/kernel.h"
#include "bind/node.h"
#include "emit/emit.h"
#include "pass/simplify.h"

static mk_node *self(lua_State *L) {
    return mk_check_node(L, mk_state_of(L), 1);
}

static int kind(lua_State *L) {
    lua_pushstring(L, mk_ops[self(L)->op].name);
    return 1;
}

static int type(lua_State *L) {
    mk_push_type(L, mk_state_of(L), self(L)->type);
    return 1;
}

static int name(lua_State *L) {
    const mk_node *node = self(L);
    if (node->op == MK_FIELD)
        lua_pushstring(L, node->children[0]->type->fields[node->integer].name);
    else
        lua_pushstring(L, node->op == MK_VERBATIM ? NULL : node->text);
    return 1;
}

static int value(lua_State *L) {
    const mk_node *node = self(L);
    if (node->op != MK_CONSTANT && node->op != MK_EXTENT && !mk_is_id(node->op))
        lua_pushnil(L);
    else if (node->type == &mk_bool)
        lua_pushboolean(L, (int)node->integer);
    else if (node->type->kind == MK_TYPE_FLOAT)
        lua_pushnumber(L, node->real);
    else
        lua_pushinteger(L, node->integer);
    return 1;
}

static int has_effect(lua_State *L) {
    lua_pushboolean(L, (self(L)->traits & MK_HAS_EFFECT) != 0);
    return 1;
}

static int line(lua_State *L) {
    const mk_node *node = self(L);
    if (!node->file) return 0;
    lua_pushinteger(L, node->line);
    lua_pushstring(L, node->file);
    return 2;
}

/* Pushes the call's operands as a list. The root is held meanwhile, since a finaliser may close its kernel. */
static int end_with_list(mk_call *call, mk_node *root) {
    mk_state *state = call->state;
    if (mk_append(call->b, &call->b->owned, root)) mk_retain(root);
    size_t count = state->operands.count - call->operands;
    if (!state->error.status) lua_createtable(call->L, (int)count, 0);
    for (size_t i = 0; i < count && !state->error.status; i++) {
        mk_push_node(call->L, state, state->operands.items[call->operands + i]);
        if (!state->error.status) lua_rawseti(call->L, -2, (lua_Integer)i + 1);
    }
    state->operands.count = call->operands;
    mk_builder_rewind(call->b, call->owned);
    return state->error.status ? mk_raise(call->L) : 1;
}

static int children(lua_State *L) {
    mk_node *node = self(L);
    mk_call call = mk_begin_call(L);
    mk_append_children(call.b, &call.state->operands, node);
    return end_with_list(&call, node);
}

static int nodes(lua_State *L) {
    static const char *const orders[] = {
        [MK_PARENTS_FIRST] = "parents_first", [MK_CHILDREN_FIRST] = "children_first", NULL};
    mk_order order = (mk_order)luaL_checkoption(L, 2, orders[0], orders);
    mk_node *root = self(L);
    mk_call call = mk_begin_call(L);
    mk_list_nodes(root, order, &call.state->operands, call.b->error);
    return end_with_list(&call, root);
}

/* A Lua value takes the type of the node that it replaces, and a list stands for a statement. */
static mk_node *replacement(mk_call *call, int index, const mk_node *old) {
    mk_node *node = mk_test_node(call->L, call->state, index);
    if (node || !old) return node ? node : mk_to_block(call, index);
    if (old->type == &mk_void) return mk_to_block(call, index);
    node = mk_to_node(call, index, old->type);
    return old->weak ? node : mk_convert(call->b, node, old->type);
}

static int with_children(lua_State *L) {
    if (!lua_istable(L, 2)) return mk_raise_format(L, "with_children takes a list, got %s", mk_describe(L, 2));
    mk_node *node = self(L);
    mk_call call = mk_begin_call(L);
    for (lua_Unsigned i = 0; i < lua_rawlen(L, 2) && !call.b->error->status; i++) {
        lua_rawgeti(L, 2, (lua_Integer)i + 1);
        mk_add_operand(&call, replacement(&call, lua_gettop(L),
                                          i < node->count && node->op != MK_BLOCK ? node->children[i] : NULL));
        lua_settop(L, 2);
    }
    size_t count;
    mk_node *const *operands = mk_operands(&call, &count);
    return mk_end_call(&call, call.b->error->status ? NULL : mk_rebuild(call.b, node, operands, count));
}

/* A helper's symbols are its own, even if its caller has the same ones, so no value takes their place. */
typedef struct {
    mk_builder *b;
    mk_map everywhere, in_helpers;
} substitution;

static mk_node *look_up(void *data, mk_node *node) {
    substitution *s = data;
    return node->op >= MK_FUNCTION ? mk_substitute(s->b, node, &s->in_helpers)
                                   : mk_map_get(&s->everywhere, node).pointer;
}

static mk_node *substitute_in(mk_node *root, substitution *s) {
    if (s->everywhere.count == s->in_helpers.count) return mk_substitute(s->b, root, &s->everywhere);
    return mk_rewrite(s->b, root, &(mk_rewriter){.before = look_up, .data = s});
}

/* A parameter that is replaced by anything but a symbol leaves the signature. */
static mk_node *substitute_in_function(mk_call *call, mk_node *function, substitution *s) {
    for (uint32_t i = 0; i < function->count; i++) {
        mk_node *child = substitute_in(function->children[i], s);
        if (child && (child->op == MK_SYMBOL || i + 1 == function->count)) mk_add_operand(call, child);
    }
    size_t count;
    mk_node *const *operands = mk_operands(call, &count);
    return call->b->error->status ? NULL : mk_rebuild(call->b, function, operands, count);
}

static int substitute(lua_State *L) {
    if (!lua_istable(L, 2))
        return mk_raise_format(L, "substitute takes a table from nodes to their replacements, got %s",
                               mk_describe(L, 2));
    mk_node *root = self(L);
    mk_call call = mk_begin_call(L);
    /* Reading the table may raise, so the pairs wait where a raise cannot strand them. */
    for (lua_settop(L, 2), lua_pushnil(L); !call.b->error->status && lua_next(L, 2); lua_settop(L, 3)) {
        mk_node *old = mk_test_node(L, call.state, 3);
        if (mk_add_operand(&call, old ? old : mk_refuse_value(&call, 3, "substitute: each key must be a node")))
            mk_add_operand(&call, replacement(&call, 4, old));
    }
    substitution s = {.b = call.b};
    for (mk_nodes *pairs = &call.state->operands; pairs->count >= call.operands + 2; pairs->count -= 2) {
        mk_node *old = pairs->items[pairs->count - 2], *given = pairs->items[pairs->count - 1];
        mk_map_set(&s.everywhere, old, given, call.b->error);
        if (old->op != MK_SYMBOL || given->op == MK_SYMBOL) mk_map_set(&s.in_helpers, old, given, call.b->error);
    }
    root = root->op == MK_FUNCTION || root->op == MK_KERNEL ? substitute_in_function(&call, root, &s)
                                                            : substitute_in(root, &s);
    mk_map_free(&s.everywhere);
    mk_map_free(&s.in_helpers);
    return mk_end_call(&call, root);
}

static int simplify(lua_State *L) {
    mk_call call = mk_begin_call(L);
    return mk_end_call(&call, mk_simplify(call.b, mk_to_node(&call, 1, NULL)));
}

static int equal(lua_State *L) {
    mk_call call = mk_begin_call(L);
    const mk_node *left = mk_to_node(&call, 1, NULL), *right = replacement(&call, 2, left);
    /* A number that is no value of the node's type is simply not equal to it. */
    if (left && lua_type(L, 2) == LUA_TNUMBER && call.b->error->status == MK_FAILED) mk_error_clear(call.b->error);
    bool are_equal = left && right && mk_equal(left, right, call.b->error);
    mk_builder_rewind(call.b, call.owned);
    if (call.b->error->status) return mk_raise(L);
    lua_pushboolean(L, are_equal);
    return 1;
}

static int graphviz(lua_State *L) {
    mk_state *state = mk_state_of(L);
    size_t mark = state->builder.owned.count;
    mk_print_graphviz(&state->builder, self(L), &state->text);
    mk_builder_rewind(&state->builder, mark);
    return mk_push_text(L, state);
}

static int source(lua_State *L) {
    mk_check_options(L, 3, "source's options", (const char *const[]){"checked", NULL});
    bool with_checks = mk_check_flag(L, 3, "checked", false);
    mk_node *root = self(L);
    if (root->op != MK_KERNEL && root->op != MK_FUNCTION)
        return mk_raise_format(L, "only a kernel or a function has source: use tostring for a %s",
                               mk_ops[root->op].name);
    return mk_push_source(L, mk_state_of(L), root, 2, with_checks);
}

void mk_open_inspection(lua_State *L) {
    static const luaL_Reg functions[] = {{"kind", kind},
                                         {"type", type},
                                         {"name", name},
                                         {"value", value},
                                         {"line", line},
                                         {"has_effect", has_effect},
                                         {"children", children},
                                         {"nodes", nodes},
                                         {"with_children", with_children},
                                         {"substitute", substitute},
                                         {"simplify", simplify},
                                         {"equal", equal},
                                         {"graphviz", graphviz},
                                         {"source", source},
                                         {NULL, NULL}};
    mk_define_functions(L, functions);
}
