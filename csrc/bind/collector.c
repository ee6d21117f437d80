/* An array is a small userdata with a large storage, so left alone the collector would let dropped ones pile up. */
#include "bind/array.h"

enum {
    LEAST_ALLOWANCE = 32 << 20,
    HEAP_FACTOR = 4, /* a collection's cost grows with Lua's heap, so a large heap is collected less often */
};

void mk_pace_collector(lua_State *L, mk_state *state, const mk_device *device) {
    const uint64_t *bytes = &state->context->stats.bytes;
    uint64_t settled = state->settled_bytes = MK_MIN(state->settled_bytes, *bytes);
    uint64_t least = MK_MIN(LEAST_ALLOWANCE, device->memory / 8);
    if (*bytes - settled <= least || lua_gc(L, LUA_GCISRUNNING) != 1) return;
    uint64_t heap = (uint64_t)lua_gc(L, LUA_GCCOUNT) << 10;
    uint64_t allowance = MK_MAX(least, MK_MIN(MK_MAX(heap * HEAP_FACTOR, settled / 2), device->memory / 8));
    if (*bytes - settled <= allowance) return;
    /* In generational mode a step is a young collection, which finds most temporaries but no array that grew old. */
    lua_gc(L, LUA_GCSTEP, 0);
    if (*bytes <= settled + allowance / 2) return;
    lua_gc(L, LUA_GCCOLLECT);
    state->settled_bytes = *bytes;
}

bool mk_collect_for_retry(lua_State *L, mk_state *state) {
    if (state->error.status != MK_OUT_OF_MEMORY) return false;
    mk_error_clear(&state->error);
    lua_gc(L, LUA_GCCOLLECT);
    return true;
}
