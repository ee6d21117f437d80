/* mk.kernel: a Lua function as a kernel. Making one is cheap; it is lifted when it first meets its arguments. */
#include <stdio.h>
#include <string.h>

#include "bind/export.h"
#include "bind/kernel.h"
#include "bind/limits.h"
#include "bind/node.h"
#include "bind/record.h"

enum { FUNCTION_VALUE = 1, FAMILY_VALUE, LATEST_VALUE, USER_VALUES = LATEST_VALUE };

typedef struct {
    bool is_open, is_unchecked;
    mk_specialisation *latest; /* the one that fitted last, which LATEST_VALUE keeps alive */
    char name[MK_LONGEST_NAME + 1];
} lua_kernel;

static inline lua_kernel *check_kernel_at(lua_State *L, mk_state *state, int index) {
    lua_kernel *kernel = mk_check_object(L, state, index, MK_CLASS_LUA_KERNEL);
    if (!kernel->is_open) mk_raise_format(L, "kernel '%s' is closed", kernel->name);
    mk_remember_object(state, kernel, MK_CLASS_LUA_KERNEL);
    return kernel;
}

static inline lua_kernel *check_kernel(lua_State *L, mk_state *state) {
    return check_kernel_at(L, state, 1);
}

const char *mk_lua_kernel_name(lua_State *L, mk_state *state, int index) {
    return check_kernel_at(L, state, index)->name;
}

/* Names the value on top of the stack. A launch knows it by address, so it is kept alive: as a value of the table whose
 * keys are weak. */
static void name_builtin(lua_State *L, const mk_state *state, const char *prefix, const char *name) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->lifting.functions);
    lua_pushvalue(L, -2);
    lua_pushfstring(L, "%s%s", prefix, name);
    lua_rawset(L, -3);
    lua_pushvalue(L, -2);
    lua_rawsetp(L, -2, lua_topointer(L, -1));
    lua_pop(L, 1);
}

/* In a busted spec `assert` is luassert's table. Calling it means the same, but it reports through the framework. */
void mk_name_luassert(lua_State *L, const mk_state *state) {
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    if (lua_getfield(L, -1, "luassert") == LUA_TTABLE) name_builtin(L, state, "", "assert");
    lua_pop(L, 2);
}

__attribute__((noinline)) static mk_specialisation *search_family(mk_lift_source *source, int index, int rank) {
    lua_State *L = source->L;
    lua_kernel *kernel = check_kernel_at(L, source->state, index); /* a metamethod may have closed it */
    int family = source->function + 1;
    lua_settop(L, source->function);
    lua_getiuservalue(L, index, FAMILY_VALUE);
    mk_lift_request request = {kernel->name,         source->argument_count, rank,
                               kernel->is_unchecked, mk_describe_input,      .data = source};
    mk_specialisation *found = mk_specialise(&request, family, kernel->latest);
    check_kernel_at(L, source->state, index)->latest = found;
    lua_pushvalue(L, family + 1);
    lua_setiuservalue(L, index, LATEST_VALUE);
    return found;
}

static inline mk_specialisation *specialise_at(mk_lift_source *source, const lua_kernel *kernel, int index, int rank) {
    lua_getiuservalue(source->L, index, FUNCTION_VALUE);
    lua_getiuservalue(source->L, index, LATEST_VALUE);
    mk_specialisation *latest = kernel->latest;
    return latest && mk_specialisation_fits(latest, source, source->function + 1, rank)
               ? latest
               : search_family(source, index, rank);
}

/* The kernel's arguments are the stack's values from `first_argument` on. */
static inline mk_specialisation *specialise(lua_State *L, mk_state *state, const lua_kernel *kernel, int first_argument,
                                            int rank, mk_lift_source *source) {
    int top = lua_gettop(L);
    *source = (mk_lift_source){L, state, top + 1, first_argument, .argument_count = top - first_argument + 1};
    return specialise_at(source, kernel, 1, rank);
}

mk_specialisation *mk_specialise_kernel(lua_State *L, mk_state *state, int index, int last, const mk_space *space,
                                        mk_lift_source *source) {
    const lua_kernel *kernel = check_kernel_at(L, state, index);
    luaL_checkstack(L, 2 * LUA_MINSTACK, NULL);
    *source = (mk_lift_source){L, state, lua_gettop(L) + 1, 3, .argument_count = last - 2};
    mk_specialisation *chosen = specialise_at(source, kernel, index, space->rank);
    mk_check_space_rank(L, kernel->name, chosen->lifted.rank, space);
    return chosen;
}

static int record_launch(lua_State *L, mk_state *state, const lua_kernel *kernel, const mk_space *space) {
    lua_getiuservalue(L, 1, FUNCTION_VALUE);
    lua_getiuservalue(L, 1, FAMILY_VALUE);
    mk_record_lifted_launch(L, state, space, kernel->name, kernel->is_unchecked, 3);
    return 0;
}

