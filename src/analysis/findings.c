/* Weighing the evidence, and putting it into words with the hint that would help. */
#include "analysis/internal.h"
#include "base/size.h"

#include <inttypes.h>
#include <stdlib.h>

/* Less than this is not worth anyone's time, nor is a small share of an allocation's traffic. */
#define LEAST_CROSSINGS 4
#define LEAST_SHARE 5

#define SAY(field, ...) (void)snprintf(finding->field, sizeof finding->field, __VA_ARGS__)

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static void explain_thrashing(const struct analysis *analysis, const struct evidence *evidence,
                              struct finding *finding)
{
    const uint64_t budget = (uint64_t)analysis->header.frames * analysis->header.block_size;
    const uint32_t blocks = evidence->blocks[FINDING_THRASHING];
    char remote[192] = "";
    if (finding->remote_bytes)
        (void)snprintf(remote, sizeof remote,
                       " Besides the copies, kernels used them in place, over the link: an "
                       "estimated %s, if each launch used whole blocks once.",
                       size_format(finding->remote_bytes).text);
    SAY(evidence,
        "%u block%s crossed the link again and again after eviction. Allocations reached %s, and "
        "the budget is %s.%s",
        blocks, plural(blocks), size_format(analysis->peak_allocated_bytes).text,
        size_format(budget).text, remote);
    SAY(advice,
        "Finish all the work on a part that fits the budget before starting the next, or raise "
        "FERRY_BUDGET. Failing that, leave the least used data on the host, where kernels reach it "
        "over the link: ferry_advise(ptr, size, FERRY_SET_PREFERRED_LOCATION, FERRY_CPU).");
}

static void explain_ping_pong(const struct analysis *analysis, const struct evidence *evidence,
                              struct finding *finding)
{
    const uint32_t blocks = evidence->blocks[FINDING_PING_PONG];
    const bool read_only = evidence->read_only_trips > evidence->written_trips;
    SAY(evidence, "%u block%s went to the CPU and back again and again. %s", blocks, plural(blocks),
        read_only ? "The CPU was not seen to write." : "Each time, the data changed on the host.");
    if (read_only)
        SAY(advice, "Let the device keep its copy while the CPU reads: "
                    "ferry_advise(ptr, size, FERRY_SET_READ_MOSTLY, 0).");
    else if (analysis->allocations[finding->allocation].shared)
        SAY(advice,
            "Small objects move with their block. If the CPU and kernels use different ones, give "
            "the CPU's a block of their own: ferry_aligned_alloc(%u, size). Otherwise keep them on "
            "the host: ferry_advise(ptr, size, FERRY_SET_PREFERRED_LOCATION, FERRY_CPU).",
            analysis->header.block_size);
    else
        SAY(advice, "Do the CPU's step in a kernel. If the CPU overwrites the data, call "
                    "ferry_discard(ptr, size, stream) and sync first. If kernels use it lightly, "
                    "keep it on "
                    "the host: ferry_advise(ptr, size, FERRY_SET_PREFERRED_LOCATION, FERRY_CPU).");
}

static void explain_false_sharing(const struct analysis *analysis, const struct evidence *evidence,
                                  struct finding *finding)
{
    const uint32_t blocks = evidence->blocks[FINDING_FALSE_SHARING];
    SAY(evidence,
        "%u block%s kept changing hands, though the CPU faulted only on parts that kernels had not "
        "touched, such as the %s from byte %" PRIu64 ".",
        blocks, plural(blocks), size_format(analysis->header.block_size / FERRY_SECTORS).text,
        evidence->cpu_offset);
    SAY(advice,
        "Move what the CPU uses out of the kernels' blocks: into memory from malloc, or from "
        "ferry_aligned_alloc(%u, size).",
        analysis->header.block_size);
}

static void explain_wasted_prefetch(const struct analysis *analysis,
                                    const struct evidence *evidence, struct finding *finding)
{
    const uint64_t *unused = evidence->unused;
    const uint64_t copies = evidence->costs[FINDING_WASTED_PREFETCH].copies;
    const char *asker;
    if (unused[FERRY_CAUSE_REQUEST] >=
        MAX(unused[FERRY_CAUSE_PREDICTION], unused[FERRY_CAUSE_EARLY_UPLOAD])) {
        asker = "The program asked for them.";
        SAY(advice,
            "Give ferry_prefetch only the range that the next kernels use, and less than the "
            "budget of %s at a time.",
            size_format((size_t)analysis->header.frames * analysis->header.block_size).text);
    } else if (unused[FERRY_CAUSE_PREDICTION] >= unused[FERRY_CAUSE_EARLY_UPLOAD]) {
        asker = "A policy guessed wrong.";
        SAY(advice, "Set FERRY_PREFETCH=none, and call ferry_prefetch for the ranges that kernels "
                    "will use.");
    } else {
        asker = "They were uploaded early, when the CPU seemed to have finished writing.";
        SAY(advice, "Before the CPU writes, say that the memory is for the CPU: "
                    "ferry_attach(ptr, FERRY_ATTACH_HOST, NULL). Or set FERRY_EARLY_UPLOAD=off.");
    }
    SAY(evidence, "%" PRIu64 " uploads brought blocks that no kernel then used. %s", copies, asker);
}

static void explain_sparse_use(const struct analysis *analysis, const struct evidence *evidence,
                               struct finding *finding)
{
    const uint64_t copies = evidence->costs[FINDING_SPARSE_USE].copies;
    const uint64_t accesses = evidence->sparse_accesses / copies;
    SAY(evidence,
        "%" PRIu64 " uploads of %s each served about %" PRIu64 " access%s of up to 128 bytes.",
        copies, size_format(analysis->header.block_size).text, accesses, accesses == 1 ? "" : "es");
    SAY(advice, "Let kernels fetch just those bytes over the link. Before the CPU writes the data, "
                "call ferry_advise(ptr, size, FERRY_SET_ACCESSED_BY, device).");
}

