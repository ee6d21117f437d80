/* The core's planner of products is `moonkern.blas.gemm_method`. */
#ifndef MK_BIND_PLANNER_H
#define MK_BIND_PLANNER_H

#include "bind/bind.h"
#include "fuse/product.h"

/* While the module opens. Pushes the userdata, which lasts as long as the state. */
mk_multiplier *mk_push_planner(lua_State *L);
/* Forgets the methods if the tuner has stored results since they were planned. */
void mk_follow_tuning(lua_State *L, mk_multiplier *multiplier);

#endif
