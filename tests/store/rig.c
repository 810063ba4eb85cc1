#include "rig.h"

#include "base/os.h"
#include "store/codec.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_BLOCK (2 * MIB)

struct rig rig;
static unsigned disabled_features;
static size_t descriptors_before, threads_before;
static char expected[MAX_BLOCK];

void rig_choose_engine(const char *disabled)
{
    require(features_parse(disabled ? disabled : "", &disabled_features) == 0);
    const unsigned wanted = (FEATURE_IO_URING | FEATURE_DIRECT_IO) & ~disabled_features;
    const unsigned missing = wanted & ~store_probe(".", disabled_features);
    if (missing) {
        printf("skipped: no %s here\n", missing & FEATURE_IO_URING ? "io_uring" : "O_DIRECT");
        exit(77);
    }
}

static size_t count_entries(const char *path)
{
    size_t count = 0;
    DIR *directory = opendir(path);
    require(directory);
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

static void note_finished(void *context, struct store_request *requests)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    require(context == &rig && requests);
    pthread_mutex_lock(&lock);
    size_t finished = rig.finished;
    for (; requests; requests = requests->next)
        rig.finished_as[requests - rig.requests] = finished++;
    rig.finished = finished;
    pthread_mutex_unlock(&lock);
}

int rig_setup(void **state __attribute__((unused)))
{
    harness_feed_watchdog();
    disk_faults_reset();
    descriptors_before = count_entries("/proc/self/fd");
    threads_before = count_entries("/proc/self/task");
    /* Not in /tmp, which may be a tmpfs and have no O_DIRECT. */
    rig = (struct rig){.directory = "./store-test-XXXXXX"};
    require(mkdtemp(rig.directory));
    (void)snprintf(rig.path, sizeof rig.path, "%s/data", rig.directory);

    const int memory = memfd_create("pool", MFD_CLOEXEC);
    require(ftruncate(memory, FRAMES * MAX_BLOCK) == 0);
    rig.config = (struct store_config){
        .block_size = BLOCK,
        .blocks = FRAMES,
        .pool = mmap(NULL, FRAMES * MAX_BLOCK, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0),
        .pool_size = FRAMES * MAX_BLOCK,
        .directory = rig.directory,
        .disabled = disabled_features,
        .finished = note_finished,
        .context = &rig,
    };
    require(rig.config.pool != MAP_FAILED);
    return close(memory);
}

int rig_teardown(void **state __attribute__((unused)))
{
    disk_faults_reset();
    rig_close();
    munmap(rig.config.pool, FRAMES * MAX_BLOCK);
    unlink(rig.path);
    assert_int_equal(rmdir(rig.directory), 0);
    assert_int_equal(count_entries("/proc/self/fd"), descriptors_before);
    /* A thread that has been joined is listed for a moment longer. */
    wait_until(count_entries("/proc/self/task") <= threads_before);
    return 0;
}

void rig_need_compression(void)
{
    rig.config.compress = true;
    if (codec_check() != 0) {
        assert_fails(store_open(&rig.config, &rig.store), ENOTSUP, "built without liblz4");
        skip_because("there is no liblz4");
    }
}

void rig_open(void)
{
    assert_ok(store_open(&rig.config, &rig.store));
}

void rig_close(void)
{
    store_detach(rig.file);
    store_close(rig.store);
    rig.file = NULL;
    rig.store = NULL;
}

void rig_attach(uint64_t length, bool writable)
{
    const size_t size = rig.config.block_size;
    const int file = open(rig.path, O_CREAT | O_TRUNC | O_WRONLY, 0600);
    for (uint32_t block = 0; block * size < length; block++) {
        make_contents(expected, size, block, NOISE);
        assert_int_equal(write(file, expected, size), size);
    }
    assert_int_equal(ftruncate(file, (off_t)length), 0);
    close(file);

    uint64_t reported;
    store_detach(rig.file);
    assert_ok(store_attach(rig.store, rig.path, writable, &rig.file, &reported));
    assert_int_equal(reported, length);
}

