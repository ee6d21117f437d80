/* Reading and writing arrays through `[]`: elements, rows and slices. */
#include <inttypes.h>
#include <string.h>

#include "bind/expression.h"
#include "bind/record.h"
#include "bind/scalar.h"
#include "bind/table.h"
#include "bind/temporary.h"
#include "bind/value.h"
#include "fuse/assign.h"

enum { ARRAY = 1, KEY = 2, VALUE = 3 };

/* Room for one element. A large one is pushed as a userdata, which may run finalisers. */
typedef struct {
    char bytes[256];
} small_room;

static void *room_for(lua_State *L, const mk_type *type, small_room *small) {
    return type->size <= sizeof *small ? small->bytes : lua_newuserdatauv(L, type->size, 0);
}

/* Whether the table on top of the stack has no keys but 1 to `most`. */
static bool has_only_positions(lua_State *L, int most) {
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
        if (lua_isinteger(L, -2) && (lua_Unsigned)lua_tointeger(L, -2) - 1 < (lua_Unsigned)most) continue;
        lua_pop(L, 2);
        return false;
    }
    return true;
}

/* The {first, last, step} on top of the stack. `number` is the dimension as the user counts it. */
static void apply_range(lua_State *L, mk_array *view, int dimension, int number) {
    int64_t bounds[3] = {0, 0, 1};
    bool is_given[3] = {0};
    int table = lua_gettop(L);
    for (lua_pushnil(L); lua_next(L, table); lua_settop(L, table + 1)) {
        lua_Integer position = lua_isinteger(L, table + 1) ? lua_tointeger(L, table + 1) : 0;
        if (position < 1 || position > 3) {
            mk_raise_format(L, "dimension %d: a slice is {first, last, step}", number);
            return;
        }
        bounds[position - 1] = mk_check_integer(L, table + 2, "a slice's bound");
        is_given[position - 1] = true;
    }
    int64_t size = view->shape[dimension], step = bounds[2];
    if (!step) {
        mk_raise_format(L, "dimension %d: a slice's step cannot be 0", number);
        return;
    }
    int64_t given_first = is_given[0] ? bounds[0] : step > 0 ? 1 : size;
    int64_t given_last = is_given[1] ? bounds[1] : step > 0 ? size : 1;
    int64_t first = given_first < 0 ? given_first + size + 1 : given_first;
    int64_t last = given_last < 0 ? given_last + size + 1 : given_last;
    int64_t low = step > 0 ? first : last, high = step > 0 ? last : first;
    if (low < 1 || high > size)
        mk_raise_format(L, "dimension %d: the slice {%" PRId64 ", %" PRId64 "} is outside 1..%" PRId64, number,
                        given_first, given_last, size);
    if (high < low - 1)
        mk_raise_format(L, "dimension %d: the slice {%" PRId64 ", %" PRId64 "} runs against its step of %" PRId64,
                        number, given_first, given_last, step);
    int64_t count = high < low ? 0 : (step == 1 ? last - first : (last - first) / step) + 1;
    mk_array_slice(view, dimension, first - 1, count, step);
}

static void apply_slices(lua_State *L, mk_array *view) {
    int rank = view->rank, count = (int)MK_MIN(lua_rawlen(L, KEY), (size_t)rank);
    lua_pushvalue(L, KEY);
    if (!has_only_positions(L, count))
        mk_raise_format(L, "expected a list of at most %d slices or indices, one for each dimension", rank);
    for (int number = 1; number <= count; number++) {
        int dimension = number - 1 - (rank - view->rank);
        if (lua_rawgeti(L, KEY, number) == LUA_TTABLE) {
            apply_range(L, view, dimension, number);
        } else {
            int64_t index = mk_check_integer(L, -1, "an index"), size = view->shape[dimension];
            if (!index || index > size || index < -size)
                mk_raise_format(L, "dimension %d: the index %" PRId64 " is outside 1..%" PRId64, number, index, size);
            mk_array_select(view, dimension, index < 0 ? index + size : index - 1);
        }
        lua_pop(L, 1);
    }
    lua_pop(L, 1);
}

/* False for a number that is not one of 1..n. The view holds no reference, and has rank 0 for one element. */
static bool locate(lua_State *L, const mk_array *array, mk_array *view) {
    int given = lua_type(L, KEY);
    *view = *array;
    if (given == LUA_TTABLE) {
        apply_slices(L, view);
        return true;
    }
    if (given != LUA_TNUMBER)
        mk_raise_format(L, "an array is indexed by a number, a list of slices or an array, got %s",
                        mk_describe(L, KEY));
    int64_t index = lua_tointeger(L, KEY);
    if (index < 1 || index > array->shape[0]) return false;
    mk_array_select(view, 0, index - 1);
    return true;
}

static void check_open(lua_State *L, mk_state *state, const mk_array *array) {
    if (!array->storage) mk_check_array(L, state, ARRAY);
}

