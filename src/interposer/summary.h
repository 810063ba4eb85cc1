/* What `ferry run --stats` prints. */
#ifndef INTERPOSER_SUMMARY_H
#define INTERPOSER_SUMMARY_H

#include "base/util.h"

/* The launches of one name that were timed. */
struct kernel_total {
    const char *name;
    struct kernel_total *next;
    _Atomic uint64_t launches, time, link_bytes;
    bool is_printed;
};

bool summary_is_wanted(void);
/* NULL if there is no memory. A total lasts as long as the process. */
struct kernel_total *summary_find_kernel(const char *name);
void summary_count_launch(struct kernel_total *kernel, uint64_t time, size_t link_bytes);
/* A launch that was to be checked. `obstacle` is NULL, or a constant that completes "it ...". */
void summary_count_check(const char *obstacle);
/* The caller serialises these. */
void summary_count_allocation(size_t live_bytes);
/* Adds the totals of a runtime that is about to end. */
void summary_add_runtime(int device);
/* Prints nothing unless this process has added a runtime, or memory has bypassed the budget. */
void summary_print(void);

#endif
