/* `moonkern.core.system`: the little that the library's Lua needs of `os`, `io` and `debug`, which a state may lack. */
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bind/embedded.h"
#include "bind/limits.h"

static int variable(lua_State *L) {
    const char *value = getenv(luaL_checkstring(L, 1));
    lua_pushstring(L, value && *value ? value : NULL);
    return 1;
}

static int has_files(lua_State *L) {
    lua_pushboolean(L, !(mk_state_of(L)->forbidden & MK_NO_FILES));
    return 1;
}

static int close_stream(lua_State *L) {
    FILE **file = lua_touserdata(L, 1);
    if (*file) fclose(*file);
    *file = NULL;
    return 0;
}

static int push_failure(lua_State *L, int cause) {
    if (cause == ENOENT || cause == ENOTDIR) return 0;
    luaL_pushfail(L);
    lua_pushstring(L, strerror(cause));
    return 2;
}

static bool is_embedded(const mk_state *state, const char *path) {
    return state->embedded_files && *path == MK_EMBEDDED_MARK;
}

/* (folder): the names in it, each followed by a slash; none if it cannot be read. */
static int names_in(lua_State *L) {
    mk_state *state = mk_state_of(L);
    const char *path = mk_check_text(L, 1, "a folder");
    if (is_embedded(state, path)) {
        size_t length = strlen(++path);
        for (const mk_embedded_file *file = state->embedded_files; file->path; file++)
            if (!strncmp(file->path, path, length) && strrchr(file->path, '/') == file->path + length)
                mk_text_format(&state->text, "%s/", file->path + length + 1);
        return mk_push_text(L, state);
    }
    mk_check_allowed(L, state, MK_NO_FILES);
    DIR *folder = opendir(path);
    for (struct dirent *file; folder && (file = readdir(folder));) mk_text_format(&state->text, "%s/", file->d_name);
    if (folder) closedir(folder);
    return mk_push_text(L, state);
}

/* (path): its text; nothing if there is no such file; or nil and the reason. */
static int read_file(lua_State *L) {
    mk_state *state = mk_state_of(L);
    const char *path = mk_check_text(L, 1, "a path");
    if (is_embedded(state, path)) {
        const mk_embedded_file *own = mk_find_embedded(state->embedded_files, path + 1);
        return own && lua_pushlstring(L, (const char *)own->text, own->size);
    }
    mk_check_allowed(L, state, MK_NO_FILES);
    FILE **file = mk_new_object(L, state, MK_CLASS_STREAM, sizeof(FILE *), 0);
    lua_toclose(L, -1);
    if (!(*file = fopen(path, "rbe"))) return push_failure(L, errno);
    luaL_Buffer text;
    luaL_buffinit(L, &text);
    for (size_t size; (size = fread(luaL_prepbuffsize(&text, BUFSIZ), 1, BUFSIZ, *file));) luaL_addsize(&text, size);
    if (ferror(*file)) return push_failure(L, errno);
    luaL_pushresult(&text);
    return 1;
}

static int remove_file(lua_State *L) {
    mk_check_allowed(L, mk_state_of(L), MK_NO_FILES);
    remove(mk_check_text(L, 1, "a path"));
    return 0;
}

/* (text): to standard error, as it is. */
static int show(lua_State *L) {
    fputs(luaL_checkstring(L, 1), stderr);
    return 0;
}

/* (message): to the log, or without one to standard error. */
static int warn(lua_State *L) {
    const mk_context *context = mk_state_of(L)->context;
    const char *message = luaL_checkstring(L, 1);
    if (context->log)
        context->log(context->log_data, message);
    else
        fprintf(stderr, "moonkern: %s\n", message);
    return 0;
}

/* (level, function): whether it is running there, with levels as debug.getinfo counts them. */
static int is_running_at(lua_State *L) {
    lua_Debug frame;
    lua_pushboolean(L, lua_getstack(L, (int)luaL_checkinteger(L, 1), &frame) && lua_getinfo(L, "f", &frame) &&
                           lua_rawequal(L, 2, -1));
    return 1;
}

void mk_open_system(lua_State *L) {
    static const luaL_Reg metamethods[] = {{"__close", close_stream}, {"__gc", close_stream}, {NULL, NULL}};
    static const luaL_Reg functions[] = {
        {"variable", variable},   {"has_files", has_files},         {"names_in", names_in},
        {"read_file", read_file}, {"remove", remove_file},          {"show", show},
        {"warn", warn},           {"is_running_at", is_running_at}, {NULL, NULL}};
    mk_define_class(L, MK_CLASS_STREAM, "moonkern.stream", metamethods, NULL);
    mk_define_module(L, "moonkern.core.system", functions);
}
