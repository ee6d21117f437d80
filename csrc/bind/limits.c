#include "bind/limits.h"

#include "ast/walk.h"
#include "bind/kernel.h"

static const char *name_of(unsigned limit) {
    static const char *const names[] = {"raw source", "verbatim text and OpenMP directives", "pointer arithmetic",
                                        "unchecked kernels", "file access"};
    return names[__builtin_ctz(limit)];
}

void mk_check_allowed(lua_State *L, mk_state *state, unsigned limit) {
    if (!(state->forbidden & limit)) return;
    mk_fail(&state->error, "this application forbids %s", name_of(limit));
    mk_raise_from(L, state);
}

/* Only a parameter's subscripts are checked, so any other way to come by a pointer counts as arithmetic. */
static bool makes_pointer(mk_node *node) {
    if (node->op == MK_DECLARE || node->op == MK_ASSIGN) return node->children[0]->type->kind == MK_TYPE_POINTER;
    return node->type->kind == MK_TYPE_POINTER && mk_unqualified(node)->op != MK_SYMBOL;
}

static unsigned limit_against(mk_node *node) {
    if (node->op == MK_VERBATIM || node->op == MK_PRAGMA || node->op == MK_FOREIGN) return MK_NO_VERBATIM;
    if (node->op == MK_KERNEL && node->integer & MK_KERNEL_UNCHECKED) return MK_NO_UNCHECKED_KERNELS;
    return makes_pointer(node) ? MK_NO_POINTER_ARITHMETIC : 0;
}

void mk_check_tree_allowed(lua_State *L, mk_state *state, mk_node *tree) {
    mk_nodes nodes = {0};
    mk_list_nodes(tree, MK_PARENTS_FIRST, &nodes, &state->error);
    for (size_t i = 0; i < nodes.count && !state->error.status; i++) {
        unsigned limit = limit_against(nodes.items[i]) & state->forbidden;
        if (limit) mk_fail_at(&state->builder, nodes.items[i], "this application forbids %s", name_of(limit));
    }
    mk_free((void *)nodes.items);
    if (state->error.status) mk_raise_from(L, state);
}

void mk_check_may_be_unchecked(lua_State *L, mk_state *state, int function) {
    lua_rawgetp(L, LUA_REGISTRYINDEX, &state->forbidden);
    lua_pushvalue(L, function);
    if (lua_rawget(L, -2) == LUA_TNIL) mk_check_allowed(L, state, MK_NO_UNCHECKED_KERNELS);
    lua_pop(L, 2);
}

/* (kernel or function): exempts one of the library's own from the limits, and returns it. */
static int vouch(lua_State *L) {
    mk_state *state = mk_state_of(L);
    lua_settop(L, 1);
    if (!lua_isfunction(L, 1)) {
        ((mk_kernel_object *)mk_check_object(L, state, 1, MK_CLASS_KERNEL))->is_allowed = true;
        return 1;
    }
    lua_rawgetp(L, LUA_REGISTRYINDEX, &state->forbidden);
    lua_pushvalue(L, 1);
    lua_pushboolean(L, true);
    lua_rawset(L, -3);
    lua_settop(L, 1);
    return 1;
}

void mk_open_limits(lua_State *L) {
    mk_push_weak_table(L, "k");
    lua_rawsetp(L, LUA_REGISTRYINDEX, &((mk_state *)lua_touserdata(L, 1))->forbidden);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    lua_getfield(L, -1, "moonkern.core.host");
    mk_define_functions(L, (const luaL_Reg[]){{"vouch", vouch}, {NULL, NULL}});
}
