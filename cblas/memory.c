#include "memory.h"

#include <lauxlib.h>
#include <stdlib.h>
#include <string.h>

#include "embed.h"

/* Runs of bytes in the caller's memory. With a negative step the first lies last. */
typedef struct {
    char *first;
    lua_Integer count, length, step;
} runs;

static char *check_pointer(lua_State *L) {
    char *pointer = lua_touserdata(L, 1);
    if (!pointer) luaL_error(L, "an array is a null pointer");
    assert(pointer);
    return pointer;
}

static runs starting_at(runs all, const void *lowest) {
    all.first = (char *)lowest - (all.step < 0 ? (all.count - 1) * all.step : 0);
    return all;
}

static runs check_runs(lua_State *L) {
    runs all = {NULL, luaL_checkinteger(L, 2), luaL_checkinteger(L, 3), luaL_checkinteger(L, 4)};
    return starting_at(all, check_pointer(L));
}

/* (pointer, size) */
static int read_bytes(lua_State *L) {
    lua_pushlstring(L, check_pointer(L), (size_t)luaL_checkinteger(L, 2));
    return 1;
}

/* (pointer, bytes) */
static int write_bytes(lua_State *L) {
    size_t size;
    const char *bytes = luaL_checklstring(L, 2, &size);
    memcpy(check_pointer(L), bytes, size);
    return 0;
}

typedef struct {
    runs all;
    bool is_upload;
    lua_Integer part; /* 1 or -1 brings back only a square's upper or lower triangle */
} crossing;

/* Between some of the runs and a buffer that has them end to end. */
static void pack(const crossing *c, lua_Integer first, lua_Integer count, char *buffer) {
    lua_Integer length = c->all.length, step = c->all.step;
    char *theirs = c->all.first + first * step, *to = c->is_upload ? buffer : theirs,
         *from = c->is_upload ? theirs : buffer;
    lua_Integer to_step = c->is_upload ? length : step, from_step = c->is_upload ? step : length;
    if (c->part) {
        lua_Integer element = length / c->all.count;
        for (lua_Integer i = 0; i < count; i++) {
            lua_Integer start = c->part > 0 ? (first + i) * element : 0,
                        end = c->part < 0 ? (first + i + 1) * element : length;
            memcpy(to + i * to_step + start, from + i * from_step + start, (size_t)(end - start));
        }
    } else {
        mk_copy_row(to, to_step, from, from_step, count, (size_t)length);
    }
}

static void move(lua_State *L, mk_state *state, const crossing *c, lua_Integer offset, lua_Integer size, char *bytes) {
    mk_storage *storage = mk_check_array(L, state, 1)->storage;
    if (c->is_upload ? !mk_storage_write(storage, (size_t)offset, (size_t)size, bytes, &state->error)
                     : !mk_storage_read(storage, (size_t)offset, (size_t)size, bytes, &state->error))
        mk_raise(L);
}

/* Runs with gaps pass through a buffer that the cache holds: fresh pages for all would cost more than the transfer. */
static void cross(lua_State *L, mk_state *state, void *data) {
    enum { BUFFER_BYTES = 1 << 20 };
    const crossing *c = data;
    runs all = c->all;
    if (!c->part && (all.count == 1 || all.step == all.length)) {
        move(L, state, c, 0, all.count * all.length, all.first);
        return;
    }
    lua_Integer most = MK_MIN(all.count, BUFFER_BYTES / all.length + 1);
    char *buffer = lua_newuserdatauv(L, (size_t)(most * all.length), 0);
    for (lua_Integer first = 0; first < all.count; first += most) {
        lua_Integer count = MK_MIN(most, all.count - first);
        if (!c->is_upload) move(L, state, c, first * all.length, count * all.length, buffer);
        pack(c, first, count, buffer);
        if (c->is_upload) move(L, state, c, first * all.length, count * all.length, buffer);
    }
}

/* (pointer, count, length, step, array, part): the array is a new one, with the runs end to end. It is filled from them
 * if there is no part, and else they are from it. */
