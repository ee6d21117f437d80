/* libFuzzer's way in. MOONKERN_FUZZ names a target of fuzz/parsers.lua, which gets the functions here for what Lua
 * cannot reach: Lua does not check bytecode, and a cache entry is only read if its checksum holds. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdlib.h>
#include <string.h>

#include "lift/lift.h"
#include "runtime/cache.h"

int luaopen_moonkern_core(lua_State *L);
int LLVMFuzzerInitialize(const int *count, char ***words);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static lua_State *fuzzed; /* with the target on its stack */

/* The kernel is the dump, its arguments are a vector, a matrix and a number, and it captures integers. */
static bool describe(void *dump, mk_input *input, mk_error *error) {
    (void)error;
    if (input->step == MK_STEP_KERNEL)
        input->found = *(mk_found *)dump;
    else if (input->step == MK_STEP_ARGUMENT && input->position < 3)
        input->found = (mk_found){MK_FOUND_ARRAY, .type = &mk_float32, .rank = (int)input->position};
    else
        input->found = (mk_found){MK_FOUND_INTEGER, .number.integer = 3};
    return true;
}

/* lift(dump): whether it is a kernel. */
static int lift(lua_State *L) {
    mk_found dump = {MK_FOUND_FUNCTION, .file = "fuzz", .identity = L, .length = lua_rawlen(L, 1)};
    mk_error error = {0};
    char *exact = mk_allocate(dump.length, &error); /* Lua's own copy has a spare byte, which would hide an overrun */
    if (!exact) abort();
    dump.text = memcpy(exact, lua_tostring(L, 1), dump.length);
    mk_lift_request request = {.name = "k", .argument_count = 3, .describe = describe, .data = &dump};
    mk_lifted lifted = {0};
    mk_types types = {0};
    lua_pushboolean(L, mk_lift(&lifted, &request, &types, &error));
    mk_lifted_free(&lifted);
    mk_types_free(&types);
    mk_error_clear(&error);
    mk_free(exact);
    return 1;
}

/* cache(bytes): stores them under the key 0. cache(): what is read from there, if anything. */
static int cache(lua_State *L) {
    mk_cache_key key = {0};
    mk_text entry = {0};
    if (lua_isstring(L, 1) && mk_cache_prepare(key)) mk_cache_write(key, lua_tostring(L, 1), lua_rawlen(L, 1));
    if (!mk_cache_read(key, &entry)) return 0;
    lua_pushlstring(L, entry.data, entry.length);
    mk_text_free(&entry);
    return 1;
}

/* libFuzzer is guided by the lines of Lua that ran, too. */
__attribute__((section("__libfuzzer_extra_counters"))) static volatile uint8_t line_counts[4096];

static void count_line(lua_State *L, lua_Debug *frame) {
    (void)L;
    line_counts[(size_t)frame->currentline % sizeof line_counts]++;
}

static void abort_on_error(int status) {
    if (status == LUA_OK) return;
    fprintf(stderr, "%s\n", lua_tostring(fuzzed, -1));
    abort();
}

int LLVMFuzzerInitialize(const int *count, char ***words) {
    (void)count, (void)words;
    lua_State *L = fuzzed = luaL_newstate();
    luaL_openlibs(L);
    luaL_requiref(L, "moonkern.core", luaopen_moonkern_core, false);
    lua_settop(L, 0);
    abort_on_error(luaL_loadfile(L, "fuzz/parsers.lua"));
    lua_pushcfunction(L, lift);
    lua_pushcfunction(L, cache);
    abort_on_error(lua_pcall(L, 2, 1, 0));
    lua_sethook(L, count_line, LUA_MASKLINE, 0);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    lua_pushvalue(fuzzed, 1);
    lua_pushlstring(fuzzed, (const char *)bytes, size);
    abort_on_error(lua_pcall(fuzzed, 1, 0, 0));
    return 0;
}
