/* A seat is a lock on one byte of an empty file. */
#include "tune/seat.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "tune/journal.h"

bool mk_seat_take(mk_seat *seat, const char *path, uint64_t problem, mk_error *error) {
    int descriptor = mk_open_beside(path, ".seats");
    if (descriptor < 0) return mk_fail(error, "%s", strerror(errno));
    for (int number = 1;; number++) {
        struct flock byte = {.l_type = F_WRLCK, .l_start = (off_t)(problem >> 2) + number, .l_len = 1};
        if (fcntl(descriptor, F_OFD_SETLK, &byte) == 0) {
            *seat = (mk_seat){.number = number, .descriptor = descriptor};
            return true;
        }
        if (errno != EAGAIN) break;
    }
    mk_fail(error, "%s", strerror(errno));
    close(descriptor);
    return false;
}

/* Exit handlers would wait for the kernel. */
static void end_process(union sigval unused) {
    static const char message[] = "moonkern: a candidate ran past the tuner's timeout; tune again to go on\n";
    (void)unused;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(MK_TIMED_OUT_STATUS);
}

bool mk_seat_set_alarm(mk_seat *seat, double seconds, mk_error *error) {
    struct sigevent call = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = end_process};
    if (!seat->has_alarm) seat->has_alarm = timer_create(CLOCK_MONOTONIC, &call, &seat->alarm) == 0;
    seconds = seconds > 0 ? MK_MIN(seconds, 1e9) + 1e-9 : 0;
    struct itimerspec when = {.it_value = {(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)}};
    return (seat->has_alarm && timer_settime(seat->alarm, 0, &when, NULL) == 0) ||
           mk_fail(error, "cannot set the tuner's timeout: %s", strerror(errno));
}

void mk_seat_leave(mk_seat *seat) {
    if (seat->has_alarm) timer_delete(seat->alarm);
    if (seat->number) close(seat->descriptor);
    *seat = (mk_seat){0};
}
