#include "ast/type.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define SCALAR(type, type_kind, bytes) \
    const mk_type mk_##type = {.kind = (type_kind), .name = #type, .size = (bytes), .alignment = (bytes)}
#define COMPLEX(type, part, bytes)                                                                    \
    static const mk_field type##_fields[] = {{"re", &mk_##part, 0}, {"im", &mk_##part, (bytes) / 2}}; \
    const mk_type mk_##type = {MK_TYPE_COMPLEX, #type, bytes, bytes, &mk_##part, 2, type##_fields, #type, {0}, 0}

const mk_type mk_void = {.kind = MK_TYPE_VOID, .name = "void", .alignment = 1};
const mk_type mk_bool = {.kind = MK_TYPE_BOOL, .name = "bool", .size = 1, .alignment = 1};
SCALAR(int8, MK_TYPE_SIGNED, 1);
SCALAR(int16, MK_TYPE_SIGNED, 2);
SCALAR(int32, MK_TYPE_SIGNED, 4);
SCALAR(int64, MK_TYPE_SIGNED, 8);
SCALAR(uint8, MK_TYPE_UNSIGNED, 1);
SCALAR(uint16, MK_TYPE_UNSIGNED, 2);
SCALAR(uint32, MK_TYPE_UNSIGNED, 4);
SCALAR(uint64, MK_TYPE_UNSIGNED, 8);
SCALAR(float16, MK_TYPE_FLOAT, 2);
SCALAR(float32, MK_TYPE_FLOAT, 4);
SCALAR(float64, MK_TYPE_FLOAT, 8);
COMPLEX(complex64, float32, 8);
COMPLEX(complex128, float64, 16);

static const mk_type *const builtin_types[] = {&mk_float32, &mk_int32,   &mk_float64,   &mk_int64,      &mk_bool,
                                               &mk_int8,    &mk_int16,   &mk_uint8,     &mk_uint16,     &mk_uint32,
                                               &mk_uint64,  &mk_float16, &mk_complex64, &mk_complex128, &mk_void};

void mk_types_free(mk_types *types) {
    mk_words_free(&types->by_name);
    mk_words_free(&types->files);
}

const mk_type *mk_integer_type(size_t size, bool is_signed) {
    switch (size) {
    case 1: return is_signed ? &mk_int8 : &mk_uint8;
    case 2: return is_signed ? &mk_int16 : &mk_uint16;
    case 4: return is_signed ? &mk_int32 : &mk_uint32;
    default: return is_signed ? &mk_int64 : &mk_uint64;
    }
}

const char *mk_address_space_name(mk_address_space space) {
    static const char *const names[] = {"private", "global", "local", "constant"};
    return names[space];
}

#define IDENTIFIER_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_ABCDEFGHIJKLMNOPQRSTUVWXYZ"

bool mk_is_identifier(const char *text) {
    return *text && !(*text >= '0' && *text <= '9') && !text[strspn(text, IDENTIFIER_CHARACTERS)];
}

static bool copy_fields(mk_arena *arena, mk_type *type, mk_error *error) {
    mk_field *fields = mk_arena_allocate(arena, type->length * sizeof *fields, error);
    if (!fields) return false;
    for (size_t i = 0; i < type->length; i++) {
        fields[i] = type->fields[i];
        fields[i].name = mk_arena_string(arena, fields[i].name, strlen(fields[i].name), error);
    }
    type->fields = fields;
    type->tag = mk_arena_string(arena, type->tag, strlen(type->tag), error);
    return !error->status;
}

/* The one type with this name, copied from `model` on first sight. Frees the name. */
static const mk_type *intern(mk_types *types, mk_text *name, mk_type model, mk_error *error) {
    if (model.nesting > MK_MAX_TYPE_NESTING) mk_fail(error, "a type may nest %d levels at most", MK_MAX_TYPE_NESTING);
    if (model.size > MK_MAX_TYPE_SIZE) mk_fail(error, "a type may take %zu bytes at most", MK_MAX_TYPE_SIZE);
    char *string = mk_text_take(name, error);
    mk_word *word = error->status ? NULL : mk_words_intern(&types->by_name, string, strlen(string), error);
    mk_free(string);
    if (!word || word->fact.constant) return word ? word->fact.constant : NULL;
    mk_type *type = mk_arena_allocate(&types->by_name.arena, sizeof *type, error);
    if (!type) return NULL;
    *type = model;
    type->name = word->string;
    if (type->fields && !copy_fields(&types->by_name.arena, type, error)) return NULL;
    return word->fact.constant = type;
}