static int launch(lua_State *L) {
    mk_state *state = mk_state_of(L);
    for (bool is_retry = false;; is_retry = true) {
        const lua_kernel *kernel = check_kernel(L, state);
        mk_space space;
        bool learns = mk_check_space(L, 2, kernel->name, true, &space);
        if (mk_is_recording(state)) return record_launch(L, state, kernel, &space);
        mk_lift_source source;
        mk_specialisation *chosen = specialise(L, state, kernel, 3, space.rank, &source);
        mk_check_space_rank(L, kernel->name, chosen->lifted.rank, &space);
        if (mk_launch_specialisation(&source, chosen, &space, learns)) return 0;
        lua_settop(L, source.function - 1);
        if (is_retry || !mk_collect_for_retry(L, state)) return mk_raise(L);
    }
}

static int ast(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_lift_source source;
    mk_push_node(L, state, specialise(L, state, check_kernel(L, state), 2, 0, &source)->lifted.tree);
    return state->error.status ? mk_raise(L) : 1;
}

/* (kernel, arguments...): a host function that launches it over an empty space, and the rank that it asks about. */
static int exported(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_lift_source source;
    const mk_specialisation *chosen = specialise(L, state, check_kernel(L, state), 2, 0, &source);
    mk_push_with_lua_signature(&source, &chosen->lifted, chosen->readings, chosen->lifted.tree);
    lua_pushinteger(L, chosen->lifted.rank);
    return 2;
}

static int source_text(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_lift_source source;
    lua_settop(L, MK_MAX(lua_gettop(L), 2));
    return mk_push_source(L, state, specialise(L, state, check_kernel(L, state), 3, 0, &source)->lifted.tree, 2, false);
}

/* (kernel, the space's rank, arguments...): the rank that it asks about, and whether its work-items cooperate. */
static int outline(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_lift_source source;
    const mk_lifted *lifted =
        &specialise(L, state, check_kernel(L, state), 3, (int)lua_tointeger(L, 2), &source)->lifted;
    lua_pushinteger(L, lifted->rank);
    lua_pushboolean(L, (lifted->tree->traits & MK_COOPERATES) != 0);
    return 2;
}

/* The rules for a space depend on all of a kernel's code, which running it does not show. So they come from the lifter,
 * if that accepts the function: pushes whether the work-items cooperate, or nil. */
static void push_cooperation(lua_State *L, const lua_kernel *kernel, int argument_count) {
    mk_space space;
    mk_check_space(L, 2, kernel->name, true, &space);
    luaL_checkstack(L, argument_count + 3, NULL);
    int top = lua_gettop(L);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushcclosure(L, outline, 1);
    lua_pushvalue(L, 1);
    lua_pushinteger(L, space.rank);
    for (int i = 0; i < argument_count; i++) lua_pushvalue(L, 3 + i);
    if (lua_pcall(L, argument_count + 2, 2, 0) == LUA_OK)
        mk_check_space_rank(L, kernel->name, (int)lua_tointeger(L, -2), &space);
    else
        lua_pushnil(L);
    lua_remove(L, top + 1);
}

static int interpret(lua_State *L) {
    const lua_kernel *kernel = check_kernel(L, mk_state_of(L));
    lua_settop(L, MK_MAX(lua_gettop(L), 2));
    int argument_count = lua_gettop(L) - 2;
    mk_require(L, mk_state_of(L), "moonkern.interpret");
    lua_getiuservalue(L, 1, FUNCTION_VALUE);
    lua_createtable(L, 0, 2);
    lua_pushstring(L, kernel->name);
    lua_setfield(L, -2, "name");
    push_cooperation(L, kernel, argument_count);
    lua_setfield(L, -2, "cooperates");
    lua_rotate(L, 2, 3);
    lua_call(L, lua_gettop(L) - 2, 0);
    return 0;
}

static int close_kernel(lua_State *L) {
    lua_kernel *kernel = mk_object_to_close(L, MK_CLASS_LUA_KERNEL);
    if (!kernel->is_open) return 0;
    kernel->is_open = false;
    kernel->latest = NULL;
    lua_getiuservalue(L, 1, FAMILY_VALUE);
    mk_release_tables(L, lua_gettop(L));
    for (int i = 1; i <= USER_VALUES; i++) {
        lua_pushnil(L);
        lua_setiuservalue(L, 1, i);
    }
    return 0;
}

static int kernel_tostring(lua_State *L) {
    const lua_kernel *kernel = mk_check_object(L, mk_state_of(L), 1, MK_CLASS_LUA_KERNEL);
    lua_pushfstring(L, "Lua kernel '%s'%s", kernel->name, kernel->is_open ? "" : " (closed)");
    return 1;
}

/* A function has no name, so by default one at line 12 of blur.lua is called blur_12. */
static void name_by_place(lua_State *L, int function, char *name) {
    lua_Debug info;
    lua_pushvalue(L, function);
    lua_getinfo(L, ">S", &info);
    const char *slash = strrchr(info.source, '/'), *file = slash ? slash + 1 : info.source + 1;
    int length = *info.source == '@' || *info.source == '=' ? (int)strcspn(file, ".") : 0;
    snprintf(name, MK_LONGEST_NAME + 1, "%.*s_%d", MK_MIN(length, 40), length ? file : "", info.linedefined);
    if (!length || !mk_is_identifier(name)) snprintf(name, MK_LONGEST_NAME + 1, "function_%d", info.linedefined);
}

