/* Failed checks. Kernels write the first one into their queue's record, and the next wait or read raises it. */
#ifndef MK_RUNTIME_FAULT_H
#define MK_RUNTIME_FAULT_H

#include "pass/lower.h"
#include "runtime/storage.h"

/* The checks of one compiled kernel on one queue. They outlive the kernel while a launch of it may still fault. */
typedef struct mk_fault_sites mk_fault_sites;

mk_fault_sites *mk_fault_sites_new(const char *kernel, const mk_site *sites, size_t count, mk_error *error);
void mk_fault_sites_retain(mk_fault_sites *sites);
void mk_fault_sites_release(mk_fault_sites *sites); /* takes NULL */

/* Fails with what a record's words tell, which are not clean. Any thread may ask. `sites` may be NULL. */
bool mk_fault_describe(const mk_fault_sites *sites, const int32_t words[static MK_RECORD_WORDS], mk_error *error);

/* Before a launch that checks: gives the queue's record, and the ticket that the kernel writes there, which is always
 * the same. */
mk_storage *mk_fault_watch(mk_queue *queue, mk_fault_sites *sites, int32_t *ticket, mk_error *error);
/* Fails with the fault of any launch so far, once. Touches no device if none of them made checks. */
bool mk_fault_collect(mk_queue *queue, mk_error *error);
/* Whether a launch has made checks since then. */
bool mk_has_watched_checks(const mk_queue *queue);
void mk_faults_free(mk_queue *queue);

#endif
