/* The runtime's side of process/contract.h. */
#ifndef HOST_PRELOAD_H
#define HOST_PRELOAD_H

/* Before the runtime starts. If libferry-process.so is loaded, its _exit will call the hook. */
int preload_attach(void (*exit_hook)(void));

#endif
