/* Types and constants. A type that needs a definition gets one when it is first named. */
#include <math.h>
#include <string.h>

#include "emit/printer.h"

mk_text mk_begin_definition(mk_printer *p) {
    mk_text outer = p->out;
    p->out = (mk_text){0};
    return outer;
}

void mk_end_definition(mk_printer *p, mk_text outer) {
    mk_text_add(&p->definitions, mk_text_string(&p->out));
    mk_text_char(&p->definitions, '\n');
    p->definitions.failed |= p->out.failed;
    mk_text_free(&p->out);
    p->out = outer;
}

static const char *scalar_name(mk_printer *p, const mk_type *type, bool is_stored) {
    p->needs |= type == &mk_float64   ? MK_NEEDS_FLOAT64
                : type == &mk_bool    ? MK_NEEDS_BOOL
                : type != &mk_float32 ? MK_NEEDS_INTEGERS
                                      : 0;
    if (type == &mk_bool && is_stored) return p->dialect->stored_bool;
    return p->dialect->scalars[type->kind - MK_TYPE_BOOL][__builtin_ctzll(type->size)];
}

const char *mk_field_name(mk_printer *p, const mk_type *type, size_t index) {
    static const char *const few[] = {"x", "y", "z", "w"};
    static const char *const many[] = {"s0", "s1", "s2", "s3", "s4", "s5", "s6", "s7",
                                       "s8", "s9", "sa", "sb", "sc", "sd", "se", "sf"};
    if (type->kind == MK_TYPE_VECTOR) return (type->length <= 4 ? few : many)[index];
    const char *name = mk_map_get(&p->names, &type->fields[index]).constant;
    return name ? name : type->fields[index].name;
}

static void define_struct(mk_printer *p, const mk_type *type, const char *name) {
    mk_put(p, "typedef struct ");
    if (type->kind == MK_TYPE_STRUCT) {
        mk_name_fields(p, type);
    } else {
        mk_text_format(&p->out, p->dialect->aligned, type->alignment);
        mk_put(p, " ");
    }
    mk_put(p, "{\n    ");
    for (size_t i = 0; i < type->length; i++) {
        if (i) mk_put(p, type->kind == MK_TYPE_STRUCT ? ";\n    " : ", ");
        if (i && type->kind != MK_TYPE_STRUCT)
            mk_put(p, mk_field_name(p, type, i));
        else
            mk_print_declarator(p, mk_part(type, i).type, mk_field_name(p, type, i), true);
    }
    mk_text_format(&p->out, ";\n} %s;\n", name);
}

static const char *defined_name(mk_printer *p, const mk_type *type) {
    const char *name = mk_map_get(&p->names, type).constant;
    if (name) return name;
    name = mk_name_at_top(p, type, type->tag ? type->tag : type->name, type->kind == MK_TYPE_STRUCT);
    mk_text outer = mk_begin_definition(p);
    if (type->kind == MK_TYPE_VECTOR && p->dialect->vectors == MK_VECTORS_EXTENSION) {
        const char *lane = scalar_name(p, type->element == &mk_bool ? &mk_uint8 : type->element, true);
        mk_text_format(&p->out, "typedef %s %s __attribute__((vector_size(%zu), aligned(%zu)));\n", lane, name,
                       type->size, type->size);
        if (type->size > 16) p->needs |= MK_NEEDS_WIDE_VECTORS;
    } else {
        define_struct(p, type, name);
    }
    mk_end_definition(p, outer);
    return name;
}

static void print_name(mk_printer *p, const mk_type *type, bool is_stored) {
    if (!p->target || type == &mk_void || type->kind == MK_TYPE_FOREIGN) {
        mk_put(p, type->kind == MK_TYPE_STRUCT ? type->tag : type->name);
    } else if (mk_is_scalar(type)) {
        mk_put(p, scalar_name(p, type, is_stored));
    } else if (type->kind == MK_TYPE_VECTOR && p->dialect->vectors == MK_VECTORS_BUILT_IN) {
        mk_put(p, scalar_name(p, type->element, true));
        mk_text_integer(&p->out, (int64_t)type->length);
    } else {
        mk_put(p, defined_name(p, type));
    }
}

