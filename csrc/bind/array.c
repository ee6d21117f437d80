/* The array object: its life, its description and its views. A view is an array of its own, with its own reference to
 * the storage, so closing one never disturbs another. */
#include "bind/array.h"

#include <inttypes.h>
#include <string.h>

#include "bind/temporary.h"
#include "bind/transfer.h"
#include "fuse/evaluate.h"

mk_array_object *mk_check_array_object(lua_State *L, mk_state *state, int index) {
    mk_array_object *object = mk_check_object(L, state, index, MK_CLASS_ARRAY);
    if (!object->array.storage && !object->pending) mk_raise_format(L, "the array is closed");
    return object;
}

const mk_array *mk_check_array(lua_State *L, mk_state *state, int index) {
    mk_array_object *object = mk_check_array_object(L, state, index);
    if (object->pending) mk_force(L, state, object);
    return object->array.storage ? &object->array : mk_check_array(L, state, index);
}

void mk_close_array_object(mk_array_object *object) {
    mk_array_close(&object->array);
    mk_expression_release(object->pending);
    object->pending = NULL;
    object->fate.user = NULL;
}

void mk_force(lua_State *L, mk_state *state, mk_array_object *object) {
    if (!mk_evaluate(object->pending, &state->error) &&
        (!mk_collect_for_retry(L, state) || (object->pending && !mk_evaluate(object->pending, &state->error))))
        mk_raise_from(L, state);
    if (!object->pending) return;
    object->array = object->pending->array;
    mk_storage_retain(object->array.storage);
    mk_expression_release(object->pending);
    object->pending = NULL;
}

void mk_push_view(lua_State *L, mk_state *state, const mk_array *view) {
    mk_array *own = mk_push_closed_array(L, state);
    *own = *view;
    if (own->storage) mk_storage_retain(own->storage);
}

mk_array *mk_push_new_array(lua_State *L, mk_state *state, mk_queue *queue, const mk_type *type, int rank,
                            const int64_t *shape) {
    mk_pace_collector(L, state, queue->device);
    mk_array *array = mk_push_closed_array(L, state);
    if (mk_array_new(array, queue, type, rank, shape, &state->error)) return array;
    if (!mk_collect_for_retry(L, state) || !mk_array_new(array, queue, type, rank, shape, &state->error)) mk_raise(L);
    return array;
}

int64_t mk_check_integer(lua_State *L, int index, const char *what) {
    int is_integer = 0;
    int64_t value = lua_type(L, index) == LUA_TNUMBER ? lua_tointegerx(L, index, &is_integer) : 0;
    if (!is_integer) mk_raise_format(L, "%s must be an integer, got %s", what, mk_describe(L, index));
    return value;
}

static int64_t check_size(lua_State *L, int index) {
    int64_t size = mk_check_integer(L, index, "a size");
    if (size < 0) mk_raise_format(L, "a size cannot be negative, got %" PRId64, size);
    return size;
}

int mk_check_shape(lua_State *L, int index, int64_t shape[static MK_MAX_RANK]) {
    if (lua_type(L, index) == LUA_TNUMBER) {
        shape[0] = check_size(L, index);
        return 1;
    }
    if (!lua_istable(L, index))
        return mk_raise_format(L, "a shape is a size or a list of sizes, got %s", mk_describe(L, index));
    size_t rank = lua_rawlen(L, index);
    if (rank < 1 || rank > MK_MAX_RANK)
        return mk_raise_format(L, "an array has 1 to %d dimensions, not %zu", MK_MAX_RANK, rank);
    for (size_t i = 0; i < rank; i++) {
        lua_rawgeti(L, index, (lua_Integer)i + 1);
        shape[i] = check_size(L, -1);
        lua_pop(L, 1);
    }
    return (int)rank;
}

static const mk_array *check_self(lua_State *L) {
    return mk_check_array(L, mk_state_of(L), 1);
}

static const mk_array *outline_of_self(lua_State *L) {
    return mk_outline_of(mk_check_array_object(L, mk_state_of(L), 1));
}

