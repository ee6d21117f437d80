#ifndef MK_BASE_THREAD_H
#define MK_BASE_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* Starts a thread that takes no signal but its own faults: the host's signals are for the host's threads. */
bool mk_start_thread(pthread_t *thread, void *(*body)(void *), void *argument);

#endif
