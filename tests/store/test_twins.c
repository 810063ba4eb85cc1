/* Only the bytes that a block has changed reach its file. */
#include "rig.h"

#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define BLOCKS 2
#define LENGTH_ON_DISK (BLOCKS * BLOCK - 5)

__typeof__(process_vm_readv) __real_process_vm_readv;
__typeof__(pwrite64) __real_pwrite64;

static atomic_size_t pwrites;
static atomic_bool scattering_is_forbidden, scattering_is_absent;
static _Atomic off_t truncate_to; /* unless 0, just before the next scattering */
static _Atomic off_t full_from;   /* unless 0, pwrite finds no space from here on */

ssize_t __wrap_process_vm_readv(pid_t process, const struct iovec *to, unsigned long to_count,
                                const struct iovec *from, unsigned long from_count,
                                unsigned long flags)
{
    if (scattering_is_forbidden)
        return errno = EPERM, -1;
    if (truncate_to)
        require(truncate(rig.path, atomic_exchange(&truncate_to, 0)) == 0);
    const ssize_t result = __real_process_vm_readv(process, to, to_count, from, from_count, flags);
    if (result < 0 && errno != EFAULT)
        scattering_is_absent = true;
    return result;
}

ssize_t __wrap_pwrite64(int file, const void *bytes, size_t size, off64_t offset)
{
    pwrites++;
    if (full_from && offset >= full_from)
        return errno = ENOSPC, -1;
    return __real_pwrite64(file, bytes, size, offset);
}

static char expected[LENGTH_ON_DISK];

static void load(void)
{
    scattering_is_forbidden = false;
    full_from = 0;
    rig_attach(LENGTH_ON_DISK, true);
    rig_read(0, BLOCKS);
    memcpy(expected, frame(0), sizeof expected);
    pwrites = 0;
}

/* Another writer changes every byte of the file. */
static void write_behind_its_back(void)
{
    const int file = open(rig.path, O_WRONLY);
    for (size_t at = 0; at < sizeof expected; at++)
        expected[at] ^= 0x0f;
    assert_int_equal(write(file, expected, sizeof expected), sizeof expected);
    close(file);
}

/* The first `run` of every `period` bytes. */
static void change(size_t run, size_t period)
{
    for (size_t at = 0; at < sizeof expected; at++)
        if (at % period < run)
            expected[at] = frame(0)[at] ^= (char)0x80;
}

static void assert_file_is_as_expected(void)
{
    static char stored[sizeof expected + 1];
    const int file = open(rig.path, O_RDONLY);
    assert_int_equal(read(file, stored, sizeof stored), sizeof expected);
    close(file);
    assert_true(memcmp(stored, expected, sizeof expected) == 0);
}

CASE(exactly_the_changed_bytes_are_written)
{
    static const size_t patterns[][2] = {{0, 1},  {1, 1},     {1, 2},       {1, 4},        {7, 8},
                                         {9, 19}, {255, 256}, {4097, 5000}, {1, BLOCK - 1}};
    rig_open();
    for (size_t index = 0; index < 2 * LENGTH(patterns); index++) {
        load();
        scattering_is_forbidden = index % 2;
        write_behind_its_back();
        change(patterns[index / 2][0], patterns[index / 2][1]);
        rig_write(0, BLOCKS);
        assert_file_is_as_expected();

        write_behind_its_back();
        rig_write(0, BLOCKS);
        assert_file_is_as_expected();
    }
}

CASE(short_runs_do_not_cost_a_call_each)
{
    rig_open();
    load();
    change(1, 4);
    rig_write(0, BLOCKS);
    if (scattering_is_absent)
        skip_because("process_vm_readv is not available");
    assert_in_range(pwrites, 0, 16);
}

CASE(a_block_is_read_from_its_twin_until_that_is_forgotten)
{
    static char before[BLOCK];
    rig_open();
    load();
    change(1, 3);
    rig_write(0, BLOCKS);
    memcpy(before, frame(0), BLOCK);
    write_behind_its_back();

    memset(frame(0), 0, BLOCK);
    rig_requests(STORE_WRITE, 0, 1)->operation = STORE_READ;
    assert_int_equal(rig_run(rig.requests), 0);
    assert_true(memcmp(frame(0), before, BLOCK) == 0);
    rig_read(0, 1);
    assert_true(memcmp(frame(0), expected, BLOCK) == 0);
}

/* Undoing a change is a change too, if a write that failed half way had got it to the file. */
CASE(a_failed_write_is_made_good_whether_it_is_repeated_or_undone)
{
    rig_open();
    for (int undo = 0; undo < 2; undo++) {
        load();
        change(2, 100);
        scattering_is_forbidden = true;
        full_from = BLOCK / 3;
        assert_int_equal(rig_run(rig_requests(STORE_WRITE, 0, BLOCKS)), BLOCKS);
        assert_request_failed(0, ENOSPC, "cannot write");
        full_from = 0;
        if (undo)
            change(2, 100);
        rig_write(0, BLOCKS);
        assert_file_is_as_expected();
    }
}

CASE(a_truncation_during_the_write_is_an_error)
{
    rig_open();
    load();
    change(1, 4);
    truncate_to = 100;
    assert_int_equal(rig_run(rig_requests(STORE_WRITE, 0, 1)), 1);
    assert_request_failed(0, EIO, "truncated");
}

int main(int argc __attribute__((unused)), char **argv)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(exactly_the_changed_bytes_are_written),
        RIG_TEST(short_runs_do_not_cost_a_call_each),
        RIG_TEST(a_block_is_read_from_its_twin_until_that_is_forgotten),
        RIG_TEST(a_failed_write_is_made_good_whether_it_is_repeated_or_undone),
        RIG_TEST(a_truncation_during_the_write_is_an_error),
    };
    return RUN_RIG_TESTS(tests, argv);
}
