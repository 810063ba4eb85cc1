#include "policy/choice.h"

#include "base/error.h"
#include "evict/all.h"
#include "place/all.h"
#include "plain/all.h"
#include "policy/names.h"
#include "policy/plugin.h"
#include "prefetch/all.h"

#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const ferry_policy *const *policy_list(ferry_policy_kind kind)
{
    static const ferry_policy *const *const lists[] = {policies_evict, policies_prefetch,
                                                       policies_place, policies_plain};
    return lists[kind];
}

const char *policy_kind_name(ferry_policy_kind kind)
{
    static const char *const names[] = {"eviction", "prefetch", "placement", "plain placement"};
    return names[kind];
}

size_t policy_parameter_count(const ferry_policy *policy)
{
    size_t count = 0;
    while (count < FERRY_MAX_PARAMETERS && policy->parameters[count].name)
        count++;
    return count;
}

static char *trim(char *text)
{
    text += strspn(text, " \t");
    for (size_t end = strlen(text); end && strchr(" \t\r\n", text[end - 1]); end--)
        text[end - 1] = '\0';
    return text;
}

/* ---- The policy ---- */

static const char *policy_name_at(const void *list, size_t index)
{
    const ferry_policy *policy = ((const ferry_policy *const *)list)[index];
    return policy ? policy->name : NULL;
}

static int find_built_in(ferry_policy_kind kind, const char *name, const ferry_policy **policy)
{
    if (strstr(name, ".so"))
        return error_set(EINVAL, "a plug-in's path needs a slash, as in ./%.100s", name);
    char what[32];
    (void)snprintf(what, sizeof what, "%s policy", policy_kind_name(kind));
    const int index = names_find(name, what, policy_name_at, policy_list(kind));
    if (index < 0)
        return index;
    *policy = policy_list(kind)[index];
    return 0;
}

static int find_plugin(ferry_policy_kind kind, const char *path, const ferry_policy **policy)
{
    const int error = plugin_load(path, policy);
    if (!error && (*policy)->kind != kind)
        return error_set(EINVAL, "the plug-in's policy is for %s, not %s",
                         policy_kind_name((*policy)->kind), policy_kind_name(kind));
    return error;
}

/* ---- Its parameters ---- */

static const char *parameter_name_at(const void *list, size_t index)
{
    const ferry_policy *policy = list;
    return index < FERRY_MAX_PARAMETERS ? policy->parameters[index].name : NULL;
}

static int parse_value(const ferry_parameter *parameter, const char *text, double *value)
{
    char *end;
    *value = strtod(text, &end);
    if (end != text && !*end && *value >= parameter->least && *value <= parameter->most)
        return 0;
    return error_set(EINVAL, "%s must be a number from %.10g to %.10g", parameter->name,
                     parameter->least, parameter->most);
}

static int parse_assignment(char *text, struct policy_choice *choice, unsigned *given)
{
    const ferry_policy *policy = choice->policy;
    if (!policy_parameter_count(policy))
        return error_set(EINVAL, "the policy '%s' has no parameters", policy->name);
    const char *key = trim(strsep(&text, "="));
    if (!text)
        return error_set(EINVAL, "expected key=value, not '%.40s'", key);
    const int index = names_find(key, "parameter", parameter_name_at, policy);
    if (index < 0)
        return index;
    if (*given >> index & 1)
        return error_set(EINVAL, "%s is given twice", key);
    *given |= 1U << index;
    return parse_value(&policy->parameters[index], trim(text), &choice->parameters[index]);
}

static int parse_parameters(char *text, struct policy_choice *choice)
{
    for (size_t index = 0; index < FERRY_MAX_PARAMETERS; index++)
        choice->parameters[index] = choice->policy->parameters[index].preset;
    if (!text || !*text)
        return 0;

    /* Commas separate parameters, so the decimal mark is a point whatever the program's locale. */
    const locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain)
        return error_no_memory();
    const locale_t previous = uselocale(plain);
    unsigned given = 0;
    int error = 0;
    while (!error && text)
        error = parse_assignment(strsep(&text, ","), choice, &given);
    uselocale(previous);
    freelocale(plain);
    return error;
}

int policy_choose(ferry_policy_kind kind, const char *text, struct policy_choice *choice)
{
    char *name = strdup(text);
    if (!name)
        return error_no_memory();
    /* A directory's name may have a colon in it. */
    char *last_slash = strrchr(name, '/');
    char *parameters = last_slash ? last_slash : name;
    strsep(&parameters, ":");

    int error = last_slash ? find_plugin(kind, name, &choice->policy)
                           : find_built_in(kind, trim(name), &choice->policy);
    if (!error)
        error = parse_parameters(parameters, choice);
    free(name);
    return error;
}

bool policy_any_counts(const struct policy_choice choices[POLICY_KINDS])
{
    bool counts = false;
    for (int kind = 0; kind < POLICY_KINDS; kind++)
        counts |= choices[kind].policy && (choices[kind].policy->flags & FERRY_POLICY_COUNTS);
    return counts;
}
