/* process_vm_readv and process_vm_writev, between this process and children of its own. */
#include "process/peers.h"
#include "process/support.h"
#include "support/child.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_SKIPPED 77
#define PART(start, size) (&(struct iovec){(void *)(start), size})

static ssize_t get(pid_t id, void *to, const void *from, size_t size)
{
    return process_vm_readv(id, PART(to, size), 1, PART(from, size), 1, 0);
}

static ssize_t put(pid_t id, void *to, const void *from, size_t size)
{
    return process_vm_writev(id, PART(from, size), 1, PART(to, size), 1, 0);
}

/* ---- A child reaches this process ---- */

static void offer(const void *bytes)
{
    char text[32];
    (void)snprintf(text, sizeof text, "%p", bytes);
    setenv("OFFERED", text, true);
}

static char *offered(void)
{
    void *bytes = NULL;
    const char *text = getenv("OFFERED");
    require(text && sscanf(text, "%p", &bytes) == 1);
    return bytes;
}

/* Finds the letters of seed 1, and leaves those of seed 2. */
static void exchange_through(char *local, bool is_managed)
{
    errno = EDOM;
    require(get(getppid(), local, offered(), LARGE) == LARGE && errno == EDOM);
    require(is_filled(local, LARGE, 1));
    fill(local, LARGE, 2);
    if (is_managed)
        move_to_device(local, LARGE);
    require(put(getppid(), offered(), local, LARGE) == LARGE);
}

static void exchange_without_ferry(void)
{
    char *local = malloc(LARGE);
    exchange_through(local, false);
    free(local);
}

static void exchange_with_ferry(void)
{
    exchange_through(on_device(LARGE, 0), true);
}

static void assert_exchange(const char *child, char *bytes)
{
    offer(bytes);
    assert_int_equal(child_run(child).exit_code, 0);
    assert_true(is_filled(bytes, LARGE, 2));
}

CASE(the_remote_side_may_be_managed)
{
    assert_exchange("without ferry", on_device(LARGE, 1));
}

CASE(the_local_side_may_be_managed)
{
    char *bytes = malloc(LARGE);
    fill(bytes, LARGE, 1);
    assert_exchange("with ferry", bytes);
    free(bytes);
}

CASE(both_sides_may_be_managed)
{
    assert_exchange("with ferry", on_device(LARGE, 1));
}

CASE(a_process_reaches_itself)
{
    char *from = on_device(LARGE, 1);
    char *to = on_device(LARGE, 0);
    assert_int_equal(get(getpid(), to, from, LARGE), LARGE);
    assert_true(is_filled(to, LARGE, 1));
    assert_int_equal(put(gettid(), from, on_device(LARGE, 2), LARGE), LARGE);
    assert_true(is_filled(from, LARGE, 2));
}

/* A fork has no managed memory of its own, and knows its parent's addresses. */
#define IN_A_FORK(child) if (((child) = fork()) == 0)

