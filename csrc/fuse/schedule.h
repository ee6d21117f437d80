/* How a plan's domain is shared out. Everything that depends on sizes is a number that the kernel is given, so one
 * kernel serves them all.
 *
 * A group takes some rows, a span of the width and a span of the depth. If a row's reduction is spread over several
 * groups, the kernel runs once for each stage: that *phase* leaves a partial result for each group, which later phases
 * combine in a fixed order. */
#ifndef MK_FUSE_SCHEDULE_H
#define MK_FUSE_SCHEDULE_H

#include "fuse/plan.h"

// clang-format off
#define MK_MEASURES(X) \
    X(WIDTH, width) X(WIDTH_SPAN, width_span) X(WIDTH_PARTS, width_parts) \
    X(DEPTH, depth) X(DEPTH_SPAN, depth_span) X(DEPTH_PARTS, depth_parts) \
    X(ROWS, rows) X(ROW_SPAN, row_span) \
    X(PHASE, phase)                                     /* negative if one launch does it all */ \
    X(PARTIALS, partials)                               /* of each result */ \
    X(PARTIAL_RUN, partial_run)                         /* how many of them one work-item combines */ \
    X(WIDTH_BITS, width_bits) X(DEPTH_BITS, depth_bits) /* log2 of the work-items that lie along each */ \
    X(WIDTH_RUN, width_run) X(DEPTH_RUN, depth_run)     /* what one work-item takes, where the order matters */ \
    X(SKEW_MASK, skew_mask)                             /* batches may start this far before their span */ \
    X(VECTOR_LIMIT, vector_limit)                       /* a batch that ends by here is loaded and stored as vectors */

typedef enum {
#define X(ID, name) MK_MEASURE_##ID,
    MK_MEASURES(X)
#undef X
    MK_MEASURE_COUNT
} mk_measure;
// clang-format on

/* What the kernel's code has fixed. */
typedef struct {
    int64_t batch;                   /* elements along the width that a work-item holds at once */
    int64_t vector;                  /* of those, how many one access moves; on a CPU, the rows of a tile */
    int64_t largest_group, resident; /* see mk_entry */
    int64_t cost;                    /* operations for each point, roughly */
    bool has_across;
} mk_grain;

typedef struct {
    int64_t measures[MK_MEASURE_COUNT];
    int64_t row_blocks, group_size;
} mk_schedule;

void mk_make_schedule(mk_schedule *schedule, const mk_plan *plan, const mk_grain *grain);

#endif
