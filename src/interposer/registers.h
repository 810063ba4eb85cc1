/*
 * How many registers a twin's threads may have. The checks want more than the original has, but a
 * block must still fit. And if all the blocks of a launch would have run at once, they still must:
 * they may wait for each other.
 */
#ifndef INTERPOSER_REGISTERS_H
#define INTERPOSER_REGISTERS_H

#include "interposer/driver.h"

struct demand {
    unsigned blocks; /* that each multiprocessor must hold at once */
    unsigned registers;
};

struct demand registers_demand(CUfunction original, const CUlaunchConfig *launch);
bool registers_suffice(struct demand demand, CUfunction twin, const CUlaunchConfig *launch);

#endif
