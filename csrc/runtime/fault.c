#include "runtime/fault.h"

#include <string.h>

#include "runtime/submit.h"

struct mk_fault_sites {
    size_t references, count;
    int32_t ticket; /* 0 until it is first watched */
    bool is_watched;
    mk_arena strings;
    const char *kernel;
    mk_site sites[];
};

struct mk_faults {
    mk_storage *record;
    MK_LIST(mk_fault_sites *) watched;
    int32_t last_ticket;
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

void mk_fault_sites_retain(mk_fault_sites *sites) {
    sites->references++;
}

void mk_fault_sites_release(mk_fault_sites *sites) {
    if (!sites || --sites->references) return;
    mk_arena_free(&sites->strings);
    mk_free(sites);
}

static bool clear(mk_storage *record, mk_error *error) {
    return mk_storage_fill(record, 0, record->size, &(int32_t){0}, sizeof(int32_t), error);
}

static mk_storage *new_record(mk_queue *queue, mk_error *error) {
    mk_capture *capture = mk_swap_capture(queue->context, NULL);
    mk_storage *record = mk_storage_new_internal(queue, MK_RECORD_WORDS * sizeof(int32_t), error);
    if (record) record->is_fault_record = true;
    bool ok = record && clear(record, error);
    mk_swap_capture(queue->context, capture);
    if (ok) return record;
    mk_storage_release(record);
    return NULL;
}

static bool open_record(mk_queue *queue, mk_error *error) {
    mk_storage *record = new_record(queue, error);
    if (record) queue->faults = mk_allocate(sizeof *queue->faults, error);
    if (queue->faults)
        queue->faults->record = record;
    else
        mk_storage_release(record);
    return queue->faults;
}

mk_storage *mk_fault_watch(mk_queue *queue, mk_fault_sites *sites, int32_t *ticket, mk_error *error) {
    if (!queue->faults && !open_record(queue, error)) return NULL;
    if (!sites->is_watched) {
        if (!MK_PUSH(&queue->faults->watched, error, sites)) return NULL;
        mk_fault_sites_retain(sites);
        sites->is_watched = true;
        if (!sites->ticket) sites->ticket = queue->faults->last_ticket = queue->faults->last_ticket % INT32_MAX + 1;
    }
    *ticket = sites->ticket;
    return queue->faults->record;
}

bool mk_fault_describe(const mk_fault_sites *sites, const int32_t words[static MK_RECORD_WORDS], mk_error *error) {
    size_t number = (uint32_t)words[MK_RECORD_SITE];
    if (!sites || number >= sites->count) return mk_fail(error, "an unchecked kernel wrote outside its arrays");
    const mk_site *site = &sites->sites[number];
    long long index, extent;
    memcpy(&index, &words[MK_RECORD_INDEX], sizeof index);
    memcpy(&extent, &words[MK_RECORD_EXTENT], sizeof extent);
    const char *name = site->subject ? site->subject : "an array";
    if (site->kind == MK_SITE_OTHER)
        mk_fail(error, "%s", site->subject);
    else if (site->dimension)
        mk_fail(error, "index %lld is out of range for dimension %d of '%s' (extent %lld, counted from %d)", index,
                site->dimension, name, extent, site->origin);
    else
        mk_fail(error, "index %lld is out of range for '%s' (extent %lld, counted from %d)", index, name, extent,
                site->origin);
    mk_error_prefix(error, "kernel '%s': ", sites->kernel);
    if (site->location.file) mk_error_prefix(error, "%s:%d: ", site->location.file, site->location.line);
    return false;
}

static const mk_fault_sites *holder_of(const struct mk_faults *faults, int32_t ticket) {
    for (size_t i = 0; i < faults->watched.count; i++)
        if (faults->watched.items[i]->ticket == ticket) return faults->watched.items[i];
    return NULL;
}

static void stop_watching(struct mk_faults *faults) {
    while (faults->watched.count) {
        mk_fault_sites *sites = faults->watched.items[--faults->watched.count];
        sites->is_watched = false;
        mk_fault_sites_release(sites);
    }
}

bool mk_has_watched_checks(const mk_queue *queue) {
    return queue->faults && queue->faults->watched.count;
}

bool mk_fault_collect(mk_queue *queue, mk_error *error) {
    if (!mk_has_watched_checks(queue)) return true;
    struct mk_faults *faults = queue->faults;
    int32_t record[MK_RECORD_WORDS];
    if (!mk_storage_read(faults->record, 0, sizeof record, record, error)) return false;
    if (record[MK_RECORD_TICKET]) {
        if (!clear(faults->record, error)) return false;
        mk_fault_describe(holder_of(faults, record[MK_RECORD_TICKET]), record, error);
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
