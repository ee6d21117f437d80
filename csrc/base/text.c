#include "base/text.h"

#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

static bool reserve(mk_text *text, size_t more) {
    if (text->length + more < text->capacity) return true;
    size_t capacity = MK_MAX(MK_MAX(text->capacity * 2, 256), text->length + more + 1);
    mk_error error = {0};
    char *data = mk_reallocate(text->data, capacity, &error);
    if (!data) {
        text->failed = true;
        return false;
    }
    text->data = data;
    text->capacity = capacity;
    return true;
}

void mk_text_append(mk_text *text, const char *bytes, size_t length) {
    if (!reserve(text, length)) return;
    memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void mk_text_add(mk_text *text, const char *string) {
    mk_text_append(text, string, strlen(string));
}

void mk_text_char(mk_text *text, char character) {
    mk_text_append(text, &character, 1);
}

void mk_text_integer(mk_text *text, int64_t value) {
    char digits[24], *end = digits + sizeof digits, *first = end;
    uint64_t rest = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    do {
        *--first = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest);
    if (value < 0) *--first = '-';
    mk_text_append(text, first, (size_t)(end - first));
}

void mk_text_real(mk_text *text, double value, bool single) {
    if (value != 0 && fabs(value) < 1e7 && value == floor(value)) {
        mk_text_integer(text, (int64_t)value);
        mk_text_add(text, ".0");
        return;
    }
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) {
        text->failed = true;
        return;
    }
    locale_t hosts = uselocale(plain);
    char digits[40];
    for (int precision = single ? FLT_DIG : DBL_DIG; precision <= DBL_DECIMAL_DIG; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (single ? strtof(digits, NULL) == (float)value : strtod(digits, NULL) == value) break;
    }
    uselocale(hosts);
    freelocale(plain);
    mk_text_add(text, digits);
    if (isfinite(value) && !strpbrk(digits, ".e")) mk_text_add(text, ".0");
}

void mk_text_vformat(mk_text *text, const char *format, va_list arguments) {
    for (size_t room = 128; reserve(text, room);) {
        va_list copy;
        va_copy(copy, arguments);
        int length = vsnprintf(text->data + text->length, room + 1, format, copy);
        va_end(copy);
        if (length < 0) break;
        if ((size_t)length <= room) {
            text->length += (size_t)length;
            return;
        }
        room = (size_t)length;
    }
    text->failed = true;
}

void mk_text_format(mk_text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    mk_text_vformat(text, format, arguments);
    va_end(arguments);
}

const char *mk_text_string(const mk_text *text) {
    return text->length ? text->data : "";
}

void mk_text_truncate(mk_text *text, size_t length) {
    if (length >= text->length) return;
    text->length = length;
    text->data[length] = '\0';
}

char *mk_text_take(mk_text *text, mk_error *error) {
    mk_text_append(text, "", 0);
    char *data = text->failed ? NULL : text->data;
    if (data) text->data = NULL;
    if (!data && !error->status) error->status = MK_OUT_OF_MEMORY;
    mk_text_free(text);
    return data;
}

void mk_text_free(mk_text *text) {
    mk_free(text->data);
    *text = (mk_text){0};
}
