#include "tier/scratch.h"

#include "store/disk_faults.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

static struct array contents;

int scratch_setup(void **state)
{
    char directory[] = "/var/tmp/ferry-test-XXXXXX";
    (void)state;
    return !mkdtemp(directory) || setenv("FERRY_SPILL_DIR", directory, true);
}

int scratch_teardown(void **state)
{
    disk_faults_reset();
    free(contents.words);
    contents.words = NULL;
    unlink(scratch_file());
    /* This also shows that the spill file has no name. */
    const int error = rmdir(scratch_directory());
    return fixture_teardown(state) || error;
}

const char *scratch_directory(void)
{
    return getenv("FERRY_SPILL_DIR");
}

const char *scratch_file(void)
{
    static char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/data.bin", scratch_directory());
    return path;
}

void start_spilling(void)
{
    assert_ok(ferry_configure("host_budget", "1M"));
    start_runtime(FRAMES, BLOCK);
}

void write_scratch_file(size_t size, uint32_t seed)
{
    const struct array array = array_at(malloc(size + 4), round_up(size, 4));
    const int file = open(scratch_file(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    cpu_fill(array, seed);
    require(write(file, array.words, size) == (ssize_t)size);
    close(file);
    free(array.words);
}

struct array read_scratch_file(void)
{
    const int file = open(scratch_file(), O_RDONLY | O_CLOEXEC);
    const size_t size = (size_t)lseek(file, 0, SEEK_END);
    free(contents.words);
    contents = array_at(malloc(size + 1), size);
    require(pread(file, contents.words, size, 0) == (ssize_t)size);
    close(file);
    return contents;
}

struct array map_scratch_file(ferry_file_mode mode)
{
    void *ptr;
    size_t size;
    require(ferry_map_file(scratch_file(), mode, &ptr, &size) == 0);
    return array_at(ptr, size);
}

bool may_outlast_a_kill(uint32_t found, uint32_t flushed)
{
    const uint32_t next = updated_word(flushed, UPDATE_SEED);
    if (found == flushed || found == next)
        return true;
    /* Without this call, as under qemu, the bytes of a word may be written apart. */
    bool may = process_vm_readv(getpid(), NULL, 0, NULL, 0, 0) < 0;
    for (uint32_t byte = 0xff; byte; byte <<= 8)
        may &= !((found ^ flushed) & byte) || !((found ^ next) & byte);
    return may;
}
