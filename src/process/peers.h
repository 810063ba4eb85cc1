/*
 * How one process reaches another's managed memory, for process_vm_readv and process_vm_writev.
 *
 * The kernel cannot fault in the owner's name, so the caller borrows each piece from the owner. It
 * finds the owner's arena by a lock on that range of the directory /proc/PID, which costs the owner
 * nothing and works while it is stopped. Then it connects to the owner's socket:
 *
 *     caller                                     owner
 *     sends a peer_request                 -->   holds the piece, or copies it to ordinary memory
 *     makes the system call on the loan    <--   sends a peer_loan
 *     ends its side of the connection      -->   copies back what was written, and lets go
 *     goes on                              <--   sends whether all went well
 *
 * No data crosses the socket, so the kernel alone decides who may read and write.
 */
#ifndef PROCESS_PEERS_H
#define PROCESS_PEERS_H

#include "base/util.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define PEER_PIECE (2 * MIB)

struct peer_request {
    void *start;
    size_t size;     /* at most PEER_PIECE */
    unsigned access; /* a ferry_access */
};

/* The pointers are the owner's. */
struct peer_loan {
    void *start;
    size_t *written; /* unless NULL, the caller stores there how many bytes are to be copied back */
};

/* Abstract, and named for the inode of /proc/PID, since processes in containers share numbers. */
static inline struct sockaddr_un peer_address(int directory)
{
    struct stat status = {0};
    (void)fstat(directory, &status);
    struct sockaddr_un address = {AF_UNIX, "\0ferry-"};
    char *digit = address.sun_path + 1 + strlen(address.sun_path + 1);
    for (int shift = 60; shift >= 0; shift -= 4)
        *digit++ = "0123456789abcdef"[status.st_ino >> shift & 15];
    return address;
}

#endif
