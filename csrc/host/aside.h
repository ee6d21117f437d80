#ifndef MK_HOST_ASIDE_H
#define MK_HOST_ASIDE_H

#include "runtime/kernel.h"

/* Launches on the `c` device's queue with arrays that are elsewhere, and waits. The arguments then point into `room`,
 * which has an array for each. */
bool mk_launch_aside(mk_kernel *kernel, mk_queue *host, const mk_space *space, mk_argument *arguments, mk_array *room,
                     mk_error *error);

#endif
