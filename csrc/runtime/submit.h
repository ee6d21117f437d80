/* The one way to a device. Every launch, copy, fill and host access is a command that names the memory it touches. */
#ifndef MK_RUNTIME_SUBMIT_H
#define MK_RUNTIME_SUBMIT_H

#include "runtime/storage.h"

typedef struct mk_region {
    mk_storage *storage;
    size_t offset, size; /* in bytes */
    bool is_read, is_written;
} mk_region;

/* Host memory that holds a region's rows, packed. A plain range is one row. */
typedef struct {
    void *host;
    size_t row_size, rows, pitch; /* pitch: bytes from one row to the next on the device */
    bool is_pinned;
} mk_transfer;

/* Work that a library queues by itself. `run` gets the back end's stream, and may be called again, later and on another
 * stream of the device, with a copy of the arguments. It neither waits nor allocates, so a stream can capture it. */
typedef struct {
    const char *name; /* for the log; static */
    bool (*run)(void *stream, const void *arguments, mk_error *error);
    const void *arguments; /* flat: they hold the regions' addresses on the device, and point to nothing on the host */
    size_t size;
} mk_library_call;

typedef struct mk_command {
    enum {
        MK_COMMAND_LAUNCH, /* launch; any number of regions, empty ones too */
        MK_COMMAND_CALL,   /* call; likewise */
        MK_COMMAND_COPY,   /* to the first region from the second, which it does not overlap. Only in a capture may they
                              be on two queues. */
        MK_COMMAND_FILL,   /* pattern: a power of two in size, that the back end takes and that divides the offset */
        MK_COMMAND_READ,   /* transfer; done on return */
        MK_COMMAND_WRITE,  /* transfer; the host's bytes are free on return */
        MK_COMMAND_MAP,    /* mapped: receives the region's address on the host; CPU devices only */
        MK_COMMAND_UNMAP,  /* mapped */
    } kind;
    const mk_region *regions;
    size_t region_count;
    const struct mk_array *const *views; /* NULL, or for each region NULL or the elements of it that are used */
    bool has_spared_readers;             /* no pending expression needs what it overwrites */
    union {
        const mk_launch *launch;
        const mk_library_call *call;
        const mk_transfer *transfer;
        void **mapped;
        struct {
            const void *bytes;
            size_t size;
        } pattern;
    };
} mk_command;

static inline bool mk_is_launch(const mk_command *command) {
    return command->kind == MK_COMMAND_LAUNCH || command->kind == MK_COMMAND_CALL;
}

/* Commands behave as if run in order. Nothing that the command points to is needed after the call. */
bool mk_submit(mk_queue *queue, const mk_command *command, mk_error *error);

/* Notes that a command of the queue's own stream uses the region. */
static inline void mk_stamp(const mk_region *region, uint64_t command) {
    region->storage->last_command = command;
    if (region->is_written) region->storage->last_write = command;
}
/* For a launch that does not go through mk_submit: sees to the pending expressions and windows that it concerns. */
bool mk_announce(const mk_region *region, mk_error *error);

/* Before the host uses a region: see mk_task_hooks. Retain the storage meanwhile, since host tasks may run. */
static inline bool mk_settle(const mk_region *region, const struct mk_array *view, mk_error *error) {
    return !region->storage->ledger || region->storage->queue->context->task_hooks->settle(region, view, error);
}

/* Gives the pending expressions that read a region their own copy of it. A command does this by itself. */
static inline bool mk_spare_readers(const mk_region *region, bool overwrites, mk_error *error) {
    return !region->storage->readers || region->storage->queue->context->spare_readers(region, overwrites, error);
}

/* Commands on plain ranges of bytes, which may be empty. Reading waits, and fails with a kernel's fault. */
bool mk_storage_read(mk_storage *storage, size_t offset, size_t size, void *out, mk_error *error);
bool mk_storage_write(mk_storage *storage, size_t offset, size_t size, const void *bytes, mk_error *error);
/* The length after which a pattern repeats, or 0 if the back end cannot fill with it in one command. */
size_t mk_fill_period(const mk_queue *queue, const void *pattern, size_t size);
/* The pattern may have any size that divides `size`. */
bool mk_storage_fill(mk_storage *storage, size_t offset, size_t size, const void *pattern, size_t pattern_size,
                     mk_error *error);
/* Within one queue, between ranges that do not overlap. */
bool mk_storage_copy(mk_storage *to, size_t to_offset, mk_storage *from, size_t from_offset, size_t size,
                     mk_error *error);

#endif
