#include "runtime/c/pool.h"

#include <fenv.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/thread.h"
#include "runtime/context.h"

enum { LINE_BYTES = 64, MOST_RANGES = 64, MOST_JOBS = 16, BITES_PER_RANGE = 16 };
/* A desk's state. The bits below these count the workers at it. */
enum { IS_TAKEN = 1 << 30, IS_OPEN = 1 << 29, IS_AWAITED = 1 << 28, WORKERS = IS_AWAITED - 1 };
/* A thread that waits spins at first, then offers its core to others, and then sleeps. */
static const double SPIN_SECONDS = 20e-6, WAKEFUL_SECONDS = 1e-3;

/* Each thread starts on the same range at every launch, whose data its cache may still hold. */
typedef struct {
    alignas(LINE_BYTES) _Atomic int64_t next;
    int64_t end;
} range;

typedef struct {
    mk_range_work *work;
    void *const *arguments;
    int range_count;
    femode_t rounding;
    range ranges[MOST_RANGES];
} job;

typedef struct {
    alignas(LINE_BYTES) _Atomic uint32_t state;
    _Atomic uint32_t seats;
    job *job;
} desk;

static desk desks[MOST_JOBS];
static alignas(LINE_BYTES) _Atomic uint32_t openings;
static _Atomic int sleepers, started;
static int cores;

static void sleep_while(_Atomic uint32_t *word, uint32_t value) {
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL, NULL, 0);
}

static void wake(_Atomic uint32_t *word, int threads) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, threads, NULL, NULL, 0);
}

/* Is false if the word still has that value when it is time to sleep. */
static bool changes_soon(const _Atomic uint32_t *word, uint32_t value) {
    for (double start = mk_now(), waited = 0; *word == value; waited = mk_now() - start) {
        if (waited > WAKEFUL_SECONDS) return false;
        if (waited > SPIN_SECONDS) sched_yield();
    }
    return true;
}

static void work_from(job *own, int home) {
    for (int i = 0; i < own->range_count; i++) {
        range *r = &own->ranges[(home + i) % own->range_count];
        for (int64_t first = r->next; first < r->end; first = r->next) {
            int64_t end = first + (r->end - first) / BITES_PER_RANGE + 1;
            if (atomic_compare_exchange_weak(&r->next, &first, end)) own->work(own->arguments, first, end);
        }
    }
}

static bool sit_down(desk *at) {
    for (uint32_t state = at->state; state & IS_OPEN && (state & WORKERS) < at->seats;)
        if (atomic_compare_exchange_weak(&at->state, &state, state + 1)) return true;
    return false;
}

static void help(desk *at, int number) {
    fesetmode(&at->job->rounding);
    work_from(at->job, number);
    at->state &= ~(uint32_t)IS_OPEN;
    if (--at->state == (IS_TAKEN | IS_AWAITED)) wake(&at->state, 1);
}

static void *serve(void *unused) {
    for (int number = ++started;;) {
        uint32_t seen = openings;
        for (desk *at = desks; at < desks + MOST_JOBS; at++)
            if (sit_down(at)) help(at, number);
        if (changes_soon(&openings, seen)) continue;
        sleepers++;
        sleep_while(&openings, seen);
        sleepers--;
    }
    return unused;
}

static void count_cores(void) {
    cpu_set_t allowed;
    cores = sched_getaffinity(0, sizeof allowed, &allowed) ? (int)sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&allowed);
    const char *text = secure_getenv("OMP_NUM_THREADS");
    long most = text ? strtol(text, NULL, 10) : 0;
    if (most > 0 && most < cores) cores = (int)most;
}

int mk_pool_cores(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, count_cores);
    return cores;
}

static void start_workers(void) {
    pthread_t thread;
    for (int i = 1; i < cores && mk_start_thread(&thread, serve, NULL); i++) pthread_detach(thread);
}

/* NULL if every desk is taken. */
static desk *open_desk(job *own, int seats) {
    for (desk *at = desks; at < desks + MOST_JOBS; at++) {
        if (!atomic_compare_exchange_strong(&at->state, &(uint32_t){0}, IS_TAKEN)) continue;
        at->job = own;
        at->seats = (uint32_t)seats;
        at->state = IS_TAKEN | IS_OPEN;
        openings++;
        if (sleepers) wake(&openings, seats);
        return at;
    }
    return NULL;
}

static void close_desk(desk *at) {
    at->state &= ~(uint32_t)IS_OPEN;
    for (uint32_t state; (state = at->state) & WORKERS;)
        if (!changes_soon(&at->state, state) && atomic_compare_exchange_strong(&at->state, &state, state | IS_AWAITED))
            sleep_while(&at->state, state | IS_AWAITED);
    at->job = NULL;
    at->state = 0;
}

void mk_pool_run(mk_range_work *work, void *const *arguments, int64_t count, int threads) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    threads = (int)MK_MIN(threads ? threads : mk_pool_cores(), count);
    if (threads < 2) {
        work(arguments, 0, count);
        return;
    }
    pthread_once(&once, start_workers);
    job own;
    own.work = work;
    own.arguments = arguments;
    own.range_count = MK_MIN(threads, MOST_RANGES);
    fegetmode(&own.rounding);
    int64_t length = count / own.range_count, longer = count % own.range_count;
    for (int i = 0; i < own.range_count; i++) {
        atomic_init(&own.ranges[i].next, i ? own.ranges[i - 1].end : 0);
        own.ranges[i].end = (i + 1) * length + MK_MIN(i + 1, longer);
    }
    desk *at = open_desk(&own, threads - 1);
    work_from(&own, 0);
    if (at) close_desk(at);
}
