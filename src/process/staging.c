#include "process/staging.h"

#include "process/actions.h"
#include "process/guard.h"
#include "process/library.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

/* A hold takes locks and system calls, which cost more than copying this much. */
#define MOST_TO_COPY 256
#define LEAST_MAPPING (64 * KIB)
#define ALIGNMENT 16
/* O_DIRECT wants its buffers aligned to the device's sectors. */
#define SMALLEST_SECTOR 512
#define LARGEST_SECTOR 4096

/* Unlike pthread_cleanup_push, these also catch a longjmp. */
void _pthread_cleanup_push(struct _pthread_cleanup_buffer *buffer, void (*routine)(void *),
                           void *argument);
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *buffer, int execute);

/* The newest comes first, so a mapping outlives the records inside it. */
struct loan {
    _Alignas(ALIGNMENT) struct loan *next;
    enum {
        LOAN_HOLD,
        LOAN_MAPPING,
        LOAN_SOCKET
    } kind;
    int socket;
    const void *start;
    size_t size;
};

/* The child of a fork may have the descriptor too, and would keep the connection open. */
static void hang_up(int socket)
{
    shutdown(socket, SHUT_RDWR);
    close(socket);
}

static void give_back(void *argument)
{
    struct staging *staging = argument;
    if (!staging->loans)
        return;
    sigset_t signals;
    actions_defer(&signals);
    while (staging->loans) {
        const struct loan loan = *staging->loans;
        staging->loans = loan.next;
        if (loan.kind == LOAN_MAPPING)
            munmap((void *)loan.start, loan.size);
        else if (loan.kind == LOAN_SOCKET)
            hang_up(loan.socket);
        else
            library_runtime->release(loan.start, loan.size);
    }
    actions_resume(&signals);
}

void staging_begin(struct staging *staging)
{
    staging->loans = NULL;
    staging->spare = staging->first;
    staging->spare_size = sizeof staging->first;
    staging->error = 0;
    _pthread_cleanup_push(&staging->cleanup, give_back, staging);
}

bool staging_end(struct staging *staging)
{
    const int error = staging->error ? staging->error : errno;
    give_back(staging);
    _pthread_cleanup_pop(&staging->cleanup, false);
    errno = error;
    return !staging->error;
}

/* ---- Ordinary memory ---- */

static void map_more(struct staging *staging, size_t least)
{
    const size_t size = MAX(least + sizeof(struct loan), LEAST_MAPPING);
    struct loan *loan = mmap(NULL, size, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (loan == MAP_FAILED) {
        staging->error = ENOMEM;
        return;
    }
    *loan = (struct loan){staging->loans, LOAN_MAPPING, .start = loan, .size = size};
    staging->loans = loan;
    staging->spare = (char *)(loan + 1);
    staging->spare_size = size - sizeof *loan;
}

void *staging_allocate(struct staging *staging, size_t size)
{
    size = round_up(size, ALIGNMENT);
    if (!staging->error && size > staging->spare_size)
        map_more(staging, size);
    if (staging->error)
        return NULL;
    staging->spare += size;
    staging->spare_size -= size;
    return staging->spare - size;
}

void staging_copy(struct staging *staging, void *to, const void *from, size_t size)
{
    if (!staging->error && to != from && !guard_copy(to, from, size))
        staging->error = EFAULT;
}

void *staging_duplicate(struct staging *staging, const void *from, size_t size)
{
    void *copy = staging_allocate(staging, size);
    staging_copy(staging, copy, from, size);
    return copy;
}

/* ---- The program's buffers ---- */

bool staging_hold(struct staging *staging, const void *buffer, size_t size, ferry_access access)
{
    if (!size || !is_managed(buffer))
        return true;
    /* If a kernel has to be waited for, a fault does it: that lets signals in, and sees deadlocks.
     */
    char first;
    if (size <= MOST_TO_COPY || actions_in_handler() || !guard_copy(&first, buffer, 1))
        return false;
    struct loan *loan = staging_allocate(staging, sizeof *loan);
    if (!loan)
        return false;

    /* A handler that jumped away from here would leave the runtime's locks taken. */
    sigset_t signals;
    actions_defer(&signals);
    const bool held = library_runtime->hold(buffer, size, access);
    if (held) {
        *loan = (struct loan){staging->loans, LOAN_HOLD, .start = buffer, .size = size};
        staging->loans = loan;
    }
    actions_resume(&signals);
    return held;
}

void *staging_bounce(struct staging *staging, const void *buffer, size_t size, ferry_access access)
{
    const bool may_be_direct = ((uintptr_t)buffer | size) % SMALLEST_SECTOR == 0;
    char *bounce = staging_allocate(staging, size + (may_be_direct ? LARGEST_SECTOR : 0));
    if (bounce && may_be_direct)
        bounce += -(uintptr_t)bounce % LARGEST_SECTOR;
    if (access == FERRY_READ)
        staging_copy(staging, bounce, buffer, size);
    return bounce;
}

void *staging_lend(struct staging *staging, void *buffer, size_t size, ferry_access access)
{
    return staging_hold(staging, buffer, size, access)
               ? buffer
               : staging_bounce(staging, buffer, MIN(size, LARGEST_TRANSFER), access);
}

/* ---- Sockets ---- */

int staging_socket(struct staging *staging, int domain, int type)
{
    struct loan *loan = staging_allocate(staging, sizeof *loan);
    if (!loan)
        return -1;
    const int made = socket(domain, type | SOCK_CLOEXEC, 0);
    if (made < 0) {
        staging->error = errno;
        return -1;
    }
    *loan = (struct loan){staging->loans, LOAN_SOCKET, .socket = made};
    staging->loans = loan;
    return made;
}
