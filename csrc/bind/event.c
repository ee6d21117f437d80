/* Events in Lua, and timing with them. */
#include "runtime/event.h"

#include "bind/array.h"

static const mk_event *push_event(lua_State *L, mk_state *state, mk_queue *queue) {
    mk_event *event = mk_new_object(L, state, MK_CLASS_EVENT, sizeof *event, 0);
    if (!mk_event_record(event, queue, &state->error)) mk_raise(L);
    return event;
}

static const mk_event *check_event(lua_State *L, const mk_state *state, int index) {
    const mk_event *event = mk_check_object(L, state, index, MK_CLASS_EVENT);
    if (!event->queue) mk_raise_format(L, "the event is closed");
    return event;
}

static int new_event(lua_State *L) {
    mk_state *state = mk_state_of(L);
    push_event(L, state, mk_check_queue(L, state, 1));
    return 1;
}

static int close_event(lua_State *L) {
    mk_event_close(mk_object_to_close(L, MK_CLASS_EVENT));
    return 0;
}

static int event_wait(lua_State *L) {
    mk_state *state = mk_state_of(L);
    return mk_event_wait(check_event(L, state, 1), &state->error) ? 0 : mk_raise(L);
}

static int event_done(lua_State *L) {
    mk_state *state = mk_state_of(L);
    bool is_done;
    if (!mk_event_poll(check_event(L, state, 1), &is_done, &state->error)) return mk_raise(L);
    lua_pushboolean(L, is_done);
    return 1;
}

static int push_seconds(lua_State *L, mk_state *state, const mk_event *event, const mk_event *start) {
    if (event->queue != start->queue)
        return mk_raise_format(L, "the events are on different devices, %s and %s", event->queue->device->selector,
                               start->queue->device->selector);
    double seconds;
    if (!mk_event_since(event, start, &seconds, &state->error) || !mk_event_wait(event, &state->error))
        return mk_raise(L);
    lua_pushnumber(L, seconds);
    return 1;
}

static int event_since(lua_State *L) {
    mk_state *state = mk_state_of(L);
    const mk_event *event = check_event(L, state, 1);
    return push_seconds(L, state, event, check_event(L, state, 2));
}

/* The starting event is at index 1, and the function's results follow it. */
static int finish_timing(lua_State *L, int status, lua_KContext unused) {
    (void)status, (void)unused;
    mk_state *state = mk_state_of(L);
    mk_event *start = lua_touserdata(L, 1);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    push_seconds(L, state, push_event(L, state, start->queue), start);
    mk_event_close(start);
    mk_event_close(lua_touserdata(L, -2));
    lua_replace(L, 1);
    lua_pop(L, 1);
    return lua_gettop(L);
}

static int time_call(lua_State *L) {
    mk_state *state = mk_state_of(L);
    if (!lua_isfunction(L, 1)) return mk_raise_format(L, "mk.time takes a function, got %s", mk_describe(L, 1));
    push_event(L, state, mk_default_queue(L, state));
    lua_insert(L, 1);
    lua_callk(L, lua_gettop(L) - 2, LUA_MULTRET, 0, finish_timing);
    return finish_timing(L, LUA_OK, 0);
}

void mk_open_events(lua_State *L) {
    static const luaL_Reg metamethods[] = {{"__close", close_event}, {"__gc", close_event}, {NULL, NULL}};
    static const luaL_Reg methods[] = {
        {"wait", event_wait}, {"done", event_done}, {"since", event_since}, {"close", close_event}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"event", new_event}, {"time", time_call}, {NULL, NULL}};
    mk_define_class(L, MK_CLASS_EVENT, "moonkern.event", metamethods, methods);
    mk_define_functions(L, functions);
}
