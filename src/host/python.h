/*
 * Python's faulthandler replaces the action for SIGSEGV whenever it is switched on or off, as
 * pytest does. Without libferry-process.so, that would take paging faults away from Ferry.
 */
#ifndef HOST_PYTHON_H
#define HOST_PYTHON_H

#include "process/contract.h"

/* Binds the interpreter's `sigaction` to the replacement. Does nothing if there is no Python. */
void python_redirect_sigaction(sigaction_function *replacement);

#endif