static const mk_type *refuse(mk_error *error, const char *what, const mk_type *element) {
    if (element) mk_fail(error, "there is no %s %s", what, element->name);
    return NULL;
}

static bool is_storable(const mk_type *type) {
    return type && (mk_is_element(type) || type->kind == MK_TYPE_ARRAY || type->kind == MK_TYPE_FOREIGN);
}

const mk_type *mk_foreign_type(mk_types *types, const char *name, mk_error *error) {
    mk_text text = {0};
    mk_text_add(&text, name);
    return intern(types, &text, (mk_type){.kind = MK_TYPE_FOREIGN, .size = 8, .alignment = 8}, error);
}

const mk_type *mk_vector_type(mk_types *types, const mk_type *element, size_t lanes, mk_error *error) {
    if (!element || !mk_is_scalar(element)) return refuse(error, "vector of", element);
    if (lanes != 2 && lanes != 3 && lanes != 4 && lanes != 8 && lanes != 16) {
        mk_fail(error, "a vector has 2, 3, 4, 8 or 16 lanes, not %zu", lanes);
        return NULL;
    }
    mk_text name = {0};
    mk_text_format(&name, "%sx%zu", element->name, lanes);
    size_t size = element->size * (lanes == 3 ? 4 : lanes);
    mk_type model = {.kind = MK_TYPE_VECTOR, .size = size, .alignment = size, .element = element, .length = lanes};
    return intern(types, &name, model, error);
}

const mk_type *mk_array_type(mk_types *types, const mk_type *element, size_t length, mk_error *error) {
    return is_storable(element) ? mk_slots_type(types, element, length, error) : refuse(error, "array of", element);
}

const mk_type *mk_slots_type(mk_types *types, const mk_type *element, size_t length, mk_error *error) {
    if (length < 1 || length > MK_MAX_TYPE_SIZE) {
        mk_fail(error, "a fixed array has 1 to %zu elements", MK_MAX_TYPE_SIZE);
        return NULL;
    }
    const mk_type *innermost = element;
    while (innermost->kind == MK_TYPE_ARRAY) innermost = innermost->element;
    mk_text name = {0};
    mk_text_format(&name, "%s[%zu]%s", innermost->name, length, element->name + strlen(innermost->name));
    mk_type model = {.kind = MK_TYPE_ARRAY,
                     .size = element->size * length,
                     .alignment = element->alignment,
                     .element = element,
                     .length = length,
                     .nesting = element->nesting + 1};
    return intern(types, &name, model, error);
}

const mk_type *mk_pointer_type(mk_types *types, const mk_type *element, mk_qualifiers qualifiers, mk_error *error) {
    if (!is_storable(element) && element != &mk_void) return refuse(error, "pointer to", element);
    mk_text name = {0};
    if (qualifiers.space == MK_SPACE_CONSTANT)
        qualifiers.is_const = true;
    else if (qualifiers.is_const)
        mk_text_add(&name, "const ");
    if (qualifiers.is_volatile) mk_text_add(&name, "volatile ");
    if (qualifiers.space != MK_SPACE_GLOBAL) mk_text_format(&name, "%s ", mk_address_space_name(qualifiers.space));
    mk_text_add(&name, element->name);
    mk_text_char(&name, '*');
    mk_type model = {.kind = MK_TYPE_POINTER, .size = 8, .alignment = 8, .element = element, .qualifiers = qualifiers};
    return intern(types, &name, model, error);
}

const mk_type *mk_view_type(mk_types *types, const mk_type *element, size_t rank, bool is_const, mk_error *error) {
    if (!element || !mk_is_element(element)) return refuse(error, "array reference to", element);
    if (rank < 1 || rank > MK_MAX_RANK) {
        mk_fail(error, "an array has 1 to %d dimensions, not %zu", MK_MAX_RANK, rank);
        return NULL;
    }
    mk_text name = {0};
    if (is_const) mk_text_add(&name, "const ");
    mk_text_add(&name, element->name);
    for (size_t i = 0; i < rank; i++) mk_text_add(&name, "[]");
    mk_type model = {.kind = MK_TYPE_VIEW,
                     .alignment = 1,
                     .element = element,
                     .length = rank,
                     .qualifiers = {MK_SPACE_GLOBAL, is_const, false}};
    return intern(types, &name, model, error);
}

