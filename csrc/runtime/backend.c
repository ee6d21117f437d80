#include "runtime/backend.h"

#include <string.h>

bool mk_split_options(const char *options, mk_command_line *words, mk_arena *arena, mk_error *error) {
    static const char spaces[] = " \t\r\n";
    char *out = mk_arena_allocate(arena, strlen(options) + 1, error);
    if (!out) return false;
    for (const char *in = options + strspn(options, spaces); *in; in += strspn(in, spaces), out++) {
        if (!MK_PUSH(words, error, out)) return false;
        char quote = 0;
        for (; *in && (quote || !strchr(spaces, *in)); in++) {
            if (*in == quote)
                quote = 0;
            else if (!quote && (*in == '"' || *in == '\''))
                quote = *in;
            else
                *out++ = *in;
        }
        if (quote) return mk_fail(error, "the compiler options have an unclosed quote: %s", options);
    }
    return true;
}

bool mk_fail_compile(mk_error *error, const mk_source *source, const char *messages) {
    size_t length = strlen(messages);
    while (length && messages[length - 1] == '\n') length--;
    return mk_fail(error, "%s does not compile:\n%.*s", source->name, (int)length, messages);
}
