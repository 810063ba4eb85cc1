/*
 * Keeps compiled code on disk, under $XDG_CACHE_HOME/ferry or ~/.cache/ferry. An entry appears
 * whole or not at all, and has a checksum. Any failure only makes a later miss. When the folder
 * is full, the entries that have gone unused for longest are removed.
 */
#ifndef INTERPOSER_CACHE_H
#define INTERPOSER_CACHE_H

#include "interposer/elf_file.h"

struct cache_key {
    uint64_t low, high;
};

struct cache_key cache_key_of(struct bytes source);
/* For what depends on all that `outer` stands for, and on `more`. */
struct cache_key cache_key_within(struct cache_key outer, struct bytes more);
/* Stands for this build of the interposer. */
struct cache_key cache_key_of_ferry(void);

/* It may yet be damaged. This counts as a use. */
bool cache_has(struct cache_key key);
/* Gives the contents, to be freed. They have no start if the entry is absent or damaged. */
struct bytes cache_read(struct cache_key key);
bool cache_write(struct cache_key key, struct bytes contents);

#endif
