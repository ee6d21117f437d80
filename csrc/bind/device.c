/* Devices in Lua, with the state's default, its counters and its log. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bind/array.h"
#include "runtime/backend.h"
#include "task/tasks.h"

void mk_push_device(lua_State *L, mk_state *state, const mk_device *device) {
    if (mk_push_interned(L, state, device)) return;
    *(const mk_device **)mk_new_object(L, state, MK_CLASS_DEVICE, sizeof(mk_device *), 0) = device;
    mk_intern_top(L, state, device);
}

mk_queue *mk_default_queue(lua_State *L, mk_state *state) {
    mk_queue *queue = mk_context_default_queue(state->context, &state->error);
    if (!queue) mk_raise(L);
    return queue;
}

/* NULL, with the error set, if there is none. */
static const mk_device *find_device(lua_State *L, mk_state *state, int index) {
    const mk_device **object = mk_test_object(L, state, index, MK_CLASS_DEVICE);
    if (object) return *object;
    if (lua_isnoneornil(L, index)) {
        mk_queue *queue = state->context->default_queue;
        return queue ? queue->device : mk_device_preferred(&state->error);
    }
    if (lua_type(L, index) != LUA_TSTRING)
        mk_raise_format(L, "expected a device or a selector, got %s", mk_describe(L, index));
    return mk_context_find(state->context, mk_check_text(L, index, "a selector"), &state->error);
}

mk_queue *mk_check_queue(lua_State *L, mk_state *state, int index) {
    if (lua_isnoneornil(L, index)) return mk_default_queue(L, state);
    mk_queue *queue = mk_context_queue(state->context, find_device(L, state, index), &state->error);
    if (!queue) mk_raise(L);
    return queue;
}

static void list_device(lua_State *L, mk_state *state, const mk_device *device) {
    if (!mk_may_use(state->context, device)) return;
    mk_push_device(L, state, device);
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
}

static int list_devices(lua_State *L) {
    mk_state *state = mk_state_of(L);
    lua_newtable(L);
    const mk_device *device;
    for (size_t i = 0; (device = mk_device_at(i)); i++) list_device(L, state, device);
    for (const mk_queue *queue = state->context->queues; queue; queue = queue->next)
        if (queue->is_adopted) list_device(L, state, queue->device);
    return 1;
}

static int select_device(lua_State *L) {
    mk_state *state = mk_state_of(L);
    const mk_device *device = find_device(L, state, 1);
    if (device && mk_check_may_use(state->context, device, &state->error)) {
        mk_push_device(L, state, device);
        return 1;
    }
    mk_text_add(&state->text, mk_error_message(&state->error));
    mk_error_clear(&state->error);
    luaL_pushfail(L);
    return 1 + mk_push_text(L, state);
}

static int use_device(lua_State *L) {
    mk_state *state = mk_state_of(L);
    if (lua_isnoneornil(L, 1)) return mk_raise_format(L, "expected a device or a selector, got %s", mk_describe(L, 1));
    const mk_queue *previous = state->context->default_queue;
    state->context->default_queue = mk_check_queue(L, state, 1);
    if (previous)
        mk_push_device(L, state, previous->device);
    else
        lua_pushnil(L);
    return 1;
}

static int wait_for_work(lua_State *L) {
    mk_state *state = mk_state_of(L);
    int count = lua_gettop(L);
    if (!count && !mk_context_wait(state->context, &state->error)) return mk_raise(L);
    for (int i = 1; i <= count; i++)
        if (!mk_wait_for_view(mk_check_array(L, state, i), &state->error)) return mk_raise(L);
    return 0;
}

static int read_stats(lua_State *L) {
    const mk_state *state = mk_state_of(L);
    const mk_context *context = state->context;
    if (state->lender) state->take_back(state->lender);
    lua_createtable(L, 0, 3);
    mk_set_integer(L, "launches", context->stats.launches);
    mk_set_integer(L, "compiles", context->stats.compiles);
    mk_set_integer(L, "bytes", context->stats.bytes);
    return 1;
}

static const mk_device *check_self(lua_State *L) {
    return *(const mk_device **)mk_check_object(L, mk_state_of(L), 1, MK_CLASS_DEVICE);
}

static int device_name(lua_State *L) {
    lua_pushstring(L, check_self(L)->name);
    return 1;
}

static int device_backend(lua_State *L) {
    lua_pushstring(L, check_self(L)->backend->name);
    return 1;
}

static int device_selector(lua_State *L) {
    lua_pushstring(L, check_self(L)->selector);
    return 1;
}

static int device_tostring(lua_State *L) {
    const mk_device *device = check_self(L);
    lua_pushfstring(L, "%s (%s)", device->selector, device->name);
    return 1;
}

static int device_info(lua_State *L) {
    const mk_device *device = check_self(L);
    lua_newtable(L);
    mk_set_string(L, "name", device->name);
    mk_set_string(L, "backend", device->backend->name);
    mk_set_string(L, "selector", device->selector);
    mk_set_boolean(L, "is_cpu", device->target.is_cpu);
    mk_set_boolean(L, "has_warps", device->target.has_warps);
    mk_set_boolean(L, "has_float64", device->target.has_float64);
    mk_set_boolean(L, "has_int64_atomics", device->target.has_int64_atomics);
    mk_set_integer(L, "compute_units", (uint64_t)device->compute_units);
    mk_set_integer(L, "memory", device->memory);
    mk_set_integer(L, "largest_allocation", device->largest_allocation);
    mk_set_integer(L, "local_memory", device->local_memory);
    mk_set_integer(L, "constant_memory", device->constant_memory);
    mk_set_integer(L, "parameter_bytes", device->parameter_bytes);
    mk_set_integer(L, "largest_group", (uint64_t)device->largest_group);
    mk_push_integers(L, device->largest_local_size, 3);
    lua_setfield(L, -2, "largest_local_size");
    return 1;
}

static void log_to_stream(void *stream, const char *message) {
    fprintf(stream, "moonkern: %s\n", message);
}

void mk_open_devices(lua_State *L) {
    static const luaL_Reg metamethods[] = {{"__tostring", device_tostring}, {NULL, NULL}};
    static const luaL_Reg methods[] = {{"name", device_name},
                                       {"backend", device_backend},
                                       {"selector", device_selector},
                                       {"info", device_info},
                                       {NULL, NULL}};
    static const luaL_Reg functions[] = {{"devices", list_devices}, {"device", select_device}, {"use", use_device},
                                         {"wait", wait_for_work},   {"stats", read_stats},     {NULL, NULL}};
    mk_define_class(L, MK_CLASS_DEVICE, "moonkern.device", metamethods, methods);
    mk_define_functions(L, functions);

    const char *log = getenv("MOONKERN_LOG");
    if (!log || !*log || !strcmp(log, "0")) return;
    mk_context *context = ((mk_state *)lua_touserdata(L, 1))->context;
    context->log = log_to_stream;
    context->log_data = stderr;
}