int mk_check_dimension(lua_State *L, int index, const mk_array *array) {
    int64_t dimension = mk_check_integer(L, index, "a dimension");
    if (dimension < 1 || dimension > array->rank)
        return mk_raise_format(L, "the dimension %" PRId64 " is outside 1..%d", dimension, array->rank);
    return (int)dimension - 1;
}

static int close_array(lua_State *L) {
    mk_close_array_object(mk_object_to_close(L, MK_CLASS_ARRAY));
    return 0;
}

static int array_length(lua_State *L) {
    lua_pushinteger(L, outline_of_self(L)->shape[0]);
    return 1;
}

static int array_shape(lua_State *L) {
    mk_array array = *outline_of_self(L);
    mk_push_integers(L, array.shape, array.rank);
    return 1;
}

static int array_size(lua_State *L) {
    const mk_array *array = outline_of_self(L);
    lua_pushinteger(L, lua_isnoneornil(L, 2) ? mk_array_count(array) : array->shape[mk_check_dimension(L, 2, array)]);
    return 1;
}

static int array_dtype(lua_State *L) {
    mk_push_type(L, mk_state_of(L), outline_of_self(L)->type);
    return 1;
}

static int array_device(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_push_device(L, state, mk_queue_of(mk_check_array_object(L, state, 1))->device);
    return 1;
}

int mk_return_view(lua_State *L, mk_state *state, const mk_array *view) {
    mk_call call;
    mk_find_call(L, state, &call);
    mk_array_object *self = lua_touserdata(L, 1);
    if (mk_is_temporary(L, &call, self)) {
        state->context->changed_arrays++;
        self->array = *view;
        self->fate = mk_fate_of_result(L, state, &call);
        lua_settop(L, 1);
        return 1;
    }
    mk_array_object *result = mk_push_result(L, state, &call);
    mk_storage_retain(mk_check_array(L, state, 1)->storage); /* a finaliser may have closed it */
    result->array = *view;
    return 1;
}

/* No view of a temporary can be written through to anything else, so it need not be computed for one. */
static bool rearranges_lazily(lua_State *L, int rank, const int8_t *axes) {
    mk_state *state = mk_state_of(L);
    mk_array_object *self = lua_touserdata(L, 1);
    if (!self->pending) return false;
    mk_call call;
    mk_find_call(L, state, &call);
    if (!mk_is_temporary(L, &call, self)) return false;
    mk_expression *e = mk_expression_axes(self->pending, rank, axes, &state->error);
    if (!e) mk_raise(L);
    mk_expression_release(self->pending);
    self->pending = e;
    self->fate = mk_fate_of_result(L, state, &call);
    lua_settop(L, 1);
    return true;
}

/* The same for a shape that differs only in its dimensions of size 1. */
static bool reshapes_lazily(lua_State *L, const mk_array *old, int rank, const int64_t *shape) {
    int8_t axes[MK_MAX_RANK], next = 0;
    for (int i = 0; i < old->rank; i++) {
        while (next < rank && shape[next] == 1 && old->shape[i] != 1) next++;
        bool stays = next < rank && shape[next] == old->shape[i];
        if (!stays && old->shape[i] != 1) return false;
        axes[i] = (int8_t)(stays ? next++ : MK_NO_DIMENSION);
    }
    while (next < rank && shape[next] == 1) next++;
    return next == rank && rearranges_lazily(L, rank, axes);
}

static int array_transpose(lua_State *L) {
    mk_array view = *outline_of_self(L);
    int8_t axes[MK_MAX_RANK];
    int order[MK_MAX_RANK] = {0}, given = lua_gettop(L) - 1;
    if (given && given != view.rank)
        return mk_raise_format(L, "transpose takes the new order of all %d dimensions, got %d", view.rank, given);
    bool is_named[MK_MAX_RANK] = {0};
    for (int i = 0; i < view.rank; i++) {
        order[i] = given ? mk_check_dimension(L, i + 2, &view) : view.rank - 1 - i;
        if (is_named[order[i]]) return mk_raise_format(L, "transpose names dimension %d twice", order[i] + 1);
        is_named[order[i]] = true;
        axes[order[i]] = (int8_t)i;
    }
    if (rearranges_lazily(L, view.rank, axes)) return 1;
    view = *check_self(L);
    mk_array_permute(&view, order);
    return mk_return_view(L, mk_state_of(L), &view);
}

