/* mk.task for kernels, and the handle that it returns. */
#include "bind/task.h"

#include <string.h>

#include "bind/kernel.h"
#include "bind/lift_launch.h"
#include "bind/temporary.h"
#include "runtime/backend.h"

enum { FEW_ACCESSES = 16 };

mk_task **mk_push_task_handle(lua_State *L, mk_state *state) {
    return mk_is_result_unused(L, state) ? NULL : mk_new_object(L, state, MK_CLASS_TASK, sizeof(mk_task *), 0);
}

int mk_return_task(lua_State *L, mk_task **handle, mk_task *task) {
    if (!task) return mk_raise(L);
    if (handle)
        *handle = task;
    else
        mk_task_release(task);
    return handle != NULL;
}

/* A kernel whose space and arguments have been read. */
typedef struct {
    mk_kernel *kernel;
    const mk_argument *arguments;
    mk_specialisation *lifted; /* NULL unless it is a Lua function */
    mk_lift_source source;
    mk_space space;
    bool learns;
} reading;

/* `last` is the index of the last argument. */
static void read_launch(lua_State *L, mk_state *state, int kernel, int last, reading *r) {
    mk_kernel_object *object = mk_test_object(L, state, kernel, MK_CLASS_KERNEL);
    if (!object) {
        if (!mk_test_object(L, state, kernel, MK_CLASS_LUA_KERNEL))
            mk_raise_format(L, "mk.task takes a kernel or a function, got %s", mk_describe(L, kernel));
        r->learns =
            mk_check_space_with(L, MK_TASK_SPACE, mk_lua_kernel_name(L, state, kernel), true, mk_task_keys, &r->space);
        r->lifted = mk_specialise_kernel(L, state, kernel, last, &r->space, &r->source);
        r->kernel = r->lifted->kernel;
        r->arguments = r->lifted->arguments;
        if (!mk_fill_numbers(&r->source, r->lifted) &&
            !mk_error_prefix(&state->error, "kernel '%s': ", r->kernel->name))
            mk_raise(L);
    } else {
        r->lifted = NULL;
        r->learns = mk_read_launch(L, state, object, last, mk_task_keys, &r->space);
        r->kernel = object->kernel;
        r->arguments = object->room;
    }
    if (r->kernel->study && !r->kernel->study(r->kernel, &state->error)) mk_raise(L);
}

static mk_access_mode mode_of(const reading *r, size_t i) {
    const mk_parameter *parameter = &r->kernel->parameters[i];
    if (!parameter->is_written) return MK_ACCESS_READ;
    return !parameter->is_read && r->kernel->overwrites && r->kernel->overwrites(r->kernel, i, &r->space, r->arguments)
               ? MK_ACCESS_OVERWRITE
               : MK_ACCESS_WRITE;
}

/* A Lua kernel's tables of numbers are left out until they are on a device. */
static void list_accesses(lua_State *L, const reading *r, const mk_task_options *options, bool has_tables,
                          mk_task_request *request) {
    size_t count = 0;
    for (size_t i = 0; i < r->kernel->parameter_count; i++) {
        if (!mk_takes_array(&r->kernel->parameters[i]) || (!has_tables && r->lifted && mk_table_of(r->lifted, i)))
            continue;
        const mk_array *array = r->arguments[i].array;
        if (!array->storage)
            mk_raise_format(L, "kernel '%s': '%s' is closed", r->kernel->name, r->kernel->parameters[i].name);
        request->accesses[count++] = mk_access_to(array, mode_of(r, i));
    }
    request->access_count = mk_apply_lists(L, options, request->accesses, count, r->kernel->study);
}

static void add_queue(mk_task_options *options, mk_queue *queue) {
    for (size_t i = 0; i < options->queue_count; i++)
        if (options->queues[i] == queue) return;
    if (options->queue_count < MK_MOST_DEVICES) options->queues[options->queue_count++] = queue;
}

static void allow_homes(lua_State *L, mk_state *state, mk_task_options *options, const mk_task_request *request) {
    for (size_t i = 0; i < request->access_count; i++) add_queue(options, request->accesses[i].region.storage->queue);
    if (!options->queue_count) add_queue(options, mk_default_queue(L, state));
}

/* Pushes the alternative for a device, and is false if there is none. */
static bool push_alternative(lua_State *L, const mk_device *device) {
    const char *const keys[] = {device->selector, device->backend->name, device->target.is_cpu ? "cpu" : "gpu"};
    for (size_t i = 0; i < MK_COUNT(keys); i++) {
        if (lua_getfield(L, MK_TASK_WORK, keys[i]) != LUA_TNIL) return true;
        lua_pop(L, 1);
    }
    return lua_rawgeti(L, MK_TASK_WORK, 1) != LUA_TNIL;
}

