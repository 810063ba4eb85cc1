/* `ferry replay`: runs the real policies over a trace or a text, and counts their misses. */
#include "replay/replay.h"
#include "base/size.h"
#include "cli/cli.h"
#include "replay/belady.h"
#include "replay/progress.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define LEAST_BLOCK_SIZE (64 * KIB)
#define MOST_BLOCK_SIZE (2 * MIB)
#define MOST_FRAMES (UINT32_C(1) << 29)
#define NAME_WIDTH 18

static const char usage[] =
    "usage: ferry replay [--evict POLICY] [--prefetch POLICY] [--compare] --frames N FILE\n"
    "\n"
    "FILE is a Ferry trace, or a text of one block number a line; - is standard input.\n"
    "\n"
    "  --evict POLICY     one that `ferry policies` lists, or belady, the offline optimum\n"
    "  --prefetch POLICY  none, unless it is named\n"
    "  --frames N         how many blocks the device holds; for a trace, as recorded if left out\n"
    "  --compare          a table of belady and every eviction policy\n"
    "  --block-size SIZE  of a text's blocks: 64K, unless it is given\n";

struct request {
    const char *evict_text;
    struct policy_choice evict, prefetch;
    uint32_t frames;
    size_t block_size;
    bool compare;
};

static int fail_with_last_error(void)
{
    progress_clear();
    return cli_fail_with_last_error(EXIT_FAILURE);
}

/* ---- Options ---- */

static int set_evict(struct request *request, const char *text)
{
    request->evict_text = text;
    request->evict.policy = &belady_policy;
    if (strcasecmp(text, belady_policy.name) == 0 ||
        !policy_choose(FERRY_POLICY_EVICT, text, &request->evict))
        return 0;
    return cli_fail(EXIT_USAGE, "--evict is '%s': %s%s", text, ferry_last_error(),
                    strpbrk(text, ":/") ? "" : " (replay also has belady)");
}

static int set_frames(struct request *request, const char *text)
{
    char *end;
    const long long frames = strtoll(text, &end, 10);
    if (*end || frames < 1 || frames > MOST_FRAMES)
        return cli_fail(EXIT_USAGE, "--frames is '%s': expected a whole number from 1 to %u", text,
                        MOST_FRAMES);
    request->frames = (uint32_t)frames;
    return 0;
}

static int set_block_size(struct request *request, const char *text)
{
    size_t *size = &request->block_size;
    if (size_parse(text, size) && is_power_of_two(*size) && *size >= LEAST_BLOCK_SIZE &&
        *size <= MOST_BLOCK_SIZE)
        return 0;
    return cli_fail(EXIT_USAGE, "--block-size is '%s': expected a power of two from 64K to 2M",
                    text);
}

static int take_option(struct request *request, int option, const char *text)
{
    switch (option) {
    case 'e':
        return set_evict(request, optarg);
    case 'p':
        return policy_choose(FERRY_POLICY_PREFETCH, optarg, &request->prefetch)
                   ? cli_fail(EXIT_USAGE, "--prefetch is '%s': %s", optarg, ferry_last_error())
                   : 0;
    case 'f':
        return set_frames(request, optarg);
    case 'b':
        return set_block_size(request, optarg);
    case 'c':
        request->compare = true;
        return 0;
    default:
        return cli_fail(EXIT_USAGE,
                        option == ':' ? "%s needs a value"
                                      : "unknown option '%s'; see ferry replay --help",
                        text);
    }
}

/* ---- Results ---- */

static int print_counts(struct source *source, const struct request *request)
{
    struct device_counts counts;
    if (replay_run(source, request->frames, &request->evict, &request->prefetch, &counts))
        return fail_with_last_error();
    progress_clear();
    printf("misses=%" PRIu64 " accesses=%" PRIu64 " prefetched=%" PRIu64 " bytes_to_device=%" PRIu64
           " bytes_to_host=%" PRIu64 "\n",
           counts.misses, counts.accesses, counts.prefetches, counts.bytes_to_device,
           counts.bytes_to_host);
    return 0;
}

