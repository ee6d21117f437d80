/* The index space: choosing a group's shape for the device, and checking a given one. */
#include "pass/lower.h"
#include "runtime/kernel.h"

enum {
    WARP = 32,
    USUAL_GROUP = 256,
    CPU_LANES = 8,
    GROUPS_PER_CORE = 16,
    LEAST_GROUP_COST = 1 << 16,
};

/* Work-items that loop end at different times. Smaller, squarer groups keep fewer of them waiting for the last. */
static bool diverges(const mk_group_rules *rules) {
    return rules->may_mask && rules->item_cost == MK_UNKNOWN_COST;
}

/* A CPU wants long rows, and enough groups to share out. A GPU wants 256, or fewer if that leaves processors idle. */
static int64_t wanted_items(const mk_space *space, const mk_device *device, const mk_group_rules *rules) {
    int64_t items = space->global_size[0] * space->global_size[1] * space->global_size[2];
    if (!rules->may_mask && (!space->round || device->target.is_cpu)) return USUAL_GROUP;
    if (device->target.is_cpu) {
        /* A group is whole vectors if there are enough to go round, and no less work than repays handing it out. */
        int64_t share = mk_divide_up(items, (int64_t)device->compute_units * GROUPS_PER_CORE),
                least = LEAST_GROUP_COST / rules->item_cost;
        return mk_power_of_two_above(MK_MAX(MK_MAX(share, least), MK_MIN(CPU_LANES, items / device->compute_units)));
    }
    return MK_MAX(WARP, MK_MIN(diverges(rules) ? USUAL_GROUP / 2 : USUAL_GROUP,
                               mk_power_of_two_above(items / (2 * (int64_t)device->compute_units))));
}

/* Powers of two come first: kernels expect them, and PoCL compiles again for each new size. */
static int64_t dividing_size(int64_t size, int64_t most, bool is_cpu) {
    int64_t power = MK_MIN(size & -size, mk_power_of_two_above(most + 1) / 2);
    if (is_cpu || power >= MK_MIN(WARP, most)) return power;
    int64_t divisor = MK_MIN(most, size);
    while (size % divisor) divisor--;
    return divisor;
}

static void choose(mk_space *space, const mk_device *device, const mk_group_rules *rules) {
    int64_t room = MK_MIN(wanted_items(space, device, rules), rules->largest_group), *local = space->local_size;
    bool is_open[3], is_cpu = device->target.is_cpu;
    for (int i = 0; i < 3; i++) {
        is_open[i] = !local[i];
        if (is_open[i]) local[i] = 1;
        room = MK_MAX(room / local[i], 1);
    }
    /* On a GPU the first dimension takes one warp, the others what they can use, and then the first what is left. */
    for (int turn = 0; turn <= space->rank; turn++) {
        int i = turn % space->rank;
        if (!is_open[i]) continue;
        room *= local[i];
        int64_t most = MK_MIN(turn || is_cpu ? room : MK_MIN(room, diverges(rules) ? WARP / 2 : WARP),
                              device->largest_local_size[i]),
                size = MK_MAX(space->global_size[i], 1);
        if (!rules->may_mask && !space->round)
            local[i] = dividing_size(size, most, is_cpu);
        else
            local[i] = MK_MIN(most, is_cpu && rules->may_mask ? size : mk_power_of_two_above(size));
        room /= local[i];
    }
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
