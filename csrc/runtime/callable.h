/* From a KERNEL to a compiled function with its slots. */
#ifndef MK_RUNTIME_CALLABLE_H
#define MK_RUNTIME_CALLABLE_H

#include "pass/lower.h"
#include "runtime/kernel.h"

/* Fills and seals a zeroed proof. Returns a zeroed bit for each of its claims, which the caller frees, or NULL. */
uint64_t *mk_survey_claims(mk_proof *proof, const mk_queue *queue, mk_node *tree, mk_variant variant, mk_error *error);
/* Relies on the claims that are not in `failed`. The callable starts zeroed; free it after a failure too. */
bool mk_callable_compile(mk_callable *callable, mk_queue *queue, mk_node *tree, mk_variant variant, mk_proof *proof,
                         const uint64_t *failed, mk_error *error);
/* One that serves any arguments, in unmasked launches of one dimension whose groups are whole warps. */
bool mk_callable_compile_general(mk_callable *callable, mk_queue *queue, mk_node *tree, mk_error *error);
/* For one whose entry is a promise: takes the real one, unless it is not there yet and the capture can do without. */
bool mk_callable_settle(mk_callable *callable, const mk_queue *queue, mk_error *error);
void mk_callable_free(mk_callable *callable);

#endif
