/* A plan's kernel: found by its recipe or compiled, given its arguments, and run. */
#ifndef MK_FUSE_LAUNCH_H
#define MK_FUSE_LAUNCH_H

#include "fuse/plan.h"

/* For a plan that is laid out, whose outputs have storages that no pending expression needs. */
bool mk_launch_plan(mk_fusion *fusion, const mk_plan *plan, mk_error *error);
void mk_forget_kernels(mk_fusion *fusion);

#endif
