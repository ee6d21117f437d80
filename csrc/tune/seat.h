/* Runs that tune the same problem at once, in any processes, each hold a seat with a number of its own. A seat is free
 * again when its process ends, however that comes about. */
#ifndef MK_TUNE_SEAT_H
#define MK_TUNE_SEAT_H

#include <time.h>

#include "base/memory.h"

enum { MK_TIMED_OUT_STATUS = 124 }; /* as timeout(1) has it */

/* All zeros is none. */
typedef struct {
    int number; /* from 1 */
    int descriptor;
    bool has_alarm;
    timer_t alarm;
} mk_seat;

/* Takes the lowest that is free for this problem, in the folder of the results at `path`. */
bool mk_seat_take(mk_seat *seat, const char *path, uint64_t problem, mk_error *error);
/* Ends the process after that long, unless it is set again first; 0 is never. Nothing less stops a kernel. */
bool mk_seat_set_alarm(mk_seat *seat, double seconds, mk_error *error);
void mk_seat_leave(mk_seat *seat);

#endif
