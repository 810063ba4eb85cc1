/* What test_rewrite.c does with each mutant. tests/rewrite/fuzz gives it to libFuzzer. */
#include "rewrite/fuzz.h"

#include "rewrite/managed.h"
#include "rewrite/merge.h"
#include "rewrite/rewrite.h"

#include <stdlib.h>

static void check(bool holds, const char *promise)
{
    if (holds)
        return;
    (void)fprintf(stderr, "it is not true that %s\n", promise);
    abort();
}

/* All the module's kernels if `kernel` is NULL. */
static void write_twins(struct module *module, struct symbol *kernel)
{
    char *output;
    size_t size;
    FILE *to = open_memstream(&output, &size);
    check(to && (kernel ? rewrite_kernel(module, kernel, 0, to)
                        : rewrite_module(module, REWRITE_ALL_KERNELS, to)),
          "the twins are written");
    (void)fclose(to);
    check(size < 64 * KIB + 1000 * module->text.size, "the output grows in step with the input");
    free(output);
}

/* What loading does before any twin is made. */
static void merge_and_take_out_variables(struct text text)
{
    static char memory[KIB];
    struct module module;
    FILE *to = fopen("/dev/null", "we");
    check(to, "there is a /dev/null");
    (void)merge_modules((struct text[]){text, text}, 2, to);
    if (module_read(&module, text)) {
        for (struct symbol *symbol = module.symbols; symbol; symbol = symbol->next) {
            struct managed_variable variable;
            if (!symbol_is_managed(symbol) || managed_describe(symbol, &variable))
                continue;
            symbol->slot = (uintptr_t)memory;
            if (variable.size <= sizeof memory)
                managed_initialize(&variable, memory + sizeof memory - variable.size);
        }
        check(managed_write(&module, to), "the variables are taken out");
    }
    module_close(&module);
    (void)fclose(to);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct module module;
    if (rewrite_open(&module, (struct text){(const char *)bytes, size}, size % 8 == 0)) {
        struct symbol *last = NULL;
        write_twins(&module, NULL);
        for (struct symbol *symbol = module.symbols; symbol; symbol = symbol->next)
            if (symbol->kind == SYMBOL_KERNEL && symbol_has_body(symbol) &&
                !symbol->obstacle.reason && !symbol->needs_module)
                last = symbol;
        if (last && !module.is_relocatable)
            write_twins(&module, last);
    } else {
        check(module.error && module.error_line <= size + 1, "a refusal has a reason and a line");
    }
    module_close(&module);
    merge_and_take_out_variables((struct text){(const char *)bytes, size});
    return 0;
}
