#ifndef INTERPOSER_VIRTUAL_MEMORY_H
#define INTERPOSER_VIRTUAL_MEMORY_H

/* Before Ferry stops, which ends the reservations in its arena and all that is mapped in them. */
void virtual_memory_end(void);

#endif
