#include "base/arrays.h"

#include "base/error.h"

#include <stdlib.h>

struct array {
    struct array *older;
    max_align_t items[];
};

void *arrays_add(struct arrays *arrays, size_t count, size_t size)
{
    struct array *array = calloc(1, sizeof *array + count * size);
    if (!array) {
        arrays->error = error_no_memory();
        return NULL;
    }
    array->older = arrays->newest;
    arrays->newest = array;
    return array->items;
}

struct bitset arrays_add_bitset(struct arrays *arrays, uint32_t capacity)
{
    return bitset_empty(arrays_add(arrays, BITSET_WORDS(capacity), sizeof(uint64_t)), capacity);
}

void arrays_free(struct arrays *arrays)
{
    for (struct array *array; (array = arrays->newest); free(array))
        arrays->newest = array->older;
}
