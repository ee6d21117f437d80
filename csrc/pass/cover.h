/* Which arrays a kernel surely overwrites whole: those where each work-item stores the element that its ids name. */
#ifndef MK_PASS_COVER_H
#define MK_PASS_COVER_H

#include "ast/node.h"

enum { MK_MOST_LIMITS = 6 };

typedef struct {
    int rank;        /* 0 if nothing is known to be stored */
    int ids[3];      /* for each dimension of the array */
    int limit_count; /* the store is made where each `id + offset < bound` */
    struct mk_limit {
        int id, parameter; /* the bound is an integer parameter, or with a `dimension` from 0 that array's extent */
        int dimension;
        int64_t offset;
    } limits[MK_MOST_LIMITS];
} mk_cover;

/* Fills a zeroed cover for each of the kernel's parameters, from its normalised body. */
bool mk_survey_cover(const mk_node *kernel, mk_node *body, mk_cover *covers, mk_error *error);

#endif
