#include "runtime/profile.h"

#include <string.h>

#include "runtime/backend.h"

enum { MOST_UNREAD = 4096 }; /* each holds two of the driver's events */

void mk_span_free(mk_span *span, const mk_queue *queue) {
    if (span->start) queue->device->backend->free_mark(queue->stream, span->start);
    if (span->end) queue->device->backend->free_mark(queue->stream, span->end);
    *span = (mk_span){0};
}

bool mk_span_run(mk_span *span, mk_queue *queue, const mk_command *command, mk_error *error) {
    const mk_backend *backend = queue->device->backend;
    if ((span->start = backend->mark(queue->stream, true, error)) &&
        mk_run_command(backend, queue->stream, command, error) &&
        (span->end = backend->mark(queue->stream, true, error)))
        return true;
    mk_span_free(span, queue);
    return false;
}

bool mk_span_end(mk_span *span, mk_queue *queue, void *origin, double *seconds, double *since, mk_error *error) {
    const mk_backend *backend = queue->device->backend;
    bool is_reached;
    bool ok = backend->reach(queue->stream, span->end, true, &is_reached, error) &&
              backend->elapsed(queue->stream, span->start, span->end, seconds, error) &&
              (!origin || backend->elapsed(queue->stream, origin, span->start, since, error));
    mk_span_free(span, queue);
    return ok;
}

mk_sample mk_sample_of(const mk_command *command) {
    static const char *const names[] = {
        [MK_COMMAND_COPY] = "copy",   [MK_COMMAND_FILL] = "fill", [MK_COMMAND_READ] = "read",
        [MK_COMMAND_WRITE] = "write", [MK_COMMAND_MAP] = "map",   [MK_COMMAND_UNMAP] = "unmap"};
    if (command->kind == MK_COMMAND_LAUNCH) return (mk_sample){command->launch->name, "kernel", .bytes = 0};
    if (command->kind == MK_COMMAND_CALL) return (mk_sample){command->call->name, "kernel", .bytes = 0};
    bool has_rows = command->kind == MK_COMMAND_READ || command->kind == MK_COMMAND_WRITE;
    return (mk_sample){names[command->kind], "transfer",
                       .bytes =
                           has_rows ? command->transfer->rows * command->transfer->row_size : command->regions->size};
}

bool mk_profile_add(mk_profile *profile, mk_sample sample, mk_error *error) {
    const mk_word *name = mk_words_intern(&profile->names, sample.name, strlen(sample.name), error);
    if (name) sample.name = name->string;
    return name && MK_PUSH(&profile->samples, error, sample);
}

/* A mark whose time on the host's clock is known. */
static const struct mk_origin *origin_of(mk_profile *profile, mk_queue *queue, mk_error *error) {
    for (size_t i = 0; i < profile->origins.count; i++)
        if (profile->origins.items[i].queue == queue) return &profile->origins.items[i];
    const mk_backend *backend = queue->device->backend;
    double time = mk_now() - profile->began; /* the queue is idle, and this thread may be slow to wake */
    void *mark = backend->mark(queue->stream, true, error);
    if (!mark) return NULL;
    bool is_reached;
    if (backend->reach(queue->stream, mark, true, &is_reached, error) &&
        MK_PUSH(&profile->origins, error, (struct mk_origin){queue, mark, time}))
        return &profile->origins.items[profile->origins.count - 1];
    backend->free_mark(queue->stream, mark);
    return NULL;
}

bool mk_profile_run(mk_profile *profile, mk_queue *queue, const mk_command *command, mk_error *error) {
    if (command->kind == MK_COMMAND_UNMAP ||
        (!mk_is_launch(command) && (!command->regions->size || command->regions->storage->is_fault_record)))
        return mk_run_command(queue->device->backend, queue->stream, command, error);
    mk_sample sample = mk_sample_of(command);
    sample.queue = queue;
    if ((profile->samples.count - profile->read >= MOST_UNREAD && !mk_profile_read(profile, error)) ||
        !origin_of(profile, queue, error) || !mk_profile_add(profile, sample, error))
        return false;
    if (mk_span_run(&profile->samples.items[profile->samples.count - 1].span, queue, command, error)) return true;
    profile->samples.count--;
    return false;
}

bool mk_profile_read(mk_profile *profile, mk_error *error) {
    while (profile->read < profile->samples.count) {
        mk_sample *sample = &profile->samples.items[profile->read++];
        if (!sample->span.start) continue;
        const struct mk_origin *origin = origin_of(profile, sample->queue, error);
        if (!mk_span_end(&sample->span, sample->queue, origin->mark, &sample->seconds, &sample->start, error))
            return false;
        sample->start += origin->time;
    }
    return true;
}

void mk_profile_free(mk_profile *profile) {
    for (size_t i = profile->read; i < profile->samples.count; i++)
        mk_span_free(&profile->samples.items[i].span, profile->samples.items[i].queue);
    for (size_t i = 0; i < profile->origins.count; i++)
        mk_span_free(&(mk_span){profile->origins.items[i].mark, NULL}, profile->origins.items[i].queue);
    mk_free(profile->samples.items);
    mk_free(profile->origins.items);
    mk_words_free(&profile->names);
    *profile = (mk_profile){0};
}
