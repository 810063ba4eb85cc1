/* A program that has closed descriptors 0 to 2, and still prints, spoils nothing of Ferry's. */
#include "support/child.h"
#include "tier/scratch.h"

#include <unistd.h>

#define BYTES (4 * SLOTS * BLOCK)

static void close_streams(void)
{
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++)
        close(descriptor);
}

static void require_streams_stay_closed(void)
{
    char text[] = "printed";
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++) {
        require(write(descriptor, text, sizeof text) < 0 && errno == EBADF);
        require(read(descriptor, text, sizeof text) < 0 && errno == EBADF);
    }
}

static void close_and_start(void)
{
    close_streams();
    require(ferry_configure("host_budget", "1M") == 0);
    const struct array array = array_at(ferry_malloc(BYTES), BYTES);
    cpu_fill(array, 1);
    require_streams_stay_closed();
    require(cpu_sees(array, 1, 0));
}

CASE(managed_memory_is_not_printed_into)
{
    assert_int_equal(child_run("start").exit_code, 0);
}

/* With no host budget, the first mapping also opens the pool and the store. */
static void close_and_map(void)
{
    require(ferry_sync() == 0);
    close_streams();
    const struct array array = map_scratch_file(FERRY_FILE_SHARED);
    require_streams_stay_closed();
    cpu_update(array);
}

CASE(nor_is_a_mapped_file)
{
    write_scratch_file(BYTES, 1);
    assert_int_equal(child_run("map").exit_code, 0);
    assert_true(cpu_sees(read_scratch_file(), 1, 1));
}

int main(int argc, char **argv)
{
    static const struct child children[] = {{"start", close_and_start}, {"map", close_and_map}};
    child_dispatch(argc, argv, children, LENGTH(children));
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(managed_memory_is_not_printed_into),
        SCRATCH_TEST(nor_is_a_mapped_file),
    };
    return RUN_RUNTIME_TESTS(tests);
}
