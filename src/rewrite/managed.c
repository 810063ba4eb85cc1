#include "rewrite/managed.h"

#include <stdlib.h>
#include <string.h>

#define LARGEST_VARIABLE ((int64_t)1 << 44)

bool symbol_is_managed(const struct symbol *symbol)
{
    if (symbol->kind < SYMBOL_VARIABLE)
        return false;
    struct tokens tokens = tokens_of(symbol->whole, 0);
    while (tokens.next.size && !token_is_name(tokens.next))
        if (text_is(tokens_take(&tokens), ".managed"))
            return true;
    return false;
}

/* ---- Declarations ---- */

/* A float is given by its bits, as in 0f3F800000 or 0d3FF0000000000000. */
static bool take_element(const struct managed_variable *variable, struct tokens *tokens,
                         uint64_t *bits)
{
    char digits[32] = "", *end;
    const bool is_negative = !variable->is_float && tokens_take_if(tokens, "-");
    const struct text number = tokens_take(tokens);
    if (!token_is_number(number) || number.size >= sizeof digits)
        return false;
    memcpy(digits, number.start, number.size);
    if (variable->is_float && (number.size != 2 + 2 * variable->element_size ||
                               (digits[1] | ' ') != (variable->element_size == 4 ? 'f' : 'd')))
        return false;
    *bits = variable->is_float ? strtoull(digits + 2, &end, 16) : strtoull(digits, &end, 0);
    *bits = is_negative ? -*bits : *bits;
    return !*end || strcmp(end, "U") == 0;
}

/* Only checks them if `memory` is NULL. */
static bool read_elements(const struct managed_variable *variable, char *memory)
{
    struct tokens tokens = tokens_of(variable->initial_value, 0);
    const bool is_list = tokens_take_if(&tokens, "{");
    size_t at = 0;
    do {
        uint64_t bits;
        if (at == variable->size || variable->element_size > sizeof bits ||
            !take_element(variable, &tokens, &bits))
            return false;
        if (memory)
            memcpy(memory + at, &bits, variable->element_size);
        at += variable->element_size;
    } while (is_list && tokens_take_if(&tokens, ","));
    return (!is_list || tokens_take_if(&tokens, "}")) && text_is(tokens.next, ";");
}

static bool take_count(struct tokens *tokens, int64_t most, size_t *count)
{
    int64_t number = 0;
    const bool is_sound = text_to_number(tokens_take(tokens), &number);
    *count = (size_t)number;
    return is_sound && number > 0 && number <= most;
}

/* Up to the name. */
static bool read_type(struct tokens *tokens, struct managed_variable *variable)
{
    while (tokens->next.size && !token_is_name(tokens->next)) {
        const struct text word = tokens_take(tokens);
        if (type_bits(word) >= 8) {
            variable->element_size = type_bits(word) / 8;
            variable->is_float = text_starts_with(word, ".f");
        } else if (text_is(word, ".align")) {
            if (!take_count(tokens, 2 * MIB, &variable->alignment))
                return false;
        } else if (!text_is_one_of(word, " .visible .weak .global .attribute ( .managed ) ")) {
            return false;
        }
    }
    return variable->element_size;
}

const char *managed_describe(const struct symbol *symbol, struct managed_variable *variable)
{
    static const char unknown[] = "is declared in a way that Ferry does not know";
    struct tokens tokens = tokens_of(symbol->whole, 0);
    size_t length = 1;
    *variable = (struct managed_variable){.alignment = 1};
    if (text_is(tokens.next, ".extern"))
        return "is defined in another module";
    if (!read_type(&tokens, variable) || text_compare(tokens_take(&tokens), symbol->name) != 0 ||
        (tokens_take_if(&tokens, "[") &&
         (!take_count(&tokens, LARGEST_VARIABLE, &length) || !tokens_take_if(&tokens, "]"))))
        return unknown;
    variable->size = length * variable->element_size;
    if (symbol->is_pointed_to)
        return "is named in another's initial value";
    if (!tokens_take_if(&tokens, "="))
        return text_is(tokens.next, ";") ? NULL : unknown;
    variable->initial_value = text_span(tokens.next, symbol->whole);
    return read_elements(variable, NULL) ? NULL : "has an initial value that is not plain numbers";
}

void managed_initialize(const struct managed_variable *variable, void *memory)
{
    memset(memory, 0, variable->size);
    if (variable->initial_value.size)
        (void)read_elements(variable, memory);
}

/* ---- The module ---- */

/* Where the text changes: at a variable's declaration, or after a function's opening brace. */
static const char *place_of(const struct symbol *symbol)
{
    return symbol->slot ? symbol->whole.start : symbol->body.next.start + 1;
}

static int compare_places(const void *left, const void *right)
{
    const char *one = place_of(*(const struct symbol *const *)left);
    const char *other = place_of(*(const struct symbol *const *)right);
    return (one > other) - (one < other);
}

/* Adds the variables that the text names to a list, unless they are in it. Gives its new head. */
static struct symbol *list_named(const struct module *module, struct text text, struct symbol *list)
{
    for (struct tokens tokens = tokens_of(text, 0); tokens.next.size; tokens_take(&tokens)) {
        struct symbol *named = token_is_name(tokens.next) ? module_find(module, tokens.next) : NULL;
        if (named && named->slot && !named->is_visited) {
            named->is_visited = true;
            named->next_to_visit = list;
            list = named;
        }
    }
    return list;
}

static void write_registers(const struct module *module, const struct symbol *function, FILE *to)
{
    struct symbol *hidden =
        list_named(module, function->parameters, list_named(module, function->results, NULL));
    struct symbol *all =
        list_named(module, text_span(function->body.next, function->whole), hidden);
    for (const struct symbol *used = all; used != hidden; used = used->next_to_visit)
        (void)fprintf(to, " .reg .b64 %.*s; mov.b64 %.*s, %#zx;", TEXT(used->name),
                      TEXT(used->name), used->slot);
    for (; all; all = all->next_to_visit)
        all->is_visited = false;
}

bool managed_write(const struct module *module, FILE *to)
{
    size_t count = 0;
    for (const struct symbol *symbol = module->symbols; symbol; symbol = symbol->next)
        count++;
    const struct symbol **changed = (const struct symbol **)calloc(count + 1, sizeof *changed);
    if (!changed)
        return false;
    count = 0;
    for (const struct symbol *symbol = module->symbols; symbol; symbol = symbol->next)
        if (symbol->slot || symbol_has_body(symbol))
            changed[count++] = symbol;
    qsort((void *)changed, count, sizeof *changed, compare_places);

    const char *written = module->text.start;
    for (size_t index = 0; index < count; index++) {
        const struct symbol *symbol = changed[index];
        (void)fwrite(written, 1, (size_t)(place_of(symbol) - written), to);
        written = place_of(symbol) + (symbol->slot ? symbol->whole.size : 0);
        if (!symbol->slot)
            write_registers(module, symbol, to);
    }
    (void)fwrite(written, 1, (size_t)(module->text.start + module->text.size - written), to);
    free((void *)changed);
    return true;
}
