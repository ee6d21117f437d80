/* The host's own memory and cores. */

#include <unistd.h>

typedef char *mk_memory;
typedef const void *mk_handle;

/* The kernels are written for 256-bit vectors, so they get them even from a compiler that was not told of any. */
#if defined __x86_64__ && !defined __clang__ && !defined __AVX__ && !defined MK_WITHOUT_AVX2
#define MK_ASSUMES_AVX2
#endif

static int mk_open_device(int index) {
#ifdef MK_ASSUMES_AVX2
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return MK_FAIL(MK_DEVICE_FAILURE, "this processor lacks AVX2: compile with -DMK_WITHOUT_AVX2");
#endif
    mk_device.is_cpu = true;
    mk_device.compute_units = MK_MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
    mk_device.local_memory = 256 << 10;
    mk_device.largest_group = 1024;
    for (int i = 0; i < 3; i++) {
        mk_device.largest_local_size[i] = mk_device.largest_group;
        mk_device.largest_grid[i] = INT64_MAX / mk_device.largest_group;
    }
    return mk_require(index <= 0, MK_BAD_ARGUMENT, "there is no such device");
}

static void mk_close_device(void) {}

static int mk_enter_device(void) {
    return 0;
}

static void mk_leave_device(void) {}

static int mk_wait_for_device(void) {
    return 0;
}

/* With `host`, the device works in that memory. */
static int mk_new_memory(mk_memory *memory, size_t size, char *host) {
    void *block = host;
    if (!host && (block = malloc(size + 128))) {
        size_t gap = 128 - (uintptr_t)block % 128;
        block = (char *)block + gap;
        ((unsigned char *)block)[-1] = (unsigned char)gap;
    }
    *memory = (char *)block;
    return mk_require(block, MK_DEVICE_FAILURE, "not enough memory");
}

static void mk_free_memory(mk_memory memory, bool is_hosts) {
    if (!is_hosts) free(memory - ((unsigned char *)memory)[-1]);
}

static int mk_upload(mk_memory memory, size_t offset, size_t size, const char *host) {
    if (memory + offset != host) memcpy(memory + offset, host, size);
    return 0;
}

static int mk_download(mk_memory memory, size_t offset, size_t size, char *host) {
    if (memory + offset != host) memcpy(host, memory + offset, size);
    return 0;
}

static int mk_clear(mk_memory memory, size_t size) {
    memset(memory, 0, size);
    return 0;
}

static int mk_load_kernel(const void *code, mk_handle *handle, int64_t *largest_group) {
    *handle = code;
    *largest_group = mk_device.largest_group;
    return 0;
}

static void mk_unload_kernel(mk_handle handle) {
    (void)handle;
}