void mk_name_function(lua_State *L, int function, int options, char name[static MK_LONGEST_NAME + 1]) {
    *name = 0;
    if (function) name_by_place(L, function, name);
    if (lua_isnil(L, options)) return;
    if (lua_getfield(L, options, "name") != LUA_TNIL) {
        const char *given = mk_check_text(L, -1, "a kernel's name");
        if (!mk_is_identifier(given) || strlen(given) > MK_LONGEST_NAME)
            mk_raise_format(L, "a kernel's name must be an identifier of %d letters at most, got %s", MK_LONGEST_NAME,
                            mk_describe(L, -1));
        memcpy(name, given, strlen(given) + 1);
    }
    lua_pop(L, 1);
}

static void read_options(lua_State *L, lua_kernel *kernel) {
    static const char *const keys[] = {"name", "checked", NULL};
    mk_check_options(L, 2, "mk.kernel's second argument", keys);
    kernel->is_unchecked = !mk_check_flag(L, 2, "checked", true);
    if (kernel->is_unchecked) mk_check_may_be_unchecked(L, mk_state_of(L), 1);
    mk_name_function(L, 1, 2, kernel->name);
}

static int new_kernel(lua_State *L) {
    mk_state *state = mk_state_of(L);
    if (!lua_isfunction(L, 1) || lua_iscfunction(L, 1))
        return mk_raise_format(L, "mk.kernel takes a function written in Lua, got %s",
                               lua_iscfunction(L, 1) ? "a C function" : mk_describe(L, 1));
    lua_settop(L, 2);
    lua_kernel *kernel = mk_new_object(L, state, MK_CLASS_LUA_KERNEL, sizeof *kernel, USER_VALUES);
    read_options(L, kernel);
    mk_name_luassert(L, state);
    mk_push_family(&(mk_lift_source){L, state, .function = 1}, kernel->name, kernel->is_unchecked);
    lua_setiuservalue(L, 3, FAMILY_VALUE);
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, 3, FUNCTION_VALUE);
    kernel->is_open = true;
    lua_settop(L, 3);
    return 1;
}

/* Names the functions of the table on top of the stack. */
static void name_functions(lua_State *L, const mk_state *state, const char *prefix, bool only_c) {
    int library = lua_gettop(L);
    for (lua_pushnil(L); lua_next(L, library); lua_pop(L, 1)) {
        if (lua_type(L, -2) != LUA_TSTRING || !(only_c ? lua_iscfunction(L, -1) : lua_isfunction(L, -1))) continue;
        name_builtin(L, state, prefix, lua_tostring(L, -2));
    }
}

/* (prefix, functions): kernels take each for the built-in of that name. */
static int define_intrinsics(lua_State *L) {
    const char *prefix = luaL_checkstring(L, 1);
    luaL_checktype(L, 2, LUA_TTABLE);
    lua_settop(L, 2);
    name_functions(L, mk_state_of(L), prefix, false);
    return 0;
}

/* A global that is only another name for a library's function comes first, and is then named again. */
static void name_standard_library(lua_State *L, mk_state *state) {
    static const char *const libraries[] = {"_G", "string", "table", "io", "os", "coroutine", "utf8", "debug", "math"};
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    for (size_t i = 0; i < MK_COUNT(libraries); i++) {
        char prefix[16];
        snprintf(prefix, sizeof prefix, "%s.", libraries[i]);
        if (lua_getfield(L, -1, libraries[i]) == LUA_TTABLE) name_functions(L, state, i ? prefix : "", true);
        if (!strcmp(libraries[i], "math") && lua_istable(L, -1)) {
            state->lifting.math = lua_topointer(L, -1);
            lua_pushvalue(L, -1);
            luaL_ref(L, LUA_REGISTRYINDEX);
        }
        lua_pop(L, 1);
    }
    lua_pop(L, 1);
}

void mk_open_lifting(lua_State *L) {
    static const luaL_Reg metamethods[] = {
        {"__gc", close_kernel}, {"__close", close_kernel}, {"__tostring", kernel_tostring}, {NULL, NULL}};
    static const luaL_Reg methods[] = {{"launch", launch},       {"source", source_text}, {"ast", ast},
                                       {"interpret", interpret}, {"close", close_kernel}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"kernel", new_kernel}, {NULL, NULL}};
    static const luaL_Reg internal[] = {{"define_intrinsics", define_intrinsics}, {"exported", exported}, {NULL, NULL}};
    mk_state *state = lua_touserdata(L, 1);
    mk_define_class(L, MK_CLASS_LUA_KERNEL, "moonkern.lua_kernel", metamethods, methods);
    mk_define_functions(L, functions);
    mk_open_specialisations(L);

    mk_push_weak_table(L, "k");
    state->lifting.functions = luaL_ref(L, LUA_REGISTRYINDEX);
    name_standard_library(L, state);

    mk_define_module(L, "moonkern.core.lift", internal);
}
