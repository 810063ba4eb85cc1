/* Files as managed memory. */
#include "runtime/runtime.h"
#include "support/child.h"
#include "tier/scratch.h"

#include <signal.h>
#include <stdlib.h>

#define FILE_BLOCKS (5 * SLOTS)
#define FILE_BYTES (FILE_BLOCKS * BLOCK)

CASE(kernels_read_a_file_on_demand)
{
    write_scratch_file(FILE_BYTES, 1);
    start_on_demand(FRAMES);
    const struct array array = map_scratch_file(FERRY_FILE_READ_ONLY);
    assert_int_equal(array.size, FILE_BYTES);
    assert_true(gpu_sees(blocks_of(array, 7, 2), 1, 0));
    assert_int_equal(stats().bytes_from_file, 2 * BLOCK);
    assert_true(gpu_sees(array, 1, 0) && cpu_sees(array, 1, 0));
    assert_int_equal(stats().bytes_from_file, FILE_BYTES);
    assert_ok(ferry_free(array.words));
}

CASE(a_file_may_have_any_length)
{
    static const size_t sizes[] = {0, 1, 4095, BLOCK, BLOCK + 1, 30 * BLOCK + 4097};
    start_spilling();
    for (size_t index = 0; index < LENGTH(sizes); index++) {
        const size_t size = sizes[index];
        write_scratch_file(size, 1);
        const struct array array = map_scratch_file(FERRY_FILE_SHARED);
        assert_int_equal(array.size, size);
        assert_memory_equal(array.words, read_scratch_file().words, size);
        assert_ok(ferry_memset(array.words, 'x', size, NULL));
        assert_ok(ferry_flush(array.words, size));

        const struct array stored = read_scratch_file();
        assert_int_equal(stored.size, size);
        for (size_t at = 0; at < size; at++)
            assert_true(((const char *)stored.words)[at] == 'x');
        assert_ok(ferry_free(array.words));
    }
}

static void write_without_changing_the_file(ferry_file_mode mode)
{
    write_scratch_file(FILE_BYTES, 1);
    start_spilling();
    const struct array array = map_scratch_file(mode);
    gpu_update(array, NULL);
    assert_ok(ferry_flush(array.words, array.size));
    assert_true(gpu_sees(array, 1, 1) && cpu_sees(array, 1, 1));
    assert_ok(ferry_free(array.words));
    wait_until(ferry_sync() == 0 && stats().allocated_bytes == 0);
    assert_true(cpu_sees(read_scratch_file(), 1, 0));
}

CASE(a_private_mapping_keeps_its_writes_to_itself)
{
    write_without_changing_the_file(FERRY_FILE_PRIVATE);
}

CASE(a_read_only_file_is_never_changed)
{
    write_without_changing_the_file(FERRY_FILE_READ_ONLY);
}

static void write_to_a_read_only_file(void)
{
    const struct array array = map_scratch_file(FERRY_FILE_READ_ONLY);
    require(ferry_host_acquire(array.words, 4, FERRY_WRITE) == -EACCES);
    require(cpu_sees(array, 1, 0));
    *(volatile uint32_t *)array.words = 0;
}

CASE(the_cpu_cannot_write_to_a_read_only_file)
{
    write_scratch_file(BLOCK, 1);
    assert_int_equal(child_run("write").signal, SIGSEGV);
}

CASE(a_flush_writes_only_the_dirty_blocks)
{
    write_scratch_file(FILE_BYTES, 1);
    start_runtime(FRAMES, BLOCK);
    const struct array array = map_scratch_file(FERRY_FILE_SHARED);
    assert_true(gpu_sees(array, 1, 0) && cpu_sees(array, 1, 0));
    for (unsigned updates = 1; updates <= 2; updates++) {
        cpu_update(blocks_of(array, 3, 2));
        gpu_update(blocks_of(array, 5, 3), NULL);
        assert_ok(ferry_flush(array.words, array.size));
        assert_ok(ferry_flush(array.words, array.size));
        assert_int_equal(stats().bytes_to_file, updates * 5 * BLOCK);

        const struct array stored = read_scratch_file();
        assert_true(cpu_sees(blocks_of(stored, 0, 3), 1, 0));
        assert_true(cpu_sees(blocks_of(stored, 3, 5), 1, updates));
        assert_true(cpu_sees(blocks_of(stored, 8, FILE_BLOCKS - 8), 1, 0));
    }
    assert_ok(ferry_free(array.words));
}

