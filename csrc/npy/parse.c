/* Reads the part of Python's literals that NumPy and other writers put in a header. */
#include <stdlib.h>
#include <string.h>

#include "npy/header.h"

enum { LONGEST_QUOTE = 40 };

typedef struct {
    const char *start, *at, *end;
    mk_types *types;
    mk_arena *arena;
    mk_error *error;
} parser;

typedef struct {
    const char *bytes;
    size_t length;
} string;

static bool is_one_of(char character, const char *set) {
    return character && strchr(set, character);
}

static bool is_digit(char character) {
    return character >= '0' && character <= '9';
}

static bool equals(string s, const char *word) {
    return s.length == strlen(word) && !memcmp(s.bytes, word, s.length);
}

/* For a message, since a damaged header may hold anything. */
static const char *printable(string s, char room[static LONGEST_QUOTE + 1]) {
    size_t length = MK_MIN(s.length, LONGEST_QUOTE);
    for (size_t i = 0; i < length; i++) room[i] = s.bytes[i] >= ' ' && s.bytes[i] <= '~' ? s.bytes[i] : '?';
    room[length] = '\0';
    return room;
}

/* The next character that is not a space, or 0 at the end. */
static char peek(parser *p) {
    while (p->at < p->end && is_one_of(*p->at, " \t\r\n\f")) p->at++;
    return p->at < p->end ? *p->at : '\0';
}

static bool accept(parser *p, const char *token) {
    size_t length = strlen(token);
    if (!peek(p) || (size_t)(p->end - p->at) < length || memcmp(p->at, token, length) != 0) return false;
    p->at += length;
    return true;
}

static bool refuse(parser *p, const char *expected) {
    mk_fail(p->error, "the header's syntax is damaged: expected %s at its %s %td", expected,
            p->at < p->end ? "byte" : "end, byte", p->at - p->start + 1);
    return false;
}

static bool expect(parser *p, const char *token) {
    return accept(p, token) || refuse(p, (char[]){'\'', *token, '\'', '\0'});
}

/* After an item: takes the comma, which the last may do without. */
static bool end_item(parser *p, char closer) {
    return accept(p, ",") || peek(p) == closer || refuse(p, "a comma or a closing bracket");
}

/* Escapes are passed over and left as they are: only a field's name can hold one. */
static bool parse_string(parser *p, string *s) {
    if (peek(p) == 'u' && p->at + 1 < p->end && is_one_of(p->at[1], "'\"")) p->at++;
    char quote = peek(p);
    if (!is_one_of(quote, "'\"")) return refuse(p, "a string");
    s->bytes = ++p->at;
    for (; p->at < p->end && *p->at != quote; p->at++)
        if (*p->at == '\\' && p->at + 1 < p->end) p->at++;
    if (p->at == p->end) return refuse(p, "a closing quote");
    s->length = (size_t)(p->at++ - s->bytes);
    return true;
}

static bool parse_size(parser *p, int64_t *size) {
    if (peek(p) == '-') return mk_fail(p->error, "the header's shape has a negative size");
    if (!is_digit(peek(p))) return refuse(p, "a size");
    for (*size = 0; p->at < p->end && is_digit(*p->at); p->at++)
        if (__builtin_mul_overflow(*size, 10, size) || __builtin_add_overflow(*size, *p->at - '0', size))
            return mk_fail(p->error, "the header's shape has a size that overflows 64 bits");
    if (p->at < p->end && is_one_of(*p->at, "Ll")) p->at++;
    return true;
}

static bool parse_shape(parser *p, int *rank, int64_t shape[static MK_MAX_RANK]) {
    if (!expect(p, "(")) return false;
    for (*rank = 0; !accept(p, ")"); ++*rank) {
        int64_t size = 0;
        if (!parse_size(p, &size) || !end_item(p, ')')) return false;
        if (*rank == MK_MAX_RANK)
            return mk_fail(p->error, "the shape has more than the %d dimensions that an array may have", MK_MAX_RANK);
        shape[*rank] = size;
    }
    return true;
}

static string without_order(string code) {
    return code.length && is_one_of(*code.bytes, "<>|=") ? (string){code.bytes + 1, code.length - 1} : code;
}

static const char *unsupported_kind(string code) {
    if (equals(code, "f12") || equals(code, "f16") || equals(code, "c24") || equals(code, "c32")) return "long doubles";
    switch (code.length ? *code.bytes : '\0') {
    case 'S':
    case 'a':
    case 'U':
    case 'T': return "strings";
    case 'O': return "pickled Python objects";
    case 'M': return "datetimes";
    case 'm': return "timedeltas";
    case 'V': return "raw bytes";
    case 'g':
    case 'G': return "long doubles";
    default: return NULL;
    }
}

