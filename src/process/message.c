#include "process/message.h"

#include "base/util.h"
#include "process/guard.h"
#include "process/library.h"

#include <errno.h>
#include <limits.h>
#include <netinet/in.h>

#define PIECE (2 * MIB)
/* With these, two calls do not add up to one. */
#define INDIVISIBLE (MSG_PEEK | MSG_OOB | MSG_TRUNC | MSG_FASTOPEN | MSG_ERRQUEUE)

static bool has_managed_part(const void *context)
{
    const struct msghdr *header = context;
    if (is_managed(header) || is_managed(header->msg_name) || is_managed(header->msg_control))
        return true;
    if (header->msg_iovlen > IOV_MAX)
        return false;
    bool found = is_managed(header->msg_iov);
    for (size_t index = 0; !found && index < header->msg_iovlen; index++)
        found = is_managed(header->msg_iov[index].iov_base);
    return found;
}

bool message_is_managed(const struct msghdr *header)
{
    return library_arena_size && guard_run(has_managed_part, header);
}

bool message_vector_is_managed(const struct iovec *parts, int count)
{
    return message_is_managed(
        &(struct msghdr){.msg_iov = (struct iovec *)parts, .msg_iovlen = (size_t)count});
}

void message_load(struct staging *staging, struct message *message, const struct msghdr *header)
{
    struct msghdr *asked = &message->asked;
    *message = (struct message){0};
    staging_copy(staging, asked, header, sizeof *header);
    if (!staging->error && asked->msg_iovlen > IOV_MAX)
        staging->error = EMSGSIZE;
    asked->msg_iov =
        staging_duplicate(staging, asked->msg_iov, asked->msg_iovlen * sizeof(struct iovec));
}

/* ---- Staging ---- */

static int socket_option(const struct io_call *call, int option, int otherwise)
{
    int value = otherwise;
    (void)getsockopt(call->file, SOL_SOCKET, option, &value, &(socklen_t){sizeof value});
    return value;
}

static bool is_byte_stream(const struct io_call *call, const struct msghdr *asked)
{
    return socket_option(call, SO_TYPE, SOCK_STREAM) == SOCK_STREAM && !asked->msg_controllen &&
           !(call->socket_flags & INDIVISIBLE);
}

static size_t name_size(const struct msghdr *header)
{
    return MIN(header->msg_namelen, sizeof(struct sockaddr_storage));
}

void message_stage(struct staging *staging, struct message *message, const struct io_call *call,
                   bool may_split)
{
    const struct msghdr *asked = &message->asked;
    struct msghdr *staged = &message->staged;
    *staged = *asked;
    staged->msg_name = staging_lend(staging, asked->msg_name, name_size(asked), call->access);
    staged->msg_control =
        staging_lend(staging, asked->msg_control, asked->msg_controllen, call->access);
    staged->msg_iov = staging_allocate(staging, asked->msg_iovlen * sizeof(struct iovec));
    message->is_partial = false;

    size_t room = PIECE;
    for (size_t index = 0; !staging->error && index < staged->msg_iovlen; index++) {
        struct iovec *part = &staged->msg_iov[index];
        *part = asked->msg_iov[index];
        if (staging_hold(staging, part->iov_base, part->iov_len, call->access))
            continue;
        if (may_split && part->iov_len > room && (may_split = is_byte_stream(call, asked))) {
            *part = (struct iovec){staging_lend(staging, part->iov_base, room, call->access), room};
            staged->msg_iovlen = index + 1;
            message->is_partial = true;
            return;
        }
        part->iov_len = MIN(part->iov_len, LARGEST_TRANSFER);
        part->iov_base = staging_bounce(staging, part->iov_base, part->iov_len, call->access);
        room -= MIN(room, part->iov_len);
    }
}

/* With MSG_TRUNC, TCP counts the bytes that it drops, and fills no buffer. */
static bool discards_data(const struct io_call *call)
{
    return (call->socket_flags & (MSG_TRUNC | MSG_ERRQUEUE)) == MSG_TRUNC &&
           socket_option(call, SO_TYPE, 0) == SOCK_STREAM &&
           socket_option(call, SO_PROTOCOL, 0) == IPPROTO_TCP;
}

void message_deliver(struct staging *staging, const struct message *message,
                     const struct io_call *call, size_t size, struct msghdr *header)
{
    size = discards_data(call) ? 0 : size;
    const struct msghdr *asked = &message->asked;
    const struct msghdr *staged = &message->staged;
    for (size_t index = 0; index < staged->msg_iovlen; index++) {
        const struct iovec *part = &staged->msg_iov[index];
        const size_t filled = MIN(size, part->iov_len);
        staging_copy(staging, asked->msg_iov[index].iov_base, part->iov_base, filled);
        size -= filled;
    }
    staging_copy(staging, asked->msg_name, staged->msg_name,
                 MIN(name_size(asked), staged->msg_namelen));
    staging_copy(staging, asked->msg_control, staged->msg_control, staged->msg_controllen);
    staging_copy(staging, &header->msg_namelen, &staged->msg_namelen, sizeof(socklen_t));
    staging_copy(staging, &header->msg_controllen, &staged->msg_controllen, sizeof(size_t));
    staging_copy(staging, &header->msg_flags, &staged->msg_flags, sizeof(int));
}