/* The first row is belady's, which sets *optimum. */
static int print_row(struct source *source, const struct request *request, const char *name,
                     const struct policy_choice *evict, uint64_t *optimum)
{
    struct device_counts counts;
    if (replay_run(source, request->frames, evict, &request->prefetch, &counts))
        return fail_with_last_error();
    progress_clear();
    if (evict->policy == &belady_policy) {
        *optimum = counts.misses;
        printf("%-*s %12s %10s %12s %12s\n", NAME_WIDTH, "policy", "misses", "x belady",
               "to device", "to host");
    }
    /* A wider column would push every row past the edge of the terminal. */
    if (strlen(name) > NAME_WIDTH) {
        puts(name);
        name = "";
    }
    printf("%-*s %12" PRIu64 " %10.3f %12s %12s\n", NAME_WIDTH, name, counts.misses,
           *optimum ? (double)counts.misses / (double)*optimum : 1,
           size_format(counts.bytes_to_device).text, size_format(counts.bytes_to_host).text);
    return 0;
}

static int print_table(struct source *source, const struct request *request)
{
    uint64_t optimum = 0;
    struct policy_choice choice = {.policy = &belady_policy};
    int status = print_row(source, request, belady_policy.name, &choice, &optimum);
    for (const ferry_policy *const *policy = policy_list(FERRY_POLICY_EVICT); *policy && !status;
         policy++)
        status = policy_choose(FERRY_POLICY_EVICT, (*policy)->name, &choice)
                     ? fail_with_last_error()
                     : print_row(source, request, (*policy)->name, &choice, &optimum);
    if (!status && strpbrk(request->evict_text, ":/"))
        status = print_row(source, request, request->evict_text, &request->evict, &optimum);
    return status;
}

static bool is_prefetching(const ferry_policy *policy)
{
    return policy && (policy->predict || policy->observe || policy->prepare);
}

static int replay(struct source *source, struct request *request, const char *path)
{
    if (source_open(source, path, request->block_size ? request->block_size : LEAST_BLOCK_SIZE,
                    is_prefetching(request->prefetch.policy)))
        return fail_with_last_error();
    progress_clear();
    const char *name = source->input.name;
    if (!request->frames && !(request->frames = source->frames))
        return cli_fail(EXIT_USAGE, "a text needs --frames N, the blocks that the device holds");
    if (request->block_size && request->block_size != source->block_size)
        return cli_fail(EXIT_USAGE, "--block-size is for texts: %s was recorded with blocks of %s",
                        name, size_format(source->block_size).text);
    if (!source->accesses)
        return cli_fail(EXIT_FAILURE, "%s has no accesses: only checked kernels report them", name);
    if (source->header.lines)
        cli_fail(0, "%s: took %" PRIu64 " line%s for a header, up to '%s'", name,
                 source->header.lines, source->header.lines > 1 ? "s" : "", source->header.last);
    if (source->truncated)
        cli_fail(0, "%s was cut short, and is replayed up to the cut", name);

    const int status =
        request->compare ? print_table(source, request) : print_counts(source, request);
    if (!status && (fflush(stdout) || ferror(stdout)))
        return cli_fail(EXIT_FAILURE, "cannot write the result: %s", strerror(errno));
    return status;
}

int replay_main(int count, char **arguments)
{
    static const struct option options[] = {
        {"evict", required_argument, NULL, 'e'},
        {"prefetch", required_argument, NULL, 'p'},
        {"frames", required_argument, NULL, 'f'},
        {"block-size", required_argument, NULL, 'b'},
        {"compare", no_argument, NULL, 'c'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct request request = {.evict_text = NULL};
    int status = set_evict(&request, "default");
    for (int option;
         !status && (option = getopt_long(count, arguments, ":h", options, NULL)) != -1;) {
        if (option == 'h')
            return fputs(usage, stdout) == EOF;
        const char letter[] = {'-', (char)optopt, '\0'};
        const bool is_letter = option == '?' && optopt && arguments[optind - 1][1] != '-';
        status = take_option(&request, option, is_letter ? letter : arguments[optind - 1]);
    }
    if (status)
        return status;
    if (optind != count - 1) {
        (void)fprintf(stderr, "ferry: expected one file to replay\n%s", usage);
        return EXIT_USAGE;
    }
    struct source source;
    status = replay(&source, &request, arguments[optind]);
    source_close(&source);
    return status;
}