static int array_reshape(lua_State *L) {
    if (!lua_isnoneornil(L, 3))
        return mk_raise_format(L, "reshape takes its sizes in one list, as in x:reshape { 3, 2 }");
    mk_state *state = mk_state_of(L);
    mk_array view = *outline_of_self(L);
    int64_t shape[MK_MAX_RANK];
    int rank = mk_check_shape(L, 2, shape);
    size_t size;
    if (!mk_shape_size(view.type, rank, shape, &size, &state->error)) return mk_raise(L);
    bool fits = size == (size_t)mk_array_count(&view) * view.type->size;
    if (fits && reshapes_lazily(L, &view, rank, shape)) return 1;
    if (fits) view = *check_self(L);
    if (fits && mk_array_reshape(&view, rank, shape)) return mk_return_view(L, mk_state_of(L), &view);
    mk_text_shape(&state->text, view.rank, view.shape);
    mk_text_add(&state->text, " to ");
    mk_text_shape(&state->text, rank, shape);
    return mk_raise_format(L, "cannot reshape %s: %s", mk_text_string(&state->text),
                           fits ? "no view of these strides has that shape; reshape its :copy()"
                                : "the numbers of elements differ");
}

static void squeeze(mk_array *view, int dimension) {
    if (dimension == MK_NO_DIMENSION)
        mk_array_squeeze(view);
    else if (view->rank > 1)
        mk_array_select(view, dimension, 0);
}

static int array_squeeze(lua_State *L) {
    const mk_array *outline = outline_of_self(L);
    int dimension = lua_isnoneornil(L, 2) ? MK_NO_DIMENSION : mk_check_dimension(L, 2, outline);
    if (dimension != MK_NO_DIMENSION && outline->shape[dimension] != 1)
        return mk_raise_format(L, "cannot squeeze dimension %d, of size %" PRId64, dimension + 1,
                               outline->shape[dimension]);
    mk_array view = {.rank = outline->rank};
    memcpy(view.shape, outline->shape, sizeof view.shape);
    squeeze(&view, dimension);
    if (reshapes_lazily(L, outline, view.rank, view.shape)) return 1;
    view = *check_self(L);
    squeeze(&view, dimension);
    return mk_return_view(L, mk_state_of(L), &view);
}

static int push_copy(lua_State *L, mk_state *state, mk_queue *queue) {
    mk_array from = *outline_of_self(L);
    mk_array *copy = mk_push_new_array(L, state, queue, from.type, from.rank, from.shape);
    mk_assign_array(L, state, copy, 1);
    return 1;
}

static int array_copy(lua_State *L) {
    mk_state *state = mk_state_of(L);
    return push_copy(L, state, mk_queue_of(mk_check_array_object(L, state, 1)));
}

static int array_to(lua_State *L) {
    mk_state *state = mk_state_of(L);
    outline_of_self(L);
    return push_copy(L, state, mk_check_queue(L, state, 2));
}

void mk_open_arrays(lua_State *L) {
    static const luaL_Reg metamethods[] = {{"__index", mk_array_index},
                                           {"__newindex", mk_array_newindex},
                                           {"__len", array_length},
                                           {"__tostring", mk_array_tostring},
                                           {"__close", close_array},
                                           {"__gc", close_array},
                                           {NULL, NULL}};
    static const luaL_Reg methods[] = {{"shape", array_shape},
                                       {"size", array_size},
                                       {"dtype", array_dtype},
                                       {"device", array_device},
                                       {"transpose", array_transpose},
                                       {"reshape", array_reshape},
                                       {"squeeze", array_squeeze},
                                       {"copy", array_copy},
                                       {"to", array_to},
                                       {"assign", mk_array_assign_method},
                                       {"totable", mk_array_totable},
                                       {"tobytes", mk_array_tobytes},
                                       {"close", close_array},
                                       {NULL, NULL}};
    mk_define_class(L, MK_CLASS_ARRAY, "moonkern.array", metamethods, methods);
    mk_open_transfers(L);
}