/* C declares inside out: this is all that stands left of the name. */
static void print_left(mk_printer *p, const mk_type *type, bool is_stored, bool has_more) {
    if (type->kind == MK_TYPE_ARRAY) {
        print_left(p, type->element, true, has_more);
    } else if (type->kind == MK_TYPE_POINTER) {
        mk_qualifiers qualifiers = type->qualifiers;
        const char *space = p->dialect->pointer_spaces[qualifiers.space];
        mk_put(p, space);
        if (qualifiers.is_const && (qualifiers.space != MK_SPACE_CONSTANT || !*space)) mk_put(p, "const ");
        if (qualifiers.is_volatile) mk_put(p, "volatile ");
        print_left(p, type->element, true, true);
        mk_put(p, type->element->kind == MK_TYPE_ARRAY ? "(*" : "*");
    } else {
        print_name(p, type, is_stored);
        if (has_more) mk_put(p, " ");
    }
}

void mk_print_declarator(mk_printer *p, const mk_type *type, const char *name, bool is_stored) {
    print_left(p, type, is_stored, *name);
    mk_put(p, name);
    for (; type->kind == MK_TYPE_ARRAY || type->kind == MK_TYPE_POINTER; type = type->element) {
        if (type->kind == MK_TYPE_ARRAY)
            mk_text_format(&p->out, "[%zu]", type->length);
        else if (type->element->kind == MK_TYPE_ARRAY)
            mk_put(p, ")");
    }
}

void mk_print_type(mk_printer *p, const mk_type *type) {
    mk_print_declarator(p, type, "", false);
}

void mk_print_cast_to(mk_printer *p, const mk_type *type) {
    mk_put(p, "(");
    mk_print_type(p, type);
    mk_put(p, ")");
}

static void print_real(mk_printer *p, const mk_node *node, bool is_converted) {
    double value = node->real;
    if (node->type == &mk_float16 && p->target) {
        if (!is_converted) mk_print_cast_to(p, node->type);
        mk_text_format(&p->out, "0x%04x /* ", mk_float16_bits(value));
        mk_text_real(&p->out, value, true);
        mk_put(p, " */");
    } else if (isfinite(value)) {
        if (node->type == &mk_float64) p->needs |= MK_NEEDS_FLOAT64;
        mk_text_real(&p->out, value, node->type != &mk_float64);
        if (node->type == &mk_float32) mk_put(p, "f");
    } else {
        p->needs |= MK_NEEDS_MATH;
        if (value < 0) mk_put(p, "-");
        if (node->type == &mk_float64 && !is_converted && p->target) mk_print_cast_to(p, node->type);
        const char *in_code = p->is_in_table ? NULL : p->dialect->non_finite_in_code[isnan(value) != 0];
        mk_put(p, in_code ? in_code : isnan(value) ? p->dialect->not_a_number : p->dialect->infinity);
    }
}

void mk_print_constant(mk_printer *p, const mk_node *node, bool is_converted) {
    const mk_type *type = node->type;
    mk_wide value = mk_constant_value(node);
    if (type->kind == MK_TYPE_FLOAT) {
        print_real(p, node, is_converted);
    } else if (type == &mk_bool) {
        p->needs |= MK_NEEDS_BOOL;
        mk_put(p, value ? "true" : "false");
    } else if (p->target && type->size >= 4 && value < 0 &&
               value == mk_integer_min(type)) { /* C has no literal for it */
        mk_text_format(&p->out, "(%lld%s - 1)", (long long)(value + 1),
                       type->size == 8 ? p->dialect->int64_suffix : "");
    } else {
        bool is_typed = p->target && !(is_converted && value > INT32_MIN && value <= INT32_MAX);
        if (is_typed && type->size < 4) mk_print_cast_to(p, type);
        if (value > INT64_MAX)
            mk_text_format(&p->out, "%llu", (unsigned long long)value);
        else
            mk_text_integer(&p->out, (int64_t)value);
        if (is_typed && type->size >= 4 && type->kind == MK_TYPE_UNSIGNED) mk_put(p, type->size == 8 ? "U" : "u");
        if (is_typed && type->size == 8) mk_put(p, p->dialect->int64_suffix);
    }
}

void mk_print_string(mk_printer *p, const char *text, size_t length) {
    for (size_t i = 0; i < length; i++) {
        unsigned char c = (unsigned char)text[i];
        /* Two question marks could start a trigraph. */
        if (c == '"' || c == '\\' || (c == '?' && i && text[i - 1] == '?'))
            mk_text_format(&p->out, "\\%c", c);
        else if (c == '\n' || c == '\t')
            mk_put(p, c == '\n' ? "\\n" : "\\t");
        else if (c < ' ' || c > '~')
            mk_text_format(&p->out, "\\%03o", c);
        else
            mk_text_char(&p->out, (char)c);
    }
}
