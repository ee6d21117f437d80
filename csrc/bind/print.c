/* `tostring` of an array. */
#include "bind/array.h"

/* Reads nothing, so it neither waits nor raises a fault. */
int mk_array_tostring(lua_State *L) {
    mk_state *state = mk_state_of(L);
    const mk_array *array = mk_check_object(L, state, 1, MK_CLASS_ARRAY);
    if (array->storage) {
        mk_text_shape(&state->text, array->rank, array->shape);
        mk_text_format(&state->text, " array of %s on %s", array->type->name, array->storage->queue->device->selector);
    } else {
        mk_text_add(&state->text, "closed array");
    }
    return mk_push_text(L, state);
}
