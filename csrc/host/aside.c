/* Runs a launch on the host's processor, on copies of the device's memory. */
#include "host/aside.h"

typedef struct {
    mk_region region; /* all that the arguments cover of one storage */
    mk_storage *copy;
} span;

typedef MK_LIST(span) spans;

static span *span_of(spans *all, const mk_storage *storage) {
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].region.storage == storage) return &all->items[i];
    return NULL;
}

static bool cover(spans *all, mk_region region, mk_error *error) {
    span *known = span_of(all, region.storage);
    if (!known) return MK_PUSH(all, error, (span){region, NULL});
    mk_region *own = &known->region;
    size_t end = MK_MAX(own->offset + own->size, region.offset + region.size);
    own->offset = MK_MIN(own->offset, region.offset);
    own->size = end - own->offset;

    return true;
}

bool mk_launch_aside(mk_kernel *kernel, mk_queue *host, const mk_space *space, mk_argument *arguments, mk_array *room,
                     mk_error *error) {
    spans all = {0};
    for (size_t i = 0; i < kernel->parameter_count; i++)
        if (mk_takes_array(&kernel->parameters[i]))
            cover(&all, mk_array_region(arguments[i].array, true, false), error);
    for (span *s = all.items; s < all.items + all.count && !error->status; s++)
        if ((s->copy = mk_storage_new(host, s->region.size, error)))
            mk_storage_read(s->region.storage, s->region.offset, s->region.size, s->copy->buffer.handle, error);
    for (size_t i = 0; i < kernel->parameter_count && !error->status; i++) {
        if (!mk_takes_array(&kernel->parameters[i])) continue;
        room[i] = *arguments[i].array;
        const span *s = span_of(&all, room[i].storage);
        room[i].storage = s->copy;
        room[i].offset -= (int64_t)(s->region.offset / room[i].type->size);
        arguments[i].array = &room[i];
    }
    bool has_run = !error->status && kernel->launch(kernel, host, space, arguments, error);
    for (span *s = all.items; s < all.items + all.count; s++) {
        /* Only a launch shows which parameters are written. */
        bool is_written = false;
        for (size_t i = 0; i < kernel->parameter_count && has_run; i++)
            is_written |= mk_takes_array(&kernel->parameters[i]) && room[i].storage == s->copy &&
                          kernel->parameters[i].is_written;
        if (is_written && !error->status)
            mk_storage_write(s->region.storage, s->region.offset, s->region.size, s->copy->buffer.handle, error);
        mk_storage_release(s->copy);
    }
    mk_free(all.items);
    return !error->status && mk_queue_wait(host, error);
}