char *frame(uint32_t block)
{
    return rig.config.pool + block * rig.config.block_size;
}

struct store_request *rig_requests(enum store_operation operation, uint32_t first, uint32_t count)
{
    for (uint32_t block = first; block < first + count; block++) {
        struct store_request *request = &rig.requests[block];
        /* The store may rely on nothing but the fields that are set here. */
        memset(request, 0x55, sizeof *request);
        request->next = block + 1 < first + count ? request + 1 : NULL;
        request->operation = operation;
        request->block = block;
        request->file = rig.file;
        request->offset = block * rig.config.block_size;
        request->buffer = frame(block);
        request->urgent = false;
        request->unused = 0;
        if (operation == STORE_READ && rig.file)
            store_forget_twin(rig.file, request->offset);
        if (operation == STORE_READ)
            memset(frame(block), 0xee, rig.config.block_size);
    }
    return &rig.requests[first];
}

size_t rig_run(struct store_request *requests)
{
    const struct store_request *submitted[FRAMES];
    size_t count = 0;
    for (const struct store_request *request = requests; request; request = request->next)
        submitted[count++] = request;

    rig.finished = 0;
    store_submit(rig.store, requests);
    wait_until(rig.finished == count);

    size_t failed = 0;
    while (count)
        failed += submitted[--count]->error != 0;
    return failed;
}

void rig_write(uint32_t first, uint32_t count)
{
    assert_int_equal(rig_run(rig_requests(STORE_WRITE, first, count)), 0);
}

void rig_read(uint32_t first, uint32_t count)
{
    assert_int_equal(rig_run(rig_requests(STORE_READ, first, count)), 0);
}

void make_contents(char *bytes, size_t size, uint32_t block, enum contents contents)
{
    const size_t noisy = contents == TEXT ? 0 : contents == HALF_NOISE ? size / 2 : size;
    uint64_t word = contents == ZEROS ? 0 : (block + 1) * UINT64_C(0x9e3779b97f4a7c15) + contents;
    for (size_t at = 0; at < size; at += sizeof word) {
        if (at < noisy) {
            word ^= word << 13;
            word ^= word >> 7;
            word ^= word << 17;
        }
        memcpy(bytes + at, &word, sizeof word);
    }
}

void fill(uint32_t first, uint32_t count, enum contents contents)
{
    for (uint32_t block = first; block < first + count; block++)
        make_contents(frame(block), rig.config.block_size, block, contents);
}

void assert_frames_hold(uint32_t first, uint32_t count, enum contents contents)
{
    for (uint32_t block = first; block < first + count; block++) {
        make_contents(expected, rig.config.block_size, block, contents);
        if (memcmp(frame(block), expected, rig.config.block_size) != 0)
            fail_msg("block %u is wrong", block);
    }
}

void round_trip(uint32_t first, uint32_t count, enum contents contents)
{
    fill(first, count, contents);
    rig_write(first, count);
    assert_frames_hold(first, count, contents);
    rig_read(first, count);
    assert_frames_hold(first, count, contents);
}

void assert_request_failed(uint32_t block, int code, const char *cause)
{
    const struct store_request *request = &rig.requests[block];
    if (request->error != -code || !strstr(request->message, cause) ||
        !strstr(request->message, rig.directory))
        fail_msg("expected %d '%s', got %d '%s'", -code, cause, request->error, request->message);
}

size_t file_bytes(uint32_t first, uint32_t count)
{
    size_t total = 0;
    for (uint32_t block = first; block < first + count; block++)
        total += rig.requests[block].file_bytes;
    return total;
}

size_t spill_file_length(void)
{
    struct stat status;
    assert_int_equal(fstat(find_spill_file(rig.directory), &status), 0);
    return (size_t)status.st_size;
}
