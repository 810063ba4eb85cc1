#include "rewrite/rewrite.h"

#include "rewrite/analysis.h"
#include "rewrite/protocol.h"
#include "rewrite/writer.h"

#include <ferry/detail/table.h>

#include <stdlib.h>

bool rewrite_open(struct module *module, struct text ptx, bool is_relocatable)
{
    if (!module_read(module, ptx))
        return false;
    module->is_relocatable = is_relocatable;
    if (*protocol_ptx)
        return module_analyse(module);
    module->error = "this Ferry was built without the CUDA toolkit, so it cannot rewrite PTX";
    module->error_line = 0;
    return false;
}

/* The checks need activemask, and from Volta on, cvta.param. */
static void write_version(const struct module *module, FILE *to)
{
    const unsigned version = MAX(module->version_number, module->architecture < 70 ? 63 : 77);
    (void)fprintf(to, "%u.%u", version / 10, version % 10);
}

static void forget_visits(struct module *module)
{
    module->any_function.is_visited = false;
    for (struct symbol *symbol = module->symbols; symbol; symbol = symbol->next)
        symbol->is_visited = false;
}

static bool write_twins(const struct module *module, unsigned registers, bool is_apart,
                        size_t view_end, FILE *to)
{
    struct writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return false;
    writer->to = to;
    writer->module = module;
    writer->registers = registers;
    writer->is_apart = is_apart;
    writer->view_end = view_end;
    bool is_written = pieces_open(writer);
    if (is_written)
        twins_write(writer);
    is_written &= !writer->is_out_of_memory;
    module_close(&writer->protocol);
    free(writer);
    return is_written;
}

bool rewrite_module(struct module *module, enum rewrite_choice choice, FILE *to)
{
    bool has_twins = false;
    forget_visits(module);
    for (struct symbol *symbol = module->symbols; symbol; symbol = symbol->next) {
        const bool is_linked_to = module->is_relocatable && symbol->linkage.size;
        if (symbol_has_body(symbol) && !symbol->obstacle.reason &&
            (choice == REWRITE_ALL_KERNELS || symbol->needs_module) &&
            (symbol->kind == SYMBOL_KERNEL || is_linked_to)) {
            symbol_visit_used(symbol);
            has_twins = true;
        }
    }
    const char *after_version = module->version.start + module->version.size;
    (void)fwrite(module->text.start, 1, (size_t)(module->version.start - module->text.start), to);
    write_version(module, to);
    (void)fwrite(after_version, 1, (size_t)(module->text.start + module->text.size - after_version),
                 to);
    return !has_twins || write_twins(module, 0, false, sizeof(ferry_view), to);
}

size_t rewrite_assign_slots(struct module *module, struct symbol *kernel)
{
    size_t end = sizeof(ferry_view);
    forget_visits(module);
    symbol_visit_used(kernel);
    for (struct symbol *symbol = module->symbols; symbol; symbol = symbol->next) {
        symbol->slot = symbol->is_visited && symbol->kind == SYMBOL_VARIABLE ? end : 0;
        end += symbol->slot ? sizeof(uint64_t) : 0;
    }
    return end;
}

/* The twin has no constant memory; see write_statement. */
static void write_declaration(const struct symbol *symbol, FILE *to)
{
    const bool is_constant = text_is(symbol->space, ".const");
    const char *rest = is_constant ? symbol->space.start + symbol->space.size : symbol->whole.start;
    (void)fprintf(to, "%s%.*s\n", is_constant ? ".global" : "",
                  (int)(symbol->whole.start + symbol->whole.size - rest), rest);
}

bool rewrite_kernel(struct module *module, struct symbol *kernel, unsigned registers, FILE *to)
{
    const size_t view_end = rewrite_assign_slots(module, kernel);
    (void)fputs(".version ", to);
    write_version(module, to);
    (void)fprintf(to, "\n.target %.*s\n.address_size 64\n", TEXT(module->target));
    for (const struct symbol *symbol = module->symbols; symbol; symbol = symbol->next)
        if (symbol->is_visited && (symbol->kind == SYMBOL_REPEATABLE || symbol_is_harmless(symbol)))
            write_declaration(symbol, to);
    return write_twins(module, registers, true, view_end, to);
}
