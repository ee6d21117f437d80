/* The process's threads for work on the host's cores. The caller works too, and waits only for parts that another
 * thread has begun: a core that is busy elsewhere, or a fork, costs speed and nothing more. OpenMP would wait for its
 * whole team. */
#ifndef MK_RUNTIME_C_POOL_H
#define MK_RUNTIME_C_POOL_H

#include <stdint.h>

typedef int64_t mk_range_work(void *const *arguments, int64_t first, int64_t end);

/* The cores that this thread may run on, or fewer if OMP_NUM_THREADS says so. The first answer stands. */
int mk_pool_cores(void);
/* Covers 0 to below `count` with calls of `work`, on at most `threads` threads, or on all for 0. A part may wait for an
 * earlier one. */
void mk_pool_run(mk_range_work *work, void *const *arguments, int64_t count, int threads);

#endif
