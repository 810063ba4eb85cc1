#include "table.h"

#include "policy/names.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: bench/table [--workloads NAME,...] [--policies NAME,...] [--multiples N,...]\n"
    "                   [--samples N] [--seconds N] [--replay [--traces DIRECTORY]]\n"
    "\n"
    "  --workloads  all twelve, unless some are named\n"
    "  --policies   beside the default: zero-copy, one such as evict=lru, or all of a kind:\n"
    "               evict, prefetch, place or preset. One may have a parameter, or be a plug-in\n"
    "  --multiples  of the budget: 1.25,1.5,3 unless they are given\n"
    "  --samples    how many passes are timed: 7, or fewer if it is given\n"
    "  --seconds    starts no run after this long, and prints what it has\n"
    "  --replay     counts misses in replay instead of timing, and needs no GPU\n"
    "  --traces     keeps the recordings, for `ferry replay`\n";

__attribute__((noreturn)) static void refuse(const char *option, const char *text,
                                             const char *reason)
{
    (void)fprintf(stderr, "bench: %s has '%s': %s\n", option, text, reason);
    exit(2);
}

static double parse_number(const char *option, const char *text, double least, double most)
{
    char *end;
    char reason[64];
    const double number = strtod(text, &end);
    if (end != text && !*end && number >= least && number <= most)
        return number;
    (void)snprintf(reason, sizeof reason, "expected a number from %g to %g", least, most);
    refuse(option, text, reason);
}

static const char *workload_name_at(const void *list, size_t index)
{
    (void)list;
    return index < WORKLOADS ? workloads[index]->name : NULL;
}

/* NULL chooses them all. */
static void choose_workloads(struct request *request, char *names)
{
    unsigned chosen = names ? 0 : ~0U;
    for (const char *name; (name = strsep(&names, ","));) {
        const int index = names_find(name, "workload", workload_name_at, NULL);
        if (index < 0)
            refuse("--workloads", name, ferry_last_error());
        chosen |= 1U << index;
    }
    for (size_t index = 0; index < WORKLOADS; index++)
        if (chosen >> index & 1)
            request->workloads[request->workload_count++] = workloads[index];
}

static const char *contender_name_at(const void *list, size_t index)
{
    const struct contender *contender = (const struct contender *)list + index;
    return *contender->name ? contender->name : NULL;
}

/* Lists KIND=NAME:PARAMETER or KIND=PATH, whose kind is that of a listed contender. */
static void add_variant(struct contender *all, size_t *count, const char *name)
{
    for (size_t index = 0; index < *count && *count < MOST_CONTENDERS; index++) {
        const char *setting = all[index].setting;
        const size_t length = setting ? strlen(setting) : 0;
        if (!setting || strncmp(name, setting, length) != 0 || name[length] != '=')
            continue;
        if (ferry_configure(setting, name + length + 1) || ferry_configure(setting, NULL))
            refuse("--policies", name, ferry_last_error());
        add_contender(all, count, setting, name + length + 1);
        return;
    }
    refuse("--policies", name, "it does not start with a kind of policy, or there are too many");
}

static void choose_contenders(struct request *request, char *names)
{
    static struct contender all[MOST_CONTENDERS + 1];
    size_t count = list_contenders(all);
    request->names_contenders = names != NULL;
    bool chosen[MOST_CONTENDERS] = {true};
    for (const char *name; (name = strsep(&names, ","));) {
        if (strpbrk(name, ":/")) {
            add_variant(all, &count, name);
            chosen[count - 1] = true;
            continue;
        }
        bool is_kind = false;
        for (size_t index = 0; index < count; index++)
            if (all[index].setting && strcmp(all[index].setting, name) == 0)
                chosen[index] = is_kind = true;
        const int index = is_kind ? 0 : names_find(name, "policy", contender_name_at, all);
        if (index < 0)
            refuse("--policies", name, ferry_last_error());
        chosen[index] = true;
    }
    for (size_t index = 0; index < count; index++)
        if (!request->names_contenders || chosen[index])
            request->contenders[request->contender_count++] = all[index];
}

static void choose_multiples(struct request *request, char *numbers)
{
    for (const char *number; (number = strsep(&numbers, ","));) {
        if (request->multiple_count == MOST_MULTIPLES)
            refuse("--multiples", number, "there are too many");
        request->multiples[request->multiple_count++] =
            parse_number("--multiples", number, 0.25, 16);
    }
}

void print_heading(const struct request *request, double multiple, const char *last_column)
{
    printf("\n### At %g times the budget\n\n| Policy |", multiple);
    for (size_t index = 0; index < request->workload_count; index++)
        printf(" `%s` |", request->workloads[index]->name);
    if (last_column)
        printf(" %s |", last_column);
    printf("\n|---|");
    for (size_t index = 0; index < request->workload_count + (last_column != NULL); index++)
        printf("---:|");
    putchar('\n');
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"workloads", required_argument, NULL, 'w'},
        {"policies", required_argument, NULL, 'p'},
        {"multiples", required_argument, NULL, 'm'},
        {"samples", required_argument, NULL, 'n'},
        {"seconds", required_argument, NULL, 's'},
        {"traces", required_argument, NULL, 't'},
        {"replay", no_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    static struct request request = {.deadline = FOREVER, .samples = SAMPLES};
    char *workload_names = NULL;
    char *policy_names = NULL;
    char *multiples = (char[]){"1.25,1.5,3"};
    bool replays = false;
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        switch (option) {
        case 'w':
            workload_names = optarg;
            break;
        case 'p':
            policy_names = optarg;
            break;
        case 'm':
            multiples = optarg;
            break;
        case 'n':
            request.samples = (uint32_t)parse_number("--samples", optarg, 1, SAMPLES);
            break;
        case 's':
            request.deadline =
                os_now() + (uint64_t)(parse_number("--seconds", optarg, 0, 1e6) * (double)SECOND);
            break;
        case 't':
            request.traces = optarg;
            break;
        case 'r':
            replays = true;
            break;
        default:
            (void)fputs(usage, option == 'h' ? stdout : stderr);
            return option == 'h' ? 0 : 2;
        }
    }
    if (optind < argc || (request.traces && !replays)) {
        (void)fputs(usage, stderr);
        return 2;
    }
    choose_workloads(&request, workload_names);
    choose_contenders(&request, policy_names);
    choose_multiples(&request, multiples);

    const bool correct = replays ? print_replays(&request) : print_speeds(&request);
    if (fflush(stdout) || ferror(stdout))
        die("cannot write the table");
    return correct ? 0 : 1;
}
