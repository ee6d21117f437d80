/* A few small host copies of device memory, so that a loop over elements does not pay a round trip for each. */
#ifndef MK_RUNTIME_WINDOW_H
#define MK_RUNTIME_WINDOW_H

#include "runtime/submit.h"

/* Before a command runs: sends the pending writes to what it touches, and drops the copies of what it writes. */
bool mk_windows_settle(mk_queue *queue, const mk_command *command, mk_error *error);
/* Sends all pending writes, and drops all copies. */
bool mk_windows_clear(mk_context *context, mk_error *error);
/* For a storage that nobody can read any more. */
void mk_windows_forget(const mk_storage *storage);
void mk_windows_free(mk_queue *queue);

#endif
