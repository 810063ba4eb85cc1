/* `ferry policies`: the policies, their parameters and the presets. */
#include "cli/cli.h"
#include "policy/choice.h"
#include "policy/presets.h"

#include <stdio.h>
#include <string.h>

static const char usage[] = "usage: ferry policies\n"
                            "Lists the paging policies, their parameters and the presets.";

static void print_policy(const ferry_policy *policy)
{
    (void)printf("  %-18s%s\n", policy->name, policy->summary);
    for (size_t index = 0; index < policy_parameter_count(policy); index++) {
        const ferry_parameter *parameter = &policy->parameters[index];
        (void)printf("%22s%s=%.10g: %s (%.10g to %.10g)\n", "", parameter->name, parameter->preset,
                     parameter->summary, parameter->least, parameter->most);
    }
}

static void print_preset(const struct preset *preset)
{
    (void)printf("  %-18s%s", preset->name, preset->summary);
    for (size_t index = 0; preset->settings[index].name; index++) {
        if (index % 4 == 0)
            (void)printf("\n%21s", "");
        (void)printf(" %s=%s", preset->settings[index].name, preset->settings[index].value);
    }
    (void)putchar('\n');
}

int policies_main(int count, char **arguments)
{
    static const char *const variables[] = {"FERRY_EVICT", "FERRY_PREFETCH", "FERRY_PLACE",
                                            "FERRY_PLAIN"};
    if (count == 2 && (strcmp(arguments[1], "--help") == 0 || strcmp(arguments[1], "-h") == 0))
        return puts(usage) == EOF;
    if (count > 1)
        return cli_fail(EXIT_USAGE, "ferry policies takes no arguments, but got '%s'",
                        arguments[1]);

    for (ferry_policy_kind kind = 0; kind < POLICY_KINDS; kind++) {
        (void)printf("%s: %s policies\n", variables[kind], policy_kind_name(kind));
        for (const ferry_policy *const *policy = policy_list(kind); *policy; policy++)
            print_policy(*policy);
        (void)putchar('\n');
    }
    (void)puts("FERRY_PRESET: bundles of settings");
    for (const struct preset *preset = presets; preset->name; preset++)
        print_preset(preset);
    (void)puts(
        "\nGive parameters as NAME:key=value,key=value. A NAME with a slash is a plug-in's path.");
    return fflush(stdout) == 0 && !ferror(stdout) ? 0 : cli_fail(1, "cannot write the list");
}
