/* A program comes from the memory cache, else the disk cache, else the compiler. No lock is held while one is built,
 * so two threads may build the same text, and each gets a program that works. */
#include "runtime/program.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "runtime/backend.h"
#include "runtime/cache.h"

struct mk_program {
    atomic_size_t references;
    const mk_device *device;
    mk_cache_key key;
    void *module;
    char *notes;
};

enum { REMEMBERED = 256 };

static pthread_mutex_t recent_lock = PTHREAD_MUTEX_INITIALIZER;
static mk_program *recent[REMEMBERED]; /* the most recently used first; each holds a reference */

static mk_program *retain(mk_program *program) {
    atomic_fetch_add(&program->references, 1);
    return program;
}

void mk_program_release(mk_program *program) {
    if (!program || atomic_fetch_sub(&program->references, 1) > 1) return;
    if (program->module) program->device->backend->unload(program->device, program->module);
    mk_free(program->notes);
    mk_free(program);
}

/* Moves the programs before `place` along, over the one there. */
static void put_first(mk_program *program, size_t place) {
    memmove(recent + 1, recent, place * sizeof(mk_program *));
    recent[0] = program;
}

static mk_program *recall(const mk_device *device, mk_cache_key key) {
    mk_program *found = NULL;
    pthread_mutex_lock(&recent_lock);
    for (size_t i = 0; i < REMEMBERED && recent[i] && !found; i++) {
        if (recent[i]->device != device || memcmp(&recent[i]->key, &key, sizeof key) != 0) continue;
        found = retain(recent[i]);
        put_first(found, i);
    }
    pthread_mutex_unlock(&recent_lock);
    return found;
}

static void remember(mk_program *program) {
    pthread_mutex_lock(&recent_lock);
    mk_program *oldest = recent[REMEMBERED - 1];
    put_first(retain(program), REMEMBERED - 1);
    pthread_mutex_unlock(&recent_lock);
    mk_program_release(oldest);
}

void mk_forget_programs(const mk_device *device) {
    mk_program *dropped[REMEMBERED];
    size_t kept = 0, count = 0;
    pthread_mutex_lock(&recent_lock);
    for (size_t i = 0; i < REMEMBERED && recent[i]; i++) {
        mk_program *program = recent[i];
        recent[i] = NULL;
        *(program->device == device ? &dropped[count++] : &recent[kept++]) = program;
    }
    pthread_mutex_unlock(&recent_lock);
    while (count) mk_program_release(dropped[--count]);
}

/* Errs towards true: a comment or a spliced line may stand between the `#` and the word. */
bool mk_source_includes_files(const mk_source *source, const mk_device *device) {
    static const char word[] = "include";
    if (strstr(source->options, word)) return true;
    bool has_plain_headers = device->target.dialect == MK_DIALECT_C && !strstr(source->options, "-I");
    for (const char *at = strstr(source->text, word); at; at = strstr(at + 1, word)) {
        const char *before = at, *after = at + strlen(word);
        while (before > source->text && strchr(" \t\r\n\\", before[-1])) before--;
        if (before == source->text || !strchr("#/_", before[-1])) continue;
        after += strspn(after, " \t");
        if (!has_plain_headers || after[0] != '<' || after[1] == '/') return true;
    }
    return false;
}

/* An entry is the notes, a NUL and the binary. One that the driver refuses is a miss. */
static bool load(mk_program *program, const mk_source *source) {
    mk_text entry = {0};
    if (!mk_cache_read(program->key, &entry)) return false;
    mk_error refusal = {0};
    size_t start = strlen(entry.data) + 1;
    char *notes = start < entry.length ? mk_duplicate(entry.data, &refusal) : NULL;
    if (notes)
        program->module =
            program->device->backend->load(program->device, source, entry.data + start, entry.length - start, &refusal);
    if (program->module)
        program->notes = notes;
    else
        mk_free(notes);
    mk_error_clear(&refusal);
    mk_text_free(&entry);
    return program->module;
}

static void store(const mk_program *program, const mk_text *binary) {
    mk_text entry = {0};
    mk_text_append(&entry, program->notes, strlen(program->notes) + 1);
    mk_text_append(&entry, binary->data, binary->length);
    if (!entry.failed) mk_cache_write(program->key, entry.data, entry.length);
    mk_text_free(&entry);
}

