/* `mk.save` and `mk.load`. */
#include "npy/npy.h"

#include "bind/array.h"
#include "bind/limits.h"

static int refuse(lua_State *L, mk_state *state, const char *verb, const char *path) {
    mk_error_prefix(&state->error, "cannot %s '%s': ", verb, path);
    return mk_raise(L);
}

static int save(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_check_allowed(L, state, MK_NO_FILES);
    const char *path = mk_check_text(L, 1, "a path");
    mk_array held = mk_array_hold(mk_check_array(L, state, 2));
    bool ok = mk_npy_save(path, &held, &state->error);
    mk_array_close(&held);
    return ok ? 0 : refuse(L, state, "save", path);
}

static int close_reader(lua_State *L) {
    mk_npy_close(lua_touserdata(L, 1));
    return 0;
}

static int load(lua_State *L) {
    mk_state *state = mk_state_of(L);
    lua_settop(L, 3);
    mk_check_allowed(L, state, MK_NO_FILES);
    const char *path = mk_check_text(L, 1, "a path");
    mk_queue *queue = mk_check_queue(L, state, 2);
    const mk_type *type = lua_isnil(L, 3) ? NULL : mk_check_type(L, state, 3, NULL);
    mk_npy_reader *reader = mk_new_object(L, state, MK_CLASS_NPY_FILE, sizeof *reader, 0);
    lua_toclose(L, -1);
    if (!mk_npy_open(reader, path, &state->context->types, type, &state->error)) return refuse(L, state, "load", path);
    mk_array *array = mk_push_new_array(L, state, queue, reader->type, reader->rank, reader->shape);
    if (mk_npy_read(reader, array, &state->error)) return 1;
    mk_array_close(array);
    return refuse(L, state, "load", path);
}

void mk_open_npy(lua_State *L) {
    static const luaL_Reg metamethods[] = {{"__close", close_reader}, {"__gc", close_reader}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"save", save}, {"load", load}, {NULL, NULL}};
    mk_define_class(L, MK_CLASS_NPY_FILE, "moonkern.npy_file", metamethods, NULL);
    mk_define_functions(L, functions);
}