static int copy_runs(lua_State *L) {
    crossing c = {check_runs(L), lua_isnoneornil(L, 6), luaL_optinteger(L, 6, 0)};
    return mk_call_for_host(L, cross, &c, 5, 0) == LUA_OK ? 0 : lua_error(L);
}

/* (pointer, count, length, step, type, size, is_written): a matrix over the runs themselves. Nothing if they are
 * misaligned, or overlap each other or an array that is written. */
static int borrow_runs(lua_State *L) {
    runs all = check_runs(L);
    lua_Integer size = luaL_checkinteger(L, 6);
    moonkern_view view = {all.first, .type = luaL_checkstring(L, 5), .rank = 2, .shape = {all.count, all.length / size},
                          .strides = {all.step, size}};
    if (all.count > 1 && !all.step) return 0;
    return moonkern_wrap(L, &view, lua_toboolean(L, 7) ? MOONKERN_READ | MOONKERN_WRITE : MOONKERN_READ, NULL, NULL) ==
           LUA_OK;
}

/* (arrays...): ends the loans. An array that lies within another shares its storage, and so its loan. */
static int give_back(lua_State *L) {
    for (int i = lua_gettop(L); i >= 1; i--) {
        mk_array_object *object = lua_touserdata(L, i);
        bool is_shared = false;
        for (int other = 1; other < i; other++)
            is_shared |= ((mk_array_object *)lua_touserdata(L, other))->array.storage == object->array.storage;
        if (is_shared)
            mk_close_array_object(object);
        else if (moonkern_unwrap(L, i) != LUA_OK)
            return lua_error(L);
    }
    return 0;
}

struct mk_cblas_staging {
    int count;
    struct staged {
        crossing back;
        char *room;
        bool is_written;
    } arrays[MK_CBLAS_POINTERS];
};

bool mk_stage(const mk_cblas_staging *staging, const void *const *pointers) {
    for (int k = 0; k < staging->count; k++) {
        const struct staged *array = &staging->arrays[k];
        if (!pointers[k]) return false;
        pack(&(crossing){starting_at(array->back.all, pointers[k]), true, 0}, 0, array->back.all.count, array->room);
    }
    return true;
}

void mk_unstage(const mk_cblas_staging *staging, const void *const *pointers) {
    for (int k = 0; k < staging->count; k++) {
        struct staged array = staging->arrays[k];
        array.back.all = starting_at(array.back.all, pointers[k]);
        if (array.is_written) pack(&array.back, 0, array.back.all.count, array.room);
    }
}

/* (room, count, length, step, part, is_written, ...), with those six for each of a routine's arrays in turn */
static int make_staging(lua_State *L) {
    mk_cblas_staging staging = {.count = lua_gettop(L) / 6};
    assert(staging.count <= MK_CBLAS_POINTERS);
    for (int k = 0; k < staging.count; k++) {
        int at = 6 * k;
        runs all = {NULL, lua_tointeger(L, at + 2), lua_tointeger(L, at + 3), lua_tointeger(L, at + 4)};
        staging.arrays[k] = (struct staged){
            {all, false, lua_tointeger(L, at + 5)}, lua_touserdata(L, at + 1), lua_toboolean(L, at + 6)};
    }
    *(mk_cblas_staging *)lua_newuserdatauv(L, sizeof staging, 0) = staging;
    return 1;
}

/* (size): memory that lasts as long as the process. */
static int make_room(lua_State *L) {
    enum { CACHE_LINE = 64 };
    void *room = aligned_alloc(CACHE_LINE, (size_t)luaL_checkinteger(L, 1));
    if (!room) return luaL_error(L, "out of memory");
    lua_pushlightuserdata(L, room);
    return 1;
}

void mk_push_program_memory(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"read", read_bytes},     {"write", write_bytes},    {"copy", copy_runs}, {"borrow", borrow_runs},
        {"give_back", give_back}, {"staging", make_staging}, {"room", make_room}, {NULL, NULL}};
    luaL_newlib(L, functions);
}