static bool build(mk_program *program, mk_context *context, const mk_source *source, bool is_cached, mk_error *error) {
    const mk_device *device = program->device;
    mk_log(context, "compile %s for %s%s%s:\n%s", source->name, device->selector, *source->options ? " with " : "",
           source->options, source->text);
    double start = mk_now();
    mk_products products = {.wants_binary = is_cached && mk_cache_prepare(program->key)};
    context->stats.compiles++;
    program->module = device->backend->build(device, source, &products, error);
    program->notes = mk_text_take(&products.notes, error);
    bool ok = program->module && program->notes;
    if (ok && products.wants_binary && products.binary.length && !products.binary.failed)
        store(program, &products.binary);
    mk_text_free(&products.binary);
    if (ok) mk_log(context, "compiled %s in %.0f ms", source->name, (mk_now() - start) * 1e3);
    return ok;
}

mk_program *mk_program_from(mk_queue *queue, const mk_source *source, mk_error *error) {
    const mk_device *device = queue->device;
    const char *parts[] = {device->backend->identity(device), source->text, source->options,
                           source->cuda_kernel ? source->cuda_kernel : ""};
    mk_cache_key key = mk_cache_key_of(parts, MK_COUNT(parts));
    bool is_cached = !mk_source_includes_files(source, device);
    mk_program *program = is_cached ? recall(device, key) : NULL;
    if (program) return program;

    program = mk_allocate(sizeof *program, error);
    if (!program) return NULL;
    atomic_init(&program->references, 1);
    program->device = device;
    program->key = key;
    if (is_cached && load(program, source)) {
        mk_log(queue->context, "load %s for %s from the disk cache", source->name, device->selector);
    } else if (!build(program, queue->context, source, is_cached, error)) {
        mk_program_release(program);
        return NULL;
    }
    if (is_cached) remember(program);
    return program;
}

mk_program *mk_program_get(mk_queue *queue, const char *name, const char *text, const char *options, mk_error *error) {
    return mk_program_from(queue, &(mk_source){.name = name, .text = text, .options = options ? options : ""}, error);
}

const char *mk_program_notes(const mk_program *program) {
    return program->notes;
}

mk_entry *mk_program_entry(mk_program *program, mk_queue *queue, const char *name, mk_error *error) {
    if (!program) return NULL;
    mk_entry_head *head = queue->device->backend->new_entry(queue->device, program->module, name, error);
    if (!head) return NULL;
    head->program = retain(program);
    head->references = 1;
    head->digest = program->key.low ^ mk_cache_key_of(&name, 1).low;
    return &head->entry;
}

typedef struct {
    mk_entry_head head;
    pthread_mutex_t lock; /* held while it is compiled */
    _Atomic(mk_entry *) real;
    mk_queue *queue;
    mk_source source;
    const char *symbol;
    mk_arena strings;
} promise;

static const char *keep_string(promise *own, const char *string, mk_error *error) {
    return mk_arena_string(&own->strings, string, strlen(string), error);
}

mk_entry *mk_promise_entry(mk_queue *queue, const mk_source *source, const char *symbol, mk_error *error) {
    promise *own = mk_allocate(sizeof *own, error);
    if (!own) return NULL;
    own->head = (mk_entry_head){{.largest_group = queue->device->largest_group, .is_promise = true}, .references = 1};
    own->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    own->queue = queue;
    own->source.name = keep_string(own, source->name, error);
    own->source.text = keep_string(own, source->text, error);
    own->source.options = keep_string(own, source->options, error);
    own->symbol = keep_string(own, symbol, error);
    if (!error->status) return &own->head.entry;
    mk_entry_release(&own->head.entry);
    return NULL;
}

mk_entry *mk_promised_entry(mk_entry *entry) {
    return ((promise *)entry)->real;
}

mk_entry *mk_keep_promise(mk_entry *entry, mk_error *error) {
    promise *own = (promise *)entry;
    pthread_mutex_lock(&own->lock);
    if (!own->real) {
        mk_program *program = mk_program_from(own->queue, &own->source, error);
        own->real = mk_program_entry(program, own->queue, own->symbol, error);
        mk_program_release(program);
    }
    pthread_mutex_unlock(&own->lock);
    return own->real;
}

void mk_entry_retain(mk_entry *entry) {
    ((mk_entry_head *)entry)->references++;
}

void mk_entry_release(mk_entry *entry) {
    mk_entry_head *head = (mk_entry_head *)entry;
    if (!head || --head->references) return;
    if (entry->is_promise) {
        mk_entry_release(mk_promised_entry(entry));
        mk_arena_free(&((promise *)entry)->strings);
        mk_free(entry);
        return;
    }
    mk_program *program = head->program;
    program->device->backend->free_entry(head);
    mk_program_release(program);
}
