/* For a person at a prompt: the texts of the objects that only stand for work, and `moonkern.core.console`, which has
 * what `mk.show`, `mk.help` and the command need of the system and the state. */
#include <sys/ioctl.h>
#include <unistd.h>

#include "bind/kernel.h"
#include "runtime/cache.h"
#include "runtime/event.h"
#include "runtime/raw.h"
#include "task/graph.h"
#include "task/record.h"

static int push_closed(lua_State *L, const char *kind) {
    lua_pushfstring(L, "closed %s", kind);
    return 1;
}

static int event_tostring(lua_State *L) {
    mk_state *state = mk_state_of(L);
    const mk_event *event = mk_check_object(L, state, 1, MK_CLASS_EVENT);
    bool is_done;
    if (!event->queue) return push_closed(L, "event");
    if (!mk_event_poll(event, &is_done, &state->error)) return mk_raise(L);
    lua_pushfstring(L, "event on %s, %s", event->queue->device->selector, is_done ? "done" : "not done");
    return 1;
}

static int program_tostring(lua_State *L) {
    const mk_raw_program *program = *(mk_raw_program **)mk_check_object(L, mk_state_of(L), 1, MK_CLASS_PROGRAM);
    if (!program) return push_closed(L, "program");
    int lines = 0;
    for (const char *at = program->source.text; *at; at++) lines += *at == '\n' || !at[1];
    lua_pushfstring(L, "program of %d line%s on %s", lines, lines == 1 ? "" : "s", program->queue->device->selector);
    return 1;
}

/* It runs no host task, and leaves a failure to be raised. */
static int task_tostring(lua_State *L) {
    mk_state *state = mk_state_of(L);
    const mk_task *task = *(mk_task **)mk_check_object(L, state, 1, MK_CLASS_TASK);
    if (!task) return push_closed(L, "task");
    const mk_queue *queue = state->context->tasks ? mk_task_queue(task) : NULL;
    mk_text_format(&state->text, "task on %s", queue ? queue->device->selector : "the host");
    if (task->where.file) mk_text_format(&state->text, " from %s:%d", task->where.file, task->where.line);
    if (!task->is_done)
        mk_text_add(&state->text, ", not done");
    else if (task->cause)
        mk_text_format(&state->text, ", failed: %s", mk_error_message(&task->cause->error));
    else
        mk_text_add(&state->text, ", done");
    return mk_push_text(L, state);
}

static int recording_tostring(lua_State *L) {
    const mk_recording *recording = *(mk_recording **)mk_check_object(L, mk_state_of(L), 1, MK_CLASS_RECORDING);
    if (!recording) return push_closed(L, "recording");
    lua_pushliteral(L, "recording, to run with :replay(times)");
    return 1;
}

static int local_memory_tostring(lua_State *L) {
    const mk_local_memory *memory = mk_check_object(L, mk_state_of(L), 1, MK_CLASS_LOCAL_MEMORY);
    lua_pushfstring(L, "local memory for %I of %s", (lua_Integer)(memory->bytes / memory->type->size),
                    memory->type->name);
    return 1;
}

/* Whether standard output is a terminal, and its columns and rows, or else the customary ones. */
static int screen(lua_State *L) {
    struct winsize size = {0};
    lua_pushboolean(L, ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0);
    lua_pushinteger(L, size.ws_col ? size.ws_col : 80);
    lua_pushinteger(L, size.ws_row ? size.ws_row : 24);
    return 3;
}

/* (clears): the cache's folder, and the number and bytes of its entries; nothing if it is off. */
static int survey_cache(lua_State *L) {
    mk_cache_contents found;
    if (!mk_cache_survey(lua_toboolean(L, 1), &found, &mk_state_of(L)->error)) return mk_raise(L);
    lua_pushstring(L, found.folder);
    lua_pushinteger(L, (lua_Integer)found.count);
    lua_pushinteger(L, (lua_Integer)found.bytes);
    return *found.folder ? 3 : 0;
}

/* (the address of a flag that a signal's handler sets) */
static int allow_interruption(lua_State *L) {
    luaL_checktype(L, 1, LUA_TLIGHTUSERDATA);
    mk_state_of(L)->context->interruption = lua_touserdata(L, 1);
    return 0;
}

static int host_task_thread(lua_State *L) {
    lua_State *thread = mk_state_of(L)->host_tasks;
    lua_pushthread(thread);
    lua_xmove(thread, L, 1);
    return 1;
}

void mk_open_console(lua_State *L) {
    static const struct {
        mk_class class;
        lua_CFunction tostring;
    } texts[] = {{MK_CLASS_EVENT, event_tostring},
                 {MK_CLASS_PROGRAM, program_tostring},
                 {MK_CLASS_TASK, task_tostring},
                 {MK_CLASS_LOCAL_MEMORY, local_memory_tostring},
                 {MK_CLASS_RECORDING, recording_tostring}};
    static const luaL_Reg internal[] = {{"screen", screen},
                                        {"allow_interruption", allow_interruption},
                                        {"survey_cache", survey_cache},
                                        {"host_task_thread", host_task_thread},
                                        {NULL, NULL}};
    const mk_state *state = lua_touserdata(L, 1);
    for (size_t i = 0; i < MK_COUNT(texts); i++) {
        lua_rawgeti(L, LUA_REGISTRYINDEX, state->classes[texts[i].class].reference);
        mk_define_functions(L, (const luaL_Reg[]){{"__tostring", texts[i].tostring}, {NULL, NULL}});
        lua_pop(L, 1);
    }
    mk_define_module(L, "moonkern.core.console", internal);
}