static void check_alternatives(lua_State *L, const mk_state *state) {
    static const char *const kinds[] = {"cuda", "opencl", "c", "gpu", "cpu"};
    bool is_empty = true;
    for (lua_pushnil(L); lua_next(L, MK_TASK_WORK); lua_pop(L, 1), is_empty = false) {
        const char *key = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : "";
        bool is_known = lua_isinteger(L, -2) && lua_tointeger(L, -2) == 1;
        for (size_t i = 0, length = strcspn(key, ":"); i < MK_COUNT(kinds); i++)
            is_known |= strlen(kinds[i]) == length && !strncmp(key, kinds[i], length);
        if (!is_known)
            mk_raise_format(L, "alternatives are keyed by a back end, a selector, \"gpu\", \"cpu\" or 1, not by %s",
                            mk_describe(L, -2));
        if (!mk_test_object(L, state, -1, MK_CLASS_KERNEL) && !mk_test_object(L, state, -1, MK_CLASS_LUA_KERNEL))
            mk_raise_format(L, "an alternative must be a kernel, got %s", mk_describe(L, -1));
    }
    if (is_empty) mk_raise_format(L, "the table of alternatives is empty");
}

/* The allowed devices that have a kernel, which a raw one must have been compiled for. */
static size_t list_choices(lua_State *L, const mk_state *state, const mk_task_options *options, mk_choice *choices) {
    size_t count = 0;
    bool has_alternatives = lua_istable(L, MK_TASK_WORK);
    for (size_t i = 0; i < options->queue_count; i++) {
        bool exists = !has_alternatives || push_alternative(L, options->queues[i]->device);
        int index = has_alternatives ? -1 : MK_TASK_WORK;
        const mk_kernel_object *object = mk_test_object(L, state, index, MK_CLASS_KERNEL);
        const mk_queue *only = object && object->kernel ? object->kernel->only_queue : NULL;
        if (exists && (!only || only == options->queues[i]))
            choices[count++] = (mk_choice){options->queues[i], lua_touserdata(L, index), 0};
        if (has_alternatives) lua_pop(L, 1);
    }
    return count;
}

/* For work that cannot run where its arrays are, when no device is named. */
static void allow_others(lua_State *L, mk_state *state, mk_task_options *options, const mk_kernel *kernel) {
    if (!lua_istable(L, MK_TASK_WORK)) {
        add_queue(options, kernel->only_queue);
        return;
    }
    const mk_device *device;
    for (size_t i = 0; (device = mk_device_at(i)); i++, lua_pop(L, 1)) {
        if (!push_alternative(L, device)) continue;
        mk_queue *queue = mk_context_queue(state->context, device, &state->error);
        if (!queue) mk_raise(L);
        add_queue(options, queue);
    }
}

static int push_any_alternative(lua_State *L, const mk_state *state) {
    check_alternatives(L, state);
    lua_pushnil(L);
    lua_next(L, MK_TASK_WORK);
    return lua_gettop(L);
}

static mk_task_access *room_for_accesses(lua_State *L, const reading *r, const mk_task_options *options,
                                         mk_task_access *few) {
    size_t most = r->kernel->parameter_count + options->listed_count;
    return most <= FEW_ACCESSES ? few : lua_newuserdatauv(L, most * sizeof *few, 0);
}

static mk_task *submit(lua_State *L, mk_state *state, int last, mk_task_options *options, bool is_timed) {
    mk_task_access few[FEW_ACCESSES];
    mk_choice choices[MK_MOST_DEVICES];
    reading r;
    int kernel = lua_istable(L, MK_TASK_WORK) ? push_any_alternative(L, state) : MK_TASK_WORK;
    read_launch(L, state, kernel, last, &r);
    mk_task_request request = {
        room_for_accesses(L, &r, options, few), 0, options->priority, mk_caller(L, state), is_timed, r.learns};
    list_accesses(L, &r, options, false, &request);

    bool names_devices = options->queue_count;
    if (!names_devices) allow_homes(L, state, options, &request);
    size_t count = list_choices(L, state, options, choices);
    if (!count && !names_devices) {
        allow_others(L, state, options, r.kernel);
        count = list_choices(L, state, options, choices);
    }
    if (!count) mk_raise_format(L, "kernel '%s': it runs on none of the task's devices", r.kernel->name);
    mk_tasks *tasks = mk_tasks_of(state->context, &state->error);
    const mk_choice *choice = tasks ? mk_place(tasks, &request, &r.space, choices, count, &state->error) : NULL;
    if (!choice) return NULL;

    if (choice->kind != lua_touserdata(L, kernel)) {
        push_alternative(L, choice->queue->device);
        read_launch(L, state, lua_gettop(L), last, &r);
        request.accesses = room_for_accesses(L, &r, options, few);
        list_accesses(L, &r, options, false, &request);
    }
    if (r.lifted && r.lifted->has_tables) {
        if (!mk_fill_specialisation(&r.source, r.lifted, choice->queue)) return NULL;
        list_accesses(L, &r, options, true, &request);
    }
    mk_task *task = mk_submit_task(tasks, &request, choice, r.kernel, &r.space, r.arguments, &state->error);
    if (!task) mk_error_prefix(&state->error, "kernel '%s': ", r.kernel->name);
    return task;
}

