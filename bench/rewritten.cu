// The work of the rewritten-* rows, which programs.c starts under `ferry run`. It prints its
// speeds, and 1 if every result was right.
extern "C" {
#include "workloads/problem.h"
}
#include "workloads/port.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <future>
#include <numeric>
#include <unistd.h>
#include <vector>

namespace
{

constexpr int WARM_PASSES = 2;
constexpr int SAMPLES = 5;
constexpr unsigned LONGEST_TRIAL_IN_SECONDS = 120;

void check(bool is_fine, const char *what)
{
    if (is_fine)
        return;
    (void)fprintf(stderr, "bench: %s failed: %s %s\n", what, cudaGetErrorString(cudaGetLastError()),
                  ferry_last_error());
    exit(1);
}

#define CHECK(call) check(!(call), #call)

size_t budget()
{
    ferry_device_info info;
    CHECK(ferry_get_device_info(0, &info, sizeof info));
    return info.budget;
}

template <typename Prepare, typename Pass> double median_seconds(Prepare prepare, Pass pass)
{
    std::vector<double> times;
    alarm(LONGEST_TRIAL_IN_SECONDS);
    for (int number = 0; number < WARM_PASSES + SAMPLES; number++) {
        prepare();
        const auto start = std::chrono::steady_clock::now();
        pass(number);
        const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
        if (number >= WARM_PASSES)
            times.push_back(time.count());
    }
    std::sort(times.begin(), times.end());
    return times[SAMPLES / 2];
}

// ---- The twelve workloads ----

// Ferry is down while the originals run, so the interposer leaves their launches alone.
enum class way {
    original,
    rewritten,
    hand_ported
};

// Loading a kernel holds up Ferry's copies for those that run, which then settle for the link.
bool may_load_kernels;

void launch_raw(job *, const twins *kernel, const workload_args *work)
{
    static const ferry_view unused = {};
    int multiprocessors;
    CHECK(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
    CHECK(kernel->raw->launch_cuda(&unused, work, MOST_THREADS, multiprocessors, nullptr));
    CHECK(may_load_kernels && cudaDeviceSynchronize());
}

void launch_hand_ported(job *, const twins *kernel, const workload_args *work)
{
    CHECK(ferry_launch(kernel->checked, MOST_THREADS, work, nullptr));
    CHECK(may_load_kernels && cudaDeviceSynchronize());
}

void wait_for_launches(job *)
{
    CHECK(cudaDeviceSynchronize());
}

uint32_t *allocate_zeroed(size_t words)
{
    uint32_t *memory;
    CHECK(cudaMalloc(&memory, words * sizeof *memory) ||
          cudaMemset(memory, 0, words * sizeof *memory) || cudaDeviceSynchronize());
    return memory;
}

uint32_t take_sum(uint32_t *sums)
{
    std::vector<uint32_t> copy(MOST_THREADS);
    CHECK(cudaMemcpy(copy.data(), sums, MOST_THREADS * sizeof *sums, cudaMemcpyDefault) ||
          cudaFree(sums));
    return std::accumulate(copy.begin(), copy.end(), 0U);
}

// Gives GB/s, or 0 if the result is wrong.
double measure(const problem &problem, way way, bool is_resident)
{
    job job = {way == way::hand_ported ? launch_hand_ported : launch_raw, wait_for_launches, {}};
    workload_args &work = job.work;
    uint32_t *seen_by_cpu[MOST_ARRAYS] = {};
    size_t bytes[MOST_ARRAYS] = {};
    int arrays = 0;
    work.sums = allocate_zeroed(MOST_THREADS);
    work.stopped = allocate_zeroed(1);
    // Polling the host would hold a resident pass to the link's pace. Only the search signals it.
    const bool signals_host = problem.workload == &workload_bfs;
    if (signals_host)
        CHECK(cudaHostAlloc(&work.signals, sizeof(signals), cudaHostAllocMapped));
    else
        CHECK(cudaMalloc(&work.signals, sizeof(signals)));
    CHECK(cudaMemset(work.signals, 0, sizeof(signals)) || cudaDeviceSynchronize());
    for (; arrays < MOST_ARRAYS && (bytes[arrays] = problem_bytes(&problem, arrays)); arrays++) {
        work.arrays[arrays] = seen_by_cpu[arrays] = static_cast<uint32_t *>(
            way == way::original ? malloc(bytes[arrays])
                                 : ferry_aligned_alloc(problem.block_size, bytes[arrays]));
        check(work.arrays[arrays], "an allocation");
    }
    problem_fill(&problem, seen_by_cpu);

    const auto move_to = [&](int location) {
        for (int array = 0; array < arrays; array++)
            CHECK(ferry_prefetch(work.arrays[array], bytes[array], location, nullptr));
        CHECK(ferry_sync());
    };
    for (int array = 0; way == way::original && array < arrays; array++)
        CHECK(cudaMalloc(&work.arrays[array], bytes[array]) ||
              cudaMemcpy(work.arrays[array], seen_by_cpu[array], bytes[array], cudaMemcpyDefault));
    if (way != way::original)
        move_to(is_resident ? 0 : FERRY_CPU);
    const double seconds = median_seconds(
        [&] {
            if (!is_resident && problem.workload->traits & STARTS_COLD)
                move_to(FERRY_CPU);
        },
        [&](int pass) {
            may_load_kernels = pass == 0;
            job_run_pass(&job, &problem, pass);
        });

    // A launch that was left plain would be timed as a rewritten one, but it never misses.
    ferry_stats stats;
    check(is_resident || (ferry_get_stats(0, &stats, sizeof stats) == 0 && stats.gpu_faults),
          "paging on demand");
    for (int array = 0; way == way::original && array < arrays; array++)
        CHECK(cudaMemcpy(seen_by_cpu[array], work.arrays[array], bytes[array], cudaMemcpyDefault) ||
              cudaFree(work.arrays[array]));
    const uint32_t answer = take_sum(work.sums) + problem_checksum(&problem, seen_by_cpu);
    for (int array = 0; way == way::original && array < arrays; array++)
        free(seen_by_cpu[array]);
    CHECK(cudaFree(work.stopped) ||
          (signals_host ? cudaFreeHost(work.signals) : cudaFree(work.signals)) || ferry_shutdown());
    return answer == problem.answer
               ? double(std::accumulate(bytes, bytes + arrays, size_t{0})) / seconds / 1e9
               : 0;
}

void compare_workloads(bool is_resident)
{
    const size_t size = is_resident ? budget() / 4 * 3 : budget() / 2 * 3;
    CHECK(ferry_shutdown());
    std::vector<std::future<problem>> solving;
    for (const workload *workload : workloads)
        solving.push_back(std::async(std::launch::async, problem_make, workload, size, 2 * MIB,
                                     WARM_PASSES + SAMPLES));
    for (const std::future<problem> &future : solving)
        future.wait();

    double ours = 1;
    double baseline = 1;
    for (std::future<problem> &future : solving) {
        const problem problem = future.get();
        const double theirs =
            measure(problem, is_resident ? way::original : way::hand_ported, is_resident);
        const double mine = measure(problem, way::rewritten, is_resident);
        (void)fprintf(stderr, "%s: %.1f GB/s rewritten, against %.1f\n", problem.workload->name,
                      mine, theirs);
        ours *= pow(mine, 1.0 / WORKLOADS);
        baseline *= pow(theirs, 1.0 / WORKLOADS);
    }
    printf("%g %g %d\n", ours, baseline, ours > 0 && baseline > 0);
}

// ---- Gathers from a table with a hot tenth ----

constexpr uint32_t ROW_WORDS = 128;
constexpr uint32_t ROWS_PER_RUN = 8 * MIB / sizeof(uint32_t) / ROW_WORDS;
constexpr uint32_t GATHERS = 1 << 21;

// The hot rows are the last run of every ten.
__host__ __device__ uint32_t choose_row(uint32_t gather, uint32_t tens)
{
    const bool is_hot = noise(3 * gather) % 20 != 0;
    const uint32_t run = is_hot ? 10 * (noise(3 * gather + 1) % tens) + 9
                                : 10 * (noise(3 * gather + 1) % tens) + noise(~gather) % 9;
    return run * ROWS_PER_RUN + noise(3 * gather + 2) % ROWS_PER_RUN;
}

__global__ void gather_rows(const uint4 *table, uint32_t tens, uint32_t first, uint32_t *sums)
{
    const uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
    uint32_t sum = 0;
    for (uint32_t gather = thread / 32; gather < GATHERS; gather += MOST_THREADS / 32) {
        const uint4 words = table[size_t(choose_row(first + gather, tens)) * 32 + thread % 32];
        sum += words.x + words.y + words.z + words.w;
    }
    sums[thread] += sum;
}

void gather_skewed()
{
    const auto tens = uint32_t(3 * budget() / (80 * MIB));
    const size_t words = size_t(tens) * 10 * ROWS_PER_RUN * ROW_WORDS;
    auto *table = static_cast<uint32_t *>(ferry_malloc(words * sizeof(uint32_t)));
    uint32_t *sums = allocate_zeroed(MOST_THREADS);
    check(table, "an allocation");
    std::iota(table, table + words, 0);
    const double seconds =
        median_seconds([] {},
                       [&](int pass) {
                           gather_rows<<<MOST_THREADS / 256, 256>>>(
                               reinterpret_cast<uint4 *>(table), tens, pass * GATHERS, sums);
                           CHECK(cudaGetLastError() || cudaDeviceSynchronize());
                       });
    uint32_t expected = 0;
    for (uint32_t gather = 0; gather < (WARM_PASSES + SAMPLES) * GATHERS; gather++)
        expected +=
            choose_row(gather, tens) * ROW_WORDS * ROW_WORDS + ROW_WORDS * (ROW_WORDS - 1) / 2;
    printf("%g %d\n", double(GATHERS) * ROW_WORDS * sizeof *table / seconds / 1e9,
           take_sum(sums) == expected);
}

} // namespace

int main(int argc, char **argv)
{
    const char *row = argc == 2 ? argv[1] : "";
    // Keeps the context alive while Ferry restarts.
    CHECK(cudaFree(nullptr));
    if (strcmp(row, "skewed") == 0)
        gather_skewed();
    else if (strcmp(row, "resident") == 0 || strcmp(row, "over") == 0)
        compare_workloads(strcmp(row, "resident") == 0);
    else
        return fputs("usage: rewritten-work resident|over|skewed\n", stderr) == EOF ? 1 : 2;
    return 0;
}
