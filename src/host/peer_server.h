/* Threads that lend managed memory to other processes, as process/peers.h describes. */
#ifndef HOST_PEER_SERVER_H
#define HOST_PEER_SERVER_H

#include <stddef.h>

/*
 * Needs libferry-process.so, /proc and sockets. Without them it does nothing, and other processes
 * reach only the blocks that are open. The threads use the public calls, so those must work.
 */
void peer_server_start(const void *arena, size_t size);
void peer_server_stop(void);
void peer_server_after_fork(void);

#endif
