/* A program's side of CUDA on the test driver: a context, a few kernels, and data to check. */
#ifndef INTERPOSER_SUPPORT_GPU_H
#define INTERPOSER_SUPPORT_GPU_H

#include "driver/test_driver.h"
#include "interposer/support/require.h"

#include <cuda.h>

#include <stdbool.h>

/* The parameters of the kernels that work on an array. */
struct array_job {
    uint32_t *words;
    size_t size; /* in bytes */
    uint32_t value;
};

#define JOB_PARAMETERS(job) ((void *[]){&(job).words, &(job).size, &(job).value})

struct link {
    struct link *next;
    uint64_t value;
};

extern struct kernels {
    CUfunction add;       /* adds the value to each word */
    CUfunction slow_fill; /* stores the value in each word, over a fifth of a second */
    CUfunction follow;    /* takes a link, and doubles each value in its list */
    CUfunction await;     /* runs until the first word has the value, then adds 1 to it */
    CUfunction spin;      /* takes nothing, and runs until gpu_release_spinner */
} kernels;

void gpu_open(void);
CUfunction gpu_load(const struct test_kernel *kernel);
/* For other threads. */
void gpu_enter(void);
void gpu_release_spinner(void);

/* What cuGetProcAddress gives, which must be something. */
void *gpu_look_up(const char *name, int version, bool per_thread);
#define PER_THREAD(name) ((__typeof__(name) *)gpu_look_up(#name, CUDA_VERSION, true))
/* A function that only `ferry run` brings into the process. */
#define PRELOADED(name) ((__typeof__(name) *)dlsym(RTLD_DEFAULT, #name))

/* Whether Ferry has a live allocation at the address. */
bool is_served(CUdeviceptr address);

CUstream new_stream(void);
void *new_managed(size_t size);
/* Managed, and numbered from 0. */
uint32_t *new_numbers(size_t size);

void launch(CUfunction kernel, struct array_job job, CUstream stream);
void launch_add(uint32_t *words, size_t size, uint32_t value, CUstream stream);
/* Runs kernels.add or its like on one of three arrays. Tells whether that one got the frames. */
bool launch_names_its_array(CUfunction add);

/* Each word holds its index plus `first`. */
void number_from(uint32_t *words, size_t size, uint32_t first);
bool is_numbered_from(const uint32_t *words, size_t size, uint32_t first);
bool is_filled_with(const uint32_t *words, size_t size, uint32_t value);

#endif
