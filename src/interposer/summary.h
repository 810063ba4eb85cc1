/* What `ferry run --stats` prints. */
#ifndef INTERPOSER_SUMMARY_H
#define INTERPOSER_SUMMARY_H

#include "base/util.h"

bool summary_is_wanted(void);
/* An input of a matrix product had so many bytes on the host. */
void summary_count_input(size_t bytes, bool is_copied, uint32_t passes);
/* The caller serialises these. */
void summary_count_allocation(size_t live_bytes);
/* Adds the totals of a runtime that is about to end. */
void summary_add_runtime(int device);
/* Prints nothing unless this process has added a runtime, or memory has bypassed the budget. */
void summary_print(void);

#endif
