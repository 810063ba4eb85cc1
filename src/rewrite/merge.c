#include "rewrite/merge.h"

#include "rewrite/module.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

/* What all the files have under one name. */
struct name {
    struct text text;
    size_t files;
    bool is_defined; /* by a file that has been written, for all to use */
};

static int compare_names(const void *left, const void *right)
{
    return text_compare(*(const struct text *)left, *(const struct text *)right);
}

static struct name *find_name(void *const *names, struct text text)
{
    struct name **found = tfind(&text, names, compare_names);
    return found ? *found : NULL;
}

static bool count_names(void **names, const struct module *file)
{
    for (const struct symbol *symbol = file->symbols; symbol; symbol = symbol->next) {
        struct name *name = find_name(names, symbol->name);
        if (!name && (name = malloc(sizeof *name)))
            *name = (struct name){.text = symbol->name};
        if (!name || !tsearch(name, names, compare_names)) {
            free(name);
            return false;
        }
        name->files++;
        /* Variables that share a declaration cannot be blanked singly. */
        if (!symbol->whole.size)
            return false;
    }
    return true;
}

static bool has_linkage(const struct symbol *symbol, const char *list)
{
    return text_is_one_of(tokens_of(symbol->whole, 0).next, list);
}

/* All arrays of dynamic shared memory are one, but each file may ask for its own alignment. */
static bool is_private(const struct symbol *symbol)
{
    return !has_linkage(symbol, " .visible .extern .weak .common ") ||
           (text_is(symbol->space, ".shared") &&
            memmem(symbol->whole.start, symbol->whole.size, "[]", 2));
}

static void blank(char *copy, const struct module *file, struct text part)
{
    memset(copy + (part.start - file->text.start), ' ', part.size);
}

/* Blanks whatever an earlier file has defined. Weak definitions of one name are alike. */
static bool blank_repeats(void *const *names, const struct module *file, char *copy)
{
    for (const struct symbol *symbol = file->symbols; symbol; symbol = symbol->next) {
        struct name *name = find_name(names, symbol->name);
        if (is_private(symbol))
            continue;
        if (name->is_defined && has_linkage(symbol, " .visible "))
            return false;
        if (name->is_defined)
            blank(copy, file, symbol->whole);
        name->is_defined |= symbol->kind <= SYMBOL_FUNCTION ? symbol_has_body(symbol)
                                                            : !has_linkage(symbol, " .extern ");
    }
    return true;
}

static void write_renamed(void *const *names, const struct module *file, struct text text,
                          size_t number, FILE *to)
{
    struct tokens tokens = tokens_of(text, 0);
    while (tokens.next.size && !text_is(tokens_take(&tokens), ".address_size"))
        continue;
    tokens_take(&tokens);
    const char *written = tokens.next.start;
    while (tokens.next.size) {
        const struct text token = tokens_take(&tokens);
        const struct symbol *symbol = token_is_name(token) ? module_find(file, token) : NULL;
        if (!symbol || !is_private(symbol) || find_name(names, token)->files == 1)
            continue;
        (void)fprintf(to, "%.*s$file%zu", (int)(token.start + token.size - written), written,
                      number);
        written = token.start + token.size;
    }
    (void)fprintf(to, "%.*s\n", (int)(text.start + text.size - written), written);
}

static bool write_file(void *const *names, const struct module *file, size_t number, FILE *to)
{
    char *copy = malloc(file->text.size);
    const bool is_clear =
        copy && blank_repeats(names, file, memcpy(copy, file->text.start, file->text.size));
    if (is_clear)
        write_renamed(names, file, (struct text){copy, file->text.size}, number, to);
    free(copy);
    return is_clear;
}

bool merge_modules(const struct text *files, size_t count, FILE *to)
{
    struct module *modules = count ? calloc(count, sizeof *modules) : NULL;
    const struct module *newest = modules;
    void *names = NULL;
    bool is_sound = modules;
    for (size_t index = 0; is_sound && index < count; index++) {
        struct module *file = &modules[index];
        is_sound = module_read(file, files[index]) && file->has_wide_addresses &&
                   text_compare(file->target, modules->target) == 0 && count_names(&names, file);
        newest = file->version_number > newest->version_number ? file : newest;
    }
    if (is_sound)
        (void)fprintf(to, ".version %.*s\n.target %.*s\n.address_size 64\n", TEXT(newest->version),
                      TEXT(newest->target));
    for (size_t index = 0; is_sound && index < count; index++)
        is_sound = write_file(&names, &modules[index], index, to);
    tdestroy(names, free);
    for (size_t index = 0; modules && index < count; index++)
        module_close(&modules[index]);
    free(modules);
    return is_sound;
}