static const struct {
    const char *title;
    void (*explain)(const struct analysis *analysis, const struct evidence *evidence,
                    struct finding *finding);
} kinds[FINDING_KINDS] = {
    [FINDING_THRASHING] = {"Thrashing", explain_thrashing},
    [FINDING_PING_PONG] = {"Ping-pong", explain_ping_pong},
    [FINDING_FALSE_SHARING] = {"False sharing", explain_false_sharing},
    [FINDING_WASTED_PREFETCH] = {"Wasted prefetch", explain_wasted_prefetch},
    [FINDING_SPARSE_USE] = {"Sparse use", explain_sparse_use},
};

static bool is_weighty(const struct analysis *analysis, uint32_t allocation, enum finding_kind kind)
{
    const struct totals *totals = &analysis->allocations[allocation].totals;
    const struct cost *cost = &analysis->state->evidence[allocation].costs[kind];
    const uint64_t crossings = cost->copies + cost->remote_uses;
    const uint64_t traffic = totals->bytes_to_device + totals->bytes_to_host;
    return crossings >= LEAST_CROSSINGS &&
           crossings * LEAST_SHARE >= traffic / analysis->header.block_size;
}

static bool is_found(const struct analysis *analysis, uint32_t allocation, enum finding_kind kind)
{
    /* A block that changes hands is seldom used much in between, and that is no second fault. */
    if (kind == FINDING_SPARSE_USE && (is_weighty(analysis, allocation, FINDING_PING_PONG) ||
                                       is_weighty(analysis, allocation, FINDING_FALSE_SHARING)))
        return false;
    return is_weighty(analysis, allocation, kind);
}

/* Plain launches do not say which allocation slowed them, so this one is for the whole run. */
static int find_overflow(struct analysis *analysis)
{
    const uint64_t budget = (uint64_t)analysis->header.frames * analysis->header.block_size;
    const struct traced_kernel *slowest = NULL;
    uint64_t time = 0, link_time = 0, link_bytes = 0;
    for (uint32_t index = 0; index < analysis->kernel_count; index++) {
        const struct traced_kernel *kernel = &analysis->kernels[index];
        time += kernel->is_timed ? kernel->time : 0;
        link_time += kernel->link_time;
        link_bytes += kernel->link_bytes;
        slowest = !slowest || kernel->link_time > slowest->link_time ? kernel : slowest;
    }
    if (!link_time || link_time < time / LEAST_SHARE || analysis->peak_allocated_bytes <= budget ||
        link_bytes / analysis->header.block_size < LEAST_CROSSINGS)
        return 0;

    const int error = GROW(analysis->findings, analysis->finding_count);
    if (error)
        return error;
    struct finding *finding = &analysis->findings[analysis->finding_count++];
    *finding = (struct finding){.kind = FINDING_OVERFLOW,
                                .allocation = ANALYSIS_NONE,
                                .remote_bytes = link_bytes,
                                .title = "Overflow"};
    SAY(evidence,
        "Allocations reached %s, and the budget is %s. Launches that had data on the host took "
        "%.0f%% of the GPU's time, and those of %.100s took the most, %.0f%%.",
        size_format(analysis->peak_allocated_bytes).text, size_format(budget).text,
        100 * (double)link_time / (double)time, slowest->name,
        100 * (double)slowest->link_time / (double)time);
    SAY(advice,
        "If the GPU has the room, everything fits with --budget=%" PRIu64 "M. If not, "
        "use smaller batches. If that kernel reads the same data many times, keep the data on the "
        "device: ferry.advise(tensor, ferry.Advice.SET_PREFERRED_LOCATION) and then "
        "ferry.prefetch(tensor) in Python, or cudaMemAdvise and cudaMemPrefetchAsync.",
        (analysis->peak_allocated_bytes + MIB - 1) / MIB);
    return 0;
}

static int compare_findings(const void *left, const void *right)
{
    const struct finding *a = left;
    const struct finding *b = right;
    /* It is about most of the run's time, whatever was copied. */
    if (a->kind == FINDING_OVERFLOW || b->kind == FINDING_OVERFLOW)
        return (int)b->kind - (int)a->kind;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    if (a->remote_bytes != b->remote_bytes)
        return a->remote_bytes > b->remote_bytes ? -1 : 1;
    if (a->allocation != b->allocation)
        return a->allocation < b->allocation ? -1 : 1;
    return (int)a->kind - (int)b->kind;
}

int findings_make(struct analysis *analysis)
{
    int error = find_overflow(analysis);
    for (uint32_t allocation = 0; !error && allocation < analysis->allocation_count; allocation++) {
        const struct evidence *evidence = &analysis->state->evidence[allocation];
        for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++) {
            if (!is_found(analysis, allocation, kind))
                continue;
            if ((error = GROW(analysis->findings, analysis->finding_count)))
                return error;
            struct finding *finding = &analysis->findings[analysis->finding_count++];
            *finding = (struct finding){
                .kind = kind,
                .allocation = allocation,
                .bytes = evidence->costs[kind].copies * analysis->header.block_size,
                .remote_bytes = evidence->costs[kind].remote_uses * analysis->header.block_size,
                .title = kinds[kind].title,
            };
            kinds[kind].explain(analysis, evidence, finding);
        }
    }
    if (analysis->finding_count)
        qsort(analysis->findings, analysis->finding_count, sizeof *analysis->findings,
              compare_findings);
    return error;
}
