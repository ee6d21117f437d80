/* mk.record and the recording object. */
#include "bind/record.h"

#include <inttypes.h>

#include "fuse/evaluate.h"
#include "task/record.h"

enum { STEPS = 1 }; /* the user value: each step, followed by the number of its part */

typedef struct mk_recorder {
    mk_recording *recording; /* NULL once closed */
    bool is_busy;            /* being replayed */
} recorder;

static int close_recording(lua_State *L) {
    recorder *own = mk_object_to_close(L, MK_CLASS_RECORDING);
    if (own->is_busy) return mk_raise_format(L, "a recording cannot be closed while it is replayed");
    mk_recording_free(own->recording);
    own->recording = NULL;
    if (lua_getiuservalue(L, 1, STEPS) != LUA_TTABLE) return 0;
    lua_pushnil(L);
    lua_setiuservalue(L, 1, STEPS);
    for (lua_Integer i = 1; lua_rawgeti(L, -1, i) != LUA_TNIL; i += 2, lua_pop(L, 1)) mk_close_kept_arrays(L, -1);
    return 0;
}

/* Those that only the collector has are not worth computing. */
static int evaluate_pending(lua_State *L) {
    mk_state *state = mk_state_of(L);
    if (mk_has_pending_expressions(state->context->fusion)) lua_gc(L, LUA_GCCOLLECT);
    return mk_evaluate_all(state->context->fusion, &state->error) ? 0 : mk_raise(L);
}

static int run_recorded(lua_State *L) {
    lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    evaluate_pending(L);
    return lua_gettop(L);
}

static int record(lua_State *L) {
    mk_state *state = mk_state_of(L);
    if (!lua_isfunction(L, 1)) return mk_raise_format(L, "mk.record takes a function, got %s", mk_describe(L, 1));
    evaluate_pending(L);
    recorder *own = mk_new_object(L, state, MK_CLASS_RECORDING, sizeof *own, STEPS), *outer = state->recorder;
    mk_intern_top(L, state, own);
    lua_newtable(L);
    lua_setiuservalue(L, -2, STEPS);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushcclosure(L, run_recorded, 1);
    lua_rotate(L, 1, 2);
    if (!(own->recording = mk_recording_begin(state->context, &state->error))) return mk_raise(L);
    state->recorder = own;
    int status = lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, 0);
    state->recorder = outer;
    mk_recording_end(own->recording);
    if (status == LUA_OK) return lua_gettop(L);
    mk_recording_free(own->recording);
    own->recording = NULL;
    return lua_error(L);
}

/* Pops a step, and leaves its result or its error. */
static int run_step(lua_State *L, mk_state *state, bool is_first) {
    recorder *own = state->recorder;
    state->recorder = NULL;
    lua_pushboolean(L, is_first);
    int status = lua_pcall(L, 1, 1, 0);
    state->recorder = own;
    return status;
}

void mk_record_step(lua_State *L, mk_state *state) {
    recorder *own = state->recorder;
    size_t part, next;
    luaL_checkstack(L, 4, NULL);
    if (!mk_recording_cut(own->recording, &part, &state->error)) mk_raise(L);
    lua_pushvalue(L, -1);
    if (run_step(L, state, true) != LUA_OK) lua_error(L);
    if (lua_toboolean(L, -1)) {
        if (!mk_recording_cut(own->recording, &next, &state->error)) mk_raise(L);
        mk_push_interned(L, state, own);
        lua_getiuservalue(L, -1, STEPS);
        lua_Integer count = (lua_Integer)lua_rawlen(L, -1) & ~1;
        lua_pushvalue(L, -4);
        lua_rawseti(L, -2, count + 1);
        lua_pushinteger(L, (lua_Integer)part);
        lua_rawseti(L, -2, count + 2);
        lua_pop(L, 2);
    } else {
        mk_close_kept_arrays(L, -2);
    }
    lua_pop(L, 2);
}

/* False with an error on the stack, or in the state. */
static bool renew_steps(lua_State *L, mk_state *state, mk_recording *recording) {
    lua_getiuservalue(L, 1, STEPS);
    int steps = lua_gettop(L);
    for (lua_Integer i = 1; lua_rawgeti(L, steps, i + 1) != LUA_TNIL; i += 2, lua_settop(L, steps)) {
        size_t part = (size_t)lua_tointeger(L, -1);
        if (!mk_recording_retake(recording, &state->error)) return false;
        lua_rawgeti(L, steps, i);
        int status = run_step(L, state, false);
        mk_recording_end_retake(recording, part, status == LUA_OK && lua_toboolean(L, -1));
        if (status != LUA_OK) return false;
    }
    return true;
}

static bool has_steps(lua_State *L) {
    lua_getiuservalue(L, 1, STEPS);
    bool has_any = lua_rawlen(L, -1);
    lua_pop(L, 1);
    return has_any;
}

static int replay(lua_State *L) {
    mk_state *state = mk_state_of(L);
    recorder *own = mk_check_object(L, state, 1, MK_CLASS_RECORDING);
    int64_t times = lua_isnoneornil(L, 2) ? 1 : mk_check_integer(L, 2, "the number of replays");
    if (times < 0) return mk_raise_format(L, "the number of replays cannot be negative, got %" PRId64, times);
    if (!own->recording) return mk_raise_format(L, "the recording is closed");
    if (own->is_busy) return mk_raise_format(L, "a recording cannot replay itself");
    lua_settop(L, 2);
    if (mk_is_recording(state) && has_steps(L)) {
        mk_record_call(L, state, 2);
        return 0;
    }
    own->is_busy = true;
    bool ok = renew_steps(L, state, own->recording) && mk_recording_replay(own->recording, times, &state->error);
    own->is_busy = false;
    return ok ? 0 : state->error.status ? mk_raise(L) : lua_error(L);
}

void mk_open_recordings(lua_State *L) {
    static const luaL_Reg metamethods[] = {{"__gc", close_recording}, {"__close", close_recording}, {NULL, NULL}};
    static const luaL_Reg methods[] = {{"replay", replay}, {"close", close_recording}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"record", record}, {NULL, NULL}};
    mk_define_class(L, MK_CLASS_RECORDING, "moonkern.recording", metamethods, methods);
    mk_define_functions(L, functions);
    mk_open_steps(L);
}
