/* Streams a view's elements to or from a file, row by row, a few megabytes at a time. */
#ifndef MK_NPY_BLOCKS_H
#define MK_NPY_BLOCKS_H

#include "npy/header.h"
#include "runtime/array.h"

typedef struct {
    const mk_npy_layout *element;
    bool is_loading;
    /* Reads or writes the file's next bytes. */
    bool (*exchange)(void *file, char *bytes, size_t size, mk_error *error);
    void *file;
} mk_npy_stream;

/* Saving waits for the array, even an empty one, and so fails with a kernel's fault. */
bool mk_npy_transfer(const mk_npy_stream *stream, const mk_array *view, mk_error *error);

#endif
