/* One form of a kernel in an export. The runtime compiles a variant when a launch calls for it; an export must choose
 * its few in advance. */
#ifndef MK_EXPORT_FORM_H
#define MK_EXPORT_FORM_H

#include "pass/lower.h"

typedef enum {
    MK_RELIES_ON_ALL,
    MK_RELIES_ON_TYPICAL, /* the claims that hold when every size and integer is large, and they are all alike */
    MK_RELIES_ON_NONE,
    MK_RELIES_ON_USER, /* a listing, for a program that launches it by itself */
} mk_reliance;

/* Starts zeroed. */
typedef struct {
    mk_lowered lowered;
    mk_proof proof;
    uint64_t *failed; /* the claims that it does not rely on */
} mk_form;

/* Free the form after a failure too. */
bool mk_form_make(mk_form *form, mk_builder *b, mk_node *kernel, mk_target target, mk_variant variant,
                  mk_reliance reliance);
void mk_form_free(mk_form *form);

#endif
