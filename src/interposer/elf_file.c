#include "interposer/elf_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct bytes bytes_map_file(const char *path)
{
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return (struct bytes){0};
    struct stat status;
    const size_t size = fstat(file, &status) == 0 ? (size_t)status.st_size : 0;
    const char *start = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    return start == MAP_FAILED ? (struct bytes){0} : (struct bytes){start, size};
}

void bytes_unmap_file(struct bytes file)
{
    if (file.start)
        munmap((void *)file.start, file.size);
}

struct bytes bytes_part(struct bytes whole, size_t offset, size_t size)
{
    if (!whole.start || offset > whole.size || size > whole.size - offset)
        return (struct bytes){0};
    return (struct bytes){whole.start + offset, size};
}

bool bytes_read(struct bytes whole, size_t offset, void *to, size_t size)
{
    const struct bytes part = bytes_part(whole, offset, size);
    if (part.start)
        memcpy(to, part.start, size);
    return part.start;
}

bool bytes_start_with(struct bytes whole, const char *prefix)
{
    const size_t length = strlen(prefix);
    return whole.start && length <= whole.size && strncmp(whole.start, prefix, length) == 0;
}

bool elf_read_header(struct bytes image, Elf64_Ehdr *header)
{
    return bytes_start_with(image, ELFMAG) && bytes_read(image, 0, header, sizeof *header) &&
           header->e_ident[EI_CLASS] == ELFCLASS64;
}

/* A count too large for the header is kept in section 0. */
static size_t count_sections(const Elf64_Ehdr *header, const Elf64_Shdr *first)
{
    return header->e_shnum ? header->e_shnum : first->sh_size;
}

bool elf_read_section(struct bytes image, size_t index, Elf64_Shdr *section)
{
    Elf64_Ehdr header;
    if (!elf_read_header(image, &header) || !header.e_shoff ||
        !bytes_read(image, header.e_shoff, section, sizeof *section))
        return false;
    return index < count_sections(&header, section) &&
           bytes_read(image, header.e_shoff + index * sizeof *section, section, sizeof *section);
}

struct bytes elf_section_names(struct bytes image)
{
    Elf64_Ehdr header;
    Elf64_Shdr section;
    return elf_read_header(image, &header) && elf_read_section(image, header.e_shstrndx, &section)
               ? bytes_part(image, section.sh_offset, section.sh_size)
               : (struct bytes){0};
}

bool elf_find_section(struct bytes image, const char *name_prefix, Elf64_Shdr *section)
{
    const struct bytes names = elf_section_names(image);
    for (size_t index = 0; elf_read_section(image, index, section); index++)
        if (bytes_start_with(bytes_part(names, section->sh_name, strlen(name_prefix)), name_prefix))
            return true;
    return false;
}

size_t elf_size(struct bytes image)
{
    Elf64_Ehdr header;
    Elf64_Shdr first;
    if (!elf_read_header(image, &header) || !elf_read_section(image, 0, &first))
        return 0;
    return MAX(header.e_shoff + count_sections(&header, &first) * sizeof first,
               header.e_phoff + (size_t)header.e_phnum * header.e_phentsize);
}
