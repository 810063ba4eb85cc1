/* Reading and writing descriptors, and the other calls that fill a buffer. */
#include "base/cancel.h"
#include "process/io.h"
#include "process/libc.h"
#include "process/library.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/uio.h>
#include <unistd.h>

/* As for preadv2. */
#define CURRENT_OFFSET (-1)
#define MOST_ENTROPY 256

static ssize_t run_vector(const struct io_call *call, struct msghdr *message, size_t done)
{
    const bool reads = call->access == FERRY_WRITE;
    const int count = (int)message->msg_iovlen;
    const off_t offset = call->offset < 0 ? call->offset : call->offset + (off_t)done;
    if (call->flags || offset < CURRENT_OFFSET)
        return (reads ? LIBC(preadv2) : LIBC(pwritev2))(call->file, message->msg_iov, count, offset,
                                                        call->flags);
    if (offset == CURRENT_OFFSET)
        return (reads ? LIBC(readv) : LIBC(writev))(call->file, message->msg_iov, count);
    return (reads ? LIBC(preadv) : LIBC(pwritev))(call->file, message->msg_iov, count, offset);
}

#define READING(...) (&(struct io_call){run_vector, FERRY_WRITE, __VA_ARGS__})
#define WRITING(...) (&(struct io_call){run_vector, FERRY_READ, __VA_ARGS__})

/* ---- One buffer ---- */

EXPORT ssize_t read(int file, void *buffer, size_t size)
{
    if (!is_managed(buffer))
        return LIBC(read)(file, buffer, size);
    return io_buffer(READING(file, .offset = CURRENT_OFFSET), buffer, size);
}

EXPORT ssize_t write(int file, const void *buffer, size_t size)
{
    /* Unlike writev, it sends an empty datagram. */
    if (!is_managed(buffer) || !size)
        return LIBC(write)(file, buffer, size);
    return io_buffer(WRITING(file, .offset = CURRENT_OFFSET), (void *)buffer, size);
}

EXPORT ssize_t pread(int file, void *buffer, size_t size, off_t offset)
{
    if (!is_managed(buffer) || offset < 0)
        return LIBC(pread)(file, buffer, size, offset);
    return io_buffer(READING(file, .offset = offset), buffer, size);
}

EXPORT ssize_t pwrite(int file, const void *buffer, size_t size, off_t offset)
{
    if (!is_managed(buffer) || offset < 0)
        return LIBC(pwrite)(file, buffer, size, offset);
    return io_buffer(WRITING(file, .offset = offset), (void *)buffer, size);
}

EXPORT ssize_t __read_chk(int file, void *buffer, size_t size, size_t capacity)
{
    if (size > capacity)
        __chk_fail();
    return read(file, buffer, size);
}

EXPORT ssize_t __pread_chk(int file, void *buffer, size_t size, off_t offset, size_t capacity)
{
    if (size > capacity)
        __chk_fail();
    return pread(file, buffer, size, offset);
}

EXPORT_ALIAS(__read, read);
EXPORT_ALIAS(__write, write);
EXPORT_ALIAS(pread64, pread);
EXPORT_ALIAS(__pread64, pread);
EXPORT_ALIAS(pwrite64, pwrite);
EXPORT_ALIAS(__pwrite64, pwrite);
EXPORT_ALIAS(__pread64_chk, __pread_chk);

/* ---- Vectors ---- */

EXPORT ssize_t readv(int file, const struct iovec *parts, int count)
{
    if (!message_vector_is_managed(parts, count))
        return LIBC(readv)(file, parts, count);
    return io_vector(READING(file, .offset = CURRENT_OFFSET), parts, count);
}

EXPORT ssize_t writev(int file, const struct iovec *parts, int count)
{
    if (!message_vector_is_managed(parts, count))
        return LIBC(writev)(file, parts, count);
    return io_vector(WRITING(file, .offset = CURRENT_OFFSET), parts, count);
}

EXPORT ssize_t preadv(int file, const struct iovec *parts, int count, off_t offset)
{
    if (!message_vector_is_managed(parts, count) || offset < 0)
        return LIBC(preadv)(file, parts, count, offset);
    return io_vector(READING(file, .offset = offset), parts, count);
}

EXPORT ssize_t pwritev(int file, const struct iovec *parts, int count, off_t offset)
{
    if (!message_vector_is_managed(parts, count) || offset < 0)
        return LIBC(pwritev)(file, parts, count, offset);
    return io_vector(WRITING(file, .offset = offset), parts, count);
}

EXPORT ssize_t preadv2(int file, const struct iovec *parts, int count, off_t offset, int flags)
{
    if (!message_vector_is_managed(parts, count))
        return LIBC(preadv2)(file, parts, count, offset, flags);
    return io_vector(READING(file, .offset = offset, .flags = flags), parts, count);
}

EXPORT ssize_t pwritev2(int file, const struct iovec *parts, int count, off_t offset, int flags)
{
    if (!message_vector_is_managed(parts, count))
        return LIBC(pwritev2)(file, parts, count, offset, flags);
    return io_vector(WRITING(file, .offset = offset, .flags = flags), parts, count);
}

EXPORT_ALIAS(preadv64, preadv);
EXPORT_ALIAS(pwritev64, pwritev);
EXPORT_ALIAS(preadv64v2, preadv2);
EXPORT_ALIAS(pwritev64v2, pwritev2);

/* ---- Directories and random bytes ---- */

static ssize_t run_getdents(const struct io_call *call, struct msghdr *message, size_t done)
{
    (void)done;
    return LIBC(getdents64)(call->file, message->msg_iov->iov_base, message->msg_iov->iov_len);
}

EXPORT ssize_t getdents64(int file, void *buffer, size_t size)
{
    if (!is_managed(buffer))
        return LIBC(getdents64)(file, buffer, size);
    return io_buffer(&(struct io_call){run_getdents, FERRY_WRITE, .file = file}, buffer, size);
}

static ssize_t run_getrandom(const struct io_call *call, struct msghdr *message, size_t done)
{
    (void)done;
    return LIBC(getrandom)(message->msg_iov->iov_base, message->msg_iov->iov_len,
                           (unsigned)call->flags);
}

EXPORT ssize_t getrandom(void *buffer, size_t size, unsigned flags)
{
    if (!is_managed(buffer))
        return LIBC(getrandom)(buffer, size, flags);
    return io_buffer(&(struct io_call){run_getrandom, FERRY_WRITE, -1, .flags = (int)flags}, buffer,
                     size);
}

/* A request this small is never cut short. */
EXPORT int getentropy(void *buffer, size_t size)
{
    if (!is_managed(buffer) || size > MOST_ENTROPY)
        return LIBC(getentropy)(buffer, size);
    DEFER_CANCELLATION; /* unlike getrandom, it is no cancellation point */
    return getrandom(buffer, size, 0) < 0 ? -1 : 0;
}

#if __GLIBC_PREREQ(2, 36)
static ssize_t run_arc4random(const struct io_call *call, struct msghdr *message, size_t done)
{
    (void)call;
    (void)done;
    LIBC(arc4random_buf)(message->msg_iov->iov_base, message->msg_iov->iov_len);
    return (ssize_t)message->msg_iov->iov_len;
}

/* It cannot return an error, so a bad buffer is left to the C library. */
EXPORT void arc4random_buf(void *buffer, size_t size)
{
    const struct io_call call = {run_arc4random, FERRY_WRITE, .file = -1};
    if (!is_managed(buffer) || io_buffer(&call, buffer, size) != (ssize_t)size)
        LIBC(arc4random_buf)(buffer, size);
}
#endif
