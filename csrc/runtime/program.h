/* Compiled source text. Programs are cached in memory for all states, and on disk for all processes. */
#ifndef MK_RUNTIME_PROGRAM_H
#define MK_RUNTIME_PROGRAM_H

#include "runtime/context.h"

typedef struct mk_program mk_program;

/* A new reference. `name` is for messages and the log; `options` may be NULL. A failure carries all that the compiler
 * said. The text is in the dialect of the queue's device. */
mk_program *mk_program_get(mk_queue *queue, const char *name, const char *text, const char *options, mk_error *error);

typedef struct {
    const char *name, *text, *options;
    const char *cuda_kernel; /* NULL, or a C++ name such as "scale<float>" to instantiate and look up */
} mk_source;

/* The same, with no NULL options. */
mk_program *mk_program_from(mk_queue *queue, const mk_source *source, mk_error *error);
void mk_program_release(mk_program *program); /* takes NULL */
/* Drops the device's programs from the memory cache. */
void mk_forget_programs(const mk_device *device);

/* What only the compiler knew. On CUDA, the symbol of `cuda_kernel`. On OpenCL, given MK_DESCRIBE_KERNELS, a line with
 * each kernel's name, and after it a line for each parameter: a tab, then "NAME SPACE const|mutable TYPE". */
const char *mk_program_notes(const mk_program *program);
#define MK_DESCRIBE_KERNELS "-cl-kernel-arg-info"
/* Whether the result may depend on files, beside the C library's headers. */
bool mk_source_includes_files(const mk_source *source, const mk_device *device);

/* One of the program's kernels, for this context alone. It keeps the program alive, and passes a NULL one through. */
mk_entry *mk_program_entry(mk_program *program, mk_queue *queue, const char *name, mk_error *error);
/* An entry that is compiled when it is first needed, by whichever thread needs it. Until then its limits are the
 * device's. The other two give the real one, which the promise owns: the first gives NULL if it is not there yet. */
mk_entry *mk_promise_entry(mk_queue *queue, const mk_source *source, const char *symbol, mk_error *error);
mk_entry *mk_promised_entry(mk_entry *entry);
mk_entry *mk_keep_promise(mk_entry *entry, mk_error *error);
void mk_entry_retain(mk_entry *entry);
/* Takes NULL, and is safe while the entry's launches are still running. */
void mk_entry_release(mk_entry *entry);

#endif
