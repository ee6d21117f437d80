/* The `c` back end: the host's own memory and cores. Every command has finished when it returns. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/c/compiler.h"
#include "runtime/c/pool.h"

enum { ALIGNMENT = 128, HUGE_PAGE = 2 << 20, LARGEST_GROUP = 1024, LOCAL_MEMORY = 256 << 10 };
/* Threads share a copy or a fill in pieces, each a whole number of patterns. */
enum { PIECE = 128 << 10, FEWEST_SHARED = 4 };

static mk_device host;
static char *host_identity;

typedef struct {
    mk_entry_head head;
    mk_range_work *run_groups; /* or else: */
    void (*function)(void *const *arguments);
    void (*set_threads)(int count); /* OpenMP's, for the calling thread; NULL if the function starts none */
} entry;

/* The lines of the first processor's description that decide what -march=native means. */
static void describe_processor(mk_text *identity) {
    static const char *const keys[] = {"vendor_id", "cpu family",      "model",    "model name", "flags",
                                       "Features",  "CPU implementer", "CPU part", "cpu",        "isa"};
    FILE *file = fopen("/proc/cpuinfo", "re");
    char line[8192];
    while (file && fgets(line, sizeof line, file) && *line != '\n') {
        char *value = strchr(line, ':');
        if (!value) continue;
        *value++ = '\0';
        line[strcspn(line, "\t")] = '\0';
        for (size_t i = 0; i < MK_COUNT(keys); i++)
            if (!strcmp(line, keys[i])) mk_text_add(identity, value);
        if (!strcmp(line, "model name"))
            snprintf(host.name, sizeof host.name, "C with OpenMP on%.*s", (int)strcspn(value, "\n"), value);
    }
    if (file) fclose(file);
}

static bool discover(mk_devices *found, mk_error *error) {
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    host = (mk_device){
        .name = "C with OpenMP",
        .target = {.dialect = MK_DIALECT_C,
                   .is_cpu = true,
                   .has_float64 = true,
                   .has_int64_atomics = true,
                   .passes_addresses = true},
        .compute_units = mk_pool_cores(),
        .memory = memory,
        .largest_allocation = memory,
        .local_memory = LOCAL_MEMORY,
        .constant_memory = memory,
        .parameter_bytes = 1 << 16,
        .largest_group = LARGEST_GROUP,
        .largest_local_size = {LARGEST_GROUP, LARGEST_GROUP, LARGEST_GROUP},
        .largest_grid = {INT64_MAX / LARGEST_GROUP, INT64_MAX / LARGEST_GROUP, INT64_MAX / LARGEST_GROUP},
    };
    mk_text identity = {0};
    describe_processor(&identity);
    if (mk_cc_find(&identity, error)) host_identity = mk_text_take(&identity, error);
    mk_text_free(&identity);
    return host_identity && MK_PUSH(found, error, &host);
}

static const char *identity_of(const mk_device *device) {
    (void)device;
    return host_identity;
}

static void *open_stream(const mk_device *device, mk_error *error) {
    (void)error;
    return (void *)device; /* there is nothing to queue */
}

static void close_stream(void *stream) {
    (void)stream;
}

static bool wait_stream(void *stream, mk_error *error) {
    (void)stream, (void)error;
    return true;
}

static bool launch_function(void *stream, const mk_launch *launch, mk_error *error) {
    (void)stream, (void)error;
    const entry *own = (const entry *)launch->entry;
    if (own->run_groups) {
        int64_t left = own->run_groups(launch->addresses, 0, 0);
        if (left) mk_pool_run(own->run_groups, launch->addresses, left, launch->threads);
        return true;
    }
    if (launch->threads && own->set_threads) own->set_threads(launch->threads);
    own->function(launch->addresses);
    return true;
}

static char *address_of(const mk_region *region) {
    return (char *)region->storage->buffer.handle + region->offset;
}

/* Doubles the pattern, then repeats a block that stays in the nearest cache. */
static void fill(char *to, size_t size, const char *pattern, size_t pattern_size) {
    enum { BLOCK = 1 << 14 };
    if (pattern_size == 1) {
        memset(to, *pattern, size);
        return;
    }
    memcpy(to, pattern, pattern_size);
    for (size_t done = pattern_size, step; done < size; done += step) {
        step = MK_MIN(MK_MIN(done, BLOCK), size - done);
        memcpy(to + done, to, step);
    }
}

