/* `moonkern.core.tune`: what the tuner needs that Lua lacks. */
#include <unistd.h>
#include <xxhash.h>

#include "bind/array.h"
#include "bind/limits.h"
#include "tune/compare.h"
#include "tune/journal.h"
#include "tune/seat.h"

static int now(lua_State *L) {
    lua_pushnumber(L, mk_now());
    return 1;
}

static int has_terminal(lua_State *L) {
    lua_pushboolean(L, isatty(STDERR_FILENO));
    return 1;
}

/* The classes that this processor belongs to, the narrowest first. */
static int cpu_classes(lua_State *L) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f")) lua_pushliteral(L, "avx512");
    if (__builtin_cpu_supports("avx2")) lua_pushliteral(L, "avx2");
#endif
    return lua_gettop(L);
}

static int hash(lua_State *L) {
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    lua_pushinteger(L, (lua_Integer)XXH3_64bits(bytes, size));
    return 1;
}

static int refuse_path(lua_State *L, mk_state *state, const char *path) {
    mk_error_prefix(&state->error, "cannot store tuning results in '%s': ", path);
    return mk_raise(L);
}

/* (path, heading, lines) */
static int add_lines(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_check_allowed(L, state, MK_NO_FILES);
    const char *path = mk_check_text(L, 1, "a path");
    if (mk_journal_add(path, luaL_checkstring(L, 2), luaL_checkstring(L, 3), &state->error)) return 0;
    return refuse_path(L, state, path);
}

/* (path, problem): a seat, and its number. */
static int take_seat(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_check_allowed(L, state, MK_NO_FILES);
    const char *path = mk_check_text(L, 1, "a path");
    uint64_t problem = (uint64_t)luaL_checkinteger(L, 2);
    mk_seat *seat = mk_new_object(L, state, MK_CLASS_SEAT, sizeof *seat, 0);
    if (!mk_seat_take(seat, path, problem, &state->error)) return refuse_path(L, state, path);
    lua_pushinteger(L, seat->number);
    return 2;
}

/* (seat, seconds) */
static int set_alarm(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_seat *seat = mk_check_object(L, state, 1, MK_CLASS_SEAT);
    return mk_seat_set_alarm(seat, luaL_checknumber(L, 2), &state->error) ? 0 : mk_raise(L);
}

static int leave_seat(lua_State *L) {
    mk_seat_leave(mk_check_object(L, mk_state_of(L), 1, MK_CLASS_SEAT));
    return 0;
}

/* (flag): whether new arrays start with every bit set. Returns the old flag. */
static int spoil_new_memory(lua_State *L) {
    mk_context *context = mk_state_of(L)->context;
    bool old = context->spoils_new_memory;
    context->spoils_new_memory = lua_toboolean(L, 1);
    lua_pushboolean(L, old);
    return 1;
}

/* (x): all the memory that x is a view of, as a vector, and a key that is equal for views of the same memory. */
static int whole(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_array *view = mk_push_closed_array(L, state);
    const mk_array *x = mk_check_array(L, state, 1);
    *view = (mk_array){mk_storage_retain(x->storage), x->type, .rank = 1,
                       .shape = {(int64_t)(x->storage->size / x->type->size)}, .strides = {1}};
    lua_pushlightuserdata(L, x->storage);
    return 2;
}

/* (x, other): a view with x's offset, shape and strides, in the memory of `other`. */
static int view_like(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_array *view = mk_push_closed_array(L, state);
    mk_check_array(L, state, 2);
    const mk_array *x = mk_check_array(L, state, 1), *other = mk_check_array(L, state, 2);
    mk_region region = mk_array_region(x, false, false);
    luaL_argcheck(L, other->storage->size >= region.offset + region.size, 2, "too little memory");
    *view = *x;
    view->storage = mk_storage_retain(other->storage);
    return 1;
}

/* (type, got, expected, relative, absolute): of two strings of elements, the first that differs, or nil. */
static int first_mismatch(lua_State *L) {
    const mk_type *type = mk_check_type(L, mk_state_of(L), 1, NULL);
    size_t size, expected_size;
    const char *got = luaL_checklstring(L, 2, &size), *expected = luaL_checklstring(L, 3, &expected_size);
    luaL_argcheck(L, mk_is_element(type) && size == expected_size, 3, "not elements of one type and number");
    mk_tolerance tolerance = {luaL_optnumber(L, 4, -1), luaL_optnumber(L, 5, -1)};
    size_t count = size / type->size, first = mk_first_mismatch(type, got, expected, count, tolerance);
    if (first == count) return 0;
    lua_pushinteger(L, (lua_Integer)first + 1);
    return 1;
}

/* (type): the default tolerance of a real or complex type or of a vector of floats, or nil. */
static int tolerance_of(lua_State *L) {
    const mk_type *type = mk_check_type(L, mk_state_of(L), 1, NULL);
    if (type->element) type = type->element;
    if (type->kind != MK_TYPE_FLOAT) return 0;
    lua_pushnumber(L, mk_default_tolerance(type));
    return 1;
}

void mk_open_tuning(lua_State *L) {
    static const luaL_Reg functions[] = {{"now", now},
                                         {"has_terminal", has_terminal},
                                         {"cpu_classes", cpu_classes},
                                         {"hash", hash},
                                         {"add_lines", add_lines},
                                         {"take_seat", take_seat},
                                         {"set_alarm", set_alarm},
                                         {"spoil_new_memory", spoil_new_memory},
                                         {"whole", whole},
                                         {"view_like", view_like},
                                         {"first_mismatch", first_mismatch},
                                         {"tolerance_of", tolerance_of},
                                         {NULL, NULL}};
    static const luaL_Reg metamethods[] = {{"__close", leave_seat}, {"__gc", leave_seat}, {NULL, NULL}};
    mk_define_class(L, MK_CLASS_SEAT, "moonkern.seat", metamethods, NULL);
    mk_define_module(L, "moonkern.core.tune", functions);
}
