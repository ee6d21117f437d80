/* The calling program's memory, as moonkern.blas.serve reaches it. */
#ifndef MK_CBLAS_MEMORY_H
#define MK_CBLAS_MEMORY_H

#include <lua.h>
#include <stdbool.h>

enum { MK_CBLAS_POINTERS = 5 }; /* the most that a routine takes */

/* Pushes a `moonkern.program_memory`. */
void mk_push_program_memory(lua_State *L);

/* Where a small call's arrays are copied to. */
typedef struct mk_cblas_staging mk_cblas_staging;
/* False if a pointer is null. */
bool mk_stage(const mk_cblas_staging *staging, const void *const *pointers);
void mk_unstage(const mk_cblas_staging *staging, const void *const *pointers);

#endif
