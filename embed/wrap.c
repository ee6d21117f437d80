/* Arrays over the host's memory. */
#include "embed.h"

void mk_push_wrapped(lua_State *L, mk_state *state, mk_queue *queue, const mk_array *layout, const mk_loan *loan) {
    if (!mk_refuse_in_capture(state->context, "wrapping memory", &state->error)) mk_raise(L);
    mk_pace_collector(L, state, queue->device);
    mk_array *array = mk_push_closed_array(L, state), view = *layout;
    if (!mk_wrap(&view, queue, loan, &state->error) &&
        !(mk_collect_for_retry(L, state) && mk_wrap(&view, queue, loan, &state->error)))
        mk_raise(L);
    *array = view;
}

typedef struct {
    const moonkern_view *memory;
    unsigned flags;
    mk_owner owner;
} wrapping;

static mk_array check_layout(lua_State *L, mk_state *state, const moonkern_view *memory) {
    if (!memory || !memory->type) mk_raise_format(L, "the view needs a type");
    assert(memory);
    if (memory->rank < 1 || memory->rank > MK_MAX_RANK)
        mk_raise_format(L, "an array has 1 to %d dimensions, not %d", MK_MAX_RANK, memory->rank);
    lua_pushstring(L, memory->type);
    mk_array layout = {.type = mk_check_element_type(L, state, lua_gettop(L)), .rank = memory->rank};
    bool has_strides = false;
    for (int i = 0; i < layout.rank; i++) {
        if ((layout.shape[i] = memory->shape[i]) < 0) mk_raise_format(L, "a size cannot be negative");
        if (memory->strides[i] % (int64_t)layout.type->size || memory->strides[i] == INT64_MIN)
            mk_raise_format(L, "the stride of dimension %d is no multiple of an element's %zu bytes", i + 1,
                            layout.type->size);
        layout.strides[i] = memory->strides[i] / (int64_t)layout.type->size;
        has_strides |= memory->strides[i] != 0;
    }
    size_t size;
    if (!mk_shape_size(layout.type, layout.rank, layout.shape, &size, &state->error)) mk_raise(L);
    if (!has_strides) mk_array_pack_strides(&layout);
    return layout;
}

static void wrap(lua_State *L, mk_state *state, void *data) {
    const wrapping *w = data;
    mk_check_access_flags(L, w->flags);
    mk_array layout = check_layout(L, state, w->memory);
    mk_loan loan = {w->memory->data, w->memory->offset, w->flags & MOONKERN_ON_DEVICE, !(w->flags & MOONKERN_WRITE),
                    w->owner};
    mk_push_wrapped(L, state, mk_default_queue(L, state), &layout, &loan);
}

int moonkern_wrap(lua_State *L, const moonkern_view *memory, unsigned flags, void (*release)(void *owner),
                  void *owner) {
    return mk_call_for_host(L, wrap, &(wrapping){memory, flags, {release, owner}}, 0, 1);
}

static void unwrap(lua_State *L, mk_state *state, void *data) {
    (void)data;
    mk_array held = *mk_check_array(L, state, 1);
    if (!mk_refuse_in_capture(state->context, "unwrapping", &state->error)) mk_raise(L);
    /* The reference goes from the object to here, where no host task can close it. */
    mk_array *array = lua_touserdata(L, 1);
    array->storage = NULL;
    mk_forget_object(state, array);
    if (!mk_unwrap(&held, &state->error) && !(mk_collect_for_retry(L, state) && mk_unwrap(&held, &state->error))) {
        array->storage = held.storage;
        mk_raise(L);
    }
    mk_array_close(&held);
}

int moonkern_unwrap(lua_State *L, int index) {
    return mk_call_for_host(L, unwrap, NULL, index, 0);
}
