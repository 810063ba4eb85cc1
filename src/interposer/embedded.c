#include "interposer/embedded.h"

#include "interposer/fatbin.h"
#include "interposer/objects.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* What is known of one file. Records never change or end, so nothing here takes a lock. */
struct record {
    struct record *next;
    struct stat identity;
    bool has_kernels;
    bool imports_runtime;
    struct catalog *_Atomic catalog; /* made when it is first needed */
};

static struct record *_Atomic records;

static struct bytes find_section(struct bytes file, const char *name)
{
    Elf64_Shdr section;
    return elf_find_section(file, name, &section)
               ? bytes_part(file, section.sh_offset, section.sh_size)
               : (struct bytes){0};
}

static bool is_same_file(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino &&
           memcmp(&one->st_mtim, &other->st_mtim, sizeof one->st_mtim) == 0;
}

static struct record *find_record(const char *path)
{
    static const char import[] = "__cudaRegisterFatBinary";
    struct stat identity;
    if (stat(path, &identity))
        return NULL;
    for (struct record *record = records; record; record = record->next)
        if (is_same_file(&record->identity, &identity))
            return record;

    struct record *record = calloc(1, sizeof *record);
    if (!record)
        return NULL;
    const struct bytes file = bytes_map_file(path);
    const struct bytes names = find_section(file, ".dynstr");
    record->identity = identity;
    record->has_kernels = find_section(file, ".nv_fatbin").start;
    record->imports_runtime = names.start && memmem(names.start, names.size, import, sizeof import);
    bytes_unmap_file(file);
    while (!atomic_compare_exchange_weak(&records, &record->next, record))
        continue;
    return record;
}

static void add_fatbins(struct catalog *catalog, struct bytes section)
{
    const char *at = section.start, *end = at + section.size;
    while ((at = memmem(at, (size_t)(end - at), FATBIN_MAGIC, strlen(FATBIN_MAGIC)))) {
        const struct bytes fatbin = fatbin_find((struct bytes){at, (size_t)(end - at)});
        catalog_add_image(catalog, fatbin);
        at += MAX(fatbin.size, 1);
    }
}

static const struct catalog *find_catalog(struct record *record, const char *path)
{
    struct catalog *catalog = record->catalog ? NULL : catalog_create(), *none = NULL;
    if (!catalog)
        return record->catalog;
    const struct bytes file = bytes_map_file(path);
    const struct bytes section = find_section(file, ".nv_fatbin");
    if (section.start)
        add_fatbins(catalog, section);
    bytes_unmap_file(file);
    if (!atomic_compare_exchange_strong(&record->catalog, &none, catalog))
        catalog_destroy(catalog);
    return record->catalog;
}

struct search {
    const char *name;
    const struct layout *layout;
    bool is_in_doubt;
};

static void search_file(struct search *search, struct record *record, const char *path)
{
    const struct layout *layout;
    const struct catalog *catalog = find_catalog(record, path);
    if (!catalog || !catalog_find(catalog, search->name, &layout))
        return;
    search->is_in_doubt |= !layout || (search->layout && !layouts_agree(search->layout, layout));
    search->layout = layout;
}

/* A static runtime asks for the kernels of its own file, and a shared one for its importers'. */
const struct layout *embedded_find_layout(const char *name, const void *asker)
{
    struct search search = {.name = name};
    const char *path = objects_find_path(asker);
    struct record *record = path ? find_record(path) : NULL;
    if (record && record->has_kernels)
        search_file(&search, record, path);
    if (search.layout || search.is_in_doubt)
        return search.is_in_doubt ? NULL : search.layout;

    char *paths = objects_list_paths();
    for (path = paths; path && *path; path += strlen(path) + 1)
        if ((record = find_record(path)) && record->has_kernels && record->imports_runtime)
            search_file(&search, record, path);
    free(paths);
    return search.is_in_doubt ? NULL : search.layout;
}
