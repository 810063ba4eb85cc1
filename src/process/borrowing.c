#include "process/borrowing.h"

#include "process/libc.h"
#include "process/library.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

/* ---- Finding the owner ---- */

static bool is_own_thread(pid_t id)
{
    return tgkill(getpid(), id, 0) == 0;
}

/* Opens /proc/ID/NAME. A signal handler cannot call snprintf. */
static int open_in_proc(pid_t id, const char *name)
{
    char path[32] = "/proc/";
    char *end = path + strlen(path);
    for (unsigned unit = 1000000000; unit; unit /= 10)
        if ((unsigned)id >= unit)
            *end++ = (char)('0' + (unsigned)id / unit % 10);
    *end++ = '/';
    memcpy(end, name, strlen(name));
    return open(path, O_RDONLY | O_CLOEXEC);
}

void owner_find(struct owner *owner, pid_t id)
{
    if (is_own_thread(id)) {
        const size_t size = library_arena_size;
        *owner = (struct owner){id, true, library_arena_base, .arena_size = size};
        return;
    }
    *owner = (struct owner){.id = id};
    const int directory = open_in_proc(id, ".");
    if (directory < 0)
        return;
    struct flock arena = {.l_type = F_WRLCK};
    if (fcntl(directory, F_OFD_GETLK, &arena) == 0 && arena.l_type != F_UNLCK)
        *owner = (struct owner){id, false, (uintptr_t)arena.l_start, (size_t)arena.l_len,
                                peer_address(directory)};
    close(directory);
}

/* ---- Asking it ---- */

/* A debugger would wait for ever for a process that it has stopped. */
static bool is_traced_from_here(pid_t id)
{
    static const char label[] = "\nTracerPid:";
    char status[512] = "";
    const int file = open_in_proc(id, "status");
    if (file < 0)
        return false;
    (void)!LIBC(read)(file, status, sizeof status - 1);
    close(file);
    const char *field = strstr(status, label);
    return field && is_own_thread((pid_t)strtol(field + strlen(label), NULL, 10));
}

static bool connect_to(const struct owner *owner, int connection)
{
    const struct sockaddr *address = (const struct sockaddr *)&owner->address;
    struct ucred peer;
    return TEMP_FAILURE_RETRY(connect(connection, address, sizeof owner->address)) == 0 &&
           getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.pid == owner->id;
}

static bool receive(int connection, void *message, size_t size)
{
    return TEMP_FAILURE_RETRY(LIBC(recv)(connection, message, size, 0)) == (ssize_t)size;
}

void borrowing_begin(struct staging *staging, struct borrowing *borrowing)
{
    const struct owner *owner = borrowing->owner;
    const struct peer_request *request = &borrowing->request;
    borrowing->loan = (struct peer_loan){request->start, NULL};
    borrowing->connection = -1;
    if (staging->error || !owner_manages(owner, request->start))
        return;
    if (owner->is_self) {
        borrowing->loan.start =
            staging_lend(staging, request->start, request->size, request->access);
        return;
    }
    if (is_traced_from_here(owner->id))
        return;

    /* With no loan, the kernel still reaches what is open, and has the right error for the rest. */
    const int connection = staging_socket(staging, AF_UNIX, SOCK_SEQPACKET);
    if (connection >= 0 && connect_to(owner, connection) &&
        LIBC(send)(connection, request, sizeof *request, MSG_NOSIGNAL) > 0 &&
        receive(connection, &borrowing->loan, sizeof borrowing->loan))
        borrowing->connection = connection;
}

void borrowing_end(struct staging *staging, const struct borrowing *borrowing, size_t moved)
{
    const struct peer_loan *loan = &borrowing->loan;
    if (borrowing->owner->is_self && borrowing->request.access == FERRY_WRITE)
        staging_copy(staging, borrowing->request.start, loan->start, moved);
    if (borrowing->connection < 0)
        return;

    const struct iovec count = {&moved, sizeof moved};
    const struct iovec place = {loan->written, sizeof moved};
    const bool is_counted = !loan->written || LIBC(process_vm_writev)(borrowing->owner->id, &count,
                                                                      1, &place, 1, 0) > 0;
    /* Once this call has returned the owner may free the memory, so the hold must be gone. */
    bool went_well = false;
    shutdown(borrowing->connection, SHUT_WR);
    receive(borrowing->connection, &went_well, sizeof went_well);
    if (loan->written && moved && !(is_counted && went_well))
        staging->error = EFAULT;
}
