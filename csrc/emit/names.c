/* Names in printed code: the user's own where that is a free identifier, else the nearest one that is. */
#include <string.h>

#include "emit/printer.h"

enum { LONGEST = 64, IN_SCOPE = 1, NEXT_NUMBER = 2 };

static bool is_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/* Starts with a letter, and has no two underscores together: the compilers keep such names for themselves. */
static size_t clean(const char *wish, char *name, size_t length) {
    for (; *wish && length < LONGEST; wish++) {
        bool is_digit = *wish >= '0' && *wish <= '9';
        if (is_digit && !length) name[length++] = 'v';
        if (is_digit || is_letter(*wish))
            name[length++] = *wish;
        else if (length && name[length - 1] != '_')
            name[length++] = '_';
    }
    if (!length) name[length++] = 'v';
    name[length] = '\0';
    return length;
}

static mk_word *take(mk_words *words, const char *prefix, const char *wish, bool checks, bool at_file_scope,
                     mk_error *error) {
    char name[LONGEST + 32];
    size_t length = clean(wish, name, clean(prefix, name, 0) * (*prefix != '\0'));
    if (checks && mk_is_reserved(name, at_file_scope)) length = clean(wish, name, clean("my_", name, 0));
    if (checks && mk_is_reserved(name, at_file_scope)) name[length++] = '_';
    mk_word *plain = mk_words_intern(words, name, length, error), *word = plain;
    if (name[length - 1] != '_') name[length++] = '_';
    while (word && word->fact.number & IN_SCOPE) {
        plain->fact.number += NEXT_NUMBER;
        mk_text number = {.data = name, .length = length, .capacity = sizeof name};
        mk_text_integer(&number, plain->fact.number / NEXT_NUMBER + 1);
        word = mk_words_intern(words, name, number.length, error);
    }
    if (word) word->fact.number |= IN_SCOPE;
    return word;
}

static const char *remember(mk_printer *p, const void *key, const mk_word *word) {
    return word && (!key || mk_map_set(&p->names, key, word->string, p->b->error)) ? word->string : "";
}

const char *mk_name_local(mk_printer *p, const void *key, const char *wish) {
    if (!p->target) return wish;
    mk_word *word = take(&p->words, "", wish, true, false, p->b->error);
    return word && MK_PUSH(&p->scope, p->b->error, word) ? remember(p, key, word) : "";
}

const char *mk_name_at_top(mk_printer *p, const void *key, const char *wish, bool is_users) {
    return remember(
        p, key, take(&p->words, is_users && p->prefixes_file_scope ? "mk_" : "", wish, is_users, true, p->b->error));
}

void mk_name_exactly(mk_printer *p, const void *key, const char *name) {
    mk_word *word = mk_words_intern(&p->words, name, strlen(name), p->b->error);
    if (word) word->fact.number |= IN_SCOPE;
    remember(p, key, word);
}

const char *mk_name_of(const mk_printer *p, const mk_node *node) {
    const char *name = mk_map_get(&p->names, node).constant;
    return name ? name : node->text;
}

void mk_name_fields(mk_printer *p, const mk_type *type) {
    mk_words own = {0};
    for (size_t i = 0; i < type->length; i++) {
        const mk_word *word = take(&own, "", type->fields[i].name, true, false, p->b->error);
        if (word)
            mk_map_set(&p->names, &type->fields[i],
                       mk_arena_string(&p->words.arena, word->string, word->length, p->b->error), p->b->error);
    }
    mk_words_free(&own);
}

void mk_end_scope(mk_printer *p, size_t mark) {
    while (p->scope.count > mark) p->scope.items[--p->scope.count]->fact.number = 0;
}
