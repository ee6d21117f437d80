/* The way from a host's call into the binding, and the settings that need no more than that. */
#include "bind/limits.h"
#include "embed.h"
#include "runtime/backend.h"

static const char registry_key;

typedef struct {
    mk_host_body *body;
    void *data;
    int results;
} request;

static int serve(lua_State *L) {
    mk_state *state = mk_state_of(L);
    const request *r = lua_touserdata(L, -1);
    lua_pop(L, 1);
    mk_take_tensors_back(state->lender);
    r->body(L, state, r->data);
    return r->results;
}

static int refuse(lua_State *L) {
    return luaL_error(L, "moonkern is not open in this state: call luaopen_moonkern first");
}

void mk_accept_host_calls(lua_State *L) {
    lua_pushcclosure(L, serve, 1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &registry_key);
}

int mk_call_for_host(lua_State *L, mk_host_body *body, void *data, int index, int results) {
    request r = {body, data, results};
    if (index) index = lua_absindex(L, index);
    bool exists = index && lua_type(L, index) != LUA_TNONE;
    if (!lua_checkstack(L, 3)) {
        lua_pushnil(L); /* Lua keeps a few slots in reserve */
        return LUA_ERRMEM;
    }
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, &registry_key) == LUA_TNIL) {
        lua_pop(L, 1);
        lua_pushcfunction(L, refuse);
    }
    if (exists)
        lua_pushvalue(L, index);
    else
        lua_pushnil(L);
    lua_pushlightuserdata(L, &r);
    return lua_pcall(L, 2, results, 0);
}

void *mk_check_pointer(lua_State *L, void *pointer, const char *what) {
    if (!pointer) mk_raise_format(L, "%s is NULL", what);
    return pointer;
}

void mk_check_access_flags(lua_State *L, unsigned flags) {
    if (flags & ~(unsigned)(MOONKERN_READ | MOONKERN_WRITE | MOONKERN_ON_DEVICE))
        mk_raise_format(L, "the flags are MOONKERN_READ, MOONKERN_WRITE and MOONKERN_ON_DEVICE, not %u", flags);
}

typedef struct {
    unsigned forbidden;
    uint64_t quota;
} limits;

static void set_limits(lua_State *L, mk_state *state, void *data) {
    _Static_assert(MOONKERN_NO_UNSAFE == 2 * MK_NO_C_DEVICE - 1 && (int)MOONKERN_NO_FILES == MK_NO_FILES,
                   "the same bits");
    const limits *given = data;
    mk_context *context = state->context;
    if (given->forbidden & ~(unsigned)MOONKERN_NO_UNSAFE) mk_raise_format(L, "there is no such limit");
    state->forbidden = given->forbidden;
    context->memory_quota = given->quota;
    context->forbids_c = given->forbidden & MK_NO_C_DEVICE;
    if (context->default_queue && !mk_may_use(context, context->default_queue->device)) context->default_queue = NULL;
}

int moonkern_set_limits(lua_State *L, unsigned forbidden, uint64_t memory_quota) {
    return mk_call_for_host(L, set_limits, &(limits){forbidden, memory_quota}, 0, 0);
}

typedef struct {
    void (*log)(void *data, const char *message);
    void *data;
} listener;

/* A task that is compiling may be reading the old one. */
static void set_log(lua_State *L, mk_state *state, void *data) {
    if (!mk_context_finish_tasks(state->context, "changing the log", &state->error)) mk_raise(L);
    state->context->log = ((listener *)data)->log;
    state->context->log_data = ((listener *)data)->data;
}

int moonkern_set_log(lua_State *L, void (*log)(void *data, const char *message), void *data) {
    return mk_call_for_host(L, set_log, &(listener){log, data}, 0, 0);
}

typedef struct {
    const mk_backend *backend;
    void *native;
} host_queue;

static void use_queue(lua_State *L, mk_state *state, void *data) {
    const host_queue *given = data;
    mk_queue *queue = mk_context_adopt(state->context, given->backend, given->native, &state->error);
    if (!queue) {
        mk_raise(L);
        return;
    }
    mk_push_device(L, state, queue->device);
    state->context->default_queue = queue;
}

int moonkern_use_opencl(lua_State *L, void *command_queue) {
    return mk_call_for_host(L, use_queue, &(host_queue){&mk_opencl_backend, command_queue}, 0, 1);
}

int moonkern_use_cuda(lua_State *L, void *stream) {
    return mk_call_for_host(L, use_queue, &(host_queue){&mk_cuda_backend, stream}, 0, 1);
}
