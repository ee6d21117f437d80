/* Errors at the user's line and in the user's terms. */
#include <string.h>

#include "bind/bind.h"

/* Not just any folder: a checkout may itself be called lua/moonkern. */
static bool is_library_file(const char *below) {
    if (!strncmp(below, "export/", 7)) below += 7;
    if (!strncmp(below, "blas/", 5) || !strncmp(below, "tune/", 5)) below += 5;
    return !strchr(below, '/');
}

/* Skips C functions, such as pcall, and the library's own Lua files. */
static bool find_caller(lua_State *L, lua_Debug *frame) {
    static const char *const own_folders[] = {"lua/moonkern/", "/5.4/moonkern/"};
    for (int level = 1; lua_getstack(L, level, frame); level++) {
        lua_getinfo(L, "Sl", frame);
        if (*frame->what == 'C') continue;
        bool is_own = false;
        for (size_t i = 0; i < MK_COUNT(own_folders) && *frame->source == '@'; i++) {
            const char *folder = strstr(frame->source, own_folders[i]);
            is_own |= folder && is_library_file(folder + strlen(own_folders[i]));
        }
        if (!is_own) return frame->currentline > 0;
    }
    return false;
}

mk_location mk_caller(lua_State *L, mk_state *state) {
    lua_Debug frame;
    if (!find_caller(L, &frame)) return (mk_location){0};
    const char *file = state->builder.location.file;
    if (!file || strcmp(file, frame.short_src) != 0) file = mk_intern_file(&state->builder, frame.short_src);
    return (mk_location){file, frame.currentline};
}

static int push_message(lua_State *L) {
    lua_Debug frame;
    const char *message = mk_error_message(lua_touserdata(L, 1));
    const char *where = find_caller(L, &frame) ? lua_pushfstring(L, "%s:%d: ", frame.short_src, frame.currentline) : "";
    /* The core may have named the same line already. */
    lua_pushfstring(L, "%s%s", strncmp(message, where, strlen(where)) ? where : "", message);
    return 1;
}

int mk_raise(lua_State *L) {
    return mk_raise_from(L, lua_touserdata(L, lua_upvalueindex(1)));
}

int mk_raise_from(lua_State *L, mk_state *state) {
    /* Making the string can fail or run finalisers, and both must find the state clean. */
    mk_error error = state->error;
    state->error = (mk_error){0};
    mk_text_free(&state->text);
    lua_settop(L, MK_MAX(0, lua_gettop(L) - (lua_checkstack(L, 2) ? 0 : 2)));
    lua_pushcfunction(L, push_message);
    lua_pushlightuserdata(L, &error);
    lua_pcall(L, 1, 1, 0);
    mk_error_clear(&error);
    return lua_error(L);
}

int mk_raise_format(lua_State *L, const char *format, ...) {
    mk_state *state = lua_touserdata(L, lua_upvalueindex(1));
    va_list arguments;
    va_start(arguments, format);
    mk_vfail(&state->error, MK_FAILED, format, arguments);
    va_end(arguments);
    return mk_raise(L);
}

const char *mk_describe(lua_State *L, int index) {
    enum { LONGEST_QUOTE = 40 };
    index = lua_absindex(L, index);
    luaL_checkstack(L, 3, NULL);
    switch (lua_type(L, index)) {
    case LUA_TNONE: return lua_pushliteral(L, "nothing");
    case LUA_TNIL: return lua_pushliteral(L, "nil");
    case LUA_TBOOLEAN: return lua_pushstring(L, lua_toboolean(L, index) ? "true" : "false");
    case LUA_TNUMBER: lua_pushvalue(L, index); return lua_tostring(L, -1);
    case LUA_TSTRING:
        if (lua_rawlen(L, index) > LONGEST_QUOTE) return lua_pushliteral(L, "a string");
        return lua_pushfstring(L, "the string \"%s\"", lua_tostring(L, index));
    default: break;
    }
    int named = luaL_getmetafield(L, index, "__name");
    const char *description =
        lua_pushfstring(L, "a %s", named == LUA_TSTRING ? lua_tostring(L, -1) : luaL_typename(L, index));
    if (named != LUA_TNIL) lua_remove(L, -2);
    return description;
}
