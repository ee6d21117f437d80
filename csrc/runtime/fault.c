#include "runtime/fault.h"

#include <string.h>

#include "runtime/submit.h"

struct mk_fault_sites {
    size_t references, count;
    int32_t ticket; /* its position among the queue's watched, from 1; 0 if it is not there */
    mk_arena strings;
    const char *kernel;
    mk_site sites[];
};

struct mk_faults {
    mk_storage *record;
    MK_LIST(mk_fault_sites *) watched;
};

static const char *keep(mk_fault_sites *owner, const char *string, mk_error *error) {
    return string ? mk_arena_string(&owner->strings, string, strlen(string), error) : NULL;
}

mk_fault_sites *mk_fault_sites_new(const char *kernel, const mk_site *sites, size_t count, mk_error *error) {
    mk_fault_sites *own = mk_allocate(sizeof *own + count * sizeof *sites, error);
    if (!own) return NULL;
    own->references = 1;
    own->count = count;
    own->kernel = keep(own, kernel, error);
    for (size_t i = 0; i < count; i++) {
        own->sites[i] = sites[i];
        own->sites[i].subject = keep(own, sites[i].subject, error);
    }
    if (!error->status) return own;
    mk_fault_sites_release(own);
    return NULL;
}

void mk_fault_sites_release(mk_fault_sites *sites) {
    if (!sites || --sites->references) return;
    mk_arena_free(&sites->strings);
    mk_free(sites);
}

static bool clear(mk_storage *record, mk_error *error) {
    return mk_storage_fill(record, 0, record->size, &(int32_t){0}, sizeof(int32_t), error);
}

static bool open_record(mk_queue *queue, mk_error *error) {
    mk_storage *record = mk_storage_new_internal(queue, MK_RECORD_WORDS * sizeof(int32_t), error);
    if (record && clear(record, error)) queue->faults = mk_allocate(sizeof *queue->faults, error);
    if (queue->faults)
        queue->faults->record = record;
    else
        mk_storage_release(record);
    return queue->faults;
}

mk_storage *mk_fault_watch(mk_queue *queue, mk_fault_sites *sites, int32_t *ticket, mk_error *error) {
    if (!queue->faults && !open_record(queue, error)) return NULL;
    if (!sites->ticket) {
        if (!MK_PUSH(&queue->faults->watched, error, sites)) return NULL;
        sites->references++;
        sites->ticket = (int32_t)queue->faults->watched.count;
    }
    *ticket = sites->ticket;
    return queue->faults->record;
}

static void describe(const struct mk_faults *faults, const int32_t *record, mk_error *error) {
    size_t ticket = (uint32_t)record[MK_RECORD_TICKET], number = (uint32_t)record[MK_RECORD_SITE];
    const mk_fault_sites *owner = ticket <= faults->watched.count ? faults->watched.items[ticket - 1] : NULL;
    if (!owner || number >= owner->count) {
        mk_fail(error, "an unchecked kernel wrote outside its arrays");
        return;
    }
    const mk_site *site = &owner->sites[number];
    long long index, extent;
    memcpy(&index, &record[MK_RECORD_INDEX], sizeof index);
    memcpy(&extent, &record[MK_RECORD_EXTENT], sizeof extent);
    const char *name = site->subject ? site->subject : "an array";
    if (site->kind == MK_SITE_OTHER)
        mk_fail(error, "%s", site->subject);
    else if (site->dimension)
        mk_fail(error, "index %lld is out of range for dimension %d of '%s' (extent %lld, counted from %d)", index,
                site->dimension, name, extent, site->origin);
    else
        mk_fail(error, "index %lld is out of range for '%s' (extent %lld, counted from %d)", index, name, extent,
                site->origin);
    mk_error_prefix(error, "kernel '%s': ", owner->kernel);
    if (site->location.file) mk_error_prefix(error, "%s:%d: ", site->location.file, site->location.line);
}

static void stop_watching(struct mk_faults *faults) {
    while (faults->watched.count) {
        mk_fault_sites *sites = faults->watched.items[--faults->watched.count];
        sites->ticket = 0;
        mk_fault_sites_release(sites);
    }
}

bool mk_fault_collect(mk_queue *queue, mk_error *error) {
    struct mk_faults *faults = queue->faults;
    if (!faults || !faults->watched.count) return true;
    int32_t record[MK_RECORD_WORDS];
    if (!mk_storage_read(faults->record, 0, sizeof record, record, error)) return false;
    if (record[MK_RECORD_TICKET]) {
        if (!clear(faults->record, error)) return false;
        describe(faults, record, error);
    }
    stop_watching(faults);
    return !record[MK_RECORD_TICKET];
}

void mk_faults_free(mk_queue *queue) {
    if (!queue->faults) return;
    stop_watching(queue->faults);
    mk_storage_release(queue->faults->record);
    mk_free(queue->faults->watched.items);
    mk_free(queue->faults);
    queue->faults = NULL;
}
