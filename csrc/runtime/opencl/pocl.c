/* PoCL, from 3.1 to 5.0 at least, loads a kernel's code anew for a grid that is wider than any before, or has an
 * offset. If a launch of the earlier code is still running on another queue, it miscounts their references and aborts.
 *
 * So such a launch leads an epoch. It waits for the last epoch's launches on other queues, and those that follow it
 * wait for it unless they would load the very same code. PoCL's list of code is one for the process, and so is this
 * table. */
#include "runtime/opencl/opencl.h"

enum {
    EPOCHS = 256,
    LONGEST_PAUSE = 100, /* launches, after which PoCL may have dropped the code from its list of 128 */
};

typedef struct {
    cl_command_queue queue;
    cl_event event;
} launched;

typedef struct mk_pocl_epoch {
    pthread_mutex_t lock;
    uint64_t key, last_tick;
    int64_t width;
    bool has_offset;
    bool follows_older;       /* the leader is queued behind a launch of the last epoch */
    launched leader;          /* no event once it is known to have ended */
    MK_LIST(launched) latest; /* on each queue */
} epoch;

static epoch epochs[EPOCHS]; /* glibc's mutexes start zeroed */
static _Atomic uint64_t ticks;

static void forget(launched *own) {
    if (own->event) clReleaseEvent(own->event);
    own->event = NULL;
}

/* A launch that failed has ended too. */
static void wait_if_elsewhere(launched *own, cl_command_queue queue) {
    if (!own->event || own->queue == queue) return;
    clWaitForEvents(1, &own->event);
    forget(own);
}

static bool has_ended(const launched *own) {
    cl_int state = CL_COMPLETE;
    if (own->event) clGetEventInfo(own->event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
    return state <= CL_COMPLETE;
}

bool mk_pocl_take_turn(mk_pocl_turn *turn, cl_command_queue queue, const mk_launch *launch, mk_error *error) {
    uint64_t key = ((const mk_entry_head *)launch->entry)->digest, tick = ++ticks;
    int64_t width = 0;
    for (int i = 0; i < 3; i++) {
        key = (key + (uint64_t)launch->local_size[i]) * UINT64_C(0x9e3779b97f4a7c15);
        /* PoCL's own measure of the third dimension. */
        width = MK_MAX(width, launch->local_size[i] * (i < 2 ? launch->groups[i] : launch->local_size[i]));
    }
    bool has_offset = launch->offset[0] | launch->offset[1] | launch->offset[2];
    epoch *e = &epochs[(key >> 32) % EPOCHS];
    pthread_mutex_lock(&e->lock);
    size_t place = 0;
    while (place < e->latest.count && e->latest.items[place].queue != queue) place++;
    if (place == e->latest.count && !MK_PUSH(&e->latest, error, (launched){queue, NULL})) {
        pthread_mutex_unlock(&e->lock);
        return false;
    }
    bool is_known = e->key == key && e->has_offset == has_offset && (int64_t)(tick - e->last_tick) <= LONGEST_PAUSE;
    *turn = (mk_pocl_turn){e, place, !is_known || width > e->width};
    e->last_tick = tick;
    if (turn->leads) {
        for (size_t i = 0; i < e->latest.count; i++) wait_if_elsewhere(&e->latest.items[i], queue);
        e->key = key;
        e->width = width;
        e->has_offset = has_offset;
        e->follows_older = !has_ended(&e->latest.items[place]);
    } else if (width < e->width || e->follows_older) {
        wait_if_elsewhere(&e->leader, queue);
    }
    return true;
}

void mk_pocl_end_turn(const mk_pocl_turn *turn, cl_event event) {
    epoch *e = turn->epoch;
    launched *own = &e->latest.items[turn->place];
    if (event) {
        forget(own);
        own->event = event;
    }
    if (turn->leads) {
        forget(&e->leader);
        e->leader = *own;
        if (own->event) clRetainEvent(own->event);
        if (!event) e->width = 0;
    }
    pthread_mutex_unlock(&e->lock);
}

void mk_pocl_forget_queue(cl_command_queue queue) {
    for (epoch *e = epochs; e < epochs + EPOCHS; e++) {
        pthread_mutex_lock(&e->lock);
        if (e->leader.queue == queue) forget(&e->leader);
        for (size_t i = 0; i < e->latest.count; i++) {
            if (e->latest.items[i].queue != queue) continue;
            forget(&e->latest.items[i]);
            e->latest.items[i] = e->latest.items[--e->latest.count];
        }
        pthread_mutex_unlock(&e->lock);
    }
}
