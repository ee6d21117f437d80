/* One walk reads the scalars to be shown and writes an outline of the text around them. Each place within an element
 * then gets one notation and one width, and the outline is filled in. */
#include "runtime/display.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LARGEST_WHOLE = 1000, /* elements of an array that is shown in full */
    EDGE = 3,             /* positions at each end of a dimension otherwise */
    MOST_SHOWN = 1296,    /* four such dimensions; more get thinner edges */
    MOST_PLACES = 256,    /* scalars of one element */
    MOST_DECIMALS = 8,
    LINE_WIDTH = 80,
    CELL_ROOM = 32,
};

/* The outline's marks. */
enum { CELL = 1, GAP };

typedef struct {
    const mk_type *type;
    bool is_imaginary, is_scientific;
    int decimals;    /* in scientific notation */
    int left, right; /* widths before the point, and from it on */
} place;

typedef struct {
    int place;
    union {
        char bytes[sizeof(uint64_t)];
        uint64_t u64;
        uint32_t u32;
        uint16_t u16;
        uint8_t u8;
        float f32;
        double f64;
    };
    char text[CELL_ROOM];
} cell;

typedef struct {
    const mk_array *array;
    mk_error *error;
    int64_t edge;
    mk_text outline;
    MK_LIST(cell) cells;
    place places[MOST_PLACES];
    int next_place;
} display;

static void add_copies(mk_text *text, char character, int count) {
    for (int i = 0; i < count; i++) mk_text_char(text, character);
}

static bool outline_scalar(display *d, const mk_type *type, int64_t at, bool is_imaginary) {
    d->places[d->next_place] = (place){.type = type, .is_imaginary = is_imaginary, .decimals = 1};
    cell read = {.place = d->next_place++};
    mk_text_char(&d->outline, CELL);
    return mk_array_get(&(mk_array){.storage = d->array->storage, .type = type}, at / (int64_t)type->size, read.bytes,
                        d->error) &&
           MK_PUSH(&d->cells, d->error, read);
}

/* `at` counts bytes. */
static bool outline_value(display *d, const mk_type *type, int64_t at) {
    if (mk_is_scalar(type)) return outline_scalar(d, type, at, false);
    if (type->kind == MK_TYPE_COMPLEX)
        return outline_scalar(d, type->element, at, false) &&
               outline_scalar(d, type->element, at + (int64_t)type->element->size, true);
    for (size_t i = 0; i < type->length; i++) {
        mk_text_add(&d->outline, i ? ", " : "{");
        if (d->next_place + 2 > MOST_PLACES) {
            mk_text_add(&d->outline, "...");
            break;
        }
        if (i == EDGE && type->kind == MK_TYPE_ARRAY && type->length > MK_MAX_LANES) {
            mk_text_add(&d->outline, "..., ");
            i = type->length - EDGE;
        }
        mk_field part = mk_part(type, i);
        if (part.name) mk_text_format(&d->outline, "%s = ", part.name);
        if (!outline_value(d, part.type, at + (int64_t)part.offset)) return false;
    }
    mk_text_char(&d->outline, '}');
    return true;
}

static void outline_separator(display *d, int dimension) {
    int below = d->array->rank - 1 - dimension;
    if (!below) mk_text_char(&d->outline, GAP);
    add_copies(&d->outline, '\n', below);
    add_copies(&d->outline, ' ', below ? dimension + 1 : 0);
}

static bool outline_dimension(display *d, int dimension, int64_t offset) {
    const mk_array *array = d->array;
    if (dimension == array->rank) {
        d->next_place = 0;
        return outline_value(d, array->type, offset * (int64_t)array->type->size);
    }
    int64_t length = array->shape[dimension];
    mk_text_char(&d->outline, '[');
    for (int64_t i = 0; i < length; i++) {
        if (i) outline_separator(d, dimension);
        if (i == d->edge && length > 2 * d->edge) {
            mk_text_add(&d->outline, "...");
            outline_separator(d, dimension);
            i = length - d->edge;
        }
        if (!outline_dimension(d, dimension + 1, offset + i * array->strides[dimension])) return false;
    }
    mk_text_char(&d->outline, ']');
    return true;
}

static int64_t choose_edge(const mk_array *array) {
    if (mk_array_count(array) <= LARGEST_WHOLE) return LARGEST_WHOLE;
    for (int64_t edge = EDGE;; edge--) {
        int64_t shown = 1;
        for (int i = 0; i < array->rank; i++) shown *= MK_MIN(array->shape[i], 2 * edge);
        if (shown <= MOST_SHOWN) return edge;
    }
}

static double real_of(const cell *c, const mk_type *type) {
    return type == &mk_float64 ? c->f64 : type == &mk_float32 ? c->f32 : mk_float16_value(c->u16);
}

static bool reads_back(const cell *c, const mk_type *type) {
    if (type == &mk_float32) return strtof(c->text, NULL) == c->f32;
    double value = strtod(c->text, NULL);
    return type == &mk_float64 ? value == c->f64 : mk_float16_bits(value) == c->u16;
}

