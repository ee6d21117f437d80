/* The wide benchmark's calls through moonkern.h. Run as `wide_host ELEMENTS`, it prints for each a label, the bytes
 * that it must touch, and the seconds of the first call and of the best round. */
#define _POSIX_C_SOURCE 200809L

#include <lauxlib.h>
#include <moonkern.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROUNDS = 5, PITCH = 7, WIDTH = 5 };
enum { UPDATE = 1, OWN, KEPT }; /* on the stack: the script's function, an array of its own, and a wrapped one */

static const double ROUND_SECONDS = 0.005;
static const char script[] = "return function(x) x:assign(1 - x) end, mk.zeros({ ..., 5 }, 'float64'):eval()";

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void check(lua_State *L, int status) {
    if (status != LUA_OK) lua_error(L);
}

static void update(lua_State *L, int index) {
    lua_pushvalue(L, UPDATE);
    lua_pushvalue(L, index);
    check(L, lua_pcall(L, 1, 0, 0));
}

static void acquire(lua_State *L, int index) {
    moonkern_view view;
    check(L, moonkern_acquire(L, index, MOONKERN_READ, &view));
    check(L, moonkern_release(L, &view));
}

static void wrap_for(lua_State *L, const moonkern_view *memory, int updates) {
    check(L, moonkern_wrap(L, memory, MOONKERN_READ | MOONKERN_WRITE, NULL, NULL));
    if (updates) update(L, lua_gettop(L));
    check(L, moonkern_unwrap(L, -1));
    lua_pop(L, 1);
}

static void wrap_only(lua_State *L, const moonkern_view *memory) {
    wrap_for(L, memory, 0);
}

static void wrap_and_call(lua_State *L, const moonkern_view *memory) {
    wrap_for(L, memory, 1);
}

static void call_on_wrapped(lua_State *L, const moonkern_view *memory) {
    (void)memory;
    update(L, KEPT);
    acquire(L, KEPT);
}

static void call_on_own(lua_State *L, const moonkern_view *memory) {
    (void)memory;
    update(L, OWN);
    acquire(L, OWN);
}

static void pass_tensor(lua_State *L, const moonkern_view *memory) {
    (void)memory;
    struct DLManagedTensorVersioned *tensor;
    check(L, moonkern_to_dlpack_versioned(L, OWN, &tensor));
    check(L, moonkern_from_dlpack_versioned(L, tensor));
    check(L, luaL_getmetafield(L, -1, "__close") == LUA_TNIL ? LUA_ERRRUN : LUA_OK);
    lua_insert(L, -2);
    check(L, lua_pcall(L, 1, 0, 0));
}

typedef void action(lua_State *L, const moonkern_view *memory);

static double seconds_each(lua_State *L, action *act, const moonkern_view *memory, int count) {
    double start = now();
    for (int i = 0; i < count; i++) act(L, memory);
    return (now() - start) / count;
}

/* `passes` is how often the elements must be read or written. */
static void report(lua_State *L, const char *label, action *act, const moonkern_view *memory, int passes) {
    double first = seconds_each(L, act, memory, 1), best = seconds_each(L, act, memory, 1);
    for (int round = 0; round < ROUNDS; round++) {
        double seconds = seconds_each(L, act, memory, (int)(ROUND_SECONDS / best) + 1);
        if (seconds < best) best = seconds;
    }
    long long rows = memory->shape[0], bytes = passes * rows * WIDTH * (long long)sizeof(double);
    printf("moonkern.h: %s, float64 %lldx%d\t%lld\t%g\t%g\n", label, rows, WIDTH, bytes, first, best);
}

int main(int count, char **words) {
    long long rows = count == 2 ? strtoll(words[1], NULL, 10) / WIDTH + 1 : 0;
    double *lent = calloc((size_t)rows * PITCH, sizeof *lent), *kept = calloc((size_t)rows * WIDTH, sizeof *kept);
    lua_State *L = luaL_newstate();
    if (rows < 1 || !lent || !kept || !L) abort();
    luaL_requiref(L, "mk", luaopen_moonkern, 1);
    lua_pop(L, 1);
    check(L, luaL_loadstring(L, script));
    lua_pushinteger(L, rows);
    check(L, lua_pcall(L, 1, 2, 0));
    moonkern_view memory = {.data = kept, .type = "float64", .rank = 2, .shape = {rows, WIDTH}};
    check(L, moonkern_wrap(L, &memory, MOONKERN_READ | MOONKERN_WRITE, NULL, NULL));
    memory.data = lent;
    report(L, "call, acquire", call_on_own, &memory, 2);
    report(L, "call on wrapped memory, acquire", call_on_wrapped, &memory, 2);
    report(L, "to DLPack and back", pass_tensor, &memory, 0);
    report(L, "wrap, unwrap", wrap_only, &memory, 0);
    report(L, "wrap, call, unwrap", wrap_and_call, &memory, 2);
    memory.strides[0] = PITCH * sizeof(double);
    memory.strides[1] = sizeof(double);
    report(L, "wrap rows with gaps, call, unwrap", wrap_and_call, &memory, 2);
    lua_close(L);
    free(lent);
    free(kept);
    return 0;
}
