/*
 * What unfinished work may write, on the promise of FERRY_TRUST_ARGUMENTS: whatever lies from a
 * little before an argument's address to the end of that allocation. Allocators put many tensors in
 * one, so no nearer end is certain. Times count the pieces of work that were noted.
 */
#ifndef INTERPOSER_WRITES_H
#define INTERPOSER_WRITES_H

#include "interposer/driver.h"
#include "runtime/operands.h"

#include <stdatomic.h>

/* Whether work must be noted. */
extern atomic_bool writes_are_wanted;

/* Once the work is submitted. NULL arguments stand for everything. */
void writes_note_arguments(CUstream stream, const void *args, size_t size);
/* As if it had an argument in each part of the range. */
void writes_note_range(CUstream stream, const void *start, size_t size);
/* This thread's work only reads the inputs among these operands, until a call with NULL. */
void writes_spare_inputs(const struct operand operands[OPERANDS]);

uint64_t writes_now(void);

/* The latest work with an argument in a range. */
struct writer {
    uint64_t time;           /* on any stream */
    uint64_t elsewhere_work; /* on other streams than the one that asks, by the ledger's numbers */
};

struct writer writes_find(uint64_t stream, CUdeviceptr start, CUdeviceptr end);
/* The same for all the arguments that reach the range. */
struct writer writes_find_reaching(uint64_t stream, const void *start, size_t size);

#endif