/* With the fewest decimals that tell the value from its neighbours in its type, and no zero that adds nothing. */
static void spell_real(cell *c, place *p) {
    double value = real_of(c, p->type);
    const char *sign = signbit(value) && !isnan(value) ? "-" : p->is_imaginary ? "+" : "";
    if (!isfinite(value)) {
        snprintf(c->text, CELL_ROOM, "%s%s", sign, isnan(value) ? "nan" : "inf");
        return;
    }
    int decimals = 0;
    do {
        snprintf(c->text, CELL_ROOM, p->is_scientific ? "%s%.*e" : "%s%.*f", sign, ++decimals, fabs(value));
    } while (decimals < MOST_DECIMALS && !reads_back(c, p->type));
    char *end = c->text + strcspn(c->text, "e"), *last = end;
    for (; decimals > 1 && last[-1] == '0'; decimals--) last--;
    memmove(last, end, strlen(end) + 1);
    p->decimals = MK_MAX(p->decimals, decimals);
}

static void spell(cell *c, place *p) {
    size_t size = p->type->size;
    uint64_t bits = size == 1 ? c->u8 : size == 2 ? c->u16 : size == 4 ? c->u32 : c->u64;
    uint64_t sign = UINT64_C(1) << (8 * size - 1);
    switch (p->type->kind) {
    case MK_TYPE_BOOL: snprintf(c->text, CELL_ROOM, "%s", bits ? "true" : "false"); break;
    case MK_TYPE_SIGNED: snprintf(c->text, CELL_ROOM, "%" PRId64, (int64_t)((bits ^ sign) - sign)); break;
    case MK_TYPE_UNSIGNED: snprintf(c->text, CELL_ROOM, "%" PRIu64, bits); break;
    default: spell_real(c, p);
    }
}

/* Lines the exponents up. */
static void pad_mantissa(cell *c, const place *p) {
    char *point = strchr(c->text, '.'), *exponent = point ? strchr(point, 'e') : NULL;
    if (!exponent) return;
    char *wanted = point + 1 + p->decimals;
    memmove(wanted, exponent, strlen(exponent) + 1);
    memset(exponent, '0', (size_t)(wanted - exponent));
}

/* Text with no point ends where the place's first decimal would. */
static int left_width(const cell *c, const place *p) {
    const char *point = strchr(c->text, '.');
    return point ? (int)(point - c->text) : (int)strlen(c->text) - (p->type->kind == MK_TYPE_FLOAT ? 2 : 0);
}

static bool spell_cells(display *d) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) return mk_fail_memory(d->error, "not enough memory");
    locale_t hosts = uselocale(plain);
    cell *cells = d->cells.items;
    for (size_t i = 0; i < d->cells.count; i++) {
        place *p = &d->places[cells[i].place];
        double size = p->type->kind == MK_TYPE_FLOAT ? fabs(real_of(&cells[i], p->type)) : 0;
        p->is_scientific |= isfinite(size) && size != 0 && (size >= 1e8 || size < (double)1e-4F);
    }
    for (size_t i = 0; i < d->cells.count; i++) spell(&cells[i], &d->places[cells[i].place]);
    for (size_t i = 0; i < d->cells.count; i++) {
        place *p = &d->places[cells[i].place];
        pad_mantissa(&cells[i], p);
        int left = left_width(&cells[i], p);
        p->left = MK_MAX(p->left, left);
        p->right = MK_MAX(p->right, (int)strlen(cells[i].text) - left);
    }
    uselocale(hosts);
    freelocale(plain);
    return true;
}

static void add_cell(mk_text *text, const cell *c, const place *p) {
    int left = left_width(c, p);
    add_copies(text, ' ', p->left - left);
    mk_text_add(text, c->text);
    if (p->is_imaginary) mk_text_char(text, 'i');
    add_copies(text, ' ', p->right - ((int)strlen(c->text) - left));
}

/* Every element is as wide as the first, so that tells whether the next will fit on its line. */
static void fill_outline(const display *d, mk_text *text) {
    size_t line = text->length, indent = (size_t)d->array->rank, width = 0, used = 0;
    for (const char *mark = d->outline.data; *mark; mark++) {
        if (*mark == CELL && used < d->cells.count) {
            const cell *c = &d->cells.items[used++];
            add_cell(text, c, &d->places[c->place]);
            continue;
        }
        if (*mark == GAP && !width) width = text->length - line - indent;
        bool wraps = *mark == GAP && text->length - line + 1 + width + indent > LINE_WIDTH;
        if (wraps || *mark == '\n') {
            while (text->length && text->data[text->length - 1] == ' ') mk_text_truncate(text, text->length - 1);
            line = text->length + 1;
        }
        mk_text_char(text, wraps ? '\n' : *mark == GAP ? ' ' : *mark);
        add_copies(text, ' ', wraps ? (int)indent : 0);
    }
}

bool mk_text_values(mk_text *text, const mk_array *array, mk_error *error) {
    if (!mk_array_count(array)) {
        mk_text_add(text, "[]");
        return mk_storage_read(array->storage, 0, 0, NULL, error);
    }
    display d = {.array = array, .error = error, .edge = choose_edge(array)};
    bool ok = outline_dimension(&d, 0, array->offset) && spell_cells(&d);
    text->failed |= d.outline.failed;
    if (ok && !text->failed) fill_outline(&d, text);
    mk_text_free(&d.outline);
    mk_free(d.cells.items);
    return ok;
}
