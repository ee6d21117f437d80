/* mk.program: source written by hand, and the kernels in it. */
#include "bind/array.h"
#include "bind/kernel.h"
#include "bind/limits.h"
#include "runtime/raw.h"

enum { MOST_PARAMETERS = 4096 };

static int new_program(lua_State *L) {
    static const char *const keys[] = {"options", "device", NULL};
    mk_state *state = mk_state_of(L);
    mk_check_allowed(L, state, MK_NO_RAW_SOURCE);
    const char *text = mk_check_text(L, 1, "a program's text");
    mk_check_options(L, 2, "mk.program's second argument", keys);
    if (lua_isnoneornil(L, 2)) {
        lua_settop(L, 1);
        lua_newtable(L);
    }
    const char *options = lua_getfield(L, 2, "options") == LUA_TNIL ? "" : mk_check_text(L, -1, "options");
    lua_getfield(L, 2, "device");
    mk_queue *queue = mk_check_queue(L, state, -1);
    mk_raw_program **program = mk_new_object(L, state, MK_CLASS_PROGRAM, sizeof(mk_raw_program *), 0);
    *program = mk_raw_program_new(queue, text, options, &state->error);
    return *program ? 1 : mk_raise(L);
}

static int close_program(lua_State *L) {
    mk_raw_program **program = mk_object_to_close(L, MK_CLASS_PROGRAM);
    mk_raw_program_release(*program);
    *program = NULL;
    return 0;
}

static mk_raw_program *check_self(lua_State *L, const mk_state *state) {
    mk_raw_program *program = *(mk_raw_program **)mk_check_object(L, state, 1, MK_CLASS_PROGRAM);
    if (!program) mk_raise_format(L, "the program is closed");
    return program;
}

/* The list may have holes. Its types are kept in a userdata on the stack. */
static mk_declaration check_declaration(lua_State *L, mk_state *state, int index) {
    if (lua_isnoneornil(L, index)) return (mk_declaration){0};
    if (!lua_istable(L, index)) mk_raise_format(L, "expected a list of types, got %s", mk_describe(L, index));
    size_t count = 0;
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        lua_Integer position = lua_isinteger(L, -2) ? lua_tointeger(L, -2) : 0;
        if (position < 1 || position > MOST_PARAMETERS)
            mk_raise_format(L, "expected a list of types, got a table keyed by %s", mk_describe(L, -2));
        count = MK_MAX(count, (size_t)position);
    }
    const mk_type **types = lua_newuserdatauv(L, count * sizeof(mk_type *), 0);
    for (size_t i = 0; i < count; i++) {
        types[i] = lua_rawgeti(L, index, (lua_Integer)i + 1) == LUA_TNIL ? NULL : mk_check_type(L, state, -1, NULL);
        lua_pop(L, 1);
    }
    return (mk_declaration){types, count};
}

static int program_kernel(lua_State *L) {
    mk_state *state = mk_state_of(L);
    check_self(L, state);
    const char *name = mk_check_text(L, 2, "a kernel's name");
    mk_declaration declared = check_declaration(L, state, 3);
    mk_kernel **kernel = mk_push_kernel(L, state);
    *kernel = mk_raw_kernel(check_self(L, state), name, declared, &state->error);
    return *kernel ? 1 : mk_raise(L);
}

static int program_device(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_push_device(L, state, check_self(L, state)->queue->device);
    return 1;
}

void mk_open_programs(lua_State *L) {
    static const luaL_Reg metamethods[] = {{"__close", close_program}, {"__gc", close_program}, {NULL, NULL}};
    static const luaL_Reg methods[] = {
        {"kernel", program_kernel}, {"device", program_device}, {"close", close_program}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"program", new_program}, {NULL, NULL}};
    mk_define_class(L, MK_CLASS_PROGRAM, "moonkern.program", metamethods, methods);
    mk_define_functions(L, functions);
}
