/* apart NAME: reads PTX, and writes the module that `ferry run` would compile for that kernel. */
#include "rewrite/rewrite.h"

#include <stdlib.h>

int main(int count, char **arguments)
{
    char *ptx = NULL;
    size_t room = 0;
    struct module module = {0};
    struct symbol *kernel = NULL;
    if (count == 2 && getdelim(&ptx, &room, '\0', stdin) > 0 &&
        rewrite_open(&module, text_of(ptx), false))
        kernel = module_find(&module, text_of(arguments[1]));
    const bool is_written = kernel && rewrite_kernel(&module, kernel, 32, stdout);
    module_close(&module);
    free(ptx);
    return !is_written;
}
