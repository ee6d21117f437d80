/* `tostring` of an array. */
#include "bind/array.h"
#include "runtime/display.h"

int mk_array_tostring(lua_State *L) {
    mk_state *state = mk_state_of(L);
    const mk_array *array = mk_test_array(L, state, 1);
    if (array && !array->storage) {
        lua_pushliteral(L, "closed array");
        return 1;
    }
    array = mk_check_array(L, state, 1);
    mk_text_shape(&state->text, array->rank, array->shape);
    mk_text_format(&state->text, " array of %s on %s\n", array->type->name, array->storage->queue->device->selector);
    mk_array held = mk_array_hold(array);
    bool ok = mk_text_values(&state->text, &held, &state->error);
    mk_array_close(&held);
    return ok ? mk_push_text(L, state) : mk_raise(L);
}
