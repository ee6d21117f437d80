/* From an index space to the grids that a driver takes. Dimension 0 varies fastest. */

typedef struct {
    int rank;
    int64_t given_global_size[3], given_local_size[3], origin[3];
    mk_group_limits limits;
    int64_t global_size[3], local_size[3], num_groups[3]; /* once they are settled */
    bool is_shifted, has_whole_warps;
    mk_handle kernel;
    int32_t ticket;
    int64_t local_memory, static_local_memory;
    int64_t all_groups[3], first_group[3];
    size_t grid[3], block[3], items[3]; /* of one piece, as the driver sees it */
    bool has_begun, is_done;
} mk_launch;

static mk_launch mk_new_launch(int rank, bool may_mask, bool may_round, int64_t item_cost) {
    mk_launch launch;
    memset(&launch, 0, sizeof launch);
    launch.rank = rank;
    for (int i = 0; i < 3; i++) launch.given_global_size[i] = launch.given_local_size[i] = 1;
    mk_group_limits limits = {mk_device.is_cpu,
                              may_mask,
                              may_round,
                              mk_device.compute_units,
                              item_cost,
                              mk_device.largest_group,
                              mk_device.largest_local_size};
    launch.limits = limits;
    return launch;
}

/* A local size of 0 is chosen for the device. */
static int mk_set_dimension(mk_launch *launch, int dimension, int64_t global_size, int64_t local_size, int64_t offset) {
    const uint64_t most = (uint64_t)1 << 60;
    if ((uint64_t)global_size > most || (uint64_t)local_size > most || (uint64_t)offset > most)
        return MK_FAIL(MK_BAD_ARGUMENT, "a launch's sizes and offsets go from 0 to 2^60");
    launch->given_global_size[dimension] = global_size;
    launch->given_local_size[dimension] = local_size;
    launch->origin[dimension] = offset;
    launch->is_done |= !global_size;
    return 0;
}

/* Chooses the groups, and rounds the space up to whole ones where that was asked for. */
static int mk_settle(mk_launch *launch) {
    int64_t *global = launch->global_size, *local = launch->local_size, items = 1, group = 1;
    for (int i = 0; i < 3; i++) {
        global[i] = launch->given_global_size[i];
        local[i] = launch->given_local_size[i];
        if (__builtin_mul_overflow(items, global[i], &items) || items > (int64_t)1 << 60)
            return MK_FAIL(MK_BAD_ARGUMENT, "a launch may have 2^60 work-items at most");
    }
    mk_choose_group(launch->rank, global, local, &launch->limits);
    launch->is_shifted = false;
    for (int i = 0; i < 3; i++) {
        if (local[i] > mk_device.largest_local_size[i] || (group *= local[i]) > launch->limits.largest_group)
            return MK_FAIL(MK_BAD_ARGUMENT, "the local size is too large for this kernel on this device");
        launch->num_groups[i] = mk_divide_up(global[i], local[i]);
        launch->is_shifted |= launch->origin[i] || launch->num_groups[i] > mk_device.largest_grid[i];
        if (launch->limits.may_mask || global[i] % local[i] == 0) continue;
        if (!launch->limits.may_round)
            return MK_FAIL(MK_BAD_ARGUMENT, "the local size %lld does not divide the global size %lld",
                           (long long)local[i], (long long)global[i]);
        global[i] = launch->num_groups[i] * local[i];
    }
    launch->has_whole_warps = group % MK_WARP == 0;
    return 0;
}

enum { MK_PLAIN = 0, MK_RUNS_WHOLE_GROUPS = 1, MK_TAKES_PASSES = 2 };

/* Takes one form of the kernel. Its own arrays in local memory are static, or start the launch's block. */
static int mk_select(mk_launch *launch, const void *code, int manner, int64_t largest_group, int64_t own_local_memory,
                     int64_t in_block) {
    mk_entry *entry;
    MK_TRY(mk_find_entry(code, &entry));
    launch->kernel = entry->handle;
    launch->local_memory = in_block;
    launch->static_local_memory = own_local_memory - in_block;
    int64_t *largest = &launch->limits.largest_group;
    if (manner != MK_RUNS_WHOLE_GROUPS) *largest = MK_MIN(*largest, entry->largest_group);
    if (largest_group) *largest = MK_MIN(*largest, largest_group);
    for (int i = 0; i < 3; i++) {
        launch->all_groups[i] = launch->num_groups[i];
        launch->block[i] = manner == MK_RUNS_WHOLE_GROUPS ? 1 : (size_t)launch->local_size[i];
    }
    int64_t *last = &launch->all_groups[launch->rank - 1], *global = launch->global_size;
    if (manner == MK_TAKES_PASSES && mk_passes_pay(global[0] * global[1] * global[2], *last, mk_device.compute_units))
        *last = mk_divide_up(*last, MK_PASSES);
    return mk_require(own_local_memory <= mk_device.local_memory, MK_BAD_ARGUMENT, "not enough local memory");
}

/* Gives the place of an argument's local memory in the launch's block. */
static int mk_place_local(mk_launch *launch, int64_t count, int64_t element_size, int64_t alignment, int32_t *offset) {
    int64_t start = mk_divide_up(launch->local_memory, alignment) * alignment;
    if (count < 0 || count > mk_device.local_memory ||
        start + count * element_size + launch->static_local_memory > mk_device.local_memory)
        return MK_FAIL(MK_BAD_ARGUMENT, "not enough local memory");
    launch->local_memory = start + count * element_size;
    *offset = (int32_t)start;
    return 0;
}

/* Before a form that makes checks. */
static int mk_watch(mk_launch *launch, const char *const *faults) {
    if (!mk_held.fault_record) MK_TRY(mk_new_memory(&mk_held.fault_record, sizeof(mk_fault_record), NULL));
    if (!mk_held.is_record_clear) MK_TRY(mk_clear(mk_held.fault_record, sizeof(mk_fault_record)));
    mk_held.is_record_clear = mk_held.may_have_faulted = true;
    mk_entry *entry = mk_held.entries;
    while (entry->handle != launch->kernel) entry = entry->next;
    entry->faults = faults;
    launch->ticket = entry->ticket;
    return 0;
}

/* Steps through the pieces of a grid, which is one unless the device cannot take it whole. There are none if the
 * compiled kernel cannot run groups this large, and the launch is then settled again. */
static bool mk_next_piece(mk_launch *launch) {
    const int64_t *local = launch->local_size;
    if (local[0] * local[1] * local[2] > launch->limits.largest_group) return false;
    for (int i = 0; launch->has_begun; i++) {
        if ((launch->is_done = i == 3)) return false;
        if ((launch->first_group[i] += (int64_t)launch->grid[i]) < launch->all_groups[i]) break;
        launch->first_group[i] = 0;
    }
    for (int i = 0; i < 3; i++) {
        launch->grid[i] = (size_t)MK_MIN(mk_device.largest_grid[i], launch->all_groups[i] - launch->first_group[i]);
        launch->items[i] = launch->grid[i] * launch->block[i];
    }
    return launch->has_begun = true;
}

static inline mk_memory mk_memory_of(mk_view view) {
    return mk_buffer_of(view)->memory;
}

static inline int64_t mk_element_offset(mk_view view) {
    return (int64_t)(mk_byte_offset(view) / view.element_size);
}

static inline void *mk_address_of(mk_view view) {
    return view.size ? mk_memory_of(view) + mk_byte_offset(view) : NULL;
}
