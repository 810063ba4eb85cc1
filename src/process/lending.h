/* The owner's side of process/peers.h. */
#ifndef PROCESS_LENDING_H
#define PROCESS_LENDING_H

/* As process_library.serve_peer. */
void lending_serve(int connection, int listener);

#endif
