/* Ferry serves one device. Work on any other runs unseen, and must keep off Ferry's memory. */
#ifndef INTERPOSER_DEVICES_H
#define INTERPOSER_DEVICES_H

#include "interposer/driver.h"

enum route {
    ROUTE_UNSEEN,    /* Ferry has no memory to reach, or the work is captured and runs later */
    ROUTE_BRACKETED, /* it runs now, on Ferry's device */
    ROUTE_ELSEWHERE, /* it runs now, on another device */
};

/* Work runs on its stream's device, which need not be the current context's. */
enum route devices_route(CUstream stream);
bool devices_are_several(void);
/* Valid while Ferry has memory. */
bool devices_stream_is_elsewhere(CUstream stream);

/* For work on another device. Fails, and says why, if a parameter points at a live allocation. */
CUresult devices_admit_elsewhere(const void *parameters, size_t size);

#endif
