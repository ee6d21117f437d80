/* Arrays over memory that the host application owns. */
#ifndef MK_RUNTIME_FOREIGN_H
#define MK_RUNTIME_FOREIGN_H

#include "runtime/array.h"

typedef struct {
    void (*release)(void *data); /* may be NULL */
    void *data;
} mk_owner;

typedef struct {
    void *memory;      /* the first element, or an OpenCL buffer */
    size_t offset;     /* of the first element in that buffer */
    bool is_on_device; /* else it is the host's, and a GPU gets a copy */
    bool is_read_only;
    mk_owner owner;
} mk_loan;

/* Gives a storage and an offset to a view that has the rest. */
bool mk_wrap(mk_array *view, mk_queue *queue, const mk_loan *loan, mk_error *error);
/* Returns the memory to its owners now. If anything but this view has the storage, that becomes a copy. */
bool mk_unwrap(const mk_array *view, mk_error *error);
/* At the last release. Is true if the buffer is the storage's own. */
bool mk_foreign_end(mk_storage *storage);

/* The host's memory, with its strides in bytes, if this very view was wrapped for a GPU; or NULL. */
char *mk_mirrored_memory(const mk_array *view, int64_t strides[static MK_MAX_RANK]);
/* For such a view. The first copies only if something has written the storage. */
bool mk_mirror_fetch(const mk_array *view, mk_error *error);
bool mk_mirror_send(const mk_array *view, mk_error *error);

#endif
