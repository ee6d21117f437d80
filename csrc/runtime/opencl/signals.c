/* The CPU drivers, and LLVM within them, install handlers for most signals, and a stack for them: PoCL as it lists its
 * devices, and Intel's as it makes a context. All are put back.
 *
 * One has a use: PoCL's SIGFPE handler steps over an integer division by zero, the host's too. Generated code never
 * makes one, so that handler returns only when raw source is loaded, which may. */
#include "runtime/opencl/opencl.h"

static struct sigaction drivers_division_handler;
static bool has_division_handler;

void mk_save_signals(mk_signals *saved) {
    *saved = (mk_signals){0};
    for (int signal = 1; signal < MK_SIGNAL_LIMIT; signal++) sigaction(signal, NULL, &saved->actions[signal]);
    sigaltstack(NULL, &saved->stack);
}

static bool has_changed(const mk_signals *saved, int signal, struct sigaction *now) {
    return sigaction(signal, NULL, now) == 0 && now->sa_handler != saved->actions[signal].sa_handler;
}

void mk_restore_signals(const mk_signals *saved) {
    for (int signal = 1; signal < MK_SIGNAL_LIMIT; signal++)
        if (has_changed(saved, signal, &(struct sigaction){0})) sigaction(signal, &saved->actions[signal], NULL);
    sigaltstack(&saved->stack, NULL);
}

void mk_keep_division_handler(const mk_signals *saved) {
    if (!has_division_handler) has_division_handler = has_changed(saved, SIGFPE, &drivers_division_handler);
}

static void install_division_handler(void) {
    if (has_division_handler) sigaction(SIGFPE, &drivers_division_handler, NULL);
}

void mk_cl_admit_raw_source(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_division_handler);
}
