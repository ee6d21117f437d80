/* A Lua function as a task. It is called from inside a wait, perhaps deep in the core, so it runs protected and on a
 * thread of its own. */
#include "bind/task.h"
#include "fuse/readers.h"

/* A call is a list of the function and its arguments, with these beside. */
enum { COUNT = 0, COPIES = -1 };

static int call_listed(lua_State *L) {
    lua_rawgeti(L, 1, COUNT);
    int count = (int)lua_tointeger(L, -1);
    luaL_checkstack(L, count, NULL);
    for (int i = 1; i <= count; i++) lua_rawgeti(L, 1, i);
    lua_call(L, count - 1, 0);
    return 0;
}

static int spell_error(lua_State *L) {
    luaL_tolstring(L, 1, NULL);
    return 1;
}

static bool run(void *data, int call, mk_error *error) {
    mk_state *state = data;
    lua_State *L = state->host_tasks;
    if (!lua_checkstack(L, 3)) return mk_fail_memory(error, "not enough memory");
    int top = lua_gettop(L);
    mk_text text = state->text; /* it may hold half of a printed array */
    state->text = (mk_text){0};
    lua_pushcfunction(L, spell_error);
    lua_pushcfunction(L, call_listed);
    lua_rawgeti(L, LUA_REGISTRYINDEX, call);
    bool ok = lua_pcall(L, 1, 0, top + 1) == LUA_OK ||
              mk_fail(error, "%s", lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "its error is no string");
    lua_settop(L, top);
    mk_text_free(&state->text);
    state->text = text;
    return ok;
}

static void forget(void *data, int call) {
    mk_state *state = data;
    lua_State *L = state->host_tasks;
    state->host_task_count--;
    if (!lua_checkstack(L, 3)) return;
    lua_rawgeti(L, LUA_REGISTRYINDEX, call);
    lua_rawgeti(L, -1, COPIES);
    for (lua_Integer i = 1; lua_rawgeti(L, -1, i) != LUA_TNIL; i++, lua_pop(L, 1))
        mk_close_array_object(lua_touserdata(L, -1));
    lua_pop(L, 3);
    luaL_unref(L, LUA_REGISTRYINDEX, call);
}

static void check_overlaps(lua_State *L, const mk_task_access *accesses, size_t count) {
    for (size_t i = 0; i < count; i++)
        for (size_t k = 0; k < i; k++)
            if ((accesses[i].mode != MK_ACCESS_READ || accesses[k].mode != MK_ACCESS_READ) &&
                mk_views_collide(accesses[i].view, accesses[k].view))
                mk_raise_format(
                    L, "a host task gets copies of its arrays, so one that it may write cannot overlap another");
}

/* Nothing is left to raise to, and warnings are off unless they are asked for. */
void mk_finish_at_close(lua_State *L, mk_state *state) {
    mk_context *context = state->context;
    mk_error error = {0};
    if (!context || !context->tasks || context->capture || context->task_hooks->finish(context, true, &error)) return;
    lua_warning(L, "@on", false);
    lua_warning(L, "moonkern: ", true);
    lua_warning(L, mk_error_message(&error), false);
    mk_error_clear(&error);
}

/* The registry keeps the latest herald, so only the state's closing finalises that one. */
static int finalise_herald(lua_State *L) {
    mk_state *state = lua_touserdata(L, lua_upvalueindex(1));
    lua_rawgetp(L, LUA_REGISTRYINDEX, &state->host_tasks);
    if (lua_rawequal(L, 1, -1)) mk_finish_at_close(L, state);
    return 0;
}

void mk_renew_herald(lua_State *L, mk_state *state) {
    luaL_checkstack(L, 2, NULL);
    mk_new_object(L, state, MK_CLASS_HERALD, 0, 0);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &state->host_tasks);
}

int mk_submit_lua_function(lua_State *L, mk_state *state) {
    lua_settop(L, MK_MAX(lua_gettop(L), MK_TASK_SPACE));
    static const char *const keys[] = {"in", "out", "inout", "priority", NULL};
    mk_check_options(L, MK_TASK_SPACE, "a host task's second argument", keys);
    int last = lua_gettop(L);
    for (int i = MK_TASK_FIRST_ARGUMENT; i <= last; i++)
        if (mk_test_array_object(L, state, i)) mk_check_array(L, state, i);
    mk_task_options options;
    mk_check_task_options(L, state, &options);
    size_t most = (size_t)last + options.listed_count, count = 0;
    mk_task_access *accesses = lua_newuserdatauv(L, most * (sizeof *accesses + sizeof(mk_array *)), 0);
    mk_array **copies = (mk_array **)(accesses + most);

    lua_createtable(L, last - 1, 2);
    int call = lua_gettop(L);
    lua_pushinteger(L, last - 1);
    lua_rawseti(L, call, COUNT);
    lua_createtable(L, (int)most, 0);
    for (size_t i = 0; i < most - 2; i++) {
        copies[i] = mk_push_closed_array(L, state);
        lua_rawseti(L, call + 1, (lua_Integer)i + 1);
    }
    lua_pushvalue(L, call + 1);
    lua_rawseti(L, call, COPIES);
    mk_task **handle = mk_push_task_handle(L, state);
    mk_renew_herald(L, state);
    mk_task_request request = {accesses, 0, options.priority, mk_caller(L, state), true, false};

    /* No finaliser runs from here on. One view that is passed twice has one copy. */
    for (int i = MK_TASK_WORK; i <= last; i += i == MK_TASK_WORK ? 2 : 1) {
        const mk_array *view = mk_test_array_object(L, state, i) ? mk_check_array(L, state, i) : NULL;
        size_t k = 0;
        while (view && k < count && !mk_is_same_view(accesses[k].view, view)) k++;
        if (view && k == count) accesses[count++] = mk_access_to(view, MK_ACCESS_WRITE);
        if (view)
            lua_rawgeti(L, call + 1, (lua_Integer)k + 1);
        else
            lua_pushvalue(L, i);
        lua_rawseti(L, call, MK_MAX(i - 1, 1));
    }
    request.access_count = mk_apply_lists(L, &options, accesses, count, false);
    if (request.access_count > count)
        return mk_raise_format(L, "a host task's lists name only its arguments: pass it each array that it uses");
    check_overlaps(L, accesses, count);
    mk_tasks *tasks = mk_tasks_of(state->context, &state->error);
    if (!tasks) return mk_raise(L);
    lua_pushvalue(L, call);
    mk_host_call work = {run, forget, state, luaL_ref(L, LUA_REGISTRYINDEX)};
    state->host_task_count++;
    return mk_return_task(L, handle, mk_submit_host_task(tasks, &request, work, copies, &state->error));
}

void mk_open_host_tasks(lua_State *L) {
    static const luaL_Reg metamethods[] = {{"__gc", finalise_herald}, {NULL, NULL}};
    mk_define_class(L, MK_CLASS_HERALD, "moonkern.herald", metamethods, NULL);
    ((mk_state *)lua_touserdata(L, 1))->host_tasks = lua_newthread(L);
    luaL_ref(L, LUA_REGISTRYINDEX);
}
