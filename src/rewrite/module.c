#include "rewrite/module.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct reading {
    struct module *module;
    struct tokens tokens;
    struct symbol **end_of_list;
};

/* ---- Symbols ---- */

static int compare_symbols(const void *left, const void *right)
{
    return text_compare(*(const struct text *)left, *(const struct text *)right);
}

struct symbol *module_find(const struct module *module, struct text name)
{
    struct symbol **found = tfind(&name, &module->by_name, compare_symbols);
    return found ? *found : NULL;
}

/* A declaration and its definition give the same symbol. Returns NULL after an error. */
static struct symbol *add_symbol(struct reading *reading, struct text name, enum symbol_kind kind)
{
    struct symbol *symbol = module_find(reading->module, name);
    if (symbol && symbol->kind != kind && MIN(symbol->kind, kind) < SYMBOL_VARIABLE) {
        tokens_fail(&reading->tokens, "a name is declared twice, as different things");
        return NULL;
    }
    if (symbol)
        return symbol;
    if ((symbol = malloc(sizeof *symbol)))
        *symbol = (struct symbol){.name = name, .kind = kind};
    if (!symbol || !tsearch(symbol, &reading->module->by_name, compare_symbols)) {
        free(symbol);
        tokens_fail(&reading->tokens, "there is not enough memory");
        return NULL;
    }
    *reading->end_of_list = symbol;
    reading->end_of_list = &symbol->next;
    return symbol;
}

/* ---- Functions ---- */

struct body_reader symbol_open_body(const struct symbol *function)
{
    struct body_reader reader = body_open(function->body);
    body_declare_parameters(&reader, function->results);
    body_declare_parameters(&reader, function->parameters);
    return reader;
}

/* Launch bounds and the like, such as .maxntid 256, 1, 1 */
static struct text take_directives(struct tokens *tokens)
{
    struct text directives = {tokens->next.start, 0};
    while (text_starts_with(tokens->next, ".") || token_is_number(tokens->next) ||
           text_is(tokens->next, ",")) {
        if (text_is(tokens_take(tokens), ".pragma"))
            while (tokens->next.size && !text_is(tokens_take(tokens), ";"))
                continue;
        directives = text_span(directives, tokens->last);
    }
    return directives;
}

static void skip_body(struct tokens *tokens)
{
    struct body_reader reader = body_open(*tokens);
    for (struct statement statement; body_next(&reader, &statement);)
        continue;
    body_close(&reader);
    *tokens = reader.tokens;
}

static void read_function(struct reading *reading, struct text first, struct text linkage)
{
    struct tokens *tokens = &reading->tokens;
    const bool is_kernel = text_is(tokens_take(tokens), ".entry");
    if (tokens_take_if(tokens, ".attribute"))
        tokens_take_list(tokens);
    const struct text results = tokens_take_list(tokens);
    if (!token_is_name(tokens->next))
        tokens_fail(tokens, "expected a function's name");
    const struct text name = tokens_take(tokens);
    const struct text parameters = tokens_take_list(tokens);
    const struct text directives = take_directives(tokens);
    const bool has_body = text_is(tokens->next, "{");
    if (!has_body && !tokens_take_if(tokens, ";"))
        tokens_fail(tokens, "expected a function's body, or a semicolon");

    struct symbol *function =
        tokens->error ? NULL
                      : add_symbol(reading, name, is_kernel ? SYMBOL_KERNEL : SYMBOL_FUNCTION);
    if (function && has_body && symbol_has_body(function))
        tokens_fail(tokens, "a function is defined twice");
    if (!function || symbol_has_body(function))
        return;
    function->linkage = linkage;
    function->results = results;
    function->parameters = parameters;
    function->directives = directives;
    if (has_body) {
        function->body = *tokens;
        skip_body(tokens);
    }
    function->whole = text_span(first, tokens->last);
}

/* ---- Variables ---- */

/* Strings and tables that nvcc makes, and that no code writes. */
static bool is_compilers_constant(struct text name)
{
    return text_starts_with(name, "$str") || text_starts_with(name, "__cudart_") ||
           text_starts_with(name, "__unnamed_") || text_starts_with(name, "__const_$");
}

/* Notes the functions that it names, as a table of virtual functions does. Says if it names any. */
static bool read_initial_value(struct module *module, struct text value)
{
    bool has_names = false;
    for (struct tokens tokens = tokens_of(value, 0); tokens.next.size; tokens_take(&tokens)) {
        struct symbol *named = token_is_name(tokens.next) ? module_find(module, tokens.next) : NULL;
        has_names |= token_is_name(tokens.next);
        if (named)
            named->is_pointed_to = true;
    }
    return has_names;
}

