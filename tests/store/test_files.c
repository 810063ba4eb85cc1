/* Attached files. */
#include "base/os.h"
#include "rig.h"
#include "store/file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static size_t length_on_disk(void)
{
    struct stat status;
    assert_int_equal(stat(rig.path, &status), 0);
    return (size_t)status.st_size;
}

/* The bytes are the first `length` of those contents, and zeros to the end of that page. */
static void assert_prefix(const char *bytes, size_t length, uint32_t blocks, enum contents contents)
{
    static char expected[BLOCK];
    for (uint32_t block = 0; block < blocks; block++) {
        const size_t inside = MIN(length - MIN(block * BLOCK, length), BLOCK);
        make_contents(expected, BLOCK, block, contents);
        memset(expected + inside, 0, BLOCK - inside);
        assert_true(memcmp(bytes + block * BLOCK, expected, round_up(inside, os_page_size())) == 0);
    }
}

static void assert_file_holds(size_t length, enum contents contents)
{
    static char bytes[4 * BLOCK];
    const int file = open(rig.path, O_RDONLY);
    memset(bytes, 0, sizeof bytes);
    assert_int_equal(read(file, bytes, sizeof bytes), length);
    close(file);
    assert_prefix(bytes, length, 4, contents);
}

CASE(a_file_of_any_length_is_read_and_written)
{
    const size_t lengths[] = {0,         1,     511,       512,          4096,
                              BLOCK - 1, BLOCK, BLOCK + 1, BLOCK + 8192, 3 * BLOCK - 7};
    rig_open();
    for (size_t index = 0; index < LENGTH(lengths); index++) {
        const size_t length = lengths[index];
        rig_attach(length, true);
        rig_read(0, 4);
        assert_prefix(frame(0), length, 4, NOISE);
        assert_int_equal(file_bytes(0, 4), length);

        fill(0, 4, OTHER_NOISE);
        rig_write(0, 4);
        assert_int_equal(file_bytes(0, 4), length);
        assert_frames_hold(0, 4, OTHER_NOISE);
        assert_ok(store_sync(rig.file));
        assert_file_holds(length, OTHER_NOISE);
    }
}

CASE(zeros_are_written_to_a_file)
{
    rig_open();
    rig_attach(2 * BLOCK, true);
    round_trip(0, 2, ZEROS);
    assert_file_holds(2 * BLOCK, ZEROS);
}

CASE(an_offset_need_not_be_aligned)
{
    rig_open();
    rig_attach(2 * BLOCK, false);
    rig_read(0, 2);
    rig_requests(STORE_READ, 2, 1)->offset = 100;
    assert_int_equal(rig_run(&rig.requests[2]), 0);
    assert_true(memcmp(frame(2), frame(0) + 100, BLOCK) == 0);
}

CASE(bytes_appended_since_are_neither_read_nor_changed)
{
    char appended[5] = "";
    rig_open();
    rig_attach(100, true);
    const int file = open(rig.path, O_RDWR);
    assert_int_equal(pwrite(file, "more", 4, 100), 4);
    rig_read(0, 1);
    assert_prefix(frame(0), 100, 1, NOISE);
    rig_write(0, 1);
    assert_int_equal(pread(file, appended, 4, 100), 4);
    close(file);
    assert_string_equal(appended, "more");
}

CASE(neighbours_in_a_file_merge_wherever_their_frames_are)
{
    rig_open();
    rig_attach(64 * BLOCK, false);
    rig_requests(STORE_READ, 0, 64);
    for (uint32_t block = 0; block < 64; block++)
        rig.requests[block].buffer = frame(200 - 2 * block);
    assert_int_equal(rig_run(rig.requests), 0);
    assert_int_equal(disk_faults.transfers, 2);
    for (uint32_t block = 0; block < 64; block++)
        memcpy(frame(block), frame(200 - 2 * block), BLOCK);
    assert_frames_hold(0, 64, NOISE);
}

