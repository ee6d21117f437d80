/* `moonkern.core.profile`: the samples that mk.profile reports. */
#include "runtime/profile.h"

#include "bind/array.h"
#include "bind/limits.h"
#include "runtime/replace.h"

typedef struct {
    mk_profile profile;
    mk_context *context; /* NULL once closed */
} session;

static int close_session(lua_State *L) {
    session *own = mk_object_to_close(L, MK_CLASS_PROFILE);
    if (!own->context) return 0;
    if (own->context->profile == &own->profile) own->context->profile = NULL;
    mk_profile_free(&own->profile);
    mk_context_release(own->context);
    own->context = NULL;
    return 0;
}

static int start(lua_State *L) {
    mk_state *state = mk_state_of(L);
    session *own = mk_new_object(L, state, MK_CLASS_PROFILE, sizeof *own, 0);
    if (!mk_context_finish_tasks(state->context, "profiling", &state->error)) return mk_raise(L);
    if (state->context->profile) return mk_raise_format(L, "mk.profile is running already");
    own->context = mk_context_retain(state->context);
    own->profile.began = mk_now();
    state->context->profile = &own->profile;
    return 1;
}

/* Waits for all work, and gives the list of samples and the seconds since the start. */
static int finish(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_profile *profile = &((session *)mk_check_object(L, state, 1, MK_CLASS_PROFILE))->profile;
    if (!mk_context_wait(state->context, &state->error)) return mk_raise(L);
    double seconds = mk_now() - profile->began;
    state->context->profile = NULL;
    if (!mk_profile_read(profile, &state->error)) return mk_raise(L);
    lua_createtable(L, (int)MK_MIN(profile->samples.count, INT32_MAX), 0);
    for (size_t i = 0; i < profile->samples.count; i++) {
        const mk_sample *sample = &profile->samples.items[i];
        lua_createtable(L, 0, 7);
        mk_set_string(L, "name", sample->name);
        mk_set_string(L, "kind", sample->kind);
        mk_set_string(L, "device", sample->queue ? sample->queue->device->selector : "host");
        mk_set_integer(L, "queue", (uint64_t)sample->lane);
        mk_set_integer(L, "bytes", sample->bytes);
        lua_pushnumber(L, sample->start);
        lua_setfield(L, -2, "start");
        lua_pushnumber(L, sample->seconds);
        lua_setfield(L, -2, "seconds");
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_pushnumber(L, seconds);
    return 2;
}

/* (path, text) */
static int write_file(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_check_allowed(L, state, MK_NO_FILES);
    const char *path = mk_check_text(L, 1, "a trace's path");
    size_t size;
    const char *text = luaL_checklstring(L, 2, &size);
    if (mk_replace_file(path, text, size, &state->error)) return 0;
    mk_error_prefix(&state->error, "cannot write %s: ", path);
    return mk_raise(L);
}

void mk_open_profiles(lua_State *L) {
    static const luaL_Reg metamethods[] = {{"__gc", close_session}, {"__close", close_session}, {NULL, NULL}};
    static const luaL_Reg methods[] = {{"finish", finish}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"start", start}, {"write_file", write_file}, {NULL, NULL}};
    mk_define_class(L, MK_CLASS_PROFILE, "moonkern.profile", metamethods, methods);
    mk_define_module(L, "moonkern.core.profile", functions);
}
