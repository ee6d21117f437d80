/* A steady clock for Lua and, when this library is in LD_PRELOAD, counts of one thread's allocations. */
#include <dlfcn.h>
#include <errno.h>
#include <lauxlib.h>
#include <lua.h>
#include <malloc.h>
#include <stdlib.h>
#include <time.h>

static __attribute__((tls_model("initial-exec"))) _Thread_local int is_counted;
static lua_Integer all_count, own_count;
static const void *interpreter, *module; /* what they allocate is moonkern's own */

static const void *binary_at(const void *address) {
    Dl_info info;
    return dladdr(address, &info) ? info.dli_fbase : NULL;
}

static void count_call(const void *return_address) {
    if (!is_counted) return;
    const void *caller = binary_at(return_address);
    all_count++;
    own_count += caller == interpreter || caller == module;
}

/* glibc's own allocator, under the names that it exports for wrappers such as these. */
void *system_malloc(size_t size) __asm__("__libc_malloc");
void *system_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *system_realloc(void *block, size_t size) __asm__("__libc_realloc");
void *system_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");

void *malloc(size_t size) {
    count_call(__builtin_return_address(0));
    return system_malloc(size);
}

void *calloc(size_t count, size_t size) {
    count_call(__builtin_return_address(0));
    return system_calloc(count, size);
}

void *realloc(void *block, size_t size) {
    count_call(__builtin_return_address(0));
    return system_realloc(block, size);
}

void *aligned_alloc(size_t alignment, size_t size) {
    count_call(__builtin_return_address(0));
    return system_memalign(alignment, size);
}

int posix_memalign(void **block, size_t alignment, size_t size) {
    count_call(__builtin_return_address(0));
    *block = system_memalign(alignment, size);
    return *block ? 0 : ENOMEM;
}

/* (any C function of moonkern's, action): how often the action allocates in Lua or in moonkern, and how often in all.
 */
static int allocations(lua_State *L) {
    module = binary_at(lua_topointer(L, 1)); /* the code itself, for a function with no upvalues */
    interpreter = binary_at(__builtin_return_address(0));
    luaL_argcheck(L, module, 1, "not a plain C function");
    lua_settop(L, 2);
    all_count = own_count = 0;
    is_counted = 1;
    lua_call(L, 0, 0);
    is_counted = 0;
    lua_pushinteger(L, own_count);
    lua_pushinteger(L, all_count);
    return 2;
}

static int now(lua_State *L) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    lua_pushnumber(L, (double)time.tv_sec + (double)time.tv_nsec * 1e-9);
    return 1;
}

int luaopen_probe(lua_State *L);

int luaopen_probe(lua_State *L) {
    static const luaL_Reg functions[] = {{"allocations", allocations}, {"now", now}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
