/* The count of calls, and the C library's wrappers. */
#include "faults.h"

#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>
#include <xxhash.h>

enum { STACK_DEPTH = 9, STACK_BITS = 1 << 20, MOST_NOTED = 1 << 16 };

atomic_long live_blocks;

static _Atomic fault_kind armed;
static atomic_long calls, first_failing, last_failing;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_seen[STACK_BITS];
static long noted[MOST_NOTED];
static size_t noted_count;

void faults_arm(fault_kind kind, long first, long last) {
    calls = 0;
    first_failing = first;
    last_failing = last;
    if (!first) noted_count = 0;
    armed = kind;
}

long faults_disarm(void) {
    armed = FAULT_NONE;
    return calls;
}

static void note(long call) {
    void *stack[STACK_DEPTH] = {0};
    backtrace(stack, STACK_DEPTH);
    bool *seen = &is_seen[XXH3_64bits(stack, sizeof stack) % STACK_BITS];
    pthread_mutex_lock(&lock);
    if (!*seen && noted_count < MOST_NOTED) noted[noted_count++] = call;
    *seen = true;
    pthread_mutex_unlock(&lock);
}

bool faults_strike(fault_kind kind) {
    if (kind != armed) return false;
    long call = ++calls;
    if (!first_failing) note(call);
    return first_failing && call >= first_failing && call <= last_failing;
}

const long *faults_noted(size_t *count) {
    *count = noted_count;
    return noted;
}

WRAP(void *, malloc, size_t size) {
    void *block = faults_strike(FAULT_MEMORY) ? NULL : __real_malloc(size);
    live_blocks += block != NULL;
    return block;
}

/* The compiler makes this of a malloc and a memset. */
WRAP(void *, calloc, size_t count, size_t size) {
    void *block = faults_strike(FAULT_MEMORY) ? NULL : __real_calloc(count, size);
    live_blocks += block != NULL;
    return block;
}

WRAP(void *, realloc, void *old, size_t size) {
    void *block = faults_strike(FAULT_MEMORY) ? NULL : __real_realloc(old, size);
    live_blocks += block && !old;
    return block;
}

WRAP(void, free, void *block) {
    live_blocks -= block != NULL;
    __real_free(block);
}

static void risk_kill(void) {
    if (faults_strike(FAULT_KILL)) raise(SIGKILL);
}

static bool disk_fails(void) {
    risk_kill();
    if (!faults_strike(FAULT_DISK)) return false;
    errno = ENOSPC;
    return true;
}

/* Large writes are cut short, so that a failure can come in the middle of one. */
WRAP(ssize_t, write, int descriptor, const void *bytes, size_t size) {
    bool is_cut = (armed == FAULT_DISK || armed == FAULT_KILL) && size > 64;
    return disk_fails() ? -1 : __real_write(descriptor, bytes, is_cut ? size - size / 8 : size);
}

WRAP(int, fsync, int descriptor) {
    return disk_fails() ? -1 : __real_fsync(descriptor);
}

WRAP(int, rename, const char *from, const char *to) {
    risk_kill();
    return __real_rename(from, to);
}