static bool lay_out_plain(parser *p, string descr, mk_npy_layout *layout) {
    static const struct {
        const char *code, *letter;
        const mk_type *type;
    } known[] = {{"b1", "?", &mk_bool},      {"i1", "b", &mk_int8},       {"i2", "h", &mk_int16},
                 {"i4", "i", &mk_int32},     {"i8", "q", &mk_int64},      {"u1", "B", &mk_uint8},
                 {"u2", "H", &mk_uint16},    {"u4", "I", &mk_uint32},     {"u8", "Q", &mk_uint64},
                 {"f2", "e", &mk_float16},   {"f4", "f", &mk_float32},    {"f8", "d", &mk_float64},
                 {"c8", "F", &mk_complex64}, {"c16", "D", &mk_complex128}};
    string code = without_order(descr);
    char foreign = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '>' : '<', room[LONGEST_QUOTE + 1];
    for (size_t i = 0; i < MK_COUNT(known); i++)
        if (equals(code, known[i].code) || equals(code, known[i].letter) || equals(code, known[i].type->name))
            return mk_npy_packed_layout(known[i].type, *descr.bytes == foreign, p->arena, layout, p->error);
    const char *kind = unsupported_kind(code);
    if (kind)
        mk_fail(p->error, "an array cannot hold %s (dtype '%s')", kind, printable(descr, room));
    else
        mk_fail(p->error, "the dtype '%s' is unknown", printable(descr, room));
    return false;
}

static bool repeat(parser *p, mk_npy_layout *layout, int64_t length) {
    mk_npy_layout *element = mk_arena_allocate(p->arena, sizeof *element, p->error);
    const mk_type *type = mk_array_type(p->types, layout->type, (size_t)length, p->error);
    if (!element || !type) return false;
    *element = *layout;
    *layout = (mk_npy_layout){.type = type, .size = element->size * (size_t)length, .parts = element};
    return layout->size <= MK_MAX_TYPE_SIZE || mk_fail(p->error, "a type may take %zu bytes at most", MK_MAX_TYPE_SIZE);
}

/* What follows a type within a tuple: the shape of a sub-array, if it is one, and the closing bracket. */
static bool parse_repeats(parser *p, mk_npy_layout *layout) {
    int rank = 1;
    int64_t shape[MK_MAX_RANK] = {0};
    if (!end_item(p, ')')) return false;
    if (accept(p, ")")) return true;
    if (!(peek(p) == '(' ? parse_shape(p, &rank, shape) : parse_size(p, shape))) return false;
    while (rank)
        if (!repeat(p, layout, shape[--rank])) return false;
    return end_item(p, ')') && expect(p, ")");
}

/* A name, or a tuple of a title and a name. */
static bool parse_name(parser *p, string *name) {
    if (!accept(p, "(")) return parse_string(p, name);
    return parse_string(p, name) && expect(p, ",") && parse_string(p, name) && end_item(p, ')') && expect(p, ")");
}

/* NumPy lists the gaps of an aligned struct as fields with no name, such as ('', '|V4'). */
static bool accept_gap(parser *p, size_t *size) {
    parser ahead = *p;
    string code;
    if (!is_one_of(peek(p), "'\"u") || !parse_string(&ahead, &code)) return false;
    code = without_order(code);
    if (code.length < 2 || code.length > 10 || *code.bytes != 'V') return false;
    char *end;
    *size = strtoul(code.bytes + 1, &end, 10); /* the quote stops it */
    if (!is_digit(code.bytes[1]) || end != code.bytes + code.length) return false;
    *p = ahead;
    return true;
}

typedef struct {
    MK_LIST(mk_field) fields;
    MK_LIST(mk_npy_layout) layouts;
    size_t size;
} record;

static bool is_taken(const record *r, const char *name) {
    for (size_t i = 0; i < r->fields.count; i++)
        if (!strcmp(r->fields.items[i].name, name)) return true;
    return false;
}

/* Kernels need identifiers, and NumPy allows any text. */
static const char *identifier_for(parser *p, const record *r, string name) {
    mk_text text = {0};
    if (!name.length || is_digit(*name.bytes)) mk_text_char(&text, '_');
    for (size_t i = 0; i < name.length; i++) {
        bool continues_character = i && name.bytes[i - 1] & 0x80 && (name.bytes[i] & 0xc0) == 0x80;
        if (!continues_character)
            mk_text_char(&text,
                         mk_is_identifier((char[]){'_', name.bytes[i], '\0'}) && name.bytes[i] ? name.bytes[i] : '_');
    }
    while (!text.failed && is_taken(r, text.data)) mk_text_format(&text, "_%zu", r->fields.count + 1);
    char *made = mk_text_take(&text, p->error);
    const char *kept = made ? mk_arena_string(p->arena, made, strlen(made), p->error) : NULL;
    mk_free(made);
    return kept;
}