static bool lay_out(mk_type *type, mk_field *laid, const mk_field *fields, mk_error *error) {
    for (size_t i = 0; i < type->length; i++) {
        const mk_field *field = &fields[i];
        if (!mk_is_identifier(field->name))
            return mk_fail(error, "the field name '%s' is not an identifier", field->name);
        if (!is_storable(field->type))
            return mk_fail(error, "field '%s' cannot be a %s", field->name, field->type->name);
        for (size_t j = 0; j < i; j++)
            if (!strcmp(field->name, fields[j].name)) return mk_fail(error, "two fields are named '%s'", field->name);
        laid[i] = (mk_field){field->name, field->type, mk_round_up(type->size, field->type->alignment)};
        type->size = laid[i].offset + field->type->size;
        type->alignment = MK_MAX(type->alignment, field->type->alignment);
        type->nesting = MK_MAX(type->nesting, field->type->nesting + 1);
    }
    type->size = mk_round_up(type->size, type->alignment);
    return true;
}

const mk_type *mk_struct_type(mk_types *types, const char *tag, const mk_field *fields, size_t count, mk_error *error) {
    enum { LONGEST_NAME = 1 << 20 };
    if (count < 1 || count > MK_MAX_FIELDS)
        mk_fail(error, "a struct has 1 to %d fields, not %zu", MK_MAX_FIELDS, count);
    if (tag && !mk_is_identifier(tag)) mk_fail(error, "the struct name '%s' is not an identifier", tag);
    mk_field *laid = error->status ? NULL : mk_allocate(count * sizeof *laid, error);
    mk_type model = {
        .kind = MK_TYPE_STRUCT, .alignment = 1, .length = count, .fields = laid, .tag = tag ? tag : "record"};
    const mk_type *type = NULL;
    if (laid && lay_out(&model, laid, fields, error)) {
        mk_text name = {0};
        mk_text_add(&name, tag ? tag : "struct");
        for (size_t i = 0; i < count && name.length <= LONGEST_NAME; i++)
            mk_text_format(&name, "%s%s: %s", i ? ", " : "{", fields[i].name, fields[i].type->name);
        mk_text_char(&name, '}');
        if (name.length > LONGEST_NAME)
            mk_fail(error, "a struct's description may take %d bytes at most", LONGEST_NAME);
        type = intern(types, &name, model, error);
    }
    mk_free(laid);
    return type;
}

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t");
}

static bool accept_word(const char **text, const char *word) {
    size_t length = strlen(word);
    if (strncmp(*text, word, length) != 0 || strspn(*text, IDENTIFIER_CHARACTERS) != length) return false;
    *text = skip_spaces(*text + length);
    return true;
}

/* Is true if an address space was named. */
static bool parse_qualifiers(const char **text, mk_qualifiers *qualifiers) {
    bool has_space = false;
    for (const char *before = NULL; before != *text;) {
        before = *text;
        qualifiers->is_const |= accept_word(text, "const");
        qualifiers->is_volatile |= accept_word(text, "volatile");
        for (mk_address_space space = MK_SPACE_PRIVATE; space <= MK_SPACE_CONSTANT && !has_space; space++) {
            has_space = accept_word(text, mk_address_space_name(space));
            if (has_space) qualifiers->space = space;
        }
    }
    return has_space;
}

static const mk_type *parse_name(mk_types *types, const char **text, mk_error *error) {
    const char *name = *text;
    size_t length = strspn(name, IDENTIFIER_CHARACTERS);
    if (name[length] == '{') {
        *text = strrchr(name, '}') ? strrchr(name, '}') + 1 : name;
        const mk_word *word = mk_words_find(&types->by_name, name, (size_t)(*text - name));
        return word ? word->fact.constant : NULL;
    }
    *text += length;
    for (size_t i = 0; i < MK_COUNT(builtin_types); i++) {
        size_t own = strlen(builtin_types[i]->name);
        if (own > length || strncmp(name, builtin_types[i]->name, own) != 0) continue;
        if (own == length) return builtin_types[i];
        if (name[own] == 'x' && own + 1 < length && name + own + 1 + strspn(name + own + 1, "0123456789") == *text)
            return mk_vector_type(types, builtin_types[i], strtoul(name + own + 1, NULL, 10), error);
    }
    const mk_word *foreign = mk_words_find(&types->by_name, name, length);
    return foreign ? foreign->fact.constant : NULL;
}