CASE(an_urgent_request_overtakes_the_queue)
{
    rig_open();
    rig_attach(FRAMES * BLOCK, false);
    rig_requests(STORE_READ, 0, FRAMES);
    /* The fault shows which transfer began first. */
    rig.requests[FRAMES - 1].urgent = true;
    disk_fail(&disk_faults.read, EIO, 1);
    rig_run(rig.requests);
    assert_request_failed(FRAMES - 1, EIO, "cannot read");
    assert_frames_hold(0, FRAMES - 1, NOISE);
}

CASE(a_read_only_file_is_never_changed)
{
    rig_open();
    rig_attach(BLOCK, false);
    fill(0, 1, OTHER_NOISE);
    assert_int_equal(rig_run(rig_requests(STORE_WRITE, 0, 1)), 1);
    assert_request_failed(0, EBADF, "only for reading");
    assert_ok(store_sync(rig.file));
    assert_file_holds(BLOCK, NOISE);
    assert_int_equal(fcntl(rig.file->buffered, F_GETFL) & O_ACCMODE, O_RDONLY);
}

CASE(a_truncated_file_fails_and_is_not_regrown)
{
    const size_t lengths[] = {2 * BLOCK + 4096, 2 * BLOCK + 5, 2 * BLOCK};
    rig_open();
    rig_attach(4 * BLOCK + 9, true);
    for (size_t index = 0; index < LENGTH(lengths); index++) {
        assert_int_equal(truncate(rig.path, (off_t)lengths[index]), 0);
        for (enum store_operation operation = STORE_READ; operation <= STORE_WRITE; operation++) {
            assert_int_equal(rig_run(rig_requests(operation, 0, 5)), 3);
            for (uint32_t block = 2; block < 5; block++)
                assert_request_failed(block, EIO, "truncated");
            assert_frames_hold(0, 2, NOISE);
            assert_int_equal(length_on_disk(), lengths[index]);
        }
    }
}

CASE(a_failed_flush_is_not_forgotten)
{
    rig_open();
    rig_attach(BLOCK, true);
    disk_faults.sync_error = EIO;
    assert_fails(store_sync(rig.file), EIO, rig.path);
    assert_fails(store_sync(rig.file), EIO, "cannot flush");
}

/* The first is told of the error, and is slow to return. The second overtakes it if it can. */
static void sync_in_turn(size_t index, void *context)
{
    int *results = context;
    if (index > 0)
        wait_until(!disk_faults.sync_error);
    if (index < 2) {
        results[index] = store_sync(rig.file);
    } else {
        sleep_ns(200 * MILLISECOND);
        disk_faults.paused = false;
    }
}

CASE(a_lost_write_fails_both_of_two_syncs_at_once)
{
    int results[2];
    rig_open();
    rig_attach(BLOCK, true);
    disk_faults.sync_error = EIO;
    disk_faults.paused = true;
    run_threads(3, sync_in_turn, results);
    assert_int_equal(results[0], -EIO);
    assert_int_equal(results[1], -EIO);
}

CASE(only_regular_files_are_attached)
{
    uint64_t length;
    rig_open();
    assert_fails(store_attach(rig.store, rig.path, false, &rig.file, &length), ENOENT, rig.path);
    assert_fails(store_attach(rig.store, rig.directory, false, &rig.file, &length), EINVAL,
                 "not a regular file");
    assert_int_equal(mkfifo(rig.path, 0600), 0);
    assert_fails(store_attach(rig.store, rig.path, false, &rig.file, &length), EINVAL,
                 "not a regular file");
}

int main(int argc __attribute__((unused)), char **argv)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_file_of_any_length_is_read_and_written),
        RIG_TEST(zeros_are_written_to_a_file),
        RIG_TEST(an_offset_need_not_be_aligned),
        RIG_TEST(bytes_appended_since_are_neither_read_nor_changed),
        RIG_TEST(neighbours_in_a_file_merge_wherever_their_frames_are),
        RIG_TEST(an_urgent_request_overtakes_the_queue),
        RIG_TEST(a_read_only_file_is_never_changed),
        RIG_TEST(a_truncated_file_fails_and_is_not_regrown),
        RIG_TEST(a_failed_flush_is_not_forgotten),
        RIG_TEST(a_lost_write_fails_both_of_two_syncs_at_once),
        RIG_TEST(only_regular_files_are_attached),
    };
    return RUN_RIG_TESTS(tests, argv);
}
