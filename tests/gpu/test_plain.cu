// Plain launches through the C API: kernels that use Ferry's pointers as they are.
#include "common.cuh"
#include "list.cuh"

#include <ferry/plain.h>

#include <atomic>
#include <random>
#include <thread>
#include <vector>

namespace
{

struct words {
    uint32_t *data;
    size_t count;
};

__global__ void add(words array, uint32_t amount, uint64_t delay_ns)
{
    for (const uint64_t start = ferry_clock_ns(); ferry_clock_ns() - start < delay_ns;)
        continue;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < array.count;
         i += size_t(gridDim.x) * blockDim.x)
        array.data[i] += amount;
}

FERRY_KERNEL(checked_increment, words, view, array)
{
    FERRY_FOR_EACH(view, i, array.count)
        FERRY_STORE(view, &array.data[i], FERRY_LOAD(view, &array.data[i]) + 1);
}

words new_words(size_t bytes)
{
    return {allocate_counting(bytes / sizeof(uint32_t)), bytes / sizeof(uint32_t)};
}

int try_increment(words array, cudaStream_t stream = nullptr, uint64_t delay_ns = 0)
{
    const int error = ferry_plain_begin(&array, sizeof array, 0);
    if (error)
        return error;
    add<<<64, 256, 0, stream>>>(array, 1, delay_ns);
    return ferry_plain_end(stream);
}

void increment(words array, int times = 1)
{
    for (int time = 0; time < times; time++)
        assert_ferry(try_increment(array));
    assert_cuda(cudaDeviceSynchronize());
}

size_t device_bytes(words array)
{
    ferry_range_info info;
    assert_ferry(ferry_query(array.data, array.count * sizeof(uint32_t), &info, sizeof info));
    return info.device_bytes;
}

uint64_t bytes_moved()
{
    const ferry_stats stats = read_stats();
    return stats.bytes_to_device + stats.bytes_to_host;
}

void what_fits_is_resident_and_stays(void **)
{
    configure("64M", "2M");
    const words array = new_words(48 * MIB);
    increment(array);
    assert_int_equal(device_bytes(array), 48 * MIB);
    const uint64_t moved = bytes_moved();
    increment(array, 100);
    assert_int_equal(bytes_moved(), moved);
    assert_counts_from(array.data, array.count, 101);

    // The CPU only looked, so nothing is sent again.
    increment(array);
    assert_int_equal(read_stats().bytes_to_device, 48 * MIB);
    assert_counts_from(array.data, array.count, 102);
}

void the_rest_is_mapped_from_the_host(void **)
{
    configure("32M", "2M");
    const words array = new_words(80 * MIB);
    increment(array);
    assert_int_equal(device_bytes(array), 32 * MIB);
    const uint64_t moved = bytes_moved();
    increment(array, 70);
    assert_int_equal(bytes_moved(), moved);
    assert_counts_from(array.data, array.count, 71);
}

void frames_follow_the_program_to_other_data(void **)
{
    configure("32M", "2M");
    const words first = new_words(32 * MIB);
    const words second = new_words(32 * MIB);
    for (uint32_t round = 1; round <= 2; round++) {
        increment(first, 80);
        assert_int_equal(device_bytes(first), 32 * MIB);
        increment(second, 80);
        assert_int_equal(device_bytes(second), 32 * MIB);
    }
    assert_counts_from(first.data, first.count, 160);
    assert_counts_from(second.data, second.count, 160);
}

void small_blocks_are_mapped_from_the_host(void **)
{
    configure("8M", "64K");
    const words array = new_words(12 * MIB);
    increment(array, 2);
    assert_counts_from(array.data, array.count, 2);
}

void stored_pointers_work(void **)
{
    configure("16M", "2M");
    node *list = nullptr;
    for (uint64_t value = 0; value < 200; value++) {
        auto *head = static_cast<node *>(ferry_malloc(value % 8 ? 64 << value % 8 : MIB));
        assert_non_null(head);
        *head = {list, value};
        list = head;
    }
    for (uint64_t factor : {2, 4}) {
        assert_ferry(ferry_plain_begin(&list, sizeof list, 0));
        double_each<<<1, 1>>>(list);
        assert_ferry(ferry_plain_end(nullptr));
        assert_cuda(cudaDeviceSynchronize());
        uint64_t value = 200;
        for (const node *each = list; each; each = each->next)
            assert_int_equal(each->value, --value * factor);
        assert_int_equal(value, 0);
    }
}

void a_free_under_a_slow_writer_spoils_nothing(void **)
{
    configure("32M", "2M");
    for (size_t bytes : {size_t(4096), 8 * MIB}) {
        const words doomed = new_words(bytes);
        assert_ferry(try_increment(doomed, nullptr, 50'000'000));
        assert_ferry(ferry_free(doomed.data));
        const words fresh = new_words(bytes);
        assert_cuda(cudaDeviceSynchronize());
        assert_counts_from(fresh.data, fresh.count, 0);
    }
}

