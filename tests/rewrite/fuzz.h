#ifndef TESTS_REWRITE_FUZZ_H
#define TESTS_REWRITE_FUZZ_H

#include <stddef.h>
#include <stdint.h>

/* Aborts if the rewriter breaks a promise about these bytes. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#endif