CASE(a_flush_covers_held_and_remotely_written_blocks)
{
    write_scratch_file(FILE_BYTES, 1);
    start_spilling();
    const struct array array = map_scratch_file(FERRY_FILE_SHARED);
    const struct array held = blocks_of(array, 0, 2);
    assert_ok(ferry_advise(array.words, array.size, FERRY_SET_PREFERRED_LOCATION, FERRY_CPU));
    assert_ok(ferry_host_acquire(held.words, held.size, FERRY_WRITE));
    for (unsigned updates = 1; updates <= 2; updates++) {
        cpu_update(held);
        gpu_update(blocks_of(array, 2, FILE_BLOCKS - 2), NULL);
        assert_ok(ferry_flush(array.words, array.size));
        assert_true(cpu_sees(read_scratch_file(), 1, updates));
    }
    assert_ok(ferry_host_release(held.words, held.size));
    assert_ok(ferry_free(array.words));
}

CASE(a_free_writes_a_shared_file_back)
{
    write_scratch_file(FILE_BYTES, 1);
    start_spilling();
    const struct array array = map_scratch_file(FERRY_FILE_SHARED);
    gpu_update(array, NULL);
    assert_ok(ferry_free(array.words));
    assert_true(cpu_sees(read_scratch_file(), 1, 1));
}

CASE(a_shutdown_writes_shared_files_back_even_if_just_freed)
{
    write_scratch_file(FILE_BYTES, 1);
    for (unsigned updates = 1; updates <= 2; updates++) {
        const struct array array = map_scratch_file(FERRY_FILE_SHARED);
        gpu_update(array, NULL);
        if (updates == 2)
            assert_ok(ferry_free(array.words));
        assert_ok(ferry_shutdown());
        assert_true(cpu_sees(read_scratch_file(), 1, updates));
    }
}

static struct array exiting;

static void update_at_exit(void)
{
    cpu_update(exiting);
}

static void update_and_exit(void)
{
    require(atexit(update_at_exit) == 0);
    exiting = map_scratch_file(FERRY_FILE_SHARED);
    gpu_update(exiting, NULL);
    require(ferry_sync() == 0);
}

CASE(an_exit_writes_shared_files_back_after_its_handlers)
{
    write_scratch_file(FILE_BYTES, 1);
    assert_int_equal(child_run("exit").exit_code, 0);
    assert_true(cpu_sees(read_scratch_file(), 1, 2));
}

CASE(ordinary_memory_takes_the_place_of_a_mapping_and_back)
{
    write_scratch_file(FILE_BYTES, 1);
    start_runtime(FRAMES, BLOCK);
    for (uint32_t seed = 2; seed <= 3; seed++) {
        const struct array mapped = map_scratch_file(FERRY_FILE_PRIVATE);
        cpu_update(mapped);
        assert_true(gpu_sees(mapped, 1, 1) && cpu_sees(mapped, 1, 1));
        assert_ok(ferry_free(mapped.words));
        wait_until(ferry_sync() == 0 && stats().allocated_bytes == 0);

        const struct array ordinary = array_at(ferry_malloc(FILE_BYTES), FILE_BYTES);
        assert_ptr_equal(ordinary.words, mapped.words);
        cpu_fill(ordinary, seed);
        gpu_update(ordinary, NULL);
        assert_true(gpu_sees(ordinary, seed, 1) && cpu_sees(ordinary, seed, 1));
        assert_ok(ferry_free(ordinary.words));
        wait_until(ferry_sync() == 0 && stats().allocated_bytes == 0);
    }
}

CASE(a_first_file_lies_beyond_the_reach_of_running_kernels)
{
    write_scratch_file(BLOCK, 1);
    start_on_demand(FRAMES);
    void *hole = ferry_malloc(BLOCK);
    const struct array last = new_array(1);
    assert_ok(ferry_free(hole));
    assert_ok(ferry_sync());
    struct gate *gate = foreign_memory();
    hold_at_gate(gate, NULL);
    const struct array mapped = map_scratch_file(FERRY_FILE_PRIVATE);
    open_gate(gate);
    assert_true(mapped.words > last.words && gpu_sees(mapped, 1, 0));
    assert_ok(ferry_free(mapped.words));
}

static void map_or_open_gate(size_t index, void *gate)
{
    if (index == 0) {
        const struct array mapped = map_scratch_file(FERRY_FILE_PRIVATE);
        require(cpu_sees(mapped, 1, 0) && ferry_free(mapped.words) == 0);
    } else {
        wait_until(the_runtime()->waiters);
        __atomic_store_n(&((struct gate *)gate)->open, true, __ATOMIC_RELEASE);
    }
}