/* "[2][3]" is two arrays of three, so the innermost is built first. */
static const mk_type *parse_lengths(mk_types *types, const mk_type *element, const char **text, int depth,
                                    mk_error *error) {
    if (**text != '[' || (*text)[1] < '0' || (*text)[1] > '9' || depth > MK_MAX_TYPE_NESTING) return element;
    char *end;
    size_t length = strtoul(*text + 1, &end, 10);
    if (*end != ']') return element;
    *text = end + 1;
    return mk_array_type(types, parse_lengths(types, element, text, depth + 1, error), length, error);
}

const mk_type *mk_parse_type(mk_types *types, const char *text, mk_qualifiers *variable, mk_error *error) {
    const char *rest = skip_spaces(text);
    mk_qualifiers qualifiers = {0};
    bool has_space = parse_qualifiers(&rest, &qualifiers);
    const mk_type *type = parse_name(types, &rest, error);
    rest = skip_spaces(rest);
    type = parse_lengths(types, type, &rest, 0, error);
    size_t rank = 0;
    for (; !strncmp(rest, "[]", 2); rest += 2) rank++;
    if (variable) *variable = (mk_qualifiers){0};
    if (*rest == '*' && !rank) {
        if (!has_space) qualifiers.space = MK_SPACE_GLOBAL;
        type = mk_pointer_type(types, type, qualifiers, error);
        rest++;
    } else if (rank) {
        if (qualifiers.is_volatile || (has_space && qualifiers.space != MK_SPACE_GLOBAL))
            mk_fail(error, "'%s': an array reference takes no qualifier but const", text);
        type = mk_view_type(types, type, rank, qualifiers.is_const, error);
    } else if (variable) {
        *variable = qualifiers;
    } else if (has_space || qualifiers.is_const || qualifiers.is_volatile) {
        mk_fail(error, "'%s': only pointers and variables take qualifiers", text);
    }
    if (!type || *skip_spaces(rest))
        mk_fail(error,
                "unknown type '%.200s' (expected bool, int8 to int64, uint8 to uint64, float16 to float64, "
                "complex64, complex128, a vector such as float32x4, or a struct)",
                text);
    return error->status ? NULL : type;
}

int mk_find_field(const mk_type *type, const char *name) {
    for (size_t i = 0; type->fields && i < type->length; i++)
        if (!strcmp(type->fields[i].name, name)) return (int)i;
    return -1;
}

size_t mk_part_count(const mk_type *type) {
    return type->kind >= MK_TYPE_COMPLEX && type->kind <= MK_TYPE_ARRAY ? type->length : 0;
}

mk_field mk_part(const mk_type *type, size_t index) {
    return type->fields ? type->fields[index] : (mk_field){NULL, type->element, index * type->element->size};
}

enum { HALF_SIGN = 0x8000, HALF_INFINITY = 0x7c00, HALF_NAN = 0x7e00, HALF_FRACTION_BITS = 10 };

uint16_t mk_float16_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    unsigned sign = bits >> 48 & HALF_SIGN;
    if (isnan(value)) return (uint16_t)(sign | HALF_NAN);
    int exponent = (int)(bits >> 52 & 0x7ff) - 1023;
    if (exponent > 15) return (uint16_t)(sign | HALF_INFINITY);
    if (exponent < -25) return (uint16_t)sign;
    /* Subnormals share the least exponent. A carry out of the fraction raises the exponent, up to infinity. */
    int stored = MK_MAX(exponent, -14), dropped = 52 - HALF_FRACTION_BITS + stored - exponent;
    uint64_t significand = (bits & ((UINT64_C(1) << 52) - 1)) | UINT64_C(1) << 52;
    uint64_t rounded = (significand + (UINT64_C(1) << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
    return (uint16_t)(sign | (((unsigned)(stored + 14) << HALF_FRACTION_BITS) + rounded));
}

double mk_float16_value(uint16_t bits) {
    int exponent = bits >> HALF_FRACTION_BITS & 0x1f, fraction = bits & 0x3ff;
    double magnitude = fraction * 0x1p-24;
    if (exponent == 0x1f)
        magnitude = fraction ? NAN : INFINITY;
    else if (exponent)
        magnitude = (fraction + 0x400) * 0x1p-25 * (1 << exponent);
    return bits & HALF_SIGN ? -magnitude : magnitude;
}
