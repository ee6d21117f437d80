/* The contract between generated code and the runtime: what a device can do, and how a compiled kernel is called. */
#ifndef MK_PASS_TARGET_H
#define MK_PASS_TARGET_H

#include "ast/node.h"
#include "pass/group_size.h"

typedef struct {
    mk_dialect_id dialect;
    bool is_cpu;
    bool has_float64, has_int64_atomics;
    bool has_warps;        /* NVIDIA's 32-lane shuffles; without them a sub-group is the whole group, in local memory */
    bool uses_ptxas;       /* the code goes to NVIDIA's assembler, whose faults it must avoid */
    bool adds_barriers;    /* the driver may put barriers of its own in uniform loops, and get them wrong */
    bool packs_items;      /* the driver makes vectors of work-items, unless a kernel says that it has its own */
    bool passes_addresses; /* a pointer argument can point inside a buffer; otherwise its offset is passed beside it */
} mk_target;

/* The name of a C kernel that leaves threads to its caller. It takes the addresses of its arguments, the first group to
 * run and the one past the last, and returns how many lie beyond. An end of 0 runs all if they are too little to share.
 */
#define MK_RANGE_ENTRY "mk_run_groups"

/* The `c` device keeps local memory on its threads' stacks. */
enum { MK_CPU_LOCAL_MEMORY = 256 * 1024, MK_CPU_LARGEST_GROUP = 1024 };

/* Where one parameter of the compiled function gets its value. */
typedef enum {
    MK_SLOT_VALUE,        /* argument: passed by value */
    MK_SLOT_BUFFER,       /* argument: its memory, from the view's first element unless an OFFSET slot goes with it */
    MK_SLOT_OFFSET,       /* argument: the view's first element within its buffer */
    MK_SLOT_EXTENT,       /* argument, dimension; for a pointer parameter, its number of elements */
    MK_SLOT_STRIDE,       /* argument, dimension: in elements */
    MK_SLOT_REACH,        /* argument: how many elements from its first any other lies, at most */
    MK_SLOT_LOCAL,        /* argument: local memory that the driver places */
    MK_SLOT_LOCAL_OFFSET, /* argument: where its local memory starts in the launch's one block, in bytes */
    MK_SLOT_GLOBAL_SIZE,  /* dimension, and likewise the next four */
    MK_SLOT_LOCAL_SIZE,
    MK_SLOT_NUM_GROUPS,
    MK_SLOT_ORIGIN,      /* the space's offset */
    MK_SLOT_FIRST_GROUP, /* of this piece, when a grid is too large for one launch */
    MK_SLOT_FAULT_RECORD,
    MK_SLOT_FAULT_TICKET, /* tells this kernel's faults from those of others */
} mk_slot_kind;

typedef struct {
    mk_slot_kind kind;
    int argument, dimension;
    size_t size; /* of the value in bytes: the integers that the runtime supplies are int32 or int64 */
} mk_slot;

#endif