CASE(a_mapping_waits_for_the_room_that_a_free_will_give_back)
{
    write_scratch_file(FILE_BYTES, 1);
    assert_ok(ferry_configure("arena", "32M"));
    start_runtime(FRAMES, BLOCK);
    void *everything = ferry_malloc(32 * MIB);
    void *ptr;
    size_t size;
    assert_fails(ferry_map_file(scratch_file(), FERRY_FILE_PRIVATE, &ptr, &size), ENOMEM,
                 "FERRY_ARENA");

    struct gate *gate = foreign_memory();
    hold_at_gate(gate, NULL);
    assert_ok(ferry_free(everything));
    run_threads(2, map_or_open_gate, gate);
    open_gate(gate);
}

static void flush_and_die(void)
{
    const struct array array = map_scratch_file(FERRY_FILE_SHARED);
    gpu_update(array, NULL);
    require(ferry_flush(array.words, array.size) == 0);
    gpu_update(blocks_of(array, FILE_BLOCKS / 2, FILE_BLOCKS / 2), NULL);
    (void)raise(SIGKILL);
}

CASE(what_a_flush_confirmed_outlasts_a_kill)
{
    write_scratch_file(FILE_BYTES, 1);
    setenv("FERRY_HOST_BUDGET", "1M", true);
    const struct outcome outcome = child_run("die");
    unsetenv("FERRY_HOST_BUDGET");
    assert_int_equal(outcome.signal, SIGKILL);

    const struct array stored = read_scratch_file();
    assert_true(cpu_sees(blocks_of(stored, 0, FILE_BLOCKS / 2), 1, 1));
    for (size_t index = stored.count / 2; index < stored.count; index++) {
        const uint32_t flushed = updated_word(pattern_word(1, index), UPDATE_SEED);
        assert_true(may_outlast_a_kill(stored.words[index], flushed));
    }
}

CASE(bad_arguments_name_their_cause)
{
    void *ptr;
    size_t size;
    start_runtime(FRAMES, BLOCK);
    assert_fails(ferry_map_file(scratch_file(), FERRY_FILE_SHARED, &ptr, &size), ENOENT,
                 "data.bin");
    assert_fails(ferry_map_file(scratch_directory(), FERRY_FILE_PRIVATE, &ptr, &size), EINVAL,
                 "not a regular file");
    assert_fails(ferry_map_file(NULL, FERRY_FILE_SHARED, &ptr, &size), EINVAL, "NULL");
    assert_fails(ferry_map_file(scratch_file(), 0, &ptr, &size), EINVAL, "unknown mode");
    assert_fails(ferry_flush(managed(BLOCK), BLOCK), EINVAL, "not in a mapped file");

    write_scratch_file(BLOCK, 1);
    ptr = map_scratch_file(FERRY_FILE_READ_ONLY).words;
    assert_allocation_fails(ferry_realloc(ptr, 2 * BLOCK), EINVAL, "mapped file");
    assert_fails(ferry_memcpy(ptr, &size, sizeof size, NULL), EACCES, "read-only");
    assert_ok(ferry_free(ptr));
}

int main(int argc, char **argv)
{
    static const struct child children[] = {
        {"write", write_to_a_read_only_file}, {"exit", update_and_exit}, {"die", flush_and_die}};
    child_dispatch(argc, argv, children, LENGTH(children));
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(kernels_read_a_file_on_demand),
        SCRATCH_TEST(a_file_may_have_any_length),
        SCRATCH_TEST(a_private_mapping_keeps_its_writes_to_itself),
        SCRATCH_TEST(a_read_only_file_is_never_changed),
        SCRATCH_TEST(the_cpu_cannot_write_to_a_read_only_file),
        SCRATCH_TEST(a_flush_writes_only_the_dirty_blocks),
        SCRATCH_TEST(a_flush_covers_held_and_remotely_written_blocks),
        SCRATCH_TEST(a_free_writes_a_shared_file_back),
        SCRATCH_TEST(a_shutdown_writes_shared_files_back_even_if_just_freed),
        SCRATCH_TEST(an_exit_writes_shared_files_back_after_its_handlers),
        SCRATCH_TEST(ordinary_memory_takes_the_place_of_a_mapping_and_back),
        SCRATCH_TEST(a_first_file_lies_beyond_the_reach_of_running_kernels),
        SCRATCH_TEST(a_mapping_waits_for_the_room_that_a_free_will_give_back),
        SCRATCH_TEST(what_a_flush_confirmed_outlasts_a_kill),
        SCRATCH_TEST(bad_arguments_name_their_cause),
    };
    return RUN_RUNTIME_TESTS(tests);
}
