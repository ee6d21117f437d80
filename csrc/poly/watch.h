/* isl counts its operations, but one of them takes long where numbers grow large. So a thread watches the processor
 * time of the thread that starts it, and interrupts isl when that runs out. */
#ifndef MK_POLY_WATCH_H
#define MK_POLY_WATCH_H

#include <isl/ctx.h>
#include <pthread.h>
#include <stdbool.h>
#include <time.h>

typedef struct {
    isl_ctx *isl;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t ending;
    clockid_t clock;
    double deadline;
    bool is_running;
} mk_watch;

/* With no thread to be had, only the operations are limited. */
void mk_watch_start(mk_watch *watch, isl_ctx *isl);
/* Forgets isl's last error, and allows it so many more operations, with time to match. */
void mk_watch_allow(mk_watch *watch, unsigned long operations);
void mk_watch_stop(mk_watch *watch);

#endif
