#include "poly/watch.h"

#include <math.h>

#define LEAST_SECONDS 0.25
#define SECONDS_PER_OPERATION 5e-7
enum { NANOSECONDS = 1000000000, PATIENCE = NANOSECONDS / 20 };

static double seconds_used(const mk_watch *watch) {
    struct timespec used = {0};
    clock_gettime(watch->clock, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / NANOSECONDS;
}

static void *keep_watch(void *data) {
    mk_watch *watch = data;
    pthread_mutex_lock(&watch->lock);
    while (watch->is_running) {
        struct timespec next;
        clock_gettime(CLOCK_REALTIME, &next);
        next = (struct timespec){next.tv_sec + (next.tv_nsec + PATIENCE) / NANOSECONDS,
                                 (next.tv_nsec + PATIENCE) % NANOSECONDS};
        pthread_cond_timedwait(&watch->ending, &watch->lock, &next);
        if (seconds_used(watch) > watch->deadline) isl_ctx_abort(watch->isl);
    }
    pthread_mutex_unlock(&watch->lock);
    return NULL;
}

void mk_watch_start(mk_watch *watch, isl_ctx *isl) {
    *watch = (mk_watch){isl, .lock = PTHREAD_MUTEX_INITIALIZER, .ending = PTHREAD_COND_INITIALIZER,
                        .deadline = INFINITY, .is_running = true};
    if (pthread_getcpuclockid(pthread_self(), &watch->clock) || pthread_create(&watch->thread, NULL, keep_watch, watch))
        watch->is_running = false;
}

void mk_watch_allow(mk_watch *watch, unsigned long operations) {
    pthread_mutex_lock(&watch->lock);
    watch->deadline = seconds_used(watch) + LEAST_SECONDS + SECONDS_PER_OPERATION * (double)operations;
    isl_ctx_resume(watch->isl);
    pthread_mutex_unlock(&watch->lock);
    isl_ctx_reset_error(watch->isl);
    isl_ctx_reset_operations(watch->isl);
    isl_ctx_set_max_operations(watch->isl, operations);
}

void mk_watch_stop(mk_watch *watch) {
    if (!watch->is_running) return;
    pthread_mutex_lock(&watch->lock);
    watch->is_running = false;
    pthread_cond_signal(&watch->ending);
    pthread_mutex_unlock(&watch->lock);
    pthread_join(watch->thread, NULL);
}
