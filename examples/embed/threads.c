/* Threads that each have a Lua state, and fill their own part of one buffer.
 *
 *     cc threads.c $(pkg-config --cflags --libs moonkern) && ./a.out
 */
#include <lauxlib.h>
#include <moonkern.h>
#include <pthread.h>
#include <stdio.h>

enum { THREADS = 4, SHARE = 100000 };

static const char script[] = "local squares, first = ... squares:assign(mk.range(first, first + #squares - 1) ^ 2)";
static int64_t squares[THREADS][SHARE];

static void *work(void *data) {
    int64_t *own = data;
    lua_State *L = luaL_newstate();
    luaL_requiref(L, "mk", luaopen_moonkern, 1);
    moonkern_view view = {.data = own, .type = "int64", .rank = 1, .shape = {SHARE}};
    int status = moonkern_wrap(L, &view, MOONKERN_READ | MOONKERN_WRITE, NULL, NULL);
    if (!status) status = luaL_loadstring(L, script);
    if (!status) {
        lua_pushvalue(L, -2);
        lua_pushinteger(L, own - *squares);
        status = lua_pcall(L, 2, 0, 0);
    }
    if (!status) status = moonkern_unwrap(L, -1);
    if (status) fprintf(stderr, "%s\n", lua_tostring(L, -1));
    lua_close(L);
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, work, squares[i]) != 0) return 1;
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    int wrong = 0;
    for (int64_t n = 0; n < (int64_t)THREADS * SHARE; n++) wrong += squares[n / SHARE][n % SHARE] != n * n;
    printf("%d of %d squares are wrong\n", wrong, THREADS * SHARE);
    return wrong != 0;
}
