/* What the examples share. Each of these ends the program, naming the cause, if Ferry fails. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <ferry/ferry.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Sets a modest budget unless FERRY_BUDGET is set, and returns a size that overflows it. */
size_t example_oversubscribe(void);

void *example_alloc(size_t size);
/* Reports and the viewer show the label. */
void *example_array(const char *label, size_t size);

/* Takes the result of a Ferry call. */
void example_check(int error);

/* Prints the device, what moved and the verdict. Returns the program's exit status. */
int example_report(size_t checked, size_t wrong);

#ifdef __cplusplus
}
#endif

#endif
