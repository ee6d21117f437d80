/* An array's elements in host memory: in place on a CPU, and through staging memory on a GPU. */
#ifndef MK_RUNTIME_MAPPING_H
#define MK_RUNTIME_MAPPING_H

#include "runtime/array.h"

/* Starts zeroed, and keeps the storage alive. */
typedef struct {
    char *first;                  /* element [0]...[0]; NULL for an empty array */
    int64_t strides[MK_MAX_RANK]; /* in bytes */
    mk_region region;
    mk_transfer transfer;
    struct mk_staging *staging;
    bool is_in_place;
} mk_mapping;

/* To read the array, which waits and may fail with a kernel's fault, or to write every element of it. */
bool mk_mapping_open(mk_mapping *mapping, const mk_array *array, bool writes, mk_error *error);
/* To read it and write any of it. */
bool mk_mapping_open_to_update(mk_mapping *mapping, const mk_array *array, mk_error *error);
/* Sends what was written to the device, and closes. */
bool mk_mapping_commit(mk_mapping *mapping, mk_error *error);
/* Safe on a closed mapping. Elements that were being written are left undefined. */
void mk_mapping_close(mk_mapping *mapping);

/* Any view, to and from its elements packed row by row. */
bool mk_array_read(const mk_array *array, void *out, mk_error *error);
bool mk_array_write(const mk_array *array, const void *bytes, mk_error *error);

/* Copies the elements from the mapping's memory to `packed`, row by row, or with `unpacks` back. */
void mk_pack_mapped(const mk_mapping *mapping, const mk_array *array, char *packed, bool unpacks);
/* Copies `count` pieces of `size` bytes. The steps are in bytes too. */
void mk_copy_row(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count, size_t size);

void mk_staging_free(mk_queue *queue);

#endif
