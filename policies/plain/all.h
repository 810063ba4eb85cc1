/* The policies for plain launches that ship with Ferry, one file each. */
#ifndef POLICIES_PLAIN_ALL_H
#define POLICIES_PLAIN_ALL_H

#include <ferry/policy.h>

extern const ferry_policy policy_plain_default;
extern const ferry_policy policy_plain_never;

/* Ends with NULL. */
extern const ferry_policy *const policies_plain[];

#endif
