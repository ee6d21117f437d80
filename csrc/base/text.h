/* A growing string. It starts zeroed and remembers running out of memory, so writers check once, when they take it. */
#ifndef MK_BASE_TEXT_H
#define MK_BASE_TEXT_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
    char *data; /* NUL-terminated once anything is added */
    size_t length, capacity;
    bool failed;
} mk_text;

void mk_text_append(mk_text *text, const char *bytes, size_t length);
void mk_text_add(mk_text *text, const char *string);
void mk_text_char(mk_text *text, char character);
void mk_text_integer(mk_text *text, int64_t value);
/* The fewest digits that read back as `value` (as a float when `single`), with a point or exponent, in any locale. */
void mk_text_real(mk_text *text, double value, bool single);
/* Floating-point conversions follow the host's locale: use mk_text_real for those. */
void mk_text_format(mk_text *text, const char *format, ...) MK_FORMATS(2);
void mk_text_vformat(mk_text *text, const char *format, va_list arguments);

const char *mk_text_string(const mk_text *text);
void mk_text_truncate(mk_text *text, size_t length);
/* Hands the string to the caller, who frees it; NULL with the error set if an append failed. */
char *mk_text_take(mk_text *text, mk_error *error);
void mk_text_free(mk_text *text);

#endif
