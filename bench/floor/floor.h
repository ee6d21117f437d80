/* The floor under moonkern's overheads: saxpy and transfers, written straight against one driver. Each driver's file
 * is linked once with module.c, to run beside moonkern in one process, and once with main.c, as a program of its own.
 * Any failure ends the process. */
#ifndef BENCH_FLOOR_H
#define BENCH_FLOOR_H

#include <stddef.h>

enum { FLOOR_ITEMS = 64 }; /* in x and y, which start as 1 and 0 */

/* `folder` holds what the build made for this floor. */
void floor_open(const char *device_name, const char *folder);
/* y = a x + y, with all four arguments set. Does not wait. */
void floor_launch(float a);
void floor_wait(void);
float floor_first_y(void);

/* To and from a buffer of the floor's own, which grows as needed. Both wait. */
void floor_upload(const void *bytes, size_t size);
void floor_download(void *bytes, size_t size);

#endif
