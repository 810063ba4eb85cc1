#ifndef INTERPOSER_HOST_FUNCTIONS_H
#define INTERPOSER_HOST_FUNCTIONS_H

#include "interposer/driver.h"

/* For a graph that gets no bracket, but has host nodes: it counts as one host function. */
CUresult host_functions_launch_graph(__typeof__(cuGraphLaunch) *real, CUgraphExec executable,
                                     CUstream stream);

#endif
