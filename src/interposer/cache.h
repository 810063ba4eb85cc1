/*
 * Keeps compiled code on disk, under $XDG_CACHE_HOME/ferry or ~/.cache/ferry. An entry appears
 * whole or not at all, and has a checksum. Any failure only makes a later miss.
 */
#ifndef INTERPOSER_CACHE_H
#define INTERPOSER_CACHE_H

#include "interposer/elf_file.h"

struct cache_key {
    uint64_t low, high;
};

/* `circumstances` stands for all else that the result depends on. */
struct cache_key cache_key_of(struct bytes source, uint64_t circumstances);
/* Gives the contents, to be freed, or NULL if the entry is absent or damaged. */
void *cache_read(struct cache_key key);
void cache_write(struct cache_key key, struct bytes contents);

#endif
