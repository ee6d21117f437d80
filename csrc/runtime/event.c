#include "runtime/event.h"

#include "runtime/backend.h"
#include "runtime/fault.h"
#include "runtime/interrupt.h"

bool mk_event_record(mk_event *event, mk_queue *queue, mk_error *error) {
    if (!mk_context_finish_tasks(queue->context, "timing", error)) return false;
    void *mark = queue->device->backend->mark(queue->stream, true, error);
    if (!mark) return false;
    *event = (mk_event){queue, mark};
    mk_context_retain(queue->context);
    return true;
}

void mk_event_close(mk_event *event) {
    mk_queue *queue = event->queue;
    if (!queue) return;
    queue->device->backend->free_mark(queue->stream, event->mark);
    *event = (mk_event){0};
    mk_context_release(queue->context);
}

bool mk_event_poll(const mk_event *event, bool *is_done, mk_error *error) {
    return event->queue->device->backend->reach(event->queue->stream, event->mark, false, is_done, error);
}

static bool reach(const mk_event *event, mk_error *error) {
    bool is_done;
    return mk_poll_until_mark(event->queue, event->mark, error) &&
           event->queue->device->backend->reach(event->queue->stream, event->mark, true, &is_done, error);
}

bool mk_event_wait(const mk_event *event, mk_error *error) {
    return reach(event, error) && mk_fault_collect(event->queue, error);
}

bool mk_event_since(const mk_event *event, const mk_event *start, double *seconds, mk_error *error) {
    return reach(start, error) && reach(event, error) &&
           event->queue->device->backend->elapsed(event->queue->stream, start->mark, event->mark, seconds, error);
}
