/* Computing expressions on demand, and looking at what that would do. */
#include "fuse/evaluate.h"

#include "bind/expression.h"
#include "bind/kernel.h"
#include "bind/table.h"
#include "fuse/assign.h"

static int eval(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_array_object *self = mk_check_array_object(L, state, 1);
    self->fate.user = NULL; /* it is returned */
    mk_pace_collector(L, state, mk_queue_of(self)->device);
    mk_check_array(L, state, 1);
    lua_settop(L, 1);
    return 1;
}

static int describe(lua_State *L, const mk_target *target) {
    mk_state *state = mk_state_of(L);
    mk_expression *e = mk_expression_in(state, mk_check_array_object(L, state, 1));
    if (e && target) mk_expression_source(e, target, &state->text, &state->error);
    if (e && !target) mk_explain(e, &state->text, &state->error);
    mk_expression_release(e);
    return mk_push_text(L, state);
}

static int explain(lua_State *L) {
    return describe(L, NULL);
}

static int source(lua_State *L) {
    mk_target target = mk_check_dialect(L, 2);
    return describe(L, &target);
}

const luaL_Reg mk_evaluation_methods[] = {{"eval", eval}, {"explain", explain}, {"source", source}, {NULL, NULL}};

/* Whether the argument is a list of pairs. A list of expressions would be a pair when it had two. */
static bool is_whole_list(lua_State *L, const mk_state *state) {
    if (lua_gettop(L) != 1 || !lua_istable(L, 1)) return false;
    lua_rawgeti(L, 1, 1);
    const mk_array_object *first = mk_test_array_object(L, state, -1);
    if (first && (first->pending || lua_rawlen(L, 1) != 2))
        mk_raise_format(
            L, "mk.fuse: one table is a pair { target, value } or a list of pairs: pass expressions one by one");
    lua_pop(L, 1);
    return !first;
}

/* Pushes the target, or nil, and the value. A value that is no array is first given the target's type. */
static void push_pair(lua_State *L, mk_state *state, int index) {
    if (mk_test_array_object(L, state, index)) {
        lua_pushnil(L);
        lua_pushvalue(L, index);
        return;
    }
    if (!lua_istable(L, index) || lua_rawlen(L, index) != 2)
        mk_raise_format(L, "mk.fuse takes expressions and pairs { target, value }, got %s", mk_describe(L, index));
    lua_rawgeti(L, index, 1);
    mk_array target = *mk_check_array(L, state, -1);
    lua_rawgeti(L, index, 2);
    if (mk_test_array_object(L, state, -1)) return;
    bool is_one = !lua_istable(L, -1) || mk_looks_like_element(L, -1, target.type);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushcclosure(L, mk_array_assign_method, 1);
    mk_push_new_array(L, state, target.storage->queue, target.type, is_one ? 1 : target.rank,
                      is_one ? &(int64_t){1} : target.shape);
    lua_rotate(L, -3, -1);
    lua_call(L, 2, 1);
}

/* The pairs lie on the stack from `first` on. */
static bool list_assignments(lua_State *L, mk_state *state, int first, mk_assignment *assignments, size_t count) {
    mk_error *error = &state->error;
    for (size_t i = 0; i < count; i++, first += 2) {
        const mk_array *target = assignments[i].target = lua_touserdata(L, first);
        mk_expression *value = assignments[i].value = mk_expression_in(state, lua_touserdata(L, first + 1));
        if (!value || (target && !target->storage)) return mk_fail(error, "the array is closed");
        if (target && target->storage->queue != value->queue)
            return mk_fail(error, "mk.fuse: a target is on %s and its value on %s: move one with :to(device)",
                           target->storage->queue->device->selector, value->queue->device->selector);
        if (target && !mk_check_assignment(target, value, error)) return false;
    }
    return true;
}

int mk_fuse_function(lua_State *L) {
    enum { MOST_ASSIGNMENTS = 1024 };
    mk_state *state = mk_state_of(L);
    bool is_list = is_whole_list(L, state);
    size_t count = is_list ? lua_rawlen(L, 1) : (size_t)lua_gettop(L);
    if (count > MOST_ASSIGNMENTS) return mk_raise_format(L, "mk.fuse takes %d assignments at most", MOST_ASSIGNMENTS);
    luaL_checkstack(L, 3 * (int)count + LUA_MINSTACK, NULL);
    for (size_t i = 1; is_list && i <= count; i++) lua_rawgeti(L, 1, (lua_Integer)i);
    int first = lua_gettop(L) + 1;
    for (int i = 1; i <= (int)count; i++) push_pair(L, state, i + is_list);
    if (!count) return 0;
    mk_pace_collector(L, state, mk_queue_of(mk_check_array_object(L, state, -1))->device);
    mk_assignment *assignments = mk_allocate(count * sizeof *assignments, &state->error);
    bool ok = assignments && list_assignments(L, state, first, assignments, count);
    for (size_t i = 0; ok && i < count; i++)
        if (assignments[i].target) mk_retire_if_temporary(L, state, first + 2 * (int)i + 1);
    ok = ok && mk_evaluate_together(assignments, count, &state->error);
    for (size_t i = 0; assignments && i < count; i++) mk_expression_release(assignments[i].value);
    mk_free(assignments);
    return ok ? 0 : mk_raise(L);
}
