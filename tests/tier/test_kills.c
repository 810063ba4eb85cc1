/* What a busy process leaves behind when it is killed with no warning. */
#include "base/os.h"
#include "store/disk_faults.h"
#include "support/child.h"
#include "tier/scratch.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define BYTES (4 * SLOTS * BLOCK)
#define KILLS 12

static const char *const engines[] = {"", "io-uring", "direct-io", "io-uring,direct-io"};

/* ---- The victim, which reports numbers on its standard output ---- */

struct victim {
    pid_t process;
    int reports;
};

static void report(uint32_t number)
{
    require(write(STDOUT_FILENO, &number, sizeof number) == sizeof number);
}

static bool hear(struct victim victim, uint32_t *number)
{
    return read(victim.reports, number, sizeof *number) == sizeof *number;
}

static struct victim start_victim(const char *name, unsigned round)
{
    int ends[2];
    assert_ok(pipe2(ends, O_CLOEXEC));
    char *const argv[] = {"/proc/self/exe", (char *)name, NULL};
    posix_spawn_file_actions_t actions;
    pid_t process;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    setenv("FERRY_HOST_BUDGET", "1M", true);
    setenv("FERRY_DISABLE", engines[round % LENGTH(engines)], true);
    assert_ok(posix_spawn(&process, argv[0], &actions, NULL, argv, environ));
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    harness_feed_watchdog();
    return (struct victim){process, ends[0]};
}

/* Gives its last report, or `heard` if it has made no more. */
static uint32_t kill_victim(struct victim victim, uint32_t heard)
{
    int status;
    assert_ok(kill(victim.process, SIGKILL));
    assert_int_equal(waitpid(victim.process, &status, 0), victim.process);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    while (hear(victim, &heard))
        continue;
    close(victim.reports);
    return heard;
}

static void update_on_both_sides(struct array array, uint32_t round)
{
    const size_t half = array.count / 2;
    gpu_update(words_of(array, round % 2 ? half : 0, half), NULL);
    cpu_update(words_of(array, round % 2 ? 0 : half, half));
}

/* ---- The spill file ---- */

static void spill_for_ever(void)
{
    const struct array array = array_at(ferry_malloc(BYTES), BYTES);
    cpu_fill(array, 1);
    const int file = find_spill_file(scratch_directory());
    require(flock(file, LOCK_EX) == 0);
    for (uint32_t round = 0;; round++) {
        report((uint32_t)file);
        update_on_both_sides(array, round);
        require(ferry_sync() == 0);
    }
}

CASE(the_spill_file_goes_with_its_process)
{
    for (unsigned round = 0; round < LENGTH(engines); round++) {
        const struct victim victim = start_victim("spill", round);
        uint32_t descriptor;
        char path[64];
        struct stat status;
        assert_true(hear(victim, &descriptor));
        (void)snprintf(path, sizeof path, "/proc/%d/fd/%u", victim.process, descriptor);
        const int file = open(path, O_RDONLY | O_CLOEXEC);
        const bool was_held = flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
        kill_victim(victim, descriptor);

        /* It has no name, and the lock is free once nothing else has the victim's descriptor. */
        assert_true(was_held);
        assert_ok(flock(file, LOCK_EX));
        assert_ok(fstat(file, &status));
        assert_true(status.st_size > 0 && status.st_nlink == 0);
        close(file);
    }
}

/* ---- Shared files ---- */

static void update_and_flush_for_ever(void)
{
    const struct array array = map_scratch_file(FERRY_FILE_SHARED);
    for (uint32_t flushes = 0;; flushes++) {
        report(flushes);
        update_on_both_sides(array, flushes);
        require(ferry_flush(array.words, array.size) == 0);
    }
}

/* Any part of the next update may have reached the file too. */
static void assert_file_has_updates(uint32_t updates)
{
    const struct array stored = read_scratch_file();
    assert_int_equal(stored.size, BYTES);
    for (size_t index = 0; index < stored.count; index++) {
        uint32_t flushed = pattern_word(1, index);
        for (uint32_t update = 0; update < updates; update++)
            flushed = updated_word(flushed, UPDATE_SEED);
        const uint32_t found = stored.words[index];
        if (!may_outlast_a_kill(found, flushed))
            fail_msg("word %zu is %08x after %u flushes", index, found, updates);
    }
}

CASE(a_kill_at_any_moment_leaves_what_was_flushed)
{
    for (unsigned round = 0; round < KILLS; round++) {
        /* A new file, because the kernel may still be finishing the last victim's writes. */
        unlink(scratch_file());
        write_scratch_file(BYTES, 1);
        const struct victim victim = start_victim("flush", round);
        uint32_t flushes;
        assert_true(hear(victim, &flushes) && hear(victim, &flushes));
        const uint64_t start = os_now();
        assert_true(hear(victim, &flushes));
        /* Somewhere in the next round, on a machine of any speed. */
        const uint64_t now = os_now();
        sleep_ns((now - start) * (pattern_word(round, now) % 1000) / 1000);
        assert_file_has_updates(kill_victim(victim, flushes));
    }
}

int main(int argc, char **argv)
{
    static const struct child children[] = {{"spill", spill_for_ever},
                                            {"flush", update_and_flush_for_ever}};
    child_dispatch(argc, argv, children, LENGTH(children));
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_spill_file_goes_with_its_process),
        SCRATCH_TEST(a_kill_at_any_moment_leaves_what_was_flushed),
    };
    return RUN_RUNTIME_TESTS(tests);
}
