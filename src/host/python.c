#include "host/python.h"

#include "base/os.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>

struct search {
    const struct link_map *interpreter;
    sigaction_function *replacement;
};

static const struct link_map *object_around(const void *address)
{
    Dl_info info;
    struct link_map *object;
    return address && dladdr1(address, &info, (void **)&object, RTLD_DL_LINKMAP) ? object : NULL;
}

/* The loader has already turned the entries that are offsets into addresses. */
static uintptr_t dynamic_entry(const struct link_map *object, ElfW(Sxword) tag)
{
    const ElfW(Dyn) *entry = object->l_ld;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

/* The loader protects the whole pages of this segment once it has filled them in. */
static bool is_read_only(const struct dl_phdr_info *object, uintptr_t page)
{
    for (size_t index = 0; index < object->dlpi_phnum; index++) {
        const ElfW(Phdr) *part = &object->dlpi_phdr[index];
        const uintptr_t start = object->dlpi_addr + part->p_vaddr;
        if (part->p_type == PT_GNU_RELRO)
            return page + os_page_size() > start && page + os_page_size() <= start + part->p_memsz;
    }
    return false;
}

static void rebind(const struct dl_phdr_info *object, uintptr_t entry, sigaction_function *function)
{
    const uintptr_t page = round_down(entry, os_page_size());
    const bool is_protected = is_read_only(object, page);
    if (is_protected && mprotect((void *)page, 1, PROT_READ | PROT_WRITE) != 0)
        return;
    *(sigaction_function * _Atomic *)entry = function;
    if (is_protected)
        mprotect((void *)page, 1, PROT_READ);
}

static int visit_object(struct dl_phdr_info *object, size_t size, void *context)
{
    /* Calls go through the first table of relocations, or with -fno-plt through the second. */
    static const ElfW(Sxword) tables[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    const struct search *search = context;
    const struct link_map *interpreter = search->interpreter;
    (void)size;
    if (object->dlpi_name != interpreter->l_name)
        return 0;
    const ElfW(Sym) *symbols = (const void *)dynamic_entry(interpreter, DT_SYMTAB);
    const char *names = (const char *)dynamic_entry(interpreter, DT_STRTAB);
    for (size_t table = 0; symbols && names && table < LENGTH(tables); table++) {
        const ElfW(Rela) *entry = (const void *)dynamic_entry(interpreter, tables[table][0]);
        for (size_t left = dynamic_entry(interpreter, tables[table][1]) / sizeof *entry;
             entry && left--; entry++)
            if (strcmp(names + symbols[ELF64_R_SYM(entry->r_info)].st_name, "sigaction") == 0)
                rebind(object, object->dlpi_addr + entry->r_offset, search->replacement);
    }
    return 1;
}

void python_redirect_sigaction(sigaction_function *replacement)
{
    struct search search = {object_around(dlsym(RTLD_DEFAULT, "Py_IsInitialized")), replacement};
    (void)dlerror();
    /* If libferry.a is linked beside the interpreter, Ferry's own calls use the same binding. */
    if (search.interpreter && search.interpreter != object_around((void *)replacement))
        dl_iterate_phdr(visit_object, &search);
}
