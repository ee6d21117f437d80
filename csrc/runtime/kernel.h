/* Anything that can be launched: an AST kernel (generated.c) or a function of a raw program (raw.c). */
#ifndef MK_RUNTIME_KERNEL_H
#define MK_RUNTIME_KERNEL_H

#include "runtime/array.h"

typedef struct {
    const char *name;
    const mk_type *type;      /* a value, a pointer or a view */
    bool is_read, is_written; /* of the memory behind a pointer or view */
    uintptr_t last_argument;
} mk_parameter;

/* Already checked against its parameter. */
typedef union {
    const void *value;     /* laid out as the parameter's type */
    const mk_array *array; /* on the launch's queue; contiguous for a pointer */
    size_t local_bytes;
    uintptr_t bits;
} mk_argument;

/* Dimension 0 varies fastest. Beyond the rank, sizes are 1 and offsets 0. */
typedef struct {
    int rank;
    int64_t global_size[3], local_size[3], offset[3]; /* a local size of 0 is chosen for the device */
    bool round;
} mk_space;

typedef struct mk_kernel {
    const char *name;
    mk_parameter *parameters;
    size_t parameter_count;
    bool (*launch)(struct mk_kernel *kernel, mk_queue *queue, const mk_space *space, const mk_argument *arguments,
                   mk_error *error);
    void (*destroy)(struct mk_kernel *kernel);
    /* NULL where the parameters' declarations are all that is known. The first makes `is_read` and `is_written` exact,
     * as a launch does. The second then tells whether a launch surely stores every element of an array. */
    bool (*study)(struct mk_kernel *kernel, mk_error *error);
    bool (*overwrites)(const struct mk_kernel *kernel, size_t parameter, const mk_space *space,
                       const mk_argument *arguments);
    mk_queue *only_queue; /* NULL if it runs on any */
    uint64_t digest;      /* of its text; if it is 0, this sets it */
    bool (*identify)(struct mk_kernel *kernel, const mk_device *device, mk_error *error);
    bool takes_any_group; /* its work-items share nothing */
    bool is_repeat;       /* the caller vouches for the very arrays and addresses of the last launch, which succeeded */
    struct {              /* the caller's notes for that, with each parameter's `last_argument` */
        mk_queue *queue, *default_queue;
        uintptr_t changed_arrays;
    } last;
} mk_kernel;

/* Retains the KERNEL node and the context. Refuses a barrier that only some work-items may reach. */
mk_kernel *mk_generated_kernel(mk_context *context, mk_node *tree, mk_error *error);

/* What a kernel asks of its groups. */
typedef struct {
    bool may_mask;     /* the last groups may hang over the global size */
    int64_t item_cost; /* from mk_item_cost; read only if work-items may be masked */
    int64_t largest_group;
    const int64_t *required_local_size; /* NULL or zeros: any */
} mk_group_rules;

/* Chooses the local sizes left open, rounds if asked, and checks the result against the device. */
bool mk_space_resolve(mk_space *space, const mk_device *device, const mk_group_rules *rules, mk_error *error);

bool mk_check_group(const int64_t local_size[static 3], int64_t largest, const mk_device *device, mk_error *error);

/* A compiled function with the plan for setting its arguments. */
typedef struct {
    mk_entry *entry;
    const mk_slot *slots;
    size_t slot_count;
    struct mk_fault_sites *fault_sites; /* NULL if it makes no checks */
    int64_t largest_group;
    size_t reserved_local_memory; /* the start of the launch's block of local memory, which its own arrays use */
    bool runs_whole_groups;       /* one of the driver's work-items runs a whole group */
    bool runs_in_pieces;          /* it adds the space's offset and its piece's first group by itself */
    bool takes_passes;            /* see MK_PASSES */
    bool has_spared_readers;      /* the caller sees to them: see mk_command */
    bool is_prepared; /* set by the caller: the space and the arguments' layouts are those of the last dispatch */
    struct mk_dispatch_room *room; /* made by the first dispatch; free it with mk_free */
} mk_callable;

/* Fills the slots and submits the launch over a resolved, non-empty space. Allocates nothing on a repeat. */
bool mk_dispatch(const mk_kernel *kernel, mk_callable *callable, mk_queue *queue, const mk_space *space,
                 const mk_argument *arguments, mk_error *error);
/* The value of a slot that describes the space or an array. */
int64_t mk_slot_integer(const mk_kernel *kernel, const mk_slot *slot, const mk_space *space,
                        const mk_argument *arguments);
bool mk_check_local_memory(const mk_device *device, size_t bytes, mk_error *error);

static inline bool mk_takes_array(const mk_parameter *parameter) {
    return mk_is_reference(parameter->type) && parameter->type->qualifiers.space != MK_SPACE_LOCAL;
}

/* Field by field: a wide load of what was just stored in pieces would stall. */
static inline bool mk_is_same_space(const mk_space *a, const mk_space *b) {
    bool is_same = a->rank == b->rank && a->round == b->round;
    for (int i = 0; i < a->rank && is_same; i++)
        is_same = a->global_size[i] == b->global_size[i] && a->local_size[i] == b->local_size[i] &&
                  a->offset[i] == b->offset[i];
    return is_same;
}

static inline double mk_items_in(const mk_space *space) {
    return (double)space->global_size[0] * (double)space->global_size[1] * (double)space->global_size[2];
}

static inline bool mk_space_is_empty(const mk_space *space) {
    return !space->global_size[0] || !space->global_size[1] || !space->global_size[2];
}

#endif
