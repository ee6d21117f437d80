#include "poly/replay.h"

#include <string.h>

#include "host/run.h"
#include "runtime/backend.h"

enum { FEWEST_LAUNCHES = 32, MOST_LAUNCHES = 1 << 16 };

static void describe_call(mk_text *call, const mk_kernel *function, const mk_argument *arguments) {
    mk_text_truncate(call, 0);
    mk_text_append(call, (const char *)&function, sizeof function);
    for (size_t i = 0; i < function->parameter_count; i++) {
        if (!mk_takes_array(&function->parameters[i])) {
            mk_text_append(call, arguments[i].value, function->parameters[i].type->size);
            continue;
        }
        const mk_array *array = arguments[i].array;
        mk_text_append(call, (const char *)&array->storage, sizeof array->storage);
        mk_text_append(call, (const char *)&array->offset, sizeof array->offset);
        mk_text_append(call, (const char *)array->shape, (size_t)array->rank * sizeof *array->shape);
        mk_text_append(call, (const char *)array->strides, (size_t)array->rank * sizeof *array->strides);
    }
}

/* NULL if that fails, and then nothing has run. */
static mk_recording *record(mk_kernel *function, mk_queue *queue, const mk_space *space, const mk_argument *arguments) {
    mk_error error = {0};
    for (size_t i = 0; i < function->parameter_count; i++) {
        mk_region region =
            mk_takes_array(&function->parameters[i]) ? mk_array_region(arguments[i].array, true, true) : (mk_region){0};
        if (region.storage) mk_spare_readers(&region, false, &error);
    }
    mk_recording *recording = error.status ? NULL : mk_recording_begin(queue->context, &error);
    if (recording) {
        function->launch(function, queue, space, arguments, &error);
        mk_recording_end(recording);
    }
    bool has_failed = error.status;
    if (has_failed) mk_recording_free(recording);
    mk_error_clear(&error);
    return has_failed ? NULL : recording;
}

bool mk_replay_launch(mk_replay *replay, mk_kernel *function, mk_queue *queue, const mk_space *space,
                      const mk_argument *arguments, mk_error *error) {
    mk_context *context = queue->context;
    if (context->capture || !queue->device->backend->new_graph)
        return function->launch(function, queue, space, arguments, error);
    describe_call(&replay->call, function, arguments);
    bool is_repeat = !replay->call.failed && replay->call.length == replay->latest.length &&
                     !memcmp(replay->call.data, replay->latest.data, replay->call.length);
    if (!is_repeat) {
        mk_recording_free(replay->recording);
        *replay = (mk_replay){replay->latest, replay->call, false, NULL};
    }
    if (replay->is_worth_it && !replay->recording) replay->recording = record(function, queue, space, arguments);
    if (replay->recording) return mk_recording_replay(replay->recording, 1, error);
    uint64_t launches = context->stats.launches;
    bool has_run = function->launch(function, queue, space, arguments, error);
    launches = context->stats.launches - launches;
    replay->is_worth_it = has_run && !is_repeat && !mk_host_has_waited(function) && launches >= FEWEST_LAUNCHES &&
                          launches <= MOST_LAUNCHES;
    return has_run;
}

void mk_replay_forget(mk_replay *replay) {
    mk_recording_free(replay->recording);
    mk_text_free(&replay->call);
    mk_text_free(&replay->latest);
    *replay = (mk_replay){0};
}
