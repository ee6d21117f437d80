/* From a user's kernel to a function that the printer can spell and a device can run. lower.c lists the passes. */
#ifndef MK_PASS_LOWER_H
#define MK_PASS_LOWER_H

#include "pass/cover.h"
#include "pass/proof.h"

/* What a launch settles beside the claims. Each combination is compiled apart. */
typedef struct {
    uint8_t rank;
    bool is_masked;       /* the last groups may hang over the global size */
    bool is_shifted;      /* there is an offset, or the grid is launched in pieces */
    bool has_offsets;     /* some view starts inside its buffer */
    bool is_disjoint;     /* no array that is written overlaps another */
    bool has_whole_warps; /* the group's size is a multiple of 32 */
} mk_variant;

typedef struct {
    enum {
        MK_LOWER_LISTING,         /* for a reader: no checks, and index arithmetic is taken not to overflow */
        MK_LOWER_CHECKED_LISTING, /* with every check that only a launch could prove needless */
        MK_LOWER_SURVEY,          /* only fills and seals the proof */
        MK_LOWER_LAUNCH,          /* relies on the claims of a sealed proof that are not in `failed` */
        MK_LOWER_EXPORT,          /* the same, but C starts its own threads */
    } purpose;
    mk_target target;
    mk_variant variant; /* a listing ignores it */
    mk_proof *proof;    /* NULL for a listing */
    const uint64_t *failed;
} mk_request;

/* A check that can fail. `subject` is borrowed from the builder. */
typedef struct {
    enum { MK_SITE_SUBSCRIPT, MK_SITE_OTHER } kind;
    mk_location location;
    const char *subject; /* the array's name, or the whole message */
    int dimension;       /* from 1; 0 for the only one */
    int origin;
} mk_site;

/* The int32 words of the record that the first fault fills. The last two are int64. */
enum { MK_RECORD_TICKET, MK_RECORD_SITE, MK_RECORD_INDEX = 2, MK_RECORD_EXTENT = 4, MK_RECORD_WORDS = 6 };

/* Its nodes belong to the builder. */
typedef struct {
    mk_node *function; /* a KERNEL, or in C a FUNCTION; its parameters are those of `slots` */
    MK_LIST(mk_slot) slots;
    MK_LIST(mk_site) sites;
    mk_map restricted; /* the pointer parameters that nothing else aliases */
    size_t local_memory, reserved_local_memory, private_memory;
    int64_t largest_group; /* 0: the device's */
    bool runs_whole_groups, takes_passes;
    bool takes_range; /* it has two more parameters, as MK_RANGE_ENTRY has */
} mk_lowered;

/* `root` is a KERNEL, or for a listing a FUNCTION too. Free the result whether or not this succeeds. */
bool mk_lower(mk_builder *b, mk_node *root, const mk_request *request, mk_lowered *lowered);
void mk_lowered_free(mk_lowered *lowered);

/* Fails if a barrier stands where some work-items of a group may go and others not. */
bool mk_check_kernel(mk_builder *b, mk_node *kernel);
/* Sets MK_LOADED_FROM and MK_STORED_TO (variables.h) for the kernel's parameters, and their covers unless NULL. */
bool mk_survey_parameters(mk_builder *b, mk_node *kernel, mk_map *facts, mk_cover *covers);
/* cost.c. Operations in one work-item, up to MK_UNKNOWN_COST. */
int64_t mk_item_cost(const mk_node *kernel);
/* Whether the CPU's own loops run the work-items of a group, rather than the driver's. */
bool mk_loops_over_items(const mk_node *kernel, const mk_target *target);

#endif
