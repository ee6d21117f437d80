/* The builders of host code in `mk.ast`, and what runs a host function. */
#include "ast/host.h"
#include "bind/kernel.h"
#include "bind/limits.h"
#include "bind/node.h"
#include "bind/value.h"
#include "host/run.h"
#include "task/tasks.h"

/* A size, or a list of 1 to 3. Returns how many. */
static int to_sizes(mk_call *call, int index, const char *what, mk_node **sizes) {
    lua_State *L = call->L;
    if (!lua_istable(L, index)) return (*sizes = mk_to_node(call, index, NULL)) != NULL;
    lua_Unsigned count = 0;
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) count++;
    if (count < 1 || count > 3 || count != lua_rawlen(L, index))
        return mk_fail(call->b->error, "launch: %s must be a size or a list of 1 to 3", what);
    for (int i = 0; i < (int)count; i++) {
        lua_rawgeti(L, index, i + 1);
        sizes[i] = mk_to_node(call, lua_gettop(L), NULL);
        lua_pop(L, 1);
    }
    return (int)count;
}

static int launch(lua_State *L) {
    static const char *const keys[] = {"global_size", "local_size", "offset", "round", NULL};
    int last = lua_gettop(L);
    mk_node *kernel = mk_check_node(L, mk_state_of(L), 1);
    bool is_named = lua_istable(L, 2) && !lua_rawlen(L, 2);
    if (is_named) mk_check_options(L, 2, "launch: the space", keys);
    mk_node_space space = {.round = is_named && mk_check_flag(L, 2, "round", false)};
    mk_node **const lists[] = {space.global_size, space.local_size, space.offset};
    mk_call call = mk_begin_call(L);
    if (!is_named) space.rank = to_sizes(&call, 2, "the space", space.global_size);
    for (size_t i = 0; i < MK_COUNT(lists) && is_named; i++, lua_pop(L, 1)) {
        lua_pushstring(L, keys[i]);
        if (lua_rawget(L, 2) == LUA_TNIL && i) continue;
        int rank = to_sizes(&call, lua_gettop(L), keys[i], lists[i]);
        if (!i) space.rank = rank;
        if (rank != space.rank)
            mk_fail(call.b->error, "launch: global_size has %d dimensions, but %s has %d", space.rank, keys[i], rank);
    }
    for (int i = 3; i <= last; i++)
        mk_add_operand(&call,
                       mk_to_node(&call, i, (uint32_t)i - 2 < kernel->count ? kernel->children[i - 3]->type : NULL));
    size_t count;
    mk_node *const *arguments = mk_operands(&call, &count);
    return mk_end_call(&call, mk_launch_node(call.b, kernel, &space, arguments, count));
}

static int runs_on_host(lua_State *L) {
    lua_pushboolean(L, (mk_check_node(L, mk_state_of(L), 1)->traits & MK_RUNS_ON_HOST) != 0);
    return 1;
}

/* A kernel object whose launch runs the function. */
static int prepare(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_node *function = mk_check_node(L, state, 1);
    if (state->forbidden) mk_check_tree_allowed(L, state, function);
    mk_kernel **kernel = mk_push_kernel(L, state);
    return (*kernel = mk_host_function(state->context, function, &state->error)) ? 1 : mk_raise(L);
}

/* (prepared function, 1, arguments...) */
static int run(lua_State *L) {
    mk_run_host_tasks(mk_state_of(L)->context);
    return mk_kernel_launch(L);
}

static int result(lua_State *L) {
    const mk_kernel_object *object = mk_check_object(L, mk_state_of(L), 1, MK_CLASS_KERNEL);
    const mk_type *type;
    const void *bytes = mk_host_result(object->kernel, &type);
    if (type != &mk_void) mk_push_value(L, type, bytes);
    return type != &mk_void;
}

void mk_open_host_code(lua_State *L) {
    static const luaL_Reg builders[] = {{"launch", launch}, {NULL, NULL}};
    static const luaL_Reg internal[] = {
        {"runs_on_host", runs_on_host}, {"prepare", prepare}, {"run", run}, {"result", result}, {NULL, NULL}};
    mk_define_functions(L, builders);
    mk_define_module(L, "moonkern.core.host_code", internal);
    lua_pop(L, 1);
}
