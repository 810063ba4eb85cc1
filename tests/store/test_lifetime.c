/* Opening a store when things are missing, and what an open store leaves behind. */
#include "base/os.h"
#include "rig.h"
#include "store/codec.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* The calls that ask for a resource are counted, and those from first to last are refused. */
static _Thread_local unsigned calls, first_refused, last_refused;
static bool without_tmpfile;

static bool is_refused(void)
{
    calls++;
    if (calls < first_refused || calls > last_refused)
        return false;
    errno = ENOMEM;
    return true;
}

#define REFUSABLE(type, name, parameters, arguments, failure)                                      \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return is_refused() ? failure : __real_##name arguments;                                   \
    }

REFUSABLE(void *, malloc, (size_t size), (size), NULL)
REFUSABLE(void *, calloc, (size_t count, size_t size), (count, size), NULL)
REFUSABLE(void *, os_reserve, (size_t size), (size), (error_no_memory(), NULL))
REFUSABLE(int, eventfd, (unsigned count, int flags), (count, flags), -1)
REFUSABLE(int, os_start_thread,
          (pthread_t * thread, const char *name, void *(*run)(void *), void *argument),
          (thread, name, run, argument), error_no_memory())

int __real_open64(const char *path, int flags, mode_t mode);
int __wrap_open64(const char *path, int flags, mode_t mode)
{
    if (without_tmpfile && (flags & O_TMPFILE) == O_TMPFILE) {
        errno = EOPNOTSUPP;
        return -1;
    }
    return is_refused() ? -1 : __real_open64(path, flags, mode);
}

/* False once there was no such call to refuse. */
static bool open_refusing(unsigned first, unsigned last)
{
    uint64_t length;
    calls = 0;
    first_refused = first;
    last_refused = last;
    int error = store_open(&rig.config, &rig.store);
    if (!error)
        error = store_attach(rig.store, rig.path, true, &rig.file, &length);
    const bool refused = calls >= first;
    last_refused = 0;

    if (error) {
        assert_true(refused);
        assert_fails(error, ENOMEM, "memory");
    } else {
        round_trip(0, 2, TEXT);
    }
    rig_close();
    return refused;
}

CASE(each_resource_may_be_refused_once_or_for_good)
{
    rig.config.compress = codec_check() == 0;
    rig_open();
    rig_attach(2 * BLOCK, true);
    rig_close();
    unsigned call = 1;
    while (open_refusing(call, call) && open_refusing(call, UINT32_MAX))
        call++;
    assert_true(call > 10);
}

CASE(transfers_allocate_nothing_on_the_submitting_thread)
{
    rig_open();
    calls = 0;
    round_trip(0, FRAMES, NOISE);
    for (uint32_t block = 0; block < FRAMES; block++)
        store_forget(rig.store, block);
    assert_int_equal(calls, 0);
}

CASE(a_bad_directory_is_named)
{
    rig.config.directory = rig.path;
    assert_fails(store_open(&rig.config, &rig.store), ENOENT, rig.path);
    assert_int_equal(store_probe(rig.path, 0) & FEATURE_DIRECT_IO, 0);
    close(creat(rig.path, 0600));
    assert_fails(store_open(&rig.config, &rig.store), ENOTDIR, "cannot create the spill file in");
}

CASE(a_directory_without_write_permission_is_named)
{
    const uid_t user = geteuid();
    assert_ok(chmod(rig.directory, 0555));
    if (user == 0 && seteuid(65534) != 0)
        skip_because("root may write anywhere");
    const int error = store_open(&rig.config, &rig.store);
    assert_ok(seteuid(user));
    assert_fails(error, EACCES, rig.directory);
}

CASE(the_probe_leaves_out_what_is_disabled)
{
    assert_int_equal(store_probe(rig.directory, FEATURE_IO_URING | FEATURE_DIRECT_IO), 0);
    assert_int_equal(store_probe(NULL, FEATURE_IO_URING), 0);
}

/* So nothing is left, however the process ends. */
CASE(the_spill_file_never_has_a_name)
{
    for (int round = 0; round < 2; round++) {
        struct stat status;
        without_tmpfile = round == 0;
        rig_open();
        round_trip(0, 2, NOISE);
        assert_ok(fstat(find_spill_file(rig.directory), &status));
        assert_int_equal(status.st_nlink, 0);
        assert_int_equal(status.st_mode & 077, 0);
        rig_close();
    }
}

static size_t count_inheritable_descriptors(void)
{
    size_t count = 0;
    for (int descriptor = 0; descriptor < 1024; descriptor++)
        count += fcntl(descriptor, F_GETFD) == 0;
    return count;
}

CASE(a_child_neither_inherits_nor_disturbs_the_store)
{
    const size_t inheritable = count_inheritable_descriptors();
    rig_open();
    rig_attach(FRAMES * BLOCK, true);
    assert_int_equal(count_inheritable_descriptors(), inheritable);

    store_submit(rig.store, rig_requests(STORE_READ, 0, FRAMES));
    const pid_t child = fork();
    if (child == 0)
        _exit(0);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    wait_until(rig.finished == FRAMES);
    assert_frames_hold(0, FRAMES, NOISE);
}

/* The child of a fork has such a copy. */
CASE(closing_frees_the_disk_though_the_descriptor_has_a_copy)
{
    struct stat status;
    rig_open();
    round_trip(0, 16, NOISE);
    const int copy = dup(find_spill_file(rig.directory));
    rig_close();
    assert_ok(fstat(copy, &status));
    close(copy);
    assert_int_equal(status.st_size, 0);
}

static size_t resident_bytes(void)
{
    char text[128] = "";
    char *resident;
    const int file = open("/proc/self/statm", O_RDONLY);
    assert_true(read(file, text, sizeof text - 1) > 0);
    close(file);
    (void)strtoul(text, &resident, 10);
    return strtoul(resident, NULL, 10) * os_page_size();
}

CASE(untouched_blocks_and_frames_cost_nothing)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip_because("the sanitizer's own memory would be counted");
#endif
    /* meson asks for scribbling, which makes calloc touch all that it gives. */
    mallopt(M_PERTURB, 0);
    const size_t before = resident_bytes();
    rig.config.blocks = 16 << 20;
    rig_open();
    for (uint32_t block = 0; block < rig.config.blocks; block += 256)
        store_forget(rig.store, block);
    round_trip(0, 1, NOISE);
    /* Touched, the records would take 256 MiB and the pool 512 MiB. */
    assert_true(resident_bytes() < before + 64 * MIB);
}

int main(int argc __attribute__((unused)), char **argv)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(each_resource_may_be_refused_once_or_for_good),
        RIG_TEST(transfers_allocate_nothing_on_the_submitting_thread),
        RIG_TEST(a_bad_directory_is_named),
        RIG_TEST(a_directory_without_write_permission_is_named),
        RIG_TEST(the_probe_leaves_out_what_is_disabled),
        RIG_TEST(the_spill_file_never_has_a_name),
        RIG_TEST(a_child_neither_inherits_nor_disturbs_the_store),
        RIG_TEST(closing_frees_the_disk_though_the_descriptor_has_a_copy),
        RIG_TEST(untouched_blocks_and_frames_cost_nothing),
    };
    return RUN_RIG_TESTS(tests, argv);
}
