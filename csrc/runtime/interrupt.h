/* Waits that a person can give up. A driver's own cannot be left, so where the context has an `interruption` flag, its
 * thread first polls until the driver's would return at once. The work goes on either way. */
#ifndef MK_RUNTIME_INTERRUPT_H
#define MK_RUNTIME_INTERRUPT_H

#include "runtime/submit.h"

/* Fails if the flag is set. */
bool mk_check_interruption(const mk_context *context, mk_error *error);
/* These return at once if the context has no flag. */
bool mk_poll_until_mark(mk_queue *queue, void *mark, mk_error *error);
bool mk_poll_until_idle(mk_queue *queue, mk_error *error);
/* Before a command for which the driver may wait. It also keeps the queue short, so that little is left to run. */
bool mk_poll_before(mk_queue *queue, const mk_command *command, mk_error *error);

#endif