__global__ void spin_until(const volatile int *released, int *timed_out)
{
    for (const uint64_t start = ferry_clock_ns(); !*released && !*timed_out;)
        *timed_out = ferry_clock_ns() - start > 20'000'000'000;
}

void launches_queue_behind_a_kernel_that_waits_for_them(void **)
{
    configure("32M", "2M");
    int *flags;
    assert_cuda(cudaMallocHost(&flags, 2 * sizeof(int)));
    flags[0] = flags[1] = 0;
    const words first = new_words(32 * MIB);
    increment(first);
    assert_ferry(ferry_plain_begin(nullptr, 0, 0));
    spin_until<<<1, 1>>>(flags, flags + 1);
    assert_ferry(ferry_plain_end(nullptr));

    // Enough launches to ask for the first array's frames, which cannot be had just now.
    const words second = new_words(16 * MIB);
    assert_ferry(ferry_prefetch(first.data, MIB, FERRY_CPU, nullptr));
    for (int launch = 0; launch < 20; launch++)
        assert_ferry(try_increment(second));
    flags[0] = 1;
    assert_cuda(cudaDeviceSynchronize());
    assert_false(flags[1]);
    assert_counts_from(first.data, first.count, 1);
    assert_counts_from(second.data, second.count, 20);
    assert_cuda(cudaFreeHost(flags));
}

// One thread's share: plain and checked kernels, the CPU and hints take turns on its own arrays.
bool mix_at_random(unsigned seed)
{
    std::mt19937 random(seed);
    ferry_stream *stream;
    void *cuda_stream;
    if (ferry_stream_create(0, &stream) || ferry_stream_get_cuda(stream, &cuda_stream))
        return false;
    struct {
        words array;
        uint32_t value;
    } slots[3] = {};

    bool right = true;
    for (int step = 0; right && step < 400; step++) {
        auto &[array, value] = slots[random() % 3];
        const unsigned choice = array.data ? random() % 10 : 0;
        const size_t size = array.count * sizeof value;
        if (choice == 0) {
            right = ferry_free(array.data) == 0;
            array.count = random() % 2 ? random() % 5000 + 1 : random() % (2 * MIB) + 1;
            array.data = static_cast<uint32_t *>(ferry_calloc(array.count, sizeof value));
            value = 0;
            right &= array.data != nullptr;
        } else if (choice <= 4) {
            right = try_increment(array, cudaStream_t(cuda_stream)) == 0;
            value++;
        } else if (choice <= 6) {
            right = ferry_launch(&checked_increment, array.count, &array, stream) == 0;
            value++;
        } else if (choice == 7) {
            right = ferry_prefetch(array.data, size, random() % 2 ? 0 : FERRY_CPU, stream) == 0;
        } else {
            right = cudaStreamSynchronize(cudaStream_t(cuda_stream)) == cudaSuccess;
            for (size_t i = 0; i < array.count; i++)
                right &= (choice == 8 ? array.data[i] : array.data[i]++) == value;
            value += choice == 9;
        }
        if (!right)
            print_error("seed %u, step %d, choice %u: %s\n", seed, step, choice,
                        ferry_last_error());
    }
    return ferry_stream_destroy(stream) == 0 && right;
}

void plain_and_checked_kernels_share_data(void **)
{
    for (const char *budget : {"16M", "256M"}) {
        configure(budget, "2M");
        assert_ferry(ferry_sync());
        std::atomic<int> failures{0};
        std::vector<std::thread> threads;
        for (unsigned seed = 1; seed <= 3; seed++)
            threads.emplace_back([&failures, seed] { failures += !mix_at_random(seed); });
        for (std::thread &thread : threads)
            thread.join();
        assert_int_equal(failures, 0);
        assert_ferry(ferry_shutdown());
    }
}

} // namespace

int main()
{
    // A kernel's first launch would otherwise wait for the one that spins.
    setenv("CUDA_MODULE_LOADING", "EAGER", 0);
    require_gpu();
    const CMUnitTest tests[] = {
        cmocka_unit_test_teardown(what_fits_is_resident_and_stays, shut_down),
        cmocka_unit_test_teardown(the_rest_is_mapped_from_the_host, shut_down),
        cmocka_unit_test_teardown(frames_follow_the_program_to_other_data, shut_down),
        cmocka_unit_test_teardown(small_blocks_are_mapped_from_the_host, shut_down),
        cmocka_unit_test_teardown(stored_pointers_work, shut_down),
        cmocka_unit_test_teardown(a_free_under_a_slow_writer_spoils_nothing, shut_down),
        cmocka_unit_test_teardown(launches_queue_behind_a_kernel_that_waits_for_them, shut_down),
        cmocka_unit_test_teardown(plain_and_checked_kernels_share_data, shut_down),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
