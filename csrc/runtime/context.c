#include "runtime/context.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#include "runtime/backend.h"
#include "runtime/fault.h"
#include "runtime/interrupt.h"
#include "runtime/learn.h"
#include "runtime/mapping.h"
#include "runtime/window.h"

mk_context *mk_context_new(mk_error *error) {
    mk_context *context = mk_allocate(sizeof *context, error);
    return context ? mk_context_retain(context) : NULL;
}

mk_context *mk_context_retain(mk_context *context) {
    context->references++;
    return context;
}

static void free_queue(mk_queue *queue) {
    mk_lessons_free(queue);
    mk_faults_free(queue);
    mk_windows_free(queue);
    mk_staging_free(queue);
    mk_pool_free(queue);
    queue->device->backend->close(queue->stream);
    if (queue->is_adopted) {
        mk_forget_programs(queue->device);
        queue->device->backend->disown((mk_device *)queue->device);
    }
    mk_free(queue);
}

void mk_context_release(mk_context *context) {
    if (--context->references) return;
    if (context->fusion) context->end_fusion(context);
    while (context->queues) {
        mk_queue *next = context->queues->next;
        free_queue(context->queues);
        context->queues = next;
    }
    mk_types_free(&context->types);
    mk_free(context);
}

bool mk_may_use(const mk_context *context, const mk_device *device) {
    return !context->forbids_c || device->backend != &mk_c_backend;
}

bool mk_check_may_use(const mk_context *context, const mk_device *device, mk_error *error) {
    return mk_may_use(context, device) || mk_fail(error, "this application forbids the `c` device");
}

const mk_device *mk_context_find(const mk_context *context, const char *selector, mk_error *error) {
    for (const mk_queue *queue = context->queues; queue; queue = queue->next)
        if (queue->is_adopted && !strcmp(queue->device->selector, selector)) return queue->device;
    return mk_device_find(selector, error);
}

mk_queue *mk_context_adopt(mk_context *context, const mk_backend *backend, void *native, mk_error *error) {
    mk_device *device;
    mk_queue *queue = mk_allocate(sizeof *queue, error);
    void *stream = queue ? backend->adopt(native, &device, error) : NULL;
    if (!stream) {
        mk_free(queue);
        return NULL;
    }
    int number = 1;
    for (const mk_queue *other = context->queues; other; other = other->next) number += other->is_adopted;
    device->backend = backend;
    snprintf(device->selector, sizeof device->selector, "%s:host%d", backend->name, number);
    *queue = (mk_queue){device, context, .stream = stream, .is_adopted = true, .next = context->queues};
    return context->queues = queue;
}

mk_queue *mk_context_queue(mk_context *context, const mk_device *device, mk_error *error) {
    if (!device || !mk_check_may_use(context, device, error)) return NULL;
    for (mk_queue *queue = context->queues; queue; queue = queue->next)
        if (queue->device == device) return queue;
    mk_queue *queue = mk_allocate(sizeof *queue, error);
    void *stream = queue ? device->backend->open(device, error) : NULL;
    if (!stream) {
        mk_free(queue);
        return NULL;
    }
    *queue = (mk_queue){.device = device, .context = context, .stream = stream, .next = context->queues};
    return context->queues = queue;
}

mk_queue *mk_context_default_queue(mk_context *context, mk_error *error) {
    if (!context->default_queue) context->default_queue = mk_context_queue(context, mk_device_preferred(error), error);
    return context->default_queue;
}

static bool wait_for_stream(mk_queue *queue, mk_error *error) {
    if (!mk_poll_until_idle(queue, error)) return false;
    queue->finished = queue->commands;
    return queue->device->backend->wait(queue->stream, error);
}

bool mk_queue_wait(mk_queue *queue, mk_error *error) {
    return mk_refuse_in_capture(queue->context, "waiting", error) && wait_for_stream(queue, error) &&
           mk_fault_collect(queue, error);
}

bool mk_context_finish_tasks(mk_context *context, const char *deed, mk_error *error) {
    return mk_refuse_in_capture(context, deed, error) &&
           (!context->tasks || context->task_hooks->finish(context, false, error));
}

/* Only one fault can be reported, so those of later queues stay for the next wait. */
bool mk_context_wait(mk_context *context, mk_error *error) {
    if (!mk_refuse_in_capture(context, "waiting", error)) return false;
    bool ok = !context->tasks || context->task_hooks->finish(context, true, error);
    for (mk_queue *queue = context->queues; queue; queue = queue->next) ok &= wait_for_stream(queue, error);
    for (mk_queue *queue = context->queues; queue && ok; queue = queue->next) ok = mk_fault_collect(queue, error);
    return ok;
}

void mk_log(const mk_context *context, const char *format, ...) {
    if (!context->log) return;
    mk_text message = {0};
    va_list arguments;
    va_start(arguments, format);
    mk_text_vformat(&message, format, arguments);
    va_end(arguments);
    context->log(context->log_data, mk_text_string(&message));
    mk_text_free(&message);
}

double mk_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
