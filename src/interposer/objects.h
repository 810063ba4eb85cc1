/* The program and the shared libraries that it has loaded, each named by an address inside. */
#ifndef INTERPOSER_OBJECTS_H
#define INTERPOSER_OBJECTS_H

#include "interposer/elf_file.h"

/* Empty for the program, and NULL if nothing is loaded there. */
const char *objects_path(const void *address);
bool objects_are_same(const void *first, const void *second);
/* Whether the address is in a read-only part of any. */
bool objects_have_constant(const void *address);
/* Of its file, or NULL. It lasts while the object is loaded. */
const char *objects_find_path(const void *address);
/* The notes that hold the hash which the linker gave it, or no start. */
struct bytes objects_find_build_id(const void *address);
/* Each ends with a zero, and an empty one ends the list. Free it. NULL if there is no memory. */
char *objects_list_paths(void);

/* Whether nvcc compiled a __managed__ variable into the object. Reports it if so. */
bool objects_refuse_managed(const void *address);
/* Whether nvcc embedded this fatbin in an object that has no __managed__ variable. */
bool objects_vouch_for(const void *fatbin);

#endif
