/* Turning a setting's text into a policy and the values of its parameters. */
#ifndef POLICY_CHOICE_H
#define POLICY_CHOICE_H

#include <ferry/policy.h>

#define POLICY_KINDS 4

struct policy_choice {
    const ferry_policy *policy;
    double parameters[FERRY_MAX_PARAMETERS];
};

/* The built-in policies of one kind, ending with NULL. */
const ferry_policy *const *policy_list(ferry_policy_kind kind);
/* "eviction", "prefetch", "placement" or "plain placement". */
const char *policy_kind_name(ferry_policy_kind kind);
size_t policy_parameter_count(const ferry_policy *policy);
/* Reads NAME or PATH, and then perhaps ":key=value,key=value". The caller serialises calls. */
int policy_choose(ferry_policy_kind kind, const char *text, struct policy_choice *choice);
/* Whether any of them wants accesses counted. */
bool policy_any_counts(const struct policy_choice choices[POLICY_KINDS]);

#endif
