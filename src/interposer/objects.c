/*
 * cudart may hand its images to the driver through private tables, where no wrapper sees them. But
 * nvcc gives every __managed__ variable a shadow on the host, in a section of its own.
 */
#include "interposer/objects.h"

#include "interposer/driver.h"

#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MANAGED_SECTION "__nv_managed_data"
#define EXIT_REFUSED 126

struct object {
    uintptr_t address;
    uintptr_t bias;
    const char *path; /* empty for the program; NULL if nothing is loaded at the address */
    bool is_constant;
    const Elf64_Phdr *parts;
    size_t part_count;
};

static int match_address(struct dl_phdr_info *info, size_t size, void *argument)
{
    (void)size;
    struct object *object = argument;
    for (const Elf64_Phdr *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++)
        if (part->p_type == PT_LOAD &&
            object->address - info->dlpi_addr - part->p_vaddr < part->p_memsz) {
            object->bias = info->dlpi_addr;
            object->path = info->dlpi_name;
            object->is_constant = !(part->p_flags & PF_W);
            object->parts = info->dlpi_phdr;
            object->part_count = info->dlpi_phnum;
            return 1;
        }
    return 0;
}

/* dladdr would also search every symbol of the object. */
static struct object find_object(const void *address)
{
    struct object object = {.address = (uintptr_t)address};
    dl_iterate_phdr(match_address, &object);
    return object;
}

static const char *file_of(const char *path)
{
    return !path || *path ? path : "/proc/self/exe";
}

static struct bytes map_object(const char *path)
{
    return path ? bytes_map_file(file_of(path)) : (struct bytes){0};
}

bool objects_have_constant(const void *address)
{
    return find_object(address).is_constant;
}

const char *objects_find_path(const void *address)
{
    return file_of(find_object(address).path);
}

struct bytes objects_find_build_id(const void *address)
{
    static const char type_and_name[] = "\3\0\0\0GNU";
    const struct object object = find_object(address);
    for (size_t index = 0; index < object.part_count; index++) {
        const Elf64_Phdr *part = &object.parts[index];
        const struct bytes notes = {(const char *)(object.bias + part->p_vaddr), part->p_memsz};
        if (part->p_type == PT_NOTE &&
            memmem(notes.start, notes.size, type_and_name, sizeof type_and_name))
            return notes;
    }
    return (struct bytes){0};
}

static int list_path(struct dl_phdr_info *info, size_t size, void *list)
{
    (void)size;
    return fprintf(list, "%s%c", file_of(info->dlpi_name), '\0') < 0;
}

char *objects_list_paths(void)
{
    char *paths = NULL;
    size_t size;
    FILE *list = open_memstream(&paths, &size);
    if (list) {
        dl_iterate_phdr(list_path, list);
        (void)fclose(list);
    }
    return paths;
}

const char *objects_path(const void *address)
{
    return find_object(address).path;
}

bool objects_are_same(const void *first, const void *second)
{
    const struct object one = find_object(first);
    const struct object other = find_object(second);
    return one.path && other.path && one.bias == other.bias;
}

static void report_managed(const char *path)
{
    report(CUDA_ERROR_NOT_SUPPORTED,
           "refused %s: it has __managed__ variables, which only the driver can allocate; use "
           "cudaMallocManaged",
           path && *path ? path : program_invocation_name);
}

static bool refuse_managed(const char *path)
{
    DEFER_CANCELLATION;
    Elf64_Shdr section;
    const struct bytes file = map_object(path);
    const bool has_managed = elf_find_section(file, MANAGED_SECTION, &section);
    bytes_unmap_file(file);
    if (has_managed)
        report_managed(path);
    return has_managed;
}

bool objects_refuse_managed(const void *address)
{
    return refuse_managed(find_object(address).path);
}

bool objects_vouch_for(const void *fatbin)
{
    Elf64_Shdr section;
    const struct object object = find_object(fatbin);
    const struct bytes file = map_object(object.path);
    const bool vouches = elf_find_section(file, ".nv_fatbin", &section) &&
                         object.address - object.bias - section.sh_addr < section.sh_size &&
                         !elf_find_section(file, MANAGED_SECTION, &section);
    bytes_unmap_file(file);
    return vouches;
}

static int refuse_loaded(struct dl_phdr_info *info, size_t size, void *argument)
{
    (void)size, (void)argument;
    return refuse_managed(info->dlpi_name);
}

__attribute__((constructor)) static void check_at_start(void)
{
    const int saved_errno = errno;
    if (dl_iterate_phdr(refuse_loaded, NULL))
        _exit(EXIT_REFUSED);
    errno = saved_errno;
}

/* Shared cudart already has the image, and this call cannot fail: only an exit keeps it back. */
FERRY_API void __cudaRegisterManagedVar(void **image, void **shadow)
{
    (void)image;
    report_managed(find_object(shadow).path);
    _exit(EXIT_REFUSED);
}
