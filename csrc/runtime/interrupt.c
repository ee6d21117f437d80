#include "runtime/interrupt.h"

#include <sched.h>
#include <time.h>

#include "runtime/backend.h"

enum { MOST_AHEAD = 256 }; /* commands: fewer than any driver takes before it blocks */
static const double SPIN_SECONDS = 1e-3, LONGEST_NAP = 5e-3;

bool mk_check_interruption(const mk_context *context, mk_error *error) {
    return !context->interruption || !*context->interruption || mk_fail(error, "interrupted!");
}

/* Each nap is a small share of the time so far, and so is the delay that it adds. */
bool mk_poll_until_mark(mk_queue *queue, void *mark, mk_error *error) {
    if (!queue->context->interruption) return true;
    bool is_reached;
    for (double start = mk_now(); queue->device->backend->reach(queue->stream, mark, false, &is_reached, error);) {
        if (is_reached) return true;
        if (!mk_check_interruption(queue->context, error)) return false;
        double waited = mk_now() - start;
        if (waited < SPIN_SECONDS)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = (long)(MK_MIN(waited / 64, LONGEST_NAP) * 1e9)}, NULL);
    }
    return false;
}

bool mk_poll_until_idle(mk_queue *queue, mk_error *error) {
    const mk_backend *backend = queue->device->backend;
    if (!queue->context->interruption || backend->is_synchronous || queue->finished == queue->commands) return true;
    void *mark = backend->mark(queue->stream, false, error);
    if (!mark) return false;
    bool ok = mk_poll_until_mark(queue, mark, error) && backend->wait(queue->stream, error);
    backend->free_mark(queue->stream, mark);
    if (ok) queue->finished = queue->commands;
    return ok;
}

bool mk_poll_before(mk_queue *queue, const mk_command *command, mk_error *error) {
    bool waits =
        command->kind == MK_COMMAND_READ || command->kind == MK_COMMAND_MAP ||
        (command->kind == MK_COMMAND_WRITE && command->regions->size > queue->device->backend->largest_pattern);
    bool is_far_ahead = command->kind != MK_COMMAND_UNMAP && queue->commands - queue->finished >= MOST_AHEAD;
    return !(waits || is_far_ahead) || mk_poll_until_idle(queue, error);
}
