#include "process/lending.h"

#include "process/libc.h"
#include "process/library.h"
#include "process/masks.h"
#include "process/peers.h"
#include "process/staging.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

/* Until the peer has said something or has gone. False if the runtime is stopping. */
static bool await_peer(int connection, int listener)
{
    struct pollfd files[] = {{connection, POLLIN, 0}, {listener, 0, 0}};
    while (poll(files, LENGTH(files), -1) < 0)
        if (errno != EINTR)
            return false;
    return files[0].revents;
}

/* Another user could not read the memory, but could keep it from moving. */
static bool is_own_user_or_root(int connection)
{
    struct ucred peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           (peer.uid == geteuid() || peer.uid == 0);
}

static bool is_valid(const struct peer_request *request)
{
    return request->size - 1 < PEER_PIECE && is_managed(request->start) &&
           is_managed((char *)request->start + request->size - 1) &&
           (request->access == FERRY_READ || request->access == FERRY_WRITE);
}

void lending_serve(int connection, int listener)
{
    struct peer_request request;
    if (!is_own_user_or_root(connection) || !await_peer(connection, listener) ||
        LIBC(recv)(connection, &request, sizeof request, 0) != sizeof request ||
        !is_valid(&request))
        return;

    struct staging staging;
    size_t written = 0;
    mask_translate_current();
    staging_begin(&staging);
    void *lent = staging_lend(&staging, request.start, request.size, request.access);
    const bool copies_back = request.access == FERRY_WRITE && lent != request.start;
    const struct peer_loan loan = {lent, copies_back ? &written : NULL};
    const bool is_returned = !staging.error &&
                             LIBC(send)(connection, &loan, sizeof loan, MSG_NOSIGNAL) > 0 &&
                             await_peer(connection, listener);
    if (is_returned)
        staging_copy(&staging, request.start, loan.start, MIN(written, request.size));
    const bool went_well = staging_end(&staging) && is_returned;
    (void)LIBC(send)(connection, &went_well, sizeof went_well, MSG_NOSIGNAL);
}
