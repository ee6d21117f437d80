/* Device memory, reference-counted and pooled. A queue runs in order, so a released buffer can serve again at once:
 * the commands of its next owner follow those of its last. */
#ifndef MK_RUNTIME_STORAGE_H
#define MK_RUNTIME_STORAGE_H

#include "runtime/context.h"

typedef struct mk_storage {
    size_t references;
    mk_queue *queue;
    mk_buffer buffer; /* zero when the size is */
    size_t size;
    bool is_internal;
    bool is_read_only;
    bool is_shared;   /* with code that may write it at any time, so no copy of its elements is kept on the host */
    bool has_changed; /* set by every write */
    struct mk_foreign *foreign; /* NULL unless it is the host's memory, or a copy of that */
    bool is_fault_record;       /* its own commands are never held back */
    size_t pins;                /* open mappings, kept commands and a ledger: while it has any, it keeps its buffer */
    uint64_t last_command, last_write; /* of its queue, that used the buffer; that wrote this storage */
    struct mk_ledger *ledger;          /* what tasks do with it; NULL if none has since it was last at rest */
    struct mk_expression *readers;     /* the pending expressions' leaves */
    size_t readers_passed;             /* by writes that did not touch them */
    struct mk_storage *next_idle;
} mk_storage;

/* The contents are undefined. It counts in `stats.bytes` and keeps the context alive. */
mk_storage *mk_storage_new(mk_queue *queue, size_t size, mk_error *error);
/* For the queue's own use: it does neither, and reading it collects no fault. Release it before the queue ends. */
mk_storage *mk_storage_new_internal(mk_queue *queue, size_t size, mk_error *error);
void mk_storage_release(mk_storage *storage); /* takes NULL */

static inline bool mk_storage_is_pinned(const mk_storage *storage) {
    return storage->pins || storage->is_read_only || storage->queue->context->capture;
}
/* Two storages of one queue and size take each other's contents, which costs three copies if either is pinned. */
bool mk_storage_exchange(mk_storage *first, mk_storage *second, mk_error *error);

static inline mk_storage *mk_storage_retain(mk_storage *storage) {
    storage->references++;
    return storage;
}

/* Gives the queue's idle buffers back to the driver. */
void mk_pool_free(mk_queue *queue);

#endif
