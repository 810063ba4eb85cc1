/* A file that others use too: other mappings, plain writes, and the children of a fork. */
#include "runtime/runtime.h"
#include "store/disk_faults.h"
#include "store/file.h"
#include "support/child.h"
#include "tier/scratch.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define FILE_BLOCKS (3 * SLOTS)
#define FILE_BYTES (FILE_BLOCKS * BLOCK)

/* Has the first half of each block updated by the CPU or by kernels, or else the second. */
static void update_halves(struct array array, size_t half, bool on_gpu)
{
    for (size_t block = 0; block < array.size / BLOCK; block++) {
        const size_t words = BLOCK / 2 / sizeof *array.words;
        const struct array part = words_of(array, (2 * block + half) * words, words);
        if (on_gpu)
            gpu_update(part, NULL);
        else
            cpu_update(part);
    }
}

static void write_word_behind_its_back(size_t index, uint32_t word)
{
    const int file = open(scratch_file(), O_WRONLY | O_CLOEXEC);
    require(pwrite(file, &word, sizeof word, (off_t)(index * sizeof word)) == sizeof word);
    close(file);
}

CASE(two_mappings_write_different_halves_of_every_block)
{
    write_scratch_file(FILE_BYTES, 1);
    start_spilling();
    const struct array one = map_scratch_file(FERRY_FILE_SHARED);
    const struct array other = map_scratch_file(FERRY_FILE_SHARED);
    for (unsigned updates = 1; updates <= 2; updates++) {
        update_halves(one, 0, true);
        update_halves(other, 1, updates == 2);
        assert_ok(ferry_flush(other.words, other.size));
        assert_ok(ferry_flush(one.words, one.size));
        assert_true(cpu_sees(read_scratch_file(), 1, updates));
    }
    assert_ok(ferry_free(one.words));
    assert_ok(ferry_free(other.words));
}

/* Were its slot refilled from the newer file, the device's old word would look like a change. */
CASE(a_block_on_the_device_outlasts_its_slot)
{
    write_scratch_file(BLOCK, 1);
    assert_ok(ferry_configure("early_upload", "off"));
    start_spilling();
    const struct array array = map_scratch_file(FERRY_FILE_SHARED);
    const struct array crowd = new_array(3 * SLOTS);
    move_to(array, 0);
    cpu_fill(crowd, 2);
    write_word_behind_its_back(0, 77);
    assert_int_equal(array.words[0], pattern_word(1, 0));
    assert_int_equal(stats().bytes_from_file, BLOCK);

    update_halves(array, 1, true);
    assert_ok(ferry_free(array.words));
    const struct array stored = read_scratch_file();
    assert_int_equal(stored.words[0], 77);
    assert_int_equal(stored.words[stored.count - 1],
                     updated_word(pattern_word(1, stored.count - 1), UPDATE_SEED));
}

CASE(a_held_block_does_not_repeat_what_it_has_flushed)
{
    write_scratch_file(BLOCK, 1);
    start_runtime(FRAMES, BLOCK);
    const struct array array = map_scratch_file(FERRY_FILE_SHARED);
    assert_ok(ferry_host_acquire(array.words, array.size, FERRY_WRITE));
    array.words[0] = 1;
    assert_ok(ferry_flush(array.words, array.size));
    write_word_behind_its_back(0, 2);
    array.words[1] = 3;
    assert_ok(ferry_host_release(array.words, array.size));
    assert_ok(ferry_free(array.words));
    assert_memory_equal(read_scratch_file().words, ((uint32_t[]){2, 3}), 2 * sizeof(uint32_t));
}

CASE(a_discard_changes_no_byte_of_the_file)
{
    write_scratch_file(FRAMES * BLOCK, 1);
    start_runtime(FRAMES, BLOCK);
    gpu_fill(new_array(FRAMES), 2, NULL);
    const struct array array = map_scratch_file(FERRY_FILE_SHARED);
    assert_ok(ferry_discard(array.words, array.size, NULL));
    move_to(array, 0);
    update_halves(array, 0, true);
    update_halves(array, 1, true);
    assert_ok(ferry_free(array.words));
    assert_true(cpu_sees(read_scratch_file(), 1, 1));
}

