#include "runtime/backend.h"

#include <string.h>

bool mk_address_arguments(mk_addressed *room, const mk_launch *launch, mk_error *error) {
    if (launch->argument_count > room->capacity) {
        void **values =
            mk_reallocate(room->values, launch->argument_count * (sizeof(void *) + sizeof(uint64_t)), error);
        if (!values) return false;
        *room = (mk_addressed){values, launch->argument_count};
    }
    void **value = room->values;
    for (size_t i = 0; i < launch->argument_count; i++) {
        const mk_passed *passed = &launch->arguments[i];
        if (passed->kind == MK_PASS_VALUE) {
            *value++ = (void *)passed->value;
        } else if (passed->kind == MK_PASS_BUFFER) {
            uint64_t *address = (uint64_t *)(room->values + room->capacity) + i;
            *address = passed->buffer.address + passed->offset;
            *value++ = address;
        }
    }
    return true;
}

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