static bool parse_descr(parser *p, mk_npy_layout *layout, int depth);

static bool parse_field(parser *p, record *r, int depth) {
    string name;
    mk_npy_layout layout = {0};
    if (!expect(p, "(") || !parse_name(p, &name) || !expect(p, ",")) return false;
    if (!name.length && accept_gap(p, &layout.size)) {
        r->size += layout.size;
        return end_item(p, ')') && expect(p, ")");
    }
    if (r->fields.count == MK_MAX_FIELDS) return mk_fail(p->error, "a struct has %d fields at most", MK_MAX_FIELDS);
    const char *identifier = identifier_for(p, r, name);
    if (!identifier) return false;
    if (!parse_descr(p, &layout, depth + 1) || !parse_repeats(p, &layout))
        return mk_error_prefix(p->error, "field '%.*s': ", LONGEST_QUOTE, identifier);
    layout.offset = r->size;
    r->size += layout.size;
    return MK_PUSH(&r->fields, p->error, (mk_field){identifier, layout.type, 0}) &&
           MK_PUSH(&r->layouts, p->error, layout);
}

static bool parse_record(parser *p, record *r, mk_npy_layout *layout, int depth) {
    while (!accept(p, "]")) {
        if (!parse_field(p, r, depth) || !end_item(p, ']')) return false;
        if (r->size > MK_MAX_TYPE_SIZE) return mk_fail(p->error, "a type may take %zu bytes at most", MK_MAX_TYPE_SIZE);
    }
    *layout = (mk_npy_layout){.type = mk_struct_type(p->types, NULL, r->fields.items, r->fields.count, p->error),
                              .size = r->size};
    if (!layout->type) return false;
    layout->parts = mk_arena_allocate(p->arena, r->layouts.count * sizeof *layout, p->error);
    for (size_t i = 0; layout->parts && i < r->layouts.count; i++) layout->parts[i] = r->layouts.items[i];
    return layout->parts;
}

static bool parse_descr(parser *p, mk_npy_layout *layout, int depth) {
    if (depth > MK_MAX_TYPE_NESTING) return mk_fail(p->error, "a type may nest %d levels at most", MK_MAX_TYPE_NESTING);
    if (depth && accept(p, "(")) return parse_descr(p, layout, depth + 1) && parse_repeats(p, layout);
    if (!accept(p, "[")) {
        string descr;
        return parse_string(p, &descr) && lay_out_plain(p, descr, layout);
    }
    record r = {0};
    bool ok = parse_record(p, &r, layout, depth);
    mk_free(r.fields.items);
    mk_free(r.layouts.items);
    return ok;
}

enum { DESCR, FORTRAN_ORDER, SHAPE, KEY_COUNT };
static const char *const keys[KEY_COUNT] = {"descr", "fortran_order", "shape"};

static bool parse_entry(parser *p, mk_npy_header *header, bool is_seen[static KEY_COUNT]) {
    string name;
    if (!parse_string(p, &name) || !expect(p, ":")) return false;
    int key = 0;
    while (key < KEY_COUNT && !equals(name, keys[key])) key++;
    char room[LONGEST_QUOTE + 1];
    if (key == KEY_COUNT) return mk_fail(p->error, "the header has the unknown key '%s'", printable(name, room));
    if (is_seen[key]) return mk_fail(p->error, "the header has the key '%s' twice", keys[key]);
    is_seen[key] = true;
    if (key == DESCR) return parse_descr(p, &header->element, 0);
    if (key == SHAPE) return parse_shape(p, &header->rank, header->shape);
    header->is_fortran = accept(p, "True");
    return header->is_fortran || accept(p, "False") || refuse(p, "True or False");
}

bool mk_npy_parse(const char *text, size_t length, mk_types *types, mk_arena *arena, mk_npy_header *header,
                  mk_error *error) {
    parser p = {text, text, text + length, types, arena, error};
    bool is_seen[KEY_COUNT] = {0};
    *header = (mk_npy_header){0};
    if (!expect(&p, "{")) return false;
    while (!accept(&p, "}"))
        if (!parse_entry(&p, header, is_seen) || !end_item(&p, '}')) return false;
    if (peek(&p) || p.at < p.end) return refuse(&p, "only spaces after the closing brace");
    for (int key = 0; key < KEY_COUNT; key++)
        if (!is_seen[key]) return mk_fail(error, "the header lacks the key '%s'", keys[key]);
    return true;
}