CASE(twins_go_with_their_blocks)
{
    write_scratch_file(FILE_BYTES, 1);
    start_spilling();
    const struct array array = map_scratch_file(FERRY_FILE_SHARED);
    gpu_update(array, NULL);
    assert_true(gpu_sees(array, 1, 1) && cpu_sees(array, 1, 1));

    struct runtime *runtime = the_runtime();
    const struct twins *twins = &pool_file_from(runtime, 0)->file->twins;
    size_t kept = 0;
    runtime_lock(runtime);
    while (runtime->space.tier.moving)
        runtime_wait(runtime);
    for (size_t block = 0; block < FILE_BLOCKS; block++)
        kept += twins->kept[block];
    runtime_unlock(runtime);
    assert_in_range(kept, 1, SLOTS + FRAMES);
    assert_ok(ferry_free(array.words));
}

static void exit_with_a_bad_byte(void)
{
    const struct array array = map_scratch_file(FERRY_FILE_SHARED);
    cpu_update(array);
    disk_faults.write.bad_byte = 1;
    disk_fail(&disk_faults.write, ENOSPC, EVERY_TIME);
}

CASE(an_exit_names_the_file_that_loses_writes_and_saves_the_rest)
{
    write_scratch_file(FILE_BYTES, 1);
    setenv("FERRY_BLOCK_SIZE", "64K", true);
    const struct outcome outcome = child_run("exit");
    unsetenv("FERRY_BLOCK_SIZE");
    assert_non_null(strstr(outcome.output, "data.bin are lost"));
    assert_non_null(strstr(outcome.output, strerror(ENOSPC)));
    assert_true(cpu_sees(blocks_of(read_scratch_file(), 1, FILE_BLOCKS - 1), 1, 1));
}

/* ---- Forks ---- */

static int status_of_fork(bool (*run)(struct array array), struct array array)
{
    int status;
    const pid_t child = fork();
    if (child == 0)
        _exit(!run(array));
    require(waitpid(child, &status, 0) == child);
    return status;
}

static bool read_it(struct array array)
{
    return cpu_sees(array, 1, 0);
}

static bool read_it_and_pass_it_on(struct array array)
{
    return read_it(array) && status_of_fork(read_it, array) == 0 &&
           ferry_free(array.words) == -ENOTSUP;
}

static bool write_it(struct array array)
{
    *(volatile uint32_t *)array.words = 0;
    return true;
}

static void fork_readers(void)
{
    const struct array shared = map_scratch_file(FERRY_FILE_SHARED);
    const struct array array = map_scratch_file(FERRY_FILE_READ_ONLY);
    require(gpu_sees(blocks_of(array, 0, 4), 1, 0));
    require(status_of_fork(read_it_and_pass_it_on, array) == 0);
    require(status_of_fork(write_it, array) != 0 && status_of_fork(write_it, shared) != 0);
    require(cpu_sees(array, 1, 0) && cpu_sees(shared, 1, 0));
}

CASE(the_child_of_a_fork_reads_a_read_only_file)
{
    write_scratch_file(FILE_BYTES + 12, 1);
    assert_int_equal(child_run("fork").exit_code, 0);
}

/* ---- Small files ---- */

