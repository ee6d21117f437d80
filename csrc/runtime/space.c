/* The index space: choosing a group's shape for the device, and checking a given one. */
#include "pass/lower.h"
#include "runtime/kernel.h"

static void choose(mk_space *space, const mk_device *device, const mk_group_rules *rules) {
    mk_group_limits limits = {device->target.is_cpu,     rules->may_mask,  space->round,
                              device->compute_units,     rules->item_cost, rules->largest_group,
                              device->largest_local_size};
    mk_choose_group(space->rank, space->global_size, space->local_size, &limits);
}

static bool take_required(mk_space *space, const int64_t *required, mk_error *error) {
    for (int i = 0; i < 3 && required && required[0]; i++) {
        if (space->local_size[i] && space->local_size[i] != required[i])
            return mk_fail(error, "its source requires a local size of {%lld, %lld, %lld}", (long long)required[0],
                           (long long)required[1], (long long)required[2]);
        space->local_size[i] = required[i];
    }
    return true;
}

bool mk_check_group(const int64_t local_size[static 3], int64_t largest, const mk_device *device, mk_error *error) {
    int64_t items = local_size[0] * local_size[1] * local_size[2];
    return items <= largest ||
           mk_fail(error, "a group of %lld work-items is too large: %s runs %lld of this kernel at most",
                   (long long)items, device->name, (long long)largest);
}

bool mk_space_resolve(mk_space *space, const mk_device *device, const mk_group_rules *rules, mk_error *error) {
    int64_t *local = space->local_size;
    if (!take_required(space, rules->required_local_size, error)) return false;
    if (!local[0] || !local[1] || !local[2]) choose(space, device, rules);
    for (int i = 0; i < 3; i++) {
        if (local[i] > device->largest_local_size[i])
            return mk_fail(error, "a local size of %lld is too large: %s allows %lld in that dimension",
                           (long long)local[i], device->name, (long long)device->largest_local_size[i]);
    }
    if (!mk_check_group(local, rules->largest_group, device, error)) return false;
    for (int i = 0; i < space->rank && !rules->may_mask; i++) {
        int64_t rounded = mk_divide_up(space->global_size[i], local[i]) * local[i];
        if (rounded != space->global_size[i] && !space->round)
            return mk_fail(error,
                           "the local size %lld does not divide the global size %lld, and this kernel's work-items "
                           "cannot be masked: "
                           "pass round = true, and guard the extra ones in the kernel",
                           (long long)local[i], (long long)space->global_size[i]);
        space->global_size[i] = rounded;
    }
    return true;
}
