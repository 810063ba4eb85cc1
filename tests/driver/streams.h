/* Queued work, and the streams and graphs that hold it. Call with the lock held. */
#ifndef DRIVER_STREAMS_H
#define DRIVER_STREAMS_H

#include "driver/entry.h"

#define MOST_PARAMETER_BYTES 512
#define MOST_USER_OBJECTS 8

/* A place in a stream. It has passed once the work with that ticket is done. */
struct moment {
    CUstream stream;
    uint64_t ticket;
};

/* A graph's node is work that has not been queued. */
struct CUgraphNode_st {
    struct CUgraphNode_st *next;
    CUgraphNodeType type;
    void (*run)(const struct CUgraphNode_st *work); /* called without the lock; may be NULL */
    const struct CUgraphNode_st *original;          /* in an executable graph, or in a clone */
    uint64_t ticket;
    struct moment after;
    double *end_time; /* if not NULL, it gets the time in milliseconds when the work is done */
    void *owned;      /* freed when the work is done */
    union {
        struct {
            CUDA_KERNEL_NODE_PARAMS launch;
            void *pointers[TEST_DRIVER_MOST_PARAMETERS];
            _Alignas(16) char parameters[MOST_PARAMETER_BYTES];
        } kernel;
        struct {
            CUdeviceptr to, from;
            size_t size;
            bool to_pageable, from_pageable;
        } copy;
        CUDA_MEMSET_NODE_PARAMS fill;
        CUstreamBatchMemOpParams word;
        CUgraph child;
        struct {
            CUDA_HOST_NODE_PARAMS call;
            CUstreamCallback callback; /* in place of call.fn */
            CUstream stream;
        } host;
    };
};

typedef struct CUgraphNode_st work;

struct work_list {
    work *first, *last;
};

/* The nodes run one after another, which satisfies any dependencies. */
struct CUgraph_st {
    struct work_list nodes;
    CUuserObject objects[MOST_USER_OBJECTS];
    size_t object_count;
};

struct capture {
    CUgraph graph;
    CUstream origin;
    CUstreamCaptureMode mode;
    const struct thread_state *thread;
    bool invalidated;
    cuuint64_t id;
};

struct CUstream_st {
    struct CUstream_st *next;
    unsigned long long id;
    CUcontext context;
    bool blocking; /* ordered with the legacy stream */
    bool destroyed;
    struct work_list queue; /* the running work stays first until it is done */
    struct capture *capture;
};

extern CUstream all_streams;
/* In a stream's thread, its bit in a mapping's users. */
extern _Thread_local uint64_t running_stream_bit;
/* In a stream's thread, the device of the kernel that it runs. */
extern _Thread_local CUdevice running_device;

/* Adds a copy of the work. */
work *work_list_append(struct work_list *list, const work *item);

/* Turns the default streams' handles into streams, and checks that the stream may be used. */
CUresult stream_resolve(CUstream *stream);
/* Queues a copy of the work, or adds it to the graph being captured. */
CUresult stream_submit(CUstream stream, const work *item);
CUresult stream_wait(CUstream stream);
void streams_wait_for_all(void);

bool moment_has_passed(struct moment moment);
/* Returns the context's lasting error. */
CUresult moment_wait(struct moment moment);

/* From capture.c. Each fails, and invalidates the capture, if the call is not allowed now. */
CUresult capture_check_unsafe_call(void);
CUresult capture_forbid(struct capture *capture, const char *rule);

/* From launches.c. */
CUresult work_make_kernel(work *item, const CUDA_KERNEL_NODE_PARAMS *launch);
work work_make_host_call(CUhostFn function, void *argument);

#endif