static void assert_succeeds(pid_t child)
{
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

CASE(a_kernels_writes_are_seen_and_kernels_see_the_peers)
{
    char *bytes = on_device(2 * BLOCK, 1);
    char *copy = on_device(2 * BLOCK, 0);
    assert_ok(ferry_memset(bytes, 'k', 2 * BLOCK, NULL));
    assert_ok(ferry_sync());
    pid_t child;
    IN_A_FORK(child)
    {
        char seen[3] = "";
        require(get(getppid(), seen, bytes + BLOCK - 1, 2) == 2 && strcmp(seen, "kk") == 0);
        _exit(put(getppid(), bytes + BLOCK - 1, "pq", 2) != 2);
    }
    assert_succeeds(child);
    assert_ok(ferry_memcpy(copy, bytes, 2 * BLOCK, NULL));
    assert_ok(ferry_sync());
    assert_memory_equal(copy + BLOCK - 2, "kpqk", 4);
}

CASE(lists_may_be_uneven_mixed_and_managed)
{
    static char ordinary[1000];
    char *bytes = on_device(3 * BLOCK, 1);
    char *local = on_device(3 * BLOCK, 0);
    memcpy(ordinary, bytes + 7, sizeof ordinary);
    move_to_device(bytes, 3 * BLOCK);
    const struct iovec remote[] = {
        {bytes, 7}, {NULL, 0}, {ordinary, 1000}, {bytes + 1007, 3 * BLOCK - 1007}};
    pid_t child;
    IN_A_FORK(child)
    {
        static char seen[2 * BLOCK];
        const struct iovec parts[] = {{seen, 0}, {seen, 500}, {seen + 500, sizeof seen - 500}};
        require(process_vm_readv(getppid(), parts, 3, remote, 4, 0) == sizeof seen);
        _exit(!is_filled(seen, sizeof seen, 1));
    }
    assert_succeeds(child);

    const struct iovec parts[] = {{local, BLOCK + 1}, {local + BLOCK + 1, 2 * BLOCK - 1}};
    assert_int_equal(process_vm_readv(getpid(), copy_on_device(parts, sizeof parts), 2,
                                      copy_on_device(remote, sizeof remote), 4, 0),
                     3 * BLOCK);
    assert_true(is_filled(local, 3 * BLOCK, 1));
}

CASE(no_write_is_lost_while_the_blocks_keep_moving)
{
    enum {
        PEERS = 4,
        SHARE = 3 * BLOCK / 2,
        ROUNDS = 20
    };
    char *bytes = on_device(PEERS * SHARE, 0);
    pid_t children[PEERS];
    for (size_t index = 0; index < PEERS; index++) {
        IN_A_FORK(children[index])
        {
            static char letters[SHARE];
            for (unsigned seed = 1; seed <= ROUNDS; seed++) {
                fill(letters, SHARE, seed);
                require(put(getppid(), bytes + index * SHARE, letters, SHARE) == SHARE);
                memset(letters, 0, SHARE);
                require(get(getppid(), letters, bytes + index * SHARE, SHARE) == SHARE);
                require(is_filled(letters, SHARE, seed));
            }
            _exit(0);
        }
    }
    for (size_t index = 0; index < PEERS; index++) {
        siginfo_t ending = {0};
        while (!waitid(P_PID, (id_t)children[index], &ending, WEXITED | WNOHANG | WNOWAIT) &&
               !ending.si_pid) {
            assert_ok(ferry_prefetch(bytes, PEERS * SHARE, 0, NULL));
            sleep_ns(200 * MICROSECOND);
        }
        assert_succeeds(children[index]);
        assert_true(is_filled(bytes + index * SHARE, SHARE, ROUNDS));
    }
}

/* ---- Mistakes ---- */

static void make_mistakes(void)
{
    const pid_t id = getppid();
    char *bytes = offered();
    char *unallocated = bytes + GIB;
    char seen[2000];
    require(get(id, seen, unallocated, 1000) == -1 && errno == EFAULT);
    require(put(id, unallocated, seen, 1000) == -1 && errno == EFAULT);
    require(get(id, NULL, bytes, 1000) == -1 && errno == EFAULT);
    require(put(id, bytes, NULL, 1000) == -1 && errno == EFAULT);
    require(get(id, seen, bytes, 0) == 0);
    require(get(id, seen, bytes, SIZE_MAX) == -1 && errno == EINVAL);
    require(process_vm_readv(id, PART(seen, 1), 1, NULL, 1, 0) == -1 && errno == EFAULT);
    require(process_vm_readv(id, NULL, 1, PART(bytes, 1), 1, 0) == -1 && errno == EFAULT);
    require(process_vm_readv(id, PART(seen, 1), 1, PART(bytes, 1), 1, 1) == -1 && errno == EINVAL);
    require(process_vm_readv(id, PART(seen, 1), 1, PART(bytes, 1), IOV_MAX + 1, 0) == -1 &&
            errno == EINVAL);

    const struct iovec half_good[] = {{bytes, 1000}, {unallocated, 1000}};
    require(process_vm_readv(id, PART(seen, 2000), 1, half_good, 2, 0) == 1000);
    require(is_filled(seen, 1000, 1));
}

CASE(mistakes_get_the_kernels_errors_and_change_nothing)
{
    char *bytes = on_device(BLOCK, 1);
    offer(bytes);
    assert_int_equal(child_run("mistakes without ferry").exit_code, 0);
    assert_int_equal(child_run("mistakes with ferry").exit_code, 0);
    assert_true(is_filled(bytes, BLOCK, 1));
}

static int ask_self(struct peer_request request)
{
    const int directory = open("/proc/self", O_RDONLY | O_CLOEXEC);
    const struct sockaddr_un address = peer_address(directory);
    const int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    close(directory);
    require(connect(connection, (const struct sockaddr *)&address, sizeof address) == 0);
    require(send(connection, &request, sizeof request, 0) == sizeof request);
    return connection;
}

/* Gives how much the owner says before it hangs up. */
static size_t hear_out(int connection)
{
    char message[64];
    size_t total = 0;
    shutdown(connection, SHUT_WR);
    for (ssize_t size; (size = recv(connection, message, sizeof message, 0)) > 0;)
        total += (size_t)size;
    close(connection);
    return total;
}

CASE(only_managed_pieces_are_lent)
{
    char *bytes = on_device(LARGE, 1);
    assert_int_equal(hear_out(ask_self((struct peer_request){&bytes, 8, FERRY_READ})), 0);
    assert_int_equal(hear_out(ask_self((struct peer_request){bytes, LARGE, FERRY_READ})), 0);
    assert_int_equal(hear_out(ask_self((struct peer_request){bytes, 8, 7})), 0);
}

CASE(a_peer_that_stalls_holds_up_no_other_and_changes_nothing)
{
    char *bytes = on_device(LARGE, 1);
    char *other = on_device(BLOCK, 3);
    struct peer_loan loan;
    const int stalled = ask_self((struct peer_request){other, BLOCK, FERRY_WRITE});
    assert_int_equal(recv(stalled, &loan, sizeof loan, 0), sizeof loan);
    assert_exchange("without ferry", bytes);
    assert_int_equal(hear_out(stalled), sizeof(bool));
    assert_true(is_filled(other, BLOCK, 3));
}

/* ---- Owners that stop ---- */

static void restart(void)
{
    struct peer_loan loan;
    const int stalled = ask_self((struct peer_request){on_device(BLOCK, 1), BLOCK, FERRY_READ});
    require(recv(stalled, &loan, sizeof loan, 0) == sizeof loan);
    require(ferry_shutdown() == 0);
    require(prctl(PR_SET_PTRACER, getpid()) == 0 || errno == EINVAL);
    assert_exchange("without ferry", on_device(LARGE, 1));
}

CASE(a_shutdown_waits_for_no_peer_and_a_restart_serves_them_again)
{
    assert_int_equal(child_run("restart").exit_code, 0);
}

static void stop_with_memory_on_the_device(void)
{
    char *bytes = on_device(BLOCK, 1);
    char **pointer = &bytes;
    require(write(STDOUT_FILENO, &pointer, sizeof pointer) == sizeof pointer);
    (void)raise(SIGSTOP);
}

CASE(a_stopped_process_does_not_hang_its_debugger)
{
    int ends[2];
    pid_t child;
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    IN_A_FORK(child)
    {
        dup2(ends[1], STDOUT_FILENO);
        execl("/proc/self/exe", "child", "stop", NULL);
        _exit(EXIT_FAILURE);
    }
    close(ends[1]);
    char **pointer;
    char *bytes;
    char seen;
    assert_int_equal(read(ends[0], &pointer, sizeof pointer), sizeof pointer);
    close(ends[0]);
    assert_int_equal(waitpid(child, NULL, WUNTRACED), child);
    assert_int_equal(get(child, &bytes, pointer, sizeof bytes), sizeof bytes);

    const bool is_traced = ptrace(PTRACE_SEIZE, child, 0, 0) == 0;
    const bool is_refused = is_traced && get(child, &seen, bytes, 1) == -1 && errno == EFAULT;
    kill(child, SIGKILL);
    for (int status = 0; waitpid(child, &status, 0) == child && !WIFSIGNALED(status);)
        continue;
    if (!is_traced)
        skip_because("ptrace is forbidden");
    assert_true(is_refused);
}

/* Under Yama, children may not reach their parent unless it says so. */
static bool children_may_reach_this_process(void)
{
    (void)prctl(PR_SET_PTRACER, getpid());
    pid_t child;
    int status = 0;
    IN_A_FORK(child)
    {
        _exit(syscall(SYS_process_vm_readv, getppid(), PART(&status, 1), 1UL, PART(&status, 1), 1UL,
                      0UL) != 1);
    }
    return waitpid(child, &status, 0) == child && status == 0;
}

int main(int argc, char **argv)
{
    const struct child children[] = {
        {"without ferry", exchange_without_ferry}, {"with ferry", exchange_with_ferry},
        {"mistakes without ferry", make_mistakes}, {"mistakes with ferry", make_mistakes},
        {"stop", stop_with_memory_on_the_device},  {"restart", restart},
    };
    const struct CMUnitTest tests[] = {
        PROCESS_TEST(the_remote_side_may_be_managed),
        PROCESS_TEST(the_local_side_may_be_managed),
        PROCESS_TEST(both_sides_may_be_managed),
        PROCESS_TEST(a_process_reaches_itself),
        PROCESS_TEST(a_kernels_writes_are_seen_and_kernels_see_the_peers),
        PROCESS_TEST(lists_may_be_uneven_mixed_and_managed),
        PROCESS_TEST(no_write_is_lost_while_the_blocks_keep_moving),
        PROCESS_TEST(mistakes_get_the_kernels_errors_and_change_nothing),
        PROCESS_TEST(only_managed_pieces_are_lent),
        PROCESS_TEST(a_peer_that_stalls_holds_up_no_other_and_changes_nothing),
        PROCESS_TEST(a_shutdown_waits_for_no_peer_and_a_restart_serves_them_again),
        PROCESS_TEST(a_stopped_process_does_not_hang_its_debugger),
    };
    if (argc < 2 || !strstr(argv[1], "without ferry"))
        enter_ferry_run(argv);
    child_dispatch(argc, argv, children, LENGTH(children));
    if (!children_may_reach_this_process()) {
        puts("skipped: this system forbids process_vm_readv");
        return EXIT_SKIPPED;
    }
    return RUN_IO_TESTS(tests);
}
