/* An array is a small userdata with a large storage, so left alone the collector would let dropped ones pile up. */
#include "bind/array.h"

/* Garbage that is let gather before each step, and how much more for each byte of Lua's heap before a full collection.
 * A GPU fills memory far faster than the collector sweeps it, while a CPU gains from reusing what its caches hold. */
static const struct { uint64_t least, heap_factor; } paces[] = {{384 << 20, 128}, {32 << 20, 16}};
enum { LEAST_WHILE_RECORDING = 1 << 20, LONGEST_CLIMB = 16 };

void mk_pace_collector_now(lua_State *L, mk_state *state, const mk_device *device) {
    if (state->lender) state->take_back(state->lender);
    const uint64_t *bytes = &state->context->stats.bytes;
    state->paced_bytes = *bytes;
    uint64_t settled = state->settled_bytes = MK_MIN(state->settled_bytes, *bytes);
    uint64_t stepped = state->stepped_bytes = MK_MIN(state->stepped_bytes, *bytes);
    uint64_t most = device->memory / 8, least = MK_MIN(paces[device->target.is_cpu].least, most);
    /* A recording keeps each temporary that it could not use again. */
    if (state->recorder) least = LEAST_WHILE_RECORDING;
    if (*bytes - stepped <= least || lua_gc(L, LUA_GCISRUNNING) != 1) return;
    /* A loop that closes its arrays, or unwraps them, climbs to the same level again and again with no garbage. */
    if (*bytes <= MK_MIN(state->left_bytes, stepped + MK_MIN(LONGEST_CLIMB * least, most))) return;
    /* In generational mode a step is a young collection, which finds most temporaries but no array that grew old. */
    lua_gc(L, LUA_GCSTEP, 0);
    uint64_t heap = (uint64_t)lua_gc(L, LUA_GCCOUNT) << 10;
    uint64_t allowance =
        MK_MAX(least, MK_MIN(MK_MAX(heap * paces[device->target.is_cpu].heap_factor, settled / 2), most));
    if (*bytes > settled + allowance) {
        lua_gc(L, LUA_GCCOLLECT);
        state->settled_bytes = *bytes;
    }
    state->stepped_bytes = state->left_bytes = *bytes;
}

bool mk_collect_for_retry(lua_State *L, mk_state *state) {
    if (state->error.status != MK_OUT_OF_MEMORY) return false;
    mk_error_clear(&state->error);
    lua_gc(L, LUA_GCCOLLECT);
    return true;
}
