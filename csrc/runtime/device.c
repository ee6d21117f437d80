/* Finding devices. Each back end is started at most once, by the first thread that asks for it. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/backend.h"

typedef struct {
    const mk_backend *backend;
    pthread_mutex_t lock;
    bool is_started;
    mk_devices devices;
    mk_error absence; /* why there are none */
} roster;

/* In order of preference. */
static roster rosters[] = {{.backend = &mk_cuda_backend, .lock = PTHREAD_MUTEX_INITIALIZER},
                           {.backend = &mk_opencl_backend, .lock = PTHREAD_MUTEX_INITIALIZER},
                           {.backend = &mk_c_backend, .lock = PTHREAD_MUTEX_INITIALIZER}};

static const mk_devices *devices_of(roster *own) {
    pthread_mutex_lock(&own->lock);
    if (!own->is_started) {
        own->backend->discover(&own->devices, &own->absence);
        /* A want of memory may pass. An empty error reads as one. */
        own->is_started = own->devices.count || own->absence.status != MK_OUT_OF_MEMORY;
        if (!own->is_started) mk_error_clear(&own->absence);
        for (size_t i = 0; i < own->devices.count; i++) {
            mk_device *device = (mk_device *)own->devices.items[i];
            device->backend = own->backend;
            device->ordinal = (int)i;
            snprintf(device->selector, sizeof device->selector, "%s:%d", own->backend->name, (int)i + 1);
        }
    }
    pthread_mutex_unlock(&own->lock);
    return &own->devices;
}

/* The first GPU, else the first device. */
static const mk_device *best_of(roster *own) {
    const mk_devices *devices = devices_of(own);
    for (size_t i = 0; i < devices->count; i++)
        if (!devices->items[i]->target.is_cpu) return devices->items[i];
    return devices->count ? devices->items[0] : NULL;
}

static void describe(mk_text *text, roster *own) {
    const mk_devices *devices = devices_of(own);
    if (!devices->count) mk_text_format(text, "\n  %s: %s", own->backend->name, mk_error_message(&own->absence));
    for (size_t i = 0; i < devices->count; i++)
        mk_text_format(text, "\n  %s: %s", devices->items[i]->selector, devices->items[i]->name);
}

/* Lists what the `count` back ends from `first` have instead. */
static const mk_device *refuse(const char *selector, roster *first, size_t count, mk_error *error) {
    mk_text present = {0};
    for (size_t i = 0; i < count; i++) describe(&present, first + i);
    if (selector)
        mk_fail(error, "no device matches '%s':%s", selector, mk_text_string(&present));
    else
        mk_fail(error, "there is no device to run on:%s", mk_text_string(&present));
    mk_text_free(&present);
    return NULL;
}

const mk_device *mk_device_at(size_t index) {
    for (size_t i = 0; i < MK_COUNT(rosters); i++) {
        const mk_devices *devices = devices_of(&rosters[i]);
        if (index < devices->count) return devices->items[index];
        index -= devices->count;
    }
    return NULL;
}

const mk_device *mk_device_find(const char *selector, mk_error *error) {
    size_t length = strcspn(selector, ":");
    for (roster *own = rosters; own < rosters + MK_COUNT(rosters); own++) {
        if (strlen(own->backend->name) != length || strncmp(own->backend->name, selector, length) != 0) continue;
        const mk_devices *devices = devices_of(own);
        if (!selector[length] && devices->count) return best_of(own);
        for (size_t i = 0; i < devices->count; i++)
            if (!strcmp(devices->items[i]->selector, selector)) return devices->items[i];
        return refuse(selector, own, 1, error);
    }
    for (size_t i = 0; i < MK_COUNT(rosters) && *selector; i++) {
        const mk_devices *devices = devices_of(&rosters[i]);
        for (size_t j = 0; j < devices->count; j++)
            if (strcasestr(devices->items[j]->name, selector)) return devices->items[j];
    }
    return refuse(selector, rosters, MK_COUNT(rosters), error);
}

const mk_device *mk_device_preferred(mk_error *error) {
    const char *selector = getenv("MOONKERN_DEVICE");
    if (selector && *selector) {
        const mk_device *device = mk_device_find(selector, error);
        if (!device) mk_error_prefix(error, "MOONKERN_DEVICE: ");
        return device;
    }
    for (size_t i = 0; i < MK_COUNT(rosters); i++) {
        const mk_device *device = best_of(&rosters[i]);
        if (device) return device;
    }
    return refuse(NULL, rosters, MK_COUNT(rosters), error);
}
