/* A command with all that it points to, so that it can run later, or again. */
#ifndef MK_RUNTIME_KEPT_H
#define MK_RUNTIME_KEPT_H

#include "runtime/submit.h"

/* It keeps its storages and its compiled function alive, and their buffers must not be exchanged meanwhile. Any thread
 * may run it; only its context's makes or frees it. */
typedef struct mk_kept {
    struct mk_kept *next; /* for its owner */
    mk_queue *queue;
    mk_command command;
    union {
        mk_launch launch;
        mk_library_call call;
    };
} mk_kept;

/* Of a launch, a call, a copy or a fill. */
mk_kept *mk_keep(mk_queue *queue, const mk_command *command, mk_error *error);
/* Frees those that follow it too. Takes NULL. */
void mk_kept_free(mk_kept *kept);
/* Has a launch that checks report to another record than its queue's. */
void mk_kept_report_to(mk_kept *kept, const mk_storage *record);

/* The launch's fault sites, or NULL. */
static inline struct mk_fault_sites *mk_checks_of(const mk_kept *kept) {
    return kept->command.kind == MK_COMMAND_LAUNCH ? kept->launch.fault_sites : NULL;
}

#endif
