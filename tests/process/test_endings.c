/* Processes that end with no exit handlers, and threads that are cancelled in wrapped calls. */
#include "process/support.h"
#include "support/child.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_CODE 42
#define SEED 3
#define FILE_SIZE (4 * BLOCK)

/* ---- _exit ---- */

/* The CPU and a kernel each write half, and nothing waits for the kernel. */
static void write_the_file(void)
{
    void *ptr;
    size_t size;
    require(ferry_map_file(getenv("TEST_FILE"), FERRY_FILE_SHARED, &ptr, &size) == 0);
    const char *source = on_device(size, SEED);
    fill(ptr, size / 2, SEED);
    require(ferry_memcpy((char *)ptr + size / 2, source + size / 2, size / 2, NULL) == 0);
}

static void end_by_posix_exit(void)
{
    write_the_file();
    _exit(EXIT_CODE);
}

static void end_by_c_exit(void)
{
    write_the_file();
    _Exit(EXIT_CODE);
}

static void end_by_quick_exit(void)
{
    require(at_quick_exit(write_the_file) == 0);
    quick_exit(EXIT_CODE);
}

static void exit_from_handler(int number)
{
    (void)number;
    _exit(EXIT_CODE);
}

static void end_in_a_handler(void)
{
    write_the_file();
    require(signal(SIGTERM, exit_from_handler) != SIG_ERR && raise(SIGTERM) == 0);
}

/* Neither child may use up, or wait for, its parent's writer. */
static void end_after_children(void)
{
    int status;
    write_the_file();
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (child == 0)
        _exit(0);
    require(waitpid(child, &status, 0) == child && status == 0);
    if ((child = fork()) == 0)
        _exit(0);
    require(waitpid(child, &status, 0) == child && status == 0);
    _exit(EXIT_CODE);
}

CASE(every_way_out_writes_shared_files)
{
    static const char *const ways[] = {"_exit", "_Exit", "quick_exit", "handler", "children"};
    for (size_t index = 0; index < LENGTH(ways); index++) {
        char path[] = "/tmp/ferry-endings-XXXXXX";
        const int file = mkstemp(path);
        require(file >= 0 && ftruncate(file, FILE_SIZE) == 0 && !setenv("TEST_FILE", path, true));
        const struct outcome outcome = child_run(ways[index]);
        unlink(path);
        assert_int_equal(outcome.exit_code, EXIT_CODE);
        assert_string_equal(outcome.output, "");
        assert_file_is_filled(file, FILE_SIZE, SEED);
    }
}

/* ---- Cancellation ---- */

enum call {
    CALL_READ,
    CALL_WRITE,
    CALL_READV,
    CALL_WRITEV,
    CALL_RECV,
    CALL_SEND,
    CALL_RECVMSG,
    CALL_SENDMSG,
    CALL_RECVMMSG,
    CALL_SENDMMSG,
    CALL_FREAD,
    CALL_FWRITE,
    CALL_COUNT,
};

struct victim {
    enum call call;
    bool cancels_itself;
    FILE *stream; /* a socket whose peer neither reads nor writes */
    char *bytes;
};

static void *call_for_ever(void *argument)
{
    const struct victim *victim = argument;
    const int file = fileno(victim->stream);
    struct iovec part = {victim->bytes, LARGE};
    struct mmsghdr message = {.msg_hdr = {.msg_iov = &part, .msg_iovlen = 1}};
    if (victim->cancels_itself)
        pthread_cancel(pthread_self());
    for (;;) {
        switch (victim->call) {
        case CALL_READ:
            require(read(file, victim->bytes, LARGE) > 0);
            break;
        case CALL_WRITE:
            require(write(file, victim->bytes, LARGE) > 0);
            break;
        case CALL_READV:
            require(readv(file, &part, 1) > 0);
            break;
        case CALL_WRITEV:
            require(writev(file, &part, 1) > 0);
            break;
        case CALL_RECV:
            require(recv(file, victim->bytes, LARGE, 0) > 0);
            break;
        case CALL_SEND:
            require(send(file, victim->bytes, LARGE, 0) > 0);
            break;
        case CALL_RECVMSG:
            require(recvmsg(file, &message.msg_hdr, 0) > 0);
            break;
        case CALL_SENDMSG:
            require(sendmsg(file, &message.msg_hdr, 0) > 0);
            break;
        case CALL_RECVMMSG:
            require(recvmmsg(file, &message, 1, 0, NULL) > 0);
            break;
        case CALL_SENDMMSG:
            require(sendmmsg(file, &message, 1, 0) > 0);
            break;
        case CALL_FREAD:
            require(fread(victim->bytes, 1, LARGE, victim->stream) > 0);
            break;
        default:
            require(fwrite(victim->bytes, 1, LARGE, victim->stream) > 0);
            break;
        }
    }
}

static void cancel_in(enum call call, bool is_pending, char *bytes)
{
    int ends[2];
    pthread_t thread;
    void *result;
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    struct victim victim = {call, is_pending, fdopen(ends[0], "r+"), bytes};
    require(victim.stream && setvbuf(victim.stream, NULL, _IONBF, 0) == 0);
    require(pthread_create(&thread, NULL, call_for_ever, &victim) == 0);
    if (!is_pending) {
        sleep_ns(10 * MILLISECOND);
        pthread_cancel(thread);
    }
    pthread_join(thread, &result);
    assert_ptr_equal(result, PTHREAD_CANCELED);
    assert_int_equal(fclose(victim.stream), 0);
    close(ends[1]);
}

/* A hold that was left behind would keep the memory from moving, and fail the teardown. */
CASE(wrapped_calls_can_be_cancelled_and_leave_nothing_held)
{
    char *bytes = on_device(LARGE, SEED);
    for (enum call call = 0; call < CALL_COUNT; call++) {
        cancel_in(call, true, bytes);
        move_to_device(bytes, LARGE);
        cancel_in(call, false, bytes);
        move_to_device(bytes, LARGE);
    }
    assert_true(is_filled(bytes, LARGE, SEED));
}

static void *get_entropy_while_cancelled(void *bytes)
{
    pthread_cancel(pthread_self());
    return getentropy(bytes, 64) == 0 ? bytes : NULL;
}

CASE(getentropy_is_still_no_cancellation_point)
{
    pthread_t thread;
    void *result;
    char *bytes = on_device(BLOCK, SEED);
    require(pthread_create(&thread, NULL, get_entropy_while_cancelled, bytes) == 0);
    pthread_join(thread, &result);
    assert_ptr_equal(result, bytes);
}

int main(int argc, char **argv)
{
    const struct child children[] = {
        {"_exit", end_by_posix_exit},      {"_Exit", end_by_c_exit},
        {"quick_exit", end_by_quick_exit}, {"handler", end_in_a_handler},
        {"children", end_after_children},
    };
    const struct CMUnitTest tests[] = {
        PROCESS_TEST(every_way_out_writes_shared_files),
        PROCESS_TEST(wrapped_calls_can_be_cancelled_and_leave_nothing_held),
        PROCESS_TEST(getentropy_is_still_no_cancellation_point),
    };
    enter_ferry_run(argv);
    child_dispatch(argc, argv, children, LENGTH(children));
    return RUN_IO_TESTS(tests);
}
