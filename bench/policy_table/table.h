/* The tables of policy against workload. docs/workloads.md gives the method. */
#ifndef BENCH_POLICY_TABLE_TABLE_H
#define BENCH_POLICY_TABLE_TABLE_H

#include "../workloads/contest.h"

#define MOST_MULTIPLES 8

/* The part of the table that was asked for. */
struct request {
    const struct workload *workloads[WORKLOADS];
    struct contender contenders[MOST_CONTENDERS]; /* the first is the default */
    double multiples[MOST_MULTIPLES];
    size_t workload_count, contender_count, multiple_count;
    uint64_t deadline;  /* no run starts after it */
    const char *traces; /* a directory to keep the recordings in, or NULL */
    uint32_t samples;
    bool names_contenders;
};

/* Both return whether every result was right. */
bool print_speeds(const struct request *request);
bool print_replays(const struct request *request);

/* A column for each workload, and then `last_column` unless it is NULL. */
void print_heading(const struct request *request, double multiple, const char *last_column);

#endif
