/*
 * What the test driver offers beyond CUDA's API. It stands in for libcuda.so.1: streams are
 * threads, kernels are C functions, and the device has a page table of its own.
 */
#ifndef DRIVER_TEST_DRIVER_H
#define DRIVER_TEST_DRIVER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Names a file, which gains a line for each managed request and each broken rule. */
#define TEST_DRIVER_RECORD "TEST_DRIVER_RECORD"
/* If set, the device lacks the virtual memory API. */
#define TEST_DRIVER_NO_VIRTUAL_MEMORY "TEST_DRIVER_NO_VIRTUAL_MEMORY"
/* If set, host memory cannot be registered inside a reservation. */
#define TEST_DRIVER_NO_HOST_CHUNKS "TEST_DRIVER_NO_HOST_CHUNKS"
/* If set, there is a second device. Neither device's kernels can reach the other's memory. */
#define TEST_DRIVER_SECOND_DEVICE "TEST_DRIVER_SECOND_DEVICE"
/* Symbols, separated by commas, that are there and yet answer CUDA_ERROR_NOT_SUPPORTED. */
#define TEST_DRIVER_REFUSES "TEST_DRIVER_REFUSES"
/* Symbols, separated by commas, that are not there at all. */
#define TEST_DRIVER_LACKS "TEST_DRIVER_LACKS"
/* The CUDA whose driver it plays: 11.4, 12.0, 12.8, 13.0 or, by default, 13.2. */
#define TEST_DRIVER_VERSION "TEST_DRIVER_VERSION"

/* Limits in MiB: of one reservation, of all pinned memory, and of all device memory. */
#define TEST_DRIVER_MOST_RESERVED "TEST_DRIVER_MOST_RESERVED"
#define TEST_DRIVER_MOST_PINNED "TEST_DRIVER_MOST_PINNED"
/* cuMemGetInfo does not tell of this one, as if another process had just taken the rest. */
#define TEST_DRIVER_MOST_ALLOCATED "TEST_DRIVER_MOST_ALLOCATED"
/* If set, the device offers compression, for this many MiB. At 0 it quietly gives none. */
#define TEST_DRIVER_COMPRESSIBLE "TEST_DRIVER_COMPRESSIBLE"

#define TEST_DRIVER_NAME "Ferry test driver"
#define TEST_DRIVER_MEMORY ((size_t)128 << 20)
#define TEST_DRIVER_MOST_PARAMETERS 8

/* One call plays the whole grid. Each parameter is aligned to its size, up to 8 bytes. */
struct test_kernel {
    const char *name;
    void (*run)(const void *parameters);
    size_t parameter_sizes[TEST_DRIVER_MOST_PARAMETERS];
};

struct test_driver_counts {
    uint64_t bytes_copied;
    uint64_t mapping_changes;
    uint64_t waits;               /* calls that block until queued work is done */
    uint64_t kernel_device_bytes; /* what kernels read and wrote in device memory */
    uint64_t kernel_host_bytes;   /* and over the link */
    uint64_t device_bytes;        /* held now */
    uint64_t compressible_bytes;  /* held now */
    uint64_t objects;             /* held now: memory, mappings, streams, events and so on */
};

#pragma GCC visibility push(default)

const char *test_driver_name(void);
struct test_driver_counts test_driver_count(void);
uint64_t test_driver_calls(const char *symbol);
/*
 * From now on each call that can fail does so if `fails` says so, which is told whether the call
 * gives something back. A failed call has no effect, except that a wait or query fails only once
 * the work has ended, as after a fault on a real device.
 */
void test_driver_fail_when(bool (*fails)(bool releases));
/*
 * From now on each call starts by calling `hook`, on the caller's thread and with no lock held. It
 * may stall there, as a real call does behind another thread's, or be cancelled. NULL ends this.
 */
void test_driver_before_calls(void (*hook)(const char *symbol));
/*
 * Lets the CPU reach device memory that is allocated from now on, so that checked kernels can run
 * as C code. A chunk is open where it is first mapped.
 */
void test_driver_open_memory(void);
/* The driver's own cuMemAllocManaged, which no interposer can disguise. */
void *test_driver_managed_allocator(void);

/* Every module then has the kernel. The struct must outlive its launches. */
void test_driver_add_kernel(const struct test_kernel *kernel);
/* Its PTX, or that of the linker's inputs. It lasts until the next load. */
const char *test_driver_latest_image(void);
/* The driver reads only PTX, so it is told which binary image has managed variables. */
void test_driver_declare_managed(const void *image, size_t size);

/* A kernel's only way to memory. An address that the device has not mapped breaks a rule. */
void test_driver_read(void *to, uint64_t address, size_t size);
void test_driver_write(uint64_t address, const void *from, size_t size);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