static void transfer_rows(char *address, const mk_transfer *transfer, bool writes) {
    char *row = transfer->host;
    for (size_t i = 0; i < transfer->rows; i++, row += transfer->row_size, address += transfer->pitch)
        memcpy(writes ? address : row, writes ? row : address, transfer->row_size);
}

/* Copies or fills some pieces of a command's first region. */
static int64_t move_pieces(void *const *arguments, int64_t first, int64_t end) {
    const mk_command *command = *arguments;
    size_t start = (size_t)first * PIECE, size = MK_MIN((size_t)end * PIECE, command->regions->size) - start;
    char *to = address_of(command->regions) + start;
    if (command->kind == MK_COMMAND_COPY)
        memcpy(to, address_of(&command->regions[1]) + start, size);
    else
        fill(to, size, command->pattern.bytes, command->pattern.size);
    return 0;
}

static bool move(void *stream, const mk_command *command, mk_error *error) {
    (void)stream, (void)error;
    char *address = address_of(command->regions);
    int64_t pieces = mk_divide_up((int64_t)command->regions->size, PIECE);
    switch (command->kind) {
    case MK_COMMAND_COPY:
    case MK_COMMAND_FILL: mk_pool_run(move_pieces, &(void *){(void *)command}, pieces, pieces < FEWEST_SHARED); break;
    case MK_COMMAND_READ:
    case MK_COMMAND_WRITE: transfer_rows(address, command->transfer, command->kind == MK_COMMAND_WRITE); break;
    case MK_COMMAND_MAP: *command->mapped = address; break;
    default: break;
    }
    return true;
}

/* The block's own address is kept just below the aligned one. */
static bool allocate(void *stream, size_t size, mk_buffer *buffer, mk_error *error) {
    (void)stream;
    char *block = mk_reallocate(NULL, size + ALIGNMENT, error);
    if (!block) return false;
    char *aligned = block + (ALIGNMENT - (uintptr_t)block % ALIGNMENT);
    memcpy(aligned - sizeof block, &block, sizeof block);
    size_t skipped = -(uintptr_t)aligned % HUGE_PAGE;
    if (size >= skipped + HUGE_PAGE)
        madvise(aligned + skipped, (size - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    buffer->handle = aligned;
    return true;
}

static void release(void *stream, mk_buffer buffer) {
    (void)stream;
    mk_free(((void **)buffer.handle)[-1]);
}

static void *new_mark(void *stream, bool is_timed, mk_error *error) {
    (void)stream, (void)is_timed;
    double *time = mk_allocate(sizeof *time, error);
    if (time) *time = mk_now();
    return time;
}

static bool reach(void *stream, void *mark, bool blocks, bool *is_reached, mk_error *error) {
    (void)stream, (void)mark, (void)blocks, (void)error;
    return *is_reached = true;
}

static bool elapsed(void *stream, void *start, void *end, double *seconds, mk_error *error) {
    (void)stream, (void)error;
    *seconds = *(double *)end - *(double *)start;
    return true;
}

static void free_mark(void *stream, void *mark) {
    (void)stream;
    mk_free(mark);
}

static void unload(const mk_device *device, void *module) {
    (void)device;
    dlclose(module);
}

static mk_entry_head *new_entry(const mk_device *device, void *module, const char *name, mk_error *error) {
    void *symbol = dlsym(module, name);
    if (!symbol) mk_fail(error, "the program has no function named %s", name);
    entry *own = symbol ? mk_allocate(sizeof *own, error) : NULL;
    if (!own) return NULL;
    own->head.entry.largest_group = device->largest_group;
    memcpy(strcmp(name, MK_RANGE_ENTRY) ? (void *)&own->function : (void *)&own->run_groups, &symbol, sizeof symbol);
    symbol = dlsym(module, "omp_set_num_threads");
    memcpy(&own->set_threads, &symbol, sizeof symbol);
    return &own->head;
}

static void free_entry(mk_entry_head *head) {
    mk_free(head);
}

const mk_backend mk_c_backend = {
    .name = "c",
    .largest_pattern = ALIGNMENT,
    .is_synchronous = true,
    .discover = discover,
    .identity = identity_of,
    .open = open_stream,
    .close = close_stream,
    .wait = wait_stream,
    .launch = launch_function,
    .move = move,
    .allocate = allocate,
    .release = release,
    .mark = new_mark,
    .reach = reach,
    .elapsed = elapsed,
    .free_mark = free_mark,
    .build = mk_cc_build,
    .load = mk_cc_load,
    .unload = unload,
    .new_entry = new_entry,
    .free_entry = free_entry,
};
