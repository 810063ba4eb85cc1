/* Reading files and 64-bit ELF images, which may be damaged or unaligned. */
#ifndef INTERPOSER_ELF_FILE_H
#define INTERPOSER_ELF_FILE_H

#include "base/util.h"

#include <elf.h>

/* The driver takes most images without a size. */
#define SIZE_UNKNOWN ((size_t)1 << 46)

struct bytes {
    const char *start; /* NULL if there are none */
    size_t size;
};

struct bytes bytes_map_file(const char *path);
void bytes_unmap_file(struct bytes file);
/* Both fail if the range does not lie inside. */
struct bytes bytes_part(struct bytes whole, size_t offset, size_t size);
bool bytes_read(struct bytes whole, size_t offset, void *to, size_t size);
bool bytes_start_with(struct bytes whole, const char *prefix);

bool elf_read_header(struct bytes image, Elf64_Ehdr *header);
/* Fails past the last section. */
bool elf_read_section(struct bytes image, size_t index, Elf64_Shdr *section);
struct bytes elf_section_names(struct bytes image);
bool elf_find_section(struct bytes image, const char *name_prefix, Elf64_Shdr *section);
/* Where its tables of sections and segments end, which NVIDIA's tools put last. */
size_t elf_size(struct bytes image);

#endif
