// A linked list, and a kernel that follows it without knowing of Ferry.
#ifndef TESTS_GPU_LIST_CUH
#define TESTS_GPU_LIST_CUH

#include <cstdint>

struct node {
    node *next;
    uint64_t value;
};

static __global__ void double_each(node *list)
{
    for (; list; list = list->next)
        list->value *= 2;
}

#endif
