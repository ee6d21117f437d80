/* How a launch is cut into groups. Exported code carries the parts that it needs: see export/library.h. */
#ifndef MK_PASS_GROUP_SIZE_H
#define MK_PASS_GROUP_SIZE_H

#include "base/memory.h"

/* Of a work-item that loops; also the work that repays waking a CPU's other cores. */
enum { MK_UNKNOWN_COST = 1 << 19 };

/* What the device and the kernel allow. */
typedef struct {
    bool is_cpu, may_mask, may_round;
    int64_t compute_units, item_cost, largest_group;
    const int64_t *largest_local_size;
} mk_group_limits;

enum { MK_WARP = 32, MK_USUAL_GROUP = 256, MK_CPU_LANES = 8, MK_GROUPS_PER_CORE = 16, MK_LEAST_GROUP_COST = 1 << 16 };

/* Work-items that loop end at different times. Smaller, squarer groups keep fewer of them waiting for the last. */
static inline bool mk_items_diverge(const mk_group_limits *limits) {
    return limits->may_mask && limits->item_cost == MK_UNKNOWN_COST;
}

/* A CPU wants long rows, and enough groups to share out. A GPU wants 256, or fewer if that leaves processors idle. */
static inline int64_t mk_wanted_items(int64_t items, const mk_group_limits *limits) {
    if (!limits->may_mask && (!limits->may_round || limits->is_cpu)) return MK_USUAL_GROUP;
    if (limits->is_cpu) {
        /* A group is whole vectors if there are enough to go round, and no less work than repays handing it out. */
        int64_t share = mk_divide_up(items, limits->compute_units * MK_GROUPS_PER_CORE),
                least = MK_LEAST_GROUP_COST / limits->item_cost, lanes = MK_CPU_LANES;
        return mk_power_of_two_above(MK_MAX(MK_MAX(share, least), MK_MIN(lanes, items / limits->compute_units)));
    }
    int64_t least = MK_WARP, most = MK_USUAL_GROUP / (mk_items_diverge(limits) ? 2 : 1);
    return MK_MAX(least, MK_MIN(most, mk_power_of_two_above(items / (2 * limits->compute_units))));
}

/* Powers of two come first: kernels expect them, and PoCL compiles again for each new size. */
static inline int64_t mk_dividing_size(int64_t size, int64_t most, bool is_cpu) {
    int64_t power = MK_MIN(size & -size, mk_power_of_two_above(most + 1) / 2);
    if (is_cpu || power >= MK_WARP || power >= most) return power;
    int64_t divisor = MK_MIN(most, size);
    while (size % divisor) divisor--;
    return divisor;
}

/* Fills in each of the three local sizes that is 0. */
static inline void mk_choose_group(int rank, const int64_t *global, int64_t *local, const mk_group_limits *limits) {
    int64_t wanted = mk_wanted_items(global[0] * global[1] * global[2], limits);
    int64_t room = MK_MIN(wanted, limits->largest_group), row = MK_WARP / (mk_items_diverge(limits) ? 2 : 1);
    bool is_open[3], is_cpu = limits->is_cpu;
    for (int i = 0; i < 3; i++) {
        is_open[i] = !local[i];
        if (is_open[i]) local[i] = 1;
        room = MK_MAX(room / local[i], 1);
    }
    /* On a GPU the first dimension takes one warp, the others what they can use, and then the first what is left. */
    for (int turn = 0; turn <= rank; turn++) {
        int i = turn % rank;
        if (!is_open[i]) continue;
        room *= local[i];
        int64_t most = MK_MIN(turn || is_cpu ? room : MK_MIN(room, row), limits->largest_local_size[i]),
                size = MK_MAX(global[i], 1);
        if (!limits->may_mask && !limits->may_round)
            local[i] = mk_dividing_size(size, most, is_cpu);
        else
            local[i] = MK_MIN(most, is_cpu && limits->may_mask ? size : mk_power_of_two_above(size));
        room /= local[i];
    }
}

/* A kernel that takes passes runs this many work-items in each thread if its grid is too short in the last dimension.
 */
enum { MK_PASSES = 4 };

/* Several passes pay only once there are work-items enough to keep every processor full regardless. */
static inline bool mk_passes_pay(int64_t items, int64_t last_groups, int64_t compute_units) {
    const int64_t items_per_processor = 4096;
    return items / MK_PASSES >= compute_units * items_per_processor && last_groups / 2 >= MK_PASSES;
}

#endif
