/* Writes a header with the spacing and padding that numpy.save gives it. */
#include "npy/header.h"

enum {
    ALIGNMENT = 64,
    GROWTH_DIGITS = 21, /* NumPy leaves room for the first size to grow in place */
};

static bool is_repetition(const mk_type *type) {
    return type->kind == MK_TYPE_ARRAY || type->kind == MK_TYPE_VECTOR;
}

/* The tuple of these sizes, followed by those of the type's own dimensions. */
static void add_shape(mk_text *text, int rank, const int64_t *shape, const mk_type *type) {
    int count = 0;
    for (; count < rank || is_repetition(type); count++) {
        mk_text_add(text, count ? ", " : "(");
        mk_text_integer(text, count < rank ? shape[count] : (int64_t)type->length);
        if (count >= rank) type = type->element;
    }
    mk_text_add(text, count == 1 ? ",)" : ")");
}

static void add_descr(mk_text *text, const mk_type *type) {
    static const char kinds[] = {[MK_TYPE_BOOL] = 'b',
                                 [MK_TYPE_SIGNED] = 'i',
                                 [MK_TYPE_UNSIGNED] = 'u',
                                 [MK_TYPE_FLOAT] = 'f',
                                 [MK_TYPE_COMPLEX] = 'c'};
    while (is_repetition(type)) type = type->element;
    if (type->kind != MK_TYPE_STRUCT) {
        char order = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>';
        mk_text_format(text, "'%c%c%zu'", type->size == 1 ? '|' : order, kinds[type->kind], type->size);
        return;
    }
    for (size_t i = 0; i < type->length; i++) {
        const mk_field *field = &type->fields[i];
        mk_text_format(text, "%s('%s', ", i ? ", " : "[", field->name);
        add_descr(text, field->type);
        if (is_repetition(field->type)) {
            mk_text_add(text, ", ");
            add_shape(text, 0, NULL, field->type);
        }
        mk_text_char(text, ')');
    }
    mk_text_char(text, ']');
}

/* The header's length after a length field of so many bytes. One that would end on a boundary gets a whole pad. */
static size_t padded_length(size_t literal, size_t field_size) {
    size_t before = MK_NPY_MAGIC_SIZE + 2 + field_size;
    return mk_round_up(before + literal + 2, ALIGNMENT) - before;
}

void mk_npy_format(mk_text *text, const mk_type *type, int rank, const int64_t *shape) {
    mk_text literal = {0};
    mk_text_add(&literal, "{'descr': ");
    add_descr(&literal, type);
    mk_text_add(&literal, ", 'fortran_order': False, 'shape': ");
    add_shape(&literal, rank, shape, type);
    mk_text_add(&literal, ", }");
    size_t roomy = literal.length + GROWTH_DIGITS - 1;
    for (int64_t rest = shape[0]; rest >= 10; rest /= 10) roomy--;

    size_t field_size = padded_length(roomy, 2) <= UINT16_MAX ? 2 : 4, length = padded_length(roomy, field_size);
    mk_text_add(text, MK_NPY_MAGIC);
    mk_text_append(text, field_size == 2 ? "\1\0" : "\2\0", 2);
    for (size_t i = 0; i < field_size; i++) mk_text_char(text, (char)(length >> 8 * i));
    mk_text_format(text, "%-*s\n", (int)length - 1, mk_text_string(&literal));
    text->failed |= literal.failed;
    mk_text_free(&literal);
}
