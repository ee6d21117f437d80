/* Compiled source text. Programs are cached in memory for all states, and on disk for all processes. */
#ifndef MK_RUNTIME_PROGRAM_H
#define MK_RUNTIME_PROGRAM_H

#include "runtime/context.h"

typedef struct mk_program mk_program;

/* A new reference. `name` is for messages and the log; `options` may be NULL. A failure carries all that the compiler
 * said. The text is in the dialect of the queue's device. */
mk_program *mk_program_get(mk_queue *queue, const char *name, const char *text, const char *options, mk_error *error);
void mk_program_release(mk_program *program); /* takes NULL */

/* One of the program's kernels, for this queue alone. It keeps the program alive, and passes a NULL one through. */
mk_entry *mk_program_entry(mk_program *program, mk_queue *queue, const char *name, mk_error *error);
/* Takes NULL, and is safe while the entry's launches are still running. */
void mk_entry_free(mk_entry *entry);

#endif
