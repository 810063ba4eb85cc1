#include "interposer/layouts.h"

#include "interposer/fatbin.h"
#include "interposer/map.h"
#include "rewrite/tokens.h"

#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* CUDA allows a little less. */
#define MOST_PARAMETER_BYTES 32768

struct layout *layout_create(size_t count)
{
    struct layout *layout = calloc(1, sizeof *layout + count * sizeof layout->parameters[0]);
    if (layout)
        layout->count = count;
    return layout;
}

struct layout *layout_copy(const struct layout *layout)
{
    if (!layout)
        return NULL;
    const size_t size = sizeof *layout + layout->count * sizeof layout->parameters[0];
    struct layout *copy = malloc(size);
    return copy ? memcpy(copy, layout, size) : NULL;
}

bool layouts_agree(const struct layout *one, const struct layout *other)
{
    bool agree = one->count == other->count;
    for (size_t index = 0; agree && index < one->count; index++)
        agree = one->parameters[index].size == other->parameters[index].size;
    return agree;
}

/* Fails if the layout has no such place, or the parameter ends past any that CUDA allows. */
static bool set_parameter(struct layout *layout, size_t index, size_t offset, size_t size)
{
    if (index >= layout->count || layout->parameters[index].size || !size ||
        offset + size > MOST_PARAMETER_BYTES)
        return false;
    layout->parameters[index] = (struct parameter){(uint32_t)offset, (uint32_t)size};
    layout->size = MAX(layout->size, offset + size);
    return true;
}

static struct layout *keep_if(bool is_sound, struct layout *layout)
{
    if (is_sound)
        return layout;
    free(layout);
    return NULL;
}

/* ---- The catalog ---- */

struct catalog {
    struct map by_hash;
};

static struct layout unknown;

struct catalog *catalog_create(void)
{
    return calloc(1, sizeof(struct catalog));
}

static const void *key_of(struct text name)
{
    return (const void *)(uintptr_t)XXH3_64bits(name.start, name.size);
}

static void release(void *layout)
{
    if (layout != &unknown)
        free(layout);
}

/* Takes the layout, which is NULL if it could not be read. */
static void add_kernel(struct catalog *catalog, struct text name, struct layout *layout)
{
    const void *key = key_of(name);
    struct layout *earlier = (struct layout *)map_get(&catalog->by_hash, key);
    const bool is_known =
        layout && (!earlier || (earlier != &unknown && layouts_agree(earlier, layout)));
    layout = keep_if(is_known, layout);
    release(map_put(&catalog->by_hash, key, (uintptr_t)(layout ? layout : &unknown)) ? earlier
                                                                                     : layout);
} /* NOLINT(clang-analyzer-unix.Malloc): the map holds it, as an integer */

bool catalog_find(const struct catalog *catalog, const char *name, const struct layout **layout)
{
    const struct layout *found =
        (const struct layout *)map_get(&catalog->by_hash, key_of(text_of(name)));
    *layout = found == &unknown ? NULL : found;
    return found;
}

void catalog_destroy(void *catalog)
{
    map_clear(&((struct catalog *)catalog)->by_hash, release);
    free(catalog);
}

/* ---- Cubins. Each function has a section of attributes, with one for each parameter. ---- */

#define SECTION_PREFIX ".nv.info."

enum {
    FORMAT_WITH_BYTES = 4,
    ATTRIBUTE_PARAMETER = 0x17,
    ATTRIBUTE_PARAMETER_BYTES = 0x19,
    ATTRIBUTE_LARGE_PARAMETER = 0x45, /* in kernels with more than 4 KiB of them */
};

struct attribute {
    uint8_t format, kind;
    uint16_t value; /* or the number of bytes that follow */
};

struct parameter_attribute {
    uint32_t unused;
    uint16_t index, offset;
    uint32_t size_and_flags;
};

static bool next_attribute(struct bytes *rest, struct attribute *attribute, struct bytes *contents)
{
    if (!bytes_read(*rest, 0, attribute, sizeof *attribute))
        return false;
    const size_t size = attribute->format == FORMAT_WITH_BYTES ? attribute->value : 0;
    *contents = bytes_part(*rest, sizeof *attribute, size);
    if (contents->start)
        *rest = bytes_part(*rest, sizeof *attribute + size, rest->size - sizeof *attribute - size);
    return contents->start;
}

static bool is_parameter(struct attribute attribute)
{
    return attribute.kind == ATTRIBUTE_PARAMETER || attribute.kind == ATTRIBUTE_LARGE_PARAMETER;
}

static struct layout *read_attributes(struct bytes section)
{
    struct attribute attribute;
    struct bytes rest = section, contents;
    size_t count = 0, total = 0;
    while (next_attribute(&rest, &attribute, &contents)) {
        count += is_parameter(attribute);
        total = attribute.kind == ATTRIBUTE_PARAMETER_BYTES ? attribute.value : total;
    }
    struct layout *layout = rest.start && !rest.size ? layout_create(count) : NULL;
    bool is_sound = layout;
    struct parameter_attribute one;
    for (rest = section; is_sound && next_attribute(&rest, &attribute, &contents);)
        if (is_parameter(attribute))
            is_sound =
                bytes_read(contents, 0, &one, sizeof one) &&
                set_parameter(layout, one.index, one.offset,
                              attribute.kind == ATTRIBUTE_PARAMETER ? one.size_and_flags >> 18
                                                                    : (uint16_t)one.size_and_flags);
    /* The total would show parameters of a kind that is not known here. */
    return keep_if(is_sound && layout->size == total, layout);
}