/* Passes the metamethod's arguments on to a function written in Lua. */
static int call_method(lua_State *L, const char *name, int results) {
    lua_getfield(L, lua_upvalueindex(2), name);
    lua_insert(L, ARRAY);
    lua_call(L, lua_gettop(L) - 1, results);
    return results;
}

int mk_array_index(lua_State *L) {
    if (lua_type(L, KEY) == LUA_TSTRING) {
        lua_settop(L, KEY);
        lua_rawget(L, lua_upvalueindex(2));
        return 1;
    }
    mk_state *state = mk_state_of(L);
    const mk_array_object *key = mk_test_array_object(L, state, KEY);
    if (key) return call_method(L, mk_outline_of(key)->type == &mk_bool ? "select" : "gather", 1);
    const mk_array *array = mk_check_array(L, state, ARRAY);
    mk_array view;
    if (!locate(L, array, &view)) return 0;
    if (view.rank) return mk_return_view(L, state, &view);
    small_room small;
    void *element = room_for(L, view.type, &small);
    check_open(L, state, array);
    if (!mk_array_get(&view, view.offset, element, &state->error)) return mk_raise(L);
    mk_push_value(L, view.type, element);
    mk_retire_if_temporary(L, state, ARRAY);
    return 1;
}

/* Converts the whole table first, so that a bad element changes nothing. */
static bool assign_table(lua_State *L, mk_state *state, const mk_array *array, mk_array *view, int value) {
    char *packed = lua_newuserdatauv(L, (size_t)mk_array_count(view) * view->type->size, 0);
    if (!mk_pack_table(L, state, value, view, false, packed)) return false;
    check_open(L, state, array);
    return mk_array_write(view, packed, &state->error);
}

static bool try_assign(lua_State *L, mk_state *state, const mk_array *array, mk_array *view, int value) {
    if (view->rank && lua_istable(L, value) && !mk_looks_like_element(L, value, view->type))
        return assign_table(L, state, array, view, value);
    small_room small;
    void *element = room_for(L, view->type, &small);
    if (!mk_value_from_lua(L, state, value, view->type, element)) return false;
    check_open(L, state, array);
    return view->rank ? mk_array_fill(view, element, &state->error)
                      : mk_array_set(view, view->offset, element, &state->error);
}

void mk_assign_array(lua_State *L, mk_state *state, const mk_array *target, int value) {
    mk_call call;
    mk_find_call(L, state, &call);
    mk_array_object *object = mk_check_array_object(L, state, value);
    mk_expression *e = mk_expression_in(state, object);
    mk_array held = *target;
    mk_storage_retain(held.storage);
    if (mk_is_temporary(L, &call, object)) mk_retire(L, state, value);
    bool ok = mk_assign(&held, e, &state->error) ||
              (e && mk_collect_for_retry(L, state) && mk_assign(&held, e, &state->error));
    mk_expression_release(e);
    mk_storage_release(held.storage);
    if (!ok) mk_raise(L);
}

static void assign(lua_State *L, mk_state *state, const mk_array *array, mk_array *view, int value) {
    if (mk_is_recording(state) && mk_is_scalar_object(L, state, value)) {
        lua_settop(L, value);
        mk_record_call(L, state, value);
        return;
    }
    if (mk_test_array_object(L, state, value)) {
        if (!view->rank) *view = (mk_array){view->storage, view->type, 1, view->offset, {1}, {1}};
        mk_pace_collector(L, state, view->storage->queue->device);
        check_open(L, state, array);
        mk_assign_array(L, state, view, value);
        return;
    }
    if (try_assign(L, state, array, view, value)) return;
    if (!mk_collect_for_retry(L, state) || !try_assign(L, state, array, view, value)) mk_raise(L);
}

int mk_array_newindex(lua_State *L) {
    mk_state *state = mk_state_of(L);
    const mk_array_object *key = mk_test_array_object(L, state, KEY);
    if (key) return call_method(L, mk_outline_of(key)->type == &mk_bool ? "put" : "scatter", 0);
    const mk_array *array = mk_check_array(L, state, ARRAY);
    mk_array view;
    if (!locate(L, array, &view))
        return mk_raise_format(L, "the index %s is outside 1..%" PRId64, mk_describe(L, KEY), array->shape[0]);
    const mk_array_object *from = view.rank ? mk_test_array_object(L, state, VALUE) : NULL;
    if (from && from->array.storage == array->storage && !lua_istable(L, KEY))
        return mk_raise_format(L, "a row is a view, so assigning one within its own array would make a swap "
                                  "duplicate it; assign its :copy()");
    assign(L, state, array, &view, VALUE);
    mk_retire_if_temporary(L, state, ARRAY);
    return 0;
}

int mk_array_assign_method(lua_State *L) {
    mk_state *state = mk_state_of(L);
    const mk_array *array = mk_check_array(L, state, ARRAY);
    mk_array view = *array;
    lua_settop(L, 2);
    ((mk_array_object *)lua_touserdata(L, ARRAY))->fate.user = NULL; /* it is returned */
    assign(L, state, array, &view, 2);
    lua_settop(L, ARRAY);
    return 1;
}