static size_t open_descriptors(void)
{
    size_t count = 0;
    for (int descriptor = 0; descriptor < 1024; descriptor++)
        count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

CASE(a_mapping_takes_one_descriptor)
{
    static const size_t sizes[] = {0, 100, 3 * BLOCK + 100};
    start_spilling();
    for (size_t index = 0; index < LENGTH(sizes); index++) {
        write_scratch_file(sizes[index], 1);
        for (ferry_file_mode mode = FERRY_FILE_READ_ONLY; mode <= FERRY_FILE_SHARED; mode++) {
            const size_t before = open_descriptors();
            const struct array array = map_scratch_file(mode);
            assert_true(cpu_sees(array, 1, 0));
            assert_int_equal(open_descriptors(), before + 1);
            assert_ok(ferry_free(array.words));
            wait_until(ferry_sync() == 0 && open_descriptors() == before);
        }
    }
}

CASE(small_files_take_little_memory)
{
    struct array arrays[200];
    struct stat pool;
    write_scratch_file(4 * KIB, 1);
    start_runtime(FRAMES, 2 * MIB);
    for (size_t index = 0; index < LENGTH(arrays); index++) {
        arrays[index] = map_scratch_file(FERRY_FILE_PRIVATE);
        cpu_update(arrays[index]);
        gpu_update(arrays[index], NULL);
    }
    assert_ok(ferry_sync());
    for (size_t index = 0; index < LENGTH(arrays); index++)
        assert_true(cpu_sees(arrays[index], 1, 2));
    assert_int_equal(fstat(the_runtime()->pool.memory.file, &pool), 0);
    /* A device that pins the pool pays for its slots ahead of use. */
    if (!the_runtime()->backend->ops->pin)
        assert_in_range(pool.st_blocks * 512, 1, 64 * MIB);
    for (size_t index = 0; index < LENGTH(arrays); index++)
        assert_ok(ferry_free(arrays[index].words));
}

CASE(an_empty_file_works_in_every_call)
{
    ferry_range_info info;
    write_scratch_file(0, 1);
    start_runtime(FRAMES, BLOCK);
    for (ferry_file_mode mode = FERRY_FILE_READ_ONLY; mode <= FERRY_FILE_SHARED; mode++) {
        void *ptr = map_scratch_file(mode).words;
        assert_ok(ferry_prefetch(ptr, 0, 0, NULL));
        assert_ok(ferry_advise(ptr, 0, FERRY_SET_READ_MOSTLY, 0));
        assert_ok(ferry_discard(ptr, 0, NULL));
        assert_ok(ferry_query(ptr, 0, &info, sizeof info));
        assert_ok(ferry_attach(ptr, FERRY_ATTACH_HOST, NULL));
        assert_ok(ferry_set_label(ptr, "empty"));
        assert_ok(ferry_memset(ptr, 1, 0, NULL));
        assert_ok(ferry_memcpy(&info, ptr, 0, NULL));
        assert_ok(ferry_host_acquire(ptr, 0, FERRY_READ));
        assert_ok(ferry_host_release(ptr, 0));
        assert_ok(ferry_flush(ptr, 0));
        assert_ok(ferry_free(ptr));
    }
    assert_int_equal(read_scratch_file().size, 0);
}

int main(int argc, char **argv)
{
    static const struct child children[] = {{"exit", exit_with_a_bad_byte}, {"fork", fork_readers}};
    child_dispatch(argc, argv, children, LENGTH(children));
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(two_mappings_write_different_halves_of_every_block),
        SCRATCH_TEST(a_block_on_the_device_outlasts_its_slot),
        SCRATCH_TEST(a_held_block_does_not_repeat_what_it_has_flushed),
        SCRATCH_TEST(a_discard_changes_no_byte_of_the_file),
        SCRATCH_TEST(twins_go_with_their_blocks),
        SCRATCH_TEST(an_exit_names_the_file_that_loses_writes_and_saves_the_rest),
        SCRATCH_TEST(the_child_of_a_fork_reads_a_read_only_file),
        SCRATCH_TEST(a_mapping_takes_one_descriptor),
        SCRATCH_TEST(small_files_take_little_memory),
        SCRATCH_TEST(an_empty_file_works_in_every_call),
    };
    return RUN_RUNTIME_TESTS(tests);
}
