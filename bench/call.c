/* Prints the best seconds for one launch on wrapped memory: from a loop in Lua; from a host that calls a script each
 * time; and both again, where the result is waited for. */
#define _POSIX_C_SOURCE 200809L

#include <lauxlib.h>
#include <moonkern.h>
#include <stdio.h>
#include <time.h>

enum { COUNT = 5000, ROUNDS = 9, ONCE = 1, LOOP, ARRAY };

static const char script[] =
    "local add = mk.kernel(function(x) local i = mk.global_id() x[i] = x[i] + 1 end) "
    "return function(x) add:launch(256, x) end, "
    "function(x, count, waits) for _ = 1, count do add:launch(256, x) if waits then mk.wait() end end mk.wait() end";

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void check(lua_State *L, int status) {
    if (status != LUA_OK) lua_error(L);
}

static void loop_in_lua(lua_State *L, int count, int waits) {
    lua_pushvalue(L, LOOP);
    lua_pushvalue(L, ARRAY);
    lua_pushinteger(L, count);
    lua_pushboolean(L, waits);
    check(L, lua_pcall(L, 3, 0, 0));
}

static void loop_in_c(lua_State *L, int count, int waits) {
    for (int i = 0; i < count; i++) {
        moonkern_view view;
        lua_pushvalue(L, ONCE);
        lua_pushvalue(L, ARRAY);
        check(L, lua_pcall(L, 1, 0, 0));
        if (!waits) continue;
        check(L, moonkern_acquire(L, ARRAY, MOONKERN_READ, &view));
        check(L, moonkern_release(L, &view));
    }
    loop_in_lua(L, 0, 0);
}

int main(void) {
    static float memory[256];
    lua_State *L = luaL_newstate();
    luaL_requiref(L, "mk", luaopen_moonkern, 1);
    lua_pop(L, 1);
    check(L, luaL_dostring(L, script));
    moonkern_view view = {.data = memory, .type = "float32", .rank = 1, .shape = {256}};
    check(L, moonkern_wrap(L, &view, MOONKERN_READ | MOONKERN_WRITE, NULL, NULL));
    double best[] = {1, 1, 1, 1};
    for (int turn = 0; turn < 4 * ROUNDS; turn++) {
        int way = turn % 4, count = way < 2 ? COUNT : COUNT / 5;
        double start = now();
        (way % 2 ? loop_in_c : loop_in_lua)(L, count, way / 2);
        double seconds = (now() - start) / count;
        if (seconds < best[way]) best[way] = seconds;
    }
    printf("%g %g %g %g\n", best[0], best[1], best[2], best[3]);
    lua_close(L);
    return 0;
}
