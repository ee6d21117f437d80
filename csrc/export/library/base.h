/* What exported code needs in any dialect, before the dialect's own part. */

#include <math.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__extension__ typedef __int128 mk_wide;

typedef void *mk_address;

enum { MK_BAD_ARGUMENT = 1, MK_FAULT = 2, MK_DEVICE_FAILURE = 3 };

/* Passes a failure on. What a call holds is released where it ends. */
#define MK_TRY(call)                     \
    do {                                 \
        int mk_status = (call);          \
        if (mk_status) return mk_status; \
    } while (0)

#define MK_UNUSED __attribute__((unused))

static __thread char mk_message[1024];

__attribute__((format(printf, 1, 2), cold)) static void mk_report(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!*mk_message) vsnprintf(mk_message, sizeof mk_message, format, arguments);
    va_end(arguments);
}

#define MK_FAIL(status, ...) (mk_report(__VA_ARGS__), (int)(status))

/* The status of a call to the driver. */
static inline int mk_check_driver(int code, const char *call) {
    return code ? MK_FAIL(MK_DEVICE_FAILURE, "%.*s failed with error %d", (int)strcspn(call, "("), call, code) : 0;
}

#define MK_CHECK(call) MK_TRY(mk_check_driver((int)(call), #call))

static inline int mk_require(bool holds, int status, const char *message) {
    return holds ? 0 : MK_FAIL(status, "%s", message);
}

/* A vector, a struct or a complex number of the caller's, however it is aligned. */
static inline int mk_take_value(void *value, const char *name, const void *given, size_t size) {
    if (!given) return MK_FAIL(MK_BAD_ARGUMENT, "'%s' is NULL", name);
    memcpy(value, given, size);
    return 0;
}

static struct {
    bool is_open, is_cpu, has_warps;
    int64_t compute_units, local_memory, largest_group, largest_local_size[3], largest_grid[3];
} mk_device;
