#include "process/support.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXIT_SKIPPED 77

static void *allocations[64];
static size_t allocation_count;

void enter_ferry_run(char **argv)
{
    if (!getenv("FERRY_RUN")) {
        char self[PATH_MAX];
        char command[2 * PATH_MAX];
        require(realpath("/proc/self/exe", self));
        (void)snprintf(command, sizeof command, "%s/../../src/cli/ferry", dirname(strdupa(self)));
        execl(command, "ferry", "run", "--", self, argv[1], NULL);
        require(!"ferry runs");
    }
    ferry_device_info info;
    /* So that no child has a notice about the backend in its output. */
    setenv("FERRY_BACKEND", "emulated", false);
    const char *backend = getenv("FERRY_BACKEND");
    if (backend && strcmp(backend, "emulated") == 0)
        use_small_arena();
    require(ferry_configure("budget", "64M") == 0 && ferry_configure("block_size", "64K") == 0);
    const int error = ferry_get_device_info(0, &info, sizeof info);
    if (error == -ENODEV) {
        printf("skipped: %s\n", ferry_last_error());
        exit(EXIT_SKIPPED);
    }
    require(error == 0);
}

/* ---- Holds, which libferry asks of the program first ---- */

static size_t largest_hold = SIZE_MAX;
static atomic_int holds_asked, holds_open;

int ferry_host_acquire(const void *ptr, size_t size, ferry_access access)
{
    __typeof__(&ferry_host_acquire) real = dlsym(RTLD_NEXT, "ferry_host_acquire");
    const int error = size > largest_hold ? -ENOMEM : real(ptr, size, access);
    holds_asked++;
    holds_open += !error;
    return error;
}

int ferry_host_release(const void *ptr, size_t size)
{
    __typeof__(&ferry_host_release) real = dlsym(RTLD_NEXT, "ferry_host_release");
    require(real(ptr, size) == 0);
    holds_open--;
    return 0;
}

int run_io_tests(const struct CMUnitTest *tests, size_t count)
{
    static const size_t limits[] = {SIZE_MAX, 2 * MIB, 0};
    int failures = 0;
    harness_start();
    for (size_t index = 0; index < LENGTH(limits); index++) {
        largest_hold = limits[index];
        print_message("with holds of up to %zu bytes\n", largest_hold);
        failures += _cmocka_run_group_tests("tests", tests, count, NULL, NULL);
    }
    require(holds_asked > 0 || getenv("TEST_FILTER"));
    return failures != 0;
}

int support_teardown(void **state)
{
    (void)state;
    harness_feed_watchdog();
    while (allocation_count)
        assert_ok(ferry_free(allocations[--allocation_count]));
    assert_int_equal(atomic_exchange(&holds_open, 0), 0);
    return 0;
}

/* ---- Data ---- */

static char letter(size_t index, unsigned seed)
{
    return (char)('a' + (((uint32_t)index + seed * 977) * 0x9e3779b9U >> 28));
}

void fill(char *bytes, size_t size, unsigned seed)
{
    for (size_t index = 0; index < size; index++)
        bytes[index] = letter(index, seed);
}

bool is_filled(const char *bytes, size_t size, unsigned seed)
{
    size_t index = 0;
    while (index < size && bytes[index] == letter(index, seed))
        index++;
    return index == size;
}

void move_to_device(const void *bytes, size_t size)
{
    const int file = memfd_create("probe", MFD_CLOEXEC);
    require(ferry_prefetch(bytes, size, 0, NULL) == 0 && ferry_sync() == 0);
    require(syscall(SYS_write, file, bytes, 1) == -1 && errno == EFAULT);
    close(file);
}

/* At least a block, so that it shares none. */
static char *allocate(size_t size)
{
    char *bytes = ferry_malloc(MAX(size, BLOCK));
    require(bytes && allocation_count < LENGTH(allocations));
    allocations[allocation_count++] = bytes;
    return bytes;
}

char *on_device(size_t size, unsigned seed)
{
    char *bytes = allocate(size);
    fill(bytes, size, seed);
    move_to_device(bytes, size);
    return bytes;
}

void *copy_on_device(const void *bytes, size_t size)
{
    void *copy = memcpy(allocate(size), bytes, size);
    move_to_device(copy, size);
    return copy;
}

int new_file(size_t size, unsigned seed)
{
    const int file = memfd_create("data", MFD_CLOEXEC);
    char *bytes = malloc(size + 1);
    require(file >= 0 && bytes);
    fill(bytes, size, seed);
    require(pwrite(file, bytes, size, 0) == (ssize_t)size);
    free(bytes);
    return file;
}

void assert_file_is_filled(int file, size_t size, unsigned seed)
{
    char *bytes = malloc(size + 1);
    assert_int_equal(pread(file, bytes, size + 1, 0), size);
    assert_true(is_filled(bytes, size, seed));
    free(bytes);
    close(file);
}
