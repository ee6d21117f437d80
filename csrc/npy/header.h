/* The header of NumPy's .npy format: a magic string, a version, a length, and a Python literal that gives the elements'
 * type, order and shape. Nothing here touches a file or a device. */
#ifndef MK_NPY_HEADER_H
#define MK_NPY_HEADER_H

#include "ast/type.h"
#include "base/text.h"

#define MK_NPY_MAGIC "\x93NUMPY"
enum { MK_NPY_MAGIC_SIZE = 6 };

/* How a value lies in a file, which may pad it and order its bytes differently from memory. */
typedef struct mk_npy_layout {
    const mk_type *type;
    size_t offset, size; /* in the file; the offset is within the enclosing struct */
    bool is_swapped;
    struct mk_npy_layout *parts; /* each field of a struct, or the one element that any other compound repeats */
} mk_npy_layout;

typedef struct {
    mk_npy_layout element;
    bool is_fortran;
    int rank; /* 0 for a single value */
    int64_t shape[MK_MAX_RANK];
} mk_npy_header;

/* Parses the literal, which may be any bytes. Layouts live in the arena. */
bool mk_npy_parse(const char *text, size_t length, mk_types *types, mk_arena *arena, mk_npy_header *header,
                  mk_error *error);
/* All that numpy.save writes before the data of a row-major array. A vector's lanes become one more dimension. */
void mk_npy_format(mk_text *text, const mk_type *type, int rank, const int64_t *shape);

/* The layout with no padding, which is the one that mk_npy_format describes. */
bool mk_npy_packed_layout(const mk_type *type, bool is_swapped, mk_arena *arena, mk_npy_layout *layout,
                          mk_error *error);
/* Makes the layout fill another type, if that differs only in structs' names and in vectors for fixed arrays. */
bool mk_npy_retype(mk_npy_layout *layout, const mk_type *type);

/* Evenly spaced values. */
typedef struct {
    char *first;
    int64_t step; /* in bytes */
} mk_npy_run;

/* Whether a file's bytes can serve in memory as they are, or the reverse. */
bool mk_npy_is_verbatim(const mk_npy_layout *layout, bool is_loading);
/* Makes every bool 0 or 1, and padding in memory zero. */
void mk_npy_convert(const mk_npy_layout *layout, mk_npy_run memory, mk_npy_run file, int64_t count, bool is_loading);

#endif
