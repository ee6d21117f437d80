#include "base/error.h"

#include "base/memory.h"
#include "base/text.h"

bool mk_vfail(mk_error *error, mk_status status, const char *format, va_list arguments) {
    if (error->status) return false;
    mk_text text = {0};
    mk_text_vformat(&text, format, arguments);
    error->status = status;
    error->message = mk_text_take(&text, error);
    return false;
}

bool mk_fail(mk_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    mk_vfail(error, MK_FAILED, format, arguments);
    va_end(arguments);
    return false;
}

bool mk_fail_memory(mk_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    mk_vfail(error, MK_OUT_OF_MEMORY, format, arguments);
    va_end(arguments);
    return false;
}

bool mk_error_prefix(mk_error *error, const char *format, ...) {
    mk_text text = {0};
    va_list arguments;
    va_start(arguments, format);
    mk_text_vformat(&text, format, arguments);
    va_end(arguments);
    mk_text_add(&text, mk_error_message(error));
    char *message = mk_text_take(&text, error);
    if (message) {
        mk_free(error->message);
        error->message = message;
    }
    return false;
}

const char *mk_error_message(const mk_error *error) {
    return error->message ? error->message : "not enough memory";
}

void mk_error_clear(mk_error *error) {
    mk_free(error->message);
    *error = (mk_error){0};
}
