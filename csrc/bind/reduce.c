/* Reductions: to a Lua value, or along dimensions to an expression. */
#include "bind/expression.h"
#include "bind/value.h"
#include "fuse/evaluate.h"
#include "fuse/reduction.h"

static unsigned check_dimensions(lua_State *L, int index, const mk_array *operand) {
    if (mk_test_array_object(L, mk_state_of(L), index))
        mk_raise_format(L, "expected a dimension, got an array: mk.minimum and mk.maximum take two arrays");
    if (!lua_istable(L, index)) return 1U << mk_check_dimension(L, index, operand);
    size_t count = lua_rawlen(L, index), keys = 0;
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) keys++;
    if (!count || keys != count)
        mk_raise_format(L, "expected a dimension or a list of them, and any options after that");
    unsigned dimensions = 0;
    for (size_t i = 1; i <= count; i++) {
        lua_rawgeti(L, index, (lua_Integer)i);
        int dimension = mk_check_dimension(L, -1, operand);
        if (dimensions >> dimension & 1) mk_raise_format(L, "the dimension %d is named twice", dimension + 1);
        dimensions |= 1U << dimension;
        lua_pop(L, 1);
    }
    return dimensions;
}

mk_reduction_request mk_check_reduction(lua_State *L, int index, const mk_array *operand) {
    static const char *const keys[] = {"keep", NULL};
    mk_reduction_request request = {(1U << operand->rank) - 1, .gives_value = lua_isnoneornil(L, index)};
    if (!request.gives_value) request.dimensions = check_dimensions(L, index, operand);
    mk_check_options(L, index + 1, "a reduction's table of options", keys);
    request.keeps = mk_check_flag(L, index + 1, "keep", !request.gives_value);
    request.gives_value &= !request.keeps;
    return request;
}

void mk_make_room_for_reduction(lua_State *L, mk_state *state, mk_call *call, mk_reduction_request request,
                                const mk_queue *queue, uint64_t temporaries) {
    if (request.gives_value) {
        mk_pace_collector(L, state, queue->device);
        return;
    }
    if (!mk_evaluate_idle_reductions(state->context->fusion, &state->error)) mk_raise(L);
    mk_make_room(L, state, call, queue, temporaries);
}

static int return_value(lua_State *L, mk_state *state, mk_expression *e, uint64_t temporaries) {
    if (!e) return mk_raise(L);
    for (; temporaries; temporaries &= temporaries - 1) mk_retire(L, state, __builtin_ctzll(temporaries) + 1);
    const mk_type *type = e->array.type;
    char bytes[MK_LARGEST_SCALAR];
    mk_error *error = &state->error;
    bool ok = (mk_evaluate(e, error) || (mk_collect_for_retry(L, state) && mk_evaluate(e, error))) &&
              mk_storage_read(e->array.storage, 0, type->size, bytes, error);
    mk_expression_release(e);
    if (!ok) return mk_raise(L);
    mk_push_value(L, type, bytes);
    return 1;
}

int mk_return_reduction(lua_State *L, mk_state *state, mk_call *call, mk_reduction_request request, mk_expression *e,
                        uint64_t temporaries) {
    if (request.gives_value) return return_value(L, state, e, temporaries);
    if (request.keeps) return mk_return_expression(L, state, call, e, temporaries);
    mk_expression *without = mk_drop_dimensions(e, request.dimensions, &state->error);
    mk_expression_release(e);
    return mk_return_expression(L, state, call, without, temporaries);
}

int mk_reduce_function(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_array_object *self = mk_check_array_object(L, state, 1);
    const mk_queue *queue = mk_queue_of(self);
    mk_array outline = {.rank = mk_outline_of(self)->rank};
    mk_reduction_request request = mk_check_reduction(L, 2, &outline);
    mk_call call;
    mk_find_call(L, state, &call);
    bool is_temporary = mk_prepare_operand(L, state, &call, self);
    mk_make_room_for_reduction(L, state, &call, request, queue, is_temporary);
    mk_expression *operand = mk_expression_in(state, self);
    mk_expression *e =
        mk_reduce((mk_reduction_op)lua_tointeger(L, lua_upvalueindex(2)), operand, request.dimensions, &state->error);
    mk_expression_release(operand);
    return mk_return_reduction(L, state, &call, request, e, is_temporary);
}
