#ifndef MK_EMIT_LEGALIZE_H
#define MK_EMIT_LEGALIZE_H

#include "pass/target.h"

/* Rewrites what the target has no spelling for in terms of what it has: float16 through float32, wrapping through
 * unsigned types, vectors lane by lane, atomics as loops. Operands keep their single evaluation, in helper functions.
 */
mk_node *mk_legalize(mk_builder *b, mk_node *function, const mk_target *target);
/* In place, so that they share their helpers. */
void mk_legalize_all(mk_builder *b, mk_node **functions, size_t count, const mk_target *target);

/* Whether C's own operator, or libm's function of the same name, computes this legal node. */
bool mk_is_plain_c(const mk_node *node);

#endif
