/* Points in a queue, for waiting and for timing by the device's own clock. */
#ifndef MK_RUNTIME_EVENT_H
#define MK_RUNTIME_EVENT_H

#include "runtime/context.h"

/* Starts zeroed, and keeps its context alive. */
typedef struct {
    mk_queue *queue; /* NULL once closed */
    void *mark;
} mk_event;

/* Marks the end of the work submitted so far. */
bool mk_event_record(mk_event *event, mk_queue *queue, mk_error *error);
void mk_event_close(mk_event *event);

bool mk_event_poll(const mk_event *event, bool *is_done, mk_error *error);
/* Fails with a kernel's fault. */
bool mk_event_wait(const mk_event *event, mk_error *error);
/* Waits for two events of one queue, and leaves faults where they are. */
bool mk_event_since(const mk_event *event, const mk_event *start, double *seconds, mk_error *error);

#endif
