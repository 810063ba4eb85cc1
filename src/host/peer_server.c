#include "host/peer_server.h"

#include "base/os.h"
#include "host/fault.h"
#include "host/signals.h"
#include "process/peers.h"

#include <fcntl.h>
#include <unistd.h>

/* Changed only while there are no threads. */
static int directory = -1;
static int listener = -1;

/* A loan may wait for a kernel that waits for another loan, so each has a thread to itself. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_t threads[FAULT_SEATS];
static size_t started, busy;
static atomic_bool is_stopping;

static void *serve(void *unused);

/* With the lock. If no thread can be started, peers take turns. */
static void keep_one_listening(void)
{
    if (busy == started && started < LENGTH(threads) && !is_stopping &&
        os_start_thread(&threads[started], "ferry-peer", serve, NULL) == 0)
        started++;
}

static void note_busy(int change)
{
    pthread_mutex_lock(&lock);
    busy += (size_t)change;
    keep_one_listening();
    pthread_mutex_unlock(&lock);
}

static void *serve(void *unused)
{
    while (!is_stopping) {
        const int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (connection < 0) {
            /* The process may be out of descriptors for a while. */
            os_sleep(is_stopping ? 0 : 10 * MILLISECOND);
            continue;
        }
        note_busy(1);
        preloaded->serve_peer(connection, listener);
        /* The child of a fork may have the descriptor too. */
        shutdown(connection, SHUT_RDWR);
        close(connection);
        note_busy(-1);
    }
    return unused;
}

static void close_files(void)
{
    if (listener >= 0)
        close(listener);
    if (directory >= 0)
        close(directory);
    listener = directory = -1;
}

void peer_server_start(const void *arena, size_t size)
{
    if (!preloaded)
        return;
    directory = open("/proc/self", O_RDONLY | O_CLOEXEC);
    listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    const struct sockaddr_un address = peer_address(directory);
    const struct flock range = {.l_type = F_RDLCK, .l_start = (off_t)arena, .l_len = (off_t)size};
    is_stopping = false;
    if (directory >= 0 && bind(listener, (const struct sockaddr *)&address, sizeof address) == 0 &&
        listen(listener, SOMAXCONN) == 0 && fcntl(directory, F_OFD_SETLK, &range) == 0)
        note_busy(0);
    if (!started)
        close_files();
}

void peer_server_stop(void)
{
    pthread_mutex_lock(&lock);
    is_stopping = true;
    pthread_mutex_unlock(&lock);
    if (started)
        shutdown(listener, SHUT_RDWR);
    for (size_t index = 0; index < started; index++)
        pthread_join(threads[index], NULL);
    started = 0;
    close_files();
}

/* Peers would wait at the parent's socket for as long as the child lives. */
void peer_server_after_fork(void)
{
    close_files();
}