static void add_cubin(struct catalog *catalog, struct bytes cubin)
{
    Elf64_Shdr section;
    const struct bytes names = elf_section_names(cubin);
    const size_t prefix = strlen(SECTION_PREFIX);
    for (size_t index = 0; elf_read_section(cubin, index, &section); index++) {
        const struct bytes name = bytes_part(names, section.sh_name, names.size - section.sh_name);
        if (bytes_start_with(name, SECTION_PREFIX))
            add_kernel(catalog,
                       (struct text){name.start + prefix, strnlen(name.start, name.size) - prefix},
                       read_attributes(bytes_part(cubin, section.sh_offset, section.sh_size)));
    }
}

/* ---- PTX, as in: .entry name(.param .u64 first, .param .align 16 .b8 second[32]) ---- */

static size_t take_number(struct tokens *tokens)
{
    int64_t number;
    return text_to_number(tokens_take(tokens), &number) && number <= MOST_PARAMETER_BYTES
               ? (size_t)number
               : 0;
}

/* 0 if it is not a type. */
static size_t size_of_type(struct text type)
{
    static const char *const types_by_size[] = {" .b8 .s8 .u8 ", " .b16 .s16 .u16 .f16 ",
                                                " .b32 .s32 .u32 .f32 .f16x2 ",
                                                " .b64 .s64 .u64 .f64 ", " .b128 "};
    for (size_t power = 0; power < LENGTH(types_by_size); power++)
        if (text_is_one_of(type, types_by_size[power]))
            return (size_t)1 << power;
    return 0;
}

static bool read_parameter(struct tokens *tokens, struct layout *layout, size_t index)
{
    size_t size = 0, alignment = 1;
    if (!tokens_take_if(tokens, ".param"))
        return false;
    /* What follows .ptr describes the memory that is pointed to. */
    for (bool is_of_target = false; text_starts_with(tokens->next, ".");) {
        const struct text word = tokens_take(tokens);
        is_of_target |= text_is(word, ".ptr");
        const size_t number = text_is(word, ".align") ? take_number(tokens) : 0;
        if (is_of_target)
            continue;
        if (number)
            alignment = number;
        else if (size || !(size = size_of_type(word)))
            return false;
    }
    alignment = MAX(alignment, size);
    bool is_sound = token_is_name(tokens_take(tokens));
    while (is_sound && tokens_take_if(tokens, "[")) {
        size *= take_number(tokens);
        is_sound = size <= MOST_PARAMETER_BYTES && tokens_take_if(tokens, "]");
    }
    return is_sound && set_parameter(layout, index, round_up(layout->size, alignment), size);
}

static struct layout *read_parameters(struct tokens *tokens)
{
    if (!tokens_take_if(tokens, "("))
        return tokens->next.size ? layout_create(0) : NULL;
    size_t count = 0;
    struct tokens ahead = *tokens;
    while (ahead.next.size && !text_is_one_of(ahead.next, " ) .entry "))
        count += text_is(tokens_take(&ahead), ".param");
    struct layout *layout = layout_create(count);
    bool is_sound = layout;
    for (size_t index = 0; is_sound && index < count; index++)
        is_sound = (!index || tokens_take_if(tokens, ",")) && read_parameter(tokens, layout, index);
    return keep_if(is_sound && tokens_take_if(tokens, ")"), layout);
}

static void add_ptx(struct catalog *catalog, struct bytes ptx)
{
    struct tokens tokens = tokens_of((struct text){ptx.start, strnlen(ptx.start, ptx.size)}, 1);
    while (tokens.next.size) {
        if (!text_is(tokens_take(&tokens), ".entry"))
            continue;
        const struct text name = tokens_take(&tokens);
        add_kernel(catalog, name, read_parameters(&tokens));
    }
}

/* ---- Images ---- */

/* Every architecture has the same kernels, so it unpacks only the members for the first. */
static void add_fatbin(struct catalog *catalog, struct bytes fatbin)
{
    struct member first = {0}, member;
    for (struct bytes members = fatbin_members(fatbin); fatbin_next(&members, &member);) {
        if (member.kind != MEMBER_PTX && member.kind != MEMBER_CUBIN)
            continue;
        first = first.kind ? first : member;
        struct bytes code;
        char *buffer = NULL;
        if (member.kind == first.kind && member.architecture == first.architecture &&
            fatbin_unpack(&member, &code, &buffer) == UNPACKED)
            (member.kind == MEMBER_PTX ? add_ptx : add_cubin)(catalog, code);
        free(buffer);
    }
}

void catalog_add_image(struct catalog *catalog, struct bytes image)
{
    const struct bytes fatbin = fatbin_find(image);
    if (fatbin.start)
        add_fatbin(catalog, fatbin);
    else if (bytes_start_with(image, ELFMAG))
        add_cubin(catalog, image);
    else if (image.start)
        add_ptx(catalog, image);
}
