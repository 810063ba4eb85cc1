#include "interposer/image.h"

#include "interposer/fatbin.h"
#include "interposer/objects.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define ARCHIVE_MAGIC "!<arch>\n"
#define SYMBOL_IS_MANAGED 4 /* in st_other */
#define SYMBOL_TYPE_CUDA_OBJECT 13

/* Libraries embed hundreds of megabytes. From this size on, their host side speaks for them. */
#define LARGE_FATBIN (256 * KIB)

static enum image_verdict worse(enum image_verdict one, enum image_verdict other)
{
    return MAX(one, other);
}

static bool is_in_name(char letter)
{
    return isalnum((unsigned char)letter) || letter == '_';
}

static enum image_verdict inspect_ptx(struct bytes text)
{
    static const char word[] = ".managed";
    const size_t length = sizeof word - 1;
    const char *end = text.start + (text.size == SIZE_UNKNOWN ? strlen(text.start) : text.size);
    for (const char *at = text.start; (at = memmem(at, (size_t)(end - at), word, length));
         at += length)
        if (at > text.start && at + length < end && !is_in_name(at[-1]) && !is_in_name(at[length]))
            return IMAGE_MANAGED;
    return IMAGE_CLEAN;
}

static enum image_verdict inspect_cubin(struct bytes cubin)
{
    Elf64_Shdr section;
    Elf64_Sym symbol;
    if (!elf_read_section(cubin, 0, &section))
        return IMAGE_OPAQUE;
    for (size_t index = 0; elf_read_section(cubin, index, &section); index++) {
        if (section.sh_type != SHT_SYMTAB)
            continue;
        const struct bytes table = bytes_part(cubin, section.sh_offset, section.sh_size);
        if (!table.start)
            return IMAGE_OPAQUE;
        for (size_t at = 0; bytes_read(table, at, &symbol, sizeof symbol); at += sizeof symbol) {
            const int type = ELF64_ST_TYPE(symbol.st_info);
            if ((type == STT_OBJECT || type == SYMBOL_TYPE_CUDA_OBJECT) &&
                (symbol.st_other & SYMBOL_IS_MANAGED))
                return IMAGE_MANAGED;
        }
    }
    return IMAGE_CLEAN;
}

/* ---- Fatbins ---- */

static enum image_verdict inspect_member(const struct member *member)
{
    static const enum image_verdict failures[] = {[UNPACKING_FAILED] = IMAGE_OPAQUE,
                                                  [UNPACKING_NEEDS_LZ4] = IMAGE_NEEDS_LZ4,
                                                  [UNPACKING_NEEDS_ZSTD] = IMAGE_NEEDS_ZSTD};
    struct bytes code;
    char *buffer;
    enum image_verdict verdict = failures[fatbin_unpack(member, &code, &buffer)];
    if (verdict == IMAGE_CLEAN)
        verdict = member->kind == MEMBER_PTX ? inspect_ptx(code) : inspect_cubin(code);
    free(buffer);
    return verdict;
}

static enum image_verdict inspect_fatbin(struct bytes image)
{
    const struct bytes fatbin = fatbin_find(image);
    struct bytes members = fatbin_members(fatbin);
    if (members.size >= LARGE_FATBIN && objects_vouch_for(fatbin.start))
        return IMAGE_CLEAN;

    enum image_verdict verdict = IMAGE_CLEAN;
    /* The members are builds of one source, so those that can be read speak for the other kinds. */
    bool has_read_one = members.size == 0;
    for (struct member member; fatbin_next(&members, &member);)
        if (member.kind == MEMBER_PTX || member.kind == MEMBER_CUBIN) {
            verdict = worse(verdict, inspect_member(&member));
            has_read_one = true;
        }
    return members.start && has_read_one ? verdict : worse(verdict, IMAGE_OPAQUE);
}

/* ---- What holds fatbins ---- */

static enum image_verdict inspect_wrapper(const struct fatbin_wrapper *wrapper)
{
    enum image_verdict verdict = inspect_fatbin((struct bytes){wrapper->fatbin, SIZE_UNKNOWN});
    for (const char *const *part = wrapper->prelinked; part && *part; part++)
        if (inspect_fatbin((struct bytes){*part, SIZE_UNKNOWN}) == IMAGE_MANAGED)
            verdict = IMAGE_MANAGED;
    return verdict;
}

/* Host objects and archives are inputs of the linker, whose output is inspected in its turn. */
static enum image_verdict inspect_host_code(struct bytes file)
{
    if (file.size == SIZE_UNKNOWN)
        return IMAGE_OPAQUE;
    const char *end = file.start + file.size;
    for (const char *at = file.start;
         (at = memmem(at, (size_t)(end - at), FATBIN_MAGIC, strlen(FATBIN_MAGIC))); at++)
        if (inspect_fatbin((struct bytes){at, (size_t)(end - at)}) == IMAGE_MANAGED)
            return IMAGE_MANAGED;
    return IMAGE_OPAQUE;
}

enum image_verdict image_inspect(struct bytes image)
{
    Elf64_Ehdr header;
    struct fatbin_wrapper wrapper;
    if (fatbin_read_wrapper(image, &wrapper))
        return inspect_wrapper(&wrapper);
    if (bytes_start_with(image, FATBIN_MAGIC))
        return inspect_fatbin(image);
    if (elf_read_header(image, &header))
        return header.e_machine == EM_CUDA ? inspect_cubin(image) : inspect_host_code(image);
    if (bytes_start_with(image, ARCHIVE_MAGIC))
        return inspect_host_code(image);
    const bool is_text = image.size && isascii(*image.start) && !bytes_start_with(image, ELFMAG);
    return is_text ? inspect_ptx(image) : IMAGE_OPAQUE;
}
