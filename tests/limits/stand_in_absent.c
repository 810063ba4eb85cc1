#include "limits/stand_in.h"

#include <stdlib.h>

const bool stand_in_is_built = false;

bool stand_in_is_in_use(void)
{
    return false;
}

void stand_in_use(void)
{
    abort();
}

void stand_in_fail_when(bool (*fails)(bool releases))
{
    (void)fails;
    abort();
}

uint64_t stand_in_objects(void)
{
    abort();
}

size_t stand_in_device_bytes(void)
{
    abort();
}

void stand_in_take_all_but(size_t size)
{
    (void)size;
    abort();
}

int stand_in_stamp(struct stamp_job job)
{
    (void)job;
    abort();
}
