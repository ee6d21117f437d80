/* The keys of a task's space that a launch does not have. */
#include <string.h>

#include "bind/task.h"

/* The lists come first, in the order of their modes. */
const char *const mk_task_keys[] = {"in", "concurrent", "commutative", "inout", "out", "device", "priority", NULL};
enum { DEVICE = MK_ACCESS_OVERWRITE + 1, PRIORITY };

static void add_device(lua_State *L, mk_state *state, mk_task_options *options) {
    if (lua_isnil(L, -1)) mk_raise_format(L, "a task's list of devices has a hole");
    mk_queue *queue = mk_check_queue(L, state, lua_gettop(L));
    for (size_t i = 0; i < options->queue_count; i++)
        if (options->queues[i] == queue) return;
    if (options->queue_count == MK_MOST_DEVICES)
        mk_raise_format(L, "tasks may use %d devices at most", MK_MOST_DEVICES);
    options->queues[options->queue_count++] = queue;
}

static void add_listed(lua_State *L, mk_state *state, mk_task_options *options, int mode) {
    if (!mk_test_array_object(L, state, -1))
        mk_raise_format(L, "a task's '%s' lists arrays, got %s", mk_task_keys[mode], mk_describe(L, -1));
    mk_check_array(L, state, lua_gettop(L));
    if (!options->listed_count) {
        lua_newtable(L);
        lua_replace(L, options->lists);
    }
    lua_pushvalue(L, -1);
    lua_rawseti(L, options->lists, 2 * (lua_Integer)options->listed_count + 1);
    lua_pushinteger(L, mode);
    lua_rawseti(L, options->lists, 2 * (lua_Integer)++options->listed_count);
}

/* One, or a list of them, on top of the stack. */
static void add_each(lua_State *L, mk_state *state, mk_task_options *options, int key) {
    bool is_list = lua_istable(L, -1);
    lua_Integer count = is_list ? (lua_Integer)lua_rawlen(L, -1) : 1;
    if (!count && key == DEVICE) mk_raise_format(L, "a task's list of devices is empty");
    for (lua_Integer i = 1; i <= count; i++, lua_pop(L, 1)) {
        if (is_list)
            lua_rawgeti(L, -1, i);
        else
            lua_pushvalue(L, -1);
        if (key == DEVICE)
            add_device(L, state, options);
        else
            add_listed(L, state, options, key);
    }
}

void mk_check_task_options(lua_State *L, mk_state *state, mk_task_options *options) {
    options->priority = 0;
    options->queue_count = options->listed_count = 0;
    if (!lua_istable(L, MK_TASK_SPACE) || lua_rawlen(L, MK_TASK_SPACE)) return;
    lua_pushnil(L);
    options->lists = lua_gettop(L);
    for (lua_pushnil(L); lua_next(L, MK_TASK_SPACE); lua_pop(L, 1)) {
        const char *name = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : "";
        int key = 0;
        while (mk_task_keys[key] && (*name != *mk_task_keys[key] || strcmp(name, mk_task_keys[key]) != 0)) key++;
        if (key == PRIORITY)
            options->priority = mk_check_integer(L, -1, "a task's priority");
        else if (key < PRIORITY)
            add_each(L, state, options, key);
    }
}

size_t mk_apply_lists(lua_State *L, const mk_task_options *options, mk_task_access *accesses, size_t count,
                      bool knows_writes) {
    for (size_t i = 0; i < options->listed_count; i++) {
        lua_rawgeti(L, options->lists, 2 * (lua_Integer)i + 1);
        lua_rawgeti(L, options->lists, 2 * (lua_Integer)i + 2);
        const mk_array *view = lua_touserdata(L, -2);
        mk_access_mode mode = (mk_access_mode)lua_tointeger(L, -1);
        lua_pop(L, 2);
        if (!view->storage) mk_raise_format(L, "an array of the task's '%s' is closed", mk_task_keys[mode]);
        bool is_argument = false;
        for (mk_task_access *access = accesses; access < accesses + count; access++) {
            if (!mk_is_same_view(access->view, view)) continue;
            if (access->is_listed && access->mode != mode)
                mk_raise_format(L, "an array is in both the task's '%s' and its '%s'", mk_task_keys[access->mode],
                                mk_task_keys[mode]);
            if (knows_writes && mode == MK_ACCESS_READ && access->mode != MK_ACCESS_READ)
                mk_raise_format(L, "an array is in the task's 'in', but the kernel writes it");
            *access = mk_access_to(access->view, mode);
            is_argument = access->is_listed = true;
        }
        if (is_argument) continue;
        /* Nothing overwrites an array that the work is not given. */
        accesses[count] = mk_access_to(view, MK_MIN(mode, MK_ACCESS_WRITE));
        accesses[count++].is_listed = true;
    }
    return count;
}
