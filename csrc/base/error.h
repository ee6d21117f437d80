/* Errors as values. A function that fails fills an mk_error and returns false or NULL. */
#ifndef MK_BASE_ERROR_H
#define MK_BASE_ERROR_H

#include <stdarg.h>
#include <stdbool.h>

/* Keeps what seldom runs out of the way of a launch, which finds the caches full of the driver's code. */
#define MK_COLD __attribute__((cold))
#define MK_FORMATS(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

typedef enum {
    MK_OK,
    MK_FAILED,
    MK_OUT_OF_MEMORY, /* the binding collects garbage and tries again */
} mk_status;

/* Starts zeroed. The first failure is kept, so a chain of calls may be checked once, at its end. */
typedef struct {
    mk_status status;
    char *message; /* owned; NULL when there was no memory for it */
} mk_error;

/* These return false, for `return mk_fail(...)`. */
MK_COLD bool mk_fail(mk_error *error, const char *format, ...) MK_FORMATS(2);
MK_COLD bool mk_fail_memory(mk_error *error, const char *format, ...) MK_FORMATS(2);
bool mk_vfail(mk_error *error, mk_status status, const char *format, va_list arguments);
/* Puts context in front of the message that is already there. */
MK_COLD bool mk_error_prefix(mk_error *error, const char *format, ...) MK_FORMATS(2);

const char *mk_error_message(const mk_error *error);
void mk_error_clear(mk_error *error);

#endif
