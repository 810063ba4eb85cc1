#include "objects.h"

#include "runtime/runtime.h"

void allocate_all(void **objects, size_t count, size_t size)
{
    for (size_t index = 0; index < count; index++)
        require((objects[index] = ferry_malloc(size)));
}

void free_all(void **objects, size_t count)
{
    for (size_t index = 0; index < count; index++)
        require(ferry_free(objects[index]) == 0);
}

char *borrow(size_t size)
{
    char *object = ferry_malloc(size);
    require(object && ferry_free(object) == 0 && ferry_malloc(size) == object);
    return object;
}

void drain(void)
{
    pthread_mutex_lock(&the_runtime()->heap_lock);
    caches_drain(&the_runtime()->heap.caches);
    pthread_mutex_unlock(&the_runtime()->heap_lock);
}

/* Spare objects, and the room in their slabs, may come before it. */
bool is_reused_soon(const void *object)
{
    void *objects[4 * CELLS];
    bool reused = false;
    allocate_all(objects, LENGTH(objects), SIZE);
    for (size_t index = 0; index < LENGTH(objects); index++)
        reused |= objects[index] == object;
    free_all(objects, LENGTH(objects));
    return reused;
}
