/* Arrays to and from NumPy's .npy files. The errors leave it to the caller to name the file. */
#ifndef MK_NPY_NPY_H
#define MK_NPY_NPY_H

#include "npy/header.h"
#include "runtime/array.h"

/* A file whose header has been read. Starts zeroed. */
typedef struct {
    /* The array that it fills. */
    const mk_type *type;
    int rank;
    int64_t shape[MK_MAX_RANK];

    bool is_open;
    int descriptor;
    mk_arena arena;
    mk_npy_header header;
    uint64_t data_size, data_read;
} mk_npy_reader;

/* Checks all that can be known without reading the data. `type` is NULL for the file's own, or is one that holds the
 * same values: a vector takes the last dimension as its lanes. Close the reader even after a failure. */
bool mk_npy_open(mk_npy_reader *reader, const char *path, mk_types *types, const mk_type *type, mk_error *error);
/* Into a contiguous array of the reader's type and shape. */
bool mk_npy_read(mk_npy_reader *reader, const mk_array *array, mk_error *error);
void mk_npy_close(mk_npy_reader *reader);

/* Any view. What was at the path stays until the new file is complete. */
bool mk_npy_save(const char *path, const mk_array *array, mk_error *error);

#endif
