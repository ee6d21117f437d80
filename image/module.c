/* Opens `moonkern.codecs`, for lua/moonkern/image.lua, which checks the user's arguments. A failure returns nil and
 * its reason. */
#include <errno.h>
#include <lauxlib.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "picture.h"
#include "runtime/replace.h"

/* What a raise could strand. */
typedef struct {
    mk_picture picture;
    mk_error error;
} job;

static int close_job(lua_State *L) {
    job *own = lua_touserdata(L, 1);
    mk_free(own->picture.samples);
    mk_error_clear(&own->error);
    return 0;
}

static job *push_job(lua_State *L) {
    job *own = memset(lua_newuserdatauv(L, sizeof *own, 0), 0, sizeof *own);
    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, close_job);
    lua_setfield(L, -2, "__close");
    lua_setmetatable(L, -2);
    lua_toclose(L, -1);
    return own;
}

static int refuse(lua_State *L, const job *own) {
    luaL_pushfail(L);
    lua_pushstring(L, mk_error_message(&own->error));
    return 2;
}

/* The first byte tells the formats apart, and each library checks the rest of its signature. */
static bool read_file(const char *path, mk_picture *picture, int *orientation, mk_error *error) {
    FILE *file = fopen(path, "rbe");
    if (!file) return mk_fail(error, "%s", strerror(errno));
    int first = getc(file);
    bool ok = false;
    if (first == EOF)
        mk_fail(error, "%s", ferror(file) ? strerror(errno) : "the file is empty");
    else if (ungetc(first, file) == 0x89)
        ok = mk_png_read(file, picture, orientation, error);
    else if (first == 0xff)
        ok = mk_jpeg_read(file, picture, orientation, error);
    else
        mk_fail(error, "it is neither a PNG nor a JPEG file");
    fclose(file);
    return ok;
}

static size_t check_size(lua_State *L, int index, lua_Integer least, lua_Integer most) {
    lua_Integer size = luaL_checkinteger(L, index);
    luaL_argcheck(L, size >= least && size <= most, index, "out of range");
    return (size_t)size;
}

/* (path, channels): the samples, the height, the width, the channels and a sample's size. */
static int load(lua_State *L) {
    const char *path = luaL_checkstring(L, 1);
    size_t channels = check_size(L, 2, 0, 4);
    job *own = push_job(L);
    mk_picture *picture = &own->picture;
    int orientation = 1;
    if (!read_file(path, picture, &orientation, &own->error) ||
        !mk_picture_arrange(picture, orientation, channels, &own->error))
        return refuse(L, own);
    lua_pushlstring(L, (const char *)picture->samples, picture->height * mk_row_size(picture));
    const size_t sizes[] = {picture->height, picture->width, picture->channels, picture->sample_size};
    for (size_t i = 0; i < MK_COUNT(sizes); i++) lua_pushinteger(L, (lua_Integer)sizes[i]);
    return 1 + MK_COUNT(sizes);
}

/* (height, width) */
static int check_limit(lua_State *L) {
    size_t height = check_size(L, 1, 0, LUA_MAXINTEGER), width = check_size(L, 2, 0, LUA_MAXINTEGER);
    job *own = push_job(L);
    if (!mk_picture_check_size(height, width, &own->error)) return refuse(L, own);
    lua_pushboolean(L, true);
    return 1;
}

static bool write_file(const char *path, const mk_picture *picture, int quality, mk_error *error) {
    char *bytes = NULL;
    size_t size = 0;
    FILE *memory = open_memstream(&bytes, &size);
    bool ok =
        memory && (quality ? mk_jpeg_write(memory, picture, quality, error) : mk_png_write(memory, picture, error));
    if (!memory || fclose(memory) != 0) ok = mk_fail_memory(error, "not enough memory");
    ok = ok && mk_replace_file(path, bytes, size, error);
    free(bytes);
    return ok;
}

/* (path, samples, height, width, channels, quality), where a quality of 0 means PNG. */
static int save(lua_State *L) {
    size_t length;
    const char *path = luaL_checkstring(L, 1), *samples = luaL_checklstring(L, 2, &length);
    mk_picture picture = {check_size(L, 3, 1, INT32_MAX), check_size(L, 4, 1, INT32_MAX), check_size(L, 5, 1, 4), 1,
                          (unsigned char *)samples};
    int quality = (int)check_size(L, 6, 0, 100);
    picture.sample_size = length / picture.height / mk_row_size(&picture);
    luaL_argcheck(L, picture.sample_size == 1 || picture.sample_size == 2, 2, "not of that size");
    job *own = push_job(L);
    if (!write_file(path, &picture, quality, &own->error)) return refuse(L, own);
    lua_pushboolean(L, true);
    return 1;
}

__attribute__((visibility("default"))) int luaopen_moonkern_codecs(lua_State *L);

int luaopen_moonkern_codecs(lua_State *L) {
    static const luaL_Reg functions[] = {{"load", load}, {"save", save}, {"check_limit", check_limit}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
