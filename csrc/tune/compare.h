/* Compares results on the host, so that a check compiles nothing and does not rest on the code being checked. */
#ifndef MK_TUNE_COMPARE_H
#define MK_TUNE_COMPARE_H

#include "ast/type.h"

/* A float passes within `relative * |expected| + absolute`. A negative `relative` stands for its type's default, and a
 * negative `absolute` for `relative` times the typical magnitude of the expected values. */
typedef struct {
    double relative, absolute;
} mk_tolerance;

double mk_default_tolerance(const mk_type *real);

/* The first of `count` packed elements that differs, or `count`. Integers must be equal, NaN matches only NaN, an
 * infinity only itself, and padding is ignored. */
size_t mk_first_mismatch(const mk_type *type, const char *got, const char *expected, size_t count,
                         mk_tolerance tolerance);

#endif
