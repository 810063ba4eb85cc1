/* The runtime that has attached itself, and its arena. */
#ifndef PROCESS_LIBRARY_H
#define PROCESS_LIBRARY_H

#include "process/contract.h"

#include <stdatomic.h>

/* NULL until one starts. */
extern const struct process_runtime *_Atomic library_runtime;
extern _Atomic uintptr_t library_arena_base;
extern _Atomic size_t library_arena_size;
extern void (*_Atomic library_exit_hook)(void);

/* As ferry_owns, without the call. */
static inline bool is_managed(const void *ptr)
{
    const size_t size = library_arena_size;
    return (uintptr_t)ptr - library_arena_base < size;
}

#endif
