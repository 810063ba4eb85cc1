/* Small objects, many at a time. A call that fails ends the test. */
#ifndef HEAP_OBJECTS_H
#define HEAP_OBJECTS_H

#include "support/workload.h"

#define SIZE 1024
#define CELLS (BLOCK / SIZE)

void allocate_all(void **objects, size_t count, size_t size);
void free_all(void **objects, size_t count);
/* A live object that the calling thread's cache has lent. */
char *borrow(size_t size);
/* Takes back every thread's spare objects. */
void drain(void);
/* For a freed object of SIZE bytes. */
bool is_reused_soon(const void *object);

#endif