static void read_variables(struct reading *reading, struct text first)
{
    struct tokens *tokens = &reading->tokens;
    struct symbol *variable = NULL;
    const struct text space = tokens->next;
    bool is_initial_value = false;
    bool is_one_plain_variable = true;
    while (tokens->next.size && !text_is(tokens->next, ";")) {
        struct text token = tokens_take(tokens);
        if (text_is_one_of(token, " ( [ { "))
            token = text_span(token, tokens_take_bracketed(tokens));
        if (text_is_one_of(token, " = , ")) {
            is_initial_value = text_is(token, "=");
        } else if (is_initial_value) {
            is_one_plain_variable &= !read_initial_value(reading->module, token);
        } else if (token_is_name(token)) {
            is_one_plain_variable &= !variable;
            if ((variable = add_symbol(reading, token, SYMBOL_VARIABLE)))
                variable->space = space;
        }
    }
    if (!variable || !tokens_take_if(tokens, ";")) {
        tokens_fail(tokens, "expected a variable's name, and a semicolon");
        return;
    }
    variable->whole = text_span(first, tokens->last);
    if (is_one_plain_variable &&
        (text_is(space, ".shared") || is_compilers_constant(variable->name)))
        variable->kind = SYMBOL_REPEATABLE;
}

/* ---- The module ---- */

static unsigned leading_number(struct text text)
{
    unsigned number = 0;
    for (size_t at = 0; at < MIN(text.size, 4) && text.start[at] >= '0' && text.start[at] <= '9';
         at++)
        number = 10 * number + (unsigned)(text.start[at] - '0');
    return number;
}

static void read_heading(struct module *module, struct tokens *tokens)
{
    if (!tokens_take_if(tokens, ".version") || !token_is_number(tokens->next))
        tokens_fail(tokens, "expected .version and a number, with which PTX starts");
    module->version = tokens_take(tokens);
    if (!tokens_take_if(tokens, ".target") || !text_starts_with(tokens->next, "sm_")) {
        tokens_fail(tokens, "expected .target and an architecture, such as sm_90");
        return;
    }
    module->target = tokens_take(tokens);
    module->architecture =
        leading_number((struct text){module->target.start + 3, module->target.size - 3});
    module->version_number =
        10 * leading_number(module->version) +
        leading_number((struct text){module->version.start + module->version.size - 1, 1});
    while (tokens_take_if(tokens, ","))
        tokens_take(tokens);
    module->has_wide_addresses =
        tokens_take_if(tokens, ".address_size") && text_is(tokens_take(tokens), "64");
}

static void read_declaration(struct reading *reading)
{
    struct tokens *tokens = &reading->tokens;
    const struct text first = tokens->next;
    const struct text linkage = text_is_one_of(first, " .visible .extern .weak .common ")
                                    ? tokens_take(tokens)
                                    : (struct text){0};
    if (text_is_one_of(tokens->next, " .entry .func ")) {
        read_function(reading, first, linkage);
    } else if (text_is_one_of(tokens->next, " .global .const .shared .local .tex ")) {
        read_variables(reading, first);
    } else if (tokens_take_if(tokens, ".file")) {
        while (token_is_number(tokens->next) || text_starts_with(tokens->next, "\"") ||
               text_is(tokens->next, ","))
            tokens_take(tokens);
    } else if (tokens_take_if(tokens, ".section")) {
        while (tokens->next.size && !text_is(tokens_take(tokens), "{"))
            continue;
        tokens_take_bracketed(tokens);
    } else if (text_is_one_of(tokens->next, " .pragma .alias ; ")) {
        while (tokens->next.size && !text_is(tokens_take(tokens), ";"))
            continue;
    } else {
        tokens_fail(tokens, "expected a function or a variable");
    }
}

bool module_read(struct module *module, struct text text)
{
    if (text_starts_with(text, BYTE_ORDER_MARK))
        text = (struct text){text.start + 3, text.size - 3};
    *module = (struct module){.text = text, .any_function.kind = SYMBOL_FUNCTION};
    if (text.size > MODULE_MOST_BYTES) {
        module->error = "the PTX is larger than 256 MiB";
        return false;
    }
    struct reading reading = {module, tokens_of(text, 1), &module->symbols};
    read_heading(module, &reading.tokens);
    while (reading.tokens.next.size)
        read_declaration(&reading);
    module->error = reading.tokens.error;
    module->error_line = reading.tokens.line;
    return !module->error;
}

static void free_uses(struct symbol *symbol)
{
    for (struct use *next; symbol->uses; symbol->uses = next) {
        next = symbol->uses->next_of_user;
        free(symbol->uses);
    }
}

static void free_symbol(void *symbol)
{
    free_uses(symbol);
    free(symbol);
}

void module_close(struct module *module)
{
    tdestroy(module->by_name, free_symbol);
    free_uses(&module->any_function);
}
