/* Types. Each exists once, so they compare by address: scalars are static, the rest live in an mk_types table.
 * Layout is OpenCL C's on the host and on every back end: a vector or complex number is aligned to its size, three
 * lanes take the room of four, and a struct is padded as C pads it. */
#ifndef MK_AST_TYPE_H
#define MK_AST_TYPE_H

#include "base/map.h"

enum { MK_MAX_RANK = 8, MK_MAX_LANES = 16, MK_MAX_TYPE_NESTING = 16, MK_MAX_FIELDS = 1024 };
#define MK_MAX_TYPE_SIZE ((size_t)1 << 30)

typedef enum {
    MK_TYPE_VOID,
    MK_TYPE_BOOL, /* one byte in memory: 0 or 1 */
    MK_TYPE_SIGNED,
    MK_TYPE_UNSIGNED,
    MK_TYPE_FLOAT,
    MK_TYPE_COMPLEX, /* element: the type of `re` and `im` */
    MK_TYPE_VECTOR,  /* element, length: 2, 3, 4, 8 or 16 lanes */
    MK_TYPE_STRUCT,  /* fields, length */
    MK_TYPE_ARRAY,   /* element, length: "float32[4]" */
    MK_TYPE_POINTER, /* element, space, is_const, is_volatile: "const float32*" */
    MK_TYPE_VIEW,    /* element, length (the rank), is_const: a strided array reference, "float32[][]" */
    MK_TYPE_FOREIGN, /* in host code, a type of a C library's, such as cl_event */
} mk_type_kind;

typedef enum { MK_SPACE_PRIVATE, MK_SPACE_GLOBAL, MK_SPACE_LOCAL, MK_SPACE_CONSTANT } mk_address_space;

/* Where data lives and what may be done to it. */
typedef struct {
    mk_address_space space;
    bool is_const, is_volatile;
} mk_qualifiers;

typedef struct mk_type mk_type;

typedef struct {
    const char *name;
    const mk_type *type;
    size_t offset;
} mk_field;

struct mk_type {
    mk_type_kind kind;
    const char *name; /* as users write it */
    size_t size, alignment;
    const mk_type *element;
    size_t length;
    const mk_field *fields;
    const char *tag;          /* a struct's name in printed code */
    mk_qualifiers qualifiers; /* of what a pointer or view refers to */
    int nesting;
};

extern const mk_type mk_void, mk_bool, mk_int8, mk_int16, mk_int32, mk_int64, mk_uint8, mk_uint16, mk_uint32, mk_uint64,
    mk_float16, mk_float32, mk_float64, mk_complex64, mk_complex128;

/* The derived types and source file names of one Lua state. Starts zeroed, and outlives every node and array. */
typedef struct {
    mk_words by_name, files;
} mk_types;

void mk_types_free(mk_types *types);

/* These return NULL with the error set, and pass a NULL element through. */
const mk_type *mk_vector_type(mk_types *types, const mk_type *element, size_t lanes, mk_error *error);
const mk_type *mk_array_type(mk_types *types, const mk_type *element, size_t length, mk_error *error);
/* The same for a pass's own use, which may hold pointers too. */
const mk_type *mk_slots_type(mk_types *types, const mk_type *element, size_t length, mk_error *error);
const mk_type *mk_pointer_type(mk_types *types, const mk_type *element, mk_qualifiers qualifiers, mk_error *error);
const mk_type *mk_view_type(mk_types *types, const mk_type *element, size_t rank, bool is_const, mk_error *error);
const mk_type *mk_foreign_type(mk_types *types, const char *name, mk_error *error);
/* Reads each field's name and type. `tag` may be NULL. */
const mk_type *mk_struct_type(mk_types *types, const char *tag, const mk_field *fields, size_t count, mk_error *error);

/* Parses "[const] [volatile] [global|local|constant|private] NAME [*] [[N]...] [[]...]". NAME may be a struct's `name`.
 * A pointer refers to global memory unless it says otherwise. On other types the qualifiers describe a variable:
 * they go to `variable`, and are an error if that is NULL. */
const mk_type *mk_parse_type(mk_types *types, const char *text, mk_qualifiers *variable, mk_error *error);

const mk_type *mk_integer_type(size_t size, bool is_signed);
const char *mk_address_space_name(mk_address_space space);
/* The index of a struct's or complex number's field, or -1. */
int mk_find_field(const mk_type *type, const char *name);
bool mk_is_identifier(const char *text);

static inline bool mk_is_integer(const mk_type *type) {
    return type->kind == MK_TYPE_SIGNED || type->kind == MK_TYPE_UNSIGNED;
}
/* bool, an integer or a float */
static inline bool mk_is_scalar(const mk_type *type) {
    return type->kind >= MK_TYPE_BOOL && type->kind <= MK_TYPE_FLOAT;
}
/* What an array may hold, and a kernel may take by value. */
static inline bool mk_is_element(const mk_type *type) {
    return type->kind >= MK_TYPE_BOOL && type->kind <= MK_TYPE_STRUCT;
}
static inline bool mk_is_reference(const mk_type *type) {
    return type->kind == MK_TYPE_POINTER || type->kind == MK_TYPE_VIEW;
}
/* A vector's lane type; any other type itself. */
static inline const mk_type *mk_lane_type(const mk_type *type) {
    return type->kind == MK_TYPE_VECTOR ? type->element : type;
}

/* Lanes, fields, complex parts and array elements, seen alike. A scalar has none. */
size_t mk_part_count(const mk_type *type);
mk_field mk_part(const mk_type *type, size_t index);

__extension__ typedef __int128 mk_wide; /* holds any int64 or uint64 */

static inline mk_wide mk_integer_max(const mk_type *type) {
    return type->kind == MK_TYPE_BOOL ? 1 : UINT64_MAX >> (64 - type->size * 8 + (type->kind == MK_TYPE_SIGNED));
}
static inline mk_wide mk_integer_min(const mk_type *type) {
    return type->kind == MK_TYPE_SIGNED ? -mk_integer_max(type) - 1 : 0;
}

/* Rounds to nearest even, directly from the double. */
uint16_t mk_float16_bits(double value);
double mk_float16_value(uint16_t bits);

#endif