static int new_task(lua_State *L) {
    mk_state *state = mk_state_of(L);
    if (state->context->capture) return mk_raise_format(L, "a task cannot be recorded: launch the kernel instead");
    if (lua_isfunction(L, MK_TASK_WORK)) return mk_submit_lua_function(L, state);
    int last = MK_MAX(lua_gettop(L), MK_TASK_SPACE);
    lua_settop(L, last);
    mk_task_options options;
    mk_check_task_options(L, state, &options);
    mk_task **handle = mk_push_task_handle(L, state);
    int top = lua_gettop(L);
    mk_task *task = submit(L, state, last, &options, handle);
    lua_settop(L, top);
    if (!task && mk_collect_for_retry(L, state)) task = submit(L, state, last, &options, handle);
    lua_settop(L, top);
    return mk_return_task(L, handle, task);
}

static mk_task *check_task(lua_State *L, const mk_state *state) {
    mk_task *task = *(mk_task **)mk_check_object(L, state, 1, MK_CLASS_TASK);
    if (!task) mk_raise_format(L, "the task is closed");
    return task;
}

static int close_task(lua_State *L) {
    mk_task **handle = mk_object_to_close(L, MK_CLASS_TASK);
    mk_task_release(*handle);
    *handle = NULL;
    return 0;
}

static int task_done(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_task *task = check_task(L, state);
    lua_pushboolean(L, mk_task_poll(state->context->tasks, task));
    return 1;
}

static int task_wait(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_task *task = check_task(L, state);
    return mk_task_wait(state->context->tasks, task, &state->error) ? 0 : mk_raise(L);
}

static int go_on_awaiting(lua_State *L, int status, lua_KContext unused) {
    (void)status, (void)unused;
    mk_state *state = mk_state_of(L);
    lua_settop(L, 1);
    mk_task *task = check_task(L, state);
    if (!lua_isyieldable(L) || state->context->capture || mk_task_poll(state->context->tasks, task))
        return task_wait(L);
    return lua_yieldk(L, 0, 0, go_on_awaiting);
}

static int task_await(lua_State *L) {
    return go_on_awaiting(L, LUA_OK, 0);
}

static int task_elapsed(lua_State *L) {
    task_wait(L);
    lua_pushnumber(L, mk_task_seconds(check_task(L, mk_state_of(L))));
    return 1;
}

static int task_device(lua_State *L) {
    mk_state *state = mk_state_of(L);
    const mk_queue *queue = mk_task_queue(check_task(L, state));
    if (!queue) return 0;
    mk_push_device(L, state, queue->device);
    return 1;
}

static int queues(lua_State *L) {
    mk_state *state = mk_state_of(L);
    int64_t count = lua_isnoneornil(L, 2) ? 0 : mk_check_integer(L, 2, "a number of queues");
    if (!lua_isnoneornil(L, 2) && !count) count = -1;
    mk_queue *queue = mk_check_queue(L, state, 1);
    mk_tasks *tasks = mk_tasks_of(state->context, &state->error);
    int before = tasks ? mk_set_queue_count(tasks, queue, count, &state->error) : 0;
    lua_pushinteger(L, before);
    return before ? 1 : mk_raise(L);
}

void mk_open_tasks(lua_State *L) {
    static const luaL_Reg metamethods[] = {{"__gc", close_task}, {"__close", close_task}, {NULL, NULL}};
    static const luaL_Reg methods[] = {
        {"done", task_done},     {"wait", task_wait},   {"await", task_await}, {"elapsed", task_elapsed},
        {"device", task_device}, {"close", close_task}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"task", new_task}, {"queues", queues}, {NULL, NULL}};
    mk_define_class(L, MK_CLASS_TASK, "moonkern.task", metamethods, methods);
    mk_define_functions(L, functions);
    mk_open_host_tasks(L);
}
