/* The table of functions that a back end fills, and what the back ends share. */
#ifndef MK_RUNTIME_BACKEND_H
#define MK_RUNTIME_BACKEND_H

#include "base/text.h"
#include "runtime/program.h"
#include "runtime/submit.h"

/* Host memory that a device reaches without a further copy. */
typedef struct {
    void *host;
    mk_buffer buffer;
} mk_pinned;

/* What a build leaves for the disk cache, beside its module. */
typedef struct {
    bool wants_binary;
    mk_text binary;
    mk_text notes; /* see mk_program_notes */
} mk_products;

/* The start of each back end's own entry. */
typedef struct {
    mk_entry entry;
    mk_program *program;
    size_t references;
    uint64_t digest; /* of its text and name */
} mk_entry_head;

/* A stream is the back end's in-order queue, used by one thread at a time. Any thread may use a device, a module, an
 * entry or a mark, and a buffer serves all the streams of its device. */
struct mk_backend {
    const char *name;
    size_t largest_pattern; /* of a fill */
    bool is_synchronous;    /* every command has finished when it returns */

    /* Called once. With no device it fails, saying what to install. The caller fills `backend` and `selector`. */
    bool (*discover)(mk_devices *found, mk_error *error);
    /* All that a binary depends on beside its source: the device, the driver, the compiler and its flags. */
    const char *(*identity)(const mk_device *device);

    void *(*open)(const mk_device *device, mk_error *error);
    void (*close)(void *stream);
    /* A stream over the host's own queue, with a new device in its context. The caller fills `backend` and `selector`,
     * and disowns the device once its streams and modules are gone. NULL where there are no queues. */
    void *(*adopt)(void *native, mk_device **device, mk_error *error);
    void (*disown)(mk_device *device);
    bool (*wait)(void *stream, mk_error *error);
    bool (*launch)(void *stream, const mk_launch *launch, mk_error *error);
    /* Any other command. Its regions are not empty. */
    bool (*move)(void *stream, const mk_command *command, mk_error *error);

    bool (*allocate)(void *stream, size_t size, mk_buffer *buffer, mk_error *error);
    void (*release)(void *stream, mk_buffer buffer); /* commands may still be using it */
    /* For the host's memory or its own buffer, which is in `buffer` on entry. Either may be NULL. */
    bool (*borrow)(void *stream, mk_buffer *buffer, size_t size, bool is_on_device, mk_error *error);
    void (*return_borrowed)(void *stream, mk_buffer buffer);
    /* Not asked of a CPU. */
    bool (*pin)(void *stream, size_t size, mk_pinned *pinned, mk_error *error);
    void (*unpin)(void *stream, mk_pinned pinned);

    /* A mark is a point in a stream. A timed one has the time at which the device passed it. */
    void *(*mark)(void *stream, bool is_timed, mk_error *error);
    bool (*reach)(void *stream, void *mark, bool blocks, bool *is_reached, mk_error *error);
    bool (*elapsed)(void *stream, void *start, void *end, double *seconds, mk_error *error);
    void (*free_mark)(void *stream, void *mark);

    /* Launches, calls, copies and fills that the driver runs as one; all NULL where it cannot. A launch may be changed
     * for another, which holds from the next run on. If that is refused, make another graph. */
    void *(*new_graph)(void *stream, const mk_command *const *commands, size_t count, mk_error *error);
    bool (*run_graph)(void *stream, void *graph, mk_error *error);
    bool (*change_graph)(void *stream, void *graph, size_t index, const mk_launch *launch);
    void (*free_graph)(void *stream, void *graph); /* it may still be running */

    void *(*build)(const mk_device *device, const mk_source *source, mk_products *products, mk_error *error);
    void *(*load)(const mk_device *device, const mk_source *source, const char *binary, size_t size, mk_error *error);
    void (*unload)(const mk_device *device, void *module);
    mk_entry_head *(*new_entry)(const mk_device *device, void *module, const char *name, mk_error *error);
    void (*free_entry)(mk_entry_head *entry);

    /* For raw source; either may be NULL. The first readies the process for code that was not generated here. The
     * second compares the sizes of an entry's parameters with the driver's. */
    void (*admit_raw_source)(void);
    bool (*check_sizes)(const mk_entry *entry, const size_t *sizes, size_t count, mk_error *error);
};

extern const mk_backend mk_cuda_backend, mk_opencl_backend, mk_c_backend;

static inline bool mk_run_command(const mk_backend *backend, void *stream, const mk_command *command, mk_error *error) {
    if (command->kind == MK_COMMAND_LAUNCH) return backend->launch(stream, command->launch, error);
    if (command->kind == MK_COMMAND_CALL) return command->call->run(stream, command->call->arguments, error);
    return !command->regions->size || backend->move(stream, command, error);
}

typedef MK_LIST(const char *) mk_command_line;
/* Appends the words of `options`, kept in the arena. Quotes hold a word together. */
bool mk_split_options(const char *options, mk_command_line *words, mk_arena *arena, mk_error *error);

/* Fails with a compiler's messages. */
bool mk_fail_compile(mk_error *error, const mk_source *source, const char *messages);

#endif
