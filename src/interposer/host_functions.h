#ifndef INTERPOSER_HOST_FUNCTIONS_H
#define INTERPOSER_HOST_FUNCTIONS_H

#include "interposer/driver.h"

/*
 * Around the launch of a graph that has host nodes, and gets no bracket: it counts as one host
 * function. Cancellation must be deferred. The first gives NULL for lack of memory.
 */
struct host_call *host_functions_begin_graph(void);
void host_functions_end_graph(struct host_call *call, CUstream stream, bool is_launched);

/* Until the second call, other threads wait to queue one. Fails if one is unfinished already. */
bool host_functions_pause(void);
void host_functions_resume(void);

#endif
