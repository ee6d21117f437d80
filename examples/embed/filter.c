/* A host whose image filter is a Lua script, which it loads again whenever the file changes.
 *
 *     cc filter.c $(pkg-config --cflags --libs moonkern) && ./a.out filter.lua FRAMES
 */
#define _POSIX_C_SOURCE 200809L

#include <lauxlib.h>
#include <lualib.h>
#include <moonkern.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

enum { HEIGHT = 240, WIDTH = 317, PITCH = 1024 }; /* rows are padded, as a display's are */
enum { FILTER = 1, PICTURE, RESULT };             /* the stack */

static unsigned char picture[HEIGHT][PITCH], result[HEIGHT][PITCH];

static int succeeded(lua_State *L, int status) {
    if (status == LUA_OK) return 1;
    printf("error: %s\n", lua_tostring(L, -1));
    lua_pop(L, 1);
    return 0;
}

/* A script that does not load leaves the last good one in place. */
static void reload_if_changed(lua_State *L, const char *path) {
    static struct timespec loaded;
    struct stat file;
    if (stat(path, &file) != 0 || (file.st_mtim.tv_sec == loaded.tv_sec && file.st_mtim.tv_nsec == loaded.tv_nsec))
        return;
    loaded = file.st_mtim;
    if (succeeded(L, luaL_loadfilex(L, path, "t")) && succeeded(L, lua_pcall(L, 0, 1, 0))) lua_replace(L, FILTER);
}

static int wrap(lua_State *L, void *pixels, unsigned flags) {
    moonkern_view view = {
        .data = pixels, .type = "uint8", .rank = 3, .shape = {HEIGHT, WIDTH, 3}, .strides = {PITCH, 3, 1}};
    return succeeded(L, moonkern_wrap(L, &view, flags, NULL, NULL));
}

static void draw(lua_State *L, int frame) {
    moonkern_view view;
    if (!succeeded(L, moonkern_acquire(L, PICTURE, MOONKERN_WRITE, &view))) return;
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH * 3; x++) picture[y][x] = (y + frame) / 8 % 2 == x / 24 % 2 ? 150 : 100;
    succeeded(L, moonkern_release(L, &view));
}

static void present(lua_State *L, int frame) {
    moonkern_view view;
    if (!succeeded(L, moonkern_acquire(L, RESULT, MOONKERN_READ, &view))) return;
    int darkest = 255, brightest = 0;
    for (int y = 0; y < HEIGHT; y++) {
        for (int x = 0; x < WIDTH * 3; x++) {
            darkest = result[y][x] < darkest ? result[y][x] : darkest;
            brightest = result[y][x] > brightest ? result[y][x] : brightest;
        }
    }
    printf("frame %d: from %d to %d\n", frame, darkest, brightest);
    succeeded(L, moonkern_release(L, &view));
}

int main(int count, char **arguments) {
    if (count != 3) return fputs("usage: filter SCRIPT FRAMES\n", stderr), 2;
    setvbuf(stdout, NULL, _IOLBF, 0);
    lua_State *L = luaL_newstate();
    luaL_requiref(L, LUA_MATHLIBNAME, luaopen_math, 1); /* the only library that scripts get */
    luaL_requiref(L, "mk", luaopen_moonkern, 1);
    lua_settop(L, 0);
    lua_pushnil(L);
    if (!succeeded(L, moonkern_set_limits(L, MOONKERN_NO_UNSAFE & ~MOONKERN_NO_C_DEVICE, 64 << 20)) ||
        !wrap(L, picture, MOONKERN_READ) || !wrap(L, result, MOONKERN_READ | MOONKERN_WRITE))
        return 1;
    for (int frame = 1, frames = (int)strtol(arguments[2], NULL, 10); frame <= frames; frame++) {
        reload_if_changed(L, arguments[1]);
        draw(L, frame);
        for (int i = FILTER; i <= RESULT; i++) lua_pushvalue(L, i);
        if (succeeded(L, lua_pcall(L, 2, 0, 0))) present(L, frame);
        nanosleep(&(struct timespec){.tv_nsec = 1000000000 / 60}, NULL);
    }
    lua_close(L);
    return 0;
}
